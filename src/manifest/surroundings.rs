//! Where a search starts: from an object, a kustomization, a patch file or a values file, as its repository uses it.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use super::json_patch::is_json_patch;
use super::kinds::{ARGO, FLUX_KUSTOMIZE, KUSTOMIZE};
use super::kustomize::is_kustomization;
use super::layout::UNLISTED;
use super::objects::states_its_type;
use super::search::{Scope, Search};
use super::subjects::{Mount, Subjects};
use super::targets::{Build, Targets};
use super::trail::Trail;
use super::{Deployer, Destination, Input, Layout, Manifest, PodNamespace, Usage};

use crate::model::WorkloadKind;
use crate::yaml::{Element, Error};

/// One file, and how its repository uses it.
#[derive(Clone, Copy)]
pub struct Surroundings<'s> {
    text: &'s str,
    file: Option<&'s Path>,
    pub usage: &'s Usage,
    targets: &'s Targets,
}

/// A document that is no object, but is made into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ingredient {
    Kustomization,
    Patch,
    HelmValues,
}

impl Ingredient {
    /// What a report has in place of a kind.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kustomization => "Kustomization",
            Self::Patch => "Patch",
            Self::HelmValues => "HelmValues",
        }
    }
}

impl<'s> Surroundings<'s> {
    /// `text` is the part of the input that spans point into.
    pub fn new(layout: &'s Layout, input: &'s Input, text: &'s str) -> Self {
        Self { text, file: input.real_path.as_deref(), usage: layout.usage_of(input), targets: &layout.targets }
    }

    /// For a file that is taken by itself.
    pub fn none(text: &'s str) -> Self {
        static NO_TARGETS: LazyLock<Targets> = LazyLock::new(|| Targets::new(false));
        Self { text, file: None, usage: &UNLISTED, targets: &NO_TARGETS }
    }

    /// The subjects of an object that goes to `destination`, which is one of the usage's.
    pub fn in_object<'a>(&self, object: &Manifest<'_, 'a>, destination: &Destination) -> Result<Subjects<'a>, Error> {
        let root = object.element;
        if self.usage.is_patch() {
            let first = (Build { destination: destination.clone(), folder: None }, None);
            let patched = self.usage.patched.range(first..).take_while(|(build, _)| build.destination == *destination);
            return self.search(root, &PodNamespace::Unknown, |search, scope| {
                patched.into_iter().try_for_each(|(build, target)| search.patch(root, target.as_ref(), build, scope))
            });
        }
        let builds = self.builds_of(object);
        self.search(root, &destination.namespace_of(object.namespace()), |search, scope| {
            search.object(root, (object.group, object.kind), &Trail::Root, Scope { builds: &builds, ..scope })
        })
    }

    /// The builds to which a Flux Kustomization or an Argo CD Application adds its patches.
    fn builds_of(&self, object: &Manifest<'_, '_>) -> Vec<Build> {
        if !matches!(object.group, FLUX_KUSTOMIZE | ARGO) {
            return Vec::new();
        }
        let deployers = self.file.map(|file| Deployer::all_of(object, file)).unwrap_or_default();
        let local = deployers.into_iter().filter(|deployer| deployer.folder.is_some());
        let mut builds: Vec<_> =
            local.map(|Deployer { folder, destination, .. }| Build { folder, destination }).collect();
        if builds.is_empty()
            && let Some(namespace) = object.element.text_at(&["spec", "targetNamespace"])
        {
            let destination = Destination { imposed: Some(namespace.to_owned()), fallback: PodNamespace::Unknown };
            builds.push(Build { folder: None, destination });
        }
        builds
    }

    /// The subjects of a document in which the reader found no object.
    pub fn in_ingredient<'a>(&self, root: &Element<'a>) -> Result<Option<(Ingredient, Subjects<'a>)>, Error> {
        let Some(ingredient) = self.ingredient(root) else { return Ok(None) };
        let subjects = match ingredient {
            Ingredient::Kustomization => self.in_kustomization(root)?,
            Ingredient::Patch => self.in_patch_file(root)?,
            Ingredient::HelmValues => self.in_values(root)?,
        };
        Ok((!subjects.is_empty()).then_some((ingredient, subjects)))
    }

    fn ingredient(&self, root: &Element<'_>) -> Option<Ingredient> {
        let group = root.text_at(&["apiVersion"]).map(WorkloadKind::group_of);
        // helm-unittest's suites have made-up values.
        let is_test_suite = root.get("tests").and_then(Element::list).is_some() && root.get("suite").is_some();
        if group == Some(KUSTOMIZE) || self.file.is_some_and(is_kustomization) {
            Some(Ingredient::Kustomization)
        } else if is_json_patch(root) || self.usage.is_patch() {
            Some(Ingredient::Patch)
        } else if root.is_map() && !states_its_type(root) && !is_test_suite {
            Some(Ingredient::HelmValues)
        } else {
            None
        }
    }

    fn in_kustomization<'a>(&self, root: &Element<'a>) -> Result<Subjects<'a>, Error> {
        // One that comes through a pipe has only its own word.
        let imposed = root.text_at(&["namespace"]).map(str::to_owned);
        let unlisted = Build { folder: None, destination: Destination { imposed, ..Destination::default() } };
        let mut builds: Vec<_> = self.usage.patched.iter().map(|(build, _)| build).collect();
        if builds.is_empty() {
            builds.push(&unlisted);
        }
        self.search(root, &PodNamespace::Unknown, |search, scope| {
            builds.into_iter().try_for_each(|build| {
                let namespace = build.destination.namespace_of(None);
                let scope = Scope { namespace: &namespace, builds: std::slice::from_ref(build), ..scope };
                search.object(root, (KUSTOMIZE, "Kustomization"), &Trail::Root, scope)
            })
        })
    }

    fn in_patch_file<'a>(&self, root: &Element<'a>) -> Result<Subjects<'a>, Error> {
        self.search(root, &PodNamespace::Unknown, |search, scope| {
            if self.usage.patched.is_empty() {
                return search.patch(root, None, &Build::default(), scope);
            }
            self.usage.patched.iter().try_for_each(|(build, target)| search.patch(root, target.as_ref(), build, scope))
        })
    }

    fn in_values<'a>(&self, root: &Element<'a>) -> Result<Subjects<'a>, Error> {
        let in_namespaces = |namespaces: &BTreeSet<PodNamespace>| {
            self.search(root, &PodNamespace::Unstated, |search, scope| {
                let scope = Scope { is_embedded: true, ..scope };
                namespaces
                    .iter()
                    .try_for_each(|namespace| search.children(root, &Trail::Root, Scope { namespace, ..scope }))
            })
        };
        // Most values have no tolerations, and then their releases need not be looked for.
        let anywhere = in_namespaces(&[PodNamespace::Unstated].into())?;
        if anywhere.is_empty() {
            return Ok(anywhere);
        }
        let mut releases = self.usage.releases.clone();
        releases.extend(self.usage.packed.iter().flat_map(|(build, name)| self.targets.releases_reading(build, name)));
        if releases.is_empty() { Ok(anywhere) } else { in_namespaces(&releases) }
    }

    fn search<'a>(
        &self,
        root: &Element<'a>,
        namespace: &PodNamespace,
        run: impl FnOnce(&mut Search<'_, 'a>, Scope<'_, 'a>) -> Result<(), Error>,
    ) -> Result<Subjects<'a>, Error> {
        let mut search = Search { text: self.text, targets: self.targets, found: Subjects::default() };
        let scope = Scope {
            kept_pool_label: None,
            root,
            mount: &Mount::default(),
            mounts: 0,
            facts: &[],
            owner: ("", ""),
            namespace,
            builds: &[],
            patch_of: None,
            is_processed: self.usage.is_listed(),
            is_embedded: false,
        };
        run(&mut search, scope).map(|()| search.found)
    }
}
