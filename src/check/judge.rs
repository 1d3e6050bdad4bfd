//! Judges manifests, and finds the text that each finding is about.

use std::collections::HashSet;

use super::scan::Scanner;
use super::section::{Copies, File, Task};
use super::{Inputs, fix};
use crate::engine::{self, Finding, KnownObjects, Observation, Origin, Question, Request, Rule};
use crate::findings::{Location, ObjectName, Record, Report};
use crate::manifest::{Flaw, Manifest, PodSubject, Subject};
use crate::policy::spelling::Suggestion;
use crate::policy::{Namespace, Policy};
use crate::yaml::{self, Edit, Node, Span};

/// Judges every manifest as `enforce` would. With `fixes`, sure misspellings are first corrected in place.
pub fn check(policy: &Policy, inputs: &Inputs, fixes: bool) -> Report {
    let (task, mut report) = (Check { fixes }, inputs.report());
    let (scanner, mut files) = Scanner::run(policy, inputs, &task);
    if fixes {
        report.notes.extend(fix::fix_all(&scanner, &task, &mut files));
    }
    scanner.summarise(&files, &mut report);
    if policy.taints.is_empty() && files.iter().any(|file| file.content.output.has_keys) {
        report.notes.push("the policy declares no taints, so keys were compared only with well-known ones. Give --policy FILE with pools or knownTaints".to_owned());
    }
    if inputs.options.namespace.is_none() && files.iter().any(|file| file.content.output.hinges_on_assumed_namespace) {
        report.notes.push(
            "objects that state no namespace were judged as in \"default\". Give another with --namespace, or add their Kustomize overlay to the input".to_owned(),
        );
    }
    report.findings = files.into_iter().flat_map(|file| file.content.output.records).collect();
    report
}

pub(super) struct Check {
    fixes: bool,
}

#[derive(Default)]
pub(super) struct Checked {
    records: Vec<Record>,
    pub corrections: Vec<Edit>,
    has_keys: bool,
    hinges_on_assumed_namespace: bool,
}

/// A finding, the text to underline, and the scalar there if it may be replaced.
type Placed = (Finding, Span, Option<String>);

impl Task for Check {
    type Output = Checked;

    fn document(&self, file: &File<'_>, _: &Node<'_>, objects: Vec<Copies<'_, '_>>, output: &mut Checked) {
        for copies in objects {
            let mut found = Vec::new();
            // What is wrong in every namespace is said once.
            let mut said = HashSet::new();
            for (manifest, subjects) in copies {
                let has_pod = subjects.iter().any(|subject| matches!(subject, Subject::Pod(_)));
                let namespace = if has_pod { file.namespace_of(manifest.namespace()) } else { "" };
                for placed in output.judge(file, &manifest, subjects) {
                    let (finding, span, _) = &placed;
                    if said.insert((span.start, finding.severity, finding.path.clone(), finding.problem.clone())) {
                        found.push((placed, ObjectName::new(manifest.kind, namespace, manifest.name())));
                    }
                }
            }
            found.sort_by_key(|((_, span, _), _)| span.start);
            found.into_iter().for_each(|(placed, object)| output.record(file, placed, object, self.fixes));
        }
    }

    fn append(output: &mut Checked, later: Checked) {
        output.records.extend(later.records);
        output.corrections.extend(later.corrections);
        output.has_keys |= later.has_keys;
        output.hinges_on_assumed_namespace |= later.hinges_on_assumed_namespace;
    }

    fn keeps_source(&self, output: &Checked) -> bool {
        !output.corrections.is_empty()
    }
}

impl Checked {
    fn judge(&mut self, file: &File<'_>, manifest: &Manifest<'_, '_>, subjects: Vec<Subject>) -> Vec<Placed> {
        let mut placed = Vec::new();
        for subject in subjects {
            match subject {
                Subject::Pod(subject) => {
                    self.has_keys |= subject.pod.spec.tolerations.iter().any(|toleration| !toleration.key.is_empty());
                    placed.extend(judge_pod(file, &subject, manifest.node));
                }
                Subject::Taints { path, taints } => {
                    self.has_keys |= !taints.is_empty();
                    let subject = engine::Subject::Taints(&taints);
                    let request = Request::new(Question::Predict, subject, Namespace::None, Origin::Stated);
                    let request = Request { location: path, ..request };
                    let findings = engine::evaluate(file.policy, &request, &KnownObjects::default()).findings;
                    placed.extend(findings.into_iter().map(|finding| place(finding, manifest.node)));
                }
            }
        }
        let hinges_on_namespace = |(finding, ..): &Placed| finding.hinges_on_namespace;
        self.hinges_on_assumed_namespace |= placed.iter().any(hinges_on_namespace) && manifest.namespace().is_none();
        placed
    }

    fn record(&mut self, file: &File<'_>, (finding, span, written): Placed, object: ObjectName, fixes: bool) {
        let source = file.source;
        let sure = finding.suggestion.as_ref().filter(|suggestion| fixes && suggestion.is_unambiguous);
        self.corrections
            .extend(sure.zip(written).and_then(|(suggestion, written)| {
                yaml::replace_scalar(&source.text, &span, &written, &suggestion.key)
            }));
        let end = source.text[..span.end].trim_end().len().max(span.start);
        let location = Location {
            file: source.name.clone(),
            start: file.cursor.position(span.start),
            end: file.cursor.position(end),
            excerpt: source.excerpt(&span),
        };
        self.records.push(Record::new(finding, object, Some(location)));
    }
}

fn judge_pod(file: &File<'_>, subject: &PodSubject, object: &Node<'_>) -> Vec<Placed> {
    let observe = |flaw: &Flaw| Observation {
        suggestion: flaw.suggestion.clone().map(|key| Suggestion { key, is_unambiguous: flaw.edit.is_some() }),
        ..Observation::new(Rule::InvalidToleration, flaw.path.clone(), &flaw.problem, &flaw.fix)
    };
    let observations: Vec<_> = subject.flaws.iter().map(observe).collect();
    let locate = |finding: Finding| match finding.observation.map(|index| &subject.flaws[index]) {
        Some(flaw) => (finding, flaw.span.clone(), flaw.edit.clone()),
        None => place(finding, object),
    };
    file.evaluate(Question::Predict, subject, &observations).findings.into_iter().map(locate).collect()
}

fn place(finding: Finding, object: &Node<'_>) -> Placed {
    let span = object.locate(&finding.path);
    // An anchored scalar may mean something else where it is used again.
    let scalar =
        finding.path.steps().iter().try_fold(object, Node::child).filter(|node| !node.is_anchored).and_then(Node::text);
    (finding, span, scalar.map(str::to_owned))
}
