//! Compares a node's `metadata.labels` with its `spec.taints`.

use super::{Check, Definition, Rule, first_untainted, the_pools};
use crate::engine::Finding;
use crate::engine::finding::Tie;
use crate::field_path::FieldPath;
use crate::model::Node;
use crate::policy::{Policy, Severity};
use crate::text::listed;

pub(super) static DEFINITION: Definition = Definition {
    id: "node-missing-label",
    default: Severity::Warn,
    summary: "A node has a pool's taints but not its labels",
    why: "The pool's own pods cannot select it and all others are repelled, so it stands idle.",
    example: "a node with the taint `gpu=true:NoSchedule` and no label",
    fix: "Add the labels, or remove the taints.",
    details: &["Only `audit` reports this."],
    spares_node_agents: false,
    checks: &[Check::Node(check)],
};

fn check(policy: &Policy, node: &Node) -> Option<Finding> {
    // Pools may share their taints. The node needs the labels of only one.
    let owners = policy.pools_of(node);
    if owners.iter().any(|pool| pool.requirements.is_empty() || pool.has_labelled(node)) {
        return None;
    }
    let pools = owners.get(..1)?;
    // With another pool's labels and a wrong value in its taint, the node has one mistake, which `node-missing-taint` names.
    let labelled = policy.pools_labelling(node);
    let mut wanted = first_untainted(&labelled, &node.taints).into_iter().flat_map(|pool| pool.hard_taints());
    if wanted.any(|wanted| pools[0].hard_taints().any(|own| own.taint.key == wanted.taint.key)) {
        return None;
    }
    let missing = pools[0].requirements.iter().filter(|requirement| !requirement.matches(&node.labels));
    let problem = format!(
        "lacks {} although the node has the taints of {}, so that pool's pods do not select it.",
        listed(missing),
        the_pools(pools)
    );
    let (path, fix) = (FieldPath::of(&["metadata", "labels"]), "Add the labels, or remove the taints.");
    Some(Finding::of_pools(Rule::NodeMissingLabel, pools, Tie::Node, path, problem, fix))
}
