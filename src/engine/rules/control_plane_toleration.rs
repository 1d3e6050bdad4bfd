//! Restricts `spec.tolerations[*]`.

use super::{Check, Definition, Rule};
use crate::engine::Finding;
use crate::engine::case::{Case, Written};
use crate::policy::Severity;
use crate::policy::catalog::{self, Class};
use crate::text::quoted;

pub(super) static DEFINITION: Definition = Definition {
    id: "control-plane-toleration",
    default: Severity::Warn,
    summary: "A toleration of a control-plane taint",
    why: "The pod can run beside etcd and the API server, and compete with them.",
    example: "`{key: node-role.kubernetes.io/control-plane, operator: Exists}`",
    fix: "Remove it. To forbid it, reserve a pool for the taint: `pool-access` then decides.",
    details: &[],
    spares_node_agents: true,
    checks: &[Check::Toleration(check)],
};

fn check(case: &Case<'_>, written: &Written<'_>) -> Option<Finding> {
    let key = &written.toleration.key;
    let is_governed = || case.taints.get(key).is_some_and(|key| key.has_reserved_pool);
    if catalog::find(key)?.class != Class::ControlPlane || is_governed() {
        return None;
    }
    let problem = format!("tolerates {}, so this pod could run on the control plane and compete with it.", quoted(key));
    Some(written.too_wide(Rule::ControlPlaneToleration, problem, "Remove it, unless the pod must run there."))
}
