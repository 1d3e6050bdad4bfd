//! Values as YAML that kubectl reads back the same.

use serde_json::Value;

use super::{Scalar, scalar};

/// Block style, a line each, with list items at their key's indentation.
pub fn to_block(value: &Value) -> Vec<String> {
    let is_nested = |value: &Value| {
        value.as_object().is_some_and(|map| !map.is_empty()) || value.as_array().is_some_and(|list| !list.is_empty())
    };
    let mut lines = Vec::new();
    match value {
        Value::Object(map) if is_nested(value) => {
            for (key, value) in map {
                if is_nested(value) {
                    lines.push(format!("{}:", to_scalar(key)));
                    let indent = if value.is_array() { "" } else { "  " };
                    lines.extend(to_block(value).into_iter().map(|line| format!("{indent}{line}")));
                } else {
                    lines.push(format!("{}: {}", to_scalar(key), to_flow(value)));
                }
            }
        }
        Value::Array(items) if is_nested(value) => {
            for item in items {
                lines.extend(
                    to_block(item)
                        .into_iter()
                        .enumerate()
                        .map(|(index, line)| format!("{} {line}", if index == 0 { '-' } else { ' ' })),
                );
            }
        }
        _ => lines.push(to_flow(value)),
    }
    lines
}

/// Flow style, on one line.
pub fn to_flow(value: &Value) -> String {
    match value {
        Value::String(text) => to_scalar(text),
        Value::Array(items) => format!("[{}]", items.iter().map(to_flow).collect::<Vec<_>>().join(", ")),
        Value::Object(map) => format!(
            "{{{}}}",
            map.iter()
                .map(|(key, value)| format!("{}: {}", to_scalar(key), to_flow(value)))
                .collect::<Vec<_>>()
                .join(", ")
        ),
        _ => value.to_string(),
    }
}

/// A string, quoted unless every YAML reader takes it for that string.
pub fn to_scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && scalar::resolve(text) == Scalar::Text;
    if is_plain {
        return text.to_owned();
    }
    let quoted = Value::from(text).to_string();
    quoted
        .chars()
        .map(|c| if crate::text::is_unprintable(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() })
        .collect()
}
