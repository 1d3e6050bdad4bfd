//! One object from a cluster or a dump, decoded no further than the commands need.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::{
    Effect, LabelSelector, Labels, Metadata, Node, Pod, PodSpec, Taint, UNSCHEDULABLE, Workload, WorkloadKind, decode,
};
use crate::scheduler::karpenter::NodePool;
use crate::yaml;

/// An object that has yet to be decoded.
#[derive(Clone, Copy)]
pub(crate) enum Raw<'a> {
    Json(&'a [u8]),
    Yaml(&'a yaml::Element<'a>),
}

impl Raw<'_> {
    pub fn decode<T: DeserializeOwned>(self) -> Result<T, String> {
        match self {
            Self::Json(bytes) => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
            Self::Yaml(node) => node.decode_object().map_err(|error| error.message),
        }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TypeName {
    pub api_version: String,
    pub kind: String,
}

pub(crate) enum Item {
    Node(Node),
    NodePool(NodePool),
    Namespace(String, Labels),
    Pod { pod: Box<Pod>, has_finished: bool },
    Workload(WorkloadKind, Box<Workload>),
    Budget(Budget),
}

#[derive(Clone, Debug)]
pub(crate) struct Budget {
    pub namespace: String,
    pub name: String,
    /// `None` selects nothing.
    pub selector: Option<LabelSelector>,
    pub allowed: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "S: DeserializeOwned + Default")]
struct Wire<S> {
    api_version: String,
    kind: String,
    metadata: Metadata,
    #[serde(deserialize_with = "decode::nullable")]
    spec: S,
    #[serde(deserialize_with = "decode::nullable")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    disruptions_allowed: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BudgetSpec {
    selector: Option<LabelSelector>,
}

impl Item {
    /// `None` for a kind that has no bearing on placement. `implied` is the type of a list's items, which need not state it.
    pub fn decode(raw: Raw<'_>, implied: impl FnOnce() -> TypeName) -> Result<Option<Self>, String> {
        // Nearly everything is a pod, so that shape is tried first and most objects are read once.
        let mut wire = raw.decode::<Wire<PodSpec>>();
        let stated = match &mut wire {
            Ok(wire) => {
                TypeName { api_version: std::mem::take(&mut wire.api_version), kind: std::mem::take(&mut wire.kind) }
            }
            Err(_) => raw.decode()?,
        };
        let TypeName { api_version, kind } = if stated.kind.is_empty() { implied() } else { stated };
        let object = |Wire { metadata, spec, .. }| Box::new(Pod { metadata, spec });
        Ok(Some(match (WorkloadKind::group_of(&api_version), kind.as_str()) {
            ("", "Node") => Self::Node(node(raw.decode()?, raw.decode::<Wire<NodeSpec>>()?.spec.unschedulable)),
            ("", "Namespace") => wire.map(|wire| Self::Namespace(wire.metadata.name, wire.metadata.labels))?,
            ("", "Pod") => wire.map(|wire| Self::Pod {
                has_finished: matches!(wire.status.phase.as_str(), "Succeeded" | "Failed"),
                pod: object(wire),
            })?,
            ("karpenter.sh", "NodePool") => Self::NodePool(raw.decode()?),
            ("policy", "PodDisruptionBudget") => {
                let Wire::<BudgetSpec> { metadata: Metadata { namespace, name, .. }, spec, status, .. } =
                    raw.decode()?;
                Self::Budget(Budget {
                    namespace,
                    name,
                    selector: spec.selector,
                    allowed: status.disruptions_allowed.try_into().unwrap_or(0),
                })
            }
            (group, kind) => match WorkloadKind::find(group, kind) {
                Some(kind) => Self::Workload(kind, raw.decode()?),
                None => return Ok(None),
            },
        }))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    unschedulable: bool,
}

fn node(mut node: Node, is_cordoned: bool) -> Node {
    // The scheduler treats a cordoned node as tainted before any controller has tainted it.
    let cordon = Taint::new(UNSCHEDULABLE, "", Effect::NoSchedule);
    if is_cordoned && !node.taints.contains(&cordon) {
        node.taints.push(cordon);
    }
    node
}
