//! A pod under judgement, with what several rules need worked out once.

use std::cell::OnceCell;

use rustc_hash::FxHashSet;

use super::access::Traveller;
use super::applicant::{Applicant, Form};
use super::completion::MayGain;
use super::finding::{Cause, Fact};
use super::selection::Selection;
use super::speller::Speller;
use super::{Finding, Rule};
use crate::field_path::FieldPath;
use crate::model::{Defect, NOT_READY, NodeConstraints, Pod, Toleration};
use crate::policy::spelling::Suggestion;
use crate::policy::{DeclaredTaints, Opened, POOL_LABEL, Policy, Pool};
use crate::scheduler::built_in;
use crate::text::quoted;

/// How far along its life the pod is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// The engine has just injected into it.
    Predicted,
    /// The API server is about to store it, after the mutators.
    Arriving,
    /// It is stored, and about to be changed.
    Updated,
    Running,
}

pub(super) struct Case<'a> {
    pub applicant: &'a Applicant<'a>,
    pub policy: &'a Policy,
    /// Those of nodes or, for a claim, of devices.
    pub taints: &'a DeclaredTaints,
    pub pod: &'a Pod,
    pub selection: &'a Selection,
    pub stage: Stage,
    pub may_gain: MayGain,
    /// The valid tolerations that neither Kubernetes nor the pod's own pools would add.
    pub written: Vec<Written<'a>>,
    /// The positions of those that the API server would refuse.
    pub invalid: Vec<(usize, Defect)>,
    constraints: OnceCell<NodeConstraints<'a>>,
    tolerated_keys: OnceCell<FxHashSet<&'a str>>,
    opened: OnceCell<Vec<Opened>>,
}

/// A toleration that the pod's author answers for.
pub(super) struct Written<'a> {
    pub index: usize,
    pub toleration: &'a Toleration,
    pub key: KeyStatus,
}

#[derive(Clone)]
pub(super) enum KeyStatus {
    /// Known, or empty.
    Known,
    TypoOf(Suggestion),
    /// A known key has its name under a neighbouring domain. That is only a guess.
    NextTo(String),
    Unknown,
}

pub(super) fn toleration_path(index: usize) -> FieldPath {
    FieldPath::of(&["spec", "tolerations"]).index(index)
}

pub(super) fn namespace_path() -> FieldPath {
    FieldPath::of(&["metadata", "namespace"])
}

pub(super) fn pool_label_path() -> FieldPath {
    FieldPath::of(&["metadata", "labels", POOL_LABEL])
}

impl Written<'_> {
    /// A finding about how one field is written. Its seconds, and how `Equal` is spelt, make no new mistake.
    pub fn miswritten(&self, rule: Rule, field: &'static str, problem: String, fix: impl Into<String>) -> Finding {
        let (fact, path) = (Fact::Written(self.toleration.normalised()), toleration_path(self.index).key(field));
        Finding::new(rule, fact, path, problem, fix).caused_by(Some(Cause::Toleration(self.index)))
    }

    /// A finding that it tolerates too much, for however long.
    pub fn too_wide(&self, rule: Rule, problem: String, fix: impl Into<String>) -> Finding {
        let fact = Fact::Tolerates(self.toleration.normalised());
        Finding::new(rule, fact, toleration_path(self.index), problem, fix)
            .caused_by(Some(Cause::Toleration(self.index)))
    }
}

impl<'a> Case<'a> {
    pub fn new(
        applicant: &'a Applicant<'a>,
        pod: &'a Pod,
        selection: &'a Selection,
        stage: Stage,
        may_gain: MayGain,
    ) -> Self {
        let policy = applicant.policy;
        let is_for_devices = applicant.form == Form::DeviceTolerations;
        let mut case = Self {
            applicant,
            policy,
            taints: if is_for_devices { &policy.device_taints } else { &policy.taints },
            pod,
            selection,
            stage,
            may_gain,
            written: Vec::new(),
            invalid: Vec::new(),
            constraints: OnceCell::new(),
            tolerated_keys: OnceCell::new(),
            opened: OnceCell::new(),
        };
        let mut speller = Speller::new(case.taints, pod);
        for (index, toleration) in pod.spec.tolerations.iter().enumerate() {
            if !is_for_devices {
                let is_built_in =
                    built_in::has_shape(toleration, applicant.is_daemon(), |key| speller.is_resource(key));
                if is_built_in || case.is_injected(toleration) || case.is_cluster_default(index) {
                    continue;
                }
                if let Some(defect) = toleration.defect() {
                    case.invalid.push((index, defect));
                    continue;
                }
            }
            case.written.push(Written { index, toleration, key: speller.status(&toleration.key) });
        }
        case
    }

    pub fn is_injected(&self, toleration: &Toleration) -> bool {
        self.selection.applied().flat_map(|pool| pool.tolerations()).any(|own| own == toleration)
    }

    /// Whether the API server added this toleration with the seconds that its flags give.
    fn is_cluster_default(&self, index: usize) -> bool {
        let (tolerations, inquiry) = (&self.pod.spec.tolerations, self.applicant.inquiry);
        let Some((which, seconds)) = built_in::as_default(&tolerations[index]) else { return false };
        if let Some(defaults) = inquiry.admission_defaults().toleration_seconds {
            return defaults[which] == seconds;
        }
        // With no evidence, go by its place: the API server appends its pair, or the one that the author left out.
        let is_admitted = self.applicant.form == Form::Pod && inquiry.request.origin.has_met_api_server();
        let default_at = |index: Option<usize>| built_in::as_default(tolerations.get(index?)?);
        let follows_the_other = default_at(index.checked_sub(1)).is_some_and(|(other, _)| other != which);
        let leads_an_unusual_pair = built_in::DEFAULT_KEYS[which] == NOT_READY
            && default_at(Some(index + 1))
                .is_some_and(|(other, later)| other != which && later != built_in::DEFAULT_SECONDS);
        is_admitted && (follows_the_other || leads_an_unusual_pair)
    }

    /// `this pod`, or `this claim`.
    pub fn subject(&self) -> &'static str {
        if self.applicant.form == Form::DeviceTolerations { "this claim" } else { "this pod" }
    }

    pub fn constraints(&self) -> &NodeConstraints<'a> {
        self.constraints.get_or_init(|| NodeConstraints::of(&self.pod.spec))
    }

    pub fn tolerates_key(&self, key: &str) -> bool {
        let tolerations = &self.pod.spec.tolerations;
        let keys = self.tolerated_keys.get_or_init(|| tolerations.iter().map(|own| own.key.as_str()).collect());
        keys.contains(key) || keys.contains("")
    }

    /// The pools whose hard taints the pod tolerates, each with the tolerations that do it.
    pub fn opened_pools(&self) -> &[Opened] {
        self.opened.get_or_init(|| self.policy.pools_opened_by(&self.pod.spec.tolerations))
    }

    pub fn traveller(&self) -> Traveller<'_, 'a> {
        let applied = self.selection.applied().collect();
        Traveller { spec: &self.pod.spec, constraints: self.constraints(), opened: self.opened_pools(), applied }
    }

    /// The field that asks for a pool: its label, or else the pod as a whole.
    pub fn membership_path(&self, pool: &Pool) -> FieldPath {
        if self.pod.metadata.labels.get(POOL_LABEL) == Some(&pool.name) {
            pool_label_path()
        } else {
            FieldPath::of(&["spec"])
        }
    }
}

/// How an administrator lets `kubectl debug node` through, if this pod is one of those.
pub(super) fn debugging_fix(applicant: &Applicant<'_>) -> Option<String> {
    let metadata = &applicant.candidate.pod?.metadata;
    // Older versions of kubectl give the pod no label.
    let is_labelled = metadata.labels.get("app.kubernetes.io/managed-by").is_some_and(|tool| tool == "kubectl-debug");
    if !is_labelled && !metadata.name.starts_with("node-debugger-") {
        return None;
    }
    let user = quoted(applicant.candidate.sender.map_or("NAME", |user| &user.username));
    Some(format!(
        "To allow kubectl debug node, an administrator adds this to the policy: exemptions: [{{reason: debugs nodes, users: [{user}], rules: [wildcard-toleration, pool-access]}}]"
    ))
}
