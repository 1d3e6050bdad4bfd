//! From the bytes of a review to the bytes of its answer.
//!
//! `review` decodes the bytes, this file turns them into a request to the engine, `lookups` gets that answered, and `answer`
//! puts the outcome into words.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::answer;
use super::default_seconds::DefaultSeconds;
use super::lookups::Lookups;
use super::metrics::{Ending, Metrics};
use super::query;
use super::refusals::Refusals;
use super::review::{Change, Request, Response, Reviewed};
use crate::cluster::Cache;
use crate::engine::{self, AdmissionDefaults, KnownObjects, Modes, Origin, Outcome, Parking, Question, Subject};
use crate::field_path::FieldPath;
use crate::model::{Controller, Pod, Workload};
use crate::policy::{Namespace, Policy};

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

type Answer<'r> = Result<(Response<'r>, Ending), Rejection>;

impl Admission {
    /// Without a cache it knows of no node and no namespace.
    pub fn new(policy: Policy, cache: Option<Cache>) -> Self {
        Self { cache, ..Self::with_objects(policy, KnownObjects { has_every_node: true, ..KnownObjects::default() }) }
    }

    /// For a cluster that never changes.
    pub fn with_objects(policy: Policy, fixed: KnownObjects) -> Self {
        let metrics = Metrics::new();
        metrics.set_policy(&policy);
        let policies = ArcSwap::from_pointee(Policies { current: Arc::new(policy), adjacent: None });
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

    /// The AdmissionReview that answers `body`.
    pub async fn review(&self, phase: Phase, body: &[u8]) -> Result<Vec<u8>, Rejection> {
        let answer = self.answer(phase, body).await;
        let ending = match &answer {
            Ok((_, ending)) => *ending,
            Err(Rejection::NotAReview(_)) => Ending::BadRequest,
            Err(error @ Rejection::Unavailable(_)) => {
                tracing::error!(%error, "review failed");
                Ending::Error
            }
        };
        self.metrics.count_review(phase, ending);
        answer.map(|(review, _)| review)
    }

    async fn answer(&self, phase: Phase, body: &[u8]) -> Result<(Vec<u8>, Ending), Rejection> {
        let (request, reviewed) = Request::decode(body).map_err(Rejection::NotAReview)?;
        let policies = self.policies.load_full();
        let policy = &policies.current;
        let (response, ending) = match (phase, &reviewed) {
            _ if policy.ignores(&request.namespace) => (Response::allowing(&request.uid), Ending::Allowed),
            (Phase::Mutate, Reviewed::Pod(pod)) if let Some(asked) = query::in_review(&request, pod) => {
                let lookups = Lookups::new(policy, self.cache.as_ref(), &self.fixed, AdmissionDefaults::default());
                Box::pin(query::answer(policy, lookups, &request, (asked, &pod.new))).await?
            }
            (Phase::Mutate, Reviewed::Pod(pod)) => self.mutate(policy, &request, pod).await?,
            (Phase::Mutate, _) => (Response::allowing(&request.uid), Ending::Allowed),
            (Phase::Validate, Reviewed::Pod(pod)) => self.validate_pod(&policies, &request, pod, body).await?,
            (Phase::Validate, other) => Box::pin(self.validate_other(policy, &request, other)).await?,
        };
        Ok((response.encode(), ending))
    }

    async fn mutate<'r>(&self, policy: &Policy, request: &'r Request, pod: &Change<Pod>) -> Answer<'r> {
        let question = ask(Question::Mutate, request, pod, Subject::Pod);
        let Outcome { pools, mut patch, parking, .. } =
            self.evaluate(policy, &question, AdmissionDefaults::default()).await?;
        // The first refusal leaves an event that tells the DaemonSet's owner why. A dry run must not use it up.
        if let (Some(Parking::Due { refuse, park }), false) = (parking, request.dry_run) {
            patch.append(if self.refusals.is_first(&pod.new) { refuse } else { park });
        }
        for injected in pools.iter().filter(|pool| pool.added.is_some()) {
            self.metrics.count_injection(injected.pool.bounded_name(), Ending::Patched);
        }
        Ok(answer::patching(request, &patch))
    }

    async fn validate_pod<'r>(
        &self,
        policies: &Policies,
        request: &'r Request,
        pod: &Change<Pod>,
        body: &[u8],
    ) -> Answer<'r> {
        let mut defaults = AdmissionDefaults::default();
        if policies.current.max_toleration_seconds.is_some() {
            defaults.toleration_seconds = self.default_seconds.learn(&pod.new, body);
        }
        let question = ask(Question::Validate, request, pod, Subject::Pod);
        let mut outcome = self.evaluate(&policies.current, &question, defaults).await?;
        // A pod can be mutated under one policy and validated under the next. It is not refused for that.
        let is_placed_by_either = pod.new.metadata.annotations.pools.is_some() || outcome.applied().next().is_some();
        if let Some(adjacent) = &policies.adjacent
            && outcome.denies()
            && pod.old.is_none()
            && is_placed_by_either
            && let Ok(other) = Box::pin(self.evaluate(adjacent, &question, defaults)).await
            && !other.denies()
        {
            outcome = other;
        }
        Ok(answer::judging(request, &outcome, None, &self.metrics))
    }

    async fn validate_other<'r>(&self, policy: &Policy, request: &'r Request, reviewed: &Reviewed) -> Answer<'r> {
        let controller =
            if let Reviewed::Workload(kind, _) = reviewed { kind.controller() } else { Controller::Nothing };
        let mut unreadable = None;
        let template = |workload| Workload::template(workload).map(|pod| Subject::Template(pod, &controller));
        let question = match reviewed {
            Reviewed::Workload(kind, workload) if let Some(subject) = template(&workload.new) => engine::Request {
                old: workload.old.as_deref().and_then(template),
                location: FieldPath::of(kind.pod_path()),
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
                ask_about(Question::Weigh, request, Subject::Tolerations(&[]))
            }
            Reviewed::Pod(_) | Reviewed::Workload(..) | Reviewed::NotOurs => {
                return Ok((Response::allowing(&request.uid), Ending::Allowed));
            }
        };
        let outcome = self.evaluate(policy, &question, AdmissionDefaults::default()).await?;
        Ok(answer::judging(request, &outcome, unreadable, &self.metrics))
    }

    async fn evaluate(
        &self,
        policy: &Policy,
        request: &engine::Request<'_>,
        defaults: AdmissionDefaults,
    ) -> Result<Outcome, Rejection> {
        Lookups::new(policy, self.cache.as_ref(), &self.fixed, defaults).evaluate(request).await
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
