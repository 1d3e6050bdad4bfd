//! `mutate`: turns what the engine injects into edits of the manifests' text.

use json_patch::{AddOperation, Patch, PatchOperation, jsonptr::PointerBuf};

use super::Inputs;
use super::scan::{Scanned, Scanner};
use super::task::{Deployed, Reading, Task, Written};
use crate::engine::Question;
use crate::field_path::FieldPath;
use crate::findings::Report;
use crate::manifest::{Manifest, PodForm, PodSubject};
use crate::policy::{Gap, POOL_LABEL, Policy};
use crate::text::{printable, quoted};
use crate::yaml::{self, Edit, Element, Growth, SourceError};

/// One file and its changes. The changed text is never held whole.
pub struct Mutated {
    name: String,
    pub before: String,
    edits: Vec<Edit>,
}

impl Mutated {
    /// The changed text, in parts.
    pub fn after(&self) -> impl Iterator<Item = &str> {
        yaml::edited(&self.before, 0..self.before.len(), &self.edits)
    }

    /// The same as one of several files in a YAML stream.
    pub fn in_stream(&self) -> impl Iterator<Item = &str> {
        let start = if self.before.starts_with("---") { "" } else { "---\n" };
        let end = if self.before.ends_with('\n') { "" } else { "\n" };
        [start].into_iter().chain(self.after()).chain([end])
    }

    /// The changes as a unified diff, in parts. None if there is no change.
    pub fn diff(&self) -> impl Iterator<Item = String> {
        let header = (!self.edits.is_empty()).then(|| format!("--- {0}\n+++ {0}\n", printable(&self.name)));
        header.into_iter().chain(yaml::hunks(&self.before, &self.edits))
    }
}

/// Every file that holds a manifest, with injection applied to its pods and pod templates.
pub fn mutate(policy: &Policy, inputs: Inputs, joins_files: bool) -> (Vec<Mutated>, Report) {
    let mut scanner = Scanner::new(policy, &inputs.options, inputs.layout);
    let files = scanner.run(&Inject, &inputs.files, &inputs.cluster_files);
    let mut report = scanner.summarise(&files, inputs.errors);
    let is_joined = joins_files && report.files.len() > 1;
    let mutated = files.into_iter().filter_map(|file| finish(file, is_joined, &mut report)).collect();
    (mutated, report)
}

fn finish(file: Scanned<'_, Changes>, is_joined: bool, report: &mut Report) -> Option<Mutated> {
    let (name, doubts) = (file.input.name(), &file.content.doubts);
    let mut refuse = |reason: String| report.errors.push(SourceError::new(&name, reason));
    if file.is_template {
        refuse("an unrendered template would be missing from the output".to_owned());
    }
    if let Some(namespace) = doubts.unlabelled_namespaces.first().map(|name| quoted(name)) {
        refuse(format!(
            "what to inject depends on the labels of the namespace {namespace}: give its Namespace object with --from"
        ));
    }
    if let Some(claim) = doubts.missing_claims.first() {
        refuse(format!("what to inject depends on the {claim}: add it to the input"));
    }
    if file.content.objects == 0 {
        return None;
    }
    let source = file.source?;
    if !source.is_lossless {
        refuse("not valid UTF-8 or UTF-16, so printing it would change its text. Save it as UTF-8".to_owned());
    }
    let Changes { mut edits, separators, mut errors, mut notes } = file.content.output;
    // Each copy of an object says the same.
    errors.dedup();
    notes.dedup();
    report.errors.append(&mut errors);
    report.notes.append(&mut notes);
    if is_joined {
        edits.extend(separators);
    }
    Some(Mutated { name, before: source.text, edits: yaml::in_order(edits) })
}

struct Inject;

/// Spans are in the whole file.
#[derive(Default)]
struct Changes {
    edits: Vec<Edit>,
    /// What a stream of JSON objects needs between them to become part of a YAML stream.
    separators: Vec<Edit>,
    errors: Vec<SourceError>,
    notes: Vec<String>,
}

/// The path of each pod that gains something, and what it gains.
type PodPatches = Vec<(FieldPath, Patch)>;

impl Task for Inject {
    type Output = Changes;

    const READS_INGREDIENTS: bool = false;

    fn document(&self, reading: &Reading<'_>, root: &Element<'_>, written: Vec<Written<'_, '_>>, output: &mut Changes) {
        if root.is_flow && !reading.piece.continues_list() {
            output.separators.extend(separator_after(reading.piece.in_input(&root.span).end, &reading.whole_file.text));
        }
        // An object that shares nothing is edited alone, so that a List is never decoded whole.
        let is_shared = written.len() > 1 && root.is_shared();
        let mut of_root = Vec::new();
        for written in written {
            let Written::Object(copies) = written else { continue };
            let Some((manifest, injected)) = output.inject_alike(reading, copies) else { continue };
            if is_shared || (!manifest.path.steps().is_empty() && manifest.element.is_shared()) {
                of_root.extend(injected.into_iter().map(|(path, patch)| (manifest.path.join(&path), patch)));
            } else {
                output.edit(reading, manifest.element, &injected);
            }
        }
        output.edit(reading, root, &of_root);
    }

    fn append(output: &mut Changes, mut later: Changes) {
        output.edits.append(&mut later.edits);
        output.separators.append(&mut later.separators);
        output.errors.append(&mut later.errors);
        output.notes.append(&mut later.notes);
    }

    fn keeps_source(&self, _: &Changes) -> bool {
        true
    }
}

fn separator_after(end: usize, text: &str) -> Option<Edit> {
    let next = text.get(end..)?.trim_start();
    next.starts_with('{').then(|| Edit { span: end..text.len() - next.len(), text: "\n---\n".to_owned() })
}

impl Changes {
    /// One text serves every copy, so all must gain the same.
    fn inject_alike<'d, 'a>(
        &mut self,
        reading: &Reading<'_>,
        copies: Vec<Deployed<'d, 'a>>,
    ) -> Option<(Manifest<'d, 'a>, PodPatches)> {
        let mut outcomes = copies.into_iter().map(|Deployed { manifest, namespace, subjects }| {
            let pods = subjects.pods.into_iter().filter(|subject| subject.form != PodForm::Tolerations);
            let injected: PodPatches = pods.filter_map(|subject| self.inject(reading, &manifest, subject)).collect();
            (manifest, namespace, injected)
        });
        let (manifest, namespace, injected) = outcomes.next()?;
        let Some((_, other, _)) = outcomes.find(|(.., other)| *other != injected) else {
            return Some((manifest, injected));
        };
        let [one, another] =
            [namespace, other].map(|name| name.map_or("an unknown namespace".to_owned(), |name| quoted(&name)));
        let message = format!(
            "kustomizations deploy this to {one} and to {another}, where injection differs. Use: kustomize build OVERLAY | taintgate mutate -"
        );
        self.errors.push(reading.error_at(&manifest.element.span, message));
        None
    }

    fn inject(
        &mut self,
        reading: &Reading<'_>,
        manifest: &Manifest<'_, '_>,
        subject: PodSubject<'_>,
    ) -> Option<(FieldPath, Patch)> {
        let outcome = reading.ask_about_pod(Question::Mutate, &subject);
        let at = |message: &str| reading.error_at(&manifest.element.span, message);
        if outcome.gaps.contains(&Gap::Namespace) && subject.form != PodForm::Patch && subject.site.is_in_object() {
            self.errors.push(at(
                "what to inject depends on this pod's namespace, which is not known. Give it with --namespace",
            ));
        }
        if outcome.gaps.contains(&Gap::Controller) && subject.form != PodForm::Patch {
            let note = "what will control this pod is not known, so the pools that depend on that were not injected";
            self.notes.push(at(note).to_string());
        }
        if subject.placeholder != Some(POOL_LABEL) {
            outcome.applied().next()?;
        }
        if let Some(field) = subject.placeholder
            && !subject.is_in_patch
        {
            self.errors.push(at(&format!(
                "this pod is meant for a pool, but there is a placeholder in its {field}, so it cannot be injected into. Render it first"
            )));
        } else if subject.form == PodForm::Patch {
            self.notes.push(at("this is only part of a workload, so it was not injected into").to_string());
        } else if !subject.site.is_in_object() {
            self.notes
                .push(at("a pod in a string of this object belongs to a pool, and was not injected into").to_string());
        } else if !subject.flaws.is_empty() || subject.pod.spec.is_invalid() {
            self.errors.push(at(
                "this pod belongs to a pool but is invalid, so it cannot be injected into. See: taintgate check",
            ));
        } else if !outcome.patch.is_empty() {
            let pod = subject.site.element(&subject.site.path);
            return Some((subject.site.path.clone(), with_parents(outcome.patch.to_json_patch(), pod)));
        }
        None
    }

    /// Writes the additions to the pods at these paths under `map`.
    fn edit(&mut self, reading: &Reading<'_>, map: &Element<'_>, pods: &PodPatches) {
        if pods.is_empty() {
            return;
        }
        let (text, at) = (&reading.piece.source.text, |message| reading.error_at(&map.span, message));
        let edits = match yaml::grow(text, map, pods) {
            Some(Growth::InPlace(edits)) => edits,
            Some(Growth::Rewritten(edit)) => {
                self.notes.push(at("this could not be edited in place, as when an anchor shares the changed value. It was written out in full, without its comments").to_string());
                // The start of a piece's frame is not in the file, and stays the same.
                let same = text[edit.span.clone()].bytes().zip(edit.text.bytes()).take_while(|(old, new)| old == new);
                let same = edit.text.floor_char_boundary(same.count());
                vec![Edit { span: edit.span.start + same..edit.span.end, text: edit.text[same..].to_owned() }]
            }
            None => return self.errors.push(at("this object's pod is not shaped so that it can be injected into")),
        };
        self.edits.extend(edits.into_iter().map(|Edit { span, mut text }| {
            text.shrink_to_fit();
            Edit { span: reading.piece.in_input(&span), text }
        }));
    }
}

/// The API server would have filled in `metadata` and `spec` before calling the webhook.
fn with_parents(mut patch: Patch, pod: Option<&Element<'_>>) -> Patch {
    for key in ["spec", "metadata"] {
        if pod.and_then(|pod| pod.get(key)).is_none() {
            let add = AddOperation { path: PointerBuf::from_tokens([key]), value: serde_json::json!({}) };
            patch.0.insert(0, PatchOperation::Add(add));
        }
    }
    patch
}
