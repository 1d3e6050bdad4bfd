//! A group of nodes, with who is sent there and who may be there.

use std::fmt;
use std::sync::Arc;

use compact_str::CompactString;

use super::compile::EntryPosition;
use super::each::{self, EACH};
use super::{Answer, Candidate, Matcher, Mode, OnOutage, Placement};
use crate::model::{Node, PodSpec, Preference, Requirement, Taint, Term, Toleration};

/// The taint value that stands for every value.
pub const ANY_VALUE: &str = "*";

/// Tells the pools of one policy apart, and sorts them in the order in which they are tried.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId {
    /// By priority, then by position in the files. A family's members share theirs.
    pub rank: usize,
    /// A member's value, or `$(each)` for its family's template.
    pub value: Option<CompactString>,
}

#[derive(Clone, Debug)]
pub struct Pool {
    pub id: PoolId,
    pub name: String,
    /// For a pool that comes from `each`, the name as written.
    pub family_name: Option<Arc<str>>,
    pub taints: Vec<PoolTaint>,
    /// `nodeSelector` and `nodeRequirements` together.
    pub requirements: Vec<Requirement>,
    pub placement: Placement,
    pub weight: i32,
    pub priority: i64,
    pub workloads: Vec<Matcher>,
    pub allow: Option<Vec<Matcher>>,
    /// Whether its pods are kept from leaving by the pool label.
    pub confines: bool,
    /// The strictest mode that applies to it. See [`super::Policy::mode_of`].
    pub mode: Mode,
    /// Whether an autoscaler that we cannot see makes nodes with its labels and taints.
    pub is_autoscaled: bool,
    pub on_outage: OnOutage,
    pub description: Option<String>,
    pub contact: Option<String>,
    pub(super) position: EntryPosition,
}

/// Each pool once, in the order in which they are tried.
pub(super) fn in_order(mut pools: Vec<Arc<Pool>>) -> Vec<Arc<Pool>> {
    pools.sort_by(|a, b| a.id.cmp(&b.id));
    pools.dedup_by(|a, b| a.id == b.id);
    pools
}

impl Pool {
    pub fn is_reserved(&self) -> bool {
        self.allow.is_some()
    }

    pub fn is_required(&self) -> bool {
        self.placement == Placement::Required
    }

    /// Whether this is a family's template, which stands for any member.
    pub fn is_template(&self) -> bool {
        self.id.value.as_deref() == Some(EACH)
    }

    /// Whether this was made for one value of a namespace label.
    pub fn is_member(&self) -> bool {
        self.id.value.is_some() && !self.is_template()
    }

    /// A name from the policy's own text, whatever the cluster's namespaces are labelled.
    pub fn bounded_name(&self) -> &str {
        match &self.family_name {
            Some(family) if self.is_member() => family,
            _ => &self.name,
        }
    }

    pub fn selects(&self, candidate: &Candidate<'_>) -> Answer {
        candidate.matches_any(&self.workloads)
    }

    pub fn allows(&self, candidate: &Candidate<'_>) -> Answer {
        self.allow.as_ref().map_or(Answer::Yes, |allow| candidate.matches_any(allow))
    }

    /// This pool with a value in place of `$(each)`.
    pub(super) fn filled(&self, value: &str) -> Self {
        let fill_taint = |PoolTaint { taint, toleration }: &PoolTaint| {
            let filled = Taint { key: taint.key.clone(), value: each::fill(&taint.value, value), effect: taint.effect };
            PoolTaint::new(filled, toleration.toleration_seconds)
        };
        let fill_matchers = |matchers: &[Matcher]| matchers.iter().map(|matcher| matcher.filled(value)).collect();
        Self {
            id: self.id.clone(),
            name: each::fill(&self.name, value),
            family_name: self.family_name.clone(),
            taints: self.taints.iter().map(fill_taint).collect(),
            requirements: each::fill_requirements(&self.requirements, value),
            workloads: fill_matchers(&self.workloads),
            allow: self.allow.as_deref().map(fill_matchers),
            description: self.description.as_deref().map(|text| each::fill(text, value)),
            contact: self.contact.as_deref().map(|text| each::fill(text, value)),
            ..*self
        }
    }

    pub fn has_hard_taints(&self) -> bool {
        self.hard_taints().next().is_some()
    }

    pub fn tolerations(&self) -> impl Iterator<Item = &Toleration> + Clone {
        self.taints.iter().map(|taint| &taint.toleration)
    }

    pub fn hard_taints(&self) -> impl Iterator<Item = &PoolTaint> {
        self.taints.iter().filter(|taint| taint.taint.effect.is_hard())
    }

    /// The hard taints that keep this pod off the pool.
    pub fn taints_blocking(&self, spec: &PodSpec) -> impl Iterator<Item = &PoolTaint> {
        self.hard_taints().filter(|taint| !spec.tolerations.iter().any(|toleration| taint.is_reached_by(toleration)))
    }

    /// Whether each of its hard taints is among these. That holds for a pool that has none.
    pub fn finds_hard_taints_in(&self, taints: &[Taint]) -> bool {
        self.hard_taints().all(|own| taints.iter().any(|taint| own.toleration.tolerates(taint)))
    }

    /// Whether the pool has node requirements and the node meets them all.
    pub fn has_labelled(&self, node: &Node) -> bool {
        !self.requirements.is_empty() && self.requirements.iter().all(|requirement| requirement.matches(&node.labels))
    }

    /// Whether the node is one of this pool's: by its labels, or by its taints if the pool names no labels.
    pub fn claims(&self, node: &Node) -> bool {
        if self.requirements.is_empty() {
            self.taints.iter().all(|taint| taint.is_on(node))
        } else {
            self.has_labelled(node)
        }
    }

    /// The preferred-affinity entry that this pool injects.
    pub fn preference(&self) -> Option<Preference> {
        (self.placement == Placement::Preferred)
            .then(|| Preference { weight: self.weight, preference: Term::of(self.requirements.clone()) })
    }
}

/// A taint that a pool declares, and the toleration injected for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PoolTaint {
    /// Its value may be [`ANY_VALUE`].
    pub taint: Taint,
    pub toleration: Toleration,
}

impl PoolTaint {
    pub fn new(taint: Taint, toleration_seconds: Option<i64>) -> Self {
        let toleration = if taint.value == ANY_VALUE {
            Toleration::any_value(&taint.key, taint.effect)
        } else {
            Toleration::exactly(&taint)
        };
        Self { toleration: Toleration { toleration_seconds, ..toleration }, taint }
    }

    /// Whether the toleration opens at least some of the nodes with this taint.
    pub fn is_reached_by(&self, toleration: &Toleration) -> bool {
        let Taint { key, value, effect } = &self.taint;
        // In a family's template only an operator that takes in several values reaches the members that nothing names.
        let is_value_reached = value == ANY_VALUE
            || toleration.covers_value(value)
            || (each::is_template(value) && !toleration.is_equal());
        toleration.covers_key(key) && toleration.covers_effect(*effect) && is_value_reached
    }

    /// Whether the pod tolerates this taint on every node that has it.
    pub fn is_tolerated_by(&self, spec: &PodSpec) -> bool {
        // No valid value is "*", so only `Exists` tolerates that.
        spec.tolerates(&self.taint)
    }

    pub fn is_on(&self, node: &Node) -> bool {
        node.taints.iter().any(|taint| self.toleration.tolerates(taint))
    }
}

impl fmt::Display for PoolTaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.taint.fmt(f)
    }
}
