//! A DaemonSet's template. Its controller makes a pod for every node that the template admits, so it is judged by those.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use super::{Refusal, by_label, by_toleration, closed_among};
use crate::engine::case::{Case, toleration_path};
use crate::engine::finding::{Cause, Tie};
use crate::engine::{Finding, access};
use crate::field_path::FieldPath;
use crate::model::{NodeAffinity, Operator, Requirement};
use crate::policy::{Answer, Opened, Pool, each};
use crate::text::quoted;

/// An affinity with more values than this is no advice.
const MAX_ADVISED_VALUES: usize = 60;

pub(super) fn check(case: &Case<'_>) -> Vec<Finding> {
    let mut findings = on_known_nodes(case);
    if case.applicant.is_trusted_node_agent() != Answer::No {
        findings = findings.into_iter().map(|finding| finding.only_warning_if(true)).collect();
    }
    // It may yet meet such nodes, unless its own affinity rules them out.
    let can_meet = |pool: &Arc<Pool>| !case.constraints().contradicts(&own_or_any_labels(pool));
    let warnings = by_toleration(case).into_iter().chain(by_label(case));
    let warnings = warnings.filter(|finding| finding.pools.iter().any(can_meet));
    findings.extend(warnings.map(|finding| finding.only_warning_if(true)));
    findings
}

/// A template's labels hold `$(each)`, so of its members only the keys are known.
fn own_or_any_labels(pool: &Pool) -> Vec<Requirement> {
    if pool.is_template() { each::for_any_value(&pool.requirements) } else { pool.requirements.clone() }
}

fn on_known_nodes(case: &Case<'_>) -> Vec<Finding> {
    let (applicant, spec) = (case.applicant, &case.pod.spec);
    let partly = case.policy.pools_partly_opened_by(&spec.tolerations);
    let mut tolerated: Vec<&Opened> = case.opened_pools().iter().chain(&partly).collect();
    tolerated.retain(|opened| opened.pool.allows(&applicant.candidate) != Answer::Yes);
    let Some(first) = tolerated.first() else { return Vec::new() };

    // Each closed pool that it would reach, with one place that shows it.
    let mut reached = BTreeMap::new();
    let nodes = access::tainted_nodes_open_to(applicant, spec, &[]).unwrap_or_default();
    for (pool, node) in access::closed_pools_among(applicant, &nodes) {
        reached.insert(pool.id.clone(), (pool, format!("the node {}", quoted(&node.name))));
    }
    for maker in applicant.inquiry.node_pools().unwrap_or_default().into_iter().filter(|maker| maker.can_run(spec)) {
        let sample = maker.sample_node();
        // Its fixed labels are not all that its nodes have, and the others may show a shared taint to be another pool's.
        let is_possible = |pool: &Arc<Pool>| maker.can_make(&pool.requirements);
        let mut pools = case.policy.pools_of(&sample);
        if pools.iter().any(is_possible) {
            pools.retain(|pool| maker.is_selected_by(spec, &pool.requirements));
        }
        for (pool, _) in closed_among(applicant, pools) {
            reached
                .entry(pool.id.clone())
                .or_insert((pool, format!("the nodes of the NodePool {}", quoted(&maker.name))));
        }
    }
    let Some((_, place)) = reached.values().next() else { return Vec::new() };

    // The earliest toleration that opens any of them, so that the order of the pools does not move the finding.
    let ranks: BTreeSet<_> = reached.keys().map(|id| id.rank).collect();
    let openers = tolerated.iter().filter(|opened| ranks.contains(&opened.pool.id.rank)).flat_map(|opened| &opened.by);
    let opener = openers.min().copied().unwrap_or(first.by[0]);
    let path = if spec.node_name.is_empty() { toleration_path(opener) } else { FieldPath::of(&["spec", "nodeName"]) };
    let pools: Vec<_> = reached.values().map(|(pool, _)| pool.clone()).collect();
    let action = format!("would put a pod of this DaemonSet on {place} and any other of");
    let refusal = Refusal::new(path, Tie::Node, &action, &remedy(case, &pools));
    let findings = refusal.of(applicant, closed_among(applicant, pools));
    findings.into_iter().map(|finding| finding.caused_by(Some(Cause::Toleration(opener)))).collect()
}

fn remedy(case: &Case<'_>, pools: &[Arc<Pool>]) -> String {
    let advice = ruling_out(case, pools)
        .filter(|all| all.iter().map(|own| own.values.len().max(1)).sum::<usize>() <= MAX_ADVISED_VALUES);
    match (advice, case.pod.spec.required_terms()) {
        (None, _) => "Tolerate only the taints that it needs".to_owned(),
        (Some(requirements), Some(_)) => {
            format!(
                "To keep it off, add {} to the matchExpressions of each term of its required node affinity",
                json!(requirements)
            )
        }
        (Some(requirements), None) => {
            let required = json!({"nodeSelectorTerms": [{"matchExpressions": requirements}]});
            format!(
                "To keep it off, add affinity: {} to its template",
                json!({"nodeAffinity": {NodeAffinity::REQUIRED: required}})
            )
        }
    }
}

/// Requirements that no node of these pools meets, or `None` if one of them has no label to rule out.
fn ruling_out(case: &Case<'_>, pools: &[Arc<Pool>]) -> Option<Vec<Requirement>> {
    let mut by_key = BTreeMap::<(String, bool), Requirement>::new();
    for pool in pools {
        // A label such as the operating system is shared with ordinary nodes, so the pool's own comes first.
        let listing = pool.requirements.iter().filter(|own| matches!(own.operator, Operator::In | Operator::Exists));
        let is_general = |own: &&Requirement| own.key.starts_with("kubernetes.io/") || own.key.starts_with("topology.");
        let own =
            listing.min_by_key(|own| (!pool.taints.iter().any(|taint| taint.taint.key == own.key), is_general(own)))?;
        let is_whole_key = own.operator == Operator::Exists || is_whole_family_closed(case, pool, &own.key);
        let operator = if is_whole_key { Operator::DoesNotExist } else { Operator::NotIn };
        let empty = || Requirement { key: own.key.clone(), operator, values: Vec::new() };
        let negated = by_key.entry((own.key.clone(), is_whole_key)).or_insert_with(empty);
        if !is_whole_key {
            negated.values.extend_from_slice(&own.values);
        }
    }
    Some(by_key.into_values().collect())
}

/// Whether every node with this label is closed to the DaemonSet, so that the advice can cover future members too.
fn is_whole_family_closed(case: &Case<'_>, pool: &Pool, key: &str) -> bool {
    let Some(family) = case.policy.families.iter().find(|family| family.template.id.rank == pool.id.rank) else {
        return false;
    };
    let candidate = &case.applicant.candidate;
    family.taken_out.is_empty()
        && family.template.requirements.iter().any(|own| own.key == key && each::is_in(own))
        && family.members_for(candidate).all(|member| member.allows(candidate) == Answer::No)
}
