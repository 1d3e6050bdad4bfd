//! Only `audit` holds every node and pod, so it finds this fault itself and hands it over as an observation.

use super::Definition;
use crate::policy::Severity;

pub(super) static DEFINITION: Definition = Definition {
    id: "no-eligible-node",
    default: Severity::Deny,
    summary: "A workload runs today, and once injected its pod would fit no node",
    why: "No node that exists or can be made has what both the pool and the pod ask for, so the workload would be down after its next restart.",
    example: "an arm64 Deployment that the policy sends to a pool of amd64 nodes",
    fix: "Give the pool such nodes, or keep the workload out of it.",
    details: &["Only `audit` reports this."],
    spares_node_agents: false,
    checks: &[],
};
