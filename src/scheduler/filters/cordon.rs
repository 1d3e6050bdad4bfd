//! The node's `spec.unschedulable`, against `spec.tolerations`. Kubernetes calls this filter NodeUnschedulable.
//!
//! The taint that a controller adds to a cordoned node only mirrors the field: removing it opens nothing.

use super::Obstacle;
use crate::model::{Effect, PodSpec, Taint, UNSCHEDULABLE};
use crate::scheduler::nodes::WholeNode;

pub(super) fn obstacle(spec: &PodSpec, node: &WholeNode) -> Option<Obstacle<'static>> {
    let is_tolerated = || spec.tolerates(&Taint::new(UNSCHEDULABLE, "", Effect::NoSchedule));
    (node.is_cordoned && spec.node_name.is_empty() && !is_tolerated()).then_some(Obstacle::Cordon)
}
