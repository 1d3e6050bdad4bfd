//! Files that fail to parse because they were never meant to: templates, and editors' settings.

use crate::yaml::{Error, Source, Span, documents};

/// Whether the error comes from an action of Go's templates or of Jinja: with those blanked out, it is gone.
pub fn is_template(text: &str, error: &Error) -> bool {
    let remains = |other: Error| other.span == error.span && other.message == error.message;
    next_action(text).is_some() && !documents(&with_actions_blanked(text)).find_map(Result::err).is_some_and(remains)
}

/// The text, of the same length, with spaces for each action that is control flow and a placeholder for any other.
pub(super) fn with_actions_blanked(text: &str) -> String {
    let (mut blanked, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(span) = next_action(rest) {
        let (action, after) = (&rest[span.clone()], &rest[span.end..]);
        blanked += &rest[..span.start];
        let starts_line = blanked.trim_end_matches([' ', '\t']).chars().last().is_none_or(|c| c == '\n');
        if (starts_line && !after.starts_with(':')) || action.starts_with("{%") || action.contains('\n') {
            blanked += &" ".repeat(action.len());
        } else {
            blanked += &format!("$({})", "x".repeat(action.len() - "$()".len()));
        }
        rest = after;
    }
    blanked + rest
}

fn next_action(text: &str) -> Option<Span> {
    let (start, closing) = text.match_indices('{').find_map(|(at, _)| match text.as_bytes().get(at + 1) {
        Some(b'{') => Some((at, "}}")),
        Some(b'%') => Some((at, "%}")),
        _ => None,
    })?;
    Some(start..start + 2 + text[start + 2..].find(closing)? + closing.len())
}

/// Such as tsconfig.json.
pub fn is_commented_json(source: &Source) -> bool {
    source.name.ends_with(".json")
        && !source.text.contains("apiVersion")
        && (source.text.contains("//") || source.text.contains("/*"))
}
