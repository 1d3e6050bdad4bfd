use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::decode;
use crate::text::{printable, shortened};

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "operator")]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

/// One condition on a label, in a node selector term or a label selector.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default, deserialize_with = "decode::list", skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl Requirement {
    pub fn equals(key: &str, value: &str) -> Self {
        Self { key: key.to_owned(), operator: Operator::In, values: vec![value.to_owned()] }
    }

    /// For a term's `matchFields`, as the DaemonSet controller writes it.
    pub fn on_node(name: &str) -> Self {
        Self::equals("metadata.name", name)
    }

    pub fn not_on_node(name: &str) -> Self {
        Self { operator: Operator::NotIn, ..Self::on_node(name) }
    }

    /// The same conditions as a `nodeSelector` or `matchLabels` map.
    pub fn from_labels(labels: &Labels) -> impl Iterator<Item = Self> {
        labels.iter().map(|(key, value)| Self::equals(key, value))
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.admits(labels.get(&self.key).map(String::as_str))
    }

    /// Whether the label's value, or its absence, meets the condition.
    pub fn admits(&self, value: Option<&str>) -> bool {
        let is_listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let numbers = || value?.parse::<i64>().ok().zip(self.bound());
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }

    /// The number that `Gt` or `Lt` compares with.
    pub fn bound(&self) -> Option<i64> {
        match self.values.as_slice() {
            [bound] => bound.parse().ok(),
            _ => None,
        }
    }

    /// Whether the number of values suits the operator.
    pub fn has_valid_arity(&self) -> bool {
        match self.operator {
            Operator::In | Operator::NotIn => !self.values.is_empty(),
            Operator::Exists | Operator::DoesNotExist => self.values.is_empty(),
            Operator::Gt | Operator::Lt => self.values.len() == 1,
        }
    }
}

/// Prints as `kubectl get -l` would take it.
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        let text = match (self.operator, self.values.len()) {
            (Operator::In, 1) => format!("{key}={values}"),
            (Operator::NotIn, 1) => format!("{key}!={values}"),
            (Operator::In, _) => format!("{key} in ({values})"),
            (Operator::NotIn, _) => format!("{key} notin ({values})"),
            (Operator::Exists, _) => key.clone(),
            (Operator::DoesNotExist, _) => format!("!{key}"),
            (Operator::Gt, _) => format!("{key}>{values}"),
            (Operator::Lt, _) => format!("{key}<{values}"),
        };
        f.write_str(&printable(&shortened(&text, 400)))
    }
}
