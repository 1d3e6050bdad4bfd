//! Hands a command each document in one stretch of a file, with the context that the webhook would have.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use super::inventory::Sightings;
use super::scan::Scanner;
use crate::engine::{Context, Form, KnownNode, pinned_node};
use crate::findings::ObjectName;
use crate::manifest::{self, Extent, Manifest, PodSubject, Role, Subject};
use crate::model::Pod;
use crate::policy::{Policy, User};
use crate::yaml::{self, Cursor, Source, SourceError, Span};

/// One written object, once for each namespace that it is deployed to.
pub(super) type Copies<'d, 'a> = Vec<(Manifest<'d, 'a>, Vec<Subject>)>;

/// What a command does with each file.
pub(super) trait Task: Sync {
    type Output: Default + Send;

    fn document(&self, file: &File<'_>, root: &yaml::Node<'_>, objects: Vec<Copies<'_, '_>>, output: &mut Self::Output);

    /// Adds the output for the next section of the same file.
    fn append(output: &mut Self::Output, later: Self::Output);

    /// Whether the file's text is needed after the scan.
    fn keeps_source(&self, output: &Self::Output) -> bool;
}

/// What came of some documents.
#[derive(Default)]
pub(super) struct Content<T> {
    pub output: T,
    pub errors: Vec<SourceError>,
    pub objects: usize,
    /// Namespaces whose labels were needed and not known.
    pub unlabelled_namespaces: BTreeSet<String>,
    /// Namespaces and Nodes that a pod was judged by, and that the inputs disagree on.
    pub disputed: BTreeSet<ObjectName>,
    has_pinned_pod: bool,
    pub found: Sightings,
}

impl<O> Content<O> {
    pub fn needs_inventory(&self) -> bool {
        self.has_pinned_pod || !self.unlabelled_namespaces.is_empty()
    }

    pub fn append<T: Task<Output = O>>(&mut self, later: Self) {
        T::append(&mut self.output, later.output);
        self.errors.extend(later.errors);
        self.objects += later.objects;
        self.unlabelled_namespaces.extend(later.unlabelled_namespaces);
        self.disputed.extend(later.disputed);
        self.has_pinned_pod |= later.has_pinned_pod;
        self.found.append(later.found);
    }
}

/// A file being scanned.
pub(super) struct File<'a> {
    pub source: &'a Source,
    pub cursor: Cursor<'a>,
    pub policy: &'a Policy,
    scanner: &'a Scanner<'a>,
    role: &'a Role,
    unlabelled_namespaces: RefCell<BTreeSet<String>>,
    disputed: RefCell<BTreeSet<ObjectName>>,
    has_pinned_pod: Cell<bool>,
}

impl<'a> File<'a> {
    pub fn new(scanner: &'a Scanner<'a>, source: &'a Source, role: &'a Role) -> Self {
        Self {
            source,
            cursor: source.cursor(),
            policy: scanner.policy,
            scanner,
            role,
            unlabelled_namespaces: RefCell::default(),
            disputed: RefCell::default(),
            has_pinned_pod: Cell::new(false),
        }
    }

    /// Also gives the syntax error at which reading stopped.
    pub fn scan<T: Task>(self, task: &T, section: Span) -> (Content<T::Output>, Option<yaml::Error>) {
        let mut content = Content::default();
        let stop = yaml::documents_in(&self.source.text, section).try_for_each(|root| {
            let (root, mut objects) = (root?, Vec::new());
            for found in manifest::manifests(&root) {
                match found.and_then(|found| self.copies(&found, &mut content.found)) {
                    Ok(copies) => objects.push(copies),
                    Err(error) => content.errors.push(self.cursor.locate(error)),
                }
            }
            content.objects += objects.len();
            task.document(&self, &root, objects, &mut content.output);
            Ok(())
        });
        content.unlabelled_namespaces = self.unlabelled_namespaces.into_inner();
        content.disputed = self.disputed.into_inner();
        content.has_pinned_pod = self.has_pinned_pod.get();
        (content, stop.err())
    }

    fn copies<'d, 't>(
        &'d self,
        written: &Manifest<'d, 't>,
        sightings: &mut Sightings,
    ) -> Result<Copies<'d, 't>, yaml::Error> {
        let copy = |imposed_namespace| {
            let manifest = Manifest { imposed_namespace, ..written.clone() };
            sightings.note(&manifest, self.role.is_patch)?;
            manifest::subjects(&manifest).map(|subjects| (manifest, subjects))
        };
        self.role.namespaces().map(copy).collect()
    }

    pub fn namespace_of<'s>(&'s self, stated: Option<&'s str>) -> &'s str {
        stated.or(self.scanner.options.namespace.as_deref()).unwrap_or("default")
    }

    /// Runs `judge` with the context that the webhook would have for this subject.
    pub fn with_context<R>(&self, subject: &mut PodSubject, judge: impl FnOnce(&mut Pod, &Context<'_>) -> R) -> R {
        let inventory = &self.scanner.inventory;
        let (namespace, anyone) = (self.namespace_of(subject.namespace.as_deref()), User::default());
        let mut context = match subject.extent {
            Extent::Tolerations => Context::new(Form::Tolerations, namespace, subject.controller.clone()),
            extent if extent == Extent::Patch || self.role.is_patch => {
                Context::new(Form::Patch, namespace, subject.controller.clone())
            }
            Extent::Pod => Context::of_request(&subject.pod, namespace, &anyone),
            _ => Context::new(Form::Template, namespace, subject.controller.clone()),
        };
        context.sender = None;
        context.namespace_labels = inventory.namespaces.get(namespace);
        let note_dispute = |kind, disputed: &BTreeSet<String>, name| {
            self.disputed.borrow_mut().extend(disputed.contains(name).then(|| ObjectName::new(kind, "", name)));
        };
        if self.policy.reads_namespace_labels {
            note_dispute("Namespace", &inventory.disputed_namespaces, namespace);
        }
        if let Some(name) = pinned_node(&subject.pod, &context) {
            note_dispute("Node", &inventory.disputed_nodes, name);
            self.has_pinned_pod.set(true);
            let absent = if inventory.nodes.is_empty() { KnownNode::Unknown } else { KnownNode::Missing };
            context.node = inventory.nodes.get(name).map_or(absent, KnownNode::Found);
        }
        let judged = judge(&mut subject.pod, &context);
        if context.lacked_namespace_labels() {
            self.unlabelled_namespaces.borrow_mut().insert(namespace.to_owned());
        }
        judged
    }
}
