//! Which namespaces use which nodes today. DaemonSets are left out: `nodeAgentNamespaces` provides for them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::infer_pools::InferredPool;
use super::namespace_defaults::names_taints;
use crate::model::{Effect, PodSpec, Toleration, WorkloadKind, can_all_hold};
use crate::policy::{Placement, Policy};
use crate::snapshot::Snapshot;

pub(super) struct Usage<'a> {
    snapshot: &'a Snapshot,
    bare: &'a Policy,
    by_node: HashMap<&'a str, BTreeSet<&'a str>>,
    /// The distinct specs of each namespace's pods that have not finished.
    running: BTreeMap<&'a str, Vec<&'a PodSpec>>,
    /// Those of its templates and of its finished pods.
    resting: BTreeMap<&'a str, Vec<&'a PodSpec>>,
}

impl<'a> Usage<'a> {
    /// `bare` is a policy with only the defaults.
    pub fn new(snapshot: &'a Snapshot, bare: &'a Policy) -> Self {
        let mut usage =
            Self { snapshot, bare, by_node: HashMap::new(), running: BTreeMap::new(), resting: BTreeMap::new() };
        let mut seen = HashSet::new();
        for ((namespace, _), pod) in snapshot.pods.iter().filter(|(_, pod)| !pod.is_daemon() && !pod.is_mirror()) {
            if usage.is_judged(namespace) {
                // A pod that is there by a wildcard is exempted, and earns its whole namespace no access.
                let is_wildcard = |own: &Toleration| own.is_wildcard() && own.covers_effect(Effect::NoSchedule);
                if !pod.shape.spec.tolerations.iter().any(is_wildcard) {
                    usage.by_node.entry(&pod.node).or_default().insert(namespace);
                }
                if seen.insert((namespace, Arc::as_ptr(&pod.shape.spec), pod.has_finished())) {
                    let specs = if pod.has_finished() { &mut usage.resting } else { &mut usage.running };
                    specs.entry(namespace).or_default().push(&pod.shape.spec);
                }
            }
        }
        for (name, workload) in snapshot.workloads.iter().filter(|(_, own)| own.kind != WorkloadKind::DaemonSet) {
            // A Deployment's old ReplicaSets make no more pods.
            if usage.is_judged(&name.namespace)
                && (workload.kind != WorkloadKind::ReplicaSet || workload.controller.is_none())
            {
                usage.resting.entry(&name.namespace).or_default().push(&workload.template.spec);
            }
        }
        usage
    }

    pub fn is_judged(&self, namespace: &str) -> bool {
        self.snapshot.is_judged(namespace) && !self.bare.ignores(namespace)
    }

    pub fn running(&self, namespace: &str) -> impl Iterator<Item = &'a PodSpec> {
        self.running.get(namespace).into_iter().flatten().copied()
    }

    pub fn resting(&self, namespace: &str) -> impl Iterator<Item = &'a PodSpec> {
        self.resting.get(namespace).into_iter().flatten().copied()
    }

    /// Adds to each pool the namespaces whose pods are on its nodes, or that name its taints in a toleration.
    pub fn add_users(&self, pools: &mut [InferredPool<'a>]) {
        let mut by_key = HashMap::<&str, BTreeMap<&str, Vec<usize>>>::new();
        for (position, pool) in pools.iter_mut().enumerate() {
            pool.users.extend(pool.nodes.iter().filter_map(|node| self.by_node.get(node)).flatten());
            if let Some(taint) = pool.taints.iter().copied().find(|taint| taint.effect.is_hard()) {
                by_key.entry(&taint.key).or_default().entry(&taint.value).or_default().push(position);
            }
        }
        let named_by = |toleration: &Toleration| {
            let by_value = by_key.get(toleration.key.as_str())?;
            // One that takes in the values of several pools is exempted instead.
            if toleration.is_exists() && by_value.len() == 1 {
                by_value.values().next()
            } else {
                by_value.get(toleration.value.as_str())
            }
        };
        for (namespace, specs) in self.running.iter().chain(&self.resting) {
            for spec in specs {
                for position in spec.tolerations.iter().filter_map(named_by).flatten() {
                    if names_taints(&spec.tolerations, &pools[*position].taints) {
                        pools[*position].users.insert(namespace);
                    }
                }
            }
        }
    }
}

/// Where one pool's tolerations would open another, both get the same users. The policy would not load otherwise.
pub(super) fn share_users(pools: &mut [InferredPool<'_>]) {
    let opens = |one: &InferredPool<'_>, other: &InferredPool<'_>| {
        let has_its_taints = other.taints.iter().all(|taint| !taint.effect.is_hard() || one.taints.contains(taint));
        let stays_apart =
            || one.placement == Placement::Required && !can_all_hold(&one.requirements, &other.requirements);
        has_its_taints && other.has_hard_taints() && !stays_apart()
    };
    let all = 0..pools.len();
    let pairs = all.clone().flat_map(|one| all.clone().map(move |other| (one, other)));
    let tied: Vec<_> = pairs.filter(|(one, other)| one != other && opens(&pools[*one], &pools[*other])).collect();
    let mut is_settled = false;
    while !is_settled {
        is_settled = true;
        for &(one, other) in &tied {
            if pools[one].users != pools[other].users {
                let both = &pools[one].users | &pools[other].users;
                (pools[one].users, pools[other].users, is_settled) = (both.clone(), both, false);
            }
        }
    }
}
