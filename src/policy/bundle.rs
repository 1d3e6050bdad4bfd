//! A policy's files as one, for a ConfigMap.

use serde_json::{Map, Value as Json};

use super::compile::only_document;
use crate::yaml::{Element, Scalar, Source, SourceError, Value, to_block};

/// The fields that hold a number or a boolean. Every other scalar means its text as written.
const TYPED_FIELDS: [&str; 6] =
    ["maxTolerationSeconds", "tolerationSeconds", "weight", "priority", "confine", "autoscaled"];
const LABEL_MAPS: [&str; 2] = ["nodeSelector", "matchLabels"];

/// The text of a policy that means the same as `files`, which must load. Comments are not kept.
pub fn bundle(files: &[Source]) -> Result<String, SourceError> {
    let mut whole = Map::new();
    for file in files {
        for entry in only_document(file)?.entries() {
            match (whole.get_mut(&*entry.key), to_json(&entry.value, &entry.key)) {
                (Some(Json::Array(earlier)), Json::Array(mut more)) => earlier.append(&mut more),
                (None | Some(Json::Null), value) => _ = whole.insert(entry.key.to_string(), value),
                (Some(_), _) => {}
            }
        }
    }
    Ok(to_block(&Json::Object(whole)).join("\n") + "\n")
}

fn to_json(node: &Element<'_>, field: &str) -> Json {
    match &node.value {
        Value::Scalar(Scalar::Null, _) => Json::Null,
        Value::Scalar(..) if TYPED_FIELDS.contains(&field) => node.decode().unwrap_or_default(),
        Value::Scalar(_, text) => text.as_ref().into(),
        Value::List(items) => items.iter().map(|item| to_json(item, "")).collect(),
        Value::Map(_) => {
            let field_of = |key| if LABEL_MAPS.contains(&field) { "" } else { key };
            node.entries().map(|entry| (entry.key.to_string(), to_json(&entry.value, field_of(&entry.key)))).collect()
        }
    }
}
