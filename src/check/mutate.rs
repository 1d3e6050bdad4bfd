//! Applies injection to the text of manifests.

use serde_json::{Value, json};

use super::Inputs;
use super::scan::Scanner;
use super::section::{Copies, File, Task};
use crate::engine::{Patch, Question};
use crate::field_path::{FieldPath, Step};
use crate::findings::Report;
use crate::manifest::{Extent, Manifest, PodSubject, Subject};
use crate::policy::Policy;
use crate::text::quoted;
use crate::yaml::{self, Edit, Node, SourceError};

/// One file, before and after.
pub struct Mutated {
    pub name: String,
    pub before: String,
    pub after: String,
}

/// Every file that holds a manifest, with injection applied to its pods and pod templates.
pub fn mutate(policy: &Policy, inputs: &Inputs, joins_files: bool) -> (Vec<Mutated>, Report) {
    let mut report = inputs.report();
    let (scanner, files) = Scanner::run(policy, inputs, &Mutate);
    scanner.summarise(&files, &mut report);
    let unrendered = files.iter().filter(|file| file.is_template);
    report.errors.extend(
        unrendered.map(|file| {
            SourceError::new(&file.input.name(), "an unrendered template would be missing from the output")
        }),
    );
    let is_joined = joins_files && report.files.len() > 1;
    let mut mutated = Vec::new();
    for mut file in files.into_iter().filter(|file| file.content.objects > 0) {
        let name = file.input.name();
        if let Some(namespace) = file.content.unlabelled_namespaces.first() {
            report.errors.push(SourceError::new(
                &name,
                format!(
                    "what to inject depends on the labels of the namespace {}: add its Namespace object to the input",
                    quoted(namespace)
                ),
            ));
        }
        // Each copy of an object says the same.
        file.content.output.errors.dedup();
        file.content.output.notes.dedup();
        report.errors.append(&mut file.content.output.errors);
        report.notes.append(&mut file.content.output.notes);
        let Some(source) = file.source else { continue };
        if !source.is_lossless {
            report.errors.push(SourceError::new(
                &name,
                "not valid UTF-8 or UTF-16, so printing it would change its text. Save it as UTF-8",
            ));
        }
        let mut edits = if is_joined { file.content.output.separators } else { Vec::new() };
        edits.append(&mut file.content.output.edits);
        mutated.push(Mutated { name, after: yaml::apply(&source.text, edits), before: source.text });
    }
    (mutated, report)
}

struct Mutate;

#[derive(Default)]
struct Changes {
    edits: Vec<Edit>,
    /// What a stream of JSON objects needs between them to become part of a YAML stream.
    separators: Vec<Edit>,
    previous_end: Option<usize>,
    errors: Vec<SourceError>,
    notes: Vec<String>,
}

impl Task for Mutate {
    type Output = Changes;

    fn document(&self, file: &File<'_>, root: &Node<'_>, objects: Vec<Copies<'_, '_>>, output: &mut Changes) {
        let source = file.source;
        if let Some(end) = output
            .previous_end
            .replace(root.span.end)
            .filter(|end| source.text.get(*end..root.span.start).is_some_and(|gap| gap.trim().is_empty()))
        {
            output.separators.push(Edit { span: end..root.span.start, text: "\n---\n".to_owned() });
        }
        // An object that shares nothing is edited alone, so that a long List is never held twice.
        let is_shared = root.is_shared();
        let mut pods = Vec::new();
        for copies in objects {
            let Some((manifest, injected)) = output.inject_alike(file, copies) else { continue };
            if is_shared {
                pods.extend(injected.into_iter().map(|(path, additions)| (manifest.path.join(&path), additions)));
            } else {
                output.edit(file, manifest.node, injected);
            }
        }
        output.edit(file, root, pods);
    }

    fn append(output: &mut Changes, later: Changes) {
        output.edits.extend(later.edits);
        output.separators.extend(later.separators);
        output.errors.extend(later.errors);
        output.notes.extend(later.notes);
    }

    fn keeps_source(&self, _: &Changes) -> bool {
        true
    }
}

/// The path of each pod that gains something, and what it gains.
type Injected = Vec<(FieldPath, Patch)>;

impl Changes {
    /// One text serves every copy, so all must gain the same.
    fn inject_alike<'d, 'a>(
        &mut self,
        file: &File<'_>,
        copies: Copies<'d, 'a>,
    ) -> Option<(Manifest<'d, 'a>, Injected)> {
        let mut outcomes = copies.into_iter().map(|(manifest, subjects)| {
            let mut injected = Vec::new();
            for subject in subjects {
                let Subject::Pod(subject) = subject else { continue };
                let additions = self.inject(file, &manifest, &subject);
                injected.extend((!additions.is_empty()).then_some((subject.path, additions)));
            }
            (manifest, injected)
        });
        let first = outcomes.next()?;
        let Some((other, _)) = outcomes.find(|(_, injected)| *injected != first.1) else { return Some(first) };
        let [one, another] = [&first.0, &other].map(|manifest| quoted(file.namespace_of(manifest.namespace())));
        let message = format!(
            "kustomizations deploy this to {one} and to {another}, where injection differs. Use: kustomize build OVERLAY | taintgate mutate -"
        );
        self.errors.push(file.cursor.locate(yaml::Error::at(&other.node.span, message)));
        None
    }

    fn inject(&mut self, file: &File<'_>, manifest: &Manifest<'_, '_>, subject: &PodSubject) -> Patch {
        let at = |message: &str| file.cursor.locate(yaml::Error::at(&manifest.node.span, message));
        let outcome = file.evaluate(Question::Mutate, subject, &[]);
        if outcome.applied().next().is_none() {
            return Patch::default();
        }
        if file.is_patch(subject) {
            if subject.extent == Extent::Patch {
                self.notes.push(at("this is only part of a workload, so it was not injected into").to_string());
            }
        } else if !subject.flaws.is_empty() || subject.pod.spec.is_invalid() {
            self.errors.push(at(
                "this pod belongs to a pool but is invalid, so it cannot be injected into. See: taintgate check",
            ));
        } else {
            return outcome.patch;
        }
        Patch::default()
    }

    /// Writes the additions to the pods at these paths under `map`.
    fn edit(&mut self, file: &File<'_>, map: &Node<'_>, pods: Injected) {
        if pods.is_empty() {
            return;
        }
        let at = |message: &str| file.cursor.locate(yaml::Error::at(&map.span, message));
        let current: Value = map.decode().unwrap_or_default();
        let mut target = current.clone();
        if pods.into_iter().try_for_each(|(path, additions)| add_to_pod(&mut target, &path, additions)).is_none() {
            return self.errors.push(at("this object's pod is not shaped so that it can be injected into"));
        }
        let (edit, has_kept_comments) = yaml::grow(&file.source.text, map, &current, &target);
        self.notes.extend((!has_kept_comments).then(|| at("this could not be edited in place, as when an anchor shares the changed value. It was written out in full, without its comments").to_string()));
        self.edits.push(edit);
    }
}

fn add_to_pod(document: &mut Value, path: &FieldPath, additions: Patch) -> Option<()> {
    let pod = path.steps().iter().try_fold(document, |value, step| match step {
        Step::Key(key) => value.get_mut(key.as_ref()),
        Step::Index(index) => value.get_mut(index),
    })?;
    // The API server would have filled these in before calling the webhook.
    for key in ["metadata", "spec"] {
        let part = pod.as_object_mut()?.entry(key).or_insert(Value::Null);
        if part.is_null() {
            *part = json!({});
        }
    }
    json_patch::patch_unsafe(pod, &additions.to_json_patch()).ok()
}
