//! Restricts `spec.tolerations[*].key`, and the `key` of each taint of a node or NodePool.

use std::sync::Arc;

use super::{Check, Definition, NodeTaint, Rule, meant_for};
use crate::engine::Finding;
use crate::engine::case::{Case, KeyStatus, Written};
use crate::engine::finding::Fact;
use crate::model::Toleration;
use crate::policy::spelling::Suggestion;
use crate::policy::{Policy, Pool, Severity, catalog};
use crate::text::quoted;

pub(super) static DEFINITION: Definition = Definition {
    id: "taint-key-typo",
    default: Severity::Deny,
    summary: "An unknown key that is a misspelling of a known one",
    why: "Kubernetes accepts any well-formed key. A misspelt toleration leaves its pod Pending, and a misspelt taint keeps the wrong pods off.",
    example: "`{key: gpuu}`, where the taint is `gpu`",
    fix: "Correct it, by hand or with `check --fix`. If the key is real, add it to `knownTaints`.",
    details: &[
        "Known keys are those of the policy, a built-in catalog, and the extended resources that the pod names.",
        "Siblings such as `team-a` and `team-b`, `pool-1` and `pool-2`, or `gpu` and `tpu` are not typos.",
        "A known name under a neighbouring domain, such as `node.k8s.io/not-ready`, only warns.",
        "On a node it is denied only in an update made by kubectl. Kubelets and controllers get a warning, because refusing them would leave the node untainted.",
    ],
    spares_node_agents: false,
    checks: &[Check::Spelling(check_toleration), Check::Taint(check_taint)],
};

/// A toleration of a taint that more pools than this share is meant for none of them in particular.
const MAX_NAMED_POOLS: usize = 3;

fn check_toleration(case: &Case<'_>, written: &Written<'_>) -> Option<Finding> {
    let (suggestion, is_guess) = match &written.key {
        KeyStatus::TypoOf(suggestion) => (suggestion.clone(), false),
        KeyStatus::NextTo(key) => (Suggestion { key: key.clone(), is_unambiguous: false }, true),
        KeyStatus::Known | KeyStatus::Unknown => return None,
    };
    let pools = pools_meant(case, &Toleration { key: suggestion.key.as_str().into(), ..written.toleration.clone() });
    let (key, subject) = (quoted(&written.toleration.key), case.subject());
    let problem = format!("{key} matches no taint, so {subject} would stay off {}.", meant_for(case, &pools));
    // A well-known key is misspelt whatever mode the pools that use it are in.
    let about = if catalog::find(&suggestion.key).is_some() { &[][..] } else { &pools };
    Some(
        written
            .miswritten(Rule::TaintKeyTypo, "key", problem, "")
            .about(about)
            .suggesting(suggestion)
            .only_warning_if(is_guess),
    )
}

/// The pools whose taint the corrected toleration would match or, if its value is off too, the only pool with the key.
fn pools_meant(case: &Case<'_>, corrected: &Toleration) -> Vec<Arc<Pool>> {
    let Some(key) = case.taints.get(&corrected.key) else { return Vec::new() };
    let mut declared: Vec<_> = key.with_value_of(corrected).take(2 * MAX_NAMED_POOLS + 1).collect();
    if declared.is_empty() && key.all.len() == 1 {
        declared.push(&key.all[0]);
    }
    let mut pools: Vec<_> = declared.into_iter().filter_map(|declared| declared.pool.clone()).collect();
    pools.retain(|pool| !pool.is_template());
    pools.extend(case.policy.members_tolerated_by(corrected));
    pools.dedup_by(|a, b| a.id == b.id);
    if pools.len() > MAX_NAMED_POOLS { Vec::new() } else { pools }
}

fn check_taint(policy: &Policy, NodeTaint { taint, path, cause }: &NodeTaint<'_>) -> Option<Finding> {
    if policy.taints.knows(&taint.key) {
        return None;
    }
    let neighbour = || {
        Some(Suggestion { key: policy.taints.in_neighbouring_domain(&taint.key)?.to_owned(), is_unambiguous: false })
    };
    let (suggestion, is_guess) =
        policy.taints.correct(&taint.key).map(|typo| (typo, false)).or_else(|| Some((neighbour()?, true)))?;
    let problem = format!(
        "{} is not a known taint, so pods that tolerate {} would not tolerate this node.",
        quoted(&taint.key),
        quoted(&suggestion.key)
    );
    let finding = Finding::new(Rule::TaintKeyTypo, Fact::Text(taint.key.clone()), path.clone().key("key"), problem, "");
    Some(finding.suggesting(suggestion).caused_by(Some(*cause)).only_warning_if(is_guess))
}
