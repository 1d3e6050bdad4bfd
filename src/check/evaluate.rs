//! Puts a subject to the engine, with the objects among the inputs as its cluster, and keeps what it could not be told.

use super::task::Reading;
use crate::engine::{self, Finding, Missing, Modes, Observation, Origin, Outcome, Question, Request, Rule, Subject};
use crate::field_path::FieldPath;
use crate::findings::ObjectName;
use crate::manifest::{Flaw, PodForm, PodNamespace, PodSubject, Topic};
use crate::policy::Namespace;
use crate::policy::spelling::Suggestion;

impl Reading<'_> {
    pub fn namespace_of<'n>(&'n self, subject: &'n PodSubject<'_>) -> Namespace<'n> {
        self.scanner.options.namespace_of(subject)
    }

    /// The paths of the findings start at the root of the subject's site.
    pub fn ask_about_pod(&self, question: Question, found: &PodSubject<'_>) -> Outcome {
        let (pod, namespace) = (&found.pod, self.namespace_of(found));
        let subject = subject_of(found, question);
        let origin = if found.is_controller_guessed { Origin::Guessed } else { Origin::Stated };
        let observations = observations_of(found);
        let request = Request::new(question, subject, namespace, origin);
        let outcome =
            self.evaluate(Request { location: found.site.path.clone(), observations: &observations, ..request });

        let mut doubts = self.doubts.borrow_mut();
        doubts.disputed.extend(self.scanner.inventory.disputes_about(self.scanner.policy, pod, namespace.name()));
        let is_assumed = found.namespace == PodNamespace::Unstated
            && self.scanner.options.namespace.is_none()
            && namespace != Namespace::Unknown;
        doubts.has_assumed_namespace |=
            is_assumed && outcome.findings.iter().any(|finding| finding.hinges_on_namespace);
        outcome
    }

    pub fn judge(&self, subject: Subject<'_>, namespace: Namespace<'_>, location: &FieldPath) -> Vec<Finding> {
        let request = Request::new(Question::Predict, subject, namespace, Origin::Stated);
        self.evaluate(Request { location: location.clone(), ..request }).findings
    }

    /// A pool keeps its own mode, so that `mutate` writes what the webhook would inject, and `check` accepts that.
    fn evaluate(&self, request: Request<'_>) -> Outcome {
        let (policy, request) = (self.scanner.policy, Request { modes: Modes::EnforceNamespaces, ..request });
        let mut outcome = engine::evaluate(policy, &request, &self.scanner.inventory.objects);
        let mut doubts = self.doubts.borrow_mut();
        for missing in &outcome.missing {
            match missing {
                Missing::NamespaceLabels(name) => _ = doubts.unlabelled_namespaces.insert(name.clone()),
                Missing::Claim { namespace, name } => {
                    doubts.missing_claims.insert(ObjectName::new(name.kind(), namespace, name.name()));
                }
                Missing::RuntimeClass(name) if !policy.taints.is_empty() => {
                    _ = doubts.missing_classes.insert(name.clone())
                }
                // A finding that lacks a node says so itself, and most namespaces have no LimitRange.
                _ => {}
            }
        }
        self.missing.borrow_mut().extend(std::mem::take(&mut outcome.missing));
        outcome
    }
}

pub(super) fn subject_of<'s>(found: &'s PodSubject<'_>, question: Question) -> Subject<'s> {
    let pod = &found.pod;
    match found.form {
        PodForm::Tolerations => Subject::Tolerations(&pod.spec.tolerations),
        PodForm::Patch => Subject::Patch(pod, &found.controller),
        // Whatever the placeholder stands for may be just what the pod seems to lack.
        _ if found.placeholder.is_some() && question != Question::Mutate => Subject::Patch(pod, &found.controller),
        PodForm::Pod => Subject::Pod(pod),
        PodForm::Template => Subject::Template(pod, &found.controller),
    }
}

/// The flaws come first, in their order.
pub(super) fn observations_of(found: &PodSubject<'_>) -> Vec<Observation> {
    found.flaws.iter().map(observation).chain(found.has_stray_pool_label.then(Observation::stray_pool_label)).collect()
}

fn observation(flaw: &Flaw) -> Observation {
    let rule = match flaw.topic {
        Topic::Toleration => Rule::InvalidToleration,
        Topic::Placement => Rule::InvalidPlacement,
    };
    Observation {
        suggestion: flaw.suggestion.clone().map(|key| Suggestion { key, is_unambiguous: flaw.replaceable.is_some() }),
        ..Observation::new(rule, flaw.path.clone(), &flaw.problem, &flaw.fix)
    }
}
