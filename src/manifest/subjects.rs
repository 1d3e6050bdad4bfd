//! What `search` finds in an object for the engine to judge, and the way back from a finding to the text.

use std::path::PathBuf;

use super::{Flaw, PodNamespace};
use crate::field_path::FieldPath;
use crate::model::{Controller, Pod, Taint};
use crate::yaml::{Element, Span};

/// Everything in one object, patch or values file that bears on placement.
#[derive(Default)]
pub struct Subjects<'a> {
    pub pods: Vec<PodSubject<'a>>,
    /// Those that nodes will get. A patch that writes only a toleration's key gives one too, for its spelling.
    pub taints: Vec<(Site<'a>, Vec<Taint>)>,
    pub unjudged: Vec<(Span, Unjudged)>,
    /// The folders in which `kustomize build` settles each [`Unjudged::PatchResult`].
    pub unsettled_builds: Vec<PathBuf>,
}

impl Subjects<'_> {
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.taints.is_empty() && self.unjudged.is_empty()
    }
}

/// Why some text that bears on placement is in no subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unjudged {
    Placeholder,
    /// A string that should hold YAML, mentions tolerations, and does not parse.
    UnreadableString,
    /// What comes of a patch depends on its target, as when it changes one field of a toleration.
    PatchResult,
}

/// How much of a pod a subject shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodForm {
    Pod,
    Template,
    Patch,
    Tolerations,
}

pub struct PodSubject<'a> {
    pub site: Site<'a>,
    pub form: PodForm,
    pub controller: Controller,
    /// Nothing states what a custom resource's operator makes of a template.
    pub is_controller_guessed: bool,
    pub namespace: PodNamespace,
    pub pod: Pod,
    pub flaws: Vec<Flaw>,
    /// A field that is left out of `pod` because a tool has yet to fill it in.
    pub placeholder: Option<&'static str>,
    pub is_in_patch: bool,
    /// Whether the pool label is on the workload and not on this template.
    pub has_stray_pool_label: bool,
    /// For a patch, the folder in which `kustomize build` gives the whole pod.
    pub build_folder: Option<PathBuf>,
}

/// Where a subject is written.
#[derive(Clone)]
pub struct Site<'a> {
    /// The object, a document in one of its strings, or what a JSON Patch operation writes.
    pub(super) root: Element<'a>,
    pub(super) mount: Mount,
    /// From the root to the subject.
    pub path: FieldPath,
}

/// How a site's root is reached from its object.
#[derive(Clone, Default)]
pub(super) struct Mount {
    pub path: FieldPath,
    /// The steps below the root that a JSON Patch's pointer spells, and that `path` stands for.
    pub pointer_steps: usize,
}

impl Mount {
    pub fn path_from_object(&self, from_root: &FieldPath) -> FieldPath {
        self.path.steps().iter().chain(from_root.steps().iter().skip(self.pointer_steps)).cloned().collect()
    }
}

impl<'a> Site<'a> {
    /// A whole object.
    pub fn of_object(object: &Element<'a>) -> Self {
        Self { root: object.clone(), mount: Mount::default(), path: FieldPath::default() }
    }

    /// Whether the subject is a part of the object's own tree, and not of a string or an operation in it.
    pub fn is_in_object(&self) -> bool {
        self.mount.path.steps().is_empty()
    }

    /// The path that a report shows.
    pub fn path_from_object(&self, from_root: &FieldPath) -> FieldPath {
        self.mount.path_from_object(from_root)
    }

    pub fn span(&self, from_root: &FieldPath) -> Span {
        self.root.locate(from_root)
    }

    pub fn element(&self, from_root: &FieldPath) -> Option<&Element<'a>> {
        from_root.steps().iter().try_fold(&self.root, Element::child)
    }
}
