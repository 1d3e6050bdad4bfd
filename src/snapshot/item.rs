//! One object from a cluster or a dump, decoded no further than the commands need.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::{
    Effect, LabelSelector, Labels, Metadata, Node, Operator, Pod, PodSpec, Requirement, Taint, UNSCHEDULABLE,
    WorkloadKind, decode,
};
use crate::yaml;

/// An object that has yet to be decoded.
#[derive(Clone, Copy)]
pub(crate) enum Raw<'a> {
    Json(&'a [u8]),
    Yaml(&'a yaml::Node<'a>),
}

impl Raw<'_> {
    pub fn decode<T: DeserializeOwned>(self) -> Result<T, String> {
        match self {
            Self::Json(bytes) => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
            Self::Yaml(node) => node.decode().map_err(|error| error.message),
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
    Workload(&'static WorkloadKind, Box<Pod>),
    Budget(Budget),
}

/// A Karpenter NodePool, as the node that it would make.
#[derive(Clone, Debug)]
pub(crate) struct NodePool {
    pub node: Node,
    /// What else the node's labels may be.
    pub requirements: Vec<Requirement>,
    pub startup_taints: Vec<Taint>,
}

impl NodePool {
    /// The node that it would make for a pod with these requirements, as far as its own let it.
    pub fn node_meeting(&self, requirements: &[Requirement]) -> Node {
        let mut node = self.node.clone();
        for wanted in requirements {
            let open = self.requirements.iter().find(|own| own.key == wanted.key);
            let choice = open.and_then(|own| {
                wanted
                    .values
                    .iter()
                    .chain(&own.values)
                    .find(|value| own.admits(Some(value)) && wanted.admits(Some(value)))
            });
            node.labels.extend(choice.map(|value| (wanted.key.clone(), value.clone())));
        }
        node
    }

    pub fn could_run(&self, spec: &PodSpec) -> bool {
        let selector: Vec<_> = Requirement::from_labels(&spec.node_selector).collect();
        let terms = spec.required_terms().into_iter().flatten().map(|term| term.match_expressions.as_slice());
        terms.chain([&[][..]]).any(|term| spec.fits(&self.node_meeting(&[&selector, term].concat())))
    }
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

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodePoolSpec {
    template: NodeTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeTemplate {
    metadata: Metadata,
    spec: NodeTemplateSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeTemplateSpec {
    taints: Vec<Taint>,
    startup_taints: Vec<Taint>,
    requirements: Vec<LooseRequirement>,
}

/// Karpenter has operators that Kubernetes lacks.
#[derive(Default, Deserialize)]
#[serde(default)]
struct LooseRequirement {
    key: String,
    operator: String,
    values: Vec<String>,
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
        let object = |Wire { metadata, spec, .. }| Box::new(Pod { metadata, spec, template: None });
        Ok(Some(match (WorkloadKind::group_of(&api_version), kind.as_str()) {
            ("", "Node") => Self::Node(node(*object(wire?))),
            ("", "Namespace") => wire.map(|wire| Self::Namespace(wire.metadata.name, wire.metadata.labels))?,
            ("", "Pod") => wire.map(|wire| Self::Pod {
                has_finished: matches!(wire.status.phase.as_str(), "Succeeded" | "Failed"),
                pod: object(wire),
            })?,
            ("karpenter.sh", "NodePool") => Self::NodePool(node_pool(raw.decode()?)),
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
                Some(kind) => Self::Workload(kind, object(wire?)),
                None => return Ok(None),
            },
        }))
    }
}

fn node(object: Pod) -> Node {
    let is_cordoned = object.spec.unschedulable;
    let mut node = Node::from(object);
    // The scheduler treats a cordoned node as tainted before any controller has tainted it.
    let cordon = Taint::new(UNSCHEDULABLE, "", Effect::NoSchedule);
    if is_cordoned && !node.taints.contains(&cordon) {
        node.taints.push(cordon);
    }
    node
}

fn node_pool(Wire { metadata: Metadata { name, .. }, spec, .. }: Wire<NodePoolSpec>) -> NodePool {
    let NodeTemplate { metadata: Metadata { mut labels, .. }, spec } = spec.template;
    let requirement = |LooseRequirement { key, operator, values }| Requirement {
        key,
        operator: serde_json::from_value(String::into(operator)).unwrap_or(Operator::Exists),
        values,
    };
    let requirements: Vec<_> = spec.requirements.into_iter().map(requirement).collect();
    let fixed =
        requirements.iter().filter(|requirement| requirement.operator == Operator::In && requirement.values.len() == 1);
    labels.extend(fixed.map(|requirement| (requirement.key.clone(), requirement.values[0].clone())));
    labels.insert("karpenter.sh/nodepool".to_owned(), name.clone());
    NodePool { node: Node { name, labels, taints: spec.taints }, requirements, startup_taints: spec.startup_taints }
}
