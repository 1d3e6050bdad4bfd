//! YAML that is held in a string of another document, with spans that point into the outer text.

use std::borrow::Cow;

use super::{Element, Entry, Error, Span, Value, documents};

/// Parses `content`, which is the value of the string at `span` in `text`, or that with some bytes overwritten.
pub fn nested_documents(text: &str, span: &Span, value: &str, content: &str) -> Result<Vec<Element<'static>>, Error> {
    let places = Places::align(text, span, value);
    let placed = documents(content).map(|root| match root {
        Ok(root) => Ok(places.element(&root)),
        Err(error) => Err(Error { span: Some(error.span.map_or(span.clone(), |inner| places.span(&inner))), ..error }),
    });
    placed.collect()
}

/// Where each character of a string's value is written. White space is left out, since folding and indentation change it.
struct Places {
    /// The offset in the value, and the text that spells the character.
    characters: Vec<(usize, Span)>,
    whole: Span,
}

impl Places {
    fn align(text: &str, span: &Span, value: &str) -> Self {
        let is_visible = |c: char| !c.is_whitespace();
        let in_value = value.char_indices().filter(|(_, c)| is_visible(*c)).map(|(at, _)| at);
        let written = &text[span.clone()];
        let count = in_value.clone().count();
        // A block scalar can start with a quote too, but then spells each character as itself.
        let plain = spellings(written, None);
        let spelt = match written.chars().next() {
            Some(quote @ ('"' | '\'')) if plain.len() != count => spellings(written, Some(quote)),
            _ => plain,
        };
        let spans = spelt.into_iter().map(|part| span.start + part.start..span.start + part.end);
        let characters = if spans.len() == count { in_value.zip(spans).collect() } else { Vec::new() };
        Self { characters, whole: span.clone() }
    }

    fn span(&self, inner: &Span) -> Span {
        let [first, end] = [inner.start, inner.end].map(|at| self.characters.partition_point(|(own, _)| *own < at));
        match (&self.characters[first..end.max(first)], self.characters[..first].last()) {
            ([first, .., last], _) => first.1.start..last.1.end,
            ([only], _) => only.1.clone(),
            ([], Some((_, before))) => before.end..before.end,
            ([], None) => self.whole.start..self.whole.start,
        }
    }

    fn element(&self, element: &Element<'_>) -> Element<'static> {
        let owned = |text: &str| Cow::Owned(text.to_owned());
        let entry = |entry: &Entry<'_>| Entry {
            key: owned(&entry.key),
            key_span: self.span(&entry.key_span),
            value: self.element(&entry.value),
            is_merged: entry.is_merged,
            is_overridden: entry.is_overridden,
        };
        Element {
            value: match &element.value {
                Value::Scalar(scalar, text) => Value::Scalar(*scalar, owned(text)),
                Value::List(items) => Value::List(items.iter().map(|item| self.element(item)).collect()),
                Value::Map(entries) => Value::Map(entries.iter().map(entry).collect()),
            },
            span: self.span(&element.span),
            alias: element.alias.as_deref().map(|alias| Box::new(self.span(alias))),
            is_flow: element.is_flow,
            is_anchored: element.is_anchored,
        }
    }
}

/// The span of each character that is no white space, in a scalar that is written with this quote or with none.
fn spellings(written: &str, quote: Option<char>) -> Vec<Span> {
    let (mut at, end) = if quote.is_some() { (1, written.len().saturating_sub(1)) } else { (0, written.len()) };
    let mut spans = Vec::new();
    while let Some(rest) = written.get(at..end).filter(|rest| !rest.is_empty()) {
        let first = rest.chars().next().unwrap_or_default();
        let (length, meant) = match (quote, first) {
            (Some('\''), '\'') => (2, first),
            (Some('"'), '\\') => escape(rest),
            _ => (first.len_utf8(), first),
        };
        if !meant.is_whitespace() {
            spans.push(at..at + length);
        }
        at += length;
    }
    spans
}

/// The length of the escape that starts `text`, and its character as far as telling white space needs.
fn escape(text: &str) -> (usize, char) {
    let coded = |digits: usize| {
        let code = text.get(2..2 + digits).and_then(|hex| u32::from_str_radix(hex, 16).ok());
        // JSON spells one character with two surrogates.
        let length = if code.is_some_and(|code| (0xd800..0xdc00).contains(&code)) { 12 } else { 2 + digits };
        (length, code.and_then(char::from_u32).unwrap_or('?'))
    };
    match text[1..].chars().next().unwrap_or_default() {
        'x' => coded(2),
        'u' => coded(4),
        'U' => coded(8),
        'n' | 'r' | 't' | 'v' | 'f' | 'N' | '_' | 'L' | 'P' => (2, ' '),
        other => (1 + other.len_utf8(), other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_text_of_a_value_in_every_style_of_string() {
        for (outer, expected) in [
            ("a: |\n  é: 1\n\n  b: [x, word]\n", "word"),
            ("a: |2- # word\r\n  \"é\": 1\r\n  b:\r\n  - x\r\n  - 'word'\r\n", "'word'"),
            ("a: >\n  b: [x,\n  word]\n", "word"),
            (r#"a: "\u00e9: \"\\\\\"\nb: [\ud83d\ude00,\t\"word\"]""#, r#"\"word\""#),
            ("a: \"b: [x, \\\n  \\ word]\"", "word"),
            ("a: 'b: [''x'', ''word'']'", "''word''"),
        ] {
            let root = documents(outer).next().unwrap().unwrap();
            let string = root.get("a").unwrap();
            let value = string.text().unwrap();
            let inner = nested_documents(outer, &string.span, value, value).unwrap();
            assert_eq!(&outer[inner[0].get("b").unwrap().list().unwrap()[1].span.clone()], expected, "{outer}");
        }
    }
}
