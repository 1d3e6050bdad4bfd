use super::{Check, Rule, the_pools};
use crate::engine::Finding;
use crate::field_path::FieldPath;
use crate::policy::{Policy, Severity};
use crate::model::Node;
use crate::text::listed;

pub static RULE: Rule = Rule {
    id: "node-missing-taint",
    default: Severity::Warn,
    summary: "A node has a pool's labels but not its taints",
    help: "Any pod can land on it. Only `audit` reports this.",
    checks: &[Check::Node(check)],
};

fn check(policy: &Policy, node: &Node) -> Option<Finding> {
    let labelled: Vec<_> =
        policy.pools.iter().filter(|pool| pool.hard_taints().next().is_some() && pool.has_labelled(node)).collect();
    // Pools may share their labels. The node needs the taints of only one.
    let pool = labelled.first().filter(|first| {
        !labelled.iter().any(|pool| pool.requirements == first.requirements && pool.has_tainted(node))
    })?;
    let is_misspelt =
        |key: &str| node.taints.iter().any(|own| policy.taints.correct(&own.key).is_some_and(|meant| meant.key == key));
    let missing: Vec<_> =
        pool.hard_taints().filter(|taint| !taint.is_on(node) && !is_misspelt(&taint.taint.key)).collect();
    let problem = format!(
        "lacks {} although the node has the labels of {}, so other pods can land on it.",
        listed(&missing),
        the_pools(&[pool])
    );
    (!missing.is_empty())
        .then(|| Finding::new(FieldPath::of(&["spec", "taints"]), problem, "Add the taint, or remove the labels."))
}
