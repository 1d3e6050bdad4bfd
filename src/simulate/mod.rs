//! What adding or removing taints would do, before it is done.

mod taint_change;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use self::taint_change::{Change, Nodes};
use self::taint_change::{added, changed_nodes};
use crate::engine::{self, Modes, Origin, Question, Request, Subject};
use crate::findings::ObjectName;
use crate::model::{Effect, Node, PodSpec};
use crate::policy::{Gap, Namespace, Policy};
use crate::scheduler::built_in;
use crate::scheduler::eviction::{Fate, Fleet, fate};
use crate::snapshot::StoredPod;
use crate::snapshot::{Error, Snapshot, parked};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Simulation {
    pub nodes: Vec<String>,
    pub evicted: Vec<Eviction>,
    /// Pods that are evicted or waiting, or may one day restart, and would have no node left.
    pub stranded: Vec<PodName>,
    pub budgets: Vec<Overrun>,
    pub daemon_sets: Vec<LostNodes>,
    /// Pods that tolerate a new NoExecute taint for ever, so that it does not empty the node.
    pub staying: Vec<PodName>,
    /// Pods whose pending eviction would be called off.
    pub spared: Vec<PodName>,
    /// Waiting pods that would gain a node.
    pub unblocked: Vec<PodName>,
    pub notes: Vec<String>,
}

impl Simulation {
    pub fn is_harmless(&self) -> bool {
        self.evicted.is_empty() && self.stranded.is_empty() && self.daemon_sets.is_empty()
    }
}

#[derive(Clone, Serialize)]
pub struct PodName {
    pub namespace: String,
    pub name: String,
    /// Empty while the pod is not scheduled.
    pub node: String,
    pub owner: ObjectName,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Eviction {
    #[serde(flatten)]
    pub pod: PodName,
    pub after_seconds: i64,
    /// Whether a controller makes a new pod.
    pub replaced: bool,
    pub stranded: bool,
}

#[derive(Serialize)]
pub struct Overrun {
    pub namespace: String,
    pub name: String,
    pub allowed: usize,
    pub evicted: usize,
}

#[derive(Serialize)]
pub struct LostNodes {
    pub namespace: String,
    pub name: String,
    pub nodes: Vec<String>,
    /// Whether its running pods go too, or only are not replaced.
    pub evicted: bool,
}

pub fn simulate(policy: &Policy, snapshot: &Snapshot, nodes: &Nodes, changes: &[Change]) -> Result<Simulation, Error> {
    snapshot.require_nodes()?;
    if snapshot.is_saved && snapshot.pods.is_empty() {
        return Err(Error::Incomplete("Pods"));
    }
    let changed = changed_nodes(snapshot, nodes, changes)?;
    let mut before = Fleet::new(snapshot.nodes.values());
    let mut after = Fleet::new(snapshot.nodes.values().map(|node| changed.get(node.name.as_str()).unwrap_or(node)));
    let mut simulation = Simulation {
        nodes: changed.keys().map(|name| (*name).to_owned()).collect(),
        notes: notes(policy, snapshot, changes),
        ..Simulation::default()
    };
    simulation.notes.splice(..0, opened_pools(policy, snapshot, &changed));
    simulation.notes.splice(..0, parked::release_note(policy, snapshot, |name| changed.get(name)));
    let evicts = added(changes).any(|taint| taint.effect == Effect::NoExecute);
    let mut disrupted = BTreeMap::<&str, Vec<&StoredPod>>::new();

    for (key, pod) in snapshot.pods.iter().filter(|(_, pod)| !pod.is_terminating) {
        let name = || PodName {
            namespace: key.0.clone(),
            name: key.1.clone(),
            node: pod.node.clone(),
            owner: snapshot.owner_of(key, pod),
        };
        if pod.node.is_empty() && pod.is_active() {
            let spec = pod.to_object().spec;
            match (before.has_room_for(&spec), after.has_room_for(&spec)) {
                (true, false) => simulation.stranded.push(name()),
                (false, true) => simulation.unblocked.push(name()),
                _ => {}
            }
        }
        let Some((old, new)) = snapshot.nodes.get(&pod.node).zip(changed.get(pod.node.as_str())) else { continue };
        let delay = match (fate(&pod.shape.spec, &old.taints), fate(&pod.shape.spec, &new.taints)) {
            (Fate::Stays | Fate::After(_), Fate::AtOnce) => Some(0),
            (Fate::Stays, Fate::After(seconds)) => Some(seconds),
            (Fate::After(_), Fate::Stays) => {
                simulation.spared.push(name());
                None
            }
            (Fate::Stays, Fate::Stays) if evicts && pod.is_active() && !pod.is_daemon() && !pod.is_mirror => {
                simulation.staying.push(name());
                None
            }
            _ => None,
        };
        let is_stranded = pod.is_active() && !pod.is_daemon() && !pod.is_mirror && {
            let next = replacement(policy, snapshot, &key.0, pod)?;
            // `nodeName` in the template sends every replacement back here, whatever NoSchedule says.
            match snapshot.workloads.get(&snapshot.owner_of(key, pod)) {
                Some(workload) if workload.template.spec.node_name == pod.node => delay.is_some(),
                _ => !after.has_room_for(&next) && (delay.is_some() || before.has_room_for(&next)),
            }
        };
        simulation.stranded.extend(is_stranded.then(name));
        if let Some(after_seconds) = delay {
            simulation.evicted.push(Eviction {
                pod: name(),
                after_seconds,
                replaced: pod.controller.is_some() && pod.is_active(),
                stranded: is_stranded,
            });
            disrupted.entry(&key.0).or_default().extend(pod.is_active().then_some(pod));
        }
    }
    simulation.evicted.sort_by_key(|eviction| eviction.after_seconds);
    for budget in snapshot.budgets.values() {
        let pods = disrupted.get(budget.namespace.as_str()).into_iter().flatten();
        let evicted = pods
            .filter(|pod| budget.selector.as_ref().is_some_and(|selector| selector.matches(&pod.shape.labels)))
            .count();
        simulation.budgets.extend((evicted > budget.allowed).then(|| Overrun {
            namespace: budget.namespace.clone(),
            name: budget.name.clone(),
            allowed: budget.allowed,
            evicted,
        }));
    }
    simulation.daemon_sets = lost_by_daemon_sets(snapshot, &changed);
    Ok(simulation)
}

/// The pod that would take this one's place, after the webhook.
fn replacement(policy: &Policy, snapshot: &Snapshot, namespace: &str, pod: &StoredPod) -> Result<PodSpec, Error> {
    let object = pod.to_object();
    let request = Request::new(Question::Predict, Subject::Pod(&object), Namespace::Named(namespace), Origin::Stored);
    let outcome = engine::evaluate(policy, &Request { modes: Modes::Configured, ..request }, snapshot);
    if outcome.gaps.contains(&Gap::NamespaceLabels) {
        return Err(Error::Incomplete("Namespace objects with the labels that the policy selects by"));
    }
    Ok(outcome.pod.unwrap_or(object).spec)
}

fn lost_by_daemon_sets(snapshot: &Snapshot, changed: &BTreeMap<&str, Node>) -> Vec<LostNodes> {
    let mut lost = BTreeMap::<ObjectName, (BTreeSet<&str>, bool)>::new();
    let mut note = |name: ObjectName, spec: &PodSpec, node: &str| {
        if let Some((old, (node, new))) = snapshot.nodes.get(node).zip(changed.get_key_value(node))
            && spec.fits(old)
            && !spec.fits(new)
        {
            let (nodes, is_evicted) = lost.entry(name).or_default();
            nodes.insert(node);
            *is_evicted |= fate(spec, &new.taints) == Fate::AtOnce;
        }
    };
    for (name, workload) in snapshot.workloads.iter().filter(|(name, _)| name.kind == "DaemonSet") {
        let mut spec = PodSpec::clone(&workload.template.spec);
        built_in::add_to(&mut spec, true);
        changed.keys().for_each(|node| note(name.clone(), &spec, node));
    }
    // Where only pods were saved, they stand in for their template.
    for (key, pod) in snapshot.pods.iter().filter(|(_, pod)| pod.is_daemon() && changed.contains_key(pod.node.as_str()))
    {
        let owner = snapshot.owner_of(key, pod);
        if !snapshot.workloads.contains_key(&owner) {
            note(owner, &pod.shape.spec, &pod.node);
        }
    }
    lost.into_iter()
        .map(|(ObjectName { namespace, name, .. }, (nodes, evicted))| LostNodes {
            namespace,
            name,
            nodes: nodes.into_iter().map(str::to_owned).collect(),
            evicted,
        })
        .collect()
}

fn opened_pools(policy: &Policy, snapshot: &Snapshot, changed: &BTreeMap<&str, Node>) -> impl Iterator<Item = String> {
    let left = changed.values().flat_map(|new| {
        let pools = snapshot.nodes.get(&new.name).into_iter().flat_map(|old| policy.pools_tainting(old));
        pools.filter(|pool| pool.is_reserved() && !pool.has_tainted(new)).map(|pool| pool.name.clone())
    });
    left.collect::<BTreeSet<_>>()
        .into_iter()
        .map(|pool| format!("this opens nodes of the reserved pool \"{pool}\" to pods that are not allowed there"))
}

fn notes(policy: &Policy, snapshot: &Snapshot, changes: &[Change]) -> Vec<String> {
    let taints: Vec<_> = added(changes).cloned().collect();
    let request = Request::new(Question::Predict, Subject::Taints(&taints), Namespace::None, Origin::Stated);
    let typos = engine::evaluate(policy, &request, snapshot).findings;
    let mut notes: Vec<_> =
        typos.iter().map(|finding| format!("{}: {} {}", finding.rule.id(), finding.problem, finding.fix)).collect();
    notes.extend(snapshot.scope_note());
    notes.extend(
        (snapshot.is_saved && snapshot.budgets.is_empty())
            .then(|| "the input has no PodDisruptionBudgets, so none was checked".to_owned()),
    );
    notes.push(
        "other nodes were judged by taints, nodeSelector and node affinity alone, not by free resources or volumes"
            .to_owned(),
    );
    notes
}
