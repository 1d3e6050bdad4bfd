//! The nodes that each pod could go to were they empty. Pods that agree in what decides this share one answer.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::WholePod;
use super::filters::attachments::Locality;
use super::filters::fixed_obstacles;
use super::nodes::{NodeId, NodeIndex};
use crate::model::{Labels, PodSpec, Term, Toleration};

/// Nodes in order. Equal sets from one [`NodeSets`] are one allocation, so they compare and hash by address.
#[derive(Clone, Debug)]
pub(crate) struct NodeSet(Rc<[NodeId]>);

impl NodeSet {
    pub fn contains(&self, node: NodeId) -> bool {
        self.0.binary_search(&node).is_ok()
    }
}

impl Deref for NodeSet {
    type Target = [NodeId];

    fn deref(&self) -> &[NodeId] {
        &self.0
    }
}

impl PartialEq for NodeSet {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for NodeSet {}

impl Hash for NodeSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().hash(state);
    }
}

/// All that an answer depends on.
#[derive(Default, PartialEq, Eq, Hash)]
struct Question<'a> {
    /// `None` if taints are ignored.
    tolerations: Option<Vec<&'a Toleration>>,
    /// `None` if the pod's selector and affinity are ignored.
    selection: Option<(&'a Labels, Option<&'a [Term]>)>,
    node_name: &'a str,
    localities: Vec<&'a Locality>,
    /// Labels that a node must have.
    topology_keys: Vec<&'a str>,
}

pub(super) struct NodeSets<'a> {
    nodes: &'a NodeIndex<'a>,
    answers: FxHashMap<Question<'a>, NodeSet>,
    distinct: FxHashSet<Rc<[NodeId]>>,
}

impl<'a> NodeSets<'a> {
    pub fn new(nodes: &'a NodeIndex<'a>) -> Self {
        Self { nodes, answers: FxHashMap::default(), distinct: FxHashSet::default() }
    }

    /// The nodes with no fixed obstacle.
    pub fn eligible(&mut self, pod: &'a WholePod<'a>) -> NodeSet {
        let (nodes, spec) = (self.nodes, &*pod.spec);
        let question = Question {
            tolerations: Some(self.useful_tolerations(spec)),
            selection: Some((&spec.node_selector, spec.required_terms())),
            node_name: &spec.node_name,
            localities: pod.attachments.iter().map(|attachment| &*attachment.locality).collect(),
            topology_keys: Vec::new(),
        };
        self.answer(question, || {
            let attached = pod.attachments.iter().filter_map(|attachment| attachment.locality.terms.as_deref());
            let mut ids = nodes
                .shortlist(spec, attached)
                .unwrap_or_else(|| nodes.with_taints(|taints| spec.blocking(taints).next().is_none()));
            ids.retain(|id| fixed_obstacles(pod, nodes.all[*id]).next().is_none());
            ids
        })
    }

    /// The nodes that a spread constraint takes into account. They have every one of the pod's topology `keys`.
    pub fn spread_over(
        &mut self,
        spec: &'a PodSpec,
        keys: &[&'a str],
        honours_affinity: bool,
        honours_taints: bool,
    ) -> NodeSet {
        let nodes = self.nodes;
        let question = Question {
            tolerations: honours_taints.then(|| self.useful_tolerations(spec)),
            selection: honours_affinity.then(|| (&spec.node_selector, spec.required_terms())),
            topology_keys: keys.to_vec(),
            ..Question::default()
        };
        self.answer(question, || {
            let shortlist = if honours_affinity { nodes.shortlist(spec, std::iter::empty()) } else { None };
            let mut ids = shortlist.unwrap_or_else(|| (0..nodes.all.len()).collect());
            ids.retain(|id| {
                let node = &nodes.all[*id].node;
                keys.iter().all(|key| node.labels.contains_key(*key))
                    && (!honours_affinity || spec.selects(node))
                    && (!honours_taints || spec.blocking(&node.taints).next().is_none())
            });
            ids
        })
    }

    fn useful_tolerations(&self, spec: &'a PodSpec) -> Vec<&'a Toleration> {
        spec.tolerations.iter().filter(|toleration| self.nodes.has_use_for(toleration)).collect()
    }

    fn answer(&mut self, question: Question<'a>, find: impl FnOnce() -> Vec<NodeId>) -> NodeSet {
        let set = self.answers.entry(question).or_insert_with(|| {
            let ids = Rc::<[NodeId]>::from(find());
            let ids = self.distinct.get(&ids).cloned().unwrap_or(ids);
            self.distinct.insert(ids.clone());
            NodeSet(ids)
        });
        set.clone()
    }
}
