//! Refuses a pool whose injected tolerations would open a reserved pool to pods that it does not allow.
//!
//! That is harmless if both pools allow the same pods, or if the first keeps its pods on nodes that cannot be the other's.
//! Thousands of pools may share one taint, so they are never compared pair by pair: pools with the same tolerations are
//! looked up once, and what they open is filed by `allow` list and by the node label that best tells those pools apart.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::compile::Compiler;
use super::{Policy, Pool, PoolTaint, each};
use crate::model::Operator;
use crate::text::quoted;

/// Equal for `allow` lists with the same entries in any order.
type AllowKey = Option<Vec<String>>;

fn allow_key(pool: &Pool) -> AllowKey {
    let mut entries: Vec<_> = pool.allow.as_ref()?.iter().map(|matcher| format!("{matcher:?}")).collect();
    entries.sort();
    entries.dedup();
    Some(entries)
}

impl Compiler<'_> {
    pub(super) fn refuse_back_doors(&mut self, policy: &Policy, every_pool: &[Arc<Pool>]) {
        let mut by_taints = FxHashMap::<&[PoolTaint], Vec<&Arc<Pool>>>::default();
        for pool in every_pool {
            by_taints.entry(&pool.taints).or_default().push(pool);
        }
        let mut groups: Vec<_> = by_taints.into_values().collect();
        groups.sort_by_key(|group| group[0].id.rank);
        for group in groups {
            let mut opened: Vec<_> = opened_by(policy, group[0]);
            opened.retain(|other| other.is_reserved() && (group.len() > 1 || other.id.rank != group[0].id.rank));
            if opened.is_empty() {
                continue;
            }
            let reserved = ReservedPools::new(opened);
            for pool in group {
                if self.is_full() {
                    return;
                }
                if let Some(other) = reserved.first_exposed_by(policy, pool) {
                    let (name, other) = (quoted(&pool.name), quoted(&other.name));
                    let fix = format!(
                        "give {other} a taint of its own, give both the same allow list, or make {name} a required pool whose nodes cannot have the labels of {other}"
                    );
                    self.refuse_in_pool(
                        pool,
                        "taints",
                        format!("the tolerations of {name} also open the reserved pool {other}: {fix}"),
                    );
                }
            }
        }
    }
}

/// What the pool's tolerations open. For a family that includes what its members open for the values that others name.
fn opened_by(policy: &Policy, pool: &Pool) -> Vec<Arc<Pool>> {
    let mut opened: Vec<_> = policy.pools_opened_by(pool.tolerations()).into_iter().map(|opened| opened.pool).collect();
    let Some(family) = policy.families.iter().find(|family| family.template.id == pool.id) else { return opened };
    for own in pool.hard_taints() {
        let named = policy.taints.get(&own.taint.key).into_iter().flat_map(|key| key.values());
        for member in named.filter_map(|value| family.member(each::value_in(&own.taint.value, value)?)) {
            opened.extend(policy.pools_opened_by(member.tolerations()).into_iter().map(|opened| opened.pool));
        }
    }
    opened
}

/// Pools by their `allow` list.
type ByAllow = BTreeMap<AllowKey, Vec<Arc<Pool>>>;

struct ReservedPools {
    all: ByAllow,
    /// The node label that most of them list values for.
    telling_key: String,
    by_value: FxHashMap<String, ByAllow>,
    /// Those that list no value for it.
    unlisted: ByAllow,
}

fn listed_values<'p>(pool: &'p Pool, key: &str) -> Option<&'p [String]> {
    let mut own = pool.requirements.iter().filter(|own| own.key == key && own.operator == Operator::In);
    own.find(|own| !each::is_in(own)).map(|own| own.values.as_slice())
}

impl ReservedPools {
    fn new(pools: Vec<Arc<Pool>>) -> Self {
        let mut values_by_key = BTreeMap::<&str, std::collections::BTreeSet<&str>>::new();
        for requirement in pools.iter().flat_map(|pool| &pool.requirements) {
            values_by_key.entry(&requirement.key).or_default().extend(requirement.values.iter().map(String::as_str));
        }
        let telling_key =
            values_by_key.into_iter().max_by_key(|(_, values)| values.len()).unwrap_or_default().0.to_owned();
        let mut filed =
            Self { all: ByAllow::new(), telling_key, by_value: FxHashMap::default(), unlisted: ByAllow::new() };
        for pool in &pools {
            let allow = allow_key(pool);
            let file = |into: &mut ByAllow| into.entry(allow.clone()).or_default().push(pool.clone());
            file(&mut filed.all);
            match listed_values(pool, &filed.telling_key) {
                Some(values) => values.iter().for_each(|value| file(filed.by_value.entry(value.clone()).or_default())),
                None => file(&mut filed.unlisted),
            }
        }
        filed
    }

    fn first_exposed_by(&self, policy: &Policy, pool: &Pool) -> Option<&Arc<Pool>> {
        let near: Vec<&ByAllow> = match listed_values(pool, &self.telling_key) {
            Some(values) if pool.is_required() => {
                values.iter().filter_map(|value| self.by_value.get(value)).chain([&self.unlisted]).collect()
            }
            _ => vec![&self.all],
        };
        let own_allow = allow_key(pool);
        let differing = near.into_iter().flatten().filter(|(allow, _)| **allow != own_allow);
        differing
            .flat_map(|(_, pools)| pools)
            .find(|other| other.id.rank != pool.id.rank && !(pool.is_required() && policy.are_apart(pool, other)))
    }
}
