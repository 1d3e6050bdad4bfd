//! Lines and columns in a file's text.

use std::cell::Cell;

use memchr::{memchr_iter, memrchr2};
use serde::Serialize;

use super::source::line_start;
use super::{Error, Source, SourceError, Span};

/// A line and a column in characters, both from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    /// Where text that starts here ends.
    #[must_use]
    pub fn after(self, text: &[u8]) -> Self {
        let characters = |bytes: &[u8]| bytes.iter().filter(|byte| !(0x80..0xc0).contains(*byte)).count();
        match memrchr2(b'\n', b'\r', text) {
            Some(last) => {
                Self { line: self.line + line_breaks(text, 0..text.len()), column: characters(&text[last + 1..]) + 1 }
            }
            None => Self { column: self.column + characters(text), ..self },
        }
    }
}

fn line_breaks(text: &[u8], span: Span) -> usize {
    let part = &text[span.clone()];
    let lone_returns = memchr_iter(b'\r', part).filter(|at| text.get(span.start + at + 1) != Some(&b'\n'));
    memchr_iter(b'\n', part).count() + lone_returns.count()
}

/// Remembers the last position asked for, so that only the text between is counted.
pub struct Cursor<'a> {
    source: &'a Source,
    last: Cell<(usize, Position)>,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(source: &'a Source) -> Self {
        Self { source, last: Cell::new(source.origin) }
    }

    pub fn position(&self, offset: usize) -> Position {
        let text = self.source.text.as_str();
        let (first, origin) = self.source.origin;
        let offset = text.floor_char_boundary(offset).max(first);
        let (from, Position { line, column }) = self.last.get();
        let between = from.min(offset)..from.max(offset);
        let breaks = line_breaks(text.as_bytes(), between.clone());
        let step = |start: usize, count: usize| if offset < from { start - count } else { start + count };
        let column = if breaks == 0 {
            step(column, text[between].chars().count())
        } else {
            let start = line_start(text, offset);
            text[start..offset].chars().count() + if start == first { origin.column } else { 1 }
        };
        let position = Position { line: step(line, breaks), column };
        self.last.set((offset, position));
        position
    }

    /// Gives an error the file's name and a line.
    pub fn locate(&self, error: Error) -> SourceError {
        SourceError {
            file: self.source.name.clone(),
            position: error.span.map(|span| self.position(span.start)),
            message: error.message,
        }
    }
}
