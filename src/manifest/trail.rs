//! The way from a document's root to the value that a search has reached. Few ways end in a finding, so a step only
//! borrows its key and its parent.

use crate::field_path::{FieldPath, Step};

#[derive(Clone, Copy)]
pub(super) enum Trail<'t> {
    Root,
    Key(&'t Trail<'t>, &'t str),
    Index(&'t Trail<'t>, usize),
}

impl<'t> Trail<'t> {
    pub fn key(&'t self, key: &'t str) -> Self {
        Self::Key(self, key)
    }

    pub fn index(&'t self, index: usize) -> Self {
        Self::Index(self, index)
    }

    pub fn path(&self) -> FieldPath {
        match self {
            Self::Root => FieldPath::default(),
            Self::Key(parent, key) => parent.path().key((*key).to_owned()),
            Self::Index(parent, index) => parent.path().index(*index),
        }
    }

    /// Whether the last keys are those of `place`, such as `helm.values`. Positions in lists do not count.
    pub fn is_at(&self, place: &str) -> bool {
        let (before, last) = place.rsplit_once('.').unwrap_or(("", place));
        match self {
            Self::Root => false,
            Self::Key(parent, key) => *key == last && (before.is_empty() || parent.is_at(before)),
            Self::Index(parent, _) => parent.is_at(place),
        }
    }

    pub fn leads_to(&self, steps: &[Step]) -> bool {
        match (self, steps) {
            (Self::Root, []) => true,
            (Self::Key(parent, key), [before @ .., Step::Key(last)]) => key == last && parent.leads_to(before),
            (Self::Index(parent, index), [before @ .., Step::Index(last)]) => index == last && parent.leads_to(before),
            _ => false,
        }
    }
}
