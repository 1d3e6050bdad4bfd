//! The pods, tolerations and taints inside an object.

use super::Manifest;
use super::flaw::{Crumb, Flaw, TOLERATIONS, find_strays, path_of, read_tolerations};
use crate::field_path::FieldPath;
use crate::model::{Controller, Effect, NOT_READY, Pod, Taint, WorkloadKind};
use crate::scheduler::built_in;
use crate::yaml::{Error, Node};

/// Groups in which a list named `tolerations` is a schema, a pattern, or about devices or whole clusters.
const FOREIGN_GROUPS: [&str; 6] = [
    "apiextensions.k8s.io",
    "resource.k8s.io",
    "kyverno.io",
    "gatekeeper.sh",
    "cluster.open-cluster-management.io",
    "placement.kubernetes-fleet.io",
];
const FOREIGN_KEYS: [&str; 5] = ["openAPIV3Schema", "devices", "managedFields", "status", "annotations"];

/// Something for the engine to judge.
#[derive(Debug)]
pub enum Subject {
    Pod(Box<PodSubject>),
    Taints { path: FieldPath, taints: Vec<Taint> },
}

/// How much of a pod a subject shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Pod,
    Template,
    Patch,
    Tolerations,
}

#[derive(Debug)]
pub struct PodSubject {
    pub extent: Extent,
    /// From the object to the pod or, for [`Extent::Tolerations`], to the map that holds the list.
    pub path: FieldPath,
    /// What would control the pod.
    pub controller: Controller,
    pub is_controller_guessed: bool,
    /// The namespace of the nearest object around the pod that states one.
    pub namespace: Option<String>,
    pub pod: Pod,
    pub flaws: Vec<Flaw>,
}

/// Everything in the object that bears on placement.
pub fn subjects(manifest: &Manifest<'_, '_>) -> Result<Vec<Subject>, Error> {
    let mut search = Search { trail: Vec::new(), subjects: Vec::new() };
    search.object(manifest, None)?;
    Ok(search.subjects)
}

struct Search<'d> {
    trail: Vec<Crumb<'d>>,
    subjects: Vec<Subject>,
}

/// The nearest object around a value.
#[derive(Clone, Copy)]
struct Holder<'d> {
    group: &'d str,
    kind: &'d str,
    namespace: Option<&'d str>,
}

impl<'d> Search<'d> {
    fn object(&mut self, manifest: &Manifest<'d, '_>, outer_namespace: Option<&'d str>) -> Result<(), Error> {
        let holder =
            Holder { group: manifest.group, kind: manifest.kind, namespace: manifest.namespace().or(outer_namespace) };
        if let Some(kind) = WorkloadKind::find(manifest.group, manifest.kind) {
            return self.pod(manifest.node, Some(kind), holder);
        }
        match (manifest.group, manifest.kind) {
            ("", "Node") => self.taints(manifest.node, &["spec"]),
            ("karpenter.sh", "NodePool") => self.taints(manifest.node, &["spec", "template", "spec"]),
            (group, _)
                if FOREIGN_GROUPS.iter().any(|foreign| {
                    group.strip_suffix(foreign).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
                }) => {}
            _ => self.children(manifest.node, holder)?,
        }
        Ok(())
    }

    fn children(&mut self, node: &'d Node<'_>, holder: Holder<'d>) -> Result<(), Error> {
        let entries = node
            .entries()
            .filter(|entry| !FOREIGN_KEYS.contains(&&*entry.key))
            .map(|entry| (Crumb::Key(&entry.key), &entry.value));
        let items = node.list().unwrap_or_default().iter().enumerate().map(|(index, item)| (Crumb::Index(index), item));
        for (crumb, child) in entries.chain(items).filter(|(_, child)| child.is_map() || child.list().is_some()) {
            if matches!(crumb, Crumb::Key(TOLERATIONS)) {
                self.bare_list(child, holder);
                continue;
            }
            self.trail.push(crumb);
            if let Some(embedded) = Manifest::of(child, FieldPath::default()) {
                self.object(&embedded, holder.namespace)?;
            } else if child.at(&["spec", "containers"]).and_then(Node::list).is_some() {
                self.pod(child, None, holder)?;
            } else {
                self.children(child, holder)?;
            }
            self.trail.pop();
        }
        Ok(())
    }

    /// Takes the pod of a built-in workload or, without `kind`, a pod template in a custom resource.
    fn pod(&mut self, root: &'d Node<'_>, kind: Option<WorkloadKind>, holder: Holder<'d>) -> Result<(), Error> {
        let pod_path = kind.map_or(&[][..], |kind| kind.pod_path());
        let path = path_of(&self.trail).join(&FieldPath::of(pod_path));
        let mut flaws = Vec::new();
        find_strays(root, &mut self.trail, &path.clone().key("spec"), &mut flaws);

        let node = root.at(pod_path);
        let spec = node.and_then(|node| node.get("spec"));
        let containers = spec.and_then(|spec| spec.get("containers")?.list()).unwrap_or_default();
        let is_embedded = !self.trail.is_empty();
        let mut extent = match kind {
            Some(kind) if kind.is_pod() => Extent::Pod,
            Some(_) if !containers.iter().any(|container| container.get("image").is_some()) => Extent::Patch,
            _ => Extent::Template,
        };
        let mut pod = match decode_pod(node, spec) {
            Ok(pod) => pod,
            // Patches have directives, and custom resources have placeholders, where real pods have values.
            Err(_) if is_embedded || extent == Extent::Patch => {
                extent = Extent::Patch;
                Pod::default()
            }
            Err(error) => {
                return Err(Error { message: format!("the API server would refuse this: {}", error.message), ..error });
            }
        };
        if let Some(list) =
            spec.and_then(|spec| spec.get(TOLERATIONS)).filter(|list| !is_embedded || list.text().is_none())
        {
            let list_path = path.clone().key("spec").key(TOLERATIONS);
            pod.spec.tolerations = read_tolerations(list, &list_path, true, &mut flaws);
            self.excuse_placeholders(list, &list_path, &mut pod, &mut flaws);
        }
        self.push(extent, path, holder, pod, flaws);
        Ok(())
    }

    fn bare_list(&mut self, list: &Node<'_>, holder: Holder<'d>) {
        if list.list().is_some_and(|items| items.iter().all(Node::is_map)) {
            let (path, mut pod, mut flaws) = (path_of(&self.trail), Pod::default(), Vec::new());
            let list_path = path.clone().key(TOLERATIONS);
            pod.spec.tolerations = read_tolerations(list, &list_path, false, &mut flaws);
            self.excuse_placeholders(list, &list_path, &mut pod, &mut flaws);
            self.push(Extent::Tolerations, path, holder, pod, flaws);
        }
    }

    /// Stands a toleration that every pod has in place of each entry that a tool has yet to fill in.
    fn excuse_placeholders(&self, list: &Node<'_>, path: &FieldPath, pod: &mut Pod, flaws: &mut Vec<Flaw>) {
        let is_placeholder =
            |text: &str| !self.trail.is_empty() && ["{{", "${", "$("].iter().any(|opening| text.contains(opening));
        for (index, item) in list.list().unwrap_or_default().iter().enumerate() {
            if item.entries().any(|entry| entry.key == "$patch" || entry.value.text().is_some_and(is_placeholder)) {
                pod.spec.tolerations[index] = built_in::default_toleration(NOT_READY);
                let item_path = path.clone().index(index);
                flaws.retain(|flaw| !flaw.path.steps().starts_with(item_path.steps()));
            }
        }
    }

    fn push(&mut self, extent: Extent, path: FieldPath, holder: Holder<'_>, pod: Pod, flaws: Vec<Flaw>) {
        let built_in = WorkloadKind::find(holder.group, holder.kind);
        let controller =
            built_in.map_or_else(|| Controller::of_owner(holder.group, holder.kind), WorkloadKind::controller);
        let is_controller_guessed = built_in.is_none() && controller != Controller::Nothing;
        let namespace = holder.namespace.map(str::to_owned);
        let subject = PodSubject { extent, path, controller, is_controller_guessed, namespace, pod, flaws };
        self.subjects.push(Subject::Pod(Box::new(subject)));
    }

    fn taints(&mut self, root: &Node<'_>, parent: &[&'static str]) {
        for key in ["taints", "startupTaints"] {
            let Some(items) = root.at(parent).and_then(|spec| spec.get(key)?.list()) else { continue };
            let taints = items
                .iter()
                .map(|item| {
                    Taint::new(
                        item.text_at(&["key"]).unwrap_or_default(),
                        item.text_at(&["value"]).unwrap_or_default(),
                        Effect::NoSchedule,
                    )
                })
                .collect();
            self.subjects
                .push(Subject::Taints { path: path_of(&self.trail).join(&FieldPath::of(parent)).key(key), taints });
        }
    }
}

fn decode_pod(node: Option<&Node<'_>>, spec: Option<&Node<'_>>) -> Result<Pod, Error> {
    let metadata = node.and_then(|node| node.get("metadata")).map(Node::decode).transpose()?;
    let spec = spec.map(|spec| spec.without(&[TOLERATIONS]).decode()).transpose()?;
    Ok(Pod { metadata: metadata.unwrap_or_default(), spec: spec.unwrap_or_default() })
}
