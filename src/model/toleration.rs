use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::names::{is_label_key, is_label_value};
use super::{Effect, Taint};
use crate::text::{printable, shortened};

/// A toleration as written. The mutator and the checker meet invalid ones, so every field is text.
/// Text of up to 24 bytes is stored inline, which spares a review a third of its allocations.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    #[serde(skip_serializing_if = "CompactString::is_empty")]
    pub key: CompactString,
    #[serde(skip_serializing_if = "CompactString::is_empty")]
    pub operator: CompactString,
    #[serde(skip_serializing_if = "CompactString::is_empty")]
    pub value: CompactString,
    #[serde(skip_serializing_if = "CompactString::is_empty")]
    pub effect: CompactString,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

/// Why the API server would refuse a toleration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defect {
    Operator,
    Effect,
    Key,
    MissingKey,
    Value,
    ValueWithExists,
    NotANumber,
    SecondsWithoutNoExecute,
}

impl Toleration {
    pub const OPERATORS: [&str; 4] = ["Equal", "Exists", "Gt", "Lt"];

    /// Tolerates the key and effect, whatever the value.
    pub fn any_value(key: &str, effect: Effect) -> Self {
        Self { key: key.into(), operator: "Exists".into(), effect: effect.as_str().into(), ..Self::default() }
    }

    /// Tolerates this taint and no other.
    pub fn exactly(taint: &Taint) -> Self {
        Self {
            operator: "Equal".into(),
            value: taint.value.as_str().into(),
            ..Self::any_value(&taint.key, taint.effect)
        }
    }

    /// The same toleration, however `Equal` is spelt and whatever its seconds.
    pub fn normalised(&self) -> Self {
        let operator = if self.is_equal() { "".into() } else { self.operator.clone() };
        Self { operator, toleration_seconds: None, ..self.clone() }
    }

    pub fn is_exists(&self) -> bool {
        self.operator == "Exists"
    }

    pub fn is_equal(&self) -> bool {
        matches!(self.operator.as_str(), "" | "Equal")
    }

    /// `Exists` with no key.
    pub fn is_wildcard(&self) -> bool {
        self.key.is_empty() && self.is_exists()
    }

    pub fn covers_key(&self, key: &str) -> bool {
        self.key.is_empty() || self.key == key
    }

    pub fn covers_effect(&self, effect: Effect) -> bool {
        self.effect.is_empty() || self.effect == effect.as_str()
    }

    pub fn covers_value(&self, value: &str) -> bool {
        let numbers = || decimal(value).zip(decimal(&self.value));
        match self.operator.as_str() {
            "Exists" => true,
            "" | "Equal" => self.value == value,
            "Gt" => numbers().is_some_and(|(taint, bound)| taint > bound),
            "Lt" => numbers().is_some_and(|(taint, bound)| taint < bound),
            _ => false,
        }
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.covers_key(&taint.key) && self.covers_effect(taint.effect) && self.covers_value(&taint.value)
    }

    /// The first reason, if any, for which the API server would refuse this toleration.
    pub fn defect(&self) -> Option<Defect> {
        let is_comparison = matches!(self.operator.as_str(), "Gt" | "Lt");
        let defect = if !(self.is_equal() || self.is_exists() || is_comparison) {
            Defect::Operator
        } else if !self.effect.is_empty() && !Effect::ALL.iter().any(|effect| self.covers_effect(*effect)) {
            Defect::Effect
        } else if self.key.is_empty() && !self.is_exists() {
            Defect::MissingKey
        } else if !self.key.is_empty() && !is_label_key(&self.key) {
            Defect::Key
        } else if self.is_exists() && !self.value.is_empty() {
            Defect::ValueWithExists
        } else if is_comparison && decimal(&self.value).is_none() {
            Defect::NotANumber
        } else if !is_comparison && !is_label_value(&self.value) {
            Defect::Value
        } else if self.toleration_seconds.is_some() && self.effect != "NoExecute" {
            Defect::SecondsWithoutNoExecute
        } else {
            return None;
        };
        Some(defect)
    }
}

/// Kubernetes compares only canonical decimals: no plus sign and no leading zero.
fn decimal(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}

/// Prints like a taint, with `*` for what is left open.
impl fmt::Display for Toleration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = if self.key.is_empty() { "*" } else { &self.key };
        let value = match self.operator.as_str() {
            "Exists" if self.key.is_empty() => String::new(),
            "Exists" => "=*".to_owned(),
            "Gt" => format!(">{}", self.value),
            "Lt" => format!("<{}", self.value),
            _ if self.value.is_empty() => String::new(),
            _ => format!("={}", self.value),
        };
        let colon = if self.effect.is_empty() { "" } else { ":" };
        f.write_str(&printable(&shortened(&format!("{key}{value}{colon}{}", self.effect), 400)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn toleration(key: &str, operator: &str, value: &str, effect: &str) -> Toleration {
        Toleration {
            key: key.into(),
            operator: operator.into(),
            value: value.into(),
            effect: effect.into(),
            toleration_seconds: None,
        }
    }

    #[test]
    fn matches_as_kubernetes_does() {
        let taint = Taint::new("pool", "7", Effect::NoSchedule);
        for (key, operator, value, effect, expected) in [
            ("pool", "", "7", "", true),
            ("pool", "", "", "", false),
            ("Pool", "Exists", "", "", false),
            ("", "Exists", "", "NoSchedule", true),
            ("", "Exists", "", "NoExecute", false),
            ("pool", "Gt", "6", "", true),
            ("pool", "Gt", "7", "", false),
            ("pool", "Lt", "8", "", true),
            ("pool", "Lt", "08", "", false),
            ("pool", "exists", "", "", false),
        ] {
            let toleration = toleration(key, operator, value, effect);
            assert_eq!(toleration.tolerates(&taint), expected, "{toleration:?}");
        }
    }
}
