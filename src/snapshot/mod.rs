//! A cluster in memory. Replicas share their spec and labels, so 150,000 pods fit in a few hundred MiB.

mod error;
mod from_api;
mod from_files;
pub(crate) mod item;
pub(crate) mod parked;

pub use error::Error;
pub use from_api::{Scope, read_cluster};
pub use from_files::read_files;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use self::item::{Budget, Item};
use crate::engine::{self, Cluster, Lookup, NodeSearch};
use crate::findings::ObjectName;
use crate::model::{
    Annotations, Labels, Metadata, Node, NodeSelector, Owner, Pod, PodSpec, Requirement, Term, WorkloadKind,
    stored_namespace_labels,
};
use crate::scheduler::karpenter::NodePool;

#[derive(Default)]
pub struct Snapshot {
    pub(crate) nodes: BTreeMap<String, Node>,
    pub(crate) node_pools: BTreeMap<String, NodePool>,
    pub(crate) namespaces: BTreeMap<String, Labels>,
    pub(crate) workloads: BTreeMap<ObjectName, Workload>,
    /// By namespace and name.
    pub(crate) pods: BTreeMap<(String, String), StoredPod>,
    pub(crate) budgets: BTreeMap<(String, String), Budget>,
    /// Read from files, where a missing kind may only mean that it was not saved.
    pub(crate) is_saved: bool,
    /// The one namespace whose objects are kept.
    pub(crate) only_namespace: Option<String>,
    specs: HashSet<Arc<PodSpec>>,
    labels: HashSet<Arc<Labels>>,
}

/// A pod or a template, sharing what it has in common with others.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub spec: Arc<PodSpec>,
    pub labels: Arc<Labels>,
}

impl Shape {
    pub fn to_object(&self) -> Pod {
        Pod {
            metadata: Metadata { labels: Labels::clone(&self.labels), ..Metadata::default() },
            spec: PodSpec::clone(&self.spec),
        }
    }

    /// Equal for equal shapes, since they are shared.
    pub fn identity(&self) -> (*const PodSpec, *const Labels) {
        (Arc::as_ptr(&self.spec), Arc::as_ptr(&self.labels))
    }
}

pub(crate) struct Workload {
    pub kind: WorkloadKind,
    pub controller: Option<Owner>,
    pub template: Shape,
}

pub(crate) struct StoredPod {
    /// Without the node, which is the scheduler's or the DaemonSet controller's choice.
    pub shape: Shape,
    pub controller: Option<Owner>,
    /// Empty while the pod is not scheduled.
    pub node: String,
    /// The node that the DaemonSet controller made it for.
    pub daemon_node: Option<String>,
    /// Whether the webhook has ruled that node out.
    pub is_parked: bool,
    pub is_mirror: bool,
    pub is_terminating: bool,
    pub has_finished: bool,
}

impl StoredPod {
    pub fn is_daemon(&self) -> bool {
        self.controller.as_ref().is_some_and(|owner| owner.kind == "DaemonSet")
    }

    pub fn is_active(&self) -> bool {
        !self.has_finished && !self.is_terminating
    }

    /// The pod as it was before it was scheduled.
    pub fn to_object(&self) -> Pod {
        let mut object = self.shape.to_object();
        object.metadata.owner_references.extend(self.controller.clone());
        object.metadata.annotations = Annotations { claims_mirror: self.is_mirror, ..Annotations::default() };
        if let Some(node) = &self.daemon_node {
            let mut term = Term { match_expressions: Vec::new(), match_fields: vec![Requirement::on_node(node)] };
            term.match_fields.extend(self.is_parked.then(|| Requirement::not_on_node(node)));
            object.spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default().required =
                Some(NodeSelector { terms: vec![term] });
        }
        object
    }
}

fn shared<T: Clone + Eq + Hash>(known: &mut HashSet<Arc<T>>, value: &T) -> Arc<T> {
    known.get(value).cloned().unwrap_or_else(|| {
        // The clone sheds the spare capacity that decoding leaves.
        let value = Arc::new(value.clone());
        known.insert(value.clone());
        value
    })
}

impl Snapshot {
    /// An empty snapshot that keeps the objects of one namespace, or of all.
    fn limited_to(namespace: Option<&str>) -> Self {
        Self { only_namespace: namespace.map(str::to_owned), ..Self::default() }
    }

    pub(crate) fn add(&mut self, item: Item) {
        match item {
            Item::Node(node) => _ = self.nodes.insert(node.name.clone(), node),
            Item::NodePool(pool) => _ = self.node_pools.insert(pool.name.clone(), pool),
            Item::Namespace(name, labels) => {
                let labels = stored_namespace_labels(&name, labels);
                self.namespaces.insert(name, labels);
            }
            Item::Budget(budget) => _ = self.budgets.insert((budget.namespace.clone(), budget.name.clone()), budget),
            Item::Pod { pod, has_finished } => _ = self.add_pod(*pod, has_finished),
            Item::Workload(kind, object) => _ = self.add_workload(kind, object),
        }
    }

    fn kept_namespace(&self, metadata: &Metadata) -> Option<String> {
        let namespace = if metadata.namespace.is_empty() { "default" } else { &metadata.namespace };
        self.only_namespace.as_ref().is_none_or(|only| only == namespace).then(|| namespace.to_owned())
    }

    fn shape(&mut self, pod: &Pod) -> Shape {
        Shape { spec: shared(&mut self.specs, &pod.spec), labels: shared(&mut self.labels, &pod.metadata.labels) }
    }

    fn add_workload(&mut self, kind: WorkloadKind, object: Box<crate::model::Workload>) -> Option<()> {
        let name = ObjectName::new(kind.name(), &self.kept_namespace(&object.metadata)?, &object.metadata.name);
        let controller = object.metadata.controller().cloned();
        let template = self.shape(object.template()?);
        self.workloads.insert(name, Workload { kind, controller, template }).map(drop)
    }

    fn add_pod(&mut self, mut pod: Pod, has_finished: bool) -> Option<()> {
        let namespace = self.kept_namespace(&pod.metadata)?;
        let node = std::mem::take(&mut pod.spec.node_name);
        let daemon_node = engine::daemon_node(&pod).map(str::to_owned);
        let is_parked = engine::is_parked(&pod);
        if let Some(affinity) = pod
            .spec
            .affinity
            .as_mut()
            .and_then(|affinity| affinity.node_affinity.as_mut())
            .filter(|_| daemon_node.is_some())
        {
            affinity.required = None;
        }
        let (shape, controller) = (self.shape(&pod), pod.metadata.controller().cloned());
        // Owners are found by name, and a large cluster has many pods.
        let controller = controller.map(|owner| Owner { uid: None, ..owner });
        let Metadata { name, annotations, deletion_timestamp, .. } = pod.metadata;
        let pod = StoredPod {
            shape,
            controller,
            node,
            daemon_node,
            is_parked,
            is_mirror: annotations.claims_mirror,
            is_terminating: deletion_timestamp.is_some(),
            has_finished,
        };
        self.pods.insert((namespace, name), pod).map(drop)
    }

    /// What people deploy: the Deployment behind a ReplicaSet, the CronJob behind a Job, else the controller or the pod itself.
    pub(crate) fn owner_of(&self, (namespace, name): &(String, String), pod: &StoredPod) -> ObjectName {
        let Some(controller) = pod.controller.as_ref().filter(|_| !pod.is_mirror) else {
            return ObjectName::new("Pod", namespace, name);
        };
        let owner = owner_name(controller, namespace);
        match self.workloads.get(&owner) {
            Some(workload) => workload.parent(namespace).unwrap_or(owner),
            // A Deployment names its ReplicaSets after itself and the hash of their template.
            None => {
                let deployment = pod
                    .shape
                    .labels
                    .get("pod-template-hash")
                    .and_then(|hash| controller.name.strip_suffix(hash)?.strip_suffix('-'));
                deployment
                    .filter(|_| controller.kind == "ReplicaSet")
                    .map_or(owner, |name| ObjectName::new("Deployment", namespace, name))
            }
        }
    }

    /// Fails if a saved view lacks nodes, without which no command can answer.
    pub(crate) fn require_nodes(&self) -> Result<(), Error> {
        if self.is_saved && self.nodes.is_empty() && self.node_pools.is_empty() {
            Err(Error::Incomplete("Nodes"))
        } else {
            Ok(())
        }
    }

    /// Says so if only one namespace was read.
    pub(crate) fn scope_note(&self) -> Option<String> {
        self.only_namespace.as_ref().map(|namespace| {
            format!("only the namespace {namespace} was read; pods in other namespaces are not covered")
        })
    }
}

impl Cluster for Snapshot {
    fn namespace_labels(&self, name: &str) -> Lookup<Cow<'_, Labels>> {
        Lookup::of(self.namespaces.get(name).map(Cow::Borrowed), false)
    }

    fn node(&self, name: &str) -> Lookup<Cow<'_, Node>> {
        Lookup::of(self.nodes.get(name).map(Cow::Borrowed), true)
    }

    fn nodes(&self, search: &NodeSearch<'_>) -> Option<Vec<Cow<'_, Node>>> {
        Some(self.nodes.values().filter(|node| search.matches(node)).map(Cow::Borrowed).collect())
    }

    fn node_pools(&self) -> Option<Vec<&NodePool>> {
        Some(self.node_pools.values().collect())
    }
}

impl Workload {
    /// The Deployment or CronJob that this is a copy of.
    pub fn parent(&self, namespace: &str) -> Option<ObjectName> {
        let owner = owner_name(self.controller.as_ref()?, namespace);
        matches!((self.kind.name(), owner.kind.as_str()), ("ReplicaSet", "Deployment") | ("Job", "CronJob"))
            .then_some(owner)
    }
}

/// Another group's `Job` must not be taken for the built-in Job of the same name.
fn owner_name(owner: &Owner, namespace: &str) -> ObjectName {
    let group = WorkloadKind::group_of(&owner.api_version);
    let is_namesake = !group.is_empty()
        && WorkloadKind::find(group, &owner.kind).is_none()
        && WorkloadKind::ALL.iter().any(|known| known.name() == owner.kind);
    ObjectName::new(
        &if is_namesake { format!("{}.{group}", owner.kind) } else { owner.kind.clone() },
        namespace,
        &owner.name,
    )
}
