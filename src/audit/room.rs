//! How much of each pool its pods request, today and after the restart.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::restart::{Comeback, Plan};
use crate::scheduler::WholePod;
use crate::scheduler::filters::resources::{self, Amounts, CPU, MEMORY, PODS};
use crate::scheduler::nodes::NodeId;
use crate::scheduler::quantity::Quantity;
use crate::snapshot::Survey;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolSummary {
    pub name: String,
    pub reserved: bool,
    pub nodes: usize,
    pub pods: usize,
    /// Whether Karpenter or another autoscaler adds nodes to it.
    pub can_grow: bool,
    /// Empty where the size of its nodes is not known.
    pub room: Vec<Room>,
    /// Pods that run today and are sent here, and for which no present node has room.
    pub pods_without_room: usize,
    /// Whether anything but node agents runs here or is sent here.
    #[serde(skip)]
    pub(super) has_users: bool,
}

/// One resource of a pool. In JSON, CPU is in cores and memory in bytes.
#[derive(Serialize)]
pub struct Room {
    pub resource: String,
    #[serde(serialize_with = "as_number")]
    pub allocatable: Quantity,
    #[serde(serialize_with = "as_number")]
    pub before: Quantity,
    /// With the pods that find no room, so it can exceed what is allocatable.
    #[serde(serialize_with = "as_number")]
    pub after: Quantity,
}

fn as_number<S: Serializer>(amount: &Quantity, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_f64(amount.approximate())
}

impl Room {
    /// Before and after, rounded up so that no overflow reads as 100%.
    pub fn percentages(&self) -> [u64; 2] {
        [self.before, self.after]
            .map(|used| (used.approximate() * 100.0 / self.allocatable.approximate() - 1e-9).ceil() as u64)
    }
}

impl PoolSummary {
    pub fn is_used(&self) -> bool {
        self.has_users
    }

    pub fn fullest_percentage(&self) -> u64 {
        self.room.iter().map(|room| room.percentages()[1]).max().unwrap_or(0)
    }
}

/// In the order of the survey's pools. `running` are the pods as they are today, and `landed` is where the plan's pods go.
pub(super) fn summaries(
    Survey { membership, growth, nodes, .. }: &Survey<'_>,
    running: &[WholePod<'_>],
    plan: &Plan<'_>,
    landed: &[Option<NodeId>],
) -> Vec<PoolSummary> {
    let mut totals = HashMap::new();
    let mut add = |sums: &mut [Amounts], pools: &[usize], pod: &WholePod<'_>| {
        for pool in pools {
            let total = totals.entry(Arc::as_ptr(&pod.demands)).or_insert_with(|| pod.demands.footprint.total());
            resources::add(&mut sums[*pool], total);
        }
    };
    let pools_of = |node: Option<NodeId>| node.map_or(&[][..], |node| membership.pools_of(nodes.name(node)));
    let count = membership.pools.len();
    let (mut before, mut after, mut homeless) =
        (vec![Amounts::new(); count], vec![Amounts::new(); count], vec![0; count]);
    running.iter().for_each(|pod| add(&mut before, pools_of(pod.node), pod));
    plan.staying.iter().for_each(|pod| add(&mut after, pools_of(pod.node), pod));
    for ((pod, restart), node) in plan.after.iter().zip(&plan.restarts).zip(landed) {
        add(&mut after, pools_of(*node), pod);
        let sent_to = restart.pool.as_ref().and_then(|pool| membership.position(&pool.id));
        if let (Some(pool), Some(_), None, Comeback::Returns) = (sent_to, pod.node, node, restart.comeback) {
            add(&mut after, &[pool], pod);
            homeless[pool] += 1;
        }
    }

    let mut summaries = Vec::with_capacity(count);
    for (position, members) in membership.pools.iter().enumerate() {
        let mut allocatable = Amounts::new();
        if members.nodes.iter().all(|node| node.allocatable.is_some()) {
            members
                .nodes
                .iter()
                .flat_map(|node| &node.allocatable)
                .for_each(|own| resources::add(&mut allocatable, own));
        }
        let room = allocatable.into_iter().map(|(resource, allocatable)| {
            let [before, after] =
                [&before, &after].map(|sums| sums[position].get(&resource).copied().unwrap_or_default());
            Room { resource: resource.into(), allocatable, before, after }
        });
        let is_notable = |room: &Room| {
            room.allocatable > Quantity::ZERO
                && match room.resource.as_str() {
                    CPU | MEMORY => true,
                    PODS => room.percentages()[1] > 50,
                    _ => room.before.max(room.after) > Quantity::ZERO,
                }
        };
        summaries.push(PoolSummary {
            name: members.pool.name.clone(),
            reserved: members.pool.is_reserved(),
            nodes: members.nodes.len(),
            pods: 0,
            can_grow: growth.can_grow(&members.pool),
            room: room.filter(is_notable).collect(),
            pods_without_room: homeless[position],
            has_users: false,
        });
    }
    summaries
}
