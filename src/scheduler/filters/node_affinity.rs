//! `spec.nodeSelector` and the required `spec.affinity.nodeAffinity`. Kubernetes calls this filter NodeAffinity.

use super::Obstacle;
use crate::model::{Node, PodSpec};

pub(super) fn obstacles<'a>(spec: &'a PodSpec, node: &'a Node) -> impl Iterator<Item = Obstacle<'a>> {
    let selector = spec.node_selector.iter().filter(|(key, value)| node.labels.get(*key) != Some(value));
    let affinity = spec.required_terms().into_iter().flat_map(|terms| {
        if terms.iter().any(|term| term.matches(node)) {
            return Vec::new();
        }
        match terms.iter().filter(|term| !term.is_empty()).min_by_key(|term| term.unmet(node).count()) {
            Some(nearest) => nearest.unmet(node).map(Obstacle::NodeAffinity).collect(),
            None => vec![Obstacle::EmptyAffinity],
        }
    });
    selector.map(|(key, value)| Obstacle::NodeSelector(key, value)).chain(affinity)
}
