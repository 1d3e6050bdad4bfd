//! The cluster's nodes, indexed so that finding a pod's nodes costs about as much as there are of them.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::filters::resources::Amounts;
use crate::model::{Node, Operator, PodSpec, Requirement, Taint, Term, Toleration};

/// A node's position in a [`NodeIndex`].
pub(crate) type NodeId = usize;

/// A node with all that the filters read.
#[derive(Clone, Debug, Default)]
pub(crate) struct WholeNode {
    pub node: Node,
    pub is_cordoned: bool,
    /// `None` if it was saved without its status, which leaves its room unknown.
    pub allocatable: Option<Amounts>,
}

/// Whether the node stands for a serverless service, on which DaemonSets do not run.
pub fn is_virtual(node: &Node) -> bool {
    is_fargate(node)
        || node.labels.get("type").is_some_and(|kind| kind == "virtual-kubelet" || kind == "virtual-node")
        || node.taints.iter().any(|taint| taint.key == "virtual-kubelet.io/provider")
}

/// Fargate's own scheduler makes such a node for one pod, and no other can run there.
pub(crate) fn is_fargate(node: &Node) -> bool {
    const COMPUTE_TYPE: &str = "eks.amazonaws.com/compute-type";
    node.labels.get(COMPUTE_TYPE).is_some_and(|value| value == "fargate")
        || node.taints.iter().any(|taint| taint.key == COMPUTE_TYPE && taint.value == "fargate")
}

pub(crate) struct NodeIndex<'a> {
    pub all: Vec<&'a WholeNode>,
    by_name: FxHashMap<&'a str, NodeId>,
    by_label: FxHashMap<(&'a str, &'a str), Vec<NodeId>>,
    by_taints: BTreeMap<&'a [Taint], Vec<NodeId>>,
    taint_keys: FxHashSet<&'a str>,
}

impl<'a> NodeIndex<'a> {
    pub fn new(nodes: impl IntoIterator<Item = &'a WholeNode>) -> Self {
        let all: Vec<_> = nodes.into_iter().collect();
        let (mut by_name, mut by_label) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        let mut by_taints = BTreeMap::<_, Vec<_>>::new();
        for (id, WholeNode { node, .. }) in all.iter().copied().enumerate() {
            by_name.insert(node.name.as_str(), id);
            by_taints.entry(node.taints.as_slice()).or_default().push(id);
            for (key, value) in &node.labels {
                by_label.entry((key.as_str(), value.as_str())).or_default().push(id);
            }
        }
        let taints = by_taints.keys().copied().flatten();
        let taint_keys = taints.map(|taint| taint.key.as_str()).chain([crate::model::UNSCHEDULABLE]).collect();
        Self { all, by_name, by_label, by_taints, taint_keys }
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub fn name(&self, id: NodeId) -> &'a str {
        &self.all[id].node.name
    }

    /// Whether some node has a taint with the toleration's key.
    pub(super) fn has_use_for(&self, toleration: &Toleration) -> bool {
        toleration.key.is_empty() || self.taint_keys.contains(toleration.key.as_str())
    }

    pub(super) fn with_taints(&self, are_wanted: impl Fn(&[Taint]) -> bool) -> Vec<NodeId> {
        sorted(self.by_taints.iter().filter(|(taints, _)| are_wanted(taints)).map(|(_, ids)| ids.as_slice()))
    }

    /// Some nodes that include all that have these labels and such taints.
    pub fn with_marks(&self, labels: &[Requirement], are_wanted: impl Fn(&[Taint]) -> bool) -> Vec<NodeId> {
        self.narrowest(&Term::of(labels.to_vec())).map_or_else(|| self.with_taints(are_wanted), sorted)
    }

    /// Some nodes that include all that the pod selects and that match one term of each list in `also`.
    /// `None` where no label or name narrows the search.
    pub(super) fn shortlist<'t>(
        &self,
        spec: &'t PodSpec,
        also: impl Iterator<Item = &'t [Term]>,
    ) -> Option<Vec<NodeId>> {
        if !spec.node_name.is_empty() {
            return Some(self.find(&spec.node_name).into_iter().collect());
        }
        let by_selector = spec.node_selector.iter().map(|(key, value)| vec![self.labelled(key, value)]);
        let by_terms = spec.required_terms().into_iter().chain(also).filter_map(|terms| {
            let lists = terms.iter().filter(|term| !term.is_empty()).map(|term| self.narrowest(term));
            Some(lists.collect::<Option<Vec<_>>>()?.concat())
        });
        by_selector.chain(by_terms).min_by_key(|lists| size(lists)).map(sorted)
    }

    fn labelled<'s>(&'s self, key: &'s str, value: &'s str) -> &'s [NodeId] {
        self.by_label.get(&(key, value)).map_or(&[], Vec::as_slice)
    }

    /// The nodes that meet the one requirement of the term that the fewest meet.
    fn narrowest<'s>(&'s self, term: &'s Term) -> Option<Vec<&'s [NodeId]>> {
        let is_listing = |requirement: &&Requirement| requirement.operator == Operator::In;
        let by_label = (term.match_expressions.iter().filter(is_listing))
            .map(|own| own.values.iter().map(|value| self.labelled(&own.key, value)).collect::<Vec<_>>());
        let by_name = term.match_fields.iter().filter(is_listing).map(|own| {
            own.values.iter().filter_map(|name| self.by_name.get(name.as_str())).map(std::slice::from_ref).collect()
        });
        by_label.chain(by_name).min_by_key(|lists| size(lists))
    }
}

fn size(lists: &[&[NodeId]]) -> usize {
    lists.iter().map(|list| list.len()).sum()
}

fn sorted<'l>(lists: impl IntoIterator<Item = &'l [NodeId]>) -> Vec<NodeId> {
    let mut ids: Vec<_> = lists.into_iter().flatten().copied().collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}
