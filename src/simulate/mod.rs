//! What tainting or draining nodes would do, before it is done.
//!
//! `taint` and `drain` each decide which pods have to leave. `relocation` then finds nodes for their replacements, as
//! the API server and the webhook would make them.

mod drain;
mod node_choice;
mod relocation;
mod taint;
mod taint_change;

use serde::Serialize;

pub use self::drain::{Drain, Held, drain};
pub use self::node_choice::Nodes;
pub use self::taint::{LostNodes, Simulation, simulate};
pub use self::taint_change::{Change, TaintCommand};
use crate::findings::ObjectName;
use crate::scheduler::budgets::Budget;
use crate::snapshot::{Error, Key, Kind, Snapshot, StoredPod};

#[derive(Clone, Serialize)]
pub struct PodName {
    pub namespace: String,
    pub name: String,
    /// Empty while the pod is not scheduled.
    pub node: String,
    pub owner: ObjectName,
}

impl PodName {
    fn of(snapshot: &Snapshot, key: &Key, pod: &StoredPod) -> Self {
        let (namespace, name) = key.clone();
        Self { namespace, name, node: pod.node.clone(), owner: snapshot.owner_of(key, pod) }
    }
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
    /// A node that has room for the new pod. The scheduler may pick another.
    pub to: Option<String>,
    /// What would make a node for it, where none has room.
    pub new_node_from: Option<String>,
    /// Whether it finds room only in some orders of scheduling.
    pub tight: bool,
}

/// A pod whose replacement would not run.
#[derive(Serialize)]
pub struct Stranded {
    #[serde(flatten)]
    pub pod: PodName,
    pub reason: String,
}

/// A PodDisruptionBudget that covers more of the evicted pods than it allows to be down.
#[derive(Serialize)]
pub struct Overrun {
    pub namespace: String,
    pub name: String,
    pub allowed: usize,
    /// Ready pods only, since the others do not count towards it.
    pub evicted: usize,
}

fn require_pods(snapshot: &Snapshot) -> Result<(), Error> {
    if snapshot.is_saved && snapshot.pods.is_empty() { Err(Error::Incomplete("Pods")) } else { Ok(()) }
}

fn coverage_notes(snapshot: &Snapshot) -> Vec<String> {
    let mut notes: Vec<_> = snapshot.scope_note().into_iter().chain(snapshot.rights_note()).collect();
    if !snapshot.has_read(Kind::Budgets) {
        notes.push("the input has no PodDisruptionBudgets, so none was checked".to_owned());
    }
    notes
}

impl Overrun {
    fn of(budget: &Budget, evicted: usize) -> Self {
        let (namespace, name) = (budget.metadata.namespace.clone(), budget.metadata.name.clone());
        Self { namespace, name, allowed: budget.allowed(), evicted }
    }
}
