//! Restricts `spec.nodeSelector`, the required node affinity and `spec.nodeName`.

use std::slice;

use super::{Check, Definition, Rule, the_pools};
use crate::engine::case::Case;
use crate::engine::finding::Tie;
use crate::engine::patch::node_affinity_path;
use crate::engine::{Finding, NodeSearch};
use crate::field_path::FieldPath;
use crate::model::HOSTNAME;
use crate::model::{NodeAffinity, NodeConstraints, Operator, Requirement, Term};
use crate::policy::{Answer, Gap, POOL_LABEL, Pool, Severity};
use crate::text::listed;

pub(super) static DEFINITION: Definition = Definition {
    id: "placement-conflict",
    default: Severity::Deny,
    summary: "The selector, affinity or `nodeName` of a pod contradicts its `required` pool",
    why: "No node could ever match both, so the pod would stay Pending, or its kubelet would reject it.",
    example: "`nodeSelector: {capacity: on-demand}` on a pod of the pool whose nodes have `capacity: spot`",
    fix: "Remove the constraint, or take the pod out of the pool.",
    details: &["Naming nodes outside the pool, by `nodeName`, hostname or `matchFields`, is such a conflict."],
    spares_node_agents: false,
    checks: &[Check::Fields(check)],
};

/// A pod that names more nodes than this is not pinned.
const MAX_NAMED_NODES: usize = 16;

fn check(case: &Case<'_>) -> Vec<Finding> {
    let Some(pool) = case.selection.required() else { return Vec::new() };
    // A DaemonSet's pods get no affinity.
    if case.applicant.is_daemon() {
        return Vec::new();
    }
    let Some((path, tie)) = by_labels(case, pool).or_else(|| by_named_nodes(case, pool)) else { return Vec::new() };
    let pools = slice::from_ref(pool);
    let problem = format!(
        "contradicts {}, whose nodes have {}, so this pod could never run.",
        the_pools(pools),
        listed(&pool.requirements)
    );
    let fix = "Remove the constraint, or take the pod out of the pool.";
    // The rest of the pod, or another patch, may give it a label that names another pool.
    let is_kept = pool.confines && !case.pod.metadata.labels.contains_key(POOL_LABEL);
    let may_be_elsewhere = case.applicant.candidate.is_partial && !is_kept;
    if may_be_elsewhere {
        case.applicant.inquiry.rely_on(Answer::Unknown(Gap::RestOfPod));
    }
    let is_uncertain =
        may_be_elsewhere || case.selection.doubt.is_some() || case.applicant.candidate.is_controller_guessed;
    vec![Finding::of_pools(Rule::PlacementConflict, pools, tie, path, problem, fix).only_warning_if(is_uncertain)]
}

fn by_labels(case: &Case<'_>, pool: &Pool) -> Option<(FieldPath, Tie)> {
    let selector = &case.pod.spec.node_selector;
    if case.constraints().is_silent_on(&pool.requirements) {
        return None;
    }
    if NodeConstraints::of_selector(selector).contradicts(&pool.requirements) {
        let broken =
            pool.requirements.iter().find(|wanted| selector.contains_key(&wanted.key) && !wanted.matches(selector))?;
        return Some((FieldPath::of(&["spec", "nodeSelector"]).key(broken.key.clone()), Tie::Selector));
    }
    let is_contradicted = case.constraints().contradicts(&pool.requirements);
    is_contradicted.then(|| (node_affinity_path().key(NodeAffinity::REQUIRED), Tie::Affinity))
}

/// Whether the pod names its nodes, and each of them exists and lies outside the pool.
fn by_named_nodes(case: &Case<'_>, pool: &Pool) -> Option<(FieldPath, Tie)> {
    let (spec, inquiry) = (&case.pod.spec, case.applicant.inquiry);
    let is_outside = |name: &str| inquiry.node(name).found().is_some_and(|node| !pool.has_labelled(&node));
    let are_hosts_outside = |hosts: &Requirement| {
        let nodes = inquiry.nodes(&NodeSearch { has_taints: &|_| true, has_labels: slice::from_ref(hosts) });
        nodes
            .is_some_and(|nodes| nodes.len() >= hosts.values.len() && !nodes.iter().any(|node| pool.has_labelled(node)))
    };
    if !spec.node_name.is_empty() {
        return is_outside(&spec.node_name).then(|| (FieldPath::of(&["spec", "nodeName"]), Tie::Node));
    }
    if spec.node_selector.get(HOSTNAME).is_some_and(|host| are_hosts_outside(&Requirement::equals(HOSTNAME, host))) {
        return Some((FieldPath::of(&["spec", "nodeSelector", HOSTNAME]), Tie::Node));
    }
    let names_hosts =
        |own: &&Requirement| own.key == HOSTNAME && own.operator == Operator::In && own.values.len() <= MAX_NAMED_NODES;
    let leads_outside = |term: &Term| {
        term.named_node().is_some_and(is_outside)
            || term.match_expressions.iter().find(names_hosts).is_some_and(are_hosts_outside)
    };
    let terms = spec.required_terms()?;
    let mut live = terms.iter().filter(|term| !term.is_empty()).peekable();
    let is_pinned_outside = terms.len() <= MAX_NAMED_NODES && live.peek().is_some() && live.all(leads_outside);
    is_pinned_outside.then(|| (node_affinity_path().key(NodeAffinity::REQUIRED), Tie::Node))
}
