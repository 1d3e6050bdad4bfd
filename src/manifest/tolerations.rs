//! Reads a list of tolerations from text as far as it can be understood, keeping each at its position.

use super::flaw::{Flaw, LOST, Topic};
use super::trail::Trail;
use crate::model::Toleration;
use crate::text::misspelling_of;
use crate::yaml::Element;

const FIELDS: [&str; 5] = ["key", "operator", "value", "effect", "tolerationSeconds"];

/// Whether fields that a toleration does not have are flaws. A custom resource or a chart may have its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OtherFields {
    Refused,
    Allowed,
}

pub(super) fn not_a_list(list: &Element<'_>, trail: &Trail<'_>) -> Flaw {
    let problem = format!("is {} and not a list, so the API server would refuse it.", list.type_name());
    Flaw::new(Topic::Toleration, trail.path(), &list.span, problem, "Start each toleration with \"- \".")
}

/// Whether the value has the looks of a toleration, for a list that only its name suggests to be of them.
pub(super) fn resembles_toleration(item: &Element<'_>) -> bool {
    item.entries().any(|entry| matches!(&*entry.key, "key" | "operator" | "effect"))
}

pub(super) fn read_toleration(
    item: &Element<'_>,
    trail: &Trail<'_>,
    other_fields: OtherFields,
    flaws: &mut Vec<Flaw>,
) -> Toleration {
    let mut toleration = Toleration::default();
    if !item.is_map() {
        let problem = format!("is {} and not a toleration, so the API server would refuse it.", item.type_name());
        let fix = "Write it as {key: ..., operator: ..., value: ..., effect: ...}.";
        flaws.push(Flaw::new(Topic::Toleration, trail.path(), &item.span, problem, fix));
    }
    for entry in item.entries() {
        let (at, value) = (trail.key(&entry.key), &entry.value);
        let field = match FIELDS.into_iter().find(|field| entry.key == *field) {
            Some(field) => {
                flaws.extend(type_flaw(field, value, &at));
                field
            }
            None => match misspelling_of(&entry.key, FIELDS) {
                Some(field) if value.text().is_some() => {
                    flaws.push(Flaw::misspelt(Topic::Toleration, item, entry, at.path(), field));
                    field
                }
                _ if other_fields == OtherFields::Allowed || entry.key.starts_with('$') => continue,
                _ => {
                    let problem = format!("is not a field of a toleration, {LOST}");
                    let fix = format!("The fields are {}.", FIELDS.join(", "));
                    flaws.push(Flaw::new(Topic::Toleration, at.path(), &entry.key_span, problem, fix));
                    continue;
                }
            },
        };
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

fn type_flaw(field: &str, value: &Element<'_>, at: &Trail<'_>) -> Option<Flaw> {
    if field != "tolerationSeconds" {
        return Flaw::unless_text(
            Topic::Toleration,
            value,
            at,
            "Write one string, and a toleration for each further one.",
        );
    }
    let fix = || "Write a whole number of seconds, without quotes.".to_owned();
    value.decode::<Option<i64>>().is_err().then(|| Flaw::of_type(Topic::Toleration, value, at, "a whole number", fix()))
}
