//! The rules, a file each.

use super::Finding;
use super::case::{Case, Written};
use crate::model::{Node, Taint};
use crate::policy::{Policy, Pool, Severity};
use crate::text::{listed, quoted};

pub use invalid_toleration::judge_flaw;

macro_rules! register {
    ($($rule:ident,)*) => {
        $(pub mod $rule;)*
        /// Every rule. Of two equally grave findings about one toleration, the earlier rule's is reported.
        pub static RULES: &[&Rule] = &[$(&$rule::RULE),*];
    };
}

register! {
    wildcard_toleration,
    broad_toleration,
    taint_key_typo,
    invalid_toleration,
    pool_access,
    unknown_pool,
    placement_conflict,
    missing_placement,
    pool_skipped,
    unknown_taint_key,
    taint_value_mismatch,
    taint_effect_mismatch,
    control_plane_toleration,
    lifecycle_toleration,
    deprecated_taint_key,
    missing_affinity,
    missing_toleration,
    empty_pool,
    node_missing_taint,
    node_missing_label,
    daemonset_misses_pool,
}

/// The rules that a DaemonSet passes for being a node agent.
pub static NODE_AGENT_RULES: [&Rule; 5] = [
    &wildcard_toleration::RULE,
    &broad_toleration::RULE,
    &control_plane_toleration::RULE,
    &lifecycle_toleration::RULE,
    &missing_affinity::RULE,
];

/// A rule, with the text that `taintgate rules` and the reference show for it.
pub struct Rule {
    pub id: &'static str,
    pub default: Severity,
    pub summary: &'static str,
    pub help: &'static str,
    pub(super) checks: &'static [Check],
}

/// What a rule looks at.
pub(super) enum Check {
    /// Each toleration that the pod's author wrote.
    Toleration(fn(&Case<'_>, &Written<'_>) -> Option<Finding>),
    /// Fields that are present, so that part of a pod is enough to judge.
    Fields(fn(&Case<'_>) -> Vec<Finding>),
    /// A pod of which nothing is missing.
    WholePod(fn(&Case<'_>) -> Vec<Finding>),
    /// Each taint of a node, with its position.
    Taint(fn(&Policy, usize, &Taint) -> Option<Finding>),
    /// A stored pod and the node that it runs on.
    Running(fn(&Case<'_>) -> Option<Finding>),
    /// A DaemonSet's template, and the nodes of each pool.
    Coverage(fn(&Case<'_>, &[Vec<&Node>]) -> Option<Finding>),
    Node(fn(&Policy, &Node) -> Option<Finding>),
    Pool(fn(&Pool, &[&Node]) -> Option<Finding>),
}

pub fn ids() -> Vec<&'static str> {
    RULES.iter().map(|rule| rule.id).collect()
}

pub fn find(id: &str) -> Option<&'static Rule> {
    RULES.iter().copied().find(|rule| rule.id == id)
}

/// `the "gpu" pool`, or `the "a" and "b" pools`.
fn the_pools(pools: &[&Pool]) -> String {
    let names = pools.iter().map(|pool| std::fmt::from_fn(|f| f.write_str(&quoted(&pool.name))));
    format!("the {} pool{}", listed(names), if pools.len() == 1 { "" } else { "s" })
}

/// The pools that declare a key, or else `nodes with that taint`.
fn nodes_tainted_with(policy: &Policy, key: &str) -> String {
    let declared = policy.taints.get(key).into_iter().flat_map(|key| &key.all);
    let mut pools: Vec<_> = declared.filter_map(|declared| Some(&policy.pools[declared.pool?])).collect();
    pools.dedup_by_key(|pool| pool.id);
    if pools.is_empty() { "the nodes that it was meant for".to_owned() } else { the_pools(&pools) }
}
