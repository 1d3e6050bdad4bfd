//! What `kubectl drain --ignore-daemonsets` would do.
//!
//! It cordons the nodes and asks the Eviction API for each pod, again and again until it may. A budget lets a few pods
//! go at a time, and gets each one back when its replacement is ready. So a budget that is too small only slows the
//! drain. It blocks it if it allows none now, or once it has been spent on pods whose replacements do not run.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::relocation::{Destination, Roster};
use super::{Eviction, Nodes, Overrun, PodName, Stranded, coverage_notes, require_pods};
use crate::model::{Effect, Taint, UNSCHEDULABLE};
use crate::policy::Policy;
use crate::scheduler::PodId;
use crate::scheduler::budgets::BudgetIndex;
use crate::scheduler::nodes::WholeNode;
use crate::snapshot::{Error, Phase, Snapshot, StoredPod, Survey};
use crate::text::{counted, listed};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drain {
    pub nodes: Vec<String>,
    pub evicted: Vec<Eviction>,
    /// Those of them whose replacements would not run.
    pub stranded: Vec<Stranded>,
    /// The pods that a budget would never let go.
    pub blocked: Vec<Held>,
    /// The budgets that hold them.
    pub budgets: Vec<Overrun>,
    /// The budgets that make the drain wait for replacements to become ready.
    pub slowed_by: Vec<Overrun>,
    /// What could not be read, and could make the answer worse.
    pub errors: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Held {
    #[serde(flatten)]
    pub pod: PodName,
    pub budgets: Vec<String>,
    pub reason: String,
}

impl Drain {
    /// Whether it would finish, with every pod running elsewhere.
    pub fn is_harmless(&self) -> bool {
        self.blocked.is_empty() && self.evicted.iter().all(|eviction| eviction.replaced && !eviction.stranded)
    }
}

/// What the Eviction API makes of a pod.
enum Clearance {
    Free,
    /// It draws one disruption from this budget.
    Draws(usize),
    Refused(Vec<usize>, String),
}

fn clearance(budgets: &BudgetIndex<'_>, namespace: &str, pod: &StoredPod) -> Clearance {
    if pod.status.phase == Phase::Pending {
        return Clearance::Free;
    }
    let covering = budgets.covering(namespace, &pod.shape.labels);
    match covering[..] {
        [] => Clearance::Free,
        [id] if pod.status.is_unready && budgets.all[id].lets_unready_pods_go() => Clearance::Free,
        [id] if budgets.all[id].allowed() > 0 => Clearance::Draws(id),
        [_] => Clearance::Refused(covering, "its budget allows no disruption".to_owned()),
        _ => Clearance::Refused(covering, "the Eviction API refuses a pod that has more than one budget".to_owned()),
    }
}

pub fn drain(policy: &Policy, snapshot: &Snapshot, nodes: &Nodes) -> Result<Drain, Error> {
    let today = Survey::new(policy, snapshot)?;
    require_pods(snapshot)?;
    let chosen = nodes.find(&today)?;
    let cordoned: BTreeMap<_, _> = chosen.iter().map(|id| (*id, today.nodes.all[*id].cordoned())).collect();
    let nodes = today.nodes.all.iter().enumerate().map(|(id, old)| cordoned.get(&id).unwrap_or(old));
    let survey = Survey::with_nodes(policy, snapshot, nodes);
    let is_drained = |pod: &StoredPod| {
        !pod.is_daemon() && !pod.is_mirror() && survey.nodes.find(&pod.node).is_some_and(|node| chosen.contains(&node))
    };
    let roster = Roster::new(&survey, is_drained)?;

    let budgets = BudgetIndex::new(snapshot.budgets.values().collect());
    let (mut held, mut drawn) = (BTreeMap::new(), BTreeMap::<usize, Vec<PodId>>::new());
    for (pod, (key, stored)) in roster.stored.iter().enumerate() {
        match clearance(&budgets, &key.0, stored) {
            Clearance::Free => {}
            Clearance::Draws(budget) => drawn.entry(budget).or_default().push(pod),
            Clearance::Refused(budgets, reason) => _ = held.insert(pod, (budgets, reason)),
        }
    }
    let scheduler = survey.scheduler(&roster.bound, &roster.waiting);
    let is_replaced = |pod: &PodId| roster.stored[*pod].1.controller.is_some();
    let leaving: Vec<_> = (0..roster.waiting.len()).filter(|pod| !held.contains_key(pod) && is_replaced(pod)).collect();
    let mut occupancy = scheduler.occupancy_with_at_home(held.keys().copied());
    let mut destinations = roster.relocate(&survey, &scheduler, &mut occupancy, &leaving);

    let names = chosen.iter().map(|id| survey.nodes.name(*id).to_owned()).collect();
    let mut drain = Drain { nodes: names, notes: coverage_notes(snapshot), ..Drain::default() };
    let is_lost = |pod: &PodId| matches!(destinations.get(pod), None | Some(Destination::Nowhere(_)));
    for (id, pods) in drawn {
        let (budget, lost) = (budgets.all[id], pods.iter().copied().filter(is_lost).collect::<Vec<_>>());
        let reason =
            format!("its budget is spent on {} whose replacement would not run", counted(budget.allowed(), "pod"));
        held.extend(lost.iter().skip(budget.allowed()).map(|pod| (*pod, (vec![id], reason.clone()))));
        if lost.len() <= budget.allowed() && pods.len() > budget.allowed() {
            drain.slowed_by.push(Overrun::of(budget, pods.len()));
        }
        // Of identical replicas, those that go first get the room. Where they differ, the order decides.
        let differ =
            |a: PodId, b: PodId| scheduler.eligible(a) != scheduler.eligible(b) || is_replaced(&a) != is_replaced(&b);
        if lost.len() == budget.allowed() && pods.iter().any(|pod| !is_lost(pod) && differ(*pod, lost[0])) {
            let name = &budget.metadata.name;
            drain
                .notes
                .push(format!("the budget {name} blocks the drain too if the pods that do not come back go first"));
        }
    }
    let caveats = roster.caveats(&survey, leaving.into_iter().filter(|pod| !is_lost(pod)));
    drain.errors = caveats.errors;
    drain.notes.extend(caveats.notes);

    let mut blocking = BTreeSet::new();
    for pod in 0..roster.waiting.len() {
        let name = roster.name(&survey, pod);
        if let Some((ids, reason)) = held.remove(&pod) {
            let names = ids.iter().map(|id| budgets.all[*id].metadata.name.clone()).collect();
            drain.blocked.push(Held { pod: name, budgets: names, reason });
            blocking.extend(ids);
        } else {
            drain.evicted.push(Eviction::new(name, is_replaced(&pod), destinations.remove(&pod), &mut drain.stranded));
        }
    }
    let mut ready: BTreeMap<_, _> = blocking.into_iter().map(|id| (id, 0)).collect();
    for (key, pod) in roster.stored.iter().filter(|(_, pod)| !pod.status.is_unready) {
        budgets
            .covering(&key.0, &pod.shape.labels)
            .into_iter()
            .for_each(|id| _ = ready.entry(id).and_modify(|count| *count += 1));
    }
    drain.budgets = ready.into_iter().map(|(id, count)| Overrun::of(budgets.all[id], count)).collect();
    let unowned =
        listed(drain.evicted.iter().filter(|eviction| !eviction.replaced).map(|eviction| &eviction.pod.owner));
    if !unowned.is_empty() {
        drain.notes.push(format!("nothing would replace {unowned}, so kubectl drain needs --force"));
    }
    Ok(drain)
}

impl WholeNode {
    /// With the taint that a controller then adds, which a spread constraint may honour.
    fn cordoned(&self) -> Self {
        let mut whole = Self { is_cordoned: true, ..self.clone() };
        whole.node.taints.push(Taint::new(UNSCHEDULABLE, "", Effect::NoSchedule));
        whole
    }
}
