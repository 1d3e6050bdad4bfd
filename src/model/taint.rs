use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::names::{KEY_SYNTAX, VALUE_SYNTAX, is_label_key, is_label_value};
use crate::text::{quoted, unknown_name};

/// What a taint does to pods that do not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "effect")]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl Effect {
    pub const ALL: [Self; 3] = [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }

    /// Whether the scheduler keeps pods off, rather than only trying to.
    pub fn is_hard(self) -> bool {
        self != Self::PreferNoSchedule
    }
}

impl FromStr for Effect {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL
            .into_iter()
            .find(|effect| effect.as_str() == text)
            .ok_or_else(|| unknown_name("effect", text, &Self::ALL.map(Self::as_str)))
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A taint on a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: Effect,
}

impl Taint {
    pub fn new(key: &str, value: &str, effect: Effect) -> Self {
        Self { key: key.to_owned(), value: value.to_owned(), effect }
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

/// The parts of `key[=value][:Effect]`, which is how kubectl spells a taint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaintSpelling<'a> {
    pub key: &'a str,
    pub value: Option<&'a str>,
    pub effect: Option<Effect>,
}

impl<'a> TaintSpelling<'a> {
    /// Splits the text and checks the effect. See [`Self::check_syntax`] for the rest.
    pub fn split(text: &'a str) -> Result<Self, String> {
        let (pair, effect) = match text.rsplit_once(':') {
            Some((pair, effect)) => (pair, Some(effect.trim().parse()?)),
            None => (text, None),
        };
        let (key, value) = match pair.split_once('=') {
            Some((key, value)) => (key, Some(value.trim())),
            None => (pair, None),
        };
        Ok(Self { key: key.trim(), value, effect })
    }

    /// Checks the key and the value as the API server would.
    pub fn check_syntax(&self) -> Result<(), String> {
        if !is_label_key(self.key) {
            return Err(format!("{} is not a valid taint key: use {KEY_SYNTAX}", quoted(self.key)));
        }
        match self.value {
            Some(value) if !is_label_value(value) => {
                Err(format!("{} is not a valid taint value: use {VALUE_SYNTAX}", quoted(value)))
            }
            _ => Ok(()),
        }
    }

    /// The whole taint, which needs an effect.
    pub fn to_taint(self) -> Result<Taint, String> {
        let effect = self.effect.ok_or_else(|| {
            format!(
                "the taint {} has no effect: end it with :NoSchedule, :PreferNoSchedule or :NoExecute",
                quoted(self.key)
            )
        })?;
        Ok(Taint::new(self.key, self.value.unwrap_or_default(), effect))
    }
}
