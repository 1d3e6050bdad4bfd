//! Searches an object for pods, lists of tolerations and taints, going into the strings and patches that `kinds` names.
//!
//! A [`Scope`] carries down what is known of the surroundings. `pods` reads what is found, `patches` gives each patch the
//! scope of its targets, and the results gather in [`Subjects`].

use super::flaw::{TOLERATIONS, find_placeholder, is_placeholder};
use super::kinds::{KindTrait, facts_about};
use super::lookalike::with_actions_blanked;
use super::subjects::{Mount, Site, Subjects, Unjudged};
use super::targets::{Build, Targets};
use super::trail::Trail;
use super::{Manifest, PodNamespace};
use crate::field_path::FieldPath;
use crate::model::{Effect, NOT_READY, Taint, WorkloadKind};
use crate::yaml::{self, Element, Error, Scalar, Value};

/// Under these, a list named `tolerations` is a schema, is about devices, or is a record of the past.
const FOREIGN_KEYS: [&str; 5] = ["openAPIV3Schema", "devices", "managedFields", "status", "annotations"];
/// Strings and patches inside each other. Flux has patches that add patches.
const MAX_MOUNTS: usize = 4;

pub(super) struct Search<'s, 'a> {
    /// The text that the spans point into.
    pub text: &'s str,
    pub targets: &'s Targets,
    pub found: Subjects<'a>,
}

/// What is known of the surroundings of a value.
#[derive(Clone, Copy)]
pub(super) struct Scope<'c, 'a> {
    /// What trails start from, and how it is reached from the object.
    pub root: &'c Element<'a>,
    pub mount: &'c Mount,
    pub mounts: usize,
    /// Those of the nearest object.
    pub facts: &'c [KindTrait],
    /// The nearest object's group and kind.
    pub owner: (&'c str, &'c str),
    pub namespace: &'c PodNamespace,
    /// The builds in which the object's patches are applied.
    pub builds: &'c [Build],
    /// The build in which the root is itself a patch.
    pub patch_of: Option<&'c Build>,
    /// The pool label of that patch's target, if the patch leaves it alone.
    pub kept_pool_label: Option<&'c str>,
    /// Whether Kustomize, Flux or Argo CD goes over the file, and may fill in placeholders.
    pub is_processed: bool,
    /// Inside a custom resource or Helm values, which may give any field a meaning of their own.
    pub is_embedded: bool,
}

impl<'a> Scope<'_, 'a> {
    pub fn site(&self, path: FieldPath) -> Site<'a> {
        Site { root: self.root.clone(), mount: self.mount.clone(), path }
    }

    fn has(&self, holds: impl Fn(KindTrait) -> bool) -> bool {
        self.facts.iter().copied().any(holds)
    }
}

impl<'a> Search<'_, 'a> {
    /// `scope` has the object's own namespace.
    pub fn object(
        &mut self,
        object: &Element<'a>,
        (group, kind): (&str, &str),
        trail: &Trail<'_>,
        scope: Scope<'_, 'a>,
    ) -> Result<(), Error> {
        let scope = Scope { owner: (group, kind), ..scope };
        if let Some(workload) = WorkloadKind::find(group, kind) {
            return self.pod(object, Some(workload), trail, scope);
        }
        let facts = facts_about(group, kind, object.text_at(&["metadata", "name"]).unwrap_or_default());
        let namespace = match PodNamespace::redirected(object, &facts) {
            // What a patch leaves out, its target has told.
            Some(PodNamespace::Unknown) if scope.patch_of.is_some() => None,
            redirected => redirected,
        };
        let namespace = namespace.as_ref().unwrap_or(scope.namespace);
        let scope = Scope { facts: &facts, namespace, is_embedded: true, ..scope };
        if facts.contains(&KindTrait::NothingOnNodes) {
            return Ok(());
        }
        if facts.contains(&KindTrait::Patch("")) {
            return self.patch_entry(object, trail, scope);
        }
        self.children(object, trail, scope)
    }

    pub fn children(&mut self, parent: &Element<'a>, trail: &Trail<'_>, scope: Scope<'_, 'a>) -> Result<(), Error> {
        for entry in parent.entries().filter(|entry| !FOREIGN_KEYS.contains(&&*entry.key)) {
            let (key, value, at) = (&*entry.key, &entry.value, trail.key(&entry.key));
            if names_tolerations(key) && !value.is_map() {
                self.bare_list(value, key == TOLERATIONS, &at, scope);
            } else if scope.has(|fact| matches!(fact, KindTrait::Taints(place) if at.is_at(place))) {
                self.taints(value, &at, scope);
            } else if scope.has(|fact| matches!(fact, KindTrait::Patch(place) if at.is_at(place))) {
                for (index, item) in value.list().unwrap_or_default().iter().enumerate() {
                    self.patch_entry(item, &at.index(index), scope)?;
                }
            } else if scope.has(|fact| holds_yaml(fact, trail, key)) && value.text().is_some() {
                self.in_string(value, &at, scope, |search, root, scope| search.value(root, &Trail::Root, scope))?;
            } else {
                self.value(value, &at, scope)?;
            }
        }
        for (index, item) in parent.list().unwrap_or_default().iter().enumerate() {
            self.value(item, &trail.index(index), scope)?;
        }
        Ok(())
    }

    fn value(&mut self, value: &Element<'a>, trail: &Trail<'_>, scope: Scope<'_, 'a>) -> Result<(), Error> {
        if matches!(value.value, Value::Scalar(..)) {
            return Ok(());
        }
        if let Some(embedded) = Manifest::of(value, FieldPath::default()) {
            let own = embedded.namespace().map(PodNamespace::written);
            let inherited = match scope.namespace {
                PodNamespace::ClusterScoped => &PodNamespace::Unknown,
                namespace => namespace,
            };
            let scope = Scope { namespace: own.as_ref().unwrap_or(inherited), builds: &[], ..scope };
            return self.object(value, (embedded.group, embedded.kind), trail, scope);
        }
        if value.at(&["spec", "containers"]).and_then(Element::list).is_some() {
            return self.pod(value, None, trail, scope);
        }
        let mut of_chart = None;
        if scope.namespace.name().is_none()
            && scope.has(|fact| matches!(fact, KindTrait::ChartEntry(place) if trail.is_at(place)))
        {
            of_chart = value.text_at(&["namespace"]).map(PodNamespace::written);
        }
        self.children(value, trail, Scope { namespace: of_chart.as_ref().unwrap_or(scope.namespace), ..scope })
    }

    /// Parses a string as YAML, and calls `search` on each document with the scope of its own root.
    pub fn in_string(
        &mut self,
        string: &Element<'a>,
        trail: &Trail<'_>,
        scope: Scope<'_, 'a>,
        mut search: impl FnMut(&mut Self, &Element<'a>, Scope<'_, 'a>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Value::Scalar(Scalar::Text, value) = &string.value else { return Ok(()) };
        if !bears_on_placement(value) {
            return Ok(());
        }
        let parse = |content: &str| yaml::nested_documents(self.text, &string.span, value, content);
        let is_too_deep = scope.mounts == MAX_MOUNTS;
        let roots = if is_too_deep { None } else { parse(value).or_else(|_| parse(&with_actions_blanked(value))).ok() };
        let Some(roots) = roots else {
            if value.contains(TOLERATIONS) {
                self.found.unjudged.push((string.span.clone(), Unjudged::UnreadableString));
            }
            return Ok(());
        };
        let mount = Mount { path: scope.mount.path_from_object(&trail.path()), pointer_steps: 0 };
        for root in &roots {
            let mounts = scope.mounts + 1;
            search(self, root, Scope { root, mount: &mount, mounts, facts: &[], is_embedded: true, ..scope })?;
        }
        Ok(())
    }

    /// Only keys and values are judged. Providers spell effects in their own ways.
    pub fn taints(&mut self, list: &Element<'a>, trail: &Trail<'_>, scope: Scope<'_, 'a>) {
        let Some(items) = list.list() else { return };
        let read = |item: &Element<'_>| {
            self.found.unjudged.extend(find_placeholder(item).map(|span| (span, Unjudged::Placeholder)));
            let [key, value] =
                ["key", "value"].map(|field| item.text_at(&[field]).filter(|text| !is_placeholder(text)));
            // A key that any node may have keeps the others at their positions.
            Taint::new(key.unwrap_or(NOT_READY), key.and(value).unwrap_or_default(), Effect::NoSchedule)
        };
        let taints = items.iter().map(read).collect();
        self.found.taints.push((scope.site(trail.path()), taints));
    }
}

/// Charts and operators also have `pluginTolerations`, `CSI_PLUGIN_TOLERATIONS` and the like.
pub(super) fn names_tolerations(key: &str) -> bool {
    let start = key.len().saturating_sub(TOLERATIONS.len());
    key.as_bytes()[start..].eq_ignore_ascii_case(TOLERATIONS.as_bytes())
}

/// Spares most strings their parsing.
fn bears_on_placement(text: &str) -> bool {
    may_reach_pools(text) || ["key", "aints"].iter().any(|part| text.contains(part))
}

/// Whether the text has a part of the name of a field by which a pod can open a pool or ask for one, misspelt or not.
pub(super) fn may_reach_pools(text: &str) -> bool {
    ["lerat", "LERAT", "elector", "ffinity", "nodeName", "labels"].iter().any(|part| text.contains(part))
}

fn holds_yaml(fact: KindTrait, parent: &Trail<'_>, key: &str) -> bool {
    match fact {
        KindTrait::YamlText(place) => parent.key(key).is_at(place),
        KindTrait::NamedConfig(_, named) => key == named,
        KindTrait::ValuesByKey(place) => {
            parent.is_at(place) && key.contains("values") && (key.ends_with(".yaml") || key.ends_with(".yml"))
        }
        _ => false,
    }
}
