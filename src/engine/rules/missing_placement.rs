//! Compares `spec.tolerations` and the required node affinity with what the pod's pools inject.

use std::slice;
use std::sync::Arc;

use super::{Check, Definition, Rule, the_pools};
use crate::engine::Finding;
use crate::engine::case::{Case, Stage};
use crate::engine::finding::Tie;
use crate::field_path::FieldPath;
use crate::policy::{Pool, Severity};
use crate::text::listed;

pub(super) static DEFINITION: Definition = Definition {
    id: "missing-placement",
    default: Severity::Deny,
    summary: "A pod that belongs to a pool lacks its toleration or affinity",
    why: "The pod would run off its pool. The mutating webhook was not called, or a later one undid its work.",
    example: "a mutator that replaces every pod's `tolerations`",
    fix: "Check that the MutatingWebhookConfiguration exists and selects the namespace.",
    details: &["`audit` warns of running pods that missed injection, usually because they are older than the policy."],
    spares_node_agents: false,
    checks: &[Check::WholePod(check), Check::Running(check_running)],
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    // A pod that waits for its claim could not be injected, and `missing-claim` says so.
    if case.stage != Stage::Arriving || case.selection.awaits_claim {
        return Vec::new();
    }
    let finding = |(pool, lacks): (&Arc<Pool>, String)| {
        let pools = slice::from_ref(pool);
        let problem = format!(
            "puts this pod in {}, but it arrived without {lacks}, so it would not be placed there.",
            the_pools(pools)
        );
        let fix = "Try again. If this stays, have an administrator check taintgate's mutating webhook.";
        Finding::of_pools(Rule::MissingPlacement, pools, Tie::Workloads, case.membership_path(pool), problem, fix)
    };
    shortfalls(case).map(finding).collect()
}

fn check_running(case: &Case<'_>) -> Vec<Finding> {
    let Some((pool, lacks)) = shortfalls(case).next() else { return Vec::new() };
    let pools = slice::from_ref(pool);
    let problem = format!("Its pods belong to {} but missed injection: they lack {lacks}.", the_pools(pools));
    let fix = "Recreate them once the webhook injects.";
    vec![Finding::of_pools(Rule::MissingPlacement, pools, Tie::Workloads, FieldPath::default(), problem, fix)]
}

/// Each of the pod's pools that it lacks something of, and what.
fn shortfalls<'c>(case: &'c Case<'_>) -> impl Iterator<Item = (&'c Arc<Pool>, String)> {
    case.selection.applied().filter_map(|pool| {
        let untolerated = pool.taints.iter().filter(|taint| !taint.is_tolerated_by(&case.pod.spec));
        let mut lacks: Vec<_> = untolerated.map(|taint| format!("the toleration {taint}")).collect();
        // A pod that can match no node of its pool is `placement-conflict`'s.
        if pool.is_required()
            && !case.applicant.is_daemon()
            && !case.constraints().implies(&pool.requirements)
            && !case.constraints().contradicts(&pool.requirements)
        {
            lacks.push(format!("node affinity for {}", listed(&pool.requirements)));
        }
        (!lacks.is_empty()).then(|| (pool, listed(lacks)))
    })
}
