use super::{Check, Rule, the_pools};
use crate::engine::Finding;
use crate::engine::case::Case;
use crate::field_path::FieldPath;
use crate::policy::{Pool, Severity};
use crate::model::Node;
use crate::text::listed;

pub static RULE: Rule = Rule {
    id: "daemonset-misses-pool",
    default: Severity::Warn,
    summary: "A DaemonSet selects the nodes of a pool but does not tolerate them",
    help: "Those nodes run without the agent. Add the toleration to the template, or exclude the nodes with a selector if that is intended. Only `audit` reports this.",
    checks: &[Check::Coverage(check)],
};

fn check(case: &Case<'_>, members: &[Vec<&Node>]) -> Option<Finding> {
    let spec = &case.pod.spec;
    let misses = |pool: &&Pool| {
        pool.taints_blocking(spec).next().is_some()
            && members[pool.id].iter().any(|node| pool.has_tainted(node) && spec.selects(node))
    };
    let pools: Vec<_> = case.policy.pools.iter().filter(misses).collect();
    let taints = pools.iter().flat_map(|pool| pool.taints_blocking(spec));
    let problem = format!("does not cover {}, so this DaemonSet has no pod on {}.", listed(taints), the_pools(&pools));
    (!pools.is_empty()).then(|| {
        Finding::new(
            FieldPath::of(&["spec", "tolerations"]),
            problem,
            "Add the tolerations, or exclude those nodes with a selector.",
        )
    })
}
