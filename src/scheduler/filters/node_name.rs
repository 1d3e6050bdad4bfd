//! `spec.nodeName`.
//!
//! Such a pod never meets the scheduler. The kubelet checks its selector, node affinity, resources, host ports and
//! `NoExecute` taints, so the other filters let it pass.

use super::Obstacle;
use crate::model::{Node, PodSpec};

pub(super) fn obstacle<'a>(spec: &'a PodSpec, node: &Node) -> Option<Obstacle<'a>> {
    (!spec.node_name.is_empty() && spec.node_name != node.name).then_some(Obstacle::NodeName(&spec.node_name))
}
