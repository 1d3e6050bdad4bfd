//! Tolerations read from text, with the mistakes that are gone once the text is decoded.

use crate::field_path::{FieldPath, Step};
use crate::model::Toleration;
use crate::text::{misspelling_of, quoted};
use crate::yaml::{Entry, Node, Scalar, Span, Value};

pub(super) const TOLERATIONS: &str = "tolerations";
const FIELDS: [&str; 5] = ["key", "operator", "value", "effect", "tolerationSeconds"];
const LOST: &str = "so the API server would refuse or drop it.";

/// A toleration of the wrong type, or a field that is misspelt or misplaced.
#[derive(Clone, Debug)]
pub struct Flaw {
    /// From the object's root.
    pub path: FieldPath,
    pub span: Span,
    pub problem: String,
    pub fix: String,
    pub suggestion: Option<String>,
    /// The text at `span`, when putting the suggestion there is sure to be right.
    pub edit: Option<String>,
}

impl Flaw {
    fn new(path: FieldPath, span: &Span, problem: String, fix: impl Into<String>) -> Self {
        Self { path, span: span.clone(), problem, fix: fix.into(), suggestion: None, edit: None }
    }

    fn misspelt(parent: &Node<'_>, entry: &Entry<'_>, path: FieldPath, meant: &str) -> Self {
        let flaw =
            Self::new(path, &entry.key_span, format!("is not a field, {LOST}"), format!("Did you mean \"{meant}\"?"));
        let is_only_claimant =
            parent.entries().filter(|other| misspelling_of(&other.key, [meant]).is_some()).take(2).count() == 1;
        Self { suggestion: Some(meant.to_owned()), edit: is_only_claimant.then(|| entry.key.to_string()), ..flaw }
    }
}

/// Reads a list of tolerations as far as it can be understood, keeping each at its position.
/// With `is_strict` off, unknown fields pass: a custom resource may have its own.
pub(super) fn read_tolerations(
    list: &Node<'_>,
    path: &FieldPath,
    is_strict: bool,
    flaws: &mut Vec<Flaw>,
) -> Vec<Toleration> {
    let Some(items) = list.list() else {
        flaws.push(Flaw::new(
            path.clone(),
            &list.span,
            format!("is {} and not a list, so the API server would refuse it.", list.type_name()),
            "Start each toleration with \"- \".",
        ));
        return Vec::new();
    };
    items
        .iter()
        .enumerate()
        .map(|(index, item)| read_toleration(item, || path.clone().index(index), is_strict, flaws))
        .collect()
}

fn read_toleration(
    item: &Node<'_>,
    path: impl Fn() -> FieldPath,
    is_strict: bool,
    flaws: &mut Vec<Flaw>,
) -> Toleration {
    let mut toleration = Toleration::default();
    if !item.is_map() {
        flaws.push(Flaw::new(
            path(),
            &item.span,
            format!("is {} and not a toleration, so the API server would refuse it.", item.type_name()),
            "Write it as {key: ..., operator: ..., value: ..., effect: ...}.",
        ));
    }
    for entry in item.entries() {
        let at = || path().key(entry.key.to_string());
        let Some(field) = FIELDS
            .into_iter()
            .find(|field| entry.key == *field)
            .or_else(|| misspelling_of(&entry.key, FIELDS).filter(|_| entry.value.text().is_some()))
        else {
            if is_strict && !entry.key.starts_with('$') {
                flaws.push(Flaw::new(
                    at(),
                    &entry.key_span,
                    format!("is not a field of a toleration, {LOST}"),
                    format!("The fields are {}.", FIELDS.join(", ")),
                ));
            }
            continue;
        };
        let value = &entry.value;
        if entry.key != field {
            flaws.push(Flaw::misspelt(item, entry, at(), field));
        } else {
            flaws.extend(type_flaw(field, value).map(|(problem, fix)| Flaw::new(at(), &value.span, problem, fix)));
        }
        let text = value.text().unwrap_or_default().into();
        match field {
            "key" => toleration.key = text,
            "operator" => toleration.operator = text,
            "value" => toleration.value = text,
            "effect" => toleration.effect = text,
            _ => toleration.toleration_seconds = value.decode().unwrap_or_default(),
        }
    }
    toleration
}

fn type_flaw(field: &str, value: &Node<'_>) -> Option<(String, String)> {
    let wants_number = field == "tolerationSeconds";
    let fix = match (&value.value, wants_number) {
        (Value::Scalar(Scalar::Null, _), _) | (Value::Scalar(Scalar::Text, _), false) => return None,
        (_, true) if value.decode::<i64>().is_ok() => return None,
        (_, true) => "Write a whole number of seconds, without quotes.".to_owned(),
        (Value::Scalar(_, text), false) => format!("Put it in quotes: {}.", quoted(text)),
        (_, false) => "Write one string, and a toleration for each further one.".to_owned(),
    };
    Some((
        format!(
            "is read as {} and not as {}, so the API server would refuse it.",
            value.type_name(),
            if wants_number { "a whole number" } else { "a string" }
        ),
        fix,
    ))
}

/// Finds lists of tolerations that are misspelt, or anywhere under `node` but in `pod_spec`.
pub(super) fn find_strays<'d>(
    node: &'d Node<'_>,
    trail: &mut Vec<Crumb<'d>>,
    pod_spec: &FieldPath,
    flaws: &mut Vec<Flaw>,
) {
    for entry in node.entries().filter(|entry| !matches!(entry.value.value, Value::Scalar(..))) {
        // These tests spare nearly every key the edit distance.
        let key = entry.key.trim();
        let is_near = key.len().abs_diff(TOLERATIONS.len()) <= 2
            && (key.starts_with(['t', 'T']) || key.as_bytes().windows(5).any(|part| part == b"lerat"));
        if is_near && (entry.key == TOLERATIONS || misspelling_of(key, [TOLERATIONS]).is_some()) {
            let parent = path_of(trail);
            let path = parent.clone().key(entry.key.to_string());
            if parent != *pod_spec {
                let fix = format!("Move it to {}.", pod_spec.clone().key(TOLERATIONS));
                flaws.push(Flaw::new(path, &entry.key_span, format!("is not where tolerations go, {LOST}"), fix));
            } else if entry.key != TOLERATIONS {
                flaws.push(Flaw::misspelt(node, entry, path, TOLERATIONS));
            }
        } else if entry.key != "managedFields" {
            trail.push(Crumb::Key(&entry.key));
            find_strays(&entry.value, trail, pod_spec, flaws);
            trail.pop();
        }
    }
    for (index, item) in node.list().unwrap_or_default().iter().enumerate() {
        trail.push(Crumb::Index(index));
        find_strays(item, trail, pod_spec, flaws);
        trail.pop();
    }
}

/// A step of a walk that borrows its key, since few walks end in a path.
#[derive(Clone, Copy)]
pub(super) enum Crumb<'d> {
    Key(&'d str),
    Index(usize),
}

pub(super) fn path_of(trail: &[Crumb<'_>]) -> FieldPath {
    let step = |crumb: &Crumb<'_>| match crumb {
        Crumb::Key(key) => Step::Key((*key).to_owned().into()),
        Crumb::Index(index) => Step::Index(*index),
    };
    trail.iter().map(step).collect()
}
