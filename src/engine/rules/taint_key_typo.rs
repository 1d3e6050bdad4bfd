use super::{Check, Rule, nodes_tainted_with};
use crate::engine::Finding;
use crate::engine::case::{Case, KeyStatus, Written};
use crate::field_path::FieldPath;
use crate::policy::{Policy, Severity};
use crate::model::Taint;
use crate::text::quoted;

pub static RULE: Rule = Rule {
    id: "taint-key-typo",
    default: Severity::Deny,
    summary: "An unknown key that is a misspelling of a known one",
    help: "Kubernetes accepts any well-formed key, so a misspelt toleration leaves its pod Pending and a misspelt taint keeps the wrong pods off. Known keys are those of the policy, a built-in catalog, and the extended resources that the pod names. Siblings such as `team-a` and `team-b`, `pool-1` and `pool-2`, or `gpu` and `tpu` are not typos. If the key is real, add it to `knownTaints`. On a node it is denied only in an update made by kubectl: kubelets and controllers get a warning, because refusing them would leave the node untainted.",
    checks: &[Check::Toleration(check_toleration), Check::Taint(check_taint)],
};

fn check_toleration(case: &Case<'_>, written: &Written<'_>) -> Option<Finding> {
    let KeyStatus::TypoOf(suggestion) = &written.key else { return None };
    let problem = format!(
        "{} matches no taint, so this pod would stay off {}.",
        quoted(&written.toleration.key),
        nodes_tainted_with(case.policy, &suggestion.key)
    );
    Some(Finding::misspelt(written.path().key("key"), problem, suggestion.clone()))
}

fn check_taint(policy: &Policy, index: usize, taint: &Taint) -> Option<Finding> {
    let suggestion = policy.taints.correct(&taint.key)?;
    let problem = format!(
        "{} is not a known taint, so pods that tolerate {} would not tolerate this node.",
        quoted(&taint.key),
        quoted(&suggestion.key)
    );
    Some(Finding::misspelt(FieldPath::default().index(index).key("key"), problem, suggestion))
}
