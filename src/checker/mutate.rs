//! Applies injection to the text of manifests.

use serde_json::{Value, json};

use super::Options;
use super::scan::{File, Scanner, Task};
use crate::engine::{self, Addition, Form, Report};
use crate::field_path::{FieldPath, Step};
use crate::manifest::{Manifest, Subject};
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
pub fn mutate(policy: &Policy, options: &Options, joins_files: bool) -> (Vec<Mutated>, Report) {
    let mut report = Report::default();
    let mut scanner = Scanner::new(policy, options);
    let files = scanner.scan_all(&Mutate, &mut report);
    scanner.summarise(&files, &mut report);
    let is_joined = joins_files && report.files.len() > 1;
    let mut mutated = Vec::new();
    for mut file in files.into_iter().filter(|file| file.objects > 0) {
        let name = file.input.name();
        if let Some(namespace) = file.unlabelled_namespaces.first() {
            report.errors.push(SourceError::new(
                &name,
                format!(
                    "what to inject depends on the labels of the namespace {}: add its Namespace object to the input",
                    quoted(namespace)
                ),
            ));
        }
        report.errors.append(&mut file.output.errors);
        report.notes.append(&mut file.output.notes);
        let Some(source) = file.source else { continue };
        if !source.is_lossless {
            report.errors.push(SourceError::new(
                &name,
                "not valid UTF-8 or UTF-16, so printing it would change its text. Save it as UTF-8",
            ));
        }
        let mut edits = if is_joined { file.output.separators } else { Vec::new() };
        edits.append(&mut file.output.edits);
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

    fn document(
        &self,
        file: &File<'_>,
        root: &Node<'_>,
        objects: Vec<(Manifest<'_, '_>, Vec<Subject>)>,
        output: &mut Changes,
    ) {
        let source = file.source;
        if let Some(end) = output
            .previous_end
            .replace(root.span.end)
            .filter(|end| source.text.get(*end..root.span.start).is_some_and(|gap| gap.trim().is_empty()))
        {
            output.separators.push(Edit { span: end..root.span.start, text: "\n---\n".to_owned() });
        }
        let mut pods = Vec::new();
        for (manifest, subjects) in objects {
            for subject in subjects {
                let Subject::Pod(mut subject) = subject else { continue };
                let is_readable = subject.flaws.is_empty();
                let additions = file.with_context(&mut subject, |pod, context| {
                    if is_readable && context.form != Form::Patch {
                        engine::inject(file.policy, pod, context).additions
                    } else {
                        Vec::new()
                    }
                });
                if !additions.is_empty() {
                    pods.push((manifest.path.join(&subject.path), additions));
                }
            }
        }
        if pods.is_empty() {
            return;
        }
        let current: Value = root.decode().unwrap_or_default();
        let mut target = current.clone();
        if pods.into_iter().try_for_each(|(path, additions)| add_to_pod(&mut target, &path, additions)).is_none() {
            return output.errors.push(source.locate(yaml::Error::at(
                &root.span,
                "this object's pod is not shaped so that it can be injected into",
            )));
        }
        let (edit, has_kept_comments) = yaml::grow(&source.text, root, &current, &target);
        if !has_kept_comments {
            output.notes.push(source.locate(yaml::Error::at(&root.span, "a changed value is shared through an anchor, so this document was written out in full, without its comments")).to_string());
        }
        output.edits.push(edit);
    }

    fn keeps_source(&self, _: &Changes) -> bool {
        true
    }
}

fn add_to_pod(document: &mut Value, path: &FieldPath, additions: Vec<Addition>) -> Option<()> {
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
    let patch: json_patch::Patch = serde_json::from_slice(&engine::json_patch(&additions)).ok()?;
    json_patch::patch_unsafe(pod, &patch).ok()
}
