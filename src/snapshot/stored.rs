//! What a snapshot keeps of each object.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use compact_str::CompactString;
use serde::Deserialize;

use crate::model::{
    Annotations, Claim, Controller, Labels, Metadata, NodeSelector, Owner, Pod, PodSpec, Requirement, Term,
    WorkloadKind, decode,
};
use crate::scheduler::WholePod;
use crate::scheduler::demands::{Claims, Demands};
use crate::scheduler::filters::attachments::{Attachment, Locality};
use crate::scheduler::nodes::NodeId;

/// A namespace and a name.
pub(crate) type Key = (String, String);

/// Hands out one allocation for equal values.
pub(crate) struct Shared<T>(HashSet<Arc<T>>);

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(HashSet::new())
    }
}

impl<T: Clone + Eq + Hash> Shared<T> {
    pub fn get(&mut self, value: &T) -> Arc<T> {
        self.0.get(value).cloned().unwrap_or_else(|| {
            // The clone sheds the spare capacity that decoding leaves.
            let value = Arc::new(value.clone());
            self.0.insert(value.clone());
            value
        })
    }
}

/// A pod or a template, sharing what it has in common with others.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub spec: Arc<PodSpec>,
    pub labels: Arc<Labels>,
    pub demands: Arc<Demands>,
}

impl Shape {
    pub fn to_pod(&self) -> Pod {
        let metadata = Metadata { labels: Labels::clone(&self.labels), ..Metadata::default() };
        Pod { metadata, spec: PodSpec::clone(&self.spec) }
    }

    pub fn to_whole<'a>(&self, namespace: &'a str, attachments: Vec<Attachment>, node: Option<NodeId>) -> WholePod<'a> {
        let Self { spec, labels, demands } = self.clone();
        WholePod { namespace, labels, spec, demands, attachments, node, is_terminating: false }
    }
}

pub(crate) struct StoredWorkload {
    pub kind: WorkloadKind,
    pub controller: Option<Owner>,
    pub template: Shape,
    pub claims: Claims,
    pub volume_claim_templates: Vec<String>,
    /// The label and value that mark the pods of its current template, where its pods can be of an older one.
    pub revision: Option<(&'static str, String)>,
    /// Why its controller cannot make pods just now. Only Deployments and their like store that.
    pub failure: Option<String>,
}

pub(crate) struct StoredPod {
    /// Without the node, which is the scheduler's or the DaemonSet controller's choice.
    pub shape: Shape,
    pub claims: Claims,
    pub controller: Option<Owner>,
    pub annotations: Annotations,
    /// Empty while the pod is not scheduled.
    pub node: String,
    /// The node that the DaemonSet controller made it for.
    pub daemon_node: Option<String>,
    /// Whether the webhook has ruled that node out.
    pub is_parked: bool,
    pub is_terminating: bool,
    /// A timestamp, which sorts as text.
    pub created: CompactString,
    pub status: PodStatus,
}

impl StoredPod {
    pub fn is_daemon(&self) -> bool {
        let of = |owner: &Owner| Controller::of_owner(WorkloadKind::group_of(&owner.api_version), &owner.kind);
        self.controller.as_ref().map(of) == Some(Controller::DaemonSet)
    }

    /// Whether it stands for a static pod, which the kubelet runs from a file.
    pub fn is_mirror(&self) -> bool {
        self.annotations.claims_mirror
    }

    pub fn has_finished(&self) -> bool {
        self.status.phase == Phase::Finished
    }

    pub fn is_active(&self) -> bool {
        !self.has_finished() && !self.is_terminating
    }

    /// Its shape, with a DaemonSet pod's tie to its node.
    pub fn pinned_shape(&self) -> Shape {
        match self.daemon_node {
            Some(_) => Shape { spec: Arc::new(self.to_pod().spec), ..self.shape.clone() },
            None => self.shape.clone(),
        }
    }

    /// The pod as it was before it was scheduled.
    pub fn to_pod(&self) -> Pod {
        let mut pod = self.shape.to_pod();
        pod.metadata.owner_references.extend(self.controller.clone());
        pod.metadata.annotations = self.annotations.clone();
        if let Some(node) = &self.daemon_node {
            pin(&mut pod.spec, node, self.is_parked);
        }
        pod
    }
}

/// Replaces the required affinity as the DaemonSet controller does, and as the webhook does to park the pod.
fn pin(spec: &mut PodSpec, node: &str, is_parked: bool) {
    let mut term = Term { match_expressions: Vec::new(), match_fields: vec![Requirement::on_node(node)] };
    if is_parked {
        term.match_fields.push(Requirement::not_on_node(node));
    }
    spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default().required =
        Some(NodeSelector { terms: vec![term] });
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    Pending,
    /// Also where the pod was saved without its status.
    #[default]
    Running,
    Finished,
}

#[derive(Default, Deserialize)]
#[serde(from = "WrittenStatus")]
pub(crate) struct PodStatus {
    pub phase: Phase,
    /// A running pod that was saved with no conditions counts as ready.
    pub is_unready: bool,
    /// Why the scheduler last failed to place it, in its own words.
    pub scheduler_message: Option<String>,
    /// For each entry of `resourceClaims` that names a template, the claim that was made from it.
    pub made_claims: Vec<MadeClaim>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MadeClaim {
    pub name: String,
    pub resource_claim_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenStatus {
    phase: Option<CompactString>,
    #[serde(deserialize_with = "decode::list")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "decode::list")]
    resource_claim_statuses: Vec<MadeClaim>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: CompactString,
    status: CompactString,
    message: Option<String>,
}

impl From<WrittenStatus> for PodStatus {
    fn from(WrittenStatus { phase, conditions, resource_claim_statuses }: WrittenStatus) -> Self {
        let phase = match phase.as_deref() {
            Some("Pending") => Phase::Pending,
            Some("Succeeded" | "Failed") => Phase::Finished,
            _ => Phase::Running,
        };
        let is_ready =
            conditions.is_empty() || conditions.iter().any(|own| own.r#type == "Ready" && own.status == "True");
        let refusal = conditions.into_iter().find(|own| own.r#type == "PodScheduled" && own.status == "False");
        Self {
            phase,
            is_unready: phase != Phase::Running || !is_ready,
            scheduler_message: refusal.and_then(|condition| condition.message),
            made_claims: resource_claim_statuses,
        }
    }
}

/// Decodes from a PersistentVolumeClaim's spec.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VolumeClaim {
    pub volume_name: Option<String>,
    pub storage_class_name: Option<CompactString>,
    #[serde(skip)]
    pub is_terminating: bool,
}

/// A ResourceClaim or a template for one.
pub(crate) struct DeviceClaim {
    pub claim: Claim,
    /// Where its devices are, once it has them.
    pub allocation: Option<Arc<Locality>>,
}

/// The annotations by which admission plugins place a namespace's pods. Each holds text in a syntax of its own.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct NamespaceDefaults {
    #[serde(rename = "scheduler.alpha.kubernetes.io/node-selector")]
    pub node_selector: Option<String>,
    #[serde(rename = "openshift.io/node-selector")]
    pub project_node_selector: Option<String>,
    #[serde(rename = "scheduler.alpha.kubernetes.io/defaultTolerations")]
    pub default_tolerations: Option<String>,
    #[serde(rename = "scheduler.alpha.kubernetes.io/tolerationsWhitelist")]
    pub allowed_tolerations: Option<String>,
}
