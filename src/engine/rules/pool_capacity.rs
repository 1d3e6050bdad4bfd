//! Only `audit` holds every node and pod, so it finds this fault itself and hands it over as an observation.

use super::Definition;
use crate::policy::Severity;

pub(super) static DEFINITION: Definition = Definition {
    id: "pool-capacity",
    default: Severity::Deny,
    summary: "The workloads sent to a pool fit one at a time, but not all their replicas",
    help: "Some replicas would stay Pending after their next restart. Add nodes, or send fewer workloads there. It only warns if the pool can grow, or if the fit is so tight that the scheduler's order decides. Only `audit` reports this.",
    spares_node_agents: false,
    checks: &[],
};
