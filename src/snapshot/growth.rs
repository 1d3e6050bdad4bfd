//! The nodes that can be made: by Karpenter from its NodePools, and by another autoscaler for a pool with `autoscaled`.

use std::sync::Arc;

use super::Snapshot;
use crate::model::HOSTNAME;
use crate::model::{Labels, Node, NodeConstraints, Operator, Requirement};
use crate::policy::Pool;
use crate::scheduler::WholePod;
use crate::scheduler::filters::attachments::AttachmentKind;
use crate::scheduler::filters::fixed_obstacles;
use crate::scheduler::karpenter::NodePool;
use crate::scheduler::nodes::WholeNode;
use crate::text::quoted;

/// Whether a node can be made for a pod. The text names what would make it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NewNode {
    From(String),
    /// It depends on labels, devices or neighbours that the new node may or may not have.
    Perhaps(String),
    No,
}

pub(crate) struct Growth<'a> {
    node_pools: Vec<&'a NodePool>,
    /// Each with its present nodes, which is what the cluster autoscaler models new ones on.
    autoscaled: Vec<(Arc<Pool>, Vec<&'a WholeNode>)>,
    /// The labels that every node of the cluster has, such as its operating system.
    common_labels: Labels,
}

impl<'a> Growth<'a> {
    pub fn new(snapshot: &'a Snapshot, membership: &super::Membership<'a>) -> Self {
        let mut nodes = snapshot.nodes.values().map(|whole| &whole.node);
        let mut common_labels = nodes.next().map(|node| node.labels.clone()).unwrap_or_default();
        common_labels.remove(HOSTNAME);
        nodes.for_each(|node| common_labels.retain(|key, value| node.labels.get(key) == Some(value)));
        let autoscaled = membership.pools.iter().filter(|members| members.pool.is_autoscaled);
        Self {
            node_pools: snapshot.node_pools.values().filter(|node_pool| node_pool.halt.is_none()).collect(),
            autoscaled: autoscaled.map(|members| (members.pool.clone(), members.nodes.clone())).collect(),
            common_labels,
        }
    }

    pub fn can_grow(&self, pool: &Pool) -> bool {
        let makes = |node_pool: &&NodePool| {
            pool.finds_hard_taints_in(&node_pool.taints) && node_pool.can_make(&pool.requirements)
        };
        pool.is_autoscaled || self.node_pools.iter().any(makes)
    }

    pub fn node_for(&self, pod: &WholePod<'_>) -> NewNode {
        let from_karpenter = self.node_pools.iter().map(|node_pool| by_karpenter(node_pool, pod));
        let from_others = self.autoscaled.iter().map(|(pool, nodes)| self.by_autoscaler(pool, nodes, pod));
        match from_karpenter.chain(from_others).min().unwrap_or(NewNode::No) {
            NewNode::From(maker) if pod.demands.looks_beyond_its_node() => NewNode::Perhaps(maker),
            answer => answer,
        }
    }

    fn by_autoscaler(&self, pool: &Pool, nodes: &[&WholeNode], pod: &WholePod<'_>) -> NewNode {
        if !pod.spec.node_name.is_empty() || pool.taints_blocking(&pod.spec).next().is_some() {
            return NewNode::No;
        }
        let maker = format!("the autoscaler of the pool {}", quoted(&pool.name));
        let suits = |labels: &Labels, like: Option<&WholeNode>| {
            let is_large_enough = like.is_none_or(|like| pod.is_within(like));
            let mut node = Node { name: String::new(), labels: labels.clone(), taints: Vec::new() };
            node.labels.insert(HOSTNAME.to_owned(), String::new());
            is_large_enough && fixed_obstacles(pod, &WholeNode { node, ..WholeNode::default() }).next().is_none()
        };
        if !nodes.is_empty() {
            let has_model = nodes.iter().any(|like| suits(&like.node.labels, Some(like)));
            return if has_model { NewNode::From(maker) } else { NewNode::No };
        }
        let mut labels = self.common_labels.clone();
        for own in pool.requirements.iter().filter(|own| own.operator == Operator::In) {
            labels.extend(own.values.first().map(|value| (own.key.clone(), value.clone())));
        }
        let constraints = NodeConstraints::of(&pod.spec);
        if suits(&labels, None) {
            NewNode::From(maker)
        } else if constraints.implies(&pool.requirements) && !constraints.contradicts(&pool.requirements) {
            NewNode::Perhaps(maker)
        } else {
            NewNode::No
        }
    }
}

fn by_karpenter(node_pool: &NodePool, pod: &WholePod<'_>) -> NewNode {
    if !node_pool.can_run(&pod.spec) {
        return NewNode::No;
    }
    // Each volume narrows the node further, by the first of its terms that still leaves one.
    let mut also: Vec<Requirement> = Vec::new();
    for volume in pod.attachments.iter().filter(|attachment| attachment.kind == AttachmentKind::Volume) {
        also.extend(volume.locality.zones.iter().cloned());
        let choices = match &volume.locality.terms {
            Some(terms) => terms.iter().map(|term| [&also, &*term.match_expressions].concat()).collect(),
            None => vec![also],
        };
        match choices.into_iter().find(|choice| node_pool.is_selected_by(&pod.spec, choice)) {
            Some(narrowed) => also = narrowed,
            None => return NewNode::No,
        }
    }
    let maker = format!("the Karpenter NodePool {}", quoted(&node_pool.name));
    if pod.spec.resource_claims.is_empty() { NewNode::From(maker) } else { NewNode::Perhaps(maker) }
}
