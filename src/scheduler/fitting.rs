//! Runs all the filters, for pods that wait, on a cluster where others are bound.
//!
//! A [`Scheduler`] is built once and never changes. What is bound where is a separate [`Occupancy`], which is cheap to
//! copy, so that many orders of scheduling can be tried.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use compact_str::CompactString;
use rustc_hash::FxHashMap;

use super::demands::Demands;
use super::filters::attachments::Attachment;
use super::filters::host_ports::{self, HostPort};
use super::filters::resources::{Capacity, Requests};
use super::filters::spread::{self, DomainCounts, SkewLimit};
use super::filters::{Obstacle, fixed_obstacles, pod_affinity};
use super::node_sets::{NodeSet, NodeSets};
use super::nodes::{NodeId, NodeIndex, WholeNode};
use super::quantity::Quantity;
use super::topology::{Counts, Queries, QueryId};
use crate::model::{Labels, PodSpec};
use crate::text::printable;

/// A reason is drawn from this many nodes, so that giving one for every workload stays linear.
const NODES_DESCRIBED: usize = 50;

/// A position among the waiting pods of a [`Scheduler`].
pub(crate) type PodId = usize;

/// A pod with all that the filters read.
#[derive(Clone, Debug)]
pub(crate) struct WholePod<'a> {
    pub namespace: &'a str,
    pub labels: Arc<Labels>,
    pub spec: Arc<PodSpec>,
    pub demands: Arc<Demands>,
    pub attachments: Vec<Attachment>,
    /// Where it is bound or, for a pod that waits, where the pod that it replaces was.
    pub node: Option<NodeId>,
    pub is_terminating: bool,
}

impl WholePod<'_> {
    /// Whether the node, were it empty, has all that the pod requests. One of unknown size has.
    pub fn is_within(&self, node: &WholeNode) -> bool {
        node.allocatable.as_ref().is_none_or(|allocatable| {
            let requests = self.demands.footprint.total();
            requests.iter().all(|(name, amount)| allocatable.get(name).is_some_and(|own| own >= amount))
        })
    }
}

/// What a pod takes up wherever it is bound.
struct Presence {
    requests: Rc<Requests>,
    /// The queries that select it.
    counted_by: Vec<QueryId>,
    anti_affinity: Vec<QueryId>,
}

/// What only a waiting pod is checked for.
struct Needs {
    eligible: NodeSet,
    affinity: Vec<QueryId>,
    spread: Vec<SkewLimit>,
}

pub(crate) struct Scheduler<'a> {
    pub nodes: &'a NodeIndex<'a>,
    pub waiting: &'a [WholePod<'a>],
    bound: &'a [WholePod<'a>],
    /// Of the waiting pods, then of the bound ones.
    presences: Vec<Presence>,
    needs: Vec<Needs>,
    capacity: Capacity,
    queries: Queries<'a>,
}

#[derive(Clone)]
pub(crate) struct Occupancy<'a> {
    free: Vec<Quantity>,
    ports: Vec<Vec<&'a HostPort>>,
    /// The bound pods that each query selects.
    selected: Counts,
    /// The bound pods that have each query as an anti-affinity term.
    repelling: Counts,
}

impl<'a> Scheduler<'a> {
    pub fn new(
        nodes: &'a NodeIndex<'a>,
        namespaces: &'a BTreeMap<String, Labels>,
        bound: &'a [WholePod<'a>],
        waiting: &'a [WholePod<'a>],
    ) -> Self {
        let (mut queries, mut sets) = (Queries::new(nodes, namespaces), NodeSets::new(nodes));
        let mut domain_counts = DomainCounts::default();
        let mut needs = Vec::with_capacity(waiting.len());
        for pod in waiting {
            needs.push(Needs {
                eligible: sets.eligible(pod),
                affinity: pod_affinity::register_affinity(pod, &mut queries),
                spread: spread::register(pod, &mut queries, &mut sets, &mut domain_counts),
            });
        }

        let mut resources = Vec::<CompactString>::new();
        let mut positions = FxHashMap::default();
        let mut totals = FxHashMap::<*const Demands, Rc<Requests>>::default();
        let mut presences = Vec::with_capacity(waiting.len() + bound.len());
        for pod in waiting.iter().chain(bound) {
            let mut position = |name: CompactString| {
                *positions.entry(name).or_insert_with_key(|name| {
                    resources.push(name.clone());
                    resources.len() - 1
                })
            };
            let requests = totals.entry(Arc::as_ptr(&pod.demands)).or_insert_with(|| {
                pod.demands.footprint.total().into_iter().map(|(name, amount)| (position(name), amount)).collect()
            });
            let anti_affinity = pod_affinity::register_anti_affinity(pod, &mut queries);
            presences.push(Presence { requests: requests.clone(), counted_by: Vec::new(), anti_affinity });
        }
        {
            let counted_by = queries.matcher();
            for (presence, pod) in presences.iter_mut().zip(waiting.iter().chain(bound)) {
                presence.counted_by = counted_by(pod);
            }
        }
        Self { nodes, waiting, bound, presences, needs, capacity: Capacity::new(nodes, resources), queries }
    }

    /// The cluster with the bound pods and none of the waiting ones.
    pub fn occupancy(&self) -> Occupancy<'a> {
        let mut occupancy = Occupancy {
            free: self.capacity.allocatable.clone(),
            ports: vec![Vec::new(); self.nodes.all.len()],
            selected: self.queries.empty_counts(),
            repelling: self.queries.empty_counts(),
        };
        for (pod, presence) in self.bound.iter().zip(&self.presences[self.waiting.len()..]) {
            if let Some(node) = pod.node {
                self.occupy(&mut occupancy, pod, presence, node);
            }
        }
        occupancy
    }

    /// That, with these of the waiting pods where the pods that they replace are.
    pub fn occupancy_with_at_home(&self, pods: impl Iterator<Item = PodId>) -> Occupancy<'a> {
        let mut occupancy = self.occupancy();
        for pod in pods {
            if let Some(home) = self.waiting[pod].node {
                self.bind(&mut occupancy, pod, home);
            }
        }
        occupancy
    }

    pub fn bind(&self, occupancy: &mut Occupancy<'a>, pod: PodId, node: NodeId) {
        self.occupy(occupancy, &self.waiting[pod], &self.presences[pod], node);
    }

    fn occupy(&self, occupancy: &mut Occupancy<'a>, pod: &'a WholePod<'a>, presence: &Presence, node: NodeId) {
        for &(resource, amount) in presence.requests.iter() {
            let free = &mut occupancy.free[self.capacity.cell(node, resource)];
            *free = *free - amount;
        }
        occupancy.ports[node].extend(&pod.demands.host_ports);
        self.count(occupancy, presence, node, Counts::add);
    }

    pub fn unbind(&self, occupancy: &mut Occupancy<'a>, pod: PodId, node: NodeId) {
        for &(resource, amount) in self.presences[pod].requests.iter() {
            let free = &mut occupancy.free[self.capacity.cell(node, resource)];
            *free = *free + amount;
        }
        for port in &self.waiting[pod].demands.host_ports {
            if let Some(position) = occupancy.ports[node].iter().position(|used| *used == port) {
                occupancy.ports[node].swap_remove(position);
            }
        }
        self.count(occupancy, &self.presences[pod], node, Counts::remove);
    }

    fn count(
        &self,
        occupancy: &mut Occupancy<'a>,
        pod: &Presence,
        node: NodeId,
        change: fn(&mut Counts, QueryId, u32),
    ) {
        for (ids, counts) in
            [(&pod.counted_by, &mut occupancy.selected), (&pod.anti_affinity, &mut occupancy.repelling)]
        {
            for &id in ids {
                if let Some(domain) = self.queries.counted_domain(id, node) {
                    change(counts, id, domain);
                }
            }
        }
    }

    /// The nodes that the pod's taints, labels and volumes allow, whatever runs there.
    pub fn eligible(&self, pod: PodId) -> &NodeSet {
        &self.needs[pod].eligible
    }

    /// A node that the pod can go to now.
    pub fn any_open_node(&self, occupancy: &Occupancy<'a>, pod: PodId) -> Option<NodeId> {
        self.eligible(pod).iter().copied().find(|node| self.has_room(occupancy, pod, *node))
    }

    /// Whether the pod can go to one of its eligible nodes now.
    pub fn has_room(&self, occupancy: &Occupancy<'a>, pod: PodId, node: NodeId) -> bool {
        self.has_resources(occupancy, pod, node) && self.neighbour_obstacles(occupancy, pod, node).next().is_none()
    }

    pub(super) fn has_resources(&self, occupancy: &Occupancy<'a>, pod: PodId, node: NodeId) -> bool {
        self.capacity.obstacles(&self.presences[pod].requests, &occupancy.free, node).next().is_none()
    }

    /// Whether the node would be large enough for the pod alone.
    pub fn is_large_enough(&self, pod: PodId, node: NodeId) -> bool {
        self.capacity.obstacles(&self.presences[pod].requests, &self.capacity.allocatable, node).next().is_none()
    }

    /// Everything that keeps the pod off any one node.
    pub fn obstacles(&self, occupancy: &Occupancy<'a>, pod: PodId, node: NodeId) -> Vec<Obstacle<'_>> {
        fixed_obstacles(&self.waiting[pod], self.nodes.all[node])
            .chain(self.capacity.obstacles(&self.presences[pod].requests, &occupancy.free, node))
            .chain(self.neighbour_obstacles(occupancy, pod, node))
            .collect()
    }

    /// Says in a few words what keeps the pod off these nodes: the commonest obstacles, each with a node or two.
    pub fn why_not(&self, occupancy: &Occupancy<'a>, pod: PodId, nodes: impl Iterator<Item = NodeId>) -> String {
        let mut by_obstacle = BTreeMap::<_, Vec<_>>::new();
        for node in nodes.take(NODES_DESCRIBED) {
            if let Some(obstacle) = self.obstacles(occupancy, pod, node).first() {
                by_obstacle.entry(obstacle.to_string()).or_default().push(self.nodes.name(node));
            }
        }
        let mut commonest: Vec<_> = by_obstacle.into_iter().collect();
        commonest.sort_by_key(|(_, nodes)| Reverse(nodes.len()));
        let describe = |(obstacle, nodes): &(String, Vec<&str>)| match nodes.as_slice() {
            [first, _, _, ..] => format!("{} and others: {obstacle}", printable(first)),
            _ => format!("{}: {obstacle}", printable(&nodes.join(" and "))),
        };
        match commonest.as_slice() {
            [] => "it has no nodes".to_owned(),
            _ => commonest.iter().take(3).map(describe).collect::<Vec<_>>().join("; "),
        }
    }

    fn neighbour_obstacles<'s>(
        &'s self,
        occupancy: &Occupancy<'a>,
        pod: PodId,
        node: NodeId,
    ) -> impl Iterator<Item = Obstacle<'s>> {
        let (queries, whole, needs) = (&self.queries, &self.waiting[pod], &self.needs[pod]);
        let Presence { counted_by, anti_affinity, .. } = &self.presences[pod];
        let Occupancy { selected, repelling, ports, .. } = occupancy;
        // Between replicas, the two directions of one term are the same obstacle.
        let is_mutual = move |id: &QueryId| {
            anti_affinity.contains(id)
                && pod_affinity::conflicts(queries, [*id].into_iter(), selected, node).count() > 0
        };
        let of_others = counted_by.iter().copied().filter(move |id| !repelling.is_empty(*id) && !is_mutual(id));
        let by_topology = pod_affinity::affinity_obstacles(queries, &needs.affinity, counted_by, selected, node)
            .chain(
                pod_affinity::conflicts(queries, anti_affinity.iter().copied(), selected, node)
                    .map(Obstacle::AntiAffinity),
            )
            .chain(pod_affinity::conflicts(queries, of_others, repelling, node).map(Obstacle::Repelled))
            .chain(spread::obstacles(queries, &needs.spread, selected, node));
        let meets_scheduler = whole.spec.node_name.is_empty();
        host_ports::obstacles(&whole.demands.host_ports, &ports[node])
            .chain(by_topology.take_while(move |_| meets_scheduler))
    }

    /// The share of the node's scarcest resource that would be left beside the pod.
    pub(super) fn share_left(&self, occupancy: &Occupancy<'a>, pod: PodId, node: NodeId) -> f64 {
        self.capacity.share_left(&self.presences[pod].requests, &occupancy.free, node)
    }
}
