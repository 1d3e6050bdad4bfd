//! Compares the pools whose `workloads` select a pod with those that allow it.

use super::{Check, Definition, Rule, the_pools};
use crate::engine::case::Case;
use crate::engine::finding::Tie;
use crate::engine::{Finding, Reason};
use crate::field_path::FieldPath;
use crate::policy::{POOL_LABEL, Pool, Severity};
use crate::text::quoted;

pub(super) static DEFINITION: Definition = Definition {
    id: "pool-skipped",
    default: Severity::Warn,
    summary: "`workloads` selects a pod that `allow` does not, and no other pool applied",
    why: "The pod is admitted with no placement, so it runs on ordinary nodes or stays Pending.",
    example: "a GPU pod in `shop`, where the GPU pool allows only `ml-*`",
    fix: "Add it to `allow`, or narrow `workloads`.",
    details: &[],
    spares_node_agents: false,
    checks: &[Check::WholePod(check)],
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    if case.selection.applied().next().is_some() || case.selection.doubt.is_some() {
        return Vec::new();
    }
    // A pod that names or tolerates the pool is `pool-access`'s.
    let reaches_for = |pool: &Pool| {
        case.pod.metadata.labels.get(POOL_LABEL) == Some(&pool.name)
            || case.opened_pools().binary_search_by(|opened| opened.pool.id.cmp(&pool.id)).is_ok()
    };
    let refused = case.selection.considered.iter().filter(|(_, reason)| *reason == Reason::NotAllowed);
    let pools: Vec<_> = refused.map(|(pool, _)| pool.clone()).collect();
    if pools.is_empty() || pools.iter().any(|pool| reaches_for(pool)) {
        return Vec::new();
    }
    let namespace = case.applicant.candidate.namespace.name();
    let from = namespace.map(|name| format!(" from the namespace {}", quoted(name))).unwrap_or_default();
    let problem = format!(
        "would send this pod to {}, but it is not allowed there{from}, so it gets no placement.",
        the_pools(&pools)
    );
    let fix = "If it needs those nodes, have an administrator add it to the pool's allow list.";
    let finding = Finding::of_pools(Rule::PoolSkipped, &pools, Tie::Workloads, FieldPath::of(&["spec"]), problem, fix);
    vec![Finding { hinges_on_namespace: true, ..finding }]
}
