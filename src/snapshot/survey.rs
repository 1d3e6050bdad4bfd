//! A snapshot as one policy sees it: indexed for the scheduler's filters, and answering the engine's questions.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::growth::{Growth, NewNode};
use super::membership::Membership;
use super::{Error, Key, Kind, Snapshot, StoredPod};
use crate::engine::{
    self, AdmissionDefaults, Cluster, Lookup, Modes, NodeSearch, Origin, Outcome, Parking, Question, RELEASE_COMMAND,
    Request, Subject,
};
use crate::model::{ClaimName, Labels, Node, PodSpec, Resource};
use crate::policy::{Mode, Namespace, Policy, Pool};
use crate::scheduler::admission::RuntimeClass;
use crate::scheduler::karpenter::NodePool;
use crate::scheduler::nodes::{NodeIndex, WholeNode};
use crate::scheduler::{Scheduler, WholePod};
use crate::text::listed;

pub(crate) struct Survey<'a> {
    pub policy: &'a Policy,
    pub snapshot: &'a Snapshot,
    pub nodes: NodeIndex<'a>,
    pub membership: Membership<'a>,
    pub growth: Growth<'a>,
}

impl<'a> Survey<'a> {
    /// Fails if saved output lacks nodes, without which no command can answer.
    pub fn new(policy: &'a Policy, snapshot: &'a Snapshot) -> Result<Self, Error> {
        if snapshot.is_saved && snapshot.nodes.is_empty() && snapshot.node_pools.is_empty() {
            return Err(Error::Incomplete("Nodes"));
        }
        Ok(Self::with_nodes(policy, snapshot, snapshot.nodes.values()))
    }

    /// The cluster as it would be with these nodes, in the order of the snapshot's own.
    pub fn with_nodes(policy: &'a Policy, snapshot: &'a Snapshot, nodes: impl Iterator<Item = &'a WholeNode>) -> Self {
        let membership = Membership::new(policy, snapshot);
        Self { policy, snapshot, nodes: NodeIndex::new(nodes), growth: Growth::new(snapshot, &membership), membership }
    }

    pub fn evaluate(&self, request: &Request<'_>) -> Outcome {
        engine::evaluate(self.policy, request, self)
    }

    /// The mode that this or another policy gives to a namespace of the cluster.
    pub fn mode_under(&self, policy: &Policy, namespace: Namespace<'_>) -> Mode {
        let request = Request::new(Question::WithoutRules, Subject::Tolerations(&[]), namespace, Origin::Stated);
        engine::evaluate(policy, &Request { modes: Modes::Configured, ..request }, self).mode
    }

    pub fn scheduler<'s>(&'s self, bound: &'s [WholePod<'s>], waiting: &'s [WholePod<'s>]) -> Scheduler<'s> {
        Scheduler::new(&self.nodes, &self.snapshot.namespaces, bound, waiting)
    }

    /// A pool that lost the pod only by its priority, and has or can get a node for it. `sent` is its spec before injection.
    pub fn better_pool<'o>(
        &self,
        outcome: &'o Outcome,
        pod: &WholePod<'_>,
        sent: &PodSpec,
        has_node: impl Fn(&Pool, &WholePod<'_>) -> bool,
    ) -> Option<&'o Pool> {
        outcome.outranked().find(|pool| {
            let pod = WholePod { spec: Arc::new(engine::spec_in_pool(sent.clone(), pool)), ..pod.clone() };
            has_node(pool, &pod) || matches!(self.growth.node_for(&pod), NewNode::From(_))
        })
    }

    /// The pod as it is. `None` unless it takes up room on a node.
    pub fn as_bound(&self, (namespace, _): &'a Key, pod: &StoredPod) -> Option<WholePod<'a>> {
        if pod.has_finished() {
            return None;
        }
        let node = Some(self.nodes.find(&pod.node)?);
        Some(WholePod { is_terminating: pod.is_terminating, ..pod.shape.to_whole(namespace, Vec::new(), node) })
    }

    /// Names the parked pods that nothing keeps off their node any longer. They stay Pending until someone deletes them.
    pub fn release_note(&self, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
        let mut owners = BTreeSet::new();
        for (key, stored) in self.snapshot.pods.iter().filter(|(_, pod)| pod.is_parked && pod.is_active()) {
            let has_node =
                stored.daemon_node.as_deref().is_some_and(|node| is_wanted(node) && self.nodes.find(node).is_some());
            let pod = stored.to_pod();
            let request =
                Request::new(Question::WithoutRules, Subject::Pod(&pod), Namespace::Named(&key.0), Origin::Stored);
            if has_node
                && self.snapshot.is_judged(&key.0)
                && matches!(self.evaluate(&request).parking, Some(Parking::Releasable))
            {
                owners.insert(self.snapshot.owner_of(key, stored));
            }
        }
        (!owners.is_empty()).then(|| {
            format!("parked pods of {} would be let onto their nodes, once deleted: {RELEASE_COMMAND}", listed(owners))
        })
    }
}

impl Cluster for Survey<'_> {
    fn namespace_labels(&self, name: &str) -> Lookup<Cow<'_, Labels>> {
        Lookup::of(self.snapshot.namespaces.get(name).map(Cow::Borrowed), false)
    }

    fn node(&self, name: &str) -> Lookup<Cow<'_, Node>> {
        Lookup::of(self.nodes.find(name).map(|id| Cow::Borrowed(&self.nodes.all[id].node)), true)
    }

    fn nodes(&self, search: &NodeSearch<'_>) -> Option<Vec<Cow<'_, Node>>> {
        let shortlist = self.nodes.with_marks(search.has_labels, search.has_taints);
        let nodes = shortlist.into_iter().map(|id| &self.nodes.all[id].node);
        Some(nodes.filter(|node| search.matches(node)).map(Cow::Borrowed).collect())
    }

    fn node_pools(&self) -> Option<Vec<&NodePool>> {
        (!self.snapshot.lacks_node_pools()).then(|| self.snapshot.node_pools.values().collect())
    }

    fn runtime_class(&self, name: &str) -> Lookup<&RuntimeClass> {
        let found = self.snapshot.runtime_classes.get(name).map(|(class, _)| class);
        Lookup::of(found, self.snapshot.has_read(Kind::RuntimeClasses))
    }

    fn default_resources(&self, namespace: &str) -> Option<Vec<Resource>> {
        let defaults = self.snapshot.limit_ranges_in(namespace).flat_map(|(range, _)| range.defaults());
        self.snapshot.has_read(Kind::LimitRanges).then(|| defaults.cloned().collect())
    }

    fn device_classes(&self, namespace: &str, name: &ClaimName) -> Lookup<Vec<String>> {
        let found = self.snapshot.device_claims.get(&(namespace.to_owned(), name.clone()));
        Lookup::of(found.map(|found| found.claim.device_classes()), self.snapshot.has_read(Kind::of_claim(name)))
    }

    fn admission_defaults(&self) -> AdmissionDefaults {
        self.snapshot.admission_defaults()
    }
}
