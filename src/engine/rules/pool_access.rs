use std::collections::BTreeMap;

use super::{Check, Rule, the_pools};
use crate::engine::case::{Case, pool_label_path, toleration_path};
use crate::engine::finding::Fact;
use crate::engine::patch::node_affinity_path;
use crate::engine::{Finding, Form, KnownNode, is_parked, pinned_node};
use crate::field_path::FieldPath;
use crate::policy::{ANY_VALUE, POOL_LABEL, Pool, Severity};
use crate::model::Node;
use crate::text::quoted;

pub static RULE: Rule = Rule {
    id: "pool-access",
    default: Severity::Deny,
    summary: "A pod reaches for a reserved pool that it is not allowed",
    help: "It names the pool in its label, tolerates all its hard taints, or is pinned to one of its nodes by `nodeName`, which skips the scheduler. A node that cannot be found counts as reserved. DaemonSets in `nodeAgentNamespaces` pass. The pods of any other DaemonSet are judged by their node, and its template only gets a warning. After a first refusal, its pods for reserved nodes are parked: stored, but Pending for good, so that the controller goes on to the other nodes. By default one parked pod stalls its rolling updates, so keep it off those nodes or list its namespace. `audit` also warns of pods that already run on such a pool.",
    checks: &[Check::WholePod(check), Check::Fields(check_bare_list), Check::Running(check_running)],
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    if !case.policy.has_reserved_pools || case.is_trusted_node_agent() {
        return Vec::new();
    }
    let by_node = by_node(case);
    let is_daemon = case.context.is_daemon();
    if is_daemon && case.context.form == Form::Pod {
        let is_kept_off = case.is_being_created && is_parked(case.pod, case.context);
        return by_node.into_iter().map(|finding| finding.only_warning_if(is_kept_off)).collect();
    }
    let mut findings = by_toleration(case);
    findings.extend(by_label(case));
    findings.extend(by_node);
    // Naming a pool, tolerating it and pinning to it are one mistake.
    for later in 1..findings.len() {
        let same_pool =
            |earlier: &&Finding| pool_ids(earlier).any(|id| pool_ids(&findings[later]).any(|other| other == id));
        if findings[later].cause.is_none()
            && let Some(earlier) = findings[..later].iter().position(|earlier| same_pool(&earlier))
        {
            findings[later].cause = Some(*findings[earlier].cause.get_or_insert(usize::MAX));
        }
    }
    findings.into_iter().map(|finding| finding.only_warning_if(is_daemon)).collect()
}

/// The pods behind a custom resource's list may have labels or an account that `allow` accepts.
fn check_bare_list(case: &Case<'_>) -> Vec<Finding> {
    let findings = if case.context.form == Form::Tolerations { by_toleration(case) } else { Vec::new() };
    findings.into_iter().map(|finding| finding.only_warning_if(true)).collect()
}

fn pool_ids(finding: &Finding) -> impl Iterator<Item = usize> {
    finding.facts.iter().filter_map(|fact| if let Fact::Pool(id, _) = fact { Some(*id) } else { None })
}

fn by_toleration(case: &Case<'_>) -> Vec<Finding> {
    let tolerations = &case.pod.spec.tolerations;
    let is_ours = |index: usize| {
        case.selection.applied().flat_map(|pool| &pool.taints).any(|taint| taint.toleration == tolerations[index])
    };
    let mut by_cause = BTreeMap::<usize, Vec<&Pool>>::new();
    for (pool, openers) in case.opened_pools().iter().filter(|(pool, _)| !pool.allows(&case.candidate)) {
        if let Some(cause) = openers.iter().max_by_key(|index| (!is_ours(**index), tolerations[**index].is_wildcard()))
        {
            by_cause.entry(*cause).or_default().push(pool);
        }
    }
    let finding = |(cause, pools): (usize, Vec<&Pool>)| {
        let resource = &tolerations[cause].key;
        let remedy = if case.pod.spec.resources().any(|named| named.name == *resource) {
            format!("Remove it and the request for {}", quoted(resource))
        } else {
            "Remove it".to_owned()
        };
        let is_wildcard = tolerations[cause].is_wildcard();
        let (action, remedy) = if is_wildcard {
            ("has no key, so it also tolerates", "Name the keys that it needs")
        } else {
            ("tolerates", &*remedy)
        };
        // Each value of an any-value taint opens other nodes, so adding one is new access.
        let any_value = pools.iter().flat_map(|pool| pool.hard_taints()).filter(|taint| taint.taint.value == ANY_VALUE);
        let values =
            any_value.flat_map(|taint| tolerations.iter().filter(|toleration| taint.is_reached_by(toleration)));
        let facts = values.map(|toleration| Fact::Text(toleration.to_string()));
        refusal(case, toleration_path(cause), action, &pools, remedy, "toleration").caused_by(Some(cause)).about(facts)
    };
    by_cause.into_iter().map(finding).collect()
}

fn by_label(case: &Case<'_>) -> Option<Finding> {
    let name = case.pod.metadata.labels.get(POOL_LABEL)?;
    let pool = case.selection.refused().find(|pool| pool.name == *name)?;
    Some(refusal(case, pool_label_path(), "asks for", &[pool], "Remove the label", "label"))
}

fn by_node(case: &Case<'_>) -> Option<Finding> {
    let name = quoted(pinned_node(case.pod, case.context)?);
    let skips_scheduler = !case.pod.spec.node_name.is_empty();
    let path = if skips_scheduler { FieldPath::of(&["spec", "nodeName"]) } else { node_affinity_path() };
    let remedy = if case.context.is_daemon() { "Keep this DaemonSet off those nodes" } else { "Choose another node" };
    if let KnownNode::Found(node) = case.context.node {
        let pools = closed_pools_of(case, node);
        return (!pools.is_empty())
            .then(|| refusal(case, path, &format!("pins this pod to the node {name} of"), &pools, remedy, "node"));
    }
    // The scheduler still keeps a DaemonSet's pod off any pool that it does not tolerate.
    let reachable: Vec<&Pool> = if skips_scheduler {
        case.policy.pools.iter().collect()
    } else {
        case.opened_pools().iter().map(|(pool, _)| *pool).collect()
    };
    let pools: Vec<_> = reachable.into_iter().filter(|pool| !pool.allows(&case.candidate)).collect();
    let is_unknown = matches!(case.context.node, KnownNode::Unknown);
    let (status, remedy) = if is_unknown {
        ("could not be looked up", "Add that Node to the input to have this judged")
    } else {
        ("cannot be found", "Name an existing node")
    };
    let action = format!("pins this pod to the node {name}, which {status} and so may belong to");
    (!pools.is_empty()).then(|| refusal(case, path, &action, &pools, remedy, "node").only_warning_if(is_unknown))
}

fn check_running(case: &Case<'_>) -> Option<Finding> {
    let KnownNode::Found(node) = case.context.node else { return None };
    let pools = closed_pools_of(case, node);
    let finding = || refusal(case, FieldPath::default(), "Its pods run on", &pools, "Move them", "node");
    (!pools.is_empty() && !case.is_trusted_node_agent()).then(finding)
}

/// The node's reserved pools, unless the pod is allowed them all.
fn closed_pools_of<'a>(case: &Case<'a>, node: &Node) -> Vec<&'a Pool> {
    case.policy.pools_tainting(node).into_iter().filter(|pool| !pool.allows(&case.candidate)).collect()
}

fn refusal(
    case: &Case<'_>,
    path: FieldPath,
    action: &str,
    pools: &[&Pool],
    remedy: &str,
    route: &'static str,
) -> Finding {
    let are = if pools.len() == 1 { "is" } else { "are" };
    let consequence = if case.context.is_daemon() {
        " It runs on all other nodes. Its pods for these stay Pending, which by default stalls its rolling updates."
    } else {
        ""
    };
    let problem = format!(
        "{action} {}, which {are} reserved and not open to this workload in the namespace {}.{consequence}",
        the_pools(pools),
        quoted(case.context.namespace)
    );
    let grant = if case.context.is_daemon() {
        "the namespace to nodeAgentNamespaces"
    } else {
        "this workload to the pool's allow list"
    };
    let fix = case.debugging_fix().unwrap_or_else(|| format!("{remedy}, or have an administrator add {grant}."));
    Finding::new(path, problem, fix).about(pools.iter().map(|pool| Fact::Pool(pool.id, route)))
}
