//! `spec.tolerations`, against the node's `NoSchedule` and `NoExecute` taints. Kubernetes calls this TaintToleration.

use super::Obstacle;
use crate::model::{Effect, PodSpec, Taint, UNSCHEDULABLE};
use crate::scheduler::nodes::WholeNode;

pub(super) fn obstacles<'a>(spec: &'a PodSpec, whole: &'a WholeNode) -> impl Iterator<Item = Obstacle<'a>> {
    let is_checked = |taint: &&Taint| match taint.effect {
        Effect::NoExecute => true,
        // The cordon filter reports that one.
        _ => spec.node_name.is_empty() && !(whole.is_cordoned && taint.key == UNSCHEDULABLE),
    };
    spec.blocking(&whole.node.taints).filter(is_checked).map(Obstacle::Taint)
}
