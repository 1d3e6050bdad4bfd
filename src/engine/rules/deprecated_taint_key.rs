//! Restricts `spec.tolerations[*].key`.

use super::{Check, Definition, Rule};
use crate::engine::Finding;
use crate::engine::case::{Case, Written};
use crate::policy::Severity;
use crate::policy::catalog::{self, Class};
use crate::policy::spelling::Suggestion;
use crate::text::quoted;

pub(super) static DEFINITION: Definition = Definition {
    id: "deprecated-taint-key",
    default: Severity::Warn,
    summary: "A toleration of an obsolete key, without one of its successor",
    why: "Current nodes carry the successor, so the pod stays off them.",
    example: "`{key: node.alpha.kubernetes.io/notReady}`",
    fix: "Tolerate the new key too.",
    details: &["It is silent for a key that the policy declares."],
    spares_node_agents: false,
    checks: &[Check::Toleration(check)],
};

fn check(case: &Case<'_>, written: &Written<'_>) -> Option<Finding> {
    let key = &written.toleration.key;
    let entry = catalog::find(key)?;
    let successor = format!("{}{}", entry.successor?, &key[entry.key.len()..]);
    if case.tolerates_key(&successor) || case.taints.get(key).is_some() {
        return None;
    }
    // OpenShift still taints its control plane with the old key.
    let nodes = if entry.class == Class::ControlPlane { "most current control planes" } else { "current nodes" };
    let problem = format!("{} is obsolete, so this pod would stay off {nodes}.", quoted(key));
    let finding =
        written.miswritten(Rule::DeprecatedTaintKey, "key", problem, format!("Tolerate {} too.", quoted(&successor)));
    Some(Finding { suggestion: Some(Suggestion { key: successor, is_unambiguous: false }), ..finding })
}
