//! Compares a Karpenter NodePool's labels and requirements with its `taints`.

use std::slice;
use std::sync::Arc;

use super::{Check, Definition, Rule, attempt_at, first_untainted, the_pools};
use crate::engine::Finding;
use crate::engine::finding::{Cause, Fact, Tie};
use crate::field_path::FieldPath;
use crate::model::Node;
use crate::policy::spelling::{Dictionary, Suggestion};
use crate::policy::{Policy, Pool, Severity};
use crate::scheduler::karpenter::NodePool;
use crate::text::{listed, quoted};

pub(super) static DEFINITION: Definition = Definition {
    id: "nodepool-mismatch",
    default: Severity::Warn,
    summary: "A Karpenter NodePool has a pool's labels and not its taints, or the reverse",
    why: "Its nodes would take pods that do not belong there, or stand idle.",
    example: "a NodePool with the label `tenant: payments` and no taint",
    fix: "Give it both the pool's labels and its taints, or neither.",
    details: &[
        "Unless the policy sets this rule's severity, it is denied when a reserved pool's nodes would have none of that pool's taints.",
    ],
    spares_node_agents: false,
    checks: &[Check::NodePool(check)],
};

fn check(policy: &Policy, maker: &NodePool) -> Vec<Finding> {
    let sample = maker.sample_node();
    let mut labelled = policy.pools.clone();
    labelled.extend(policy.pools_labelling(&sample).into_iter().filter(|pool| pool.is_member()));
    labelled.retain(|pool| has_labels(maker, pool));
    // A NodePool that leaves a label open makes the nodes of several pools, and each needs its taints.
    let mut findings = Vec::new();
    while let Some(pool) = first_untainted(&labelled, &maker.taints).cloned() {
        findings.push(lacks_taints(policy, maker, &pool, &sample));
        labelled.retain(|other| other.requirements != pool.requirements);
    }
    if findings.is_empty() {
        findings.extend(lacks_labels(maker, &policy.pools_tainting(&sample)));
    }
    findings
}

/// Any NodePool can make a node of any instance type, so one that is silent on a pool's labels is not meant for it.
fn has_labels(maker: &NodePool, pool: &Pool) -> bool {
    let is_meant =
        || pool.requirements.iter().all(|own| maker.names_label(&own.key)) || maker.always_makes(&pool.requirements);
    !pool.requirements.is_empty() && pool.has_hard_taints() && is_meant() && maker.can_make(&pool.requirements)
}

fn lacks_taints(policy: &Policy, maker: &NodePool, pool: &Arc<Pool>, sample: &Node) -> Finding {
    let (missing, pools): (Vec<_>, _) =
        (pool.hard_taints().filter(|own| !own.is_on(sample)).collect(), slice::from_ref(pool));
    let is_unguarded = pool.is_reserved() && missing.len() == pool.hard_taints().count();
    let consequence = if is_unguarded {
        "its nodes would be open to pods that the pool does not allow"
    } else {
        "other pods could land on its nodes"
    };
    let problem = format!(
        "lacks {} although this NodePool has the labels of {}, so {consequence}.",
        listed(&missing),
        the_pools(pools)
    );
    let path = FieldPath::of(&["spec", "template", "spec", "taints"]);
    let mut finding = Finding::of_pools(
        Rule::NodepoolMismatch,
        pools,
        Tie::Node,
        path,
        problem,
        "Add the taint, or remove the labels.",
    );
    // To lose the last taint is worse than to have lacked one.
    finding.facts.extend(missing.iter().map(|taint| Fact::Text(taint.to_string())));
    if is_unguarded {
        finding.default_severity = Severity::Deny;
    }
    let Some(index) = attempt_at(policy, missing[0], &maker.taints) else { return finding };
    let (written, wanted) = (&maker.taints[index], &missing[0].taint);
    if written.key == wanted.key
        && written.value != wanted.value
        && Dictionary::from_iter([wanted.value.as_str()]).suggest(&written.value).is_some()
    {
        finding.path = finding.path.index(index).key("value");
        finding.problem = format!(
            "{} is not the taint value of {}, whose labels this NodePool has, so {consequence}.",
            quoted(&written.value),
            the_pools(pools)
        );
        finding = finding.suggesting(Suggestion { key: wanted.value.clone(), is_unambiguous: true });
    }
    finding.caused_by(Some(Cause::Taint(index)))
}

/// Pools may share their taints. The NodePool needs the labels of only one.
fn lacks_labels(maker: &NodePool, tainted: &[Arc<Pool>]) -> Option<Finding> {
    if tainted.iter().any(|pool| pool.is_template() || maker.can_make(&pool.requirements)) {
        return None;
    }
    let pools = tainted.get(..1)?;
    let missing = pools[0].requirements.iter().filter(|wanted| !maker.can_make(slice::from_ref(wanted)));
    let problem = format!(
        "lacks {} although this NodePool has the taints of {}, so that pool's pods would not select its nodes.",
        listed(missing),
        the_pools(pools)
    );
    let path = FieldPath::of(&["spec", "template", "metadata", "labels"]);
    Some(Finding::of_pools(
        Rule::NodepoolMismatch,
        pools,
        Tie::Label,
        path,
        problem,
        "Add the labels, or remove the taints.",
    ))
}
