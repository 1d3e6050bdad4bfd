//! Hands a command each document in one stretch of a file, with the context that the webhook would have.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use super::inventory::Sightings;
use super::scan::Scanner;
use crate::engine::{self, Missing, Observation, Origin, Outcome, Question, Request};
use crate::findings::ObjectName;
use crate::manifest::{self, Extent, Manifest, PodSubject, Role, Subject};
use crate::policy::{Namespace, Policy};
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

    pub fn is_patch(&self, subject: &PodSubject) -> bool {
        subject.extent == Extent::Patch || self.role.is_patch
    }

    pub fn evaluate(&self, question: Question, found: &PodSubject, observations: &[Observation]) -> Outcome {
        let (pod, mut location) = (&found.pod, found.path.clone());
        let subject = match found.extent {
            Extent::Tolerations => {
                location = location.key("tolerations");
                engine::Subject::Tolerations(&pod.spec.tolerations)
            }
            _ if self.is_patch(found) => engine::Subject::Patch(pod, &found.controller),
            Extent::Pod => engine::Subject::Pod(pod),
            _ => engine::Subject::Template(pod, &found.controller),
        };
        let namespace = self.namespace_of(found.namespace.as_deref());
        let origin = if found.is_controller_guessed { Origin::Guessed } else { Origin::Stated };
        let request = Request::new(question, subject, Namespace::Named(namespace), origin);
        let inventory = &self.scanner.inventory;
        let outcome = engine::evaluate(self.policy, &Request { location, observations, ..request }, &inventory.known);
        if self.policy.reads_namespace_labels && inventory.disputed_namespaces.contains(namespace) {
            self.disputed.borrow_mut().insert(ObjectName::new("Namespace", "", namespace));
        }
        if inventory.disputed_nodes.contains(&pod.spec.node_name) {
            self.disputed.borrow_mut().insert(ObjectName::new("Node", "", &pod.spec.node_name));
        }
        for missing in &outcome.missing {
            match missing {
                Missing::NamespaceLabels(name) => _ = self.unlabelled_namespaces.borrow_mut().insert(name.clone()),
                Missing::Node(_) | Missing::Nodes => self.has_pinned_pod.set(true),
                _ => {}
            }
        }
        outcome
    }
}
