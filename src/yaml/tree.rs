//! A parsed document: values with the spans at which they were written.

use std::borrow::Cow;
use std::rc::Rc;

use super::Span;
use crate::field_path::{FieldPath, Step};

/// A value and where it was written. An alias shares its anchor's value and span.
#[derive(Clone, Debug)]
pub struct Element<'a> {
    pub value: Value<'a>,
    pub span: Span,
    /// Written in brackets or braces.
    pub is_flow: bool,
    /// Where the alias stands, if the value was reached through one.
    pub alias: Option<Box<Span>>,
    /// Other places may refer to this value.
    pub is_anchored: bool,
}

#[derive(Clone, Debug)]
pub enum Value<'a> {
    Scalar(Scalar, Cow<'a, str>),
    List(Rc<[Element<'a>]>),
    /// In source order, merges expanded in place. Of equal keys the last counts.
    Map(Rc<[Entry<'a>]>),
}

/// The type that kubectl gives a scalar.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text,
}

#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub key: Cow<'a, str>,
    pub key_span: Span,
    pub value: Element<'a>,
    /// Brought in by `<<`.
    pub is_merged: bool,
    /// A later entry has the same key.
    pub is_overridden: bool,
}

impl<'a> Element<'a> {
    /// The text that stands for the value here: its alias, or itself.
    pub fn written(&self) -> Span {
        self.alias.as_deref().unwrap_or(&self.span).clone()
    }

    /// Whether this or anything in it is an anchor or an alias.
    pub fn is_shared(&self) -> bool {
        let is_shared = |entry: &Entry<'_>| entry.is_merged || entry.value.is_shared();
        self.is_anchored
            || self.written_entries().iter().any(is_shared)
            || self.list().is_some_and(|items| items.iter().any(Self::is_shared))
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Scalar(Scalar::Null, _))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    /// The text of any scalar but null.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(scalar, text) if *scalar != Scalar::Null => Some(text),
            _ => None,
        }
    }

    pub fn list(&self) -> Option<&[Element<'a>]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    /// The items of the list under a key. None if there is no such list.
    pub fn items_of(&self, key: &str) -> &[Element<'a>] {
        self.get(key).and_then(Self::list).unwrap_or_default()
    }

    /// Every entry as written, overridden ones too. None unless this is a map.
    pub fn written_entries(&self) -> &[Entry<'a>] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    /// The entries that count.
    pub fn entries(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.written_entries().iter().filter(|entry| !entry.is_overridden)
    }

    pub fn entry(&self, key: &str) -> Option<&Entry<'a>> {
        self.entries().find(|entry| entry.key == key)
    }

    /// The value under a key, unless it is missing or null.
    pub fn get(&self, key: &str) -> Option<&Element<'a>> {
        self.entry(key).map(|entry| &entry.value).filter(|value| !value.is_null())
    }

    pub fn at(&self, keys: &[&str]) -> Option<&Element<'a>> {
        keys.iter().try_fold(self, |element, key| element.get(key))
    }

    pub fn text_at(&self, keys: &[&str]) -> Option<&str> {
        self.at(keys)?.text()
    }

    pub fn child(&self, step: &Step) -> Option<&Element<'a>> {
        match step {
            Step::Key(key) => self.entry(key).map(|entry| &entry.value),
            Step::Index(index) => self.list()?.get(*index),
        }
    }

    /// What to underline for a path: its scalar, else the last key on it that exists.
    pub fn locate(&self, path: &FieldPath) -> Span {
        let (mut element, mut span) = (self, self.span.clone());
        for step in path.steps() {
            let Some(child) = element.child(step) else { break };
            span = match step {
                Step::Key(key) if child.text().is_none() || child.span.is_empty() => {
                    element.entry(key).map_or(span, |entry| entry.key_span.clone())
                }
                _ => child.span.clone(),
            };
            element = child;
        }
        span
    }

    /// A copy of this map without some keys.
    #[must_use]
    pub fn without(&self, keys: &[&str]) -> Self {
        match self.value {
            Value::Map(_) => Self {
                value: Value::Map(self.entries().filter(|entry| !keys.contains(&&*entry.key)).cloned().collect()),
                ..self.clone()
            },
            _ => self.clone(),
        }
    }

    /// The kind of value, for messages.
    pub fn type_name(&self) -> &'static str {
        match self.value {
            Value::Scalar(Scalar::Null, _) => "nothing",
            Value::Scalar(Scalar::Bool(_), _) => "a boolean",
            Value::Scalar(Scalar::Integer(_) | Scalar::Float(_), _) => "a number",
            Value::Scalar(Scalar::Text, _) => "a string",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        }
    }
}
