//! Groups pods by what people deploy: the Deployment behind a ReplicaSet, the CronJob behind a Job, else the
//! controller or the pod itself.

use std::collections::BTreeMap;

use super::{Key, Snapshot, StoredPod, StoredWorkload};
use crate::findings::ObjectName;
use crate::model::{Owner, WorkloadKind};

/// One workload and its pods, finished ones too.
#[derive(Default)]
pub(crate) struct Group<'a> {
    pub namespace: &'a str,
    /// `None` for a bare pod, for an operator's pods, and where only pods were saved.
    pub workload: Option<&'a StoredWorkload>,
    pub pods: Vec<(&'a Key, &'a StoredPod)>,
}

impl Snapshot {
    pub(crate) fn groups(&self) -> BTreeMap<ObjectName, Group<'_>> {
        let mut groups = BTreeMap::<_, Group<'_>>::new();
        for (name, workload) in self.workloads.iter().filter(|(name, own)| parent(own, &name.namespace).is_none()) {
            groups
                .insert(name.clone(), Group { namespace: &name.namespace, workload: Some(workload), pods: Vec::new() });
        }
        for (key, pod) in &self.pods {
            let group =
                groups.entry(self.owner_of(key, pod)).or_insert(Group { namespace: &key.0, ..Group::default() });
            group.pods.push((key, pod));
        }
        groups
    }

    /// One group, without the work of making all.
    pub(crate) fn group<'s>(&'s self, name: &'s ObjectName) -> Group<'s> {
        let pods =
            self.pods.range((name.namespace.clone(), String::new())..).take_while(|(key, _)| key.0 == name.namespace);
        let is_member = |(key, pod): &(&Key, &StoredPod)| {
            self.owner_of(key, pod) == *name
                || pod.controller.as_ref().is_some_and(|owner| owner_name(owner, &key.0) == *name)
        };
        Group { namespace: &name.namespace, workload: self.workloads.get(name), pods: pods.filter(is_member).collect() }
    }

    pub(crate) fn owner_of(&self, (namespace, name): &Key, pod: &StoredPod) -> ObjectName {
        let controller = match &pod.controller {
            Some(controller) if !pod.is_mirror() => controller,
            _ => return ObjectName::new("Pod", namespace, name),
        };
        let owner = owner_name(controller, namespace);
        if let Some(workload) = self.workloads.get(&owner) {
            return parent(workload, namespace).unwrap_or(owner);
        }
        // A Deployment names its ReplicaSets after itself and the hash of their template.
        let hash = pod.shape.labels.get("pod-template-hash");
        match hash.and_then(|hash| controller.name.strip_suffix(hash)?.strip_suffix('-')) {
            Some(name) if controller.kind == "ReplicaSet" => ObjectName::new("Deployment", namespace, name),
            _ => owner,
        }
    }

    /// The object that made the pod.
    pub(crate) fn maker_of(&self, namespace: &str, pod: &StoredPod) -> Option<&StoredWorkload> {
        self.workloads.get(&owner_name(pod.controller.as_ref()?, namespace))
    }
}

/// The Deployment or CronJob that this is a copy of.
fn parent(workload: &StoredWorkload, namespace: &str) -> Option<ObjectName> {
    let owner = owner_name(workload.controller.as_ref()?, namespace);
    let kinds = (workload.kind, owner.kind.as_str());
    matches!(kinds, (WorkloadKind::ReplicaSet, "Deployment") | (WorkloadKind::Job, "CronJob")).then_some(owner)
}

/// Another group's `Job` must not be taken for the built-in Job of the same name.
fn owner_name(owner: &Owner, namespace: &str) -> ObjectName {
    let group = WorkloadKind::group_of(&owner.api_version);
    let is_namesake = !group.is_empty()
        && WorkloadKind::find(group, &owner.kind).is_none()
        && WorkloadKind::ALL.iter().any(|known| known.name() == owner.kind);
    let kind = if is_namesake { format!("{}.{group}", owner.kind) } else { owner.kind.clone() };
    ObjectName::new(&kind, namespace, &owner.name)
}
