//! Words and tests that several rules share.

use crate::engine::applicant::Form;
use crate::engine::case::Case;
use crate::model::Taint;
use crate::policy::{Policy, Pool, PoolTaint};
use crate::text::{listed, quoted};
use std::sync::Arc;

/// `the "gpu" pool`, or `the "a" and "b" pools`.
pub(super) fn the_pools(pools: &[Arc<Pool>]) -> String {
    let names = pools.iter().map(|pool| std::fmt::from_fn(|f| f.write_str(&quoted(&pool.name))));
    let is_one = pools.len() == 1 && !pools[0].is_template();
    format!("the {} pool{}", listed(names), if is_one { "" } else { "s" })
}

/// What a toleration that matches nothing was meant for.
pub(super) fn meant_for(case: &Case<'_>, pools: &[Arc<Pool>]) -> String {
    match (pools, case.applicant.form) {
        (_, Form::DeviceTolerations) => "the devices that it was meant for".to_owned(),
        ([], _) => "the nodes that it was meant for".to_owned(),
        _ => the_pools(pools),
    }
}

/// The first of the pools whose labels a node has and whose hard taints it lacks. Pools may share their labels, and the
/// node then needs the taints of only one.
pub(super) fn first_untainted<'p>(labelled: &'p [Arc<Pool>], taints: &[Taint]) -> Option<&'p Arc<Pool>> {
    let is_tainted = |pool: &Pool| pool.finds_hard_taints_in(taints);
    let tainted = || labelled.iter().filter(|pool| pool.has_hard_taints() && is_tainted(pool));
    labelled.iter().find(|pool| !is_tainted(pool) && !tainted().any(|other| other.requirements == pool.requirements))
}

/// The position of a taint that was meant to be this one.
pub(super) fn attempt_at(policy: &Policy, wanted: &PoolTaint, taints: &[Taint]) -> Option<usize> {
    let key = &wanted.taint.key;
    taints
        .iter()
        .position(|own| own.key == *key || policy.taints.correct(&own.key).is_some_and(|meant| meant.key == *key))
}
