//! Mistakes that only a manifest's text shows, since decoding would drop or refuse them: wrong types, and fields that are
//! misspelt or misplaced. `tolerations` and `placement` find those inside a pod's fields, and this module the fields
//! that are in the wrong place.

use super::trail::Trail;
use crate::field_path::FieldPath;
use crate::text::{misspelling_of, quoted};
use crate::yaml::{Element, Entry, Scalar, Span, Value};

pub(super) const TOLERATIONS: &str = "tolerations";
pub(super) const NODE_SELECTOR: &str = "nodeSelector";
pub(super) const AFFINITY: &str = "affinity";
pub(super) const LOST: &str = "so the API server would refuse or drop it.";

/// The part of a pod that a flaw is in, which decides its rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Toleration,
    Placement,
}

#[derive(Clone, Debug)]
pub struct Flaw {
    pub topic: Topic,
    /// From the root of its subject's [`Site`](super::Site).
    pub path: FieldPath,
    pub span: Span,
    pub problem: String,
    pub fix: String,
    pub suggestion: Option<String>,
    /// The text at `span`, when putting the suggestion there is sure to be right.
    pub replaceable: Option<String>,
}

impl Flaw {
    pub(super) fn new(topic: Topic, path: FieldPath, span: &Span, problem: String, fix: impl Into<String>) -> Self {
        Self { topic, path, span: span.clone(), problem, fix: fix.into(), suggestion: None, replaceable: None }
    }

    pub(super) fn misspelt(
        topic: Topic,
        parent: &Element<'_>,
        entry: &Entry<'_>,
        path: FieldPath,
        meant: &str,
    ) -> Self {
        let problem = format!("is not a field, {LOST}");
        let claimants = parent.entries().filter(|other| misspelling_of(&other.key, [meant]).is_some());
        Self {
            suggestion: Some(meant.to_owned()),
            replaceable: (claimants.take(2).count() == 1).then(|| entry.key.to_string()),
            ..Self::new(topic, path, &entry.key_span, problem, format!("Did you mean \"{meant}\"?"))
        }
    }

    /// `None` if the value is a string or null. `otherwise` is the advice for a list or a map.
    pub(super) fn unless_text(topic: Topic, value: &Element<'_>, at: &Trail<'_>, otherwise: &str) -> Option<Self> {
        let fix = match &value.value {
            Value::Scalar(Scalar::Null | Scalar::Text, _) => return None,
            Value::Scalar(_, text) => format!("Put it in quotes: {}.", quoted(text)),
            _ => otherwise.to_owned(),
        };
        Some(Self::of_type(topic, value, at, "a string", fix))
    }

    pub(super) fn of_type(topic: Topic, value: &Element<'_>, at: &Trail<'_>, wanted: &str, fix: String) -> Self {
        let problem =
            format!("is read as {} and not as {wanted}, so the API server would refuse it.", value.type_name());
        Self::new(topic, at.path(), &value.span, problem, fix)
    }
}

/// A field that is looked for all over a workload, and the keys between the pod's `spec` and it.
const PLACED_FIELDS: [(&str, &[&str], Topic); 5] = [
    (TOLERATIONS, &[], Topic::Toleration),
    (NODE_SELECTOR, &[], Topic::Placement),
    (AFFINITY, &[], Topic::Placement),
    ("nodeAffinity", &[AFFINITY], Topic::Placement),
    ("nodeSelectorTerms", &[AFFINITY, "nodeAffinity", crate::model::NodeAffinity::REQUIRED], Topic::Placement),
];

/// Finds the fields above that are misspelt, or anywhere under `element` but in their place in `pod_spec`.
pub(super) fn find_strays(element: &Element<'_>, trail: &Trail<'_>, pod_spec: &FieldPath, flaws: &mut Vec<Flaw>) {
    let is_collection = |value: &Element<'_>| !matches!(value.value, Value::Scalar(..));
    for entry in element.entries().filter(|entry| is_collection(&entry.value) && entry.key != "managedFields") {
        let Some((field, parents, topic)) = placed_field(&entry.key) else {
            find_strays(&entry.value, &trail.key(&entry.key), pod_spec, flaws);
            continue;
        };
        if !parents.is_empty() || !trail.leads_to(pod_spec.steps()) {
            let verb = if topic == Topic::Toleration { "tolerations go".to_owned() } else { format!("{field} goes") };
            let fix = format!("Move it to {}.", pod_spec.join(&FieldPath::of(parents)).key(field));
            let problem = format!("is not where {verb}, {LOST}");
            flaws.push(Flaw::new(topic, trail.key(&entry.key).path(), &entry.key_span, problem, fix));
        } else if entry.key != field {
            flaws.push(Flaw::misspelt(topic, element, entry, trail.key(&entry.key).path(), field));
        }
    }
    for (index, item) in element.list().unwrap_or_default().iter().enumerate().filter(|(_, item)| is_collection(item)) {
        find_strays(item, &trail.index(index), pod_spec, flaws);
    }
}

fn placed_field(key: &str) -> Option<(&'static str, &'static [&'static str], Topic)> {
    let key = key.trim();
    // These tests spare nearly every key the edit distance: two edits leave one of three parts of a word whole.
    let has_part = |field: &str| {
        let third = field.len() / 3;
        let parts = [&field[..third], &field[third..2 * third], &field[2 * third..]];
        parts.iter().any(|part| key.as_bytes().windows(part.len()).any(|own| own.eq_ignore_ascii_case(part.as_bytes())))
    };
    if matches!(key, "metadata" | "containers" | "resources" | "template" | "annotations" | "selector" | "podAffinity")
    {
        return None;
    }
    PLACED_FIELDS.into_iter().find(|(field, ..)| {
        key == *field
            || (key.len().abs_diff(field.len()) <= 2 && has_part(field) && misspelling_of(key, [*field]).is_some())
    })
}

/// Whether the text is one that Helm, Flux, Kustomize, SOPS or an operator fills in.
pub(super) fn is_placeholder(text: &str) -> bool {
    ["{{", "${", "$(", "ENC[", "<path:"].iter().any(|opening| text.contains(opening))
}

/// The first key or scalar under `element` that is a placeholder.
pub fn find_placeholder(element: &Element<'_>) -> Option<Span> {
    let in_entry = |entry: &Entry<'_>| {
        if is_placeholder(&entry.key) { Some(entry.key_span.clone()) } else { find_placeholder(&entry.value) }
    };
    match &element.value {
        Value::Scalar(_, text) => is_placeholder(text).then(|| element.span.clone()),
        Value::List(items) => items.iter().find_map(find_placeholder),
        Value::Map(_) => element.entries().find_map(in_entry),
    }
}
