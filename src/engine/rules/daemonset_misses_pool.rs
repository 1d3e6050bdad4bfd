//! Compares a DaemonSet's `spec.tolerations` with the nodes that it selects.

use std::collections::BTreeMap;
use std::slice;
use std::sync::Arc;

use super::{Check, Definition, Rule, the_pools};
use crate::engine::case::Case;
use crate::engine::finding::Tie;
use crate::engine::{Finding, NodeSearch, Question};
use crate::field_path::FieldPath;
use crate::model::{PodSpec, Taint};
use crate::policy::{Answer, Pool, Severity};
use crate::scheduler::nodes::is_virtual;
use crate::text::listed;

pub(super) static DEFINITION: Definition = Definition {
    id: "daemonset-misses-pool",
    default: Severity::Warn,
    summary: "A DaemonSet selects the nodes of a pool but does not tolerate them",
    why: "Those nodes run without the agent.",
    example: "a log collector with no tolerations",
    fix: "Add the toleration to the template, or exclude the nodes with a selector.",
    details: &[
        "Pools that are closed to the DaemonSet, and virtual nodes such as Fargate's, are left out.",
        "`audit` looks at every pool's nodes. The webhook and `check` look only at the `required` pool that selects the DaemonSet.",
    ],
    spares_node_agents: false,
    checks: &[Check::WholePod(check_own_pool), Check::Audit(check)],
};

fn check_own_pool(case: &Case<'_>) -> Vec<Finding> {
    let (spec, applicant) = (&case.pod.spec, case.applicant);
    let Some(pool) = case.selection.required() else { return Vec::new() };
    // An audit has the nodes, and a selector is `missing-toleration`'s to judge.
    let is_judged_elsewhere = applicant.inquiry.request.question == Question::Audit
        || case.constraints().implies(&pool.requirements)
        || case.constraints().contradicts(&pool.requirements);
    if !applicant.is_placed_before_injection() || is_judged_elsewhere || pool.taints_blocking(spec).next().is_none() {
        return Vec::new();
    }
    vec![finding(spec, slice::from_ref(pool))]
}

fn check(case: &Case<'_>) -> Vec<Finding> {
    let spec = &case.pod.spec;
    if !case.applicant.is_placed_before_injection() {
        return Vec::new();
    }
    let repels = |taints: &[Taint]| spec.blocking(taints).next().is_some();
    let nodes = case.applicant.inquiry.nodes(&NodeSearch { has_taints: &repels, has_labels: &[] }).unwrap_or_default();
    let mut missed = BTreeMap::new();
    // Only a virtual node's own scheduler puts pods there.
    for node in nodes.iter().filter(|node| spec.selects(node) && !is_virtual(node)) {
        missed.extend(case.policy.pools_of(node).into_iter().map(|pool| (pool.id.clone(), pool)));
    }
    let mut pools: Vec<_> = missed.into_values().collect();
    pools.retain(|pool| pool.taints_blocking(spec).next().is_some());
    // To tolerate a closed pool would be denied, so that is no advice to give.
    if case.applicant.is_trusted_node_agent() != Answer::Yes {
        pools.retain(|pool| case.applicant.may_use(pool) == Answer::Yes);
    }
    if pools.is_empty() {
        return Vec::new();
    }
    vec![finding(spec, &pools)]
}

fn finding(spec: &PodSpec, pools: &[Arc<Pool>]) -> Finding {
    let taints = pools.iter().flat_map(|pool| pool.taints_blocking(spec));
    let problem = format!("does not cover {}, so this DaemonSet has no pod on {}.", listed(taints), the_pools(pools));
    let (path, fix) =
        (FieldPath::of(&["spec", "tolerations"]), "Add the tolerations, or exclude those nodes with a selector.");
    Finding::of_pools(Rule::DaemonsetMissesPool, pools, Tie::Selector, path, problem, fix)
}
