//! Restricts `tolerations[*]` of each request in a ResourceClaim or ResourceClaimTemplate.

use super::{Check, Definition, Rule};
use crate::engine::Finding;
use crate::engine::case::{Case, Written};
use crate::policy::Severity;

pub(super) static DEFINITION: Definition = Definition {
    id: "wildcard-device-toleration",
    default: Severity::Deny,
    summary: "A device toleration with `Exists` and no key",
    why: "Drivers and administrators taint devices to take them out of use. A claim that tolerates every taint can be given such a device.",
    example: "`{operator: Exists}` in a request of a ResourceClaim or ResourceClaimTemplate",
    fix: "List the keys that it needs. Their spelling is checked against `knownDeviceTaints`.",
    details: &[],
    spares_node_agents: false,
    checks: &[Check::DeviceToleration(check)],
};

fn check(_: &Case<'_>, written: &Written<'_>) -> Option<Finding> {
    if !written.toleration.is_wildcard() {
        return None;
    }
    let problem = "has no key, so this claim tolerates every device taint and could be given a device that is faulty or set aside.";
    Some(written.too_wide(
        Rule::WildcardDeviceToleration,
        problem.to_owned(),
        "Name the key of each taint that it needs.",
    ))
}
