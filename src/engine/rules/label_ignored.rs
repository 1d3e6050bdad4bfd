//! Restricts the label `taintgate.dev/pool`.

use std::slice;

use super::{Check, Definition, Rule, pool_access, the_pools};
use crate::engine::case::{Case, pool_label_path};
use crate::engine::finding::Tie;
use crate::engine::{Finding, Reason};
use crate::policy::Severity;

pub(super) static DEFINITION: Definition = Definition {
    id: "label-ignored",
    default: Severity::Warn,
    summary: "The label `taintgate.dev/pool` names a pool that is not applied, and nothing else says so",
    why: "The pod runs somewhere other than it asked.",
    example: "a pod that names a reserved pool under an exemption from `pool-access`, which silences the denial and injects nothing",
    fix: "Add it to the pool's `allow`, or remove the label.",
    details: &[
        "It also fires when the pool yields because its tolerations and others' would open a reserved pool.",
        "The webhook and `check` also report the label on a workload whose pod template lacks it.",
    ],
    spares_node_agents: false,
    checks: &[Check::WholePod(check)],
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let Some((pool, reason)) = case.selection.named(case.pod) else { return Vec::new() };
    let why = match reason {
        Reason::WouldOpenReservedPool => "with its other pools' tolerations it would open a reserved pool",
        Reason::NamedByLabel | Reason::SelectedByWorkloads | Reason::Outranked => return Vec::new(),
        _ if pool_access::reports_label(case, pool) => return Vec::new(),
        Reason::NotAllowed => "the pool's allow list does not include it",
        Reason::Confined => "its own pool has confine set",
    };
    let pools = slice::from_ref(pool);
    let instead = match case.selection.required() {
        Some(own) => format!("it is kept on {}", the_pools(slice::from_ref(own))),
        None => "it gets none of that pool's placement".to_owned(),
    };
    let problem = format!("has no effect: this pod asks for {}, but {why}, so {instead}.", the_pools(pools));
    let fix = "Remove the label, or have an administrator open the pool to this workload.";
    vec![Finding::of_pools(Rule::LabelIgnored, pools, Tie::Label, pool_label_path(), problem, fix)]
}
