//! The built-in kinds that make pods, and what a policy calls the owner of a pod.

use serde::Deserialize;

use super::{Metadata, POOL_LABEL, Pod, decode};

/// A built-in kind that is a pod or holds a pod template.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WorkloadKind {
    Pod,
    PodTemplate,
    ReplicationController,
    Deployment,
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
}

impl WorkloadKind {
    pub const ALL: [Self; 9] = [
        Self::Pod,
        Self::PodTemplate,
        Self::ReplicationController,
        Self::Deployment,
        Self::ReplicaSet,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::Job,
        Self::CronJob,
    ];

    /// The group, the kind, the resource and kubectl's short name.
    fn names(self) -> [&'static str; 4] {
        match self {
            Self::Pod => ["", "Pod", "pods", "po"],
            Self::PodTemplate => ["", "PodTemplate", "podtemplates", "podtemplate"],
            Self::ReplicationController => ["", "ReplicationController", "replicationcontrollers", "rc"],
            Self::Deployment => ["apps", "Deployment", "deployments", "deploy"],
            Self::ReplicaSet => ["apps", "ReplicaSet", "replicasets", "rs"],
            Self::StatefulSet => ["apps", "StatefulSet", "statefulsets", "sts"],
            Self::DaemonSet => ["apps", "DaemonSet", "daemonsets", "ds"],
            Self::Job => ["batch", "Job", "jobs", "job"],
            Self::CronJob => ["batch", "CronJob", "cronjobs", "cj"],
        }
    }

    pub fn group(self) -> &'static str {
        self.names()[0]
    }

    /// As an object's `kind` spells it.
    pub fn name(self) -> &'static str {
        self.names()[1]
    }

    pub fn resource(self) -> &'static str {
        self.names()[2]
    }

    /// The keys that lead from the object to its pod.
    pub fn pod_path(self) -> &'static [&'static str] {
        match self {
            Self::Pod => &[],
            Self::PodTemplate => &["template"],
            Self::CronJob => &["spec", "jobTemplate", "spec", "template"],
            _ => &["spec", "template"],
        }
    }

    /// What will control the pods that an object of this kind describes.
    pub fn controller(self) -> Controller {
        match self {
            Self::Pod | Self::PodTemplate => Controller::Nothing,
            Self::ReplicationController => Controller::ReplicationController,
            Self::Deployment | Self::ReplicaSet => Controller::Deployment,
            Self::StatefulSet => Controller::StatefulSet,
            Self::DaemonSet => Controller::DaemonSet,
            Self::Job | Self::CronJob => Controller::Job,
        }
    }

    /// Kinds are told apart by group too: Volcano's `Job` is not Kubernetes'.
    pub fn find(group: &str, kind: &str) -> Option<Self> {
        let group = if group == "extensions" { "apps" } else { group };
        Self::ALL.into_iter().find(|known| known.name() == kind && known.group() == group)
    }

    /// By any name that kubectl takes: `deploy`, `deployments.apps`, `Deployment`.
    pub fn named(text: &str) -> Option<Self> {
        let (name, group) = text.split_once('.').map_or((text, None), |(name, group)| (name, Some(group)));
        Self::ALL.into_iter().find(|known| {
            known.names()[1..].iter().any(|own| own.eq_ignore_ascii_case(name))
                && group.is_none_or(|group| group.eq_ignore_ascii_case(known.group()))
        })
    }

    /// The API group of an `apiVersion`.
    pub fn group_of(api_version: &str) -> &str {
        api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn is_pod(self) -> bool {
        self == Self::Pod
    }
}

/// What controls a pod, as a policy's `kinds` tells them apart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Controller {
    /// A bare pod.
    Nothing,
    ReplicationController,
    /// Any ReplicaSet.
    Deployment,
    StatefulSet,
    /// Kubernetes' own DaemonSet controller, and no other of that name.
    DaemonSet,
    Job,
    /// An operator, by its kind.
    Other(String),
}

impl Controller {
    /// What the pod's owner reference claims.
    pub fn of_pod(pod: &Pod) -> Self {
        match pod.metadata.controller() {
            Some(owner) => Self::of_owner(WorkloadKind::group_of(&owner.api_version), &owner.kind),
            None => Self::Nothing,
        }
    }

    pub fn of_owner(group: &str, kind: &str) -> Self {
        // Only Kubernetes' own DaemonSet controller can be told from a forger.
        let is_foreign = !group.is_empty() && WorkloadKind::find(group, kind).is_none();
        match kind {
            "DaemonSet" if is_foreign => Self::Nothing,
            "ReplicaSet" => Self::Deployment,
            _ => Self::named(kind),
        }
    }

    /// By an entry of a policy's `kinds`.
    pub fn named(name: &str) -> Self {
        match name {
            "Pod" => Self::Nothing,
            "ReplicationController" => Self::ReplicationController,
            "Deployment" => Self::Deployment,
            "StatefulSet" => Self::StatefulSet,
            "DaemonSet" => Self::DaemonSet,
            "Job" => Self::Job,
            _ => Self::Other(name.to_owned()),
        }
    }

    /// As a policy's `kinds` spells it.
    pub fn name(&self) -> &str {
        match self {
            Self::Nothing => "Pod",
            Self::ReplicationController => "ReplicationController",
            Self::Deployment => "Deployment",
            Self::StatefulSet => "StatefulSet",
            Self::DaemonSet => "DaemonSet",
            Self::Job => "Job",
            Self::Other(kind) => kind,
        }
    }
}

/// An object of any [`WorkloadKind`] but `Pod`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    #[serde(deserialize_with = "decode::nullable")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "decode::nullable")]
    spec: WorkloadSpec,
    /// Only a PodTemplate has it here.
    template: Option<Box<Pod>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadSpec {
    template: Option<Box<Pod>>,
    job_template: Option<Box<Workload>>,
}

impl Workload {
    /// Whether it has the pool label where that does nothing, and not on its pods.
    pub fn has_stray_pool_label(&self) -> bool {
        self.metadata.labels.contains_key(POOL_LABEL)
            && self.template().is_some_and(|pod| !pod.metadata.labels.contains_key(POOL_LABEL))
    }

    pub fn template(&self) -> Option<&Pod> {
        match &self.spec.job_template {
            Some(job) => job.template(),
            None => self.spec.template.as_deref().or(self.template.as_deref()),
        }
    }
}
