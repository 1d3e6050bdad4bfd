//! The pod's requests, against what is left of the node's `status.allocatable`. Kubernetes calls this NodeResourcesFit.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::Deserialize;

use super::Obstacle;
use crate::model::decode;
use crate::scheduler::nodes::{NodeId, NodeIndex};
use crate::scheduler::quantity::Quantity;

pub(crate) const CPU: &str = "cpu";
pub(crate) const MEMORY: &str = "memory";
/// Each pod takes one.
pub(crate) const PODS: &str = "pods";

/// By the name of the resource.
pub(crate) type Amounts = BTreeMap<CompactString, Quantity>;

/// A `resources` field.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(crate) struct Resources {
    #[serde(deserialize_with = "decode::nullable")]
    requests: Amounts,
    #[serde(deserialize_with = "decode::nullable")]
    limits: Amounts,
}

impl Resources {
    /// A container's limit stands in for a request that it leaves out.
    pub fn into_requests(mut self) -> Amounts {
        self.limits.append(&mut self.requests);
        self.limits
    }
}

/// All the requests in a pod's spec.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Footprint {
    pub containers: Vec<Amounts>,
    /// In order, each with whether it is a sidecar.
    pub init_containers: Vec<(bool, Amounts)>,
    pub pod_level: Resources,
    pub overhead: Amounts,
}

impl Footprint {
    /// Gives each container the requests that it lacks, as a LimitRange does.
    pub fn fill_in(&mut self, defaults: &Amounts) {
        for requests in self.containers.iter_mut().chain(self.init_containers.iter_mut().map(|(_, requests)| requests))
        {
            for (name, amount) in defaults {
                requests.entry(name.clone()).or_insert(*amount);
            }
        }
    }

    /// What the scheduler sets aside for the pod: the most that its containers need at any one time.
    pub fn total(&self) -> Amounts {
        let (mut running, mut peak) = (Amounts::new(), Amounts::new());
        for (is_sidecar, requests) in &self.init_containers {
            let mut during = running.clone();
            add(&mut during, requests);
            raise(&mut peak, &during);
            if *is_sidecar {
                running = during;
            }
        }
        self.containers.iter().for_each(|requests| add(&mut running, requests));
        raise(&mut peak, &running);
        for (name, limit) in &self.pod_level.limits {
            peak.entry(name.clone()).or_insert(*limit);
        }
        peak.extend(self.pod_level.requests.clone());
        add(&mut peak, &self.overhead);
        peak.insert(PODS.into(), Quantity::whole(1));
        peak.retain(|_, amount| *amount > Quantity::ZERO);
        peak.into_iter().map(|(name, amount)| (name.clone(), as_counted(&name, amount))).collect()
    }
}

fn as_counted(resource: &str, amount: Quantity) -> Quantity {
    if resource == CPU { amount } else { amount.rounded_up() }
}

pub(crate) fn add(sum: &mut Amounts, more: &Amounts) {
    for (name, amount) in more {
        let total = sum.entry(name.clone()).or_default();
        *total = *total + *amount;
    }
}

fn raise(peak: &mut Amounts, to: &Amounts) {
    for (name, amount) in to {
        let highest = peak.entry(name.clone()).or_default();
        *highest = (*highest).max(*amount);
    }
}

/// A pod's total, with each resource as its position in a [`Capacity`].
pub(in crate::scheduler) type Requests = [(usize, Quantity)];

/// What each node has in all, of each resource that some pod requests.
pub(in crate::scheduler) struct Capacity {
    names: Vec<CompactString>,
    /// A row of `names` for each node. What is free has the same layout.
    pub allocatable: Vec<Quantity>,
}

impl Capacity {
    pub fn new(nodes: &NodeIndex<'_>, names: Vec<CompactString>) -> Self {
        let rows = nodes.all.iter().flat_map(|node| {
            names.iter().map(|name| match &node.allocatable {
                Some(amounts) => as_counted(name, amounts.get(name).copied().unwrap_or_default()),
                None => Quantity::whole(i64::MAX),
            })
        });
        Self { allocatable: rows.collect(), names }
    }

    pub fn cell(&self, node: NodeId, resource: usize) -> usize {
        node * self.names.len() + resource
    }

    pub fn obstacles<'a>(
        &'a self,
        requests: &Requests,
        free: &[Quantity],
        node: NodeId,
    ) -> impl Iterator<Item = Obstacle<'a>> {
        requests.iter().filter_map(move |&(resource, wanted)| {
            let cell = self.cell(node, resource);
            (wanted > free[cell]).then(|| Obstacle::Resource {
                name: &self.names[resource],
                wanted,
                free: free[cell],
                allocatable: self.allocatable[cell],
            })
        })
    }

    /// The share of the node that would be left of the resource that the pod leaves least of.
    pub fn share_left(&self, requests: &Requests, free: &[Quantity], node: NodeId) -> f64 {
        let share = |&(resource, wanted): &(usize, Quantity)| {
            let cell = self.cell(node, resource);
            (free[cell] - wanted).approximate() / self.allocatable[cell].approximate()
        };
        requests.iter().map(share).fold(1.0, f64::min)
    }
}
