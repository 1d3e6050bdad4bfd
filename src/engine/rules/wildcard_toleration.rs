//! Restricts `spec.tolerations[*]`.

use super::{Check, Definition, Rule};
use crate::engine::Finding;
use crate::engine::case::{Case, Written, debugging_fix};
use crate::policy::Severity;

pub(super) static DEFINITION: Definition = Definition {
    id: "wildcard-toleration",
    default: Severity::Deny,
    summary: "A toleration with `Exists` and no key",
    why: "It tolerates every taint, or every taint with its effect, so the pod can land on any node: GPU, control-plane or cordoned.",
    example: "`{operator: Exists}`",
    fix: "List the keys that the pod needs.",
    details: &[
        "DaemonSets pass: all of them or, once `nodeAgentNamespaces` is set, only those in these namespaces. These are the node agents.",
    ],
    spares_node_agents: true,
    checks: &[Check::Toleration(check)],
};

fn check(case: &Case<'_>, written: &Written<'_>) -> Option<Finding> {
    if !written.toleration.is_wildcard() {
        return None;
    }
    let consequence = match written.toleration.effect.as_str() {
        "" => "every taint and could run on any node, even a reserved or cordoned one",
        "NoSchedule" => "every NoSchedule taint and could run on any node, even a reserved or cordoned one",
        "NoExecute" => "every NoExecute taint and would not leave a node that fails or is being emptied",
        _ => "every PreferNoSchedule taint and would be placed on nodes that are to be avoided",
    };
    let fix = debugging_fix(case.applicant).unwrap_or_else(|| {
        let alternative = match (case.applicant.is_daemon(), case.applicant.candidate.is_controller_guessed) {
            (true, _) => ", or have an administrator add this namespace to nodeAgentNamespaces",
            (_, true) => ", unless these pods are a DaemonSet's",
            _ => "",
        };
        format!("Name the key of each taint that it needs{alternative}.")
    });
    Some(written.too_wide(Rule::WildcardToleration, format!("has no key, so this pod tolerates {consequence}."), fix))
}
