//! The steps of evaluating a pod, a template, a part of one, or a claim's tolerations.

use std::borrow::Cow;
use std::sync::Arc;

use super::applicant::{Applicant, Form, Identity};
use super::case::{Case, Stage, namespace_path};
use super::completion::Completed;
use super::finding::Cause;
use super::inject::{inject, pool_outcomes};
use super::injected::Record;
use super::inquiry::Inquiry;
use super::patch::Patcher;
use super::rules::{self};
use super::selection::{AuditedPools, Selection};
use super::update::keep_what_is_new;
use super::verdict::{self, Verdict};
use super::{Origin, Outcome, PoolOutcome, Question, Request, Subject, access, park, restore};
use crate::field_path::{FieldPath, Step};
use crate::model::Pod;
use crate::policy::{Gap, Mode, Pool};

pub(super) fn evaluate(inquiry: &Inquiry<'_>) -> Outcome {
    let request = inquiry.request;
    if let (Question::Mutate, Subject::Pod(pod), Some(Subject::Pod(old))) =
        (request.question, request.subject, request.old)
    {
        // In every mode: a pod that was injected under `enforce` must stay updatable under `audit`.
        return Outcome { patch: restore::restore(inquiry.policy, pod, old), ..Outcome::default() };
    }
    as_applicant(inquiry, request.subject, request.origin, |applicant, completed| match request.question {
        Question::Mutate => mutate(applicant, &completed.pod),
        _ => judge(applicant, completed),
    })
}

pub(super) fn as_applicant<T>(
    inquiry: &Inquiry<'_>,
    subject: Subject<'_>,
    origin: Origin<'_>,
    then: impl FnOnce(&Applicant<'_>, &Completed<'_>) -> T,
) -> T {
    let (identity, completed) = (Identity::new(inquiry, subject, origin), Completed::of(inquiry, subject));
    let pod = (identity.form != Form::DeviceTolerations).then_some(&*completed.pod);
    then(&Applicant::new(inquiry, &identity, pod), &completed)
}

fn mutate(applicant: &Applicant<'_>, pod: &Pod) -> Outcome {
    let mut outcome = Outcome { mode: applicant.mode, ..Outcome::default() };
    if applicant.mode == Mode::Audit {
        return outcome;
    }
    let selection = Selection::new(applicant, pod, AuditedPools::LeaveOut);
    // Only a file's pod has a controller that is a guess. A wrong one would write a denial into that file.
    let may_be_closed = |pool: &Arc<Pool>| applicant.may_use(pool).gap() == Some(Gap::Controller);
    if applicant.candidate.is_controller_guessed
        && (selection.doubt == Some(Gap::Controller) || selection.applied().any(may_be_closed))
    {
        return outcome;
    }
    outcome.pools = pool_outcomes(applicant, &selection);
    // What is injected into a file becomes its author's own, so only the webhook keeps a record. A second call adds to it.
    let keeps_record = matches!(applicant.inquiry.request.origin, Origin::Verified(_));
    let mut record = keeps_record.then(|| Record(pod.metadata.annotations.injected.clone().unwrap_or_default()));
    let mut patcher = Patcher::recording(pod);
    inject(applicant, &mut outcome.pools, &mut patcher, record.as_mut());
    if let Some(Record(text)) = record
        && outcome.pools.iter().any(|pool| pool.added.is_some())
    {
        patcher.annotate_injected(text);
    }
    let (injected, patch) = patcher.finish();
    let parking = park::of_new(applicant, &injected);
    let pod = if let Cow::Owned(injected) = injected { Some(injected) } else { None };
    Outcome { parking, patch, pod, ..outcome }
}

fn judge(applicant: &Applicant<'_>, completed: &Completed<'_>) -> Outcome {
    let (inquiry, request) = (applicant.inquiry, applicant.inquiry.request);
    let mut outcome = Outcome { mode: applicant.mode, ..Outcome::default() };
    if matches!(request.origin, Origin::Stored) {
        outcome.parking = park::of_stored(applicant, &completed.pod);
    }
    if request.question == Question::Explain {
        outcome.open_pools = access::open_pools(applicant);
    }
    let mut verdict = Verdict::default();
    if !applicant.is_ignored() {
        verdict = Verdict::weigh(applicant, verdict::observed(applicant, |path| toleration_at(request, path)));
        if request.question != Question::WithoutRules {
            let mut trial = Trial::in_modes(applicant, completed);
            if let Some(old) = request.old {
                keep_what_is_new(applicant, &completed.pod, old, &mut trial.verdict);
            }
            verdict.append(trial.verdict);
            (outcome.pools, outcome.pod) = (trial.pools, trial.injected);
        }
    }
    if let (None, Cow::Owned(pod), Form::Pod | Form::Template) = (&outcome.pod, &completed.pod, applicant.form) {
        outcome.pod = Some(pod.clone());
    }
    verdict.keep_one_for_each_cause();
    let exempted = verdict.exempted.iter_mut().map(|exempted| &mut exempted.finding);
    for finding in verdict.findings.iter_mut().chain(exempted).filter(|finding| finding.observation.is_none()) {
        completed.attribute(inquiry, finding);
        finding.path = path_in_object(request, &finding.path);
    }
    Outcome { findings: verdict.findings, exempted: verdict.exempted, ..outcome }
}

/// What comes of one selection of pools.
pub(super) struct Trial {
    pools: Vec<PoolOutcome>,
    injected: Option<Pod>,
    pub verdict: Verdict,
}

impl Trial {
    /// What is in `audit` is judged as if it were injected, and changes nothing about what is not.
    pub fn in_modes(applicant: &Applicant<'_>, completed: &Completed<'_>) -> Self {
        let request = applicant.inquiry.request;
        let (as_it_is, as_if_injected) = match (request.question, applicant.form, request.old) {
            (Question::Running, ..) => (Stage::Running, Stage::Running),
            (_, Form::Pod, Some(_)) => (Stage::Updated, Stage::Updated),
            (Question::Validate, Form::Pod, None) => (Stage::Arriving, Stage::Predicted),
            _ => (Stage::Predicted, Stage::Predicted),
        };
        let every_pool = Selection::new(applicant, &completed.pod, AuditedPools::Include);
        if applicant.mode == Mode::Audit {
            return Self { injected: None, ..Self::run(applicant, completed, &every_pool, as_if_injected) };
        }
        if every_pool.considered.iter().all(|(pool, _)| applicant.mode_of(pool) != Mode::Audit) {
            return Self::run(applicant, completed, &every_pool, as_it_is);
        }

        let live_pools = Selection::new(applicant, &completed.pod, AuditedPools::LeaveOut);
        let mut trial = Self::run(applicant, completed, &live_pools, as_it_is);
        let mut audited = Self::run(applicant, completed, &every_pool, as_if_injected);
        trial.pools.extend(audited.pools.into_iter().filter(|pool| pool.mode == Mode::Audit));
        trial.verdict.findings.retain(|finding| finding.mode != Mode::Audit);
        // A pod that arrives with one required pool's affinity would seem to contradict the pool that will replace it.
        let is_replaced = live_pools.required().is_some_and(|live| !every_pool.has_applied(live));
        if !(is_replaced && as_it_is != Stage::Predicted) {
            audited.verdict.findings.retain(|finding| finding.mode == Mode::Audit);
            trial.verdict.findings.append(&mut audited.verdict.findings);
        }
        trial
    }

    fn run(applicant: &Applicant<'_>, completed: &Completed<'_>, selection: &Selection, stage: Stage) -> Self {
        let mut pools = pool_outcomes(applicant, selection);
        let mut patcher = Patcher::in_memory(&completed.pod);
        if stage == Stage::Predicted {
            inject(applicant, &mut pools, &mut patcher, None);
        }
        let mut pod = patcher.finish().0;
        if applicant.is_placed_before_injection() {
            pod = Cow::Borrowed(&completed.pod);
        }
        let found = rules::check_pod(&Case::new(applicant, &pod, selection, stage, completed.may_gain));
        let injected = if let Cow::Owned(pod) = pod { Some(pod) } else { None };
        Self { pools, injected, verdict: Verdict::weigh(applicant, found) }
    }
}

/// The rules see every list of tolerations at `spec.tolerations` of a pod.
fn path_in_object(request: &Request<'_>, in_pod: &FieldPath) -> FieldPath {
    let past = |count: usize| in_pod.steps().iter().skip(count).cloned().collect();
    match (request.subject, in_pod.steps().get(2)) {
        // A template's pods get the namespace of the object that holds it.
        _ if *in_pod == namespace_path() => in_pod.clone(),
        (Subject::Tolerations(_), _) => request.location.join(&past(2)),
        (Subject::Claim(claim), Some(Step::Index(index))) => {
            let mut each = claim.requests.iter().flat_map(|own| (0..own.tolerations.len()).map(move |at| (own, at)));
            let Some((own, at)) = each.nth(*index) else { return request.location.clone() };
            request.location.join(&own.path).key("tolerations").index(at).join(&past(3))
        }
        _ => request.location.join(in_pod),
    }
}

/// The toleration that a path from the object's root lies in.
fn toleration_at(request: &Request<'_>, path: &FieldPath) -> Option<Cause> {
    let list = path_in_object(request, &FieldPath::of(&["spec", "tolerations"]));
    match path.steps().strip_prefix(list.steps())? {
        [Step::Index(index), ..] => Some(Cause::Toleration(*index)),
        _ => None,
    }
}
