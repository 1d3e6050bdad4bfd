use super::{Check, Rule, the_pools};
use crate::engine::Finding;
use crate::field_path::FieldPath;
use crate::policy::{Policy, Severity};
use crate::model::Node;
use crate::text::listed;

pub static RULE: Rule = Rule {
    id: "node-missing-label",
    default: Severity::Warn,
    summary: "A node has a pool's taints but not its labels",
    help: "The pool's own pods cannot select it and all others are repelled, so it stands idle. Only `audit` reports this.",
    checks: &[Check::Node(check)],
};

fn check(policy: &Policy, node: &Node) -> Option<Finding> {
    let tainted = policy.pools_tainting(node);
    // Pools may share their taints. The node needs the labels of only one.
    let pool = tainted
        .first()
        .filter(|_| !tainted.iter().any(|pool| pool.requirements.is_empty() || pool.has_labelled(node)))?;
    let missing = pool.requirements.iter().filter(|requirement| !requirement.matches(&node.labels));
    let problem = format!(
        "lacks {} although the node has the taints of {}, so that pool's pods do not select it.",
        listed(missing),
        the_pools(&[pool])
    );
    Some(Finding::new(FieldPath::of(&["metadata", "labels"]), problem, "Add the labels, or remove the taints."))
}
