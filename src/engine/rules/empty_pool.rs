//! Compares a pool with the nodes that exist or can be made.

use std::sync::Arc;

use super::{Check, Definition, Rule};
use crate::engine::finding::Tie;
use crate::engine::inquiry::Inquiry;
use crate::engine::{Finding, NodeSearch};
use crate::field_path::FieldPath;
use crate::model::Taint;
use crate::policy::{Pool, Severity};
use crate::text::listed;

pub(super) static DEFINITION: Definition = Definition {
    id: "empty-pool",
    default: Severity::Warn,
    summary: "No node belongs to a pool",
    why: "Pods that require the pool stay Pending.",
    example: "a `nodeSelector` with a label that no node has",
    fix: "Add nodes, or correct the pool. If an autoscaler makes them, set `autoscaled: true`.",
    details: &["A Karpenter NodePool that can make such nodes counts as one.", "Only `audit` reports this."],
    spares_node_agents: false,
    checks: &[Check::Pool(check)],
};

fn check(inquiry: &Inquiry<'_>, pool: &Arc<Pool>) -> Option<Finding> {
    if pool.is_autoscaled || pool.is_template() {
        return None;
    }
    // A pool is known by its labels, or by its taints if it names no labels.
    let has_taints = |taints: &[Taint]| {
        !pool.requirements.is_empty() || pool.tolerations().all(|own| taints.iter().any(|taint| own.tolerates(taint)))
    };
    if !inquiry.nodes(&NodeSearch { has_taints: &has_taints, has_labels: &pool.requirements })?.is_empty() {
        return None;
    }
    let makers = inquiry.node_pools().unwrap_or_default();
    if makers.iter().any(|maker| has_taints(&maker.taints) && maker.can_make(&pool.requirements)) {
        return None;
    }
    let marks = if pool.requirements.is_empty() { listed(&pool.taints) } else { listed(&pool.requirements) };
    let consequence = if pool.is_required() { "its pods would stay Pending" } else { "it has no effect" };
    let problem = format!("No node has {marks}, so {consequence}.");
    let fix = "Add nodes, or correct the pool. If an autoscaler makes them, set autoscaled: true.";
    Some(Finding::of_pools(Rule::EmptyPool, std::slice::from_ref(pool), Tie::Node, FieldPath::default(), problem, fix))
}
