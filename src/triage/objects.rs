//! The pods, workloads and `FailedCreate` events of one namespace, as the API server gives them.
//!
//! They stay whole JSON, since a pod has to be sent back as a dry run.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use crate::cluster::{Collection, Error, Reader};
use crate::model::{Controller, WorkloadKind};

#[derive(Default)]
pub(super) struct Objects {
    all: Vec<(WorkloadKind, Value)>,
    /// Positions in `all`, by the uid of their controller.
    children: HashMap<String, Vec<usize>>,
    /// By the uid of the object that failed to create a pod.
    failures: HashMap<String, Vec<Value>>,
    may_not_list_events: bool,
}

/// An object, with what it controls.
pub(super) struct OwnedObjects<'o> {
    pub kind: WorkloadKind,
    pub object: &'o Value,
    /// The pod or the template that is judged, and the keys that lead to it.
    pub pod: &'o Value,
    pub pod_path: &'static [&'static str],
    pub controller: Controller,
    /// Those that have neither finished nor been deleted.
    pub active_pods: Vec<&'o Value>,
    /// The messages of `FailedCreate` events, the latest first. `None` if events cannot be read.
    pub failures: Option<Vec<&'o str>>,
}

impl Objects {
    /// Reads all kinds, or those that lead from one kind to its pods.
    pub async fn read(reader: &Reader, namespace: &str, only: Option<WorkloadKind>) -> Result<Self, Error> {
        use WorkloadKind::{CronJob, DaemonSet, Deployment, Job, Pod, PodTemplate, ReplicaSet};
        let mut objects = Self::default();
        for kind in WorkloadKind::ALL {
            let is_needed = match only {
                Some(only) => {
                    kind == only || matches!((only, kind), (_, Pod) | (Deployment, ReplicaSet) | (CronJob, Job))
                }
                None => kind != PodTemplate,
            };
            if !is_needed && (only, kind) != (Some(Pod), DaemonSet) {
                continue;
            }
            let api_version = if kind.group().is_empty() { "v1".to_owned() } else { format!("{}/v1", kind.group()) };
            let collection = Collection { api_version, resource: kind.resource(), namespace: Some(namespace) };
            match list(reader, &collection, |object| objects.add(kind, object)).await {
                Err(Error::Forbidden { .. }) if !is_needed => {}
                other => other?,
            }
        }
        let events = Collection { api_version: "v1".to_owned(), resource: "events", namespace: Some(namespace) };
        let keep = |event: Value| {
            if event["reason"] == "FailedCreate" {
                objects.failures.entry(text(&event["involvedObject"]["uid"]).to_owned()).or_default().push(event);
            }
        };
        match list(reader, &events, keep).await {
            Err(Error::Forbidden { .. }) => objects.may_not_list_events = true,
            other => other?,
        }
        Ok(objects)
    }

    fn add(&mut self, kind: WorkloadKind, mut object: Value) {
        object["metadata"]["managedFields"].take();
        if let Some(owner) = owner_of(&object) {
            self.children.entry(text(&owner["uid"]).to_owned()).or_default().push(self.all.len());
        }
        self.all.push((kind, object));
    }

    pub fn find(&self, kind: WorkloadKind, name: &str) -> Option<&Value> {
        self.all
            .iter()
            .find(|(own, object)| *own == kind && object["metadata"]["name"] == name)
            .map(|(_, object)| object)
    }

    /// What no listed object controls. Of an operator's pods, one stands for all that have its fate.
    pub fn top_level(&self) -> Vec<(WorkloadKind, &Value)> {
        let uids: HashSet<_> = self.all.iter().map(|(_, object)| uid(object)).collect();
        let mut chosen = BTreeMap::new();
        for (kind, object) in &self.all {
            let owner = owner_of(object).map(|owner| text(&owner["uid"]));
            if owner.is_some_and(|owner| uids.contains(owner)) || (kind.is_pod() && !is_active(object)) {
                continue;
            }
            let group = if kind.is_pod() { owner.unwrap_or(uid(object)) } else { uid(object) };
            chosen.entry((group, object["spec"]["nodeName"].is_string())).or_insert((*kind, object));
        }
        let mut all: Vec<_> = chosen.into_values().collect();
        all.sort_by_key(|(kind, object)| (*kind, text(&object["metadata"]["name"])));
        all
    }

    pub fn family_of<'o>(&'o self, kind: WorkloadKind, object: &'o Value) -> OwnedObjects<'o> {
        let mut members = vec![(kind, object)];
        // A CronJob's pods are the deepest, at two steps. The bound also ends a cycle of owners.
        let mut generation = 0..1;
        for _ in 0..2 {
            let positions = members[generation.clone()].iter().filter_map(|(_, own)| self.children.get(uid(own)));
            let children: Vec<_> = positions.flatten().map(|at| (self.all[*at].0, &self.all[*at].1)).collect();
            generation = members.len()..members.len() + children.len();
            members.extend(children);
        }
        let owner = if kind.is_pod() { owner_of(object) } else { None };
        let makers = members.iter().map(|(_, own)| uid(own)).chain(owner.map(|owner| text(&owner["uid"])));
        let mut events: Vec<_> = makers.filter_map(|maker| self.failures.get(maker)).flatten().collect();
        events.sort_by_key(|event| std::cmp::Reverse(text(&event["lastTimestamp"])));

        let controller = owner.map_or(kind.controller(), |owner| {
            Controller::of_owner(WorkloadKind::group_of(text(&owner["apiVersion"])), text(&owner["kind"]))
        });
        // A DaemonSet's pod has been tied to one node, so only its template shows what was asked for.
        let daemon_set = owner.and_then(|owner| self.find(WorkloadKind::DaemonSet, text(&owner["name"])));
        let (judged, pod_path) = match daemon_set {
            Some(daemon_set) if controller == Controller::DaemonSet => (daemon_set, WorkloadKind::DaemonSet.pod_path()),
            _ => (object, kind.pod_path()),
        };
        let pods = members.into_iter().filter(|(kind, own)| kind.is_pod() && !uid(own).is_empty() && is_active(own));
        OwnedObjects {
            kind,
            object,
            pod: pod_path.iter().fold(judged, |value, key| &value[key]),
            pod_path,
            controller,
            active_pods: pods.map(|(_, pod)| pod).collect(),
            failures: (!self.may_not_list_events).then(|| events.iter().map(|event| text(&event["message"])).collect()),
        }
    }
}

async fn list(reader: &Reader, collection: &Collection<'_>, mut take: impl FnMut(Value)) -> Result<(), Error> {
    let each_page = |page: &[&serde_json::value::RawValue]| {
        page.iter().filter_map(|raw| serde_json::from_str(raw.get()).ok()).for_each(&mut take);
        Ok(())
    };
    reader.list(collection, each_page).await
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

fn owner_of(object: &Value) -> Option<&Value> {
    items(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)
}

fn is_active(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null() && !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}
