//! One evaluation's questions to the cluster, and its list of those that went unanswered.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;

use super::{AdmissionDefaults, Cluster, Lookup, Missing, NodeSearch, Outcome, Request};
use crate::model::{ClaimName, Labels, Node, Pod, Resource};
use crate::policy::{Answer, Gap, Policy};
use crate::scheduler::admission::RuntimeClass;
use crate::scheduler::karpenter::NodePool;
use crate::text::{listed, quoted};

pub(super) struct Inquiry<'a> {
    pub policy: &'a Policy,
    pub request: &'a Request<'a>,
    cluster: &'a dyn Cluster,
    namespace_labels: Option<Cow<'a, Labels>>,
    /// The pod's claims that the cluster did not give, each with whether it is known not to exist.
    lacking_claims: RefCell<Vec<(ClaimName, bool)>>,
    missing: RefCell<BTreeSet<Missing>>,
    gaps: RefCell<BTreeSet<Gap>>,
}

impl<'a> Inquiry<'a> {
    pub fn new(policy: &'a Policy, request: &'a Request<'a>, cluster: &'a dyn Cluster) -> Self {
        let namespace_labels = match request.namespace.name() {
            Some(name) if policy.reads_namespace_labels => cluster.namespace_labels(name).found(),
            _ => None,
        };
        let (lacking_claims, missing, gaps) = Default::default();
        Self { policy, request, cluster, namespace_labels, lacking_claims, missing, gaps }
    }

    /// Passes an answer on, noting that the outcome rests on it if it is unknown.
    pub fn rely_on(&self, answer: Answer) -> Answer {
        if let Some(gap) = answer.gap() {
            self.gaps.borrow_mut().insert(gap);
        }
        answer
    }

    pub fn with_unknowns(self, outcome: Outcome) -> Outcome {
        let (mut missing, gaps) = (self.missing.into_inner(), self.gaps.into_inner());
        if let Some(namespace) = self.request.namespace.name() {
            if gaps.contains(&Gap::NamespaceLabels) {
                missing.insert(Missing::NamespaceLabels(namespace.to_owned()));
            }
            if gaps.contains(&Gap::Claims) {
                let claims = self.lacking_claims.into_inner().into_iter();
                missing.extend(claims.map(|(name, _)| Missing::Claim { namespace: namespace.to_owned(), name }));
            }
        }
        Outcome { missing, gaps, ..outcome }
    }

    /// Completes "could not be judged, since ...".
    pub fn describe(&self, gap: Gap) -> String {
        match (gap, self.request.namespace.name()) {
            (Gap::NamespaceLabels, Some(name)) => format!("the labels of the namespace {} are not known", quoted(name)),
            (Gap::Claims, Some(_)) => {
                format!("the {} is not at hand", listed(self.lacking_claims.borrow().iter().map(|(name, _)| name)))
            }
            (Gap::Namespace | Gap::NamespaceLabels | Gap::Claims, _) => "the namespace is not known".to_owned(),
            (Gap::Controller, _) => "what will control the pod is not known".to_owned(),
            (Gap::RestOfPod, _) => "this is only part of a pod".to_owned(),
        }
    }

    pub fn namespace_labels(&self) -> Option<&Labels> {
        self.namespace_labels.as_deref()
    }

    pub fn node(&self, name: &str) -> Lookup<Cow<'a, Node>> {
        self.cluster.node(name).or_else(|| self.lack(Missing::Node(name.to_owned()), Lookup::Unknown))
    }

    pub fn nodes(&self, search: &NodeSearch<'_>) -> Option<Vec<Cow<'a, Node>>> {
        self.cluster.nodes(search).or_else(|| self.lack(Missing::Nodes, None))
    }

    pub fn node_pools(&self) -> Option<Vec<&'a NodePool>> {
        self.cluster.node_pools().or_else(|| self.lack(Missing::NodePools, None))
    }

    pub fn runtime_class(&self, name: &str) -> Lookup<&'a RuntimeClass> {
        self.cluster.runtime_class(name).or_else(|| self.lack(Missing::RuntimeClass(name.to_owned()), Lookup::Unknown))
    }

    pub fn default_resources(&self) -> Option<Vec<Resource>> {
        let namespace = self.request.namespace.name()?;
        let missing = || Missing::LimitRanges { namespace: namespace.to_owned() };
        self.cluster.default_resources(namespace).or_else(|| self.lack(missing(), None))
    }

    pub fn admission_defaults(&self) -> AdmissionDefaults {
        self.cluster.admission_defaults()
    }

    /// The classes that the pod's claims request, or `None` if one of them is not at hand.
    pub fn device_classes(&self, pod: &Pod) -> Option<Vec<String>> {
        let mut classes = Vec::new();
        if !self.policy.reads_device_classes || pod.spec.resource_claims.is_empty() {
            return Some(classes);
        }
        let mut lacking = Vec::new();
        for claim in pod.spec.claims() {
            match self.cluster.device_classes(self.request.namespace.name()?, &claim) {
                Lookup::Found(mut more) => classes.append(&mut more),
                Lookup::Absent => lacking.push((claim, true)),
                Lookup::Unknown => lacking.push((claim, false)),
            }
        }
        let is_whole = lacking.is_empty();
        self.lacking_claims.borrow_mut().append(&mut lacking);
        is_whole.then_some(classes)
    }

    /// The pod's claims that are known not to exist.
    pub fn absent_claims(&self) -> Vec<ClaimName> {
        let lacking = self.lacking_claims.borrow();
        lacking.iter().filter(|(_, is_absent)| *is_absent).map(|(name, _)| name.clone()).collect()
    }

    fn lack<T>(&self, what: Missing, answer: T) -> T {
        self.missing.borrow_mut().insert(what);
        answer
    }
}
