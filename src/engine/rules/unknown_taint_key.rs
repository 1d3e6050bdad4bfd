//! Restricts `spec.tolerations[*].key`.

use super::{Check, Definition, Rule};
use crate::engine::Finding;
use crate::engine::applicant::Form;
use crate::engine::case::{Case, KeyStatus, Written};
use crate::policy::Severity;
use crate::text::quoted;

pub(super) static DEFINITION: Definition = Definition {
    id: "unknown-taint-key",
    default: Severity::Warn,
    summary: "A toleration key that is neither known nor a typo",
    why: "The toleration does nothing, or the policy has yet to hear of the taint.",
    example: "`{key: legacy}`, left from a pool that is gone",
    fix: "Remove it, or add the taint to `knownTaints`.",
    details: &["It is silent while the policy declares no taint."],
    spares_node_agents: false,
    checks: &[Check::Spelling(check)],
};

fn check(case: &Case<'_>, written: &Written<'_>) -> Option<Finding> {
    if !matches!(written.key, KeyStatus::Unknown) || case.taints.is_empty() {
        return None;
    }
    let problem = format!(
        "{} is not a taint that the policy knows, so this toleration may do nothing.",
        quoted(&written.toleration.key)
    );
    let list = if case.applicant.form == Form::DeviceTolerations { "knownDeviceTaints" } else { "knownTaints" };
    Some(written.miswritten(Rule::UnknownTaintKey, "key", problem, format!("Remove it, or add the taint to {list}.")))
}
