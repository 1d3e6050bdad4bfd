use std::fmt;

use super::{Candidate, Matcher, Placement};
use crate::model::{Node, PodSpec, Preference, Requirement, Taint, Term, Toleration};

/// The taint value that stands for every value.
pub const ANY_VALUE: &str = "*";

/// A pool's position in the policy file.
pub type PoolId = usize;

/// A group of nodes, with who is sent there and who may be there.
#[derive(Clone, Debug)]
pub struct Pool {
    pub id: PoolId,
    pub name: String,
    pub taints: Vec<PoolTaint>,
    /// `nodeSelector` and `nodeRequirements` together.
    pub requirements: Vec<Requirement>,
    pub placement: Placement,
    pub weight: i32,
    pub workloads: Vec<Matcher>,
    pub allow: Option<Vec<Matcher>>,
}

impl Pool {
    pub fn is_reserved(&self) -> bool {
        self.allow.is_some()
    }

    pub fn is_required(&self) -> bool {
        self.placement == Placement::Required
    }

    pub fn selects(&self, candidate: &Candidate<'_>) -> bool {
        candidate.matches_any(&self.workloads, false)
    }

    pub fn allows(&self, candidate: &Candidate<'_>) -> bool {
        self.allow.as_ref().is_none_or(|allow| candidate.matches_any(allow, true))
    }

    pub fn hard_taints(&self) -> impl Iterator<Item = &PoolTaint> {
        self.taints.iter().filter(|taint| taint.taint.effect.is_hard())
    }

    /// The hard taints that keep this pod off the pool.
    pub fn taints_blocking(&self, spec: &PodSpec) -> impl Iterator<Item = &PoolTaint> {
        self.hard_taints().filter(|taint| !spec.tolerations.iter().any(|toleration| taint.is_reached_by(toleration)))
    }

    /// Whether the pool has hard taints and the node carries them all.
    pub fn has_tainted(&self, node: &Node) -> bool {
        self.hard_taints().next().is_some() && self.hard_taints().all(|taint| taint.is_on(node))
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
#[derive(Clone, Debug)]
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
        toleration.covers_key(key)
            && toleration.covers_effect(*effect)
            && (value == ANY_VALUE || toleration.covers_value(value))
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
