//! Finds what a patch or a file of values is applied to, for its kind and the namespace of its pods.
//!
//! Only the names written in a kustomization's resources are compared. This is done on demand, for the few files that
//! bear on placement.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::kinds::{self, KindTrait, facts_about};
use super::kustomize::{Kustomization, MAX_LAYERS};
use super::{Destination, MAX_MANIFEST_MIB, Manifest, PodNamespace, manifests};

use crate::model::{POOL_LABEL, WorkloadKind};
use crate::yaml::{self, Element, Source};

/// One run of Kustomize. Those with one destination sort together.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Build {
    pub destination: Destination,
    /// Of the kustomization. `None` if its objects are not in this repository.
    pub folder: Option<PathBuf>,
}

/// What a patch says of its targets. `None` matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Selector {
    pub group: Option<String>,
    pub kind: Option<String>,
    pub name: Option<String>,
    pub namespace: Option<String>,
    /// It also has a label selector or a regular expression, so it may match fewer objects than the above do.
    is_loose: bool,
}

impl Selector {
    pub fn of_target(target: &Element<'_>) -> Self {
        let mut is_loose = target.get("labelSelector").or(target.get("annotationSelector")).is_some();
        let [group, kind, name, namespace] = ["group", "kind", "name", "namespace"].map(|key| {
            let text = target.text_at(&[key]).filter(|text| !text.is_empty() && *text != ".*")?;
            let is_literal = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.:".contains(&byte));
            is_loose |= !is_literal;
            is_literal.then(|| text.to_owned())
        });
        Self { group, kind, name, namespace, is_loose }
    }

    /// A strategic patch with no `target` names its own.
    pub fn of_patch(patch: &Element<'_>) -> Self {
        let text = |path: &[&str]| patch.text_at(path).filter(|text| !text.is_empty()).map(str::to_owned);
        Self {
            group: patch.text_at(&["apiVersion"]).map(|version| WorkloadKind::group_of(version).to_owned()),
            kind: text(&["kind"]),
            name: text(&["metadata", "name"]),
            namespace: text(&["metadata", "namespace"]),
            is_loose: false,
        }
    }

    fn matches_but_for_name(&self, resource: &Resource) -> bool {
        let agrees = |wanted: &Option<String>, own: &String| wanted.as_ref().is_none_or(|wanted| wanted == own);
        // Kustomize takes an object's first namespace as well as its present one.
        let namespaces = [&resource.written_namespace, &resource.imposed_namespace];
        agrees(&self.group, &resource.group)
            && agrees(&self.kind, &resource.kind)
            && (self.namespace.is_none() || namespaces.contains(&&self.namespace))
    }

    /// The target as far as the selector and the build tell, when it is in none of the files.
    pub fn unseen_target(&self, build: &Build) -> Target {
        let kind = self.kind.clone().unwrap_or_default();
        let built_in = || WorkloadKind::ALL.into_iter().find(|known| known.name() == kind).map(WorkloadKind::group);
        let group = self.group.as_deref().or_else(built_in).or_else(|| kinds::group_of(&kind)).unwrap_or_default();
        let facts = facts_about(group, &kind, self.name.as_deref().unwrap_or_default());
        let namespace = if facts.contains(&KindTrait::ClusterScoped) || facts.contains(&KindTrait::ForAnyNamespace) {
            PodNamespace::ClusterScoped
        } else if facts.iter().any(|fact| fact.moves_pods()) {
            PodNamespace::Unknown
        } else {
            build.destination.namespace_of(self.namespace.as_deref())
        };
        Target { group: group.to_owned(), kind, namespace, pool_label: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target {
    pub group: String,
    /// Empty if it is not known.
    pub kind: String,
    pub namespace: PodNamespace,
    /// The pool that its pods name.
    pub pool_label: Option<String>,
}

/// Those with one name sort together.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Resource {
    name: String,
    group: String,
    kind: String,
    written_namespace: Option<String>,
    imposed_namespace: Option<String>,
    /// Where its pods run, if not in its own namespace.
    redirected: Option<PodNamespace>,
    /// The ConfigMaps and Secrets that a HelmRelease takes values from.
    values_from: Vec<String>,
    pool_label: Option<String>,
}

impl Resource {
    fn of(manifest: &Manifest<'_, '_>) -> Self {
        let values_from = manifest.element.get("spec").map_or(&[][..], |spec| spec.items_of("valuesFrom"));
        let pod =
            WorkloadKind::find(manifest.group, manifest.kind).and_then(|kind| manifest.element.at(kind.pod_path()));
        Self {
            group: manifest.group.to_owned(),
            kind: manifest.kind.to_owned(),
            name: manifest.name().to_owned(),
            written_namespace: manifest.namespace().map(str::to_owned),
            imposed_namespace: None,
            redirected: PodNamespace::of_own_kind(manifest),
            values_from: values_from.iter().filter_map(|source| Some(source.text_at(&["name"])?.to_owned())).collect(),
            pool_label: pod.and_then(|pod| pod.text_at(&["metadata", "labels", POOL_LABEL])).map(str::to_owned),
        }
    }

    fn as_target(&self, destination: &Destination) -> Target {
        let own = self.imposed_namespace.as_deref().or(self.written_namespace.as_deref());
        let namespace = self.redirected.clone().unwrap_or_else(|| destination.namespace_of(own));
        Target { group: self.group.clone(), kind: self.kind.clone(), namespace, pool_label: self.pool_label.clone() }
    }
}

type Resources = Arc<BTreeSet<Resource>>;

/// The resources of each kustomization that has been asked about.
pub(super) struct Targets {
    by_folder: Mutex<HashMap<PathBuf, Resources>>,
    sets_namespaces: bool,
}

impl Targets {
    pub fn new(sets_namespaces: bool) -> Self {
        Self { by_folder: Mutex::default(), sets_namespaces }
    }

    /// Never none.
    pub fn find(&self, build: &Build, selector: &Selector) -> BTreeSet<Target> {
        let resources = self.of_build(build);
        let from_name =
            resources.range(Resource { name: selector.name.clone().unwrap_or_default(), ..Resource::default() }..);
        let named = from_name.take_while(|resource| selector.name.as_ref().is_none_or(|name| *name == resource.name));
        let matched = named.filter(|resource| selector.matches_but_for_name(resource));
        let mut found: BTreeSet<_> = matched.map(|resource| resource.as_target(&build.destination)).collect();
        if selector.kind.is_none() && found.iter().any(Target::is_workload) {
            // A Service may have its Deployment's name.
            found.retain(Target::is_workload);
        }
        if selector.is_loose {
            found = found.into_iter().map(|target| Target { pool_label: None, ..target }).collect();
        }
        let unseen = selector.unseen_target(build);
        match found.first() {
            None => [unseen].into(),
            Some(first) if selector.is_loose && found.len() > 1 => {
                let is_shared = found.iter().all(|other| other.namespace == first.namespace);
                [Target {
                    namespace: if is_shared { first.namespace.clone() } else { PodNamespace::Unknown },
                    ..unseen
                }]
                .into()
            }
            Some(_) => found,
        }
    }

    /// The namespaces of the releases that take values from the ConfigMap or the Secret of this name.
    pub fn releases_reading(&self, build: &Build, name: &str) -> Vec<PodNamespace> {
        let resources = self.of_build(build);
        let releases = resources.iter().filter(|resource| resource.values_from.iter().any(|own| own == name));
        releases.map(|release| release.as_target(&build.destination).namespace).collect()
    }

    fn of_build(&self, build: &Build) -> Resources {
        let Some(folder) = &build.folder else { return Resources::default() };
        self.resources(&mut self.by_folder.lock().unwrap_or_else(PoisonError::into_inner), folder, 0)
    }

    /// What cannot be read is reported where it is an input, and here only leaves a target unseen.
    fn resources(&self, known: &mut HashMap<PathBuf, Resources>, folder: &Path, layer: usize) -> Resources {
        if let Some(resources) = known.get(folder) {
            return resources.clone();
        }
        // This ends a cycle.
        known.insert(folder.to_owned(), Resources::default());
        let mut found = Vec::new();
        let (files, namespace) = match Kustomization::read(folder) {
            Ok(Some(kustomization)) if layer < MAX_LAYERS => {
                for included in kustomization.included() {
                    found.extend(self.resources(known, included, layer + 1).iter().cloned());
                }
                (kustomization.resources, kustomization.namespace)
            }
            _ => (Vec::new(), None),
        };
        for source in files.iter().filter(|file| file.is_file()).flat_map(|file| Source::open(file, MAX_MANIFEST_MIB)) {
            for root in yaml::documents(&source.text).flatten() {
                found.extend(manifests(&root).iter().flatten().map(Resource::of));
            }
        }
        if self.sets_namespaces && namespace.is_some() {
            found.iter_mut().for_each(|resource| resource.imposed_namespace.clone_from(&namespace));
        }
        let resources = Arc::new(BTreeSet::from_iter(found));
        known.insert(folder.to_owned(), resources.clone());
        resources
    }
}

impl Target {
    fn is_workload(&self) -> bool {
        WorkloadKind::find(&self.group, &self.kind).is_some()
    }
}
