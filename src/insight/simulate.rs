//! What adding or removing taints would do, before it is done.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::str::FromStr;
use std::sync::Arc;

use serde::Serialize;

use super::snapshot::Pod;
use super::{Error, Snapshot};
use crate::engine::{self, Context, ObjectName, TaintAuthor};
use crate::policy::{Mode, Policy};
use crate::scheduling::{Effect, Node, Requirement, Spec, Taint, TaintSpelling, built_in};
use crate::text::{listed, nearest, quoted};

/// One argument of `kubectl taint`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Add(Taint),
    /// By key, and by effect if one is given. kubectl ignores the value.
    Remove(String, Option<Effect>),
}

impl FromStr for Change {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let spelling = TaintSpelling::split(text.strip_suffix('-').unwrap_or(text))?;
        spelling.check_syntax()?;
        if text.ends_with('-') {
            Ok(Self::Remove(spelling.key.to_owned(), spelling.effect))
        } else {
            spelling.to_taint().map(Self::Add)
        }
    }
}

impl Change {
    /// Whether this overwrites or removes the taint.
    fn displaces(&self, taint: &Taint) -> bool {
        match self {
            Self::Add(new) => (&new.key, new.effect) == (&taint.key, taint.effect),
            Self::Remove(key, effect) => *key == taint.key && effect.is_none_or(|effect| effect == taint.effect),
        }
    }
}

/// Which nodes to change.
pub enum Nodes {
    Named(Vec<String>),
    Selected(Vec<Requirement>),
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Simulation {
    pub nodes: Vec<String>,
    pub evicted: Vec<Eviction>,
    /// Pods that are evicted or waiting, or may one day restart, and would have no node left.
    pub stranded: Vec<PodName>,
    pub budgets: Vec<Overrun>,
    pub daemon_sets: Vec<LostNodes>,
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

/// When the taint eviction controller deletes a pod.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Stays,
    After(i64),
    /// Some taint is not tolerated at all, which overrides a timer that is already running.
    AtOnce,
}

fn fate(spec: &Spec, taints: &[Taint]) -> Fate {
    // The first toleration that matches a taint decides, even if a later one is more generous.
    let used = taints
        .iter()
        .filter(|taint| taint.effect == Effect::NoExecute)
        .map(|taint| spec.tolerations.iter().find(|toleration| toleration.tolerates(taint)));
    match used.collect::<Option<Vec<_>>>() {
        None => Fate::AtOnce,
        Some(used) => used
            .iter()
            .filter_map(|toleration| toleration.toleration_seconds)
            .min()
            .map_or(Fate::Stays, |seconds| Fate::After(seconds.max(0))),
    }
}

/// A set of nodes that can be asked whether a pod can go to one and stay.
struct Fleet<'a> {
    by_taints: BTreeMap<&'a [Taint], Vec<&'a Node>>,
    answers: HashMap<Spec, bool>,
}

impl<'a> Fleet<'a> {
    fn new(nodes: impl Iterator<Item = &'a Node>) -> Self {
        let mut by_taints = BTreeMap::<_, Vec<_>>::new();
        nodes.for_each(|node| by_taints.entry(node.taints.as_slice()).or_default().push(node));
        Self { by_taints, answers: HashMap::new() }
    }

    fn has_room_for(&mut self, spec: &Spec) -> bool {
        // Only these decide, and far fewer pods differ in them than in all they hold.
        let placement = Spec {
            tolerations: spec.tolerations.clone(),
            node_selector: spec.node_selector.clone(),
            affinity: spec.affinity.clone(),
            ..Spec::default()
        };
        let open = self
            .by_taints
            .iter()
            .filter(|(taints, _)| spec.blocking(taints).next().is_none() && fate(spec, taints) == Fate::Stays);
        *self
            .answers
            .entry(placement)
            .or_insert_with(|| open.flat_map(|(_, nodes)| nodes).any(|node| spec.selects(node)))
    }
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
    let mut disrupted = BTreeMap::<&str, Vec<&Pod>>::new();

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
            _ => None,
        };
        let is_stranded = pod.is_active() && !pod.is_daemon() && !pod.is_mirror && {
            let next = replacement(policy, snapshot, &key.0, pod)?;
            !after.has_room_for(&next) && (delay.is_some() || before.has_room_for(&next))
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

fn changed_nodes<'a>(
    snapshot: &'a Snapshot,
    nodes: &Nodes,
    changes: &[Change],
) -> Result<BTreeMap<&'a str, Node>, Error> {
    let missing = |name: &String| {
        let hint = nearest(name, snapshot.nodes.keys().map(String::as_str))
            .map(|(near, _)| format!(" Did you mean {}?", quoted(near)));
        Error::Other(format!("there is no node {}.{}", quoted(name), hint.unwrap_or_default()))
    };
    let chosen: Vec<&Node> = match nodes {
        Nodes::Named(names) => {
            names.iter().map(|name| snapshot.nodes.get(name).ok_or_else(|| missing(name))).collect::<Result<_, _>>()?
        }
        Nodes::Selected(selector) => snapshot
            .nodes
            .values()
            .filter(|node| selector.iter().all(|requirement| requirement.matches(&node.labels)))
            .collect(),
    };
    if chosen.is_empty() {
        return Err(Error::Other(
            "the selector matches no node. See their labels with: kubectl get nodes --show-labels".to_owned(),
        ));
    }
    for change in changes {
        if let Change::Remove(key, _) = change
            && !chosen.iter().flat_map(|node| &node.taints).any(|taint| change.displaces(taint))
        {
            let present: BTreeSet<_> = chosen.iter().flat_map(|node| &node.taints).map(Taint::to_string).collect();
            return Err(Error::Other(format!(
                "there is no such taint {} to remove. Present: {}",
                quoted(key),
                if present.is_empty() { "none".to_owned() } else { listed(present) }
            )));
        }
    }
    let change = |node: &Node| {
        let kept = node.taints.iter().filter(|taint| !changes.iter().any(|change| change.displaces(taint)));
        Node { taints: kept.chain(added(changes)).cloned().collect(), ..node.clone() }
    };
    Ok(chosen.into_iter().map(|node| (node.name.as_str(), change(node))).collect())
}

fn added(changes: &[Change]) -> impl Iterator<Item = &Taint> {
    changes.iter().filter_map(|change| if let Change::Add(taint) = change { Some(taint) } else { None })
}

/// The pod that would take this one's place, after the webhook.
fn replacement(policy: &Policy, snapshot: &Snapshot, namespace: &str, pod: &Pod) -> Result<Spec, Error> {
    let mut object = pod.to_object();
    let context = snapshot.inform(Context::of_stored(&object, namespace), None);
    if policy.mode != Mode::Audit {
        engine::inject(policy, &mut object, &context);
    }
    if context.lacked_namespace_labels() {
        Err(Error::Incomplete("Namespace objects with the labels that the policy selects by"))
    } else {
        Ok(object.spec)
    }
}

fn lost_by_daemon_sets(snapshot: &Snapshot, changed: &BTreeMap<&str, Node>) -> Vec<LostNodes> {
    let mut lost = BTreeMap::<ObjectName, (BTreeSet<&str>, bool)>::new();
    let mut note = |name: ObjectName, spec: &Spec, node: &str| {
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
        let mut spec = Arc::unwrap_or_clone(workload.template.spec.clone());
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

fn notes(policy: &Policy, snapshot: &Snapshot, changes: &[Change]) -> Vec<String> {
    let taints: Vec<_> = added(changes).cloned().collect();
    let typos = engine::judge_taints(policy, &taints, &[], TaintAuthor::Person(None)).findings;
    let mut notes: Vec<_> =
        typos.iter().map(|finding| format!("{}: {} {}", finding.rule, finding.problem, finding.fix)).collect();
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
