//! Cuts a stream of bytes into [`Piece`]s as it arrives: runs of whole documents, or runs of a long List's items.
//!
//! JSON is cut where `serde_json` says that a value ends. YAML is cut at lines that look like the start of a document
//! or of an item. A wrong guess leaves the piece before it unreadable, and `read` then joins the pieces again.

use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;

use memchr::memmem;
use serde::de::IgnoredAny;

use super::objects::ListType;
use super::piece::{Holds, Piece, Syntax};
use crate::yaml::{self, Position, Source, SourceError, Span};

/// The most that is held at once: one manifest for `check` and `mutate`, and one object for any command.
pub const MAX_MANIFEST_MIB: u64 = 256;
/// A piece's tree is about twelve times this, which stays in a core's cache.
pub(super) const PIECE_BYTES: usize = 64 << 10;

/// What the next byte lies in.
#[derive(Clone)]
enum State {
    Documents(Syntax),
    /// `item_start` is a line break, the items' indentation and a dash.
    YamlItems {
        list: Arc<ListType>,
        item_start: String,
    },
    JsonItems {
        list: Arc<ListType>,
    },
    /// A List that began as JSON and is not: it may still be YAML in flow style.
    BrokenJsonItems {
        list: Arc<ListType>,
    },
}

pub(super) struct Cutter<'a> {
    name: &'a str,
    input: Box<dyn Read + Send + 'a>,
    has_ended: bool,
    buffer: Vec<u8>,
    /// How much of the buffer has been cut off.
    used: usize,
    /// Where the rest starts in the input.
    offset: usize,
    position: Position,
    state: State,
}

/// What came of looking for a cut in the buffer.
enum Attempt {
    Cut(Piece),
    ChangedState,
    NeedsMore,
}

impl<'a> Cutter<'a> {
    pub fn new(name: &'a str, input: impl Read + Send + 'a) -> Self {
        Self {
            name,
            input: Box::new(input),
            has_ended: false,
            buffer: Vec::new(),
            used: 0,
            offset: 0,
            position: Position::START,
            state: State::Documents(Syntax::Json),
        }
    }

    pub fn next(&mut self) -> Result<Option<Piece>, SourceError> {
        let mut wanted = PIECE_BYTES;
        loop {
            self.fill(wanted)?;
            let attempt = match self.state.clone() {
                State::Documents(_) if self.rest().is_empty() => return Ok(None),
                State::Documents(_) if self.has_ended && self.rest().len() < PIECE_BYTES => {
                    Attempt::Cut(self.cut(self.rest().len(), Holds::Documents, Vec::new()))
                }
                State::Documents(Syntax::Json) => self.json_documents(),
                State::Documents(Syntax::Yaml) => self.yaml_documents(),
                State::YamlItems { list, item_start } => self.yaml_items(list, &item_start),
                State::JsonItems { list } => self.json_items(list),
                State::BrokenJsonItems { list } => self.rest_of_document(list, Syntax::Json),
            };
            match attempt {
                Attempt::Cut(piece) => return Ok(Some(piece)),
                Attempt::ChangedState => {}
                Attempt::NeedsMore if self.rest().len() as u64 > MAX_MANIFEST_MIB << 20 => {
                    let message = format!("the object from here on is larger than the limit of {MAX_MANIFEST_MIB} MiB");
                    return Err(SourceError { position: Some(self.position), ..SourceError::new(self.name, message) });
                }
                // Doubling keeps the repeated searches linear.
                Attempt::NeedsMore => wanted = (2 * self.rest().len()).min((MAX_MANIFEST_MIB << 20) as usize + 1),
            }
        }
    }

    /// What has been read and not cut off.
    fn rest(&self) -> &[u8] {
        &self.buffer[self.used..]
    }

    fn fill(&mut self, wanted: usize) -> Result<(), SourceError> {
        let missing = wanted.saturating_sub(self.rest().len());
        if !self.has_ended && missing > 0 {
            self.buffer.drain(..std::mem::take(&mut self.used));
            let read = (&mut self.input).take(missing as u64).read_to_end(&mut self.buffer);
            self.has_ended = read.map_err(|error| SourceError::new(self.name, error))? < missing;
        }
        Ok(())
    }

    /// Makes a piece of the next `length` bytes, in which `json_values` lie.
    fn cut(&mut self, length: usize, holds: Holds, mut json_values: Vec<Span>) -> Piece {
        let (opening, closing) = holds.frame();
        let bytes = &self.rest()[..length];
        // The lossy conversion is ten times slower, even of valid text.
        let body = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
        if body.len() != length {
            json_values.clear();
        }
        let text = [opening, holds.without_separator(&body), closing].concat();
        let source = Source::part(self.name, text, opening.len(), self.position);
        let json_values = json_values.into_iter().map(|span| span.start + opening.len()..span.end + opening.len());
        let piece = Piece { source, offset: self.offset, holds, json_values: json_values.collect() };
        self.skip(length);
        piece
    }

    fn skip(&mut self, length: usize) {
        self.position = self.position.after(&self.rest()[..length]);
        self.offset += length;
        self.used += length;
    }

    fn enter(&mut self, state: State) -> Attempt {
        self.state = state;
        Attempt::ChangedState
    }

    fn yaml_documents(&mut self) -> Attempt {
        let near = &self.rest()[..self.rest().len().min(PIECE_BYTES)];
        let end = document_ends(near).last().or_else(|| document_ends(self.rest()).next());
        let end = if end.is_none() && self.has_ended { Some(self.rest().len()) } else { end };
        if end.is_none_or(|end| end > PIECE_BYTES)
            && let Some((length, state)) = yaml_list_head(&self.rest()[..end.unwrap_or(self.rest().len())])
        {
            self.skip(length);
            return self.enter(state);
        }
        end.map_or(Attempt::NeedsMore, |end| Attempt::Cut(self.cut(end, Holds::Documents, Vec::new())))
    }

    fn yaml_items(&mut self, list: Arc<ListType>, item_start: &str) -> Attempt {
        let end = document_ends(self.rest()).next().unwrap_or(self.rest().len());
        let is_dash = |at: &usize| self.rest().get(at + item_start.len()).is_some_and(u8::is_ascii_whitespace);
        let last_item = memmem::rfind_iter(&self.rest()[..end], item_start).find(is_dash);
        match last_item {
            Some(at) => Attempt::Cut(self.cut(at + 1, Holds::Items(list, Syntax::Yaml), Vec::new())),
            None => self.rest_of_document(list, Syntax::Yaml),
        }
    }

    fn rest_of_document(&mut self, list: Arc<ListType>, syntax: Syntax) -> Attempt {
        let end = match document_ends(self.rest()).next() {
            Some(end) => end,
            None if self.has_ended => self.rest().len(),
            None => return Attempt::NeedsMore,
        };
        self.state = State::Documents(Syntax::Yaml);
        Attempt::Cut(self.cut(end, Holds::EndOfList(list, syntax), Vec::new()))
    }

    fn json_documents(&mut self) -> Attempt {
        let mut values: Vec<Span> = Vec::new();
        let stop = loop {
            match json_object(self.rest(), values.last().map_or(0, |last| last.end)) {
                Ok(span) if span.len() > PIECE_BYTES && !values.is_empty() => break Stop::Unfinished,
                Ok(span) => values.push(span),
                Err(stop) => break stop,
            }
        };
        if stop == Stop::NotJson {
            // What follows the last value may belong to its document, as a comment does.
            values.pop();
        }
        if values.first().is_none_or(|first| first.len() > PIECE_BYTES)
            && let Some((length, list)) = json_list_head(self.rest())
        {
            self.skip(length);
            return self.enter(State::JsonItems { list });
        }
        match values.last() {
            Some(last) => Attempt::Cut(self.cut(last.end, Holds::Documents, values)),
            None if stop == Stop::Unfinished && !self.has_ended => Attempt::NeedsMore,
            None => self.enter(State::Documents(Syntax::Yaml)),
        }
    }

    fn json_items(&mut self, list: Arc<ListType>) -> Attempt {
        let (mut items, mut past_comma) = (Vec::new(), 0);
        let stop = loop {
            let item = match json_object(self.rest(), past_comma) {
                Ok(item) => item,
                Err(stop) => break stop,
            };
            let after = self.rest()[item.end..].trim_ascii_start();
            match after.first() {
                Some(b',') => past_comma = self.rest().len() - after.len() + 1,
                Some(_) => break Stop::NotJson,
                None => break Stop::Unfinished,
            }
            items.push(item);
        };
        if !items.is_empty() {
            return Attempt::Cut(self.cut(past_comma, Holds::Items(list, Syntax::Json), items));
        }
        if stop == Stop::Unfinished && !self.has_ended {
            return Attempt::NeedsMore;
        }
        let holds = Holds::EndOfList(list.clone(), Syntax::Json);
        let opening = holds.frame().0.as_bytes();
        match json_object(&[opening, self.rest()].concat(), 0) {
            Ok(whole) => {
                self.state = State::Documents(Syntax::Json);
                Attempt::Cut(self.cut(whole.end - opening.len(), holds, Vec::new()))
            }
            Err(Stop::Unfinished) if !self.has_ended => Attempt::NeedsMore,
            Err(_) => self.enter(State::BrokenJsonItems { list }),
        }
    }
}

/// Where each line with `---` starts. In the first column, that ends even a quoted or block scalar.
fn document_ends(text: &[u8]) -> impl Iterator<Item = usize> {
    let is_marker = |at: &usize| matches!(text.get(at + 4), Some(b'\n' | b'\r' | b' '));
    // A directive such as `%YAML 1.1` belongs to the document after it.
    let follows_directive = |at: &usize| {
        let mut lines = text[..*at].rsplit(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end);
        lines.find(|line| !line.is_empty() && !line.starts_with(b"#")).is_some_and(|line| line.starts_with(b"%"))
    };
    memmem::find_iter(text, b"\n---").filter(is_marker).filter(move |at| !follows_directive(at)).map(|at| at + 1)
}

/// The length of what precedes the first item, if the document is a List in block style with no anchor before that.
fn yaml_list_head(document: &[u8]) -> Option<(usize, State)> {
    let key = if document.starts_with(b"items:") { 0 } else { memmem::find(document, b"\nitems:")? + 1 };
    let mut lines = document[key..].split_inclusive(|byte| *byte == b'\n');
    let mut length = key + lines.next()?.len();
    let first_item = loop {
        let line = lines.next()?;
        if !matches!(line.trim_ascii_start().first(), None | Some(b'#')) {
            break line;
        }
        length += line.len();
    };
    let indentation = first_item.iter().take_while(|byte| **byte == b' ').count();
    if !matches!(first_item[indentation..], [b'-', b' ' | b'\r' | b'\n', ..]) {
        return None;
    }
    let list = list_type(&String::from_utf8_lossy(&document[..length]))?;
    Some((length, State::YamlItems { list, item_start: format!("\n{}-", " ".repeat(indentation)) }))
}

/// The length of what precedes the first item, if the text starts with a List in JSON.
fn json_list_head(text: &[u8]) -> Option<(usize, Arc<ListType>)> {
    // A List's own key comes early. A schema can have thousands of others.
    memmem::find_iter(text, b"\"items\"").take(4).find_map(|key| {
        let value = text[key + "\"items\"".len()..].trim_ascii_start().strip_prefix(b":")?;
        let length = text.len() - value.trim_ascii_start().strip_prefix(b"[")?.len();
        let head = format!("{}]}}", String::from_utf8_lossy(&text[..length]));
        serde_json::from_str::<IgnoredAny>(&head).ok()?;
        Some((length, list_type(&head)?))
    })
}

fn list_type(head: &str) -> Option<Arc<ListType>> {
    let documents: Vec<_> = yaml::documents(head).collect::<Result<_, _>>().ok()?;
    let [root] = &documents[..] else { return None };
    let items = root.written_entries().last().filter(|last| last.key == "items")?;
    let is_empty = items.value.written().is_empty() || items.value.list().is_some_and(<[_]>::is_empty);
    (is_empty && !root.is_shared()).then(|| Arc::new(ListType::default().overridden_by(root)))
}

/// Why there is no JSON object at some place.
#[derive(Clone, Copy, PartialEq)]
enum Stop {
    Unfinished,
    NotJson,
}

/// The JSON object that follows `from` and any white space.
fn json_object(text: &[u8], from: usize) -> Result<Span, Stop> {
    let rest = text[from..].trim_ascii_start();
    if rest.first().is_some_and(|first| *first != b'{') {
        return Err(Stop::NotJson);
    }
    let start = text.len() - rest.len();
    let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
    match values.next() {
        Some(Ok(_)) => Ok(start..start + values.byte_offset()),
        // A number that the buffer cuts short, such as `1.`, is called invalid.
        Some(Err(error)) if !error.is_eof() && !ends_at(rest, &error) => Err(Stop::NotJson),
        _ => Err(Stop::Unfinished),
    }
}

fn ends_at(text: &[u8], error: &serde_json::Error) -> bool {
    let last_line = text.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    error.column() >= last_line.len() && error.line() > memchr::memchr_iter(b'\n', text).count()
}
