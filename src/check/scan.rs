//! Reads every input in parallel, and accounts for those that hold no manifest.
//!
//! One file can change how another is judged: a Flux Kustomization gives it a namespace, and a Namespace or a Node tells
//! of its cluster. So all are read once, and then only those again for which something has turned up.

use std::ops::ControlFlow;

use rayon::prelude::*;

use super::Options;
use super::doubts::Doubts;
use super::inventory::{ClusterObjects, Inventory};
use super::task::{Content, Reading, Task, Written};
use crate::findings::Report;
use crate::manifest::{self, Input, Layout, Piece, is_commented_json, is_kustomization, is_template};
use crate::policy::Policy;
use crate::text::{counted, listed};
use crate::yaml::{Element, Source, SourceError};

const RENDER_HINT: &str = "Render first, as in: helm template CHART | taintgate check -";

pub(super) struct Scanner<'a> {
    pub policy: &'a Policy,
    pub options: &'a Options,
    pub layout: Layout,
    pub inventory: Inventory,
    /// Those of the files that only tell of the cluster.
    cluster_errors: Vec<SourceError>,
}

/// Reads a file for nothing but its cluster objects, which every scan gathers.
struct OnlyGather;

impl Task for OnlyGather {
    type Output = ();

    const READS_INGREDIENTS: bool = false;

    fn document(&self, _: &Reading<'_>, _: &Element<'_>, _: Vec<Written<'_, '_>>, (): &mut ()) {}

    fn append((): &mut (), (): ()) {}

    fn keeps_source(&self, (): &()) -> bool {
        false
    }
}

/// What came of one file.
pub(super) struct Scanned<'a, T> {
    pub input: &'a Input,
    /// Kept if the task needs it, or if it came through a pipe and cannot be had again.
    pub source: Option<Source>,
    pub content: Content<T>,
    pub is_template: bool,
}

/// Why a file was not read to its end.
enum Stop {
    Template(SourceError),
    Syntax(SourceError),
}

impl<'a> Scanner<'a> {
    pub fn new(policy: &'a Policy, options: &'a Options, layout: Layout) -> Self {
        Self { policy, options, layout, inventory: Inventory::default(), cluster_errors: Vec::new() }
    }

    pub fn run<T: Task>(
        &mut self,
        task: &T,
        inputs: &'a [Input],
        cluster_files: &'a [Input],
    ) -> Vec<Scanned<'a, T::Output>> {
        let scan = |input: &'a Input| self.scan(task, input.read(), input);
        let mut files = match inputs {
            // Starting the thread pool costs more than one file does.
            [only] => vec![scan(only)],
            _ => inputs.par_iter().map(scan).collect(),
        };
        let deployers = files.iter_mut().flat_map(|file| std::mem::take(&mut file.content.deployers)).collect();
        if self.layout.add_deployers(deployers) {
            self.scan_again(task, &mut files, |content| content.depends_on_layout);
        }
        let mut objects = ClusterObjects::default();
        for input in cluster_files {
            let mut content = self.scan(&OnlyGather, input.read(), input).content;
            if content.objects == 0 && content.errors.is_empty() && !input.is_incidental {
                content.errors.push(SourceError::new(&input.name(), "holds no Kubernetes object"));
            }
            self.cluster_errors.append(&mut content.errors);
            objects.append(content.cluster_objects);
        }
        files.iter_mut().for_each(|file| objects.append(std::mem::take(&mut file.content.cluster_objects)));
        self.inventory = objects.into();
        self.scan_again(task, &mut files, |content| content.missing.iter().any(|missing| self.inventory.has(missing)));
        files
    }

    fn scan_again<T: Task>(
        &self,
        task: &T,
        files: &mut [Scanned<'a, T::Output>],
        is_affected: impl Fn(&Content<T::Output>) -> bool,
    ) {
        let again = |file: &mut Scanned<'a, T::Output>| {
            file.content = Content::default();
            *file = self.scan(task, file.source.take().map_or_else(|| file.input.read(), Ok), file.input);
        };
        let mut affected: Vec<_> = files.iter_mut().filter(|file| is_affected(&file.content)).collect();
        match &mut affected[..] {
            [] => {}
            [only] => again(only),
            _ => affected.into_par_iter().for_each(again),
        }
    }

    pub fn scan<T: Task>(
        &self,
        task: &T,
        source: Result<Source, SourceError>,
        input: &'a Input,
    ) -> Scanned<'a, T::Output> {
        let mut scanned = Scanned { input, source: None, content: Content::default(), is_template: false };
        match source {
            Ok(source) => {
                self.scan_source(task, &source, &mut scanned);
                if task.keeps_source(&scanned.content.output) || !input.can_be_read_again() {
                    scanned.source = Some(source);
                }
            }
            Err(error) => scanned.content.errors.push(error),
        }
        scanned
    }

    fn scan_source<T: Task>(&self, task: &T, source: &Source, scanned: &mut Scanned<'_, T::Output>) {
        let Scanned { input, content, .. } = scanned;
        let may_skip = input.is_incidental || (self.options.skips_non_manifests && input.path.is_some());
        if may_skip && source.text.contains("{{") && input.is_in_chart() {
            return scanned.is_template = true;
        }
        let visit = |piece: &Piece| {
            let (content, error) = Reading::new(self, input, source, piece).run(task)?;
            let stop = error.map(|error| match is_template(&piece.source.text, &error) {
                true => Stop::Template(piece.source.locate(error)),
                false => Stop::Syntax(piece.source.locate(error)),
            });
            Ok((content, stop))
        };
        let mut stop = None;
        let read = manifest::read(&source.name, source.text.as_bytes(), visit, |(later, stopped)| {
            content.append::<T>(later);
            stop = stopped;
            if stop.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        content.errors.extend(read.err());
        match stop {
            Some(Stop::Template(_)) if may_skip && content.objects == 0 => scanned.is_template = true,
            Some(Stop::Template(error)) => content
                .errors
                .push(SourceError { message: format!("this is an unrendered template. {RENDER_HINT}"), ..error }),
            Some(Stop::Syntax(_)) if may_skip && is_commented_json(source) => {}
            Some(Stop::Syntax(error)) => content.errors.push(error),
            None => {}
        }
    }

    /// All of the report but its findings. `errors` are those met in finding the files.
    pub fn summarise<T>(&self, files: &[Scanned<'_, T>], errors: Vec<SourceError>) -> Report {
        let mut report = Report { errors, ..Report::default() };
        report.errors.extend(self.layout.too_deep.iter().chain(&self.cluster_errors).cloned());
        for error in self.layout.unreadable() {
            // It may have nothing to do with the inputs, so it does not fail the run.
            report
                .notes
                .push(format!("ignored a kustomization's namespace and patches, since it cannot be read: {error}"));
        }
        let mut doubts = Doubts::default();
        for file in files {
            doubts.append(file.content.doubts.clone());
            report.objects += file.content.objects;
            report.errors.extend(file.content.errors.iter().cloned());
            match (file.content.objects, file.content.errors.len(), &file.input.path) {
                (0, 0, None) => report.errors.push(SourceError::new(
                    &file.input.name(),
                    "holds no Kubernetes object. Did the command before the pipe fail?",
                )),
                (0, 0, _) => report.skipped.push(file.input.name()),
                (0, ..) => {}
                _ => report.files.push(file.input.name()),
            }
        }
        let templates: Vec<_> = files.iter().filter(|file| file.is_template).map(|file| file.input.name()).collect();
        if !templates.is_empty() {
            let count = counted(templates.len(), "unrendered template");
            report.notes.push(format!("skipped {count}: {}. {RENDER_HINT}", listed(&templates)));
        }
        if report.objects == 0 && report.errors.is_empty() && !self.options.skips_non_manifests {
            let paths = self.options.paths.iter().map(|path| path.to_string_lossy());
            let hint = if files.iter().any(|file| file.input.path.as_deref().is_some_and(is_kustomization)) {
                "Name the overlay's bases too, or use: kustomize build OVERLAY | taintgate check -"
            } else {
                "Name a .yaml, .yml or .json manifest, or a folder that has some"
            };
            report.errors.push(SourceError::new(&listed(paths), format!("no Kubernetes object found. {hint}")));
        }
        report.notes.extend(doubts.notes());
        report
    }
}
