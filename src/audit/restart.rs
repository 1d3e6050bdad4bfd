//! Restarts every pod on paper, with the policy and without, and finds the workloads that come back short.
//!
//! Each restart is tried in many orders (see [`packing`]). A workload that is short in all of them is sure to be; one
//! that is short in some is a tight fit. The policy is blamed only for what is worse with it than without.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::policy::Pool;
use crate::scheduler::nodes::NodeId;
use crate::scheduler::packing::{self, MAX_RUNS, Run};
use crate::scheduler::{Occupancy, PodId, Scheduler, WholePod};
use crate::snapshot::{Kind, NewNode, Survey};

/// A position in the audit's list of workloads.
pub(super) type WorkloadId = usize;
/// Pods that are counted together: all those of a workload, or one pod of a DaemonSet, since no other can stand in for it.
type BatchId = usize;
/// A bit for each run.
type Runs = u128;
const _: () = assert!(MAX_RUNS <= Runs::BITS as usize);

/// The pods of the cluster. `before`, `after` and `restarts` have an entry for each one that restarts.
#[derive(Default)]
pub(super) struct Plan<'a> {
    /// Static pods, and those of namespaces that are not judged.
    pub staying: Vec<WholePod<'a>>,
    pub before: Vec<WholePod<'a>>,
    pub after: Vec<WholePod<'a>>,
    pub restarts: Vec<PodRestart>,
}

impl<'a> Plan<'a> {
    /// A workload's pods must be added one after another.
    pub fn add(
        &mut self,
        workload: WorkloadId,
        [before, after]: [WholePod<'a>; 2],
        pool: Option<Arc<Pool>>,
        comeback: Comeback,
        is_held_back: bool,
    ) {
        let batch = match self.restarts.last() {
            Some(last) if last.workload == workload && comeback != Comeback::ToItsNode => last.batch,
            Some(last) => last.batch + 1,
            None => 0,
        };
        let is_owed_a_node = after.node.is_some() || is_held_back;
        self.before.push(before);
        self.after.push(after);
        self.restarts.push(PodRestart { workload, batch, pool, comeback, is_owed_a_node });
    }
}

pub(super) struct PodRestart {
    pub workload: WorkloadId,
    batch: BatchId,
    /// The pool that the policy confines it to.
    pub pool: Option<Arc<Pool>>,
    pub comeback: Comeback,
    /// It has one today, or waits for one with placement that the policy gave it.
    is_owed_a_node: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Comeback {
    Returns,
    /// A DaemonSet's pod.
    ToItsNode,
    /// The webhook would refuse it, so it takes no room.
    Denied,
    /// It stands for a workload that has no pod just now, such as a CronJob. It needs a node that suits it, but no room.
    Idle,
}

impl Comeback {
    fn needs_room(self) -> bool {
        matches!(self, Self::Returns | Self::ToItsNode)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ShortageKind {
    /// Not one of its pods fits, even on an empty node.
    NoNode,
    /// In no order do all its pods fit.
    NoRoom,
    /// In every order some workload of an [`Overflow`] is short, and it may be this one.
    Overflow,
    /// Its pods fit in some orders.
    Tight,
}

pub(super) struct Shortage {
    pub workload: WorkloadId,
    batch: BatchId,
    pub cause: ShortageKind,
    /// Whether it is worse with the policy than without.
    pub is_policys: bool,
    pub pool: Option<Arc<Pool>>,
    /// Its pods that are owed a node, and whether any has one today.
    pub pods: usize,
    pub is_running: bool,
    pub placed_at_best: usize,
    /// One of its pods that found no node, and what kept it off them.
    pub example: PodId,
    pub obstacles: String,
    pub new_node: NewNode,
}

/// Workloads that compete for some nodes, and never all fit.
pub(super) struct Overflow {
    /// Positions in [`Forecast::shortages`].
    pub rivals: Vec<usize>,
    pub pool: Option<Arc<Pool>>,
}

pub(super) struct Forecast {
    pub shortages: Vec<Shortage>,
    pub overflows: Vec<Overflow>,
    /// Where each pod lands in the run that moves the fewest.
    pub nodes: Vec<Option<NodeId>>,
    /// For each pod, whether the policy rules out the node that it is on.
    pub is_displaced: Vec<bool>,
}

/// How one batch fared over all runs.
#[derive(Clone, Default)]
struct Results {
    owed: usize,
    is_running: bool,
    short_in: Runs,
    placed_at_best: usize,
    /// From the first run that left it short: a pod without a node, and why.
    example: Option<(PodId, String)>,
}

struct Trials {
    records: Vec<Results>,
    all_runs: Runs,
    first: Vec<Option<NodeId>>,
}

impl Trials {
    fn share_short(&self, batch: BatchId) -> f64 {
        f64::from(self.records[batch].short_in.count_ones()) / f64::from(self.all_runs.count_ones())
    }

    fn is_always_short(&self, batches: impl IntoIterator<Item = BatchId>) -> bool {
        batches.into_iter().fold(0, |runs, batch| runs | self.records[batch].short_in) == self.all_runs
    }
}

pub(super) struct Forecaster<'r, 'a> {
    pub survey: &'r Survey<'a>,
    pub plan: &'r Plan<'a>,
}

impl Forecaster<'_, '_> {
    pub fn forecast(&self) -> Forecast {
        let Plan { staying, before, after, restarts } = self.plan;
        let with_policy = self.survey.scheduler(staying, after);
        let admitted: Vec<_> = (0..restarts.len()).filter(|pod| restarts[*pod].comeback.needs_room()).collect();
        let trials = self.try_orders(&with_policy, &admitted);
        let is_displaced = |pod: PodId| match (restarts[pod].comeback, after[pod].node) {
            _ if Arc::ptr_eq(&before[pod].spec, &after[pod].spec) => false,
            (Comeback::Returns, Some(node)) => !with_policy.eligible(pod).contains(node),
            (Comeback::Idle, _) => restarts[pod].pool.is_some() && !self.survey.snapshot.has_read(Kind::Pods),
            _ => false,
        };
        let is_displaced = (0..restarts.len()).map(is_displaced).collect();
        let mut forecast = Forecast { shortages: Vec::new(), overflows: Vec::new(), nodes: Vec::new(), is_displaced };
        let without = LazyCell::new(|| self.survey.scheduler(staying, before));
        if trials.records.iter().any(|record| record.short_in != 0) {
            let present: Vec<_> = (0..restarts.len()).filter(|pod| restarts[*pod].comeback != Comeback::Idle).collect();
            let baseline = self.try_orders(&without, &present);
            forecast.shortages = self.shortages(&with_policy, &trials, &without, &baseline);
            forecast.overflows = self.overflows(&with_policy, &trials, &baseline, &mut forecast.shortages);
        }
        let empty = LazyCell::new(|| with_policy.occupancy());
        for (pod, restart) in restarts.iter().enumerate().filter(|(_, restart)| restart.comeback == Comeback::Idle) {
            let could_run =
                || has_large_enough_node(&without, pod) || self.survey.growth.node_for(&before[pod]) != NewNode::No;
            if !has_large_enough_node(&with_policy, pod) && could_run() {
                forecast.shortages.push(Shortage {
                    workload: restart.workload,
                    batch: restart.batch,
                    cause: ShortageKind::NoNode,
                    is_policys: true,
                    pool: restart.pool.clone(),
                    pods: 0,
                    is_running: false,
                    placed_at_best: 0,
                    example: pod,
                    obstacles: self.obstacles(&with_policy, &empty, pod),
                    new_node: self.survey.growth.node_for(&after[pod]),
                });
            }
        }
        forecast.nodes = trials.first;
        forecast
    }

    fn try_orders(&self, scheduler: &Scheduler<'_>, pods: &[PodId]) -> Trials {
        let restarts = &self.plan.restarts;
        let mut records = vec![Results::default(); restarts.last().map_or(0, |last| last.batch + 1)];
        for &pod in pods {
            let record = &mut records[restarts[pod].batch];
            record.owed += usize::from(restarts[pod].is_owed_a_node);
            record.is_running |= scheduler.waiting[pod].node.is_some();
        }
        let (start, mut all_runs, mut first) = (scheduler.occupancy(), 0, None);
        for (number, run) in packing::runs(scheduler, &start, pods).enumerate() {
            all_runs |= 1 << number;
            for own in pods.chunk_by(|a, b| restarts[*a].batch == restarts[*b].batch) {
                let record = &mut records[restarts[own[0]].batch];
                let placed = own.iter().filter(|pod| run.nodes[**pod].is_some()).count();
                record.placed_at_best = record.placed_at_best.max(placed);
                if placed < record.owed {
                    record.short_in |= 1 << number;
                    if record.example.is_none() {
                        record.example = self.example(scheduler, &run, own);
                    }
                }
            }
            first.get_or_insert(run.nodes);
        }
        Trials { records, all_runs, first: first.unwrap_or_default() }
    }

    fn example<'s>(&self, scheduler: &Scheduler<'s>, run: &Run<'s>, pods: &[PodId]) -> Option<(PodId, String)> {
        let left =
            pods.iter().copied().filter(|pod| run.nodes[*pod].is_none() && self.plan.restarts[*pod].is_owed_a_node);
        let pod = left.min_by_key(|pod| has_large_enough_node(scheduler, *pod))?;
        Some((pod, self.obstacles(scheduler, &run.occupancy, pod)))
    }

    /// Drawn from the nodes that come nearest to taking the pod.
    fn obstacles<'s>(&self, scheduler: &Scheduler<'s>, occupancy: &Occupancy<'s>, pod: PodId) -> String {
        let nodes: Box<dyn Iterator<Item = NodeId>> = match &self.plan.restarts[pod].pool {
            _ if !scheduler.eligible(pod).is_empty() => Box::new(scheduler.eligible(pod).iter().copied()),
            Some(pool) => Box::new(
                self.survey.membership.nodes_of(pool).iter().filter_map(|own| self.survey.nodes.find(&own.node.name)),
            ),
            None => Box::new(scheduler.waiting[pod].node.into_iter()),
        };
        scheduler.why_not(occupancy, pod, nodes)
    }

    fn shortages(
        &self,
        after: &Scheduler<'_>,
        trials: &Trials,
        before: &Scheduler<'_>,
        baseline: &Trials,
    ) -> Vec<Shortage> {
        let (is_moved, is_disturbed) = self.changes(after, before);
        let mut shortages = Vec::new();
        for (batch, record) in trials.records.iter().enumerate() {
            let Some((pod, obstacles)) = record.example.clone() else { continue };
            let demands = &after.waiting[pod].demands;
            let cause = if !trials.is_always_short([batch]) {
                ShortageKind::Tight
            } else if !has_large_enough_node(after, pod) || (record.placed_at_best == 0 && demands.waits_for_others()) {
                ShortageKind::NoNode
            } else {
                ShortageKind::NoRoom
            };
            let is_policys = if baseline.is_always_short([batch]) {
                record.placed_at_best < baseline.records[batch].placed_at_best && is_moved.contains(&batch)
            } else {
                // Runs are random, so only a clear rise counts, and only where the policy could have caused it.
                let could_be_caused = !demands.affinity.is_empty()
                    || !demands.anti_affinity.is_empty()
                    || after.eligible(pod).iter().any(|node| is_disturbed[*node]);
                is_moved.contains(&batch)
                    || (could_be_caused
                        && (cause != ShortageKind::Tight
                            || trials.share_short(batch) > 2.0 * baseline.share_short(batch)))
            };
            shortages.push(Shortage {
                workload: self.plan.restarts[pod].workload,
                batch,
                cause,
                is_policys,
                pool: self.plan.restarts[pod].pool.clone(),
                pods: record.owed,
                is_running: record.is_running,
                placed_at_best: record.placed_at_best,
                example: pod,
                obstacles,
                new_node: self.survey.growth.node_for(&after.waiting[pod]),
            });
        }
        shortages
    }

    /// The batches whose choice of nodes the policy changes, and for each node whether one of those can land on it.
    fn changes(&self, after: &Scheduler<'_>, before: &Scheduler<'_>) -> (HashSet<BatchId>, Vec<bool>) {
        let (mut is_moved, mut is_disturbed) = (HashSet::new(), vec![false; self.survey.nodes.all.len()]);
        let mut compared = HashMap::new();
        for (pod, restart) in
            self.plan.restarts.iter().enumerate().filter(|(_, restart)| restart.comeback == Comeback::Returns)
        {
            let (old, new) = (&before.waiting[pod], &after.waiting[pod]);
            let is_swayed = old.spec.preferences() != new.spec.preferences()
                || (!new.demands.spread.is_empty() && old.spec.required_terms() != new.spec.required_terms());
            let (old, new) = (before.eligible(pod), after.eligible(pod));
            let differs = *compared.entry((old, new, is_swayed)).or_insert_with(|| {
                let differs = is_swayed || **old != **new;
                if differs {
                    new.iter().for_each(|node| is_disturbed[*node] = true);
                }
                differs
            });
            if differs {
                is_moved.insert(restart.batch);
            }
        }
        (is_moved, is_disturbed)
    }

    /// Groups the tight fits that share a node, and finds the groups of which every run leaves some member short.
    fn overflows(
        &self,
        after: &Scheduler<'_>,
        trials: &Trials,
        baseline: &Trials,
        shortages: &mut [Shortage],
    ) -> Vec<Overflow> {
        let mut regions = Regions::new(self.survey.nodes.all.len());
        let mut contested = Vec::new();
        let mut joined = HashSet::new();
        for (position, shortage) in
            shortages.iter().enumerate().filter(|(_, shortage)| shortage.cause == ShortageKind::Tight)
        {
            let Some((pod, _)) = trials.records[shortage.batch].example else { continue };
            let eligible = after.eligible(pod);
            if joined.insert(eligible) {
                eligible.windows(2).for_each(|pair| regions.join(pair[0], pair[1]));
            }
            contested.extend(eligible.first().map(|node| (position, *node)));
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (position, node) in contested {
            groups.entry(regions.root(node)).or_default().push(position);
        }

        let mut overflows = Vec::new();
        for rivals in groups.into_values() {
            let batches = || rivals.iter().map(|position| shortages[*position].batch);
            let is_policys = rivals.iter().any(|position| shortages[*position].is_policys);
            if is_policys && trials.is_always_short(batches()) && !baseline.is_always_short(batches()) {
                let mut pools: Vec<_> =
                    rivals.iter().filter_map(|position| shortages[*position].pool.clone()).collect();
                pools.sort_by(|a, b| a.id.cmp(&b.id));
                let pool =
                    pools.chunk_by(|a, b| a.id == b.id).max_by_key(|same| same.len()).map(|same| same[0].clone());
                for position in &rivals {
                    (shortages[*position].cause, shortages[*position].is_policys) = (ShortageKind::Overflow, true);
                }
                overflows.push(Overflow { rivals, pool });
            }
        }
        overflows
    }
}

fn has_large_enough_node(scheduler: &Scheduler<'_>, pod: PodId) -> bool {
    scheduler.eligible(pod).iter().any(|node| scheduler.is_large_enough(pod, *node))
}

/// Disjoint sets of nodes.
struct Regions {
    parents: Vec<NodeId>,
}

impl Regions {
    fn new(nodes: usize) -> Self {
        Self { parents: (0..nodes).collect() }
    }

    fn root(&mut self, mut node: NodeId) -> NodeId {
        while self.parents[node] != node {
            self.parents[node] = self.parents[self.parents[node]];
            node = self.parents[node];
        }
        node
    }

    fn join(&mut self, one: NodeId, other: NodeId) {
        let root = self.root(other);
        self.parents[root] = self.root(one);
    }
}
