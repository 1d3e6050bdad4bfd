//! Restricts `spec.tolerations[*].value`, and the `value` of each taint of a node or NodePool.

use std::sync::Arc;

use super::{Check, Definition, NodeTaint, Rule, meant_for};
use crate::engine::Finding;
use crate::engine::case::{Case, Written};
use crate::engine::finding::Fact;
use crate::engine::speller::MAX_SPELLING_CHECKS;
use crate::model::Toleration;
use crate::policy::spelling::Suggestion;
use crate::policy::{Answer, Declared, DeclaredKey, Policy, Pool, Severity};
use crate::text::{listed, quoted};

pub(super) static DEFINITION: Definition = Definition {
    id: "taint-value-mismatch",
    default: Severity::Warn,
    summary: "The key is declared, but the value matches no declared taint",
    why: "The toleration matches nothing.",
    example: "`{key: gpu}`, where the taint is `gpu=true`. No value means the empty one, not any",
    fix: "Use the taint's value.",
    details: &[
        "On a node, or in a list of taints for future nodes, it fires only for a misspelling of a declared value.",
    ],
    spares_node_agents: false,
    checks: &[Check::Spelling(check), Check::Taint(check_taint)],
};

fn check(case: &Case<'_>, written: &Written<'_>) -> Option<Finding> {
    let toleration = written.toleration;
    let key = case.taints.get(&toleration.key).filter(|key| key.with_value_of(toleration).next().is_none())?;
    let usable = if written.index < MAX_SPELLING_CHECKS { usable_values(case, key) } else { Vec::new() };
    let suggestion = match usable.as_slice() {
        [] => None,
        [only] if key.values().nth(1).is_none() && toleration.is_equal() => key
            .spelling()
            .suggest(&toleration.value)
            .or(Some(Suggestion { key: (*only).to_owned(), is_unambiguous: false })),
        _ => key.spelling().suggest(&toleration.value).filter(|meant| usable.contains(&meant.key.as_str())),
    };
    let meant = suggestion.iter().flat_map(|meant| key.declaring(&meant.key));
    let mut pools: Vec<Arc<Pool>> = meant.filter_map(|declared| declared.pool.clone()).collect();
    pools.dedup_by(|a, b| a.id == b.id);
    let problem = format!(
        "{} matches no {} taint, so {} would stay off {}.",
        quoted(&toleration.value),
        quoted(&toleration.key),
        case.subject(),
        meant_for(case, &pools)
    );
    let fix = if usable.is_empty() {
        "Remove it, or correct the value.".to_owned()
    } else {
        format!("The values that it may use are {}.", listed(usable.iter().map(|value| quoted(value))))
    };
    let finding = written.miswritten(Rule::TaintValueMismatch, "value", problem, fix).about(&pools);
    Some(match suggestion {
        Some(suggestion) => finding.suggesting(suggestion),
        None => finding,
    })
}

/// Advice never points into a closed pool.
fn usable_values<'k>(case: &Case<'_>, key: &'k DeclaredKey) -> Vec<&'k str> {
    let is_usable = |declared: &Declared| {
        case.applicant.is_exempt_from_pools()
            || declared.pool.as_ref().is_none_or(|pool| pool.allows(&case.applicant.candidate) != Answer::No)
    };
    key.values().filter(|value| key.declaring(value).any(is_usable)).collect()
}

/// A taint's value may be new on purpose, so only a misspelling of a declared one is reported.
fn check_taint(policy: &Policy, NodeTaint { taint, path, cause }: &NodeTaint<'_>) -> Option<Finding> {
    let as_toleration = Toleration::exactly(taint);
    let key = policy.taints.get(&taint.key).filter(|key| key.with_value_of(&as_toleration).next().is_none())?;
    let suggestion = key.spelling().suggest(&taint.value)?;
    let problem = format!(
        "{} is not a declared value of {}, so pods that tolerate {} would not tolerate this node.",
        quoted(&taint.value),
        quoted(&taint.key),
        quoted(&suggestion.key)
    );
    let finding =
        Finding::new(Rule::TaintValueMismatch, Fact::Text(taint.to_string()), path.clone().key("value"), problem, "");
    Some(finding.suggesting(suggestion).caused_by(Some(*cause)))
}
