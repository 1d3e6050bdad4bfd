//! Why a pod can or cannot run on each node.
//!
//! `target` finds the pod. It is completed and injected as the API server and the webhook would, then put to the
//! scheduler's filters. `blockers` puts each obstacle into words, and `groups` folds nodes that are alike. `wording` sums it up.

mod blockers;
mod groups;
mod near_miss;
mod target;
mod wording;

use serde::Serialize;

use self::blockers::Adviser;
pub use self::blockers::{Blocker, BlockerKind, Fixer};
use self::groups::Grouping;
pub use self::groups::NodeGroup;
use self::target::Prepared;
pub use self::target::Target;
use self::wording::{notes, raise_priority, recreate, smallest_fix};
use crate::engine::{Missing, PoolOutcome};
use crate::findings::{ObjectName, Record};
use crate::model::Controller;
use crate::policy::{Mode, POOL_LABEL, Policy, Severity};
use crate::snapshot::{Error, NewNode, Snapshot, Survey};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    #[serde(flatten)]
    pub object: ObjectName,
    /// The answer in one line.
    pub cause: String,
    /// Why the scheduler last failed to place it, in its own words.
    pub scheduler_message: Option<String>,
    /// Whether some node passes every filter.
    pub schedulable: bool,
    /// Those nodes.
    pub nodes: Vec<String>,
    /// What can make a node for it, where none passes.
    pub new_node_from: Option<String>,
    /// The node that a stored pod is bound to.
    pub bound_to: Option<String>,
    pub pools: Vec<PoolMatch>,
    /// The nodes that do not admit the pod, the nearest first.
    pub blocked: Vec<NodeGroup>,
    pub smallest_fix: Option<String>,
    /// What the webhook would say of a new pod.
    pub findings: Vec<Record>,
    pub notes: Vec<String>,
    #[serde(skip)]
    can_be_placed: bool,
}

impl Explanation {
    pub fn is_clear(&self) -> bool {
        self.bound_to.is_some()
            || (self.can_be_placed && self.findings.iter().all(|finding| finding.severity != Severity::Deny))
    }
}

#[derive(Serialize)]
pub struct PoolMatch {
    pub name: String,
    pub applied: bool,
    pub reason: String,
}

impl PoolMatch {
    fn new(own: &PoolOutcome, namespace_mode: Mode) -> Self {
        let is_held_back = own.reason.is_applied() && own.mode == Mode::Audit && namespace_mode != Mode::Audit;
        let reason = own.reason.describe() + if is_held_back { ", but its own mode is audit" } else { "" };
        Self { name: own.pool.name.clone(), applied: own.reason.is_applied() && !is_held_back, reason }
    }
}

/// The positions of the two waiting pods: the one asked about, and the one that enforcing would put in its place.
const ASKED: usize = 0;
const ENFORCED: usize = 1;

pub fn explain(policy: &Policy, snapshot: &Snapshot, targets: &[Target]) -> Result<Vec<Explanation>, Error> {
    let survey = Survey::new(policy, snapshot)?;
    targets.iter().map(|target| explain_one(&survey, target)).collect()
}

fn explain_one(survey: &Survey<'_>, target: &Target) -> Result<Explanation, Error> {
    let prepared = target.prepare(survey);
    let Prepared { outcome, submission, written, waiting, followed, .. } = &prepared;
    if outcome.missing.iter().any(|missing| matches!(missing, Missing::NamespaceLabels(_))) {
        return Err(Error::Incomplete("Namespace object with the labels that the policy selects by"));
    }
    let is_daemon = submission.controller() == Controller::DaemonSet;
    let is_labelled = submission.pod.metadata.labels.contains_key(POOL_LABEL);
    let can_be_labelled = !is_daemon && !is_labelled && !survey.policy.ignores(&submission.namespace);
    let adviser =
        Adviser { policy: survey.policy, snapshot: survey.snapshot, outcome, written, can_be_labelled, is_daemon };

    let scheduler = survey.scheduler(&prepared.bound, waiting);
    let occupancy = scheduler.occupancy();
    let everywhere: Vec<_> = followed.troubles.iter().filter_map(blockers::of_trouble).collect();
    let mut grouping = Grouping::new(&adviser);
    grouping.add_nodes(&scheduler, &occupancy, ASKED, &everywhere);
    let nodes = std::mem::take(&mut grouping.open);
    let mut new_node = NewNode::No;
    if nodes.is_empty() && everywhere.is_empty() && !is_daemon {
        new_node = survey.growth.node_for(&waiting[ASKED]);
        if new_node == NewNode::No && waiting[ASKED].spec.node_name.is_empty() {
            survey
                .snapshot
                .node_pools
                .values()
                .for_each(|node_pool| grouping.add_node_pool(node_pool, &waiting[ASKED]));
        }
    }
    let mut explanation = Explanation {
        object: target.name.clone(),
        cause: String::new(),
        scheduler_message: prepared.scheduler_message.clone(),
        schedulable: !nodes.is_empty(),
        can_be_placed: !nodes.is_empty() || matches!(new_node, NewNode::From(_)),
        nodes,
        new_node_from: if let NewNode::From(maker) = &new_node { Some(maker.clone()) } else { None },
        bound_to: prepared.bound_to.clone(),
        pools: outcome.pools.iter().map(|own| PoolMatch::new(own, outcome.mode)).collect(),
        blocked: grouping.into_sorted(),
        smallest_fix: None,
        findings: outcome
            .findings
            .iter()
            .map(|finding| Record::new(finding.clone(), target.name.clone(), None))
            .collect(),
        notes: notes(survey, &prepared, &new_node),
    };
    if !explanation.can_be_placed && explanation.bound_to.is_none() {
        let would_fit_anew = scheduler.any_open_node(&occupancy, ENFORCED).is_some()
            || matches!(survey.growth.node_for(&waiting[ENFORCED]), NewNode::From(_));
        explanation.smallest_fix = if would_fit_anew && everywhere.is_empty() && !is_daemon {
            Some(recreate(&prepared))
        } else {
            let is_authors = explanation.blocked.first().is_some_and(|nearest| nearest.fixer() == Fixer::Author);
            let by_priority = if is_authors { None } else { raise_priority(survey, &prepared) };
            by_priority.or_else(|| smallest_fix(&explanation.blocked))
        };
    }
    explanation.conclude(survey, &prepared, &everywhere);
    Ok(explanation)
}
