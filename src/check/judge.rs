//! `check`: has the engine judge each subject, and finds the text that each finding is about.

use std::collections::HashSet;

use super::Inputs;
use super::fix::{self, Correction, SelectedLabels};
use super::inventory::ClusterObject;
use super::scan::Scanner;
use super::task::{Deployed, Reading, Task, Written};
use crate::engine::{Finding, Outcome, Question, Subject};
use crate::field_path::{FieldPath, Step};
use crate::findings::{Location, ObjectName, Record, Report};
use crate::manifest::{Manifest, PodForm, PodNamespace, PodSubject, Site, Subjects, Unjudged};
use crate::model::POOL_LABEL;
use crate::policy::{Gap, Namespace, Policy, Severity};
use crate::yaml::{self, Edit, Element, Span};

/// Judges every manifest as `enforce` would. With `fixes`, sure misspellings are first corrected in place.
pub fn check(policy: &Policy, inputs: Inputs, fixes: bool) -> Report {
    let task = Judge { fixes };
    let mut scanner = Scanner::new(policy, &inputs.options, inputs.layout);
    let mut files = scanner.run(&task, &inputs.files, &inputs.cluster_files);
    let fixed = if fixes { fix::fix_all(&scanner, &task, &mut files) } else { Vec::new() };
    let mut report = scanner.summarise(&files, inputs.errors);
    report.notes.splice(..0, fixed);
    if policy.taints.is_empty() && files.iter().any(|file| file.content.output.has_keys) {
        report.notes.push("the policy declares no taints, so keys were compared only with well-known ones. check reads no installed policy: give --policy FILE with pools or knownTaints".to_owned());
    }
    report.findings = files.into_iter().flat_map(|file| file.content.output.records).collect();
    report
}

pub(super) struct Judge {
    fixes: bool,
}

#[derive(Default)]
pub(super) struct Judged {
    records: Vec<Record>,
    pub corrections: Vec<Correction>,
    pub selected_labels: SelectedLabels,
    has_keys: bool,
}

/// A finding with its path from the object, and its place in the text.
struct Placed {
    finding: Finding,
    span: Span,
    /// The text at the span, if the suggestion may be put in its place.
    replaceable: Option<String>,
    /// The namespace of the pods that it is about.
    namespace: Option<String>,
}

impl Task for Judge {
    type Output = Judged;

    const READS_INGREDIENTS: bool = true;

    fn document(&self, reading: &Reading<'_>, root: &Element<'_>, written: Vec<Written<'_, '_>>, output: &mut Judged) {
        if self.fixes {
            output.selected_labels.gather(root);
        }
        for written in written {
            let mut found = Vec::new();
            match written {
                Written::Object(copies) => {
                    for Deployed { manifest, namespace, subjects } in copies {
                        let placed = match judge_whole(reading, &manifest, namespace.as_deref()) {
                            Some(placed) => {
                                output.has_keys |= subjects.taints.iter().any(|(_, taints)| !taints.is_empty());
                                placed
                            }
                            None => output.judge(reading, subjects),
                        };
                        found.extend(placed.into_iter().map(|placed| (name_of(&manifest, &placed), placed)));
                    }
                }
                Written::Ingredient { kind, subjects } => {
                    for placed in output.judge(reading, subjects) {
                        let file = reading.input.path.as_ref().and_then(|path| path.file_name()).unwrap_or_default();
                        let namespace = placed.namespace.as_deref().unwrap_or_default();
                        found.push((ObjectName::new(kind, namespace, &file.to_string_lossy()), placed));
                    }
                }
            }
            // What is wrong in every namespace is said once.
            let mut said = HashSet::new();
            found.retain(|(_, Placed { finding, span, .. })| {
                said.insert((span.start, finding.severity, finding.path.clone(), finding.problem.clone()))
            });
            found.sort_by_key(|(_, placed)| placed.span.start);
            for (object, placed) in found {
                if self.fixes {
                    output.corrections.extend(correction(reading, &placed));
                }
                output.records.push(Record::new(placed.finding, object, Some(location(reading, &placed.span))));
            }
        }
    }

    fn append(output: &mut Judged, mut later: Judged) {
        output.records.append(&mut later.records);
        output.corrections.append(&mut later.corrections);
        output.selected_labels.append(later.selected_labels);
        output.has_keys |= later.has_keys;
    }

    fn keeps_source(&self, output: &Judged) -> bool {
        !output.corrections.is_empty()
    }
}

impl Judged {
    fn judge(&mut self, reading: &Reading<'_>, subjects: Subjects<'_>) -> Vec<Placed> {
        let mut placed = Vec::new();
        for (span, reason) in &subjects.unjudged {
            reading.doubt(span, *reason);
        }
        reading.doubts.borrow_mut().unsettled_builds.extend(subjects.unsettled_builds);
        for subject in &subjects.pods {
            self.has_keys |= subject.pod.spec.tolerations.iter().any(|toleration| !toleration.key.is_empty());
            placed.extend(judge_pod(reading, subject));
        }
        for (site, taints) in &subjects.taints {
            self.has_keys |= !taints.is_empty();
            let findings = reading.judge(Subject::Taints(taints), Namespace::None, &site.path);
            placed.extend(findings.into_iter().map(|finding| place(finding, site, None)));
        }
        placed
    }
}

fn judge_pod(reading: &Reading<'_>, subject: &PodSubject<'_>) -> Vec<Placed> {
    let Outcome { mut findings, gaps, .. } = reading.ask_about_pod(Question::Predict, subject);
    if subject.is_in_patch {
        // A pool label that comes from the patch's target is judged there.
        let label = subject.site.path.clone().key("metadata").key("labels").key(POOL_LABEL);
        findings.retain(|finding| finding.path != label || subject.site.element(&label).is_some());
    }
    let (site, namespace) = (&subject.site, reading.namespace_of(subject).name());
    let locate = |mut finding: Finding| {
        let Some(flaw) = finding.observation.and_then(|index| subject.flaws.get(index)) else {
            return place(finding, site, namespace);
        };
        finding.path = site.path_from_object(&flaw.path);
        let (span, replaceable) = (flaw.span.clone(), flaw.replaceable.clone());
        Placed { finding, span, replaceable, namespace: namespace.map(str::to_owned) }
    };
    let placed: Vec<_> = findings.into_iter().map(locate).collect();
    // Building the patch in would give its namespace and the rest of its pod, but not what a chart does with a bare list.
    let would_settle = |gap: &Gap| match gap {
        Gap::Namespace => true,
        Gap::RestOfPod | Gap::Controller => subject.form == PodForm::Patch,
        Gap::NamespaceLabels | Gap::Claims => false,
    };
    if subject.is_in_patch
        && gaps.iter().any(would_settle)
        && let Some(first) = placed.iter().find(|placed| placed.finding.severity == Severity::Warn)
    {
        reading.doubt(&first.span, Unjudged::PatchResult);
        reading.doubts.borrow_mut().unsettled_builds.extend(subject.build_folder.clone());
    }
    placed
}

/// NodePools and claims are judged whole. `None` for other kinds, and for a patch or a template of a NodePool.
fn judge_whole(reading: &Reading<'_>, object: &Manifest<'_, '_>, namespace: Option<&str>) -> Option<Vec<Placed>> {
    let root = FieldPath::default();
    let (findings, namespace) = match ClusterObject::decode(object) {
        Ok(Some(ClusterObject::NodePool(pool))) if !reading.is_patch() => {
            (reading.judge(Subject::NodePool(&pool), Namespace::None, &root), None)
        }
        Ok(Some(ClusterObject::Claim(_, claim))) => (
            reading.judge(Subject::Claim(&claim), namespace.map_or(Namespace::Unknown, Namespace::Named), &root),
            namespace,
        ),
        _ => return None,
    };
    Some(findings.into_iter().map(|finding| place(finding, &Site::of_object(object.element), namespace)).collect())
}

fn place(mut finding: Finding, site: &Site<'_>, namespace: Option<&str>) -> Placed {
    let path = std::mem::take(&mut finding.path);
    // An anchored scalar may mean something else where it is used again.
    let replaceable = site.element(&path).filter(|scalar| !scalar.is_anchored).and_then(Element::text);
    finding.path = site.path_from_object(&path);
    Placed {
        finding,
        span: site.span(&path),
        replaceable: replaceable.map(str::to_owned),
        namespace: namespace.map(str::to_owned),
    }
}

/// An object goes by its own namespace, even if its pods run in another.
fn name_of(object: &Manifest<'_, '_>, placed: &Placed) -> ObjectName {
    let namespace = match PodNamespace::of_own_kind(object) {
        Some(_) if object.is_cluster_scoped() => None,
        Some(_) => object.namespace(),
        None => object.namespace().or(placed.namespace.as_deref()),
    };
    ObjectName::new(object.kind, namespace.unwrap_or_default(), object.name())
}

fn location(reading: &Reading<'_>, span: &Span) -> Location {
    let source = &reading.piece.source;
    let end = source.text[..span.end].trim_end().len().max(span.start);
    Location {
        file: source.name.clone(),
        start: reading.cursor.position(span.start),
        end: reading.cursor.position(end),
        excerpt: reading.whole_file.excerpt(&reading.piece.in_input(span)),
    }
}

fn correction(reading: &Reading<'_>, Placed { finding, span, replaceable, .. }: &Placed) -> Option<Correction> {
    let suggestion = finding.suggestion.as_ref().filter(|suggestion| suggestion.is_unambiguous)?;
    let written = replaceable.as_ref()?;
    let Edit { span, text } = yaml::replace_scalar(&reading.piece.source.text, span, written, &suggestion.key)?;
    let label = match finding.path.steps() {
        [.., Step::Key(map), Step::Key(key)] if map == "labels" => Some((key.to_string(), written.clone())),
        _ => None,
    };
    Some(Correction { edit: Edit { span: reading.piece.in_input(&span), text }, label })
}
