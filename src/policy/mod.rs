//! The policy: loaded strictly, then indexed so that no review scans it.

pub mod catalog;
mod compile;
mod compile_matcher;
mod compile_pool;
mod file;
mod matcher;
mod pool;
mod pool_index;
pub mod spelling;
mod taints;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde::Serialize;

pub use compile::{LoadError, MAX_POLICY_MIB};
pub use compile_matcher::is_valid_kind;
pub use file::{Mode, Placement, schema};
pub use matcher::{Candidate, Globs, Matcher, User};
pub use pool::{ANY_VALUE, Pool, PoolId, PoolTaint};
pub use taints::{Declared, DeclaredKey, DeclaredTaints};

use crate::model::{Node, NodeConstraints, Toleration};
use pool_index::PoolIndex;
use spelling::Dictionary;

/// The label with which a pod asks for a pool.
pub const POOL_LABEL: &str = "taintgate.dev/pool";
/// Where taintgate is taken to run unless `serve` is told otherwise.
pub const DEFAULT_OWN_NAMESPACE: &str = "taintgate";
/// The policy that applies when none is given.
pub const DEFAULT_POLICY: &str = include_str!("../../policies/default.yaml");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warn,
    Deny,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Warn => "warn",
            Self::Deny => "deny",
        }
    }
}

#[derive(Debug)]
struct Exemption {
    matcher: Matcher,
    rules: Vec<String>,
}

/// A valid policy.
#[derive(Debug)]
pub struct Policy {
    pub mode: Mode,
    /// Identifies the file's text.
    pub hash: String,
    pub own_namespace: String,
    pub pools: Vec<Pool>,
    pub taints: DeclaredTaints,
    pub node_agent_namespaces: Option<Globs>,
    pub max_toleration_seconds: Option<i64>,
    /// Whether any matcher has a `namespaceSelector`.
    pub reads_namespace_labels: bool,
    pub has_reserved_pools: bool,
    pub pool_names: Dictionary,
    ignore_namespaces: BTreeSet<String>,
    /// `None` switches a rule off.
    severities: BTreeMap<String, Option<Severity>>,
    exemptions: Vec<Exemption>,
    pool_by_name: FxHashMap<String, PoolId>,
    index: PoolIndex,
}

impl Policy {
    pub fn ignores(&self, namespace: &str) -> bool {
        namespace == self.own_namespace || self.ignore_namespaces.contains(namespace)
    }

    /// Every namespace that is neither changed nor checked.
    pub fn ignored_namespaces(&self) -> BTreeSet<&str> {
        self.ignore_namespaces.iter().chain([&self.own_namespace]).map(String::as_str).collect()
    }

    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.pool_by_name.get(name).map(|id| &self.pools[*id])
    }

    /// The pools whose `workloads` select the pod, in file order.
    pub fn pools_selecting(&self, candidate: &Candidate<'_>) -> Vec<&Pool> {
        self.index
            .for_pod(candidate)
            .into_iter()
            .map(|id| &self.pools[id])
            .filter(|pool| pool.selects(candidate))
            .collect()
    }

    /// The tainted pools outside which the constraints match no node.
    pub fn pools_pinned_by(&self, constraints: &NodeConstraints<'_>) -> Vec<&Pool> {
        let pools = self.index.for_constraints(constraints).into_iter().map(|id| &self.pools[id]);
        pools.filter(|pool| constraints.implies(&pool.requirements)).collect()
    }

    /// The pools whose hard taints are all on the node, in file order.
    pub fn pools_tainting(&self, node: &Node) -> Vec<&Pool> {
        let as_tolerations: Vec<_> = node.taints.iter().map(Toleration::exactly).collect();
        self.pools_opened_by(as_tolerations.iter().enumerate()).into_iter().map(|(pool, _)| pool).collect()
    }

    /// The pools whose hard taints the tolerations all reach, in file order, each with the positions of those that do it.
    pub fn pools_opened_by<'t>(
        &self,
        tolerations: impl IntoIterator<Item = (usize, &'t Toleration)>,
    ) -> Vec<(&Pool, Vec<usize>)> {
        let mut by_key = BTreeMap::<&str, Vec<(usize, &Toleration)>>::new();
        // Repeats of a broad toleration would each walk every pool again.
        let mut seen = BTreeSet::new();
        let mut reached = BTreeSet::new();
        for (position, toleration) in tolerations {
            let may_matter = toleration.is_wildcard() || self.taints.get(&toleration.key).is_some();
            if may_matter && seen.insert((&toleration.key, &toleration.operator, &toleration.value, &toleration.effect))
            {
                reached.extend(self.taints.pools_reached_by(toleration));
                by_key.entry(&toleration.key).or_default().push((position, toleration));
            }
        }
        let opener = |taint: &PoolTaint| {
            let mut keyed_then_wildcards =
                [taint.taint.key.as_str(), ""].into_iter().filter_map(|key| by_key.get(key)).flatten();
            keyed_then_wildcards.find(|(_, toleration)| taint.is_reached_by(toleration)).map(|(position, _)| *position)
        };
        reached
            .into_iter()
            .map(|id| &self.pools[id])
            .filter_map(|pool| Some((pool, pool.hard_taints().map(opener).collect::<Option<_>>()?)))
            .collect()
    }

    /// How seriously a rule is taken, or `None` if it is off.
    pub fn severity(&self, rule: &str, default: Severity) -> Option<Severity> {
        self.severities.get(rule).copied().unwrap_or(Some(default))
    }

    pub fn exempts(&self, rule: &str, candidate: &Candidate<'_>) -> bool {
        let exemptions = self.exemptions.iter().filter(|exemption| exemption.rules.iter().any(|id| id == rule));
        candidate.matches_any(exemptions.map(|exemption| &exemption.matcher), true)
    }
}
