//! A pod under judgement, with what several rules need worked out once.

use std::cell::OnceCell;

use rustc_hash::FxHashSet;

use super::finding::Fact;
use super::{Context, Finding, Form, Selection};
use crate::field_path::FieldPath;
use crate::model::{Defect, NodeConstraints, Pod, Toleration};
use crate::policy::spelling::{Dictionary, Suggestion};
use crate::policy::{Candidate, POOL_LABEL, Policy, Pool};
use crate::scheduler::built_in;

pub(super) struct Case<'a> {
    pub policy: &'a Policy,
    pub pod: &'a Pod,
    pub context: &'a Context<'a>,
    pub candidate: Candidate<'a>,
    pub selection: &'a Selection<'a>,
    /// Whether this is a pod as the API server is about to store it, after the mutators.
    pub is_being_created: bool,
    /// The valid tolerations that neither Kubernetes nor the pod's own pools would add.
    pub written: Vec<Written<'a>>,
    /// The positions of those that the API server would refuse.
    pub invalid: Vec<(usize, Defect)>,
    /// The extended resources that the pod names, which are taint keys by convention.
    resources: FxHashSet<&'a str>,
    tolerated_keys: OnceCell<FxHashSet<&'a str>>,
    opened: OnceCell<Vec<(&'a Pool, Vec<usize>)>>,
}

/// A toleration that the pod's author answers for.
pub(super) struct Written<'a> {
    pub index: usize,
    pub toleration: &'a Toleration,
    pub key: KeyStatus,
}

pub(super) enum KeyStatus {
    /// Known, or empty.
    Known,
    TypoOf(Suggestion),
    Unknown,
}

pub(super) fn toleration_path(index: usize) -> FieldPath {
    FieldPath::of(&["spec", "tolerations"]).index(index)
}

pub(super) fn pool_label_path() -> FieldPath {
    FieldPath::of(&["metadata", "labels", POOL_LABEL])
}

impl Written<'_> {
    pub fn path(&self) -> FieldPath {
        toleration_path(self.index)
    }

    /// Ties a finding to this toleration. Its seconds, and how `Equal` is spelt, make no new mistake.
    pub fn claim(&self, finding: Finding) -> Finding {
        let operator = if self.toleration.is_equal() { "".into() } else { self.toleration.operator.clone() };
        let content = Toleration { operator, toleration_seconds: None, ..self.toleration.clone() };
        Finding { cause: finding.cause.or(Some(self.index)), ..finding }.about([Fact::Toleration(content)])
    }
}

impl<'a> Case<'a> {
    pub fn new(policy: &'a Policy, pod: &'a Pod, context: &'a Context<'a>, selection: &'a Selection<'a>) -> Self {
        let mut case = Self {
            policy,
            pod,
            context,
            candidate: context.candidate(Some(pod)),
            selection,
            is_being_created: false,
            written: Vec::new(),
            invalid: Vec::new(),
            resources: pod
                .spec
                .resources()
                .map(|resource| resource.name.as_str())
                .filter(|name| name.contains('/'))
                .collect(),
            tolerated_keys: OnceCell::new(),
            opened: OnceCell::new(),
        };
        let resource_names = OnceCell::<Dictionary>::new();
        for (index, toleration) in pod.spec.tolerations.iter().enumerate() {
            if case.is_built_in(toleration) || case.is_injected(toleration) {
                continue;
            }
            if let Some(defect) = toleration.defect() {
                case.invalid.push((index, defect));
                continue;
            }
            let key = toleration.key.as_str();
            let key = if key.is_empty() || case.resources.contains(key) || policy.taints.knows(key) {
                KeyStatus::Known
            } else {
                let of_resource = || resource_names.get_or_init(|| case.resource_dictionary()).suggest(key);
                policy.taints.correct(key).or_else(of_resource).map_or(KeyStatus::Unknown, KeyStatus::TypoOf)
            };
            case.written.push(Written { index, toleration, key });
        }
        case
    }

    fn resource_dictionary(&self) -> Dictionary {
        // Real pods name a handful. The bound keeps an absurd one from costing keys times resources.
        self.pod
            .spec
            .resources()
            .map(|resource| resource.name.as_str())
            .filter(|name| name.contains('/'))
            .take(64)
            .collect()
    }

    /// Whether Kubernetes itself gives this pod tolerations of this shape.
    fn is_built_in(&self, toleration: &Toleration) -> bool {
        built_in::has_shape(toleration, self.context.is_daemon(), |key| self.resources.contains(key))
    }

    fn is_injected(&self, toleration: &Toleration) -> bool {
        self.selection.applied().flat_map(|pool| &pool.taints).any(|taint| taint.toleration == *toleration)
    }

    /// Whether this is a DaemonSet that may tolerate everything.
    pub fn is_node_agent(&self) -> bool {
        self.context.is_daemon()
            && self.policy.node_agent_namespaces.as_ref().is_none_or(|globs| globs.matches(self.context.namespace))
    }

    /// Whether this is a DaemonSet that may also run on reserved pools.
    pub fn is_trusted_node_agent(&self) -> bool {
        self.policy.node_agent_namespaces.is_some() && self.is_node_agent()
    }

    /// Whether what we cannot see could make this a node agent: a bare list's pods, or a patch's namespace.
    pub fn may_be_node_agent(&self) -> bool {
        self.context.form == Form::Tolerations || (self.context.form == Form::Patch && self.context.is_daemon())
    }

    pub fn constraints(&self) -> NodeConstraints<'a> {
        NodeConstraints::of(&self.pod.spec)
    }

    pub fn tolerates_key(&self, key: &str) -> bool {
        let keys = self
            .tolerated_keys
            .get_or_init(|| self.pod.spec.tolerations.iter().map(|toleration| toleration.key.as_str()).collect());
        keys.contains(key) || keys.contains("")
    }

    /// The pools whose hard taints the pod tolerates, each with the tolerations that do it.
    pub fn opened_pools(&self) -> &[(&'a Pool, Vec<usize>)] {
        self.opened.get_or_init(|| self.policy.pools_opened_by(self.pod.spec.tolerations.iter().enumerate()))
    }

    /// The field that asks for a pool: its label, or else the pod as a whole.
    pub fn membership_path(&self, pool: &Pool) -> FieldPath {
        if self.pod.metadata.labels.get(POOL_LABEL) == Some(&pool.name) {
            pool_label_path()
        } else {
            FieldPath::of(&["spec"])
        }
    }

    /// How an administrator lets `kubectl debug node` through, if this pod is one of those.
    pub fn debugging_fix(&self) -> Option<String> {
        let metadata = &self.pod.metadata;
        // Older versions of kubectl give the pod no label.
        let is_labelled =
            metadata.labels.get("app.kubernetes.io/managed-by").is_some_and(|tool| tool == "kubectl-debug");
        (is_labelled || metadata.name.starts_with("node-debugger-")).then(|| {
            let user = crate::text::quoted(self.context.sender.map_or("NAME", |user| &user.username));
            format!("To allow kubectl debug node, an administrator adds this to the policy: exemptions: [{{reason: debugs nodes, users: [{user}], rules: [wildcard-toleration, pool-access]}}]")
        })
    }
}
