//! Restricts the label `taintgate.dev/pool`.

use super::{Check, Definition, Rule};
use crate::engine::case::{Case, pool_label_path};
use crate::engine::finding::Fact;
use crate::engine::{Finding, access};
use crate::policy::spelling::Suggestion;
use crate::policy::{POOL_LABEL, Severity};
use crate::text::{likely_meant, listed, quoted};

pub(super) static DEFINITION: Definition = Definition {
    id: "unknown-pool",
    default: Severity::Deny,
    summary: "The label `taintgate.dev/pool` names no pool",
    why: "Nothing would be injected, so the pod would run on ordinary nodes.",
    example: "`taintgate.dev/pool: gpus`, where the pool is `gpu`",
    fix: "Use the pool that the message suggests, or one of those that it lists as open to the pod.",
    details: &[],
    spares_node_agents: false,
    checks: &[Check::Fields(check)],
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let (policy, namespace_labels) = (case.policy, case.applicant.candidate.namespace_labels);
    let Some(name) = case.pod.metadata.labels.get(POOL_LABEL) else { return Vec::new() };
    if case.selection.named(case.pod).is_some() || policy.pool(name, namespace_labels).is_some() {
        return Vec::new();
    }
    let mut open = access::open_pools(case.applicant);
    open.retain(|pool| !pool.is_template() && case.selection.confining_pool(pool).is_none());
    let names = || open.iter().map(|pool| pool.name.as_str());
    let fix = if open.is_empty() {
        "No pool is open to this pod: remove the label.".to_owned()
    } else {
        format!("This pod may use {}.", listed(names().map(quoted)))
    };
    let problem = format!("{} names no pool, so this pod would get no placement.", quoted(name));
    let finding = Finding::new(Rule::UnknownPool, Fact::Text(name.clone()), pool_label_path(), problem, fix);
    let suggestion = match policy.pool_names.suggest(name) {
        // It meant a closed pool, so any other that is near is no better a guess.
        Some(meant) => names().any(|open| open == meant.key).then_some(meant),
        None => likely_meant(name, names()).map(|meant| Suggestion { key: meant.to_owned(), is_unambiguous: false }),
    };
    vec![match suggestion {
        Some(suggestion) => finding.suggesting(suggestion),
        None => finding,
    }]
}
