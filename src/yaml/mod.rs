//! YAML and JSON as kubectl reads them, with the position of every value, and edits that keep a file's style.
//!
//! A [`Source`] is a file's decoded text. [`documents`] parses text into trees of [`Element`]s, which decode into typed
//! values and know their [`Span`]s; a [`Cursor`] turns those into lines and columns. In the other direction,
//! [`replace_scalar`] and [`grow`] give [`Edit`]s, which are applied to the text or printed as a diff.

mod cursor;
mod de;
mod diff;
mod edit;
mod emit;
mod grow;
mod nested;
mod parse;
mod scalar;
mod source;
mod tree;

use std::ops::Range;

pub use cursor::{Cursor, Position};
pub(crate) use diff::hunks;
pub(crate) use edit::{Edit, apply, edited, in_order, replace_scalar};
pub(crate) use emit::to_scalar;
pub use emit::{to_block, to_flow};
pub(crate) use grow::{Growth, grow};
pub(crate) use nested::nested_documents;
pub(crate) use parse::MAX_DEPTH;
pub use parse::documents;
pub use source::{Source, SourceError};
pub use tree::{Element, Entry, Scalar, Value};

/// Byte offsets into the source text.
pub type Span = Range<usize>;

/// Something wrong at one place in a document.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub span: Option<Span>,
}

impl Error {
    pub fn at(span: &Span, message: impl Into<String>) -> Self {
        Self { message: message.into(), span: Some(span.clone()) }
    }
}
