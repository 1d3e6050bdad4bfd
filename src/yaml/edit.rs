//! Replacements in a document's text, and the text that results.

use super::{Span, to_scalar};

/// Text to put in place of a span.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub span: Span,
    pub text: String,
}

/// The edits in the order of the text. Those at one place keep their order, and one that overlaps an earlier is dropped.
pub fn in_order(mut edits: Vec<Edit>) -> Vec<Edit> {
    edits.sort_by_key(|edit| edit.span.start);
    let mut done = 0;
    edits.retain(|edit| {
        let is_clear = edit.span.start >= done;
        if is_clear {
            done = edit.span.end;
        }
        is_clear
    });
    edits
}

/// The parts that make up `span` of the text once it has these edits, which are [`in_order`] and lie within it.
pub fn edited<'t>(text: &'t str, span: Span, edits: &'t [Edit]) -> impl Iterator<Item = &'t str> {
    let starts = std::iter::once(span.start).chain(edits.iter().map(|edit| edit.span.end));
    let rest = edits.last().map_or(span.start, |last| last.span.end)..span.end;
    starts.zip(edits).flat_map(|(start, edit)| [&text[start..edit.span.start], &edit.text]).chain([&text[rest]])
}

/// The text with the edits made.
pub fn apply(text: &str, edits: Vec<Edit>) -> String {
    edited(text, 0..text.len(), &in_order(edits)).collect()
}

/// Replaces the scalar `old` at `span` and keeps its quotes, unless it is written with escapes or over several lines.
pub fn replace_scalar(text: &str, span: &Span, old: &str, new: &str) -> Option<Edit> {
    let written = text.get(span.clone())?;
    let text = match written.split_once(old)? {
        ("", "") => to_scalar(new),
        // The last two are quotes in YAML that is itself in a quoted string.
        (quote @ ("\"" | "'" | "\\\"" | "''"), closing) if closing == quote => format!("{quote}{new}{quote}"),
        _ => return None,
    };
    (!old.is_empty()).then(|| Edit { span: span.clone(), text })
}
