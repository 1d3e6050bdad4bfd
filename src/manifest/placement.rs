//! The shape of a pod's `nodeSelector` and `affinity`, checked against their text. The engine checks their values.

use super::flaw::{AFFINITY, Flaw, LOST, NODE_SELECTOR, Topic};
use super::trail::Trail;
use crate::model::NodeAffinity;
use crate::text::{misspelling_of, quoted};
use crate::yaml::Element;

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Text,
    WholeNumber,
    Operator,
    Labels,
    List(&'static Shape),
    Fields(&'static [(&'static str, Shape)]),
    /// The same, with a `key` and an `operator` that may not be left out.
    Requirement,
    Unchecked,
}

const REQUIREMENT: [(&str, Shape); 3] =
    [("key", Shape::Text), ("operator", Shape::Operator), ("values", Shape::List(&Shape::Text))];
const TERM: Shape = Shape::Fields(&[
    ("matchExpressions", Shape::List(&Shape::Requirement)),
    ("matchFields", Shape::List(&Shape::Requirement)),
]);
const NODE_AFFINITY: Shape = Shape::Fields(&[
    (NodeAffinity::REQUIRED, Shape::Fields(&[("nodeSelectorTerms", Shape::List(&TERM))])),
    (NodeAffinity::PREFERRED, Shape::List(&Shape::Fields(&[("weight", Shape::WholeNumber), ("preference", TERM)]))),
]);
const AFFINITIES: Shape = Shape::Fields(&[
    ("nodeAffinity", NODE_AFFINITY),
    ("podAffinity", Shape::Unchecked),
    ("podAntiAffinity", Shape::Unchecked),
]);
/// The fields of a pod's `spec` that are checked here.
pub(super) const PLACEMENT_FIELDS: [(&str, Shape); 2] = [(NODE_SELECTOR, Shape::Labels), (AFFINITY, AFFINITIES)];
const OPERATORS: [&str; 6] = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];

/// What Kubernetes read before 1.6, and the field that replaced each.
const OBSOLETE_ANNOTATIONS: [(&str, &str); 2] = [
    ("scheduler.alpha.kubernetes.io/tolerations", "tolerations"),
    ("scheduler.alpha.kubernetes.io/affinity", AFFINITY),
];

pub(super) fn check_annotations(pod: &Element<'_>, trail: &Trail<'_>, flaws: &mut Vec<Flaw>) {
    let Some(annotations) = pod.at(&["metadata", "annotations"]) else { return };
    for (annotation, field) in OBSOLETE_ANNOTATIONS {
        // A patch removes it with null.
        if let Some(entry) = annotations.entry(annotation).filter(|entry| !entry.value.is_null()) {
            flaws.push(Flaw::new(
                Topic::Placement,
                trail.path().key("metadata").key("annotations").key(annotation),
                &entry.key_span,
                "is obsolete, and the scheduler ignores it.".to_owned(),
                format!("Move its content to the pod's spec.{field}, or remove it."),
            ));
        }
    }
}

pub(super) fn check_shape(value: &Element<'_>, shape: Shape, at: &Trail<'_>, flaws: &mut Vec<Flaw>) {
    let mistyped = |wanted, fix: &str| Flaw::of_type(Topic::Placement, value, at, wanted, fix.to_owned());
    match shape {
        _ if value.is_null() => {}
        Shape::Unchecked => {}
        Shape::Text => flaws.extend(Flaw::unless_text(Topic::Placement, value, at, "Write one string.")),
        Shape::WholeNumber if value.decode::<i32>().is_ok() => {}
        Shape::WholeNumber => flaws.push(mistyped("a whole number", "Write one from 1 to 100, without quotes.")),
        Shape::Operator => flaws.extend(operator_flaw(value, at)),
        Shape::List(_) if value.list().is_none() => flaws.push(mistyped("a list", "Start each entry with \"- \".")),
        Shape::List(of) => {
            for (index, item) in value.list().unwrap_or_default().iter().enumerate() {
                check_shape(item, *of, &at.index(index), flaws);
            }
        }
        Shape::Labels if !value.is_map() => flaws.push(mistyped("a map", "Write each label as KEY: VALUE.")),
        Shape::Labels => {
            for entry in value.entries() {
                let fix = "A nodeSelector has one value for each label. For anything more, use affinity.nodeAffinity.";
                flaws.extend(Flaw::unless_text(Topic::Placement, &entry.value, &at.key(&entry.key), fix));
            }
        }
        Shape::Fields(fields) if !value.is_map() => flaws.push(mistyped("a map", &the_fields(fields))),
        Shape::Fields(fields) => check_fields(value, fields, at, flaws),
        Shape::Requirement => {
            let before = flaws.len();
            check_shape(value, Shape::Fields(&REQUIREMENT), at, flaws);
            let missing = ["key", "operator"].into_iter().find(|field| value.get(field).is_none());
            if let Some(field) = missing
                && flaws.len() == before
            {
                let problem = format!("has no {field}, so the API server would refuse it.");
                let fix = "Write it as {key: ..., operator: In, values: [...]}.";
                flaws.push(Flaw::new(Topic::Placement, at.path(), &value.span, problem, fix));
            }
        }
    }
}

fn check_fields(map: &Element<'_>, fields: &[(&str, Shape)], trail: &Trail<'_>, flaws: &mut Vec<Flaw>) {
    // Those with a `$` are directives in a patch.
    for entry in map.entries().filter(|entry| !entry.key.starts_with('$')) {
        let at = trail.key(&entry.key);
        if let Some((_, shape)) = fields.iter().find(|(name, _)| entry.key == *name) {
            check_shape(&entry.value, *shape, &at, flaws);
        } else if let Some(meant) = misspelling_of(&entry.key, fields.iter().map(|(name, _)| *name)) {
            flaws.push(Flaw::misspelt(Topic::Placement, map, entry, at.path(), meant));
        } else {
            let problem = format!("is not a field here, {LOST}");
            flaws.push(Flaw::new(Topic::Placement, at.path(), &entry.key_span, problem, the_fields(fields)));
        }
    }
}

fn the_fields(fields: &[(&str, Shape)]) -> String {
    let names: Vec<_> = fields.iter().map(|(name, _)| *name).collect();
    format!("The {} {}.", if names.len() == 1 { "only field is" } else { "fields are" }, names.join(", "))
}

fn operator_flaw(value: &Element<'_>, at: &Trail<'_>) -> Option<Flaw> {
    let written = value.text().unwrap_or_default();
    if OPERATORS.contains(&written) {
        return None;
    }
    let problem = format!("{} is not an operator, so the API server would refuse it.", quoted(written));
    let flaw =
        Flaw::new(Topic::Placement, at.path(), &value.span, problem, format!("Use one of {}.", OPERATORS.join(", ")));
    Some(match misspelling_of(written, OPERATORS) {
        Some(meant) => Flaw {
            fix: format!("Did you mean \"{meant}\"?"),
            suggestion: Some(meant.to_owned()),
            replaceable: (!value.is_anchored).then(|| written.to_owned()),
            ..flaw
        },
        None => flaw,
    })
}
