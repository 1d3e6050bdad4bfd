//! Which pool of the old policy is which pool of the new one.
//!
//! A family takes part as its template, and with each member that may fare differently from the rest. Pools are paired
//! by name, and those left over by their hard taints, which makes a rename one change and not two.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::Taint;
use crate::policy::{Family, Policy, Pool, each};

pub(super) enum Pair {
    Added(Arc<Pool>),
    Removed(Arc<Pool>),
    Kept { old: Arc<Pool>, new: Arc<Pool> },
}

/// In the new policy's order, and then the removed pools.
pub(super) fn pairs(old: &Policy, new: &Policy) -> Vec<Pair> {
    let (old_pools, new_pools) = (pools_of(old, new), pools_of(new, old));
    let mut unpaired: BTreeMap<_, _> = old_pools.iter().map(|pool| (pool.name.as_str(), pool)).collect();
    let namesakes: Vec<_> = new_pools.iter().map(|pool| unpaired.remove(pool.name.as_str())).collect();
    let mut by_taints = FxHashMap::<_, Vec<_>>::default();
    for pool in unpaired.values().rev().filter(|pool| pool.has_hard_taints()) {
        by_taints.entry(hard_taints(pool)).or_default().push(*pool);
    }

    let mut pairs = Vec::new();
    for (new, namesake) in new_pools.iter().zip(namesakes) {
        // Pools that share their taints are told apart by their labels.
        let renamed = || {
            let alike = by_taints.get_mut(&hard_taints(new))?;
            let same_labels = alike.iter().rposition(|old| old.requirements == new.requirements);
            let old = alike.remove(same_labels.or((alike.len() == 1).then_some(0))?);
            unpaired.remove(old.name.as_str())
        };
        pairs.push(match namesake.or_else(renamed) {
            Some(old) => Pair::Kept { old: old.clone(), new: new.clone() },
            None => Pair::Added(new.clone()),
        });
    }
    pairs.extend(unpaired.into_values().cloned().map(Pair::Removed));
    pairs
}

pub(super) fn hard_taints(pool: &Pool) -> BTreeSet<&Taint> {
    pool.hard_taints().map(|own| &own.taint).collect()
}

fn pools_of(policy: &Policy, other: &Policy) -> Vec<Arc<Pool>> {
    let mut pools = policy.pools.clone();
    for family in &policy.families {
        pools.push(family.template.clone());
        let mut values = BTreeSet::new();
        values.extend(other.pools.iter().filter_map(|pool| family.value_in_name(&pool.name)));
        for own in other.families.iter().chain([family]) {
            values.extend(own.taken_out.keys().map(String::as_str));
            values.extend(values_named_beside_each(own));
        }
        let members = values.into_iter().filter_map(|value| family.member(value));
        pools.extend(members.filter(|member| policy.fault_of_member(member).is_none()));
    }
    pools.sort_by(|a, b| a.id.cmp(&b.id));
    pools
}

/// A template is compared as if `$(each)` were unlike any written value. These are the values for which it is not.
fn values_named_beside_each(family: &Family) -> Vec<&str> {
    let pool = &family.template;
    let matchers = pool.workloads.iter().chain(pool.allow.iter().flatten());
    let selectors = matchers.flat_map(|matcher| matcher.namespace_selector.iter().chain(&matcher.pod_selector));
    let (templates, written): (Vec<_>, Vec<_>) = selectors.chain(&pool.requirements).partition(|own| each::is_in(own));
    let mut values = Vec::new();
    for template in templates {
        values.extend(written.iter().filter_map(|own| each::value_in(&template.key, &own.key)));
        for value in written.iter().filter(|own| own.key == template.key).flat_map(|own| &own.values) {
            values.extend(template.values.iter().filter_map(|template| each::value_in(template, value)));
        }
    }
    values
}
