//! Compares `spec.nodeSelector` and the required node affinity with `spec.tolerations`.

use std::slice;
use std::sync::Arc;

use super::{Check, Definition, Rule, the_pools};
use crate::engine::case::{Case, KeyStatus};
use crate::engine::finding::{Cause, Tie};
use crate::engine::patch::node_affinity_path;
use crate::engine::{Finding, access};
use crate::field_path::FieldPath;
use crate::model::NodeConstraints;
use crate::policy::{Answer, POOL_LABEL, Pool, PoolTaint, Severity};
use crate::scheduler::admission::extended_resource_tolerations;
use crate::text::listed;

pub(super) static DEFINITION: Definition = Definition {
    id: "missing-toleration",
    default: Severity::Warn,
    summary: "A pod is pinned to a pool whose taints it does not tolerate",
    why: "Its selector or affinity matches only nodes that repel it, so it stays Pending.",
    example: "`nodeSelector: {gpu: \"true\"}` and no toleration",
    fix: "Ask for the pool with the label `taintgate.dev/pool`, or add the toleration.",
    details: &["A DaemonSet needs the toleration in its template, from which the controller picks nodes."],
    spares_node_agents: false,
    checks: &[Check::WholePod(check)],
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let (spec, applicant) = (&case.pod.spec, case.applicant);
    if !spec.node_name.is_empty() || (spec.node_selector.is_empty() && spec.required_terms().is_none()) {
        return Vec::new();
    }
    // The DaemonSet controller picks nodes by the template alone. Any other pod may yet gain the toleration.
    let is_bare_template = applicant.is_placed_before_injection();
    let has_own_pool = case.selection.required().is_some() && !applicant.is_daemon();
    if has_own_pool || (!is_bare_template && (case.may_gain.runtime_class || case.selection.doubt.is_some())) {
        return Vec::new();
    }
    let likely = if case.may_gain.resource_tolerations && !is_bare_template {
        extended_resource_tolerations(spec)
    } else {
        Vec::new()
    };
    let may_be_tolerated = |taint: &PoolTaint| likely.iter().any(|toleration| taint.is_reached_by(toleration));
    let pinned = case.policy.pools_pinned_by(case.constraints());
    // Pools may share their labels. One that takes the pod is enough.
    let takes_it = |pool: &Arc<Pool>| {
        pool.is_template()
            || (!is_bare_template && case.selection.has_applied(pool))
            || pool.taints_blocking(spec).all(may_be_tolerated)
    };
    if pinned.iter().any(takes_it) {
        return Vec::new();
    }
    // Advice is about an open pool if there is one, and never depends on the order of pools that share their labels.
    let is_closed = |pool: &Pool| pool.allows(&applicant.candidate) == Answer::No;
    let nearest = pinned
        .iter()
        .min_by_key(|pool| (is_closed(pool), pool.taints_blocking(spec).count(), &pool.name, pool.is_member()));
    let Some(pool) = nearest else { return Vec::new() };
    let mut consequence = "it would never run";
    // While a taint is being renamed, the pool's nodes have only some of its taints.
    if pool.taints_blocking(spec).count() < pool.hard_taints().count() {
        match access::tainted_nodes_open_to(applicant, spec, &pool.requirements) {
            Some(nodes) if nodes.is_empty() => {}
            Some(_) => return Vec::new(),
            // `pool-access` speaks of such nodes.
            None if applicant.may_use(pool) != Answer::Yes => return Vec::new(),
            None => consequence = "it could run only on a node that lacks that",
        }
    }
    vec![finding(case, pool, consequence)]
}

fn finding(case: &Case<'_>, pool: &Arc<Pool>, consequence: &str) -> Finding {
    let (blocking, pools): (Vec<_>, _) = (pool.taints_blocking(&case.pod.spec).collect(), slice::from_ref(pool));
    let by_selector = NodeConstraints::of_selector(&case.pod.spec.node_selector).implies(&pool.requirements);
    let path = if by_selector { FieldPath::of(&["spec", "nodeSelector"]) } else { node_affinity_path() };
    let problem = format!(
        "pins this pod to {}, but it does not tolerate {}, so {consequence}.",
        the_pools(pools),
        listed(&blocking)
    );
    let is_open = case.applicant.may_use(pool) != Answer::No || case.applicant.is_trusted_node_agent() == Answer::Yes;
    let fix = match (is_open, case.applicant.is_daemon()) {
        (false, _) => {
            "The pool is reserved: select other nodes, or have an administrator add this workload to its allow list."
                .to_owned()
        }
        (true, true) => "Add the toleration to the template.".to_owned(),
        (true, false) => format!("Add the toleration, or the label {POOL_LABEL}: {}.", pool.name),
    };
    // A toleration that tried and missed is the mistake, and another rule says how.
    let attempt = case.written.iter().find(|written| {
        let key = match &written.key {
            KeyStatus::TypoOf(suggestion) => suggestion.key.as_str(),
            KeyStatus::NextTo(key) => key,
            KeyStatus::Known | KeyStatus::Unknown => &written.toleration.key,
        };
        blocking.iter().any(|taint| taint.taint.key == key)
    });
    let culprit = attempt.map(|written| written.index).or_else(|| case.invalid.first().map(|(index, _)| *index));
    Finding::of_pools(Rule::MissingToleration, pools, Tie::Selector, path, problem, fix)
        .caused_by(culprit.map(Cause::Toleration))
}
