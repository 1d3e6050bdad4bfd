//! Only `audit` holds every node and pod, so it finds this fault itself and hands it over as an observation.

use super::Definition;
use crate::policy::Severity;

pub(super) static DEFINITION: Definition = Definition {
    id: "pool-capacity",
    default: Severity::Deny,
    summary: "The workloads sent to a pool fit one at a time, but not all their replicas",
    why: "Some replicas would stay Pending after their next restart.",
    example: "ten replicas of 2 CPUs, sent to a pool with 16",
    fix: "Add nodes, or send fewer workloads there.",
    details: &[
        "It only warns if the pool can grow, or if the fit is so tight that the scheduler's order decides.",
        "Only `audit` reports this.",
    ],
    spares_node_agents: false,
    checks: &[],
};
