//! The policy: loaded strictly, then indexed so that no review scans it.
//!
//! `file` is the policy as written. The `compile` files check it and build a [`Policy`], which never changes afterwards.
//! A policy answers three kinds of question: which pools want a pod (`pool_index`), which pools some tolerations or some
//! node belong to (`reach`), and how a taint is spelt (`taints`, `spelling`). Pools of a [`Family`] are made on demand.

mod answer;
mod back_doors;
mod bundle;
pub mod catalog;
mod compile;
mod compile_matcher;
mod compile_pool;
pub mod each;
mod exemption;
mod family;
mod file;
mod globs;
mod matcher;
mod pool;
mod pool_index;
mod reach;
pub mod spelling;
mod taints;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use crate::model::POOL_LABEL;
pub use answer::{Answer, Gap};
pub use bundle::bundle;
pub use compile::LoadError;
pub(crate) use compile::refuse_repeated_keys;
pub use compile_matcher::is_valid_kind;
pub use exemption::Exemption;
pub use family::Family;
pub use file::{Mode, OnOutage, Placement, schema};
pub use globs::Globs;
pub use matcher::{Candidate, Matcher, Namespace, User};
pub use pool::{ANY_VALUE, Pool, PoolId, PoolTaint};
pub use reach::Opened;
pub use taints::{Declared, DeclaredKey, DeclaredTaints};
pub use warnings::warnings;

use crate::model::{Labels, Node, NodeConstraints};
use pool_index::PoolIndex;
use spelling::Dictionary;

/// Where taintgate is taken to run unless `serve` is told otherwise.
pub const DEFAULT_OWN_NAMESPACE: &str = "taintgate";
/// The policy that applies when none is given.
pub const DEFAULT_POLICY: &str = include_str!("../../policies/default.yaml");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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

/// An entry of `modes`. Its matcher has only namespace fields.
#[derive(Clone, Debug, PartialEq)]
pub struct NamespaceMode {
    pub matcher: Matcher,
    pub mode: Mode,
}

/// A valid policy.
#[derive(Clone, Debug)]
pub struct Policy {
    /// For namespaces that no entry of `modes` matches. See [`Self::mode_in`] and [`Self::mode_of`].
    pub mode: Mode,
    pub modes: Vec<NamespaceMode>,
    /// Identifies the text of the files.
    pub hash: String,
    pub own_namespace: String,
    /// The pools that are written out or listed by `each.values`, in the order in which they are tried.
    pub pools: Vec<Arc<Pool>>,
    /// The pools that exist for each value of a namespace label.
    pub families: Vec<Family>,
    pub exemptions: Vec<Exemption>,
    pub taints: DeclaredTaints,
    pub device_taints: DeclaredTaints,
    pub node_agent_namespaces: Option<Globs>,
    pub max_toleration_seconds: Option<i64>,
    /// Whether it has a family or a `namespaceSelector`.
    pub reads_namespace_labels: bool,
    pub reads_resources: bool,
    pub reads_device_classes: bool,
    pub has_reserved_pools: bool,
    pub pool_names: Dictionary,
    is_mode_forced: bool,
    ignore_namespaces: BTreeSet<String>,
    /// `None` switches a rule off.
    severities: BTreeMap<String, Option<Severity>>,
    pool_by_name: FxHashMap<String, Arc<Pool>>,
    index: PoolIndex,
}

impl Policy {
    /// The written pools, then each family's template.
    pub fn pools_and_templates(&self) -> impl Iterator<Item = &Arc<Pool>> {
        self.pools.iter().chain(self.families.iter().map(|family| &family.template))
    }

    /// The written pools and the members that may concern the pod, in order. A family's template stands for the rest.
    pub fn pools_for(&self, candidate: &Candidate<'_>) -> Vec<Arc<Pool>> {
        let members = self.families.iter().flat_map(|family| family.members_for(candidate));
        let mut pools: Vec<_> = self.pools_and_templates().cloned().collect();
        pools.extend(members.filter(|member| self.fault_of_member(member).is_none()));
        pools.sort_by(|a, b| a.id.cmp(&b.id));
        pools
    }

    pub fn ignores(&self, namespace: &str) -> bool {
        namespace == self.own_namespace || self.ignore_namespaces.contains(namespace)
    }

    /// Every namespace that is neither changed nor checked.
    pub fn ignored_namespaces(&self) -> BTreeSet<&str> {
        self.ignore_namespaces.iter().chain([&self.own_namespace]).map(String::as_str).collect()
    }

    /// How seriously a rule is taken, or `None` if it is off.
    pub fn severity(&self, rule: &str, default: Severity) -> Option<Severity> {
        self.severities.get(rule).copied().unwrap_or(Some(default))
    }

    /// Overrides every mode in the policy, as `--mode` and the chart's `mode` do.
    pub fn force_mode(&mut self, mode: Mode) {
        self.mode = mode;
        self.modes.clear();
        self.is_mode_forced = true;
    }

    pub fn forced_mode(&self) -> Option<Mode> {
        self.is_mode_forced.then_some(self.mode)
    }

    /// The mode of the candidate's namespace.
    pub fn mode_in(&self, candidate: &Candidate<'_>) -> Result<Mode, Gap> {
        for entry in &self.modes {
            match entry.matcher.matches(candidate) {
                Answer::Yes => return Ok(entry.mode),
                Answer::No => {}
                Answer::Unknown(gap) => return Err(gap),
            }
        }
        Ok(self.mode)
    }

    /// The mode of a pool in a namespace of the given mode. A pool can only soften it.
    pub fn mode_of(&self, pool: &Pool, namespace_mode: Mode) -> Mode {
        if self.is_mode_forced { namespace_mode } else { namespace_mode.min(pool.mode) }
    }

    /// The strictest mode that any namespace can have.
    pub fn strictest_mode(&self) -> Mode {
        self.modes.iter().map(|entry| entry.mode).fold(self.mode, Mode::max)
    }

    /// The pool that a label names. Where two families could both have made the name, the namespace's own member wins.
    pub fn pool(&self, name: &str, namespace_labels: Option<&Labels>) -> Option<Arc<Pool>> {
        if let Some(written) = self.pool_by_name.get(name) {
            return Some(written.clone());
        }
        let readings = self.families.iter().filter_map(|family| Some((family, family.value_in_name(name)?)));
        let is_foreign = |family: &Family, value| namespace_labels.and_then(|own| family.value_of(own)) != Some(value);
        let (family, value) = readings.min_by_key(|(family, value)| (is_foreign(family, value), value.len()))?;
        family.member(value).filter(|member| self.fault_of_member(member).is_none())
    }

    /// The member of each family for a namespace with these labels, valid or not.
    pub fn own_members(&self, labels: &Labels) -> impl Iterator<Item = (&Family, Arc<Pool>)> {
        self.families.iter().filter_map(|family| Some((family, family.member(family.value_of(labels)?)?)))
    }

    /// Why a family's member cannot be injected, if it cannot.
    pub fn fault_of_member(&self, member: &Pool) -> Option<String> {
        if self.pool_by_name.contains_key(&member.name) {
            return Some(format!("another pool is already named \"{}\"", member.name));
        }
        family::syntax_fault(member)
    }

    /// The written pools, and the members of families that these namespaces and nodes show to exist, in order.
    pub fn pools_in<'a>(
        &self,
        namespaces: impl IntoIterator<Item = &'a Labels>,
        nodes: impl IntoIterator<Item = &'a Node>,
    ) -> Vec<Arc<Pool>> {
        let mut pools = self.pools.clone();
        if !self.families.is_empty() {
            pools.extend(namespaces.into_iter().flat_map(|labels| self.own_members(labels)).map(|(_, pool)| pool));
            pools.extend(nodes.into_iter().flat_map(|node| self.pools_of(node)).filter(|pool| pool.is_member()));
        }
        pool::in_order(pools)
    }

    /// The pools whose `workloads` select the pod, or might, in the order in which they are tried.
    pub fn pools_selecting(&self, candidate: &Candidate<'_>) -> Vec<(Arc<Pool>, Answer)> {
        let mut selecting = Vec::new();
        for pool in self.index.for_pod(candidate, self.pools.len()).into_iter().map(|at| &self.pools[at]) {
            match pool.selects(candidate) {
                Answer::No => {}
                answer => selecting.push((pool.clone(), answer)),
            }
        }
        for family in &self.families {
            if candidate.namespace_labels.is_none() {
                selecting.push((family.template.clone(), Answer::Unknown(Gap::NamespaceLabels)));
            }
            for member in family.members_for(candidate).filter(|member| self.fault_of_member(member).is_none()) {
                match member.selects(candidate) {
                    Answer::No => {}
                    answer => selecting.push((member, answer)),
                }
            }
        }
        selecting.sort_by_key(|(pool, _)| pool.id.rank);
        selecting
    }

    /// The tainted pools outside which the constraints match no node.
    pub fn pools_pinned_by(&self, constraints: &NodeConstraints<'_>) -> Vec<Arc<Pool>> {
        let mut pools = self.pools_mentioned_by(|| constraints.mentioned());
        pools.retain(|pool| pool.has_hard_taints() && constraints.implies(&pool.requirements));
        pools
    }

    /// The pools whose labels the node has.
    pub fn pools_labelling(&self, node: &Node) -> Vec<Arc<Pool>> {
        let labels = || node.labels.iter().map(|(key, value)| (key.as_str(), std::slice::from_ref(value)));
        let mut pools = self.pools_mentioned_by(labels);
        pools.extend(self.index.labelled_by_absence().map(|at| self.pools[at].clone()));
        // A family's labels need not hold its value, and then only a taint tells which member the node is for.
        for family in &self.families {
            pools.extend(family.members_tainting(&node.taints));
        }
        pools.retain(|pool| pool.has_labelled(node));
        let with_member: Vec<_> = pools.iter().filter(|pool| pool.is_member()).map(|pool| pool.id.rank).collect();
        pools.retain(|pool| !(pool.is_template() && with_member.contains(&pool.id.rank)));
        pool::in_order(pools)
    }

    /// The pools that some of these node labels might belong to.
    fn pools_mentioned_by<'a, I>(&self, labels: impl Fn() -> I) -> Vec<Arc<Pool>>
    where
        I: Iterator<Item = (&'a str, &'a [String])>,
    {
        let written = self.index.for_node_labels(labels()).into_iter().map(|at| self.pools[at].clone());
        let members = self.families.iter().flat_map(|family| family.members_labelling(labels()));
        pool::in_order(written.chain(members).collect())
    }
}
