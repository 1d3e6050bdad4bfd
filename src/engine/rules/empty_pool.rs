use super::{Check, Rule};
use crate::engine::Finding;
use crate::field_path::FieldPath;
use crate::policy::{Pool, Severity};
use crate::model::Node;
use crate::text::listed;

pub static RULE: Rule = Rule {
    id: "empty-pool",
    default: Severity::Warn,
    summary: "No node belongs to a pool",
    help: "Pods that require the pool stay Pending. A Karpenter NodePool that would make such nodes counts as one. Only `audit` reports this.",
    checks: &[Check::Pool(check)],
};

fn check(pool: &Pool, nodes: &[&Node]) -> Option<Finding> {
    if nodes.iter().any(|node| pool.claims(node)) {
        return None;
    }
    let marks = if pool.requirements.is_empty() { listed(&pool.taints) } else { listed(&pool.requirements) };
    let consequence = if pool.is_required() { "its pods would stay Pending" } else { "it has no effect" };
    Some(Finding::new(
        FieldPath::default(),
        format!("No node has {marks}, so {consequence}."),
        "Add nodes, or correct the pool. This is expected of one that is scaled to zero.",
    ))
}
