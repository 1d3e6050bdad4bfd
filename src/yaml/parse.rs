//! Text to trees, one document at a time.

use std::borrow::Cow;

use granit_parser::{Event, Parser, ScalarStyle, StrInput, StructureStyle, Tag};
use rustc_hash::FxHashMap;
use serde::de::IgnoredAny;

use super::{Element, Entry, Error, Scalar, Span, Value, scalar};

/// Levels of nesting, through aliases too. The deepest CRD schemas have about 50.
pub const MAX_DEPTH: usize = 200;
/// Values that aliases may add to one document.
const MAX_ALIASED_VALUES: usize = 1_000_000;
/// Line breaks to kubectl's YAML 1.1 reader, and ordinary characters to all others.
const DISPUTED_BREAKS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];

/// The non-empty documents of a YAML stream or a stream of JSON objects. The first error ends them.
pub fn documents(text: &str) -> Box<dyn Iterator<Item = Result<Element<'_>, Error>> + '_> {
    match json_values(text) {
        Some(values) => Box::new(values.into_iter().flat_map(move |span| Documents::new(text, span, true))),
        None => Box::new(Documents::new(text, 0..text.len(), false)),
    }
}

/// Splits text that is wholly JSON. Each value is also flow-style YAML, which gives its positions.
fn json_values(text: &str) -> Option<Vec<Span>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut values: Vec<Span> = Vec::new();
    while let Some(value) = stream.next() {
        value.ok()?;
        let rest = text[values.last().map_or(0, |last| last.end)..].trim_start();
        values.push(text.len() - rest.len()..stream.byte_offset());
    }
    Some(values)
}

/// How much a value holds once its aliases are expanded.
#[derive(Clone, Copy)]
struct Size {
    values: usize,
    depth: usize,
}

impl Size {
    const SCALAR: Self = Self { values: 1, depth: 0 };
}

struct Documents<'a> {
    text: &'a str,
    section: Span,
    parser: Parser<'a, StrInput<'a>>,
    anchors: FxHashMap<usize, (Element<'a>, Size)>,
    aliased_values: usize,
    /// The parts of the collections being read. Sharing these lets each collection be allocated once, at its size.
    values: Vec<Element<'a>>,
    entries: Vec<Entry<'a>>,
    /// Offsets of disputed line breaks that no quoted scalar has accounted for yet, last first.
    disputed_breaks: Vec<usize>,
    has_failed: bool,
}

impl<'a> Iterator for Documents<'a> {
    type Item = Result<Element<'a>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        let document = self.document().transpose();
        self.has_failed = !matches!(document, Some(Ok(_)));
        document
    }
}

impl<'a> Documents<'a> {
    fn new(text: &'a str, span: Span, is_json: bool) -> Self {
        let part = &text[span.clone()];
        let disputed_breaks = if is_json || part.is_ascii() {
            Vec::new()
        } else {
            part.rmatch_indices(DISPUTED_BREAKS).map(|(at, _)| span.start + at).collect()
        };
        let parser = Parser::new_from_str_with_options(part, granit_parser::options! { emit_comments: false });
        Self {
            text,
            section: span,
            parser,
            anchors: FxHashMap::default(),
            aliased_values: 0,
            values: Vec::with_capacity(32),
            entries: Vec::with_capacity(16),
            disputed_breaks,
            has_failed: false,
        }
    }

    fn document(&mut self) -> Result<Option<Element<'a>>, Error> {
        loop {
            match self.event()?.0 {
                Event::StreamEnd { .. } => return Ok(None),
                Event::DocumentStart { .. } => {
                    self.anchors.clear();
                    self.aliased_values = 0;
                    let (event, span) = self.event()?;
                    self.element(event, span, 0)?;
                    if let Some(root) = self.values.pop().filter(|root| !root.is_null()) {
                        return Ok(Some(root));
                    }
                }
                _ => {}
            }
        }
    }

    #[inline(always)]
    fn event(&mut self) -> Result<(Event<'a>, Span), Error> {
        let Span { start, end } = self.section;
        let (event, span) = match self.parser.next_event() {
            Some(Ok((event, span))) => {
                (event, span.byte_range().map_or(end..end, |span| span.start + start..span.end + start))
            }
            Some(Err(error)) => {
                let at = error.marker().byte_offset().map_or(end, |at| (at + start).min(end));
                return Err(Error::at(
                    &(at..at),
                    format!("not valid YAML or JSON: {}{}", error.info(), likely_cause(self.text, at)),
                ));
            }
            None => return Err(Error::at(&(end..end), "the text ends too early")),
        };
        while let Some(at) = self.disputed_breaks.pop_if(|at| *at < span.end) {
            let is_quoted = matches!(
                event,
                Event::Scalar { style: ScalarStyle::SingleQuoted { .. } | ScalarStyle::DoubleQuoted { .. }, .. }
            );
            if !(is_quoted && span.contains(&at)) {
                let message = "kubectl reads this invisible character (U+0085, U+2028 or U+2029) as a line break and other tools do not: remove it";
                return Err(Error::at(&(at..at), message));
            }
        }
        Ok((event, span))
    }

    /// Reads a value onto `self.values`.
    #[inline(always)]
    fn element(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Size, Error> {
        check_depth(depth, &span)?;
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                // The parser can place a blank block scalar at whatever follows it.
                let is_block = matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. });
                let span = if is_block && value.trim().is_empty() { span.start..span.start } else { span };
                let value = scalar_value(value, style, tag.as_deref(), &span)?;
                Ok(self.keep(value, span, false, anchor_id, Size::SCALAR))
            }
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, span, depth),
            Event::SequenceStart { style, anchor_id, .. } => self.collection(false, style, anchor_id, span, depth),
            Event::MappingStart { style, anchor_id, .. } => self.collection(true, style, anchor_id, span, depth),
            _ => Err(Error::at(&span, "not valid YAML: expected a value")),
        }
    }

    fn collection(
        &mut self,
        is_map: bool,
        style: StructureStyle,
        anchor: usize,
        mut span: Span,
        depth: usize,
    ) -> Result<Size, Error> {
        let (is_flow, first, mut size) = (style == StructureStyle::Flow, self.values.len(), Size::SCALAR);
        self.children(&mut span, is_flow, &mut size, depth)?;
        let mut parts = self.values.drain(first..);
        let value = if is_map {
            while let Some((key, value)) = parts.next().zip(parts.next()) {
                add_entry(self.text, &mut self.entries, key, value)?;
            }
            drop(parts);
            mark_overridden(&mut self.entries);
            Value::Map(self.entries.drain(..).collect())
        } else {
            Value::List(parts.collect())
        };
        Ok(self.keep(value, span, is_flow, anchor, size))
    }

    #[inline(always)]
    fn keep(&mut self, value: Value<'a>, span: Span, is_flow: bool, anchor: usize, size: Size) -> Size {
        self.values.push(Element { value, span, is_flow, alias: None, is_anchored: anchor != 0 });
        if anchor != 0 {
            self.anchors.extend(self.values.last().map(|element| (anchor, (element.clone(), size))));
        }
        size
    }

    /// Reads the parts of a collection, and stretches its span and size over them.
    fn children(&mut self, parent: &mut Span, is_flow: bool, size: &mut Size, depth: usize) -> Result<(), Error> {
        loop {
            let (event, span) = self.event()?;
            if matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
                if is_flow && self.text[span.start..].starts_with([']', '}']) {
                    parent.end = span.start + 1;
                } else if !is_flow && self.values.last().is_some_and(|last| last.written().is_empty()) {
                    // An empty value has no span, but its dash, anchor or tag is part of the collection.
                    parent.end += self.text.get(parent.end..span.start).map_or(0, length_without_comments);
                }
                return Ok(());
            }
            let child = self.element(event, span, depth + 1)?;
            *size = Size { values: size.values + child.values, depth: size.depth.max(child.depth + 1) };
            if let Some(written) = self.values.last().map(Element::written).filter(|written| !written.is_empty()) {
                parent.end = written.end;
            }
        }
    }

    fn alias(&mut self, anchor: usize, span: Span, depth: usize) -> Result<Size, Error> {
        let (element, size) = self
            .anchors
            .get(&anchor)
            .ok_or_else(|| Error::at(&span, "this alias refers to a value that contains it"))?;
        check_depth(depth + size.depth, &span)?;
        self.aliased_values += size.values;
        if self.aliased_values > MAX_ALIASED_VALUES {
            return Err(Error::at(
                &span,
                format!("aliases expand this document by more than {MAX_ALIASED_VALUES} values"),
            ));
        }
        self.values.push(Element { alias: Some(Box::new(span)), ..element.clone() });
        Ok(*size)
    }
}

/// Up to the last character that is neither space nor comment, in text that holds no scalar.
fn length_without_comments(text: &str) -> usize {
    let (mut start, mut length) = (0, 0);
    for line in text.split_inclusive(['\n', '\r']) {
        let mut hashes = line.match_indices('#').map(|(at, _)| at);
        let comment = hashes.find(|at| *at == 0 || line[..*at].ends_with([' ', '\t']));
        let content = line[..comment.unwrap_or(line.len())].trim_ascii_end();
        if !content.is_empty() {
            length = start + content.len();
        }
        start += line.len();
    }
    length
}

fn add_entry<'a>(text: &str, entries: &mut Vec<Entry<'a>>, key: Element<'a>, value: Element<'a>) -> Result<(), Error> {
    let name = match key.value {
        Value::Scalar(Scalar::Bool(truth), _) => Cow::Borrowed(if truth { "true" } else { "false" }),
        Value::Scalar(_, name) => name,
        _ => {
            return Err(Error::at(&key.span, "a key must be text. If this is a template ({{ ... }}), render it first"));
        }
    };
    // In flow style a comment would run into the next key, and hide it.
    if (name.starts_with("//") || name.starts_with("/*")) && name.ends_with('"') {
        return Err(Error::at(&key.span, "JSON has no comments: remove this one"));
    }
    if name != "<<" || text.get(key.span.clone()) != Some("<<") {
        entries.push(Entry { key: name, key_span: key.span, value, is_merged: false, is_overridden: false });
        return Ok(());
    }
    // kubectl applies a merge where it stands, and the first of several maps wins.
    for merged in value.list().unwrap_or(std::slice::from_ref(&value)).iter().rev() {
        if !merged.is_map() {
            return Err(Error::at(&key.span, "\"<<\" takes a map or a list of maps"));
        }
        entries.extend(merged.entries().map(|entry| Entry { is_merged: true, ..entry.clone() }));
    }
    Ok(())
}

/// The parser stumbles after these mistakes rather than on them, and its message does not name them.
fn likely_cause(text: &str, at: usize) -> &'static str {
    if text.trim_start().starts_with('{')
        && serde_json::Deserializer::from_str(text)
            .into_iter::<IgnoredAny>()
            .find_map(Result::err)
            .is_some_and(|error| error.is_eof())
    {
        return ". The JSON ends midway. Was the command that wrote it interrupted?";
    }
    let at = text.floor_char_boundary(at);
    let mut near = text[..at].lines().rev().take(2).chain(text[at..].lines().take(1));
    let cause = |line: &str| match line {
        _ if line.contains('\u{a0}') => Some(". There is a no-break space (U+00A0) near here: replace it with a space"),
        _ if line.trim_start().starts_with("//") => Some(". JSON has no comments: remove the line with //"),
        _ => None,
    };
    near.find_map(cause).unwrap_or_default()
}

fn check_depth(depth: usize, span: &Span) -> Result<(), Error> {
    if depth > MAX_DEPTH { Err(Error::at(span, format!("nested more than {MAX_DEPTH} levels deep"))) } else { Ok(()) }
}

fn scalar_value<'a>(
    text: Cow<'a, str>,
    style: ScalarStyle,
    tag: Option<&Tag>,
    span: &Span,
) -> Result<Value<'a>, Error> {
    let kind = match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
        None if matches!(style, ScalarStyle::Plain { .. }) => scalar::resolve(&text),
        Some(Some(name)) if matches!(&*name, "null" | "bool" | "int" | "float") => scalar::resolve(&text),
        Some(Some(name)) if name == "binary" => {
            return binary_text(&text, span).map(|text| Value::Scalar(Scalar::Text, text.into()));
        }
        _ => Scalar::Text,
    };
    Ok(Value::Scalar(kind, text))
}

/// kubectl decodes `!!binary`, so it could spell any key or value.
fn binary_text(encoded: &str, span: &Span) -> Result<String, Error> {
    use base64::Engine;
    let bytes = base64::prelude::BASE64_STANDARD.decode(encoded.replace(['\n', '\r'], ""));
    bytes
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .map_err(|_| Error::at(span, "!!binary must be followed by base64"))
}

fn mark_overridden(entries: &mut [Entry<'_>]) {
    // Comparing pairs beats hashing for the small maps that manifests are made of.
    if entries.len() <= 16 {
        for index in 0..entries.len() {
            entries[index].is_overridden = entries[index + 1..].iter().any(|later| later.key == entries[index].key);
        }
        return;
    }
    let mut seen = std::collections::HashSet::new();
    for entry in entries.iter_mut().rev() {
        entry.is_overridden = !seen.insert(entry.key.clone());
    }
}
