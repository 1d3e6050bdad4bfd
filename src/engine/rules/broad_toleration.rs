//! Restricts `spec.tolerations[*]`.

use rustc_hash::FxHashSet;

use super::{Check, Definition, Rule, the_pools};
use crate::engine::Finding;
use crate::engine::case::{Case, Written};
use crate::policy::{Severity, each};
use crate::text::quoted;

pub(super) static DEFINITION: Definition = Definition {
    id: "broad-toleration",
    default: Severity::Deny,
    summary: "`Exists` on a key for which the pools declare several values",
    why: "One toleration opens all those pools.",
    example: "`{key: tenant, operator: Exists}`, where each tenant's pool has its own value",
    fix: "Use `operator: Equal`, with the value of the pod's own pool.",
    details: &[],
    spares_node_agents: true,
    checks: &[Check::Fields(check)],
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    // A repeat is no further mistake, and would walk the key's pools again.
    let mut seen = FxHashSet::default();
    let exists = case.written.iter().filter(|written| written.toleration.is_exists());
    let first = exists.filter(|written| seen.insert((&written.toleration.key, &written.toleration.effect)));
    first.filter_map(|written| check_one(case, written)).collect()
}

fn check_one(case: &Case<'_>, written: &Written<'_>) -> Option<Finding> {
    let toleration = written.toleration;
    let declared = case.taints.get(&toleration.key)?.all.iter().filter(|declared| declared.has_effect_of(toleration));
    let (values, mut pools): (Vec<_>, Vec<_>) =
        declared.filter_map(|declared| Some((&declared.value, declared.pool.clone()?))).unzip();
    if values.iter().all(|value| *value == values[0] && !each::is_template(value)) {
        return None;
    }
    pools.dedup_by(|a, b| a.id == b.id);
    let (key, nodes) = (quoted(&toleration.key), the_pools(&pools));
    let problem = format!("tolerates every value of {key}, so this pod could run on {nodes}.");
    let fix = "Use operator: Equal with the one value that it needs.";
    Some(written.too_wide(Rule::BroadToleration, problem, fix).about(&pools))
}
