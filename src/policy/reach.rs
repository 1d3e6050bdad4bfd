//! Which pools some tolerations open, and which pools a node belongs to.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{ANY_VALUE, Policy, Pool, PoolTaint, each, pool};
use crate::model::{Node, Operator, Requirement, Toleration, can_all_hold};

/// A pool whose hard taints are all tolerated.
#[derive(Clone, Debug)]
pub struct Opened {
    pub pool: Arc<Pool>,
    /// For each hard taint, the position of a toleration that reaches it.
    pub by: Vec<usize>,
}

/// There is a value only if the operator is `Equal`.
type KeyAndValue<'t> = (&'t str, Option<&'t str>);

/// The tolerations of keys that pools have, each once, filed so that a long list costs each pool no more than a short one.
struct Tolerations<'t> {
    distinct: Vec<&'t Toleration>,
    filed: FxHashMap<KeyAndValue<'t>, Vec<(usize, &'t Toleration)>>,
}

impl<'t> Tolerations<'t> {
    fn new(policy: &Policy, tolerations: impl IntoIterator<Item = &'t Toleration>) -> Self {
        let mut all = Self { distinct: Vec::new(), filed: FxHashMap::default() };
        let mut seen = FxHashSet::default();
        for (position, toleration) in tolerations.into_iter().enumerate() {
            let Toleration { key, operator, value, effect, .. } = toleration;
            let may_matter = toleration.is_wildcard() || policy.taints.get(key).is_some();
            if !may_matter || !seen.insert((key, operator, value, effect)) {
                continue;
            }
            all.distinct.push(toleration);
            let value = toleration.is_equal().then_some(value.as_str());
            all.filed.entry((key, value)).or_default().push((position, toleration));
            // Any one value opens some of the nodes of a pool whose taint has them all.
            if value.is_some() {
                let for_any_value = all.filed.entry((key, Some(ANY_VALUE))).or_default();
                if for_any_value.iter().all(|(_, earlier)| earlier.effect != effect) {
                    for_any_value.push((position, toleration));
                }
            }
        }
        all
    }

    /// The first toleration with the taint's key that reaches it, else a wildcard that does.
    fn opener(&self, taint: &PoolTaint) -> Option<usize> {
        let first = |key: &str, value: Option<&str>| {
            let mut filed = self.filed.get(&(key, value))?.iter();
            filed.find(|(_, toleration)| taint.is_reached_by(toleration)).map(|(position, _)| *position)
        };
        let key = taint.taint.key.as_str();
        let keyed = [first(key, Some(&taint.taint.value)), first(key, None)].into_iter().flatten().min();
        keyed.or_else(|| first("", None))
    }
}

impl Policy {
    /// The pools whose hard taints the tolerations all reach, in order. A family's template among them means that they
    /// reach members without naming them.
    pub fn pools_opened_by<'t>(&self, tolerations: impl IntoIterator<Item = &'t Toleration>) -> Vec<Opened> {
        let tolerations = Tolerations::new(self, tolerations);
        if tolerations.distinct.is_empty() {
            return Vec::new();
        }
        let written = tolerations.distinct.iter().flat_map(|toleration| self.taints.pools_keyed_by(toleration));
        let candidates = pool::in_order(written.cloned().chain(self.members_named_by(&tolerations)).collect());
        let open = |pool: Arc<Pool>| {
            let by = pool.hard_taints().map(|taint| tolerations.opener(taint)).collect::<Option<Vec<_>>>()?;
            (!by.is_empty()).then_some(Opened { pool, by })
        };
        candidates.into_iter().filter_map(open).collect()
    }

    /// The reserved pools with labels of which the tolerations reach some hard taints and not all, each with the positions
    /// of those that do. A node of such a pool that lacks the other taints is open to them.
    pub fn pools_partly_opened_by<'t>(&self, tolerations: impl IntoIterator<Item = &'t Toleration>) -> Vec<Opened> {
        if !self.taints.has_reserved_pool_with_several {
            return Vec::new();
        }
        let tolerations = Tolerations::new(self, tolerations);
        let written = tolerations.distinct.iter().flat_map(|toleration| self.taints.pools_touched_by(toleration));
        let candidates = pool::in_order(written.cloned().chain(self.members_named_by(&tolerations)).collect());
        let open_partly = |pool: Arc<Pool>| {
            let by: Vec<_> = pool.hard_taints().filter_map(|taint| tolerations.opener(taint)).collect();
            let is_partial = (1..pool.hard_taints().count()).contains(&by.len());
            (is_partial && pool.is_reserved() && !pool.requirements.is_empty()).then_some(Opened { pool, by })
        };
        candidates.into_iter().filter_map(open_partly).collect()
    }

    /// Every family's template, and the members whose value a toleration spells out.
    fn members_named_by(&self, tolerations: &Tolerations<'_>) -> Vec<Arc<Pool>> {
        let templates = self.families.iter().map(|family| family.template.clone());
        templates
            .chain(tolerations.distinct.iter().flat_map(|toleration| self.members_tolerated_by(toleration)))
            .collect()
    }

    /// The members of families with a taint whose key and value the toleration spells out.
    pub fn members_tolerated_by(&self, toleration: &Toleration) -> Vec<Arc<Pool>> {
        let mut members = Vec::new();
        if toleration.is_equal() {
            for family in &self.families {
                let values = family.values_in_taint(&toleration.key, &toleration.value);
                members.extend(values.filter_map(|value| family.member(value)));
            }
        }
        members
    }

    /// The pools whose hard taints are all on the node, whatever its labels, in order.
    pub fn pools_tainting(&self, node: &Node) -> Vec<Arc<Pool>> {
        let as_tolerations: Vec<_> = node.taints.iter().map(Toleration::exactly).collect();
        self.pools_opened_by(&as_tolerations).into_iter().map(|opened| opened.pool).collect()
    }

    /// The tainted pools that the node belongs to, in order. It is a pool's if it has the pool's labels and any of its hard
    /// taints. It is also if it has all those taints, unless its labels say that it has them for another pool.
    pub fn pools_of(&self, node: &Node) -> Vec<Arc<Pool>> {
        if !node.taints.iter().any(|taint| taint.effect.is_hard()) {
            return Vec::new();
        }
        let mut owners = self.pools_labelling(node);
        owners.retain(|pool| pool.hard_taints().any(|taint| taint.is_on(node)));
        let mut pools = self.pools_tainting(node);
        pools.retain(|pool| !owners.iter().any(|owner| self.shares_safely(owner, owner.tolerations(), pool)));
        pools.append(&mut owners);
        pool::in_order(pools)
    }

    /// Whether a pod that is kept on `home`'s nodes needs `tolerations` there, although they open `other`, and can yet
    /// never be on a node of `other`.
    pub fn shares_safely<'t>(
        &self,
        home: &Pool,
        tolerations: impl Iterator<Item = &'t Toleration> + Clone,
        other: &Pool,
    ) -> bool {
        let is_needed = |taint: &PoolTaint| tolerations.clone().any(|toleration| taint.is_reached_by(toleration));
        home.is_required() && home.id != other.id && other.hard_taints().all(is_needed) && self.are_apart(home, other)
    }

    /// Whether no node can have the labels of both pools.
    pub(super) fn are_apart(&self, home: &Pool, other: &Pool) -> bool {
        // Nearly always one label has different values, and a review may ask this of every pool that shares a taint.
        let differ = |ours: &Requirement, theirs: &Requirement| {
            ours.key == theirs.key
                && [ours, theirs].iter().all(|own| own.operator == Operator::In && !each::is_in(own))
                && ours.values.iter().all(|value| !theirs.values.contains(value))
        };
        if home.requirements.iter().any(|ours| other.requirements.iter().any(|theirs| differ(ours, theirs))) {
            return true;
        }
        // A template means "any other member" to its own family, and to a pool that has taken a value out of it.
        let is_kin = |template: &Pool, pool: &Pool| {
            let family = self.families.iter().find(|family| family.template.id == template.id);
            template.id.rank == pool.id.rank
                || family.is_some_and(|family| family.taken_out.values().any(|id| *id == pool.id))
        };
        let as_seen_by = |pool: &Pool, viewer: &Pool| {
            if pool.is_template() && !is_kin(pool, viewer) {
                each::for_any_value(&pool.requirements)
            } else {
                pool.requirements.clone()
            }
        };
        !can_all_hold(&as_seen_by(home, other), &as_seen_by(other, home))
    }
}
