//! What `check` and `mutate` share for one piece of a file: finding its subjects, and gathering what came of them.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::doubts::Doubts;
use super::inventory::ClusterObjects;
use super::scan::Scanner;
use crate::engine::Missing;
use crate::manifest::{Deployer, Input, Manifest, NeedsRestOfList, Piece, Subjects, Surroundings, Unjudged};
use crate::yaml::{self, Cursor, Element, Source, SourceError, Span};

/// What a command does with each document.
pub(super) trait Task: Sync {
    type Output: Default + Send;

    /// Whether kustomizations, JSON patches and Helm values count, besides objects.
    const READS_INGREDIENTS: bool;

    fn document(
        &self,
        reading: &Reading<'_>,
        root: &Element<'_>,
        written: Vec<Written<'_, '_>>,
        output: &mut Self::Output,
    );

    /// Adds the output for the next piece of the same file.
    fn append(output: &mut Self::Output, later: Self::Output);

    /// Whether the file's text is needed after the scan.
    fn keeps_source(&self, output: &Self::Output) -> bool;
}

/// One object, patch or set of values.
pub(super) enum Written<'d, 'a> {
    /// Once for each place that it is deployed to.
    Object(Vec<Deployed<'d, 'a>>),
    Ingredient {
        kind: &'static str,
        subjects: Subjects<'a>,
    },
}

/// An object in one of the places that it is deployed to.
pub(super) struct Deployed<'d, 'a> {
    pub manifest: Manifest<'d, 'a>,
    /// The one that it would be stored in, were its kind namespaced.
    pub namespace: Option<String>,
    pub subjects: Subjects<'a>,
}

/// What came of some documents.
#[derive(Default)]
pub(super) struct Content<T> {
    pub output: T,
    pub errors: Vec<SourceError>,
    pub objects: usize,
    pub doubts: Doubts,
    /// What the engine asked of the cluster and did not get. If the inputs turn out to have any of it, the file is read again.
    pub missing: BTreeSet<Missing>,
    pub cluster_objects: ClusterObjects,
    pub deployers: BTreeSet<Deployer>,
    /// Whether anything would change if the file went to another namespace.
    pub depends_on_layout: bool,
}

impl<O> Content<O> {
    pub fn append<T: Task<Output = O>>(&mut self, mut later: Self) {
        T::append(&mut self.output, later.output);
        self.errors.append(&mut later.errors);
        self.objects += later.objects;
        self.doubts.append(later.doubts);
        self.missing.extend(later.missing);
        self.cluster_objects.append(later.cluster_objects);
        self.deployers.extend(later.deployers);
        self.depends_on_layout |= later.depends_on_layout;
    }
}

/// One piece of a file, while it is being read.
pub(super) struct Reading<'a> {
    pub scanner: &'a Scanner<'a>,
    pub input: &'a Input,
    pub whole_file: &'a Source,
    pub piece: &'a Piece,
    pub cursor: Cursor<'a>,
    pub doubts: RefCell<Doubts>,
    pub missing: RefCell<BTreeSet<Missing>>,
    surroundings: Surroundings<'a>,
}

impl<'a> Reading<'a> {
    pub fn new(scanner: &'a Scanner<'a>, input: &'a Input, whole_file: &'a Source, piece: &'a Piece) -> Self {
        Self {
            scanner,
            input,
            whole_file,
            piece,
            cursor: piece.source.cursor(),
            doubts: RefCell::default(),
            missing: RefCell::default(),
            surroundings: Surroundings::new(&scanner.layout, input, &piece.source.text),
        }
    }

    /// Also gives the syntax error at which reading stopped.
    pub fn run<T: Task>(self, task: &T) -> Result<(Content<T::Output>, Option<yaml::Error>), NeedsRestOfList> {
        let mut content = Content::default();
        let stop =
            self.piece.documents()?.try_for_each(|root| root.map(|root| self.document(task, &root, &mut content)));
        content.doubts = self.doubts.into_inner();
        content.missing = self.missing.into_inner();
        Ok((content, stop.err()))
    }

    pub fn error_at(&self, span: &Span, message: impl Into<String>) -> SourceError {
        self.cursor.locate(yaml::Error::at(span, message))
    }

    pub fn is_patch(&self) -> bool {
        self.surroundings.usage.is_patch()
    }

    pub fn doubt(&self, span: &Span, reason: Unjudged) {
        let place = (self.piece.source.name.clone(), self.cursor.position(span.start).line);
        self.doubts.borrow_mut().unjudged.entry(reason).or_default().insert(place);
    }

    fn document<T: Task>(&self, task: &T, root: &Element<'_>, content: &mut Content<T::Output>) {
        let manifests = self.piece.manifests(root);
        let mut found = Vec::with_capacity(manifests.len());
        if manifests.is_empty() && T::READS_INGREDIENTS {
            let ingredient = self.surroundings.in_ingredient(root).transpose();
            content.depends_on_layout |= ingredient.is_some();
            found.extend(
                ingredient.map(|found| found.map(|(of, subjects)| Written::Ingredient { kind: of.name(), subjects })),
            );
        }
        found.extend(manifests.into_iter().map(|manifest| self.copies(&manifest?, content)));
        let located = |error| content.errors.push(self.cursor.locate(error));
        let written = keep_readable(found, located);
        content.objects += written.len();
        task.document(self, root, written, &mut content.output);
    }

    fn copies<'d, 't, O>(
        &'d self,
        written: &Manifest<'d, 't>,
        content: &mut Content<O>,
    ) -> Result<Written<'d, 't>, yaml::Error> {
        let usage = self.surroundings.usage;
        if let Some(file) = &self.input.real_path {
            content.deployers.extend(Deployer::all_of(written, file));
        }
        let mut copies = Vec::new();
        for destination in usage.destinations() {
            let manifest = Manifest { imposed_namespace: destination.imposed.as_deref(), ..written.clone() };
            let namespace = destination.namespace_of(manifest.namespace());
            let namespace = self.scanner.options.namespace_of_object(&namespace).name();
            let is_of_cluster = content.cluster_objects.add(&manifest, namespace, usage.is_patch())?;
            let subjects = self.surroundings.in_object(&manifest, destination);
            // What is refused here may be a placeholder in a folder that turns out to be Flux's.
            content.depends_on_layout |= is_of_cluster || !subjects.as_ref().is_ok_and(Subjects::is_empty);
            copies.push(Deployed { namespace: namespace.map(str::to_owned), manifest, subjects: subjects? });
        }
        Ok(Written::Object(copies))
    }
}

fn keep_readable<T>(found: Vec<Result<T, yaml::Error>>, mut report: impl FnMut(yaml::Error)) -> Vec<T> {
    found.into_iter().filter_map(|result| result.map_err(&mut report).ok()).collect()
}
