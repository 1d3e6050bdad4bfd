//! What the engine is asked.

use std::sync::Arc;
use std::time::SystemTime;

use super::Rule;
use crate::field_path::FieldPath;
use crate::model::{Claim, Controller, Node, Pod, Taint, Toleration};
use crate::policy::spelling::Suggestion;
use crate::policy::{Namespace, POOL_LABEL, Pool, User};
use crate::scheduler::karpenter::NodePool;

#[derive(Clone)]
pub struct Request<'a> {
    pub question: Question,
    pub subject: Subject<'a>,
    /// What an update replaces. It is then denied only for what it adds.
    pub old: Option<Subject<'a>>,
    pub namespace: Namespace<'a>,
    pub origin: Origin<'a>,
    /// Where the subject lies in its object, such as `spec.template`. The paths of findings start with it.
    pub location: FieldPath,
    pub modes: Modes,
    /// The time by which exemptions have expired or not.
    pub now: SystemTime,
    pub observations: &'a [Observation],
}

impl<'a> Request<'a> {
    /// About a new object that is the subject itself, as `enforce` would judge it now.
    pub fn new(question: Question, subject: Subject<'a>, namespace: Namespace<'a>, origin: Origin<'a>) -> Self {
        Self {
            question,
            subject,
            old: None,
            namespace,
            origin,
            location: FieldPath::default(),
            modes: Modes::Enforce,
            now: SystemTime::now(),
            observations: &[],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// What does the mutating webhook change? Gives the pools and the patch, and runs no rule.
    Mutate,
    /// What does the validating webhook say? A pod is taken as it arrives there, already injected.
    Validate,
    /// What would become of it, were it sent now? The pod is completed and injected, then judged.
    Predict,
    /// That, and how it disagrees with the cluster's nodes.
    Audit,
    /// `Predict`, and which pools are open to the pod.
    Explain,
    /// What is wrong with where a stored pod runs? Nothing evicts it, so these findings only warn.
    Running,
    /// What is known before any rule runs? That is the mode, the pod as Kubernetes completes it, whether it is parked, and
    /// what the policy makes of the request's observations.
    WithoutRules,
}

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Pod(&'a Pod),
    Template(&'a Pod, &'a Controller),
    /// Part of a template, to be merged with others.
    Patch(&'a Pod, &'a Controller),
    /// A list for pods that we cannot see, as in a custom resource. The request's location is the list's.
    Tolerations(&'a [Toleration]),
    /// A ResourceClaim or a ResourceClaimTemplate.
    Claim(&'a Claim),
    Node(&'a Node),
    NodePool(&'a NodePool),
    /// A list for nodes that are yet to be made. The request's location is the list's.
    Taints(&'a [Taint]),
    Pool(&'a Arc<Pool>),
}

/// Where a subject comes from, which decides how far its own word is taken.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// The API server says who sent it. Anyone can write an owner reference or the mirror annotation, so each counts
    /// only if the sender is the one who really would.
    Verified(&'a User),
    /// The same, for a kubelet or a controller that taints a node. To refuse it would leave the node untainted.
    Automated(&'a User),
    /// Read from a cluster, which has already admitted it. Its marks are taken at their word.
    Stored,
    /// Written in a file whose kind states what will control the pod. Nobody is known to send it.
    Stated,
    /// Found inside some other object, so what will control the pod is a guess.
    Guessed,
}

impl Origin<'_> {
    /// Whether an API server has validated the object and run its own plugins on it.
    pub fn has_met_api_server(self) -> bool {
        !matches!(self, Self::Stated | Self::Guessed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Modes {
    /// Each namespace and pool in the mode that the policy gives it.
    Configured,
    /// Everything as if in `enforce`.
    Enforce,
    /// Every namespace as if in `enforce`. A pool keeps its own mode, so one in `audit` takes no pod from another.
    EnforceNamespaces,
}

/// A fault that only a front end can see, such as a misspelt field or a pool with too little room.
/// It becomes a finding like any other, so that severities and exemptions apply to it.
#[derive(Clone, Debug)]
pub struct Observation {
    pub rule: Rule,
    /// From the object's root.
    pub path: FieldPath,
    pub problem: String,
    pub fix: String,
    pub suggestion: Option<Suggestion>,
    pub pools: Vec<Arc<Pool>>,
    /// A guess only warns.
    pub is_certain: bool,
}

impl Observation {
    /// For a workload that has the pool label on itself, and not on its pod template.
    pub fn stray_pool_label() -> Self {
        let problem = "has no effect on the workload itself: only a pod's label asks for a pool.";
        let path = FieldPath::of(&["metadata", "labels", POOL_LABEL]);
        Self::new(Rule::LabelIgnored, path, problem, "Move it to the labels of the pod template.")
    }

    pub fn new(rule: Rule, path: FieldPath, problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            rule,
            path,
            problem: problem.into(),
            fix: fix.into(),
            suggestion: None,
            pools: Vec::new(),
            is_certain: true,
        }
    }
}
