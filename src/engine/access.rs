//! Which closed pools a pod's tolerations really let it onto.
//!
//! Tolerating all of a reserved pool's hard taints reaches it, with one exception: pools may share a taint, if the pod is
//! kept on an allowed pool whose nodes cannot be the other's. Tolerating only some of them reaches it too, wherever a node
//! has the pool's labels and lacks the rest, as it does while a taint is being renamed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::NodeSearch;
use super::applicant::Applicant;
use crate::model::{
    Affinity, Labels, Node, NodeAffinity, NodeConstraints, NodeSelector, PodSpec, Requirement, Taint, Term,
};
use crate::policy::catalog::{self, WellKnown};
use crate::policy::{Answer, Gap, Opened, Pool};

/// A pool that the pod can get onto and is not known to be allowed.
pub(super) struct Reached {
    pub pool: Arc<Pool>,
    /// The positions of the tolerations that do it.
    pub by: Vec<usize>,
    /// No, or unknown.
    pub is_allowed: Answer,
    pub route: ReachedBy,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ReachedBy {
    AllTaints,
    /// This node of the pool has only taints that the pod tolerates.
    Node(String),
    /// Some taints are tolerated, and the nodes are not known.
    UnknownNodes,
}

/// A pod, as far as it bears on where it can go.
pub(super) struct Traveller<'a, 'spec> {
    pub spec: &'a PodSpec,
    pub constraints: &'a NodeConstraints<'spec>,
    pub opened: &'a [Opened],
    pub applied: Vec<&'a Arc<Pool>>,
}

pub(super) fn closed_pools_reached(applicant: &Applicant<'_>, pod: &Traveller<'_, '_>) -> Vec<Reached> {
    let mut reached = by_all_taints(applicant, pod);
    reached.extend(by_some_taints(applicant, pod));
    reached
}

fn by_all_taints(applicant: &Applicant<'_>, pod: &Traveller<'_, '_>) -> Vec<Reached> {
    let mut reached = Vec::new();
    let mut homes = Vec::new();
    for Opened { pool, by } in pod.opened {
        let is_allowed = pool.allows(&applicant.candidate);
        if is_allowed != Answer::No && pool.is_required() {
            homes.push((pool, is_allowed));
        }
        if is_allowed != Answer::Yes {
            reached.push(Reached { pool: pool.clone(), by: by.clone(), is_allowed, route: ReachedBy::AllTaints });
        }
    }
    if reached.is_empty() {
        return reached;
    }
    // The rest of a partial pod may keep it on any of them.
    let hidden_part = applicant.candidate.is_partial.then_some(Gap::RestOfPod);
    for (home, is_kept_there) in &mut homes {
        *is_kept_there =
            is_kept_there.and(|| Answer::unless_hidden(pod.constraints.implies(&home.requirements), hidden_part));
    }
    homes.retain(|(_, is_kept_there)| *is_kept_there != Answer::No);
    reached.retain_mut(|closed| {
        let shares = |(home, is_kept_there): &(&Arc<Pool>, Answer)| {
            let needed = home.tolerations().chain(pod.applied.iter().flat_map(|pool| pool.tolerations()));
            is_kept_there.and(|| applicant.policy.shares_safely(home, needed, &closed.pool).into())
        };
        let is_harmless = Answer::any(homes.iter().map(shares).chain([closed.is_allowed]));
        closed.is_allowed = applicant.inquiry.rely_on(is_harmless);
        is_harmless != Answer::Yes
    });
    reached
}

fn by_some_taints(applicant: &Applicant<'_>, pod: &Traveller<'_, '_>) -> Vec<Reached> {
    let mut partly = applicant.policy.pools_partly_opened_by(&pod.spec.tolerations);
    partly.retain(|Opened { pool, .. }| {
        let is_ruled_out = !pool.is_template() && pod.constraints.contradicts(&pool.requirements);
        pool.allows(&applicant.candidate) != Answer::Yes && !is_ruled_out
    });
    let has_labels: &[Requirement] = match partly.as_slice() {
        [] => return Vec::new(),
        [only] if !only.pool.is_template() => &only.pool.requirements,
        _ => &[],
    };
    let reached = |pool: Arc<Pool>, by: &[usize], route| Reached {
        is_allowed: applicant.may_use(&pool),
        pool,
        by: by.to_vec(),
        route,
    };
    let Some(nodes) = tainted_nodes_open_to(applicant, pod.spec, has_labels) else {
        return partly.into_iter().map(|Opened { pool, by }| reached(pool, &by, ReachedBy::UnknownNodes)).collect();
    };
    // A template stands for the members that no toleration names.
    let by_id: BTreeMap<_, _> = partly.iter().map(|opened| (&opened.pool.id, &opened.by)).collect();
    let by_template =
        |pool: &Pool| partly.iter().find(|own| own.pool.is_template() && own.pool.id.rank == pool.id.rank);
    let mut found = Vec::new();
    for (pool, node) in closed_pools_among(applicant, &nodes) {
        let by = by_id.get(&pool.id).copied().or_else(|| Some(&by_template(&pool)?.by));
        if let Some(by) = by {
            found.push(reached(pool, by, ReachedBy::Node(node.name.clone())));
        }
    }
    found
}

/// The nodes with a hard taint that the pod selects and can be put on, now or once a passing taint is lifted.
pub(super) fn tainted_nodes_open_to<'a>(
    applicant: &Applicant<'a>,
    spec: &PodSpec,
    has_labels: &[Requirement],
) -> Option<Vec<Cow<'a, Node>>> {
    let is_passing = |taint: &Taint| {
        catalog::find(&taint.key).is_some_and(WellKnown::is_transient)
            && applicant.policy.taints.get(&taint.key).is_none()
    };
    let has_taints =
        |taints: &[Taint]| taints.iter().any(|taint| taint.effect.is_hard()) && spec.blocking(taints).all(is_passing);
    let mut nodes = applicant.inquiry.nodes(&NodeSearch { has_taints: &has_taints, has_labels })?;
    nodes.retain(|node| spec.selects(node) && (spec.node_name.is_empty() || spec.node_name == node.name));
    Some(nodes)
}

/// The pools of these nodes that the pod is not known to be allowed, in order, each with its first node by name.
pub(super) fn closed_pools_among<'n>(
    applicant: &Applicant<'_>,
    nodes: &'n [Cow<'_, Node>],
) -> Vec<(Arc<Pool>, &'n Node)> {
    let mut by_pool = BTreeMap::new();
    for node in nodes {
        for pool in applicant.policy.pools_of(node) {
            let (_, first) = by_pool.entry(pool.id.clone()).or_insert((pool, &**node));
            if node.name < first.name {
                *first = node;
            }
        }
    }
    by_pool.into_values().filter(|(pool, _)| applicant.may_use(pool) != Answer::Yes).collect()
}

/// Whether a pod with only these pools' placement, and its own `nodeSelector`, is sure to reach a closed pool.
pub(super) fn would_open_closed_pool(applicant: &Applicant<'_>, pools: &[Arc<Pool>], node_selector: &Labels) -> bool {
    let required = pools.iter().find(|pool| pool.is_required());
    let required = required.map(|pool| NodeSelector { terms: vec![Term::of(pool.requirements.clone())] });
    let spec = PodSpec {
        tolerations: pools.iter().flat_map(|pool| pool.tolerations()).cloned().collect(),
        affinity: Some(Affinity { node_affinity: Some(NodeAffinity { required, preferred: Vec::new() }) }),
        node_selector: node_selector.clone(),
        ..PodSpec::default()
    };
    let (constraints, opened) = (NodeConstraints::of(&spec), applicant.policy.pools_opened_by(&spec.tolerations));
    let pod = Traveller { spec: &spec, constraints: &constraints, opened: &opened, applied: pools.iter().collect() };
    let is_sure = |closed: &Reached| closed.is_allowed == Answer::No && closed.route != ReachedBy::UnknownNodes;
    closed_pools_reached(applicant, &pod).iter().any(is_sure)
}

/// The pools that are not known to be closed to the pod, in order. A family's template means every member.
pub(super) fn open_pools(applicant: &Applicant<'_>) -> Vec<Arc<Pool>> {
    let mut pools = applicant.policy.pools_for(&applicant.candidate);
    if !applicant.is_ignored() {
        pools.retain(|pool| match applicant.may_use(pool) {
            Answer::Yes => true,
            Answer::No => false,
            _ => !pool.is_template(),
        });
    }
    pools
}
