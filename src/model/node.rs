//! A node, as placement sees it.

use serde::Deserialize;

use super::{Labels, Metadata, Taint, decode};

/// Decodes from a whole Node object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "NodeObject")]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeObject {
    #[serde(deserialize_with = "decode::nullable")]
    metadata: Metadata,
    #[serde(deserialize_with = "decode::nullable")]
    spec: NodeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    #[serde(deserialize_with = "decode::list")]
    taints: Vec<Taint>,
}

impl From<NodeObject> for Node {
    fn from(NodeObject { metadata, spec }: NodeObject) -> Self {
        Self { name: metadata.name, labels: metadata.labels, taints: spec.taints }
    }
}
