//! The fields of a pod's spec that only the scheduler's filters read.
//!
//! The webhook decodes the lean [`PodSpec`](crate::model::PodSpec) alone. The cluster commands read the same text a second
//! time into a [`WholeSpec`], which has two parts: the [`Demands`], which replicas share, and the [`Claims`], which
//! differ between the pods of a StatefulSet.

use compact_str::CompactString;
use serde::Deserialize;

use super::filters::host_ports::{ContainerPort, HostPort};
use super::filters::pod_affinity::PodTerm;
use super::filters::resources::{Amounts, Footprint, PODS, Resources};
use super::filters::spread::Spread;
use crate::model::HOSTNAME;
use crate::model::{PodClaim, decode};

const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// What a pod needs of a node, besides the right taints and labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Demands {
    pub footprint: Footprint,
    pub host_ports: Vec<HostPort>,
    pub affinity: Vec<PodTerm>,
    pub anti_affinity: Vec<PodTerm>,
    /// Only the constraints with `DoNotSchedule`.
    pub spread: Vec<Spread>,
    /// Only a stored pod has its number. A template names a class.
    pub priority: i64,
    pub names_priority_class: bool,
    pub runtime_class: Option<CompactString>,
    /// The scheduler that places it, unless that is Kubernetes' own.
    pub other_scheduler: Option<CompactString>,
    /// Whether it is scheduled only together with others of its group.
    pub is_in_gang: bool,
}

impl Demands {
    /// Whether binding another pod can open a node to this one.
    pub fn waits_for_others(&self) -> bool {
        !self.affinity.is_empty() || !self.spread.is_empty()
    }

    /// Whether it can be kept off a node by what else runs there, short of the node's limit on pods.
    pub fn competes_for_room(&self) -> bool {
        let has_requests = self.footprint.total().keys().any(|resource| resource != PODS);
        has_requests || !self.host_ports.is_empty() || !self.anti_affinity.is_empty() || self.waits_for_others()
    }

    pub fn selects_namespaces(&self) -> bool {
        let selectors = self.affinity.iter().chain(&self.anti_affinity).flat_map(|term| &term.namespace_selector);
        selectors.flat_map(|selector| &selector.0).next().is_some()
    }

    /// Whether an empty node of the right kind might still not do, because of the pods on other nodes.
    pub fn looks_beyond_its_node(&self) -> bool {
        !self.affinity.is_empty() || self.anti_affinity.iter().any(|term| term.topology_key != HOSTNAME)
    }
}

/// The claims that a pod names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Claims {
    /// PersistentVolumeClaims that outlive the pod.
    pub volumes: Vec<String>,
    /// Volumes whose claim is made for the pod, and named after both.
    pub ephemeral_volumes: Vec<String>,
    pub devices: Vec<PodClaim>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "WrittenSpec")]
pub(crate) struct WholeSpec {
    pub demands: Demands,
    pub claims: Claims,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenSpec {
    #[serde(deserialize_with = "decode::list")]
    containers: Vec<WrittenContainer>,
    #[serde(deserialize_with = "decode::list")]
    init_containers: Vec<WrittenContainer>,
    resources: Option<Resources>,
    overhead: Option<Amounts>,
    host_network: Option<bool>,
    #[serde(deserialize_with = "decode::nullable")]
    affinity: WrittenAffinity,
    #[serde(deserialize_with = "decode::list")]
    topology_spread_constraints: Vec<Spread>,
    #[serde(deserialize_with = "decode::list")]
    volumes: Vec<WrittenVolume>,
    #[serde(deserialize_with = "decode::list")]
    resource_claims: Vec<PodClaim>,
    priority: Option<i64>,
    priority_class_name: Option<CompactString>,
    runtime_class_name: Option<CompactString>,
    scheduler_name: Option<CompactString>,
    #[serde(alias = "schedulingGroup")]
    workload_ref: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenContainer {
    #[serde(deserialize_with = "decode::nullable")]
    resources: Resources,
    #[serde(deserialize_with = "decode::list")]
    ports: Vec<ContainerPort>,
    restart_policy: Option<CompactString>,
}

impl WrittenContainer {
    /// For an init container: whether it keeps running beside the others.
    fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenAffinity {
    #[serde(deserialize_with = "decode::nullable")]
    pod_affinity: RequiredTerms,
    #[serde(deserialize_with = "decode::nullable")]
    pod_anti_affinity: RequiredTerms,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RequiredTerms {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution", deserialize_with = "decode::list")]
    terms: Vec<PodTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenVolume {
    name: Option<CompactString>,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: Option<String>,
}

impl From<WrittenSpec> for WholeSpec {
    fn from(mut spec: WrittenSpec) -> Self {
        let lasting = spec.init_containers.iter().filter(|container| container.is_sidecar()).chain(&spec.containers);
        let ports = lasting.flat_map(|container| &container.ports);
        let host_ports = ports.filter_map(|port| port.on_host(spec.host_network == Some(true))).collect();
        let footprint = Footprint {
            containers: spec.containers.into_iter().map(|container| container.resources.into_requests()).collect(),
            init_containers: (spec.init_containers.into_iter())
                .map(|container| (container.is_sidecar(), container.resources.into_requests()))
                .collect(),
            pod_level: spec.resources.unwrap_or_default(),
            overhead: spec.overhead.unwrap_or_default(),
        };
        spec.topology_spread_constraints.retain(Spread::is_hard);
        let demands = Demands {
            footprint,
            host_ports,
            affinity: spec.affinity.pod_affinity.terms,
            anti_affinity: spec.affinity.pod_anti_affinity.terms,
            spread: spec.topology_spread_constraints,
            priority: spec.priority.unwrap_or(0),
            names_priority_class: spec.priority_class_name.is_some_and(|name| !name.is_empty()),
            runtime_class: spec.runtime_class_name,
            other_scheduler: spec.scheduler_name.filter(|name| !name.is_empty() && name != DEFAULT_SCHEDULER),
            is_in_gang: spec.workload_ref.is_some(),
        };
        let mut claims = Claims { devices: spec.resource_claims, ..Claims::default() };
        for volume in spec.volumes {
            if let Some(source) = volume.persistent_volume_claim {
                claims.volumes.extend(source.claim_name);
            } else if volume.ephemeral.is_some() {
                claims.ephemeral_volumes.extend(volume.name.map(String::from));
            }
        }
        Self { demands, claims }
    }
}
