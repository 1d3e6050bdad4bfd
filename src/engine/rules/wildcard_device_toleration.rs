//! Restricts `tolerations[*]` of each request in a ResourceClaim or ResourceClaimTemplate.

use super::{Check, Definition, Rule};
use crate::engine::Finding;
use crate::engine::case::{Case, Written};
use crate::policy::Severity;

pub(super) static DEFINITION: Definition = Definition {
    id: "wildcard-device-toleration",
    default: Severity::Deny,
    summary: "A device toleration with `Exists` and no key",
    help: "Devices have taints too, by which drivers and administrators take them out of use. A ResourceClaim or ResourceClaimTemplate that tolerates them all can be given such a device. List the keys that it needs. Their spelling is checked against `knownDeviceTaints`.",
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
