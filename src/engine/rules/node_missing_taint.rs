//! Compares a node's `spec.taints` with its `metadata.labels`.

use std::slice;

use super::{Check, Definition, Rule, attempt_at, first_untainted, the_pools};
use crate::engine::Finding;
use crate::engine::finding::{Cause, Tie};
use crate::field_path::FieldPath;
use crate::model::Node;
use crate::policy::{Policy, Severity};
use crate::text::{listed, printable};

pub(super) static DEFINITION: Definition = Definition {
    id: "node-missing-taint",
    default: Severity::Warn,
    summary: "A node has a pool's labels but not its taints",
    why: "Any pod can land on it.",
    example: "a node with the label `gpu=true` and no taint",
    fix: "Add the taint, or remove the labels.",
    details: &["Only `audit` reports this."],
    spares_node_agents: false,
    checks: &[Check::Node(check)],
};

fn check(policy: &Policy, node: &Node) -> Option<Finding> {
    let labelled = policy.pools_labelling(node);
    let pool = first_untainted(&labelled, &node.taints)?;
    let (missing, pools): (Vec<_>, _) =
        (pool.hard_taints().filter(|taint| !taint.is_on(node)).collect(), slice::from_ref(pool));
    let problem = format!(
        "lacks {} although the node has the labels of {}, so other pods can land on it.",
        listed(&missing),
        the_pools(pools)
    );
    // A taint that tried and missed is the mistake, and another rule may say how.
    let attempt = attempt_at(policy, missing[0], &node.taints);
    let fix = match attempt {
        Some(position) => {
            format!("Correct its taint {}, or its labels.", printable(&node.taints[position].to_string()))
        }
        None => "Add the taint, or remove the labels.".to_owned(),
    };
    let finding =
        Finding::of_pools(Rule::NodeMissingTaint, pools, Tie::Node, FieldPath::of(&["spec", "taints"]), problem, fix);
    Some(finding.caused_by(attempt.map(Cause::Taint)))
}
