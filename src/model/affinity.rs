use serde::{Deserialize, Serialize};

use super::{Node, Operator, Requirement, decode};

/// A pod's `affinity`, without the parts that concern other pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: Option<NodeAffinity>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<NodeSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution", deserialize_with = "decode::list")]
    pub preferred: Vec<Preference>,
}

impl NodeAffinity {
    pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
}

/// Alternatives: a node must match one term.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeSelector {
    #[serde(rename = "nodeSelectorTerms", deserialize_with = "decode::list")]
    pub terms: Vec<Term>,
}

/// Requirements that must all hold. An empty term matches no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Term {
    #[serde(deserialize_with = "decode::list", skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
    #[serde(deserialize_with = "decode::list", skip_serializing_if = "Vec::is_empty")]
    pub match_fields: Vec<Requirement>,
}

impl Term {
    pub fn of(match_expressions: Vec<Requirement>) -> Self {
        Self { match_expressions, match_fields: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }

    /// The requirements that the node fails.
    pub fn unmet<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Requirement> {
        let labels = self.match_expressions.iter().filter(|requirement| !requirement.matches(&node.labels));
        // `metadata.name` is the only field that the API server accepts.
        labels.chain(self.match_fields.iter().filter(|requirement| !requirement.admits(Some(&node.name))))
    }

    pub fn matches(&self, node: &Node) -> bool {
        !self.is_empty() && self.unmet(node).next().is_none()
    }

    /// The one node that this term names, as the DaemonSet controller writes it.
    pub fn named_node(&self) -> Option<&str> {
        let field = self.match_fields.iter().find(|field| field.operator == Operator::In)?;
        field.values.first().map(String::as_str)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Preference {
    pub weight: i32,
    pub preference: Term,
}
