//! Reads every input in parallel, and accounts for those that hold no manifest.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::inventory::{Inventory, Sightings};
use super::section::{Content, File, Task};
use super::{Inputs, Options};
use crate::findings::Report;
use crate::manifest::{Input, Roles, is_commented_json, is_kustomization, is_template};
use crate::policy::Policy;
use crate::text::{counted, listed, quoted};
use crate::yaml::{self, Source, SourceError};

/// More files than this keep every core busy whole.
const MAX_SPLIT_FILES: usize = 16;

pub(super) struct Scanner<'a> {
    pub policy: &'a Policy,
    pub options: &'a Options,
    pub inventory: Inventory,
    roles: &'a Roles,
    splits_files: bool,
}

/// What came of one file.
pub(super) struct Scanned<'a, T> {
    pub input: &'a Input,
    pub source: Option<Source>,
    pub content: Content<T>,
    pub is_template: bool,
}

impl<'a> Scanner<'a> {
    /// Scans every input. Files that asked about a namespace or a node are scanned again once those are known.
    pub fn run<T: Task>(policy: &'a Policy, inputs: &'a Inputs, task: &T) -> (Self, Vec<Scanned<'a, T::Output>>) {
        let mut scanner = Self {
            policy,
            options: &inputs.options,
            inventory: Inventory::default(),
            roles: &inputs.roles,
            splits_files: inputs.files.len() <= MAX_SPLIT_FILES,
        };
        let mut files = side_by_side(&inputs.files, |input| scanner.scan(task, input.read(), input));
        let mut sightings = Sightings::default();
        files.iter_mut().for_each(|file| sightings.append(std::mem::take(&mut file.content.found)));
        scanner.inventory = sightings.into();
        if !scanner.inventory.is_empty() {
            files.par_iter_mut().filter(|file| file.content.needs_inventory()).for_each(|file| {
                if let Some(source) = file.source.take() {
                    *file = scanner.scan(task, Ok(source), file.input);
                }
            });
        }
        (scanner, files)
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
                let content = &scanned.content;
                scanned.source = (content.needs_inventory() || task.keeps_source(&content.output)).then_some(source);
            }
            Err(error) => scanned.content.errors.push(error),
        }
        scanned
    }

    fn scan_source<T: Task>(&self, task: &T, source: &Source, scanned: &mut Scanned<'_, T::Output>) {
        let Scanned { input, content, .. } = scanned;
        let may_skip = input.is_incidental || (self.options.skips_non_manifests && input.path.is_some());
        if may_skip && memchr::memmem::find(source.text.as_bytes(), b"{{").is_some() && input.is_in_chart() {
            return scanned.is_template = true;
        }
        let role = self.roles.of(input);
        let scan = |section: &yaml::Span| File::new(self, source, role).scan(task, section.clone());
        let split = self.splits_files.then(|| side_by_side(&yaml::sections(&source.text), scan));
        // A syntax error ends the file, and what the parser makes of it can depend on the next section.
        let sections = split
            .filter(|sections| sections.len() == 1 || sections.iter().all(|(_, error)| error.is_none()))
            .unwrap_or_else(|| vec![scan(&(0..source.text.len()))]);
        for (section, error) in sections {
            content.append::<T>(section);
            let Some(error) = error else { continue };
            match is_template(&source.text, &error) {
                true if may_skip && content.objects == 0 => scanned.is_template = true,
                true => content.errors.push(source.locate(yaml::Error {
                    message: format!("this is an unrendered template. {RENDER_HINT}"),
                    ..error
                })),
                false if may_skip && is_commented_json(source) => {}
                false => content.errors.push(source.locate(error)),
            }
        }
    }

    /// Fills in all of the report but its findings.
    pub fn summarise<T>(&self, files: &[Scanned<'_, T>], report: &mut Report) {
        for file in files {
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
            report.notes.push(format!(
                "skipped {}: {}. {RENDER_HINT}",
                counted(templates.len(), "unrendered template"),
                listed(&templates)
            ));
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
        let unlabelled: BTreeSet<_> = files.iter().flat_map(|file| &file.content.unlabelled_namespaces).collect();
        if !unlabelled.is_empty() {
            let names = listed(unlabelled.iter().map(|name| quoted(name)));
            report.notes.push(format!("could not judge the policy's namespaceSelector for {names}: the labels are not known. Add the Namespace objects to the input"));
        }
        let disputed: BTreeSet<_> = files.iter().flat_map(|file| &file.content.disputed).collect();
        if !disputed.is_empty() {
            report.notes.push(format!("the inputs disagree on {}, and the last one was used. If they are for different clusters, take each cluster's files by themselves", listed(disputed)));
        }
    }
}

const RENDER_HINT: &str = "Render first, as in: helm template CHART | taintgate check -";

fn side_by_side<'i, I: Sync, O: Send>(items: &'i [I], work: impl Fn(&'i I) -> O + Sync + Send) -> Vec<O> {
    match items {
        // Starting the thread pool costs more than one file does.
        [only] => vec![work(only)],
        _ => items.par_iter().map(work).collect(),
    }
}
