//! Which kinds a snapshot may lack, and why. A kind that was not read is unknown, which is not the same as empty.

use std::collections::BTreeSet;

use super::item::Body;
use super::{Error, Snapshot};
use crate::model::ClaimName;
use crate::text::{likely_meant, quoted};

/// A kind without which an answer is narrower, but still an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// All of them, which is what tells how full the nodes are.
    Pods,
    Namespaces,
    VolumeClaims,
    Volumes,
    LimitRanges,
    RuntimeClasses,
    Budgets,
    NodePools,
    DeviceClaims,
    DeviceClaimTemplates,
    DeviceSlices,
    DeviceClasses,
    DeviceTaintRules,
}

impl Kind {
    pub fn of_claim(name: &ClaimName) -> Self {
        match name {
            ClaimName::Claim(_) => Self::DeviceClaims,
            ClaimName::Template(_) => Self::DeviceClaimTemplates,
        }
    }

    /// The group, the kind and the resource.
    pub(super) fn names(self) -> [&'static str; 3] {
        match self {
            Self::Pods => ["", "Pod", "pods"],
            Self::Namespaces => ["", "Namespace", "namespaces"],
            Self::VolumeClaims => ["", "PersistentVolumeClaim", "persistentvolumeclaims"],
            Self::Volumes => ["", "PersistentVolume", "persistentvolumes"],
            Self::LimitRanges => ["", "LimitRange", "limitranges"],
            Self::RuntimeClasses => ["node.k8s.io", "RuntimeClass", "runtimeclasses"],
            Self::Budgets => ["policy", "PodDisruptionBudget", "poddisruptionbudgets"],
            Self::NodePools => ["karpenter.sh", "NodePool", "nodepools"],
            Self::DeviceClaims => ["resource.k8s.io", "ResourceClaim", "resourceclaims"],
            Self::DeviceClaimTemplates => ["resource.k8s.io", "ResourceClaimTemplate", "resourceclaimtemplates"],
            Self::DeviceSlices => ["resource.k8s.io", "ResourceSlice", "resourceslices"],
            Self::DeviceClasses => ["resource.k8s.io", "DeviceClass", "deviceclasses"],
            Self::DeviceTaintRules => ["resource.k8s.io", "DeviceTaintRule", "devicetaintrules"],
        }
    }
}

impl Body {
    pub(super) fn kind(&self) -> Option<Kind> {
        Some(match self {
            Self::Node(_) | Self::Workload(_) => return None,
            Self::NodePool(_) => Kind::NodePools,
            Self::Namespace(_) => Kind::Namespaces,
            Self::Pod(_) => Kind::Pods,
            Self::Budget(_) => Kind::Budgets,
            Self::VolumeClaim(_) => Kind::VolumeClaims,
            Self::Volume(_) => Kind::Volumes,
            Self::LimitRange(..) => Kind::LimitRanges,
            Self::RuntimeClass(..) => Kind::RuntimeClasses,
            Self::DeviceClaim(name, _) => Kind::of_claim(name),
            Self::DeviceSlice(_) => Kind::DeviceSlices,
            Self::DeviceClass(_) => Kind::DeviceClasses,
            Self::DeviceTaintRule(_) => Kind::DeviceTaintRules,
        })
    }
}

impl Snapshot {
    /// Whether what the snapshot lacks of this kind does not exist. Saved output is trusted for the kinds that it has.
    pub(crate) fn has_read(&self, kind: Kind) -> bool {
        if self.is_saved { self.saved_kinds.contains(&kind) } else { !self.forbidden.contains(&kind) }
    }

    /// Whether there may be NodePools that were not read.
    pub(crate) fn lacks_node_pools(&self) -> bool {
        !self.has_read(Kind::NodePools) && (!self.is_saved || self.has_karpenter_nodes)
    }

    /// Says why objects of this kind are missing, to begin a sentence.
    pub(crate) fn why_unread(&self, kind: Kind) -> String {
        let [_, name, resource] = kind.names();
        match (self.is_saved, self.has_read(kind)) {
            (true, false) => format!("the input has no {name} objects"),
            (true, true) => format!("the input lacks some {name} objects"),
            (false, false) if kind == Kind::Pods => "you may not list the pods of all namespaces".to_owned(),
            (false, false) => format!("you may not list {resource}"),
            (false, true) => format!("a {name} that is in use does not exist"),
        }
    }

    /// Says which kinds were forbidden, if any.
    pub(crate) fn rights_note(&self) -> Option<String> {
        let resources: Vec<_> = self.forbidden.iter().map(|kind| kind.names()[2]).collect();
        let resources = resources.join(", ");
        (!resources.is_empty()).then(|| format!("you may not list all {resources}, so they were left out"))
    }

    /// Says why the free room on nodes is not known, if it is not.
    pub(crate) fn why_room_is_unknown(&self) -> Option<String> {
        if !self.has_read(Kind::Pods) {
            return Some(self.why_unread(Kind::Pods));
        }
        let is_unsized = self.nodes.values().any(|node| node.allocatable.is_none());
        is_unsized.then(|| "some nodes have no status.allocatable".to_owned())
    }

    /// A misspelt namespace has nothing wrong in it, which must not pass for a clean result.
    pub(crate) fn require_namespace(&self, name: &str) -> Result<(), Error> {
        let mut known: BTreeSet<_> = self.namespaces.keys().map(String::as_str).collect();
        known.extend(self.pods.keys().map(|(namespace, _)| namespace.as_str()));
        known.extend(self.workloads.keys().map(|workload| workload.namespace.as_str()));
        // Someone who may not read namespaces has asked for one in which they may list pods.
        if known.contains(name) || self.forbidden.contains(&Kind::Namespaces) {
            return Ok(());
        }
        let hint = likely_meant(name, known).map(|meant| format!(". Did you mean {}?", quoted(meant)));
        Err(Error::Other(format!("there is no namespace {}{}", quoted(name), hint.unwrap_or_default())))
    }

    /// Says so if only one namespace is reported on.
    pub(crate) fn scope_note(&self) -> Option<String> {
        let namespace = self.only_namespace.as_ref()?;
        Some(format!("only the namespace {namespace} was judged; pods in other namespaces are not covered"))
    }
}
