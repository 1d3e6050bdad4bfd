//! A cluster in memory, for the commands that look at one.
//!
//! `from_api` and `from_files` decode each object into an `item` and add it to a [`Snapshot`]. Replicas share their spec
//! and labels, so 150,000 pods fit in a few hundred MiB. `coverage` knows what could not be read.
//!
//! A `Survey` then lays a policy over the snapshot. With it, `successors` predicts the pods that would replace the
//! present ones, `claims` finds the nodes that their volumes and devices tie them to, and `growth` the nodes that can be made.

mod claims;
mod coverage;
mod error;
mod evidence;
mod from_api;
mod from_files;
mod growth;
mod item;
mod membership;
mod owners;
mod stored;
mod successors;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

pub(crate) use self::claims::{Blindness, ClaimFollower, ResolvedClaims, Trouble};
pub(crate) use self::coverage::Kind;
pub use self::error::Error;
pub(crate) use self::evidence::without_injection;
pub use self::from_api::{Scope, read_cluster};
pub use self::from_files::read_files;
pub(crate) use self::growth::NewNode;
use self::item::{Body, Item, PodBody, WorkloadBody};
use self::membership::Membership;
pub(crate) use self::owners::Group;
use self::stored::{DeviceClaim, Shared, VolumeClaim};
pub(crate) use self::stored::{Key, NamespaceDefaults, Phase, Shape, StoredPod, StoredWorkload};
pub(crate) use self::successors::{NextPod, Submission, Successors};
pub(crate) use self::survey::Survey;
use crate::engine::{self, AdmissionDefaults};
use crate::findings::ObjectName;
use crate::model::{ClaimName, Labels, Metadata, Owner, Pod, PodSpec, stored_namespace_labels};
use crate::scheduler::admission::{LimitRange, RuntimeClass};
use crate::scheduler::budgets::Budget;
use crate::scheduler::demands::Demands;
use crate::scheduler::devices::Devices;
use crate::scheduler::filters::attachments::Locality;
use crate::scheduler::filters::resources::Amounts;
use crate::scheduler::karpenter::{NODE_POOL_LABEL, NodePool};
use crate::scheduler::nodes::WholeNode;

#[derive(Default)]
pub struct Snapshot {
    pub(crate) nodes: BTreeMap<String, WholeNode>,
    pub(crate) node_pools: BTreeMap<String, NodePool>,
    pub(crate) namespaces: BTreeMap<String, Labels>,
    pub(crate) namespace_defaults: BTreeMap<String, NamespaceDefaults>,
    pub(crate) workloads: BTreeMap<ObjectName, StoredWorkload>,
    pub(crate) pods: BTreeMap<Key, StoredPod>,
    pub(crate) budgets: BTreeMap<Key, Budget>,
    pub(crate) device_claims: BTreeMap<(String, ClaimName), DeviceClaim>,
    devices: Devices,
    volume_claims: BTreeMap<Key, VolumeClaim>,
    volumes: BTreeMap<String, std::sync::Arc<Locality>>,
    /// By namespace and name, each with the requests that it fills in.
    limit_ranges: BTreeMap<String, BTreeMap<String, (LimitRange, Amounts)>>,
    /// Each with its overhead.
    pub(crate) runtime_classes: BTreeMap<String, (RuntimeClass, Amounts)>,
    /// Read from files, where a missing kind may only mean that it was not saved.
    pub(crate) is_saved: bool,
    saved_kinds: BTreeSet<Kind>,
    forbidden: BTreeSet<Kind>,
    /// Whether a live cluster has said that it has no resource claims.
    pub(crate) lacks_claim_api: bool,
    has_karpenter_nodes: bool,
    /// The one namespace that is reported on. The pods of the others still take up room.
    pub(crate) only_namespace: Option<String>,
    admission_defaults: OnceLock<AdmissionDefaults>,
    specs: Shared<PodSpec>,
    labels: Shared<Labels>,
    demands: Shared<Demands>,
    localities: Shared<Locality>,
}

impl Snapshot {
    fn limited_to(namespace: Option<&str>) -> Self {
        Self { only_namespace: namespace.map(str::to_owned), ..Self::default() }
    }

    /// Whether the namespace is among those that were asked about.
    pub(crate) fn is_judged(&self, namespace: &str) -> bool {
        self.only_namespace.as_ref().is_none_or(|only| only == namespace)
    }

    fn add(&mut self, Item { mut metadata, body }: Item) {
        if metadata.namespace.is_empty() {
            metadata.namespace.push_str("default");
        }
        self.saved_kinds.extend(body.kind());
        let (namespace, name) = (metadata.namespace.clone(), metadata.name.clone());
        match body {
            Body::Node(node) => {
                self.has_karpenter_nodes |= node.node.labels.contains_key(NODE_POOL_LABEL);
                self.nodes.insert(name, node);
            }
            Body::NodePool(pool) => _ = self.node_pools.insert(name, pool),
            Body::Namespace(defaults) => {
                self.namespaces.insert(name.clone(), stored_namespace_labels(&name, metadata.labels));
                if defaults != NamespaceDefaults::default() {
                    self.namespace_defaults.insert(name, defaults);
                }
            }
            Body::Pod(pod) => {
                let pod = self.stored_pod(metadata, *pod);
                self.pods.insert((namespace, name), pod);
            }
            Body::Workload(workload) => {
                let WorkloadBody { kind, template, whole, volume_claim_templates, revision, failure } = *workload;
                let (template, controller) = (self.shape(&template, &whole.demands), metadata.controller().cloned());
                let workload = StoredWorkload {
                    kind,
                    controller,
                    template,
                    claims: whole.claims,
                    volume_claim_templates,
                    revision,
                    failure,
                };
                self.workloads.insert(ObjectName::new(kind.name(), &namespace, &name), workload);
            }
            Body::Budget(mut budget) => {
                budget.metadata.namespace.clone_from(&namespace);
                self.budgets.insert((namespace, name), budget);
            }
            Body::VolumeClaim(claim) => _ = self.volume_claims.insert((namespace, name), claim),
            Body::Volume(locality) => _ = self.volumes.insert(name, self.localities.get(&locality)),
            Body::LimitRange(range, requests) => {
                _ = self.limit_ranges.entry(namespace).or_default().insert(name, (range, requests))
            }
            Body::RuntimeClass(class, overhead) => _ = self.runtime_classes.insert(name, (class, overhead)),
            Body::DeviceClaim(name, claim) => _ = self.device_claims.insert((namespace, name), *claim),
            Body::DeviceSlice(slice) => _ = self.devices.slices.insert(name, *slice),
            Body::DeviceClass(class) => _ = self.devices.classes.insert(name, class),
            Body::DeviceTaintRule(rule) => _ = self.devices.taint_rules.insert(name, *rule),
        }
    }

    fn shape(&mut self, pod: &Pod, demands: &Demands) -> Shape {
        Shape {
            spec: self.specs.get(&pod.spec),
            labels: self.labels.get(&pod.metadata.labels),
            demands: self.demands.get(demands),
        }
    }

    fn stored_pod(&mut self, metadata: Metadata, PodBody { spec, whole, status, created }: PodBody) -> StoredPod {
        let mut pod = Pod { metadata, spec };
        let (daemon_node, is_parked) = (engine::daemon_node(&pod).map(str::to_owned), engine::is_parked(&pod));
        let node = std::mem::take(&mut pod.spec.node_name);
        if let (Some(_), Some(affinity)) = (&daemon_node, &mut pod.spec.affinity) {
            affinity.node_affinity.get_or_insert_default().required = None;
        }
        StoredPod {
            shape: self.shape(&pod, &whole.demands),
            claims: whole.claims,
            // Owners are found by name, and a large cluster has many pods.
            controller: pod.metadata.controller().map(|owner| Owner { uid: None, ..owner.clone() }),
            annotations: pod.metadata.annotations,
            node,
            daemon_node,
            is_parked,
            is_terminating: pod.metadata.deletion_timestamp.is_some(),
            created,
            status,
        }
    }

    fn limit_ranges_in(&self, namespace: &str) -> impl Iterator<Item = &(LimitRange, Amounts)> {
        self.limit_ranges.get(namespace).into_iter().flat_map(BTreeMap::values)
    }
}
