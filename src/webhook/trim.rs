//! Empties the lists that make up most of a review and that the engine never reads.
//!
//! A JSON parser must visit every token even to skip it. Finding a list's end takes only its brackets
//! and the parity of its quotes, which vector instructions give ten times as fast.

use std::sync::LazyLock;

use memchr::memchr2_iter;
use memchr::memmem::Finder;

/// The lists that make up most of a pod or a node, and that the engine never reads. Labels and annotations
/// may have these names too, but their values are never lists.
const UNREAD_LISTS: [&str; 8] =
    ["managedFields", "env", "volumes", "volumeMounts", "containerStatuses", "conditions", "images", "args"];

/// Go writes no space here. Text that does is left whole, and is only slower.
static LIST_START: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(b"\":["));

/// The JSON with those lists emptied.
pub(super) fn without_unread_lists(json: &[u8]) -> Vec<u8> {
    let mut trimmed = Vec::with_capacity(json.len().min(4096));
    let (mut copied, mut searched) = (0, 0);
    while let Some(found) = LIST_START.find(&json[searched..]) {
        // A quote that follows a letter ends a key: inside a string it would follow a backslash.
        let key = &json[..searched + found];
        searched += found + 3;
        if UNREAD_LISTS.iter().any(|name| key.strip_suffix(name.as_bytes()).is_some_and(|rest| rest.ends_with(b"\""))) {
            let Some(length) = list_length(&json[searched..]) else { break };
            trimmed.extend_from_slice(&json[copied..searched]);
            searched += length;
            copied = searched;
        }
    }
    trimmed.extend_from_slice(&json[copied..]);
    trimmed
}

/// The offset of the bracket that closes a list whose content starts here.
fn list_length(content: &[u8]) -> Option<usize> {
    let (mut depth, mut is_in_string, mut scanned) = (0_usize, false, 0);
    for at in memchr2_iter(b'[', b']', content) {
        is_in_string ^= has_odd_quotes(&content[scanned..at]);
        scanned = at + 1;
        match content[at] {
            _ if is_in_string => {}
            b'[' => depth += 1,
            _ if depth == 0 => return Some(at),
            _ => depth -= 1,
        }
    }
    None
}

/// Counts only quotes that are not escaped.
fn has_odd_quotes(text: &[u8]) -> bool {
    let (mut is_odd, mut has_double_backslash) = (text.first() == Some(&b'"'), false);
    // No branches, so that the compiler vectorises it.
    for (before, byte) in text.iter().zip(text.get(1..).unwrap_or_default()) {
        is_odd ^= (*byte == b'"') & (*before != b'\\');
        has_double_backslash |= (*byte == b'\\') & (*before == b'\\');
    }
    if !has_double_backslash {
        return is_odd;
    }
    let step = |(is_odd, is_escaped): (bool, bool), byte: &u8| {
        (is_odd ^ (*byte == b'"' && !is_escaped), *byte == b'\\' && !is_escaped)
    };
    text.iter().fold((false, false), step).0
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::Value;

    use super::*;

    fn text(random: &mut Rng) -> String {
        (0..random.usize(..5))
            .map(|_| random.choice(["env", "\"", "\\", "[", "]", ":", "\"env\":[", "x"]).unwrap())
            .collect()
    }

    fn value(random: &mut Rng, depth: usize) -> Value {
        let length = random.usize(..4);
        match random.usize(..=depth.min(2)) {
            0 => text(random).into(),
            1 => (0..length).map(|_| value(random, depth - 1)).collect(),
            _ => (0..length)
                .map(|_| (if random.bool() { "env".to_owned() } else { text(random) }, value(random, depth - 1)))
                .collect(),
        }
    }

    fn emptied(value: Value) -> Value {
        let is_unread = |key: &str, value: &Value| value.is_array() && (key == "env" || key.ends_with("\"env"));
        match value {
            Value::Array(items) => items.into_iter().map(emptied).collect(),
            Value::Object(map) => map
                .into_iter()
                .map(|(key, value)| {
                    (key.clone(), if is_unread(&key, &value) { Value::Array(Vec::new()) } else { emptied(value) })
                })
                .collect(),
            other => other,
        }
    }

    #[test]
    fn no_text_in_a_string_can_move_a_lists_end() {
        let (mut random, mut changed) = (Rng::with_seed(1), 0);
        for _ in 0..30_000 {
            let document = value(&mut random, 5);
            let trimmed: Value =
                serde_json::from_slice(&without_unread_lists(document.to_string().as_bytes())).unwrap();
            changed += usize::from(trimmed != document);
            assert_eq!(trimmed, emptied(document));
        }
        assert!(changed > 1000, "{changed}");
    }
}
