//! Other people's text, made safe and short enough to print.

use std::borrow::Cow;
use std::fmt::{Display, Write};

/// Longer than any valid key (a 253-character prefix, a slash and 63 more).
const MAX_QUOTED_CHARS: usize = 320;
const MAX_LISTED: usize = 5;

/// Whether a terminal or log viewer would act on the character instead of showing it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// The text on one line, with unprintable characters escaped.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unprintable(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// At most `max_chars` characters, ending in `...` when some were cut.
pub fn shortened(text: &str, max_chars: usize) -> Cow<'_, str> {
    if text.chars().nth(max_chars).is_none() {
        return Cow::Borrowed(text);
    }
    Cow::Owned(text.chars().take(max_chars.saturating_sub(3)).chain("...".chars()).collect())
}

/// The text in double quotes, escaped and bounded.
pub fn quoted(text: &str) -> String {
    format!("{:?}", shortened(text, MAX_QUOTED_CHARS))
}

/// `a`, `a and b`, `a, b and c`, or the first few and a count of the rest.
pub fn listed<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(MAX_LISTED).map(|item| item.to_string()).collect();
    match items.count() {
        0 => {}
        rest => shown.push(format!("{rest} more")),
    }
    let last = shown.pop().unwrap_or_default();
    if shown.is_empty() { last } else { format!("{} and {last}", shown.join(", ")) }
}

/// `1 pod`, `2 pods`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The candidate with the fewest edits from `word`, and how many those are.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<(&'a str, usize)> {
    let word = shortened(word, MAX_QUOTED_CHARS).to_lowercase();
    let mut best: Option<(&str, usize)> = None;
    for candidate in candidates {
        if best.is_some_and(|(_, edits)| candidate.len().abs_diff(word.len()) >= edits) {
            continue;
        }
        let edits = strsim::osa_distance(&word, &candidate.to_lowercase());
        if best.is_none_or(|(_, fewest)| edits < fewest) {
            best = Some((candidate, edits));
        }
    }
    best
}

/// The candidate that `word` is plainly a misspelling of.
pub fn misspelling_of<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    nearest(word, candidates).filter(|(name, edits)| *edits <= (name.len() / 3).min(2)).map(|(name, _)| name)
}

/// The nearest candidate, unless even that is too far from `word` to have been meant.
pub fn likely_meant<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let (name, edits) = nearest(word, candidates)?;
    let (shorter, longer) = if name.len() < word.len() { (name, word) } else { (word, name) };
    let is_cut_short = shorter.len() >= 3 && longer.starts_with(shorter);
    (is_cut_short || edits * 3 <= longer.len()).then_some(name)
}

/// Says that `word` is no valid `what`, and names the one that was probably meant.
pub fn unknown_name(what: &str, word: &str, valid: &[&str]) -> String {
    let mut message = format!("unknown {what} {}.", quoted(word));
    let meant = likely_meant(word, valid.iter().copied());
    if let Some(name) = meant {
        let _ = write!(message, " Did you mean \"{name}\"?");
    }
    if meant.is_none() || (2..=12).contains(&valid.len()) {
        let _ = write!(message, " Valid here: {}", valid.join(", "));
    }
    message
}

/// A short, stable name for some content.
pub fn fingerprint(content: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, content);
    digest.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_a_terminal_would_obey() {
        assert_eq!(printable("a\n\u{1b}[2J\u{202e}é"), "a\\n\\u{1b}[2J\\u{202e}é");
        assert_eq!(quoted("a\"\tb"), r#""a\"\tb""#);
    }

    #[test]
    fn bounds_long_text_and_long_lists() {
        assert_eq!(shortened("ééééééé", 5), "éé...");
        assert_eq!(listed(1..=2), "1 and 2");
        assert_eq!(listed(1..=9), "1, 2, 3, 4, 5 and 4 more");
    }
}
