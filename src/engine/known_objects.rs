//! A [`Cluster`] made of a handful of objects: those among some files, or those that a review has fetched.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::{AdmissionDefaults, Cluster, Lookup, Missing, NodeSearch};
use crate::model::{ClaimName, Labels, Node, Resource};
use crate::scheduler::admission::RuntimeClass;
use crate::scheduler::karpenter::NodePool;

/// Whatever it does not hold is unknown, unless it is marked as absent.
#[derive(Clone, Debug, Default)]
pub struct KnownObjects {
    pub namespaces: BTreeMap<String, Labels>,
    pub nodes: BTreeMap<String, Node>,
    /// Whether a node that is not among `nodes` does not exist.
    pub has_every_node: bool,
    pub node_pools: Option<Vec<NodePool>>,
    pub runtime_classes: BTreeMap<String, RuntimeClass>,
    /// By namespace.
    pub default_resources: BTreeMap<String, Vec<Resource>>,
    /// By namespace and claim.
    pub device_classes: BTreeMap<(String, ClaimName), Vec<String>>,
    pub admission_defaults: AdmissionDefaults,
    pub absent: BTreeSet<Missing>,
}

impl KnownObjects {
    fn answer<T>(&self, found: Option<T>, what: impl FnOnce() -> Missing) -> Lookup<T> {
        let is_absent = found.is_none() && !self.absent.is_empty() && self.absent.contains(&what());
        Lookup::of(found, is_absent)
    }
}

impl Cluster for KnownObjects {
    fn namespace_labels(&self, name: &str) -> Lookup<Cow<'_, Labels>> {
        self.answer(self.namespaces.get(name).map(Cow::Borrowed), || Missing::NamespaceLabels(name.to_owned()))
    }

    fn node(&self, name: &str) -> Lookup<Cow<'_, Node>> {
        let answer = self.answer(self.nodes.get(name).map(Cow::Borrowed), || Missing::Node(name.to_owned()));
        answer.or_else(|| Lookup::of(None, self.has_every_node))
    }

    fn nodes(&self, search: &NodeSearch<'_>) -> Option<Vec<Cow<'_, Node>>> {
        let found = self.nodes.values().filter(|node| search.matches(node));
        self.has_every_node.then(|| found.map(Cow::Borrowed).collect())
    }

    fn node_pools(&self) -> Option<Vec<&NodePool>> {
        self.node_pools.as_ref().map(|pools| pools.iter().collect())
    }

    fn runtime_class(&self, name: &str) -> Lookup<&RuntimeClass> {
        self.answer(self.runtime_classes.get(name), || Missing::RuntimeClass(name.to_owned()))
    }

    fn default_resources(&self, namespace: &str) -> Option<Vec<Resource>> {
        self.default_resources.get(namespace).cloned()
    }

    fn device_classes(&self, namespace: &str, claim: &ClaimName) -> Lookup<Vec<String>> {
        let found = self.device_classes.get(&(namespace.to_owned(), claim.clone())).cloned();
        self.answer(found, || Missing::Claim { namespace: namespace.to_owned(), name: claim.clone() })
    }

    fn admission_defaults(&self) -> AdmissionDefaults {
        self.admission_defaults
    }
}
