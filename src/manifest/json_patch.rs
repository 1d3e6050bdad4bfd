//! The operations of a JSON Patch, each seen as the part of an object that it writes.

use std::rc::Rc;

use crate::yaml::{Element, Entry, Value};

pub(super) fn is_json_patch(root: &Element<'_>) -> bool {
    let is_operation = |item: &Element<'_>| item.text_at(&["op"]).is_some() && item.text_at(&["path"]).is_some();
    root.list().is_some_and(|items| !items.is_empty() && items.iter().all(is_operation))
}

pub(super) fn pointer_of(operation: &Element<'_>) -> Vec<String> {
    let steps = operation.text_at(&["path"]).unwrap_or_default().split('/').filter(|step| !step.is_empty());
    steps.take(crate::yaml::MAX_DEPTH).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

/// The operation's value, inside a map or a list for each step of its pointer. These have the pointer's span.
/// `None` if it has no value of its own to write.
pub(super) fn write_of<'a>(operation: &Element<'a>, pointer: &[String]) -> Option<Element<'a>> {
    if !matches!(operation.text_at(&["op"])?, "add" | "replace") {
        return None;
    }
    let span = &operation.get("path")?.span;
    let object = pointer.iter().rev().fold(operation.get("value")?.clone(), |inner, step| {
        let value = if step == "-" || step.bytes().all(|byte| byte.is_ascii_digit()) {
            Value::List(Rc::new([inner]))
        } else {
            let (key, key_span) = (step.clone().into(), span.clone());
            Value::Map(Rc::new([Entry { key, key_span, value: inner, is_merged: false, is_overridden: false }]))
        };
        Element { value, span: span.clone(), is_flow: true, alias: None, is_anchored: false }
    });
    Some(object)
}
