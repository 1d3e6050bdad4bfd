//! A stretch of one input that can be parsed by itself, and the objects in it.
//!
//! Items that were cut from a List are put in a frame such as `items:`, so every piece is parsed as ordinary documents.

use std::sync::Arc;

use super::objects::{self, ListType, Manifest};
use crate::yaml::{self, Element, Error, Source, Span};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    Yaml,
    Json,
}

pub(super) enum Holds {
    Documents,
    /// Some items of a List, and what the text before its first item says of it.
    Items(Arc<ListType>, Syntax),
    /// The last items of a List, and the fields after them.
    EndOfList(Arc<ListType>, Syntax),
}

impl Holds {
    /// What goes before and after the text to make it a document.
    pub fn frame(&self) -> (&'static str, &'static str) {
        match self {
            Self::Documents => ("", ""),
            Self::Items(_, Syntax::Yaml) | Self::EndOfList(_, Syntax::Yaml) => ("items:\n", ""),
            Self::Items(_, Syntax::Json) => ("{\"items\":[\n", "\n]}"),
            Self::EndOfList(_, Syntax::Json) => ("{\"items\":[\n", ""),
        }
    }

    /// JSON allows no comma between the last item and the frame.
    pub fn without_separator<'t>(&self, text: &'t str) -> &'t str {
        if matches!(self, Self::Items(_, Syntax::Json)) { text.strip_suffix(',').unwrap_or(text) } else { text }
    }
}

pub struct Piece {
    /// The text in its frame. Spans are offsets into this, and its lines are numbered as in the whole input.
    pub source: Source,
    /// Where the text starts in the whole input.
    pub(super) offset: usize,
    pub(super) holds: Holds,
    /// The documents or items, if the cutter has found them all to be JSON.
    pub(super) json_values: Vec<Span>,
}

/// These items cannot be read without the rest of their List: they share an anchor, leave their kind to a later line,
/// or were cut in the wrong place.
pub struct NeedsRestOfList {
    /// The syntax error, if there was one.
    pub(super) error: Option<Error>,
}

impl Piece {
    /// The root of each document. The first error ends them.
    pub fn documents(&self) -> Result<Box<dyn Iterator<Item = Result<Element<'_>, Error>> + '_>, NeedsRestOfList> {
        self.documents_of(&self.source.text)
    }

    /// The same from `text`, which is this piece's with some values blanked out.
    pub(super) fn documents_of<'t>(
        &self,
        text: &'t str,
    ) -> Result<Box<dyn Iterator<Item = Result<Element<'t>, Error>> + 't>, NeedsRestOfList> {
        let Holds::Items(list, _) = &self.holds else { return Ok(yaml::documents(text)) };
        let roots: Vec<_> =
            yaml::documents(text).collect::<Result<_, _>>().map_err(|error| NeedsRestOfList { error: Some(error) })?;
        let stands_alone = |root: &Element<'_>| {
            let items = root.items_of("items");
            root.written_entries().len() == 1
                && !(text.contains('&') && root.is_shared())
                && (list.is_known() || items.iter().all(objects::states_its_type))
        };
        match &roots[..] {
            [root] if stands_alone(root) => Ok(Box::new(roots.into_iter().map(Ok))),
            _ => Err(NeedsRestOfList { error: None }),
        }
    }

    /// The objects in one of this piece's documents: itself or, of a List, its items. None if it is no manifest.
    pub fn manifests<'d, 'a>(&'d self, root: &'d Element<'a>) -> Vec<Result<Manifest<'d, 'a>, Error>> {
        match &self.holds {
            Holds::Items(list, _) => objects::in_items(root, list),
            Holds::EndOfList(list, _) if self.is_frame(root) => objects::in_end_of_list(root, list),
            _ => objects::manifests(root),
        }
    }

    /// Whether this root is not in the input, but stands for the List that the items were cut from.
    fn is_frame(&self, root: &Element<'_>) -> bool {
        root.span.start < self.holds.frame().0.len()
    }

    /// Whether more items of its List follow in the next piece.
    pub(crate) fn continues_list(&self) -> bool {
        matches!(self.holds, Holds::Items(..))
    }

    /// Where a span of this piece lies in the whole input.
    pub fn in_input(&self, span: &Span) -> Span {
        let shift = |at: usize| (self.offset + at).saturating_sub(self.holds.frame().0.len());
        shift(span.start)..shift(span.end)
    }

    /// The text of each document or item, if all are JSON, for a caller that needs no positions.
    pub(super) fn json_values(&self) -> Option<impl Iterator<Item = &str>> {
        (!self.json_values.is_empty()).then(|| self.json_values.iter().map(|span| &self.source.text[span.clone()]))
    }

    pub(super) fn list(&self) -> Option<&Arc<ListType>> {
        match &self.holds {
            Holds::Documents => None,
            Holds::Items(list, _) | Holds::EndOfList(list, _) => Some(list),
        }
    }

    /// Takes in the next piece of the same List.
    pub(super) fn append(&mut self, next: Self) {
        let text = &mut self.source.text;
        text.truncate(text.len() - self.holds.frame().1.len());
        if matches!(self.holds, Holds::Items(_, Syntax::Json)) {
            text.push(',');
        }
        text.push_str(&next.source.text[next.holds.frame().0.len()..]);
        self.holds = next.holds;
        self.json_values.clear();
    }
}
