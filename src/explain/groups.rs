//! Groups the nodes that block a pod for the same reasons, and puts the group that it was meant for first.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::blockers::{Adviser, Blocker, BlockerKind, Fixer, Site};
use crate::model::{Node, Requirement};
use crate::policy::Pool;
use crate::scheduler::filters::Obstacle;
use crate::scheduler::karpenter::{Halt, NodePool};
use crate::scheduler::nodes::{is_fargate, is_virtual};
use crate::scheduler::{Occupancy, PodId, Scheduler, WholePod};

/// Nodes, or NodePools, that block the pod for the same reasons.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeGroup {
    pub nodes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub node_pools: Vec<String>,
    pub pool: Option<String>,
    /// Whether that pool is reserved for others.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub closed: bool,
    pub blockers: Vec<Blocker>,
}

impl NodeGroup {
    /// Who it takes to open these nodes.
    pub(super) fn fixer(&self) -> Fixer {
        let least = if self.closed { Fixer::Administrator } else { Fixer::Author };
        self.blockers.iter().map(|blocker| blocker.fixer).fold(least, Fixer::max)
    }

    /// What it takes to open these nodes. Where that is not up to the pod's author, no edit is suggested.
    pub fn fix(&self) -> String {
        let hardest = self.blockers.iter().map(|blocker| blocker.fixer).max();
        let mut fixes = Vec::new();
        for blocker in self.blockers.iter().filter(|blocker| Some(blocker.fixer) == hardest) {
            if !fixes.contains(&blocker.fix.as_str()) {
                fixes.push(&blocker.fix);
            }
        }
        // One reason why the nodes are not for it is enough.
        if hardest == Some(Fixer::Nobody) {
            fixes.truncate(1);
        }
        fixes.join(" ")
    }

    /// Whether nothing in the pod says that it wants other nodes than these.
    pub fn is_wanted(&self) -> bool {
        !self.blockers.iter().any(Blocker::is_by_choice)
    }
}

/// What sets a group apart. The advice is left out, since it can depend on how full each node is.
type Signature = (Option<String>, Vec<(BlockerKind, String, Option<String>)>);

pub(super) struct Grouping<'a> {
    adviser: &'a Adviser<'a>,
    /// Each with how near the node that its advice is drawn from comes to having room.
    groups: BTreeMap<Signature, (NodeGroup, f64)>,
    pub open: Vec<String>,
}

impl<'a> Grouping<'a> {
    pub fn new(adviser: &'a Adviser<'a>) -> Self {
        Self { adviser, groups: BTreeMap::new(), open: Vec::new() }
    }

    /// `everywhere` keeps the pod off all nodes, so that nothing else matters until it is settled.
    pub fn add_nodes<'s>(
        &mut self,
        scheduler: &Scheduler<'s>,
        occupancy: &Occupancy<'s>,
        pod: PodId,
        everywhere: &[Blocker],
    ) {
        for (id, whole) in scheduler.nodes.all.iter().enumerate() {
            let node = &whole.node;
            if !everywhere.is_empty() {
                let site = Site { labels: &node.labels, pools: &[], is_virtual: false };
                self.group(&site, everywhere.to_vec(), 0.0).nodes.push(node.name.clone());
                continue;
            }
            let mut obstacles = scheduler.obstacles(occupancy, pod, id);
            if obstacles.is_empty() {
                self.open.push(node.name.clone());
                continue;
            }
            if let Obstacle::NodeName(_) = obstacles[0] {
                obstacles.truncate(1);
            }
            let pools = self.pools_of(node);
            let is_virtual = is_fargate(node) || (self.adviser.is_daemon && is_virtual(node));
            let site = Site { labels: &node.labels, pools: &pools, is_virtual };
            let nearness = obstacles.iter().map(nearness).fold(1.0, f64::min);
            let blockers = obstacles.iter().map(|obstacle| self.adviser.blocker(obstacle, &site)).collect();
            self.group(&site, blockers, nearness).nodes.push(node.name.clone());
        }
    }

    /// For a NodePool that cannot make a node for the pod.
    pub fn add_node_pool(&mut self, node_pool: &NodePool, pod: &WholePod<'_>) {
        let sample = node_pool.sample_node();
        let (labels, pools) = (&sample.labels, self.pools_of(&sample));
        let site = Site { labels, pools: &pools, is_virtual: false };
        let mut obstacles: Vec<_> = pod.spec.blocking(&node_pool.taints).map(Obstacle::Taint).collect();
        let selector = pod
            .spec
            .node_selector
            .iter()
            .filter(|(key, value)| !node_pool.can_make(&[Requirement::equals(key, value)]));
        obstacles.extend(selector.map(|(key, value)| Obstacle::NodeSelector(key, value)));
        let unmet = pod.spec.required_terms().into_iter().flatten().filter(|term| !term.is_empty()).map(|term| {
            let labels = term.match_expressions.iter().filter(|own| !node_pool.can_make(std::slice::from_ref(own)));
            labels.chain(&term.match_fields).map(Obstacle::NodeAffinity).collect::<Vec<_>>()
        });
        obstacles.extend(unmet.min_by_key(Vec::len).unwrap_or_default());
        let mut blockers: Vec<_> = obstacles.iter().map(|obstacle| self.adviser.blocker(obstacle, &site)).collect();
        if let Some(halt) = node_pool.halt {
            let detail = match halt {
                Halt::Static => "it keeps a fixed number of nodes",
                Halt::NotReady => "it is not ready",
                Halt::Deleted => "it is being deleted",
                Halt::AtLimit => "it has reached its limits",
            };
            blockers.push(Blocker::new(
                BlockerKind::NodePool,
                detail,
                Fixer::Administrator,
                "Have an administrator let it grow.",
            ));
        } else if blockers.is_empty() {
            let detail = "no one node of it meets the pod's selectors and volumes together";
            blockers.push(Blocker::new(
                BlockerKind::NodePool,
                detail,
                Fixer::Administrator,
                "Have an administrator widen its requirements.",
            ));
        }
        self.group(&site, blockers, 0.0).node_pools.push(node_pool.name.clone());
    }

    fn pools_of(&self, node: &Node) -> Vec<Arc<Pool>> {
        self.adviser.policy.pools_of(node)
    }

    fn group(&mut self, site: &Site<'_>, blockers: Vec<Blocker>, nearness: f64) -> &mut NodeGroup {
        let closed = self.adviser.closed_pool(site);
        let pool = closed.or(site.pools.first().map(|pool| &**pool)).map(|pool| pool.name.clone());
        let facts = blockers.iter().map(|own| (own.kind, own.detail.clone(), own.near_miss.clone())).collect();
        let empty = NodeGroup {
            nodes: Vec::new(),
            node_pools: Vec::new(),
            pool: pool.clone(),
            closed: closed.is_some(),
            blockers: Vec::new(),
        };
        let (group, nearest) = self.groups.entry((pool, facts)).or_insert((empty, f64::NEG_INFINITY));
        if nearness > *nearest {
            (group.blockers, *nearest) = (blockers, nearness);
        }
        group
    }

    /// A near miss shows where the author meant the pod to go, and so does a selector that the node meets.
    pub fn into_sorted(self) -> Vec<NodeGroup> {
        let mut groups: Vec<_> = self.groups.into_values().map(|(group, _)| group).collect();
        groups.sort_by_cached_key(|group| {
            let count = |is_counted: fn(&Blocker) -> bool| group.blockers.iter().filter(|own| is_counted(own)).count();
            let foreign_taints = count(|own| {
                own.kind == BlockerKind::Taint
                    && own.near_miss.is_none()
                    && !own.detail.starts_with("node.kubernetes.io/")
            });
            (
                count(Blocker::is_by_choice),
                foreign_taints,
                count(|own| own.near_miss.is_none()),
                group.fixer(),
                group.blockers.len(),
            )
        });
        groups
    }
}

/// How much of what is wanted the node has.
fn nearness(obstacle: &Obstacle<'_>) -> f64 {
    match obstacle {
        Obstacle::Resource { wanted, free, .. } => free.approximate() / wanted.approximate(),
        _ => 1.0,
    }
}
