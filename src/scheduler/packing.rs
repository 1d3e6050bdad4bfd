//! Places many pods, in many orders, to tell what always fits from what fits only with luck and what never does.
//!
//! The real scheduler takes pods as they come and breaks ties at random, so no one run predicts it. The first runs here
//! try hard to place everything, the next is as unlucky as an order can be, and the rest are shuffled. All are seeded,
//! so one input has one answer.

use std::cmp::Reverse;
use std::sync::Arc;

use fastrand::Rng;
use rustc_hash::FxHashSet;

use super::nodes::NodeId;
use super::{Occupancy, PodId, Scheduler};
use crate::model::Effect;

/// Small clusters, where luck matters most, get the most runs.
const PLACEMENTS_IN_ALL: usize = 100_000;
const MIN_RUNS: usize = 6;
pub(crate) const MAX_RUNS: usize = 128;
/// Like the real scheduler, a run compares only some of the nodes that fit.
const NODES_COMPARED: usize = 8;
const NODES_SEARCHED_FOR_A_BETTER: usize = 64;
/// How often pods that wait for others are tried again. This bounds the length of a chain of pod affinities.
const MAX_PASSES: usize = 32;

/// The outcome of one order.
pub(crate) struct Run<'a> {
    /// By [`PodId`]. `None` for a pod that was left without a node, or was not to be placed.
    pub nodes: Vec<Option<NodeId>>,
    pub occupancy: Occupancy<'a>,
}

#[derive(Clone, Copy)]
enum Choice {
    /// The node that it was on, or none.
    Home,
    /// The fullest node, which leaves whole nodes for large pods.
    Fullest,
    /// As the scheduler scores nodes, with this much noise for the scores that are not modelled.
    Emptiest(f64),
}

/// Runs that each place `pods` on top of `start`.
pub(crate) fn runs<'s, 'a>(
    scheduler: &'s Scheduler<'a>,
    start: &'s Occupancy<'a>,
    pods: &[PodId],
) -> impl Iterator<Item = Run<'a>> + use<'s, 'a> {
    let mut hardest_first = pods.to_vec();
    hardest_first.sort_by_cached_key(|&pod| {
        let (eligible, demands) = (scheduler.eligible(pod), &scheduler.waiting[pod].demands);
        let left = eligible.first().map_or(0.0, |node| scheduler.share_left(start, pod, *node));
        let is_free_to_share = demands.anti_affinity.is_empty() && demands.host_ports.is_empty();
        (eligible.len(), is_free_to_share, (left * 1e6) as i64)
    });
    let count = (PLACEMENTS_IN_ALL / pods.len().max(1)).clamp(MIN_RUNS, MAX_RUNS);
    (0..count).map(move |number| {
        let mut packer = Packer {
            scheduler,
            random: Rng::with_seed(number as u64),
            run: Run { nodes: vec![None; scheduler.waiting.len()], occupancy: start.clone() },
        };
        let mut order = hardest_first.clone();
        match number {
            0 => {
                order = packer.place_all(order, Choice::Home);
                packer.place_all(order, Choice::Emptiest(0.0))
            }
            1 => packer.place_all(order, Choice::Fullest),
            2 => {
                order.reverse();
                packer.place_all(order, Choice::Emptiest(0.0))
            }
            _ => {
                packer.shuffle(&mut order, number % 2 == 0);
                packer.place_all(order, Choice::Emptiest([0.1, 0.4, 1.0][number % 3]))
            }
        };
        packer.run
    })
}

struct Packer<'s, 'a> {
    scheduler: &'s Scheduler<'a>,
    random: Rng,
    run: Run<'a>,
}

impl Packer<'_, '_> {
    /// A controller makes its replicas in one burst, so they often come together.
    fn shuffle(&mut self, order: &mut [PodId], keeps_replicas_together: bool) {
        if keeps_replicas_together {
            let waiting = self.scheduler.waiting;
            let mut bursts: Vec<_> = order.chunk_by(|a, b| Arc::ptr_eq(&waiting[*a].spec, &waiting[*b].spec)).collect();
            self.random.shuffle(&mut bursts);
            let shuffled = bursts.concat();
            order.copy_from_slice(&shuffled);
        } else {
            self.random.shuffle(order);
        }
    }

    /// Returns the pods that are left.
    fn place_all(&mut self, mut order: Vec<PodId>, choice: Choice) -> Vec<PodId> {
        let scheduler = self.scheduler;
        // A pod of higher priority gets its room in the end, if need be by preemption.
        order.sort_by_key(|pod| Reverse(scheduler.waiting[*pod].demands.priority));
        // Resources only run out, so a search that found none need not be repeated for the next replica.
        let mut exhausted = FxHashSet::default();
        for pass in 0..MAX_PASSES {
            let waiting_before = order.len();
            order.retain(|&pod| {
                let demands = &scheduler.waiting[pod].demands;
                let search = (scheduler.eligible(pod), Arc::as_ptr(demands));
                if (pass > 0 && !demands.waits_for_others()) || exhausted.contains(&search) {
                    return true;
                }
                let Some(node) = self.choose(pod, choice) else {
                    let has_resources = |node: &NodeId| scheduler.has_resources(&self.run.occupancy, pod, *node);
                    if !matches!(choice, Choice::Home) && !search.0.iter().any(has_resources) {
                        exhausted.insert(search);
                    }
                    return true;
                };
                scheduler.bind(&mut self.run.occupancy, pod, node);
                self.run.nodes[pod] = Some(node);
                false
            });
            if order.len() == waiting_before {
                break;
            }
        }
        order
    }

    fn choose(&mut self, pod: PodId, choice: Choice) -> Option<NodeId> {
        let (scheduler, occupancy) = (self.scheduler, &self.run.occupancy);
        let eligible = scheduler.eligible(pod);
        if let Choice::Home = choice {
            let home = scheduler.waiting[pod].node?;
            return (eligible.contains(home) && scheduler.has_room(occupancy, pod, home)).then_some(home);
        }
        let (before, after) = eligible.split_at(self.random.usize(..eligible.len().max(1)));
        let (mut best, mut compared) = (None, 0);
        for (searched, &node) in after.iter().chain(before).enumerate() {
            if compared == NODES_COMPARED || (compared > 0 && searched >= NODES_SEARCHED_FOR_A_BETTER) {
                break;
            }
            if !scheduler.has_room(occupancy, pod, node) {
                continue;
            }
            let left = scheduler.share_left(occupancy, pod, node);
            let score = match choice {
                Choice::Emptiest(noise) => left + noise * self.random.f64() + liking(scheduler, pod, node),
                _ => -left,
            };
            if best.is_none_or(|(_, highest)| score > highest) {
                best = Some((node, score));
            }
            compared += 1;
        }
        best.map(|(node, _)| node)
    }
}

/// Preferred node affinity and `PreferNoSchedule`, with the weights that the scheduler gives them beside free room.
fn liking(scheduler: &Scheduler<'_>, pod: PodId, node: NodeId) -> f64 {
    let (spec, node) = (&scheduler.waiting[pod].spec, &scheduler.nodes.all[node].node);
    let (mut met, mut all) = (0.0, 0.0_f64);
    for preference in spec.preferences() {
        all += f64::from(preference.weight);
        if preference.preference.matches(node) {
            met += f64::from(preference.weight);
        }
    }
    let is_shunned = node.taints.iter().any(|taint| taint.effect == Effect::PreferNoSchedule && !spec.tolerates(taint));
    2.0 * met / all.max(1.0) - if is_shunned { 3.0 } else { 0.0 }
}
