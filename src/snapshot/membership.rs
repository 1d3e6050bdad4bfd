//! The policy's pools as this cluster has them: families expanded, and each with its nodes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Snapshot;
use crate::policy::{Policy, Pool, PoolId};
use crate::scheduler::nodes::WholeNode;

pub(crate) struct Members<'a> {
    pub pool: Arc<Pool>,
    pub nodes: Vec<&'a WholeNode>,
}

pub(crate) struct Membership<'a> {
    /// In the order in which they are tried.
    pub pools: Vec<Members<'a>>,
    by_node: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Membership<'a> {
    /// A node is counted in a pool whose labels or whose taints it has, so that one that has drifted is still seen.
    pub fn new(policy: &Policy, snapshot: &'a Snapshot) -> Self {
        let known = policy.pools_in(snapshot.namespaces.values(), []);
        let mut pools: BTreeMap<_, _> =
            known.into_iter().map(|pool| (pool.id.clone(), Members { pool, nodes: Vec::new() })).collect();
        let only_soft: Vec<_> =
            policy.pools.iter().filter(|pool| pool.requirements.is_empty() && !pool.has_hard_taints()).collect();
        for whole in snapshot.nodes.values() {
            let mut own = [policy.pools_labelling(&whole.node), policy.pools_of(&whole.node)].concat();
            own.extend(only_soft.iter().filter(|pool| pool.claims(&whole.node)).copied().cloned());
            for pool in own.into_iter().filter(|pool| !pool.is_template()) {
                let nodes = &mut pools.entry(pool.id.clone()).or_insert(Members { pool, nodes: Vec::new() }).nodes;
                if nodes.last().is_none_or(|last| !std::ptr::eq(*last, whole)) {
                    nodes.push(whole);
                }
            }
        }
        let pools: Vec<_> = pools.into_values().collect();
        let mut by_node = HashMap::<_, Vec<_>>::new();
        for (position, members) in pools.iter().enumerate() {
            members.nodes.iter().for_each(|whole| by_node.entry(whole.node.name.as_str()).or_default().push(position));
        }
        Self { pools, by_node }
    }

    pub fn position(&self, id: &PoolId) -> Option<usize> {
        self.pools.binary_search_by(|members| members.pool.id.cmp(id)).ok()
    }

    pub fn nodes_of(&self, pool: &Pool) -> &[&'a WholeNode] {
        self.position(&pool.id).map_or(&[], |position| &self.pools[position].nodes)
    }

    /// Positions in [`Self::pools`].
    pub fn pools_of(&self, node: &str) -> &[usize] {
        self.by_node.get(node).map_or(&[], Vec::as_slice)
    }
}
