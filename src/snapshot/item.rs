//! One object from a cluster or a dump, decoded no further than the commands need.
//!
//! Pods and templates are read twice: into the engine's lean types, and into the scheduler's [`WholeSpec`].

use compact_str::CompactString;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::stored::{DeviceClaim, NamespaceDefaults, PodStatus, VolumeClaim};
use crate::manifest::Undecoded;
use crate::model::{Claim, ClaimName, Metadata, Node, NodeSelector, Pod, PodSpec, Workload, WorkloadKind, decode};
use crate::scheduler::admission::{LimitRange, RuntimeClass};
use crate::scheduler::budgets::Budget;
use crate::scheduler::demands::WholeSpec;
use crate::scheduler::devices::{DeviceClass, Slice, TaintRule};
use crate::scheduler::filters::attachments::Locality;
use crate::scheduler::filters::resources::Amounts;
use crate::scheduler::karpenter::NodePool;
use crate::scheduler::nodes::WholeNode;

impl Undecoded<'_> {
    pub fn decode<T: DeserializeOwned>(self) -> Result<T, String> {
        match self {
            Self::Json(text) => serde_json::from_str(text).map_err(|error| error.to_string()),
            Self::Yaml(node) => node.decode_object().map_err(|error| error.message),
        }
    }

    fn spec<T: DeserializeOwned + Default>(self) -> Result<T, String> {
        self.decode::<Parts<NoFields, T, NoFields>>().map(|parts| parts.spec)
    }

    fn status<T: DeserializeOwned + Default>(self) -> Result<T, String> {
        self.decode::<Parts<NoFields, NoFields, T>>().map(|parts| parts.status)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TypeName {
    pub api_version: String,
    pub kind: String,
}

pub(crate) struct Item {
    pub(super) metadata: Metadata,
    pub(super) body: Body,
}

pub(super) enum Body {
    Node(WholeNode),
    NodePool(NodePool),
    Namespace(NamespaceDefaults),
    Pod(Box<PodBody>),
    Workload(Box<WorkloadBody>),
    Budget(Budget),
    VolumeClaim(VolumeClaim),
    Volume(Locality),
    /// With the requests that it gives a container.
    LimitRange(LimitRange, Amounts),
    /// With its overhead.
    RuntimeClass(RuntimeClass, Amounts),
    DeviceClaim(ClaimName, Box<DeviceClaim>),
    DeviceSlice(Box<Slice>),
    DeviceClass(DeviceClass),
    DeviceTaintRule(Box<TaintRule>),
}

pub(super) struct PodBody {
    pub spec: PodSpec,
    pub whole: WholeSpec,
    pub status: PodStatus,
    pub created: CompactString,
}

pub(super) struct WorkloadBody {
    pub kind: WorkloadKind,
    pub template: Pod,
    pub whole: WholeSpec,
    pub volume_claim_templates: Vec<String>,
    pub revision: Option<(&'static str, String)>,
    pub failure: Option<String>,
}

/// An object, with the wanted fields of each of its three parts.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[serde(bound = "M: DeserializeOwned + Default, S: DeserializeOwned + Default, T: DeserializeOwned + Default")]
struct Parts<M, S, T> {
    api_version: String,
    kind: String,
    #[serde(deserialize_with = "decode::nullable")]
    metadata: M,
    #[serde(deserialize_with = "decode::nullable")]
    spec: S,
    #[serde(deserialize_with = "decode::nullable")]
    status: T,
}

#[derive(Default, Deserialize)]
struct NoFields {}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Created {
    creation_timestamp: Option<CompactString>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "A: DeserializeOwned + Default")]
struct Annotated<A> {
    #[serde(deserialize_with = "decode::nullable")]
    annotations: A,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    unschedulable: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    allocatable: Option<Amounts>,
    capacity: Option<Amounts>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadSpec {
    template: Option<Parts<NoFields, WholeSpec, NoFields>>,
    job_template: Option<Box<Parts<NoFields, WorkloadSpec, NoFields>>>,
    #[serde(deserialize_with = "decode::list")]
    volume_claim_templates: Vec<Parts<Metadata, NoFields, NoFields>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadStatus {
    update_revision: Option<String>,
    #[serde(deserialize_with = "decode::list")]
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    reason: Option<String>,
    message: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DaemonSetAnnotations {
    #[serde(rename = "deprecated.daemonset.template.generation")]
    generation: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    #[serde(deserialize_with = "decode::nullable")]
    node_affinity: VolumeAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VolumeAffinity {
    required: Option<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LimitRangeSpec {
    #[serde(deserialize_with = "decode::list")]
    limits: Vec<Limit>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limit {
    r#type: String,
    default_request: Option<Amounts>,
    default: Option<Amounts>,
    max: Option<Amounts>,
    min: Option<Amounts>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WithOverhead {
    #[serde(deserialize_with = "decode::nullable")]
    overhead: Overhead,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Overhead {
    #[serde(deserialize_with = "decode::nullable")]
    pod_fixed: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeviceClaimStatus {
    allocation: Option<Allocation>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Allocation {
    node_selector: Option<NodeSelector>,
}

impl Item {
    /// `None` for a kind that has no bearing on placement. `implied` is the type of a list's items, which need not state it.
    pub fn decode(raw: Undecoded<'_>, implied: impl FnOnce() -> TypeName) -> Result<Option<Self>, String> {
        // Nearly everything is a pod, so that shape is tried before the kind is known.
        let mut as_pod = raw.decode::<Parts<Metadata, PodSpec, PodStatus>>();
        let stated = match &mut as_pod {
            Ok(pod) => {
                TypeName { api_version: std::mem::take(&mut pod.api_version), kind: std::mem::take(&mut pod.kind) }
            }
            Err(_) => raw.decode()?,
        };
        let TypeName { api_version, kind } = if stated.kind.is_empty() { implied() } else { stated };
        let group = WorkloadKind::group_of(&api_version);
        if (group, kind.as_str()) == ("", "Pod") {
            let Parts { metadata, spec, status, .. } = as_pod?;
            let again = raw.decode::<Parts<Created, WholeSpec, NoFields>>()?;
            let created = again.metadata.creation_timestamp.unwrap_or_default();
            let body = Body::Pod(Box::new(PodBody { spec, whole: again.spec, status, created }));
            return Ok(Some(Self { metadata, body }));
        }
        let metadata = match as_pod {
            Ok(parts) => Ok(parts.metadata),
            Err(_) => raw.decode::<Parts<Metadata, NoFields, NoFields>>().map(|parts| parts.metadata),
        };
        let Some(body) = decode_body(raw, group, &kind, metadata.as_ref().unwrap_or(&Metadata::default()))? else {
            return Ok(None);
        };
        Ok(Some(Self { metadata: metadata?, body }))
    }
}

fn decode_body(raw: Undecoded<'_>, group: &str, kind: &str, metadata: &Metadata) -> Result<Option<Body>, String> {
    if let Some(kind) = WorkloadKind::find(group, kind) {
        return decode_workload(raw, kind);
    }
    if let Some(name) = ClaimName::of(group, kind, &metadata.name) {
        let allocation = raw.status::<DeviceClaimStatus>()?.allocation;
        let locality = |allocation: Allocation| Locality {
            terms: allocation.node_selector.map(|selector| selector.terms),
            zones: Vec::new(),
        };
        let claim =
            DeviceClaim { claim: raw.decode::<Claim>()?, allocation: allocation.map(|own| locality(own).into()) };
        return Ok(Some(Body::DeviceClaim(name, Box::new(claim))));
    }
    Ok(Some(match (group, kind) {
        ("", "Node") => {
            let Parts { spec, status, .. } = raw.decode::<Parts<NoFields, NodeSpec, NodeStatus>>()?;
            let (is_cordoned, allocatable) = (spec.unschedulable == Some(true), status.allocatable.or(status.capacity));
            Body::Node(WholeNode { node: raw.decode::<Node>()?, is_cordoned, allocatable })
        }
        ("", "Namespace") => {
            Body::Namespace(raw.decode::<Parts<Annotated<_>, NoFields, NoFields>>()?.metadata.annotations)
        }
        ("", "PersistentVolumeClaim") => {
            Body::VolumeClaim(VolumeClaim { is_terminating: metadata.deletion_timestamp.is_some(), ..raw.spec()? })
        }
        ("", "PersistentVolume") => {
            Body::Volume(Locality::of_volume(&metadata.labels, raw.spec::<VolumeSpec>()?.node_affinity.required))
        }
        ("", "LimitRange") => {
            let limits = raw.spec::<LimitRangeSpec>()?.limits.into_iter().filter(|limit| limit.r#type == "Container");
            // The API server fills each of these in from the one before, so the last one that is given decides.
            let amounts = limits.flat_map(|limit| [limit.min, limit.max, limit.default, limit.default_request]);
            Body::LimitRange(raw.decode()?, amounts.flatten().flatten().collect())
        }
        ("node.k8s.io", "RuntimeClass") => {
            Body::RuntimeClass(raw.decode()?, raw.decode::<WithOverhead>()?.overhead.pod_fixed)
        }
        ("policy", "PodDisruptionBudget") => Body::Budget(raw.decode()?),
        ("karpenter.sh", "NodePool") => Body::NodePool(raw.decode()?),
        (Claim::GROUP, "ResourceSlice") => Body::DeviceSlice(raw.decode()?),
        (Claim::GROUP, "DeviceClass") => Body::DeviceClass(raw.decode()?),
        (Claim::GROUP, "DeviceTaintRule") => Body::DeviceTaintRule(raw.decode()?),
        _ => return Ok(None),
    }))
}

fn decode_workload(raw: Undecoded<'_>, kind: WorkloadKind) -> Result<Option<Body>, String> {
    let Some(template) = raw.decode::<Workload>()?.template().cloned() else { return Ok(None) };
    let Parts { metadata, mut spec, status, .. } =
        raw.decode::<Parts<Annotated<DaemonSetAnnotations>, WorkloadSpec, WorkloadStatus>>()?;
    if let Some(job) = spec.job_template {
        spec = job.spec;
    }
    let revision = match kind {
        WorkloadKind::StatefulSet => status.update_revision.map(|name| ("controller-revision-hash", name)),
        WorkloadKind::DaemonSet => metadata.annotations.generation.map(|number| ("pod-template-generation", number)),
        _ => None,
    };
    // The controller removes this condition once it can make pods again.
    let is_failure = |own: &Condition| own.r#type == "ReplicaFailure" && own.reason.as_deref() == Some("FailedCreate");
    Ok(Some(Body::Workload(Box::new(WorkloadBody {
        kind,
        template,
        whole: spec.template.map(|template| template.spec).unwrap_or_default(),
        volume_claim_templates: spec.volume_claim_templates.into_iter().map(|claim| claim.metadata.name).collect(),
        revision,
        failure: status.conditions.into_iter().find(is_failure).and_then(|own| own.message),
    }))))
}
