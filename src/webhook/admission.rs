//! From the bytes of a review to the bytes of its answer.
//!
//! `review` decodes the bytes, this file turns them into a request to the engine, `lookups` gets that answered, and `answer`
//! puts the outcome into words.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::answer;
use super::default_seconds::DefaultSeconds;
use super::labelling::{self, Judge};
use super::lookups::Lookups;
use super::metrics::{Ending, Metrics};
use super::query;
use super::refusals::Refusals;
use super::review::{Change, Request, Response, Reviewed};
use crate::cluster::{Cache, GuardId, REVIEW_LABEL, Route};
use crate::engine::{
    self, AdmissionDefaults, KnownObjects, Modes, Observation, Origin, Outcome, Parking, Question, Rule, Subject,
};
use crate::field_path::FieldPath;
use crate::model::{Controller, Pod, Workload};
use crate::policy::{Gap, Namespace, Policy};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    Mutate,
    Validate,
}

/// Why a request gets no verdict.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("the body is not an AdmissionReview: {0}")]
    NotAReview(String),
    /// The API server then follows its failurePolicy.
    #[error("taintgate cannot judge this object: {0}")]
    Unavailable(String),
}

/// The policy in force and, around a change, the other one that a mutator may have used a moment ago.
pub(super) struct Policies {
    pub current: Arc<Policy>,
    pub adjacent: Option<Arc<Policy>>,
    /// The guard that `current` compiles to.
    pub guard: Option<GuardId>,
}

/// Decides reviews.
pub struct Admission {
    pub(super) policies: ArcSwap<Policies>,
    pub(super) cache: Option<Cache>,
    /// Stands in for the cluster while there is no cache.
    fixed: KnownObjects,
    pub(super) metrics: Metrics,
    refusals: Refusals,
    default_seconds: DefaultSeconds,
}

type ReviewResult<'r> = Result<(Response<'r>, Ending), Rejection>;

impl Admission {
    /// Without a cache it knows of no node and no namespace.
    pub fn new(policy: Policy, cache: Option<Cache>) -> Self {
        Self { cache, ..Self::with_objects(policy, KnownObjects { has_every_node: true, ..KnownObjects::default() }) }
    }

    /// For a cluster that never changes.
    pub fn with_objects(policy: Policy, fixed: KnownObjects) -> Self {
        let metrics = Metrics::new();
        metrics.set_policy(&policy);
        let policies = ArcSwap::from_pointee(Policies { current: Arc::new(policy), adjacent: None, guard: None });
        Self {
            policies,
            cache: None,
            fixed,
            metrics,
            refusals: Refusals::default(),
            default_seconds: DefaultSeconds::default(),
        }
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policies.load().current.clone()
    }

    /// The AdmissionReview that answers `body`, where there is no guard.
    pub async fn review(&self, phase: Phase, body: &[u8]) -> Result<Vec<u8>, Rejection> {
        self.answer(phase, &Route::Direct, body).await.map(|(review, _)| review)
    }

    /// The same on any route, with how the review ended. The caller counts that, if someone is still there to hear it.
    pub(super) async fn answer(
        &self,
        phase: Phase,
        route: &Route,
        body: &[u8],
    ) -> Result<(Vec<u8>, Ending), Rejection> {
        let (request, reviewed) = Request::decode(body).map_err(Rejection::NotAReview)?;
        let policies = self.policies.load_full();
        let policy = &policies.current;
        let (response, ending) = match (phase, &reviewed) {
            _ if policy.ignores(&request.namespace) => (Response::allowing(&request.uid), Ending::Allowed),
            (Phase::Mutate, Reviewed::Pod(pod)) if let Some(asked) = query::in_review(&request, pod) => {
                let lookups = self.lookups(policy, AdmissionDefaults::default());
                Box::pin(query::answer(policy, lookups, &request, (asked, &pod.new))).await?
            }
            (Phase::Mutate, Reviewed::Pod(pod)) => self.mutate(&policies, route, &request, pod, body).await?,
            (Phase::Mutate, _) => (Response::allowing(&request.uid), Ending::Allowed),
            (Phase::Validate, Reviewed::Pod(pod)) => self.validate_pod(&policies, &request, pod, body).await?,
            (Phase::Validate, other) => Box::pin(self.validate_other(policy, &request, other)).await?,
        };
        Ok((response.encode(), ending))
    }

    async fn mutate<'r>(
        &self,
        policies: &Policies,
        route: &Route,
        request: &'r Request,
        pod: &Change<Pod>,
        body: &[u8],
    ) -> ReviewResult<'r> {
        let (policy, question) = (&policies.current, ask(Question::Mutate, request, pod, Subject::Pod));
        // The patch and the verdict must rest on the same view of the cluster.
        let mut lookups = self.lookups(policy, self.defaults(policy, &pod.new, body));
        let Outcome { pools, mut patch, parking, pod: injected, gaps, .. } = lookups.evaluate(&question).await?;
        let injected = injected.as_ref().unwrap_or(&pod.new);
        let validation = ask_about(Question::Validate, request, Subject::Pod(injected));
        // The claim may exist by the time of validation, which could then not tell why the pod missed injection.
        if gaps.contains(&Gap::Claims) {
            let verdict = Box::pin(lookups.evaluate(&validation)).await?;
            if verdict.findings.iter().any(|finding| finding.rule == Rule::MissingClaim && finding.denies()) {
                return Ok(answer::judging(request, &verdict, None, &self.metrics));
            }
        }
        let mut has_labels = !pod.new.metadata.labels.is_empty();
        // The first refusal leaves an event that tells the DaemonSet's owner why. A dry run must not use it up.
        if let (Some(Parking::Due { refuse, park }), false) = (parking, request.dry_run) {
            patch.append(if self.refusals.is_first(&pod.new) { refuse } else { park });
            has_labels = true;
        }
        for injected in pools.iter().filter(|pool| pool.added.is_some()) {
            self.metrics.count_injection(injected.pool.bounded_name(), Ending::Patched);
        }
        // Every guard admits a mirror pod, which must stay as its kubelet wrote it.
        let (Route::Guarded(installed), None, false) =
            (route, &pod.old, engine::is_mirror(injected, &request.user_info))
        else {
            return Ok(answer::patching(request, &patch));
        };

        let verdict = lookups.evaluate(&validation).await.ok();
        let label = injected.metadata.labels.get(REVIEW_LABEL);
        let judge = labelling::choose(policy, policies.guard.as_ref(), installed, injected, verdict.as_ref());
        match (judge, verdict) {
            (Judge::Validator(value), _) if label.is_none_or(|label| label != value) => {
                patch.add_label(REVIEW_LABEL, value, has_labels)
            }
            (Judge::Mutator, Some(verdict)) if label.is_none() => {
                let (Response { warnings, audit_annotations, .. }, ending) =
                    answer::judging(request, &verdict, None, &self.metrics);
                self.metrics.count_review(Phase::Validate, ending);
                let (response, ending) = answer::patching(request, &patch);
                return Ok((Response { warnings, audit_annotations, ..response }, ending));
            }
            _ => {}
        }
        Ok(answer::patching(request, &patch))
    }

    fn defaults(&self, policy: &Policy, pod: &Pod, body: &[u8]) -> AdmissionDefaults {
        let mut defaults = AdmissionDefaults::default();
        if policy.max_toleration_seconds.is_some() {
            defaults.toleration_seconds = self.default_seconds.learn(pod, body);
        }
        defaults
    }

    async fn validate_pod<'r>(
        &self,
        policies: &Policies,
        request: &'r Request,
        pod: &Change<Pod>,
        body: &[u8],
    ) -> ReviewResult<'r> {
        let defaults = self.defaults(&policies.current, &pod.new, body);
        let question = ask(Question::Validate, request, pod, Subject::Pod);
        let mut outcome = self.lookups(&policies.current, defaults).evaluate(&question).await?;
        // A pod can be mutated under one policy and validated under the next. It is not refused for that.
        let is_placed_by_either = pod.new.metadata.annotations.pools.is_some() || outcome.applied().next().is_some();
        if let Some(adjacent) = &policies.adjacent
            && outcome.denies()
            && pod.old.is_none()
            && is_placed_by_either
            && let Ok(other) = Box::pin(self.lookups(adjacent, defaults).evaluate(&question)).await
            && !other.denies()
        {
            outcome = other;
        }
        Ok(answer::judging(request, &outcome, None, &self.metrics))
    }

    async fn validate_other<'r>(&self, policy: &Policy, request: &'r Request, reviewed: &Reviewed) -> ReviewResult<'r> {
        let controller =
            if let Reviewed::Workload(kind, _) = reviewed { kind.controller() } else { Controller::Nothing };
        let mut unreadable = None;
        let mut observations = Vec::new();
        if let Reviewed::Workload(_, workload) = reviewed
            && workload.new.has_stray_pool_label()
        {
            // One that was there before only warns.
            let is_new = !workload.old.as_deref().is_some_and(Workload::has_stray_pool_label);
            observations.push(Observation { is_certain: is_new, ..Observation::stray_pool_label() });
        }
        let template = |workload| Workload::template(workload).map(|pod| Subject::Template(pod, &controller));
        let question = match reviewed {
            Reviewed::Workload(kind, workload) if let Some(subject) = template(&workload.new) => engine::Request {
                old: workload.old.as_deref().and_then(template),
                location: FieldPath::of(kind.pod_path()),
                observations: &observations,
                ..ask_about(Question::Validate, request, subject)
            },
            Reviewed::Node(node) => {
                // Only a person sees a refusal and tries again.
                let is_person = request.is_update() && request.options.field_manager.starts_with("kubectl");
                let origin = if is_person {
                    Origin::Verified(&request.user_info)
                } else {
                    Origin::Automated(&request.user_info)
                };
                engine::Request { origin, ..ask(Question::Validate, request, node, Subject::Node) }
            }
            Reviewed::NodePool(pool) => ask(Question::Validate, request, pool, Subject::NodePool),
            Reviewed::Claim(claim) => ask(Question::Validate, request, claim, Subject::Claim),
            // There is nothing to judge, but the namespace's mode says whether that is a refusal.
            Reviewed::Unreadable(why) => {
                unreadable = Some(why.as_str());
                ask_about(Question::WithoutRules, request, Subject::Tolerations(&[]))
            }
            Reviewed::Pod(_) | Reviewed::Workload(..) | Reviewed::NotOurs => {
                return Ok((Response::allowing(&request.uid), Ending::Allowed));
            }
        };
        let outcome = self.lookups(policy, AdmissionDefaults::default()).evaluate(&question).await?;
        Ok(answer::judging(request, &outcome, unreadable, &self.metrics))
    }

    fn lookups<'a>(&'a self, policy: &'a Policy, defaults: AdmissionDefaults) -> Lookups<'a> {
        Lookups::new(policy, self.cache.as_ref(), &self.fixed, defaults)
    }
}

fn ask<'a, O>(
    question: Question,
    request: &'a Request,
    change: &'a Change<O>,
    as_subject: fn(&'a O) -> Subject<'a>,
) -> engine::Request<'a> {
    engine::Request {
        old: change.old.as_deref().map(as_subject),
        ..ask_about(question, request, as_subject(&change.new))
    }
}

fn ask_about<'a>(question: Question, request: &'a Request, subject: Subject<'a>) -> engine::Request<'a> {
    let namespace = match subject {
        Subject::Node(_) | Subject::NodePool(_) => Namespace::None,
        Subject::Tolerations(_) if request.namespace.is_empty() => Namespace::None,
        _ => Namespace::Named(&request.namespace),
    };
    let origin = Origin::Verified(&request.user_info);
    engine::Request { modes: Modes::Configured, ..engine::Request::new(question, subject, namespace, origin) }
}
