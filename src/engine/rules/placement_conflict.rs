use super::{Check, Rule, the_pools};
use crate::engine::case::Case;
use crate::engine::finding::Fact;
use crate::engine::patch::node_affinity_path;
use crate::engine::{Finding, KnownNode};
use crate::field_path::FieldPath;
use crate::policy::{Pool, Severity};
use crate::model::NodeAffinity;
use crate::text::listed;

pub static RULE: Rule = Rule {
    id: "placement-conflict",
    default: Severity::Deny,
    summary: "The selector, affinity or `nodeName` of a pod contradicts its `required` pool",
    help: "No node could ever match both, so the pod would stay Pending, or its kubelet would reject it. Remove the constraint, or take the pod out of the pool.",
    checks: &[Check::Fields(check)],
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let Some(pool) = case.selection.required().filter(|_| !case.context.is_daemon()) else { return Vec::new() };
    let finding = |(path, source)| {
        let problem = format!(
            "contradicts {}, whose nodes have {}, so this pod could never run.",
            the_pools(&[pool]),
            listed(&pool.requirements)
        );
        Finding::new(path, problem, "Remove the constraint, or take the pod out of the pool.")
            .about([Fact::Pool(pool.id, source)])
    };
    conflicting_field(case, pool).map(finding).into_iter().collect()
}

fn conflicting_field(case: &Case<'_>, pool: &Pool) -> Option<(FieldPath, &'static str)> {
    let (spec, constraints) = (&case.pod.spec, case.constraints());
    let may_conflict = !constraints.is_silent_on(&pool.requirements);
    if may_conflict && constraints.without_affinity().contradicts(&pool.requirements) {
        let broken = pool
            .requirements
            .iter()
            .find(|wanted| spec.node_selector.contains_key(&wanted.key) && !wanted.matches(&spec.node_selector))?;
        return Some((FieldPath::of(&["spec", "nodeSelector"]).key(broken.key.clone()), "selector"));
    }
    if may_conflict && constraints.contradicts(&pool.requirements) {
        return Some((node_affinity_path().key(NodeAffinity::REQUIRED), "affinity"));
    }
    let is_outside = matches!(case.context.node, KnownNode::Found(node) if !pool.has_labelled(node));
    is_outside.then(|| (FieldPath::of(&["spec", "nodeName"]), "node"))
}
