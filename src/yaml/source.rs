//! A file's text.

use std::borrow::Cow;
use std::fmt;
use std::io::Read;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde::Serialize;

use super::{Cursor, Error, Position, Span};
use crate::text::printable;

/// Bytes shown on each side of a finding. A minified file is all one line.
const EXCERPT_REACH: usize = 200;

/// A file that cannot be used, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
pub struct SourceError {
    pub file: String,
    #[serde(flatten)]
    pub position: Option<Position>,
    pub message: String,
}

impl SourceError {
    pub fn new(file: &str, message: impl fmt::Display) -> Self {
        Self { file: file.to_owned(), position: None, message: message.to_string() }
    }
}

impl fmt::Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file))?;
        if let Some(Position { line, column }) = self.position {
            write!(f, ":{line}:{column}")?;
        }
        write!(f, ": {}", printable(&self.message))
    }
}

/// The decoded text of a file.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    /// The encoding that a byte order mark announced.
    marked_as: Option<&'static Encoding>,
    /// Whether `encode` can give back the same bytes.
    pub is_lossless: bool,
    /// The offset at which the file's own text starts, and its place in the file.
    pub(super) origin: (usize, Position),
}

impl Source {
    pub fn new(name: &str, text: String) -> Self {
        Self::part(name, text, 0, Position::START)
    }

    /// A part of a file. The text from `offset` on, which is the start of a line, stands at `position` there.
    pub fn part(name: &str, text: String, offset: usize, position: Position) -> Self {
        Self { name: name.to_owned(), text, marked_as: None, is_lossless: true, origin: (offset, position) }
    }

    /// Reads up to `max_mib` MiB of UTF-8, or of UTF-16 with a byte order mark. A pipe's `size` is 0.
    pub fn read(name: &str, input: impl Read, size: u64, max_mib: u64) -> Result<Self, SourceError> {
        let max_bytes = max_mib << 20;
        let mut bytes = Vec::new();
        if size <= max_bytes {
            bytes.reserve_exact(size as usize + 1);
            input
                .take(if size > 0 { size } else { max_bytes + 1 })
                .read_to_end(&mut bytes)
                .map_err(|error| SourceError::new(name, error))?;
        }
        if size.max(bytes.len() as u64) > max_bytes {
            return Err(SourceError::new(name, format!("larger than the limit of {max_mib} MiB: split it")));
        }
        Ok(Self::decode(name, bytes))
    }

    pub fn open(path: &std::path::Path, max_mib: u64) -> Result<Self, SourceError> {
        let name = path.to_string_lossy();
        let file = std::fs::File::open(path).map_err(|error| SourceError::new(&name, error))?;
        let size = file.metadata().ok().filter(std::fs::Metadata::is_file).map_or(0, |metadata| metadata.len());
        Self::read(&name, file, size, max_mib)
    }

    pub fn decode(name: &str, bytes: Vec<u8>) -> Self {
        let marked_as = Encoding::for_bom(&bytes).map(|(encoding, _)| encoding);
        let (text, _, had_errors) = UTF_8.decode(&bytes);
        let text = match text {
            Cow::Borrowed(_) if marked_as.is_none() => String::from_utf8(bytes).unwrap_or_default(),
            text => text.into_owned(),
        };
        Self { marked_as, is_lossless: !had_errors, ..Self::new(name, text) }
    }

    /// `text` in this file's encoding.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let marked = || "\u{feff}".chars().chain(text.chars()).collect::<String>();
        match self.marked_as {
            None => text.into(),
            Some(encoding) if encoding == UTF_16LE => marked().encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Some(encoding) if encoding == UTF_16BE => marked().encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Some(_) => marked().into(),
        }
    }

    /// For finding many positions, each near the last.
    pub fn cursor(&self) -> Cursor<'_> {
        Cursor::new(self)
    }

    /// The part of the first line of `span` that is worth showing, and where the span lies in it.
    pub fn excerpt(&self, span: &Span) -> (String, Span) {
        let start = self.text.floor_char_boundary(span.start);
        let before = &self.text[self.text.floor_char_boundary(start.saturating_sub(EXCERPT_REACH))..start];
        let rest = &self.text[start..self.text.floor_char_boundary(start + EXCERPT_REACH)];
        let rest = rest.split(['\n', '\r']).next().unwrap_or_default();
        let (marked, after) = rest.split_at(rest.floor_char_boundary(span.len()));
        let show = |part: &str| printable(&part.replace('\t', " ")).into_owned();
        let (before, marked) = (show(&before[line_start(before, before.len())..]), show(marked));
        (format!("{before}{marked}{}", show(after)), before.len()..before.len() + marked.len())
    }

    /// Gives an error this file's name and a line.
    pub fn locate(&self, error: Error) -> SourceError {
        self.cursor().locate(error)
    }
}

pub(super) fn line_start(text: &str, offset: usize) -> usize {
    let before = &text[..offset];
    let before = if text[offset..].starts_with('\n') { before.strip_suffix('\r').unwrap_or(before) } else { before };
    before.rfind(['\n', '\r']).map_or(0, |at| at + 1)
}
