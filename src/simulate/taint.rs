//! What adding or removing taints would do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::relocation::{Destination, Roster};
use super::{Eviction, Nodes, Overrun, PodName, Stranded, TaintCommand, coverage_notes, require_pods};
use crate::engine::{Origin, Question, Request, Subject};
use crate::findings::ObjectName;
use crate::model::{Effect, Node, PodSpec, UNSCHEDULABLE, WorkloadKind};
use crate::policy::{Namespace, Policy, Pool};
use crate::scheduler::budgets::BudgetIndex;
use crate::scheduler::eviction::{Fate, fate};
use crate::scheduler::nodes::{NodeId, WholeNode};
use crate::scheduler::{Occupancy, PodId, Scheduler, built_in};
use crate::snapshot::{Error, Key, Snapshot, StoredPod, Survey};
use crate::text::{listed, quoted};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Simulation {
    pub nodes: Vec<String>,
    pub evicted: Vec<Eviction>,
    /// Pods that are evicted or waiting, or may one day restart, and would have no node left.
    pub stranded: Vec<Stranded>,
    pub budgets: Vec<Overrun>,
    pub daemon_sets: Vec<LostNodes>,
    /// Pods that tolerate a new NoExecute taint for ever, so that it does not empty the node.
    pub staying: Vec<PodName>,
    /// Pods whose pending eviction would be called off.
    pub spared: Vec<PodName>,
    /// Waiting pods that would gain a node.
    pub unblocked: Vec<PodName>,
    /// What could not be read, and could make the answer worse.
    pub errors: Vec<String>,
    pub notes: Vec<String>,
}

impl Simulation {
    pub fn is_harmless(&self) -> bool {
        self.evicted.is_empty() && self.stranded.is_empty() && self.daemon_sets.is_empty()
    }
}

#[derive(Serialize)]
pub struct LostNodes {
    pub namespace: String,
    pub name: String,
    pub nodes: Vec<String>,
    /// Whether its running pods go too, or only are not replaced.
    pub evicted: bool,
}

/// The cluster on both sides of the change.
struct Comparison<'s, 'a> {
    before: &'s Survey<'a>,
    after: &'s Survey<'a>,
    changed: &'s BTreeMap<NodeId, WholeNode>,
}

pub fn simulate(
    policy: &Policy,
    snapshot: &Snapshot,
    nodes: &Nodes,
    command: &TaintCommand,
) -> Result<Simulation, Error> {
    let before = Survey::new(policy, snapshot)?;
    require_pods(snapshot)?;
    let chosen = nodes.find(&before)?;
    let changed = command.apply(&before.nodes, &chosen)?;
    let nodes_after = before.nodes.all.iter().enumerate().map(|(id, old)| changed.get(&id).unwrap_or(old));
    let after = Survey::with_nodes(policy, snapshot, nodes_after);
    let comparison = Comparison { before: &before, after: &after, changed: &changed };

    let names = chosen.iter().map(|id| before.nodes.name(*id).to_owned()).collect();
    let mut simulation =
        Simulation { nodes: names, daemon_sets: comparison.lost_by_daemon_sets(), ..Simulation::default() };
    simulation.notes.extend(after.release_note(|node| comparison.sides(node).is_some()));
    simulation.notes.extend(comparison.opened_pools());
    let is_only_untainted = |(id, new): &(&NodeId, &WholeNode)| {
        let is_tainted = |whole: &WholeNode| whole.node.taints.iter().any(|taint| taint.key == UNSCHEDULABLE);
        new.is_cordoned && is_tainted(before.nodes.all[**id]) && !is_tainted(new)
    };
    let cordoned = listed(changed.iter().filter(is_only_untainted).map(|(_, whole)| &whole.node.name));
    if !cordoned.is_empty() {
        simulation.notes.push(format!(
            "{cordoned} would stay cordoned, since the scheduler reads spec.unschedulable: use kubectl uncordon"
        ));
    }
    simulation.notes.extend(command.overwrite_note(&before.nodes, &chosen));
    let taints: Vec<_> = command.added().cloned().collect();
    let typos =
        before.evaluate(&Request::new(Question::Validate, Subject::Taints(&taints), Namespace::None, Origin::Stated));
    simulation.notes.extend(typos.findings.iter().map(|own| format!("{}: {} {}", own.rule.id(), own.problem, own.fix)));
    simulation.notes.extend(coverage_notes(snapshot));

    let mut destinations = comparison.place(&mut simulation)?;
    let evicts = taints.iter().any(|taint| taint.effect == Effect::NoExecute);
    let budgets = BudgetIndex::new(snapshot.budgets.values().collect());
    let mut disrupted = BTreeMap::<usize, usize>::new();
    for (key, pod) in snapshot.pods.iter().filter(|(key, pod)| !pod.is_terminating && snapshot.is_judged(&key.0)) {
        let Some(fates) = comparison.fates(pod) else { continue };
        let name = || PodName::of(snapshot, key, pod);
        if let Some(after_seconds) = delay(fates) {
            let replaced = pod.controller.is_some() && pod.is_active();
            let eviction = Eviction::new(name(), replaced, destinations.remove(key), &mut simulation.stranded);
            simulation.evicted.push(Eviction { after_seconds, ..eviction });
            if !pod.status.is_unready {
                budgets
                    .covering(&key.0, &pod.shape.labels)
                    .into_iter()
                    .for_each(|id| *disrupted.entry(id).or_default() += 1);
            }
        } else if let (Fate::After(_), Fate::Stays) = fates {
            simulation.spared.push(name());
        } else if fates == (Fate::Stays, Fate::Stays) && evicts && can_move(pod) {
            simulation.staying.push(name());
        }
    }
    simulation.evicted.sort_by_key(|eviction| eviction.after_seconds);
    simulation.stranded.sort_by(|a, b| (&a.pod.namespace, &a.pod.name).cmp(&(&b.pod.namespace, &b.pod.name)));
    let overruns = disrupted.into_iter().map(|(id, evicted)| Overrun::of(budgets.all[id], evicted));
    simulation.budgets = overruns.filter(|overrun| overrun.evicted > overrun.allowed).collect();
    Ok(simulation)
}

fn can_move(pod: &StoredPod) -> bool {
    pod.is_active() && !pod.is_daemon() && !pod.is_mirror()
}

/// The seconds until the change evicts a pod that has these fates before and after it.
fn delay(fates: (Fate, Fate)) -> Option<i64> {
    match fates {
        (Fate::Stays | Fate::After(_), Fate::AtOnce) => Some(0),
        (Fate::Stays, Fate::After(seconds)) => Some(seconds),
        _ => None,
    }
}

impl<'a> Comparison<'_, 'a> {
    /// A changed node, before and after.
    fn sides(&self, name: &str) -> Option<(&Node, &Node)> {
        let id = self.before.nodes.find(name)?;
        Some((&self.before.nodes.all[id].node, &self.changed.get(&id)?.node))
    }

    fn fates(&self, pod: &StoredPod) -> Option<(Fate, Fate)> {
        let (old, new) = self.sides(&pod.node)?;
        Some((fate(&pod.shape.spec, &old.taints), fate(&pod.shape.spec, &new.taints)))
    }

    /// Returns where the evicted pods go. Of the others, reports those that gain or lose their last node.
    fn place(&self, simulation: &mut Simulation) -> Result<BTreeMap<&'a Key, Destination>, Error> {
        let is_affected = |pod: &StoredPod| pod.node.is_empty() || (can_move(pod) && self.sides(&pod.node).is_some());
        let roster = Roster::new(self.after, is_affected)?;
        let is_evicted = |pod: &PodId| self.fates(roster.stored[*pod].1).and_then(delay).is_some();
        let (evicted, others): (Vec<_>, Vec<_>) = (0..roster.waiting.len()).partition(is_evicted);
        let (replaced, unowned): (Vec<_>, Vec<_>) =
            evicted.iter().partition(|pod| roster.stored[**pod].1.controller.is_some());

        let after = self.after.scheduler(&roster.bound, &roster.waiting);
        let mut occupancy = after.occupancy_with_at_home(others.iter().copied());
        let mut destinations = roster.relocate(self.after, &after, &mut occupancy, &replaced);
        destinations
            .extend(unowned.into_iter().map(|pod| (pod, roster.destination(self.after, &after, &occupancy, pod))));
        let has_place = |destination: &Destination| !matches!(destination, Destination::Nowhere(_));
        let mut placed: Vec<_> = replaced.into_iter().filter(|pod| has_place(&destinations[pod])).collect();

        if !others.is_empty() {
            let before = self.before.scheduler(&roster.bound, &roster.waiting);
            let mut today = before.occupancy_with_at_home(0..roster.waiting.len());
            for pod in others {
                let had_node =
                    if_restarted(&before, &mut today, pod, |today| before.any_open_node(today, pod).is_some());
                let is_waiting = roster.waiting[pod].node.is_none();
                match if_restarted(&after, &mut occupancy, pod, |rest| {
                    roster.destination(self.after, &after, rest, pod)
                }) {
                    Destination::Nowhere(reason) if had_node => {
                        simulation.stranded.push(Stranded { pod: roster.name(self.after, pod), reason })
                    }
                    Destination::Node { .. } if is_waiting && !had_node => {
                        simulation.unblocked.push(roster.name(self.after, pod))
                    }
                    Destination::Node { .. }
                        if !is_waiting
                            && !roster.waiting[pod].node.is_some_and(|home| after.eligible(pod).contains(home)) =>
                    {
                        placed.push(pod)
                    }
                    _ => {}
                }
            }
        }
        let caveats = roster.caveats(self.after, placed.into_iter());
        simulation.errors = caveats.errors;
        simulation.notes.extend(caveats.notes);
        Ok(destinations.into_iter().map(|(pod, destination)| (roster.stored[pod].0, destination)).collect())
    }

    fn lost_by_daemon_sets(&self) -> Vec<LostNodes> {
        let snapshot = self.before.snapshot;
        let mut lost = BTreeMap::<ObjectName, (BTreeSet<&str>, bool)>::new();
        let mut note = |name: &ObjectName, spec: &PodSpec, node: &str| {
            if let Some((old, new)) = self.sides(node)
                && spec.fits(old)
                && !spec.fits(new)
                && snapshot.is_judged(&name.namespace)
            {
                let (nodes, is_evicted) = lost.entry(name.clone()).or_default();
                nodes.insert(&new.name);
                *is_evicted |= fate(spec, &new.taints) == Fate::AtOnce;
            }
        };
        for (name, workload) in snapshot.workloads.iter().filter(|(_, own)| own.kind == WorkloadKind::DaemonSet) {
            // The controller picks nodes by the template alone, whatever its pods gain later.
            let mut spec = PodSpec::clone(&workload.template.spec);
            built_in::add_to(&mut spec, true);
            self.changed.values().for_each(|whole| note(name, &spec, &whole.node.name));
        }
        // Where only pods were saved, they stand in for their template.
        for (key, pod) in snapshot.pods.iter().filter(|(_, pod)| pod.is_daemon() && self.sides(&pod.node).is_some()) {
            let owner = snapshot.owner_of(key, pod);
            if !snapshot.workloads.contains_key(&owner) {
                note(&owner, &pod.shape.spec, &pod.node);
            }
        }
        let entry = |(ObjectName { namespace, name, .. }, (nodes, evicted)): (_, (BTreeSet<&str>, _))| LostNodes {
            namespace,
            name,
            nodes: nodes.into_iter().map(str::to_owned).collect(),
            evicted,
        };
        lost.into_iter().map(entry).collect()
    }

    fn opened_pools(&self) -> impl Iterator<Item = String> {
        let mut names = BTreeSet::new();
        for (id, new) in self.changed {
            let pools = self.before.policy.pools_of(&self.before.nodes.all[*id].node).into_iter();
            let is_open = |pool: &Arc<Pool>| pool.is_reserved() && !pool.hard_taints().any(|own| own.is_on(&new.node));
            names.extend(pools.filter(is_open).map(|pool| quoted(&pool.name)));
        }
        names
            .into_iter()
            .map(|pool| format!("this opens nodes of the reserved pool {pool} to pods that are not allowed there"))
    }
}

/// Asks about the cluster without the pod, as its replacement would find it.
fn if_restarted<'s, T>(
    scheduler: &Scheduler<'s>,
    occupancy: &mut Occupancy<'s>,
    pod: PodId,
    ask: impl FnOnce(&Occupancy<'s>) -> T,
) -> T {
    let Some(home) = scheduler.waiting[pod].node else { return ask(occupancy) };
    scheduler.unbind(occupancy, pod, home);
    let answer = ask(occupancy);
    scheduler.bind(occupancy, pod, home);
    answer
}
