use super::Pod;

/// A built-in kind that is a pod or holds a pod template.
#[derive(Debug, PartialEq, Eq)]
pub struct WorkloadKind {
    pub group: &'static str,
    pub kind: &'static str,
    pub resource: &'static str,
    /// The keys that lead from the object to its pod.
    pub pod_path: &'static [&'static str],
    /// What a policy's `kinds` calls its pods.
    pub controller: &'static str,
}

const TEMPLATE: &[&str] = &["spec", "template"];

const fn kind(
    group: &'static str,
    kind: &'static str,
    resource: &'static str,
    pod_path: &'static [&'static str],
    controller: &'static str,
) -> WorkloadKind {
    WorkloadKind { group, kind, resource, pod_path, controller }
}

pub static WORKLOAD_KINDS: [WorkloadKind; 9] = [
    kind("", "Pod", "pods", &[], "Pod"),
    kind("", "PodTemplate", "podtemplates", &["template"], "Pod"),
    kind("", "ReplicationController", "replicationcontrollers", TEMPLATE, "ReplicationController"),
    kind("apps", "Deployment", "deployments", TEMPLATE, "Deployment"),
    kind("apps", "ReplicaSet", "replicasets", TEMPLATE, "Deployment"),
    kind("apps", "StatefulSet", "statefulsets", TEMPLATE, "StatefulSet"),
    kind("apps", "DaemonSet", "daemonsets", TEMPLATE, "DaemonSet"),
    kind("batch", "Job", "jobs", TEMPLATE, "Job"),
    kind("batch", "CronJob", "cronjobs", &["spec", "jobTemplate", "spec", "template"], "Job"),
];

impl WorkloadKind {
    /// Kinds are told apart by group too: Volcano's `Job` is not Kubernetes'.
    pub fn find(group: &str, kind: &str) -> Option<&'static Self> {
        let group = if group == "extensions" { "apps" } else { group };
        WORKLOAD_KINDS.iter().find(|known| known.kind == kind && known.group == group)
    }

    /// By any name that kubectl takes: `deploy`, `deployments.apps`, `Deployment`.
    pub fn named(name: &str) -> Option<&'static Self> {
        let short = [
            ("po", "pods"),
            ("rc", "replicationcontrollers"),
            ("deploy", "deployments"),
            ("rs", "replicasets"),
            ("sts", "statefulsets"),
            ("ds", "daemonsets"),
            ("cj", "cronjobs"),
        ];
        let name = name.to_lowercase();
        let (name, group) = name.split_once('.').map_or((name.as_str(), None), |(name, group)| (name, Some(group)));
        let name = short.into_iter().find(|(short, _)| *short == name).map_or(name, |(_, resource)| resource);
        WORKLOAD_KINDS.iter().find(|known| {
            (known.resource == name || known.kind.eq_ignore_ascii_case(name))
                && group.is_none_or(|group| group == known.group)
        })
    }

    /// The API group of an `apiVersion`.
    pub fn group_of(api_version: &str) -> &str {
        api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// What a policy's `kinds` calls the pods of this owner.
    pub fn controller_name<'k>(group: &str, kind: &'k str) -> &'k str {
        match kind {
            "ReplicaSet" => "Deployment",
            // Only Kubernetes' own controller can be told from a forger.
            "DaemonSet" if !group.is_empty() && Self::find(group, kind).is_none() => "Pod",
            _ => kind,
        }
    }

    pub fn is_pod(&self) -> bool {
        self.pod_path.is_empty()
    }

    /// Takes the pod, or the pod template, out of an object of this kind.
    pub fn pod_of(&self, object: Box<Pod>) -> Option<Box<Pod>> {
        if self.is_pod() {
            return Some(object);
        }
        object.spec.job_template.map_or(object.spec.template.or(object.template), |job| job.spec.template)
    }
}
