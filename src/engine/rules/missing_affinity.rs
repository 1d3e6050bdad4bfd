//! Compares `spec.tolerations` with `spec.nodeSelector` and the required node affinity.

use std::collections::BTreeSet;
use std::slice;

use super::{Check, Definition, Rule, the_pools};
use crate::engine::Finding;
use crate::engine::case::{Case, toleration_path};
use crate::engine::finding::{Cause, Tie};
use crate::policy::{Answer, Opened, POOL_LABEL, Pool, Severity};
use crate::text::listed;

pub(super) static DEFINITION: Definition = Definition {
    id: "missing-affinity",
    default: Severity::Warn,
    summary: "A pod tolerates a `required` pool, but nothing keeps it there",
    why: "A toleration only permits: the pod can still land on any untainted node.",
    example: "`{key: gpu, operator: Exists}` and no selector",
    fix: "Ask for the pool with the label `taintgate.dev/pool`, or add its node selector.",
    details: &[],
    spares_node_agents: true,
    checks: &[Check::WholePod(check)],
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let may_be_kept =
        case.selection.required().is_some() || case.selection.doubt.is_some() || case.may_gain.runtime_class;
    if case.written.is_empty() || !case.pod.spec.node_name.is_empty() || may_be_kept {
        return Vec::new();
    }
    let opened = case.opened_pools();
    // Pools may share a taint. The pod needs to be kept on only one of them.
    let is_settled = |pool: &Pool| !pool.is_required() || case.constraints().implies(&pool.requirements);
    let settled: BTreeSet<_> = opened.iter().filter(|own| is_settled(&own.pool)).flat_map(|own| &own.by).collect();
    let is_at_fault = |index: &usize| {
        !settled.contains(index)
            && !case.pod.spec.tolerations[*index].is_wildcard()
            && case.written.binary_search_by_key(index, |written| written.index).is_ok()
    };
    let (mut findings, mut reported) = (Vec::new(), BTreeSet::new());
    // By name, so that the order of pools that share a taint does not decide whose mode and exemptions apply.
    let mut named: Vec<_> = opened.iter().filter(|own| !own.pool.is_template()).collect();
    named.sort_by_key(|own| (&own.pool.name, own.pool.is_member()));
    for Opened { pool, by } in named {
        let Some(index) = by.iter().copied().find(is_at_fault) else { continue };
        if pool.allows(&case.applicant.candidate) != Answer::Yes || !reported.insert(index) {
            continue;
        }
        let pools = slice::from_ref(pool);
        let problem = format!(
            "tolerates {}, but nothing keeps this pod there, so it may run on any other node.",
            the_pools(pools)
        );
        let fix =
            format!("Add the label {POOL_LABEL}: {}, or select nodes with {}.", pool.name, listed(&pool.requirements));
        let finding =
            Finding::of_pools(Rule::MissingAffinity, pools, Tie::Toleration, toleration_path(index), problem, fix);
        findings.push(finding.caused_by(Some(Cause::Toleration(index))));
    }
    findings
}
