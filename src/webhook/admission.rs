//! From the bytes of a review to the bytes of its answer.

use std::sync::Arc;

use arc_swap::ArcSwap;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::answer::Judgement;
use super::metrics::{Metrics, Outcome};
use super::refusals::Refusals;
use super::review::{Request, Response};
use crate::cluster::{self, Cache};
use crate::engine::rules::{missing_placement, pool_access};
use crate::engine::{self, Addition, Context, Injection, KnownNode, TaintAuthor};
use crate::field_path::FieldPath;
use crate::model::{Labels, Node, Pod, WorkloadKind};
use crate::policy::{Mode, Policy};
use crate::text::quoted;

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
    pub(super) metrics: Metrics,
    refusals: Refusals,
}

impl Admission {
    pub fn new(policy: Policy, cache: Option<Cache>) -> Self {
        let metrics = Metrics::new();
        metrics.set_policy(&policy);
        let policies = ArcSwap::from_pointee(Policies { current: Arc::new(policy), adjacent: None });
        Self { policies, cache, metrics, refusals: Refusals::default() }
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policies.load().current.clone()
    }

    /// The AdmissionReview that answers `body`.
    pub async fn review(&self, phase: Phase, body: &[u8]) -> Result<Vec<u8>, Rejection> {
        let answer = self.answer(phase, body).await;
        let outcome = match &answer {
            Ok((_, outcome)) => *outcome,
            Err(Rejection::NotAReview(_)) => Outcome::BadRequest,
            Err(error @ Rejection::Unavailable(_)) => {
                tracing::error!(%error, "review failed");
                Outcome::Error
            }
        };
        self.metrics.count_review(phase, outcome);
        answer.map(|(review, _)| review)
    }

    async fn answer(&self, phase: Phase, body: &[u8]) -> Result<(Vec<u8>, Outcome), Rejection> {
        let (mut request, unreadable) = Request::decode(body).map_err(Rejection::NotAReview)?;
        let policies = self.policies.load_full();
        let (object, old) = (request.object.take(), request.old_object.take().filter(|_| request.is_update()));
        if request.name.is_empty()
            && let Some(object) = &object
        {
            request.name = object.metadata.display_name().to_owned();
        }
        let workload = WorkloadKind::find(&request.kind.group, &request.kind.kind);
        let is_node = request.kind.group.is_empty() && request.kind.kind == "Node";
        let is_ours =
            request.is_write() && (is_node || (workload.is_some() && !policies.current.ignores(&request.namespace)));

        let (response, outcome) = match (phase, object, workload) {
            (Phase::Mutate, Some(mut pod), Some(kind)) if is_ours && kind.is_pod() => {
                self.mutate(&policies.current, &request, &mut pod, old.as_deref()).await?
            }
            (Phase::Validate, object, _) if is_ours => {
                let (judgement, mode) = match (object, workload) {
                    (None, _) => (
                        Judgement {
                            unreadable: Some(unreadable.unwrap_or_else(|| "the review has no object".into())),
                            ..Judgement::default()
                        },
                        policies.current.mode,
                    ),
                    (Some(node), None) => {
                        (judge_node(&policies.current, &request, &node, old.as_deref()), policies.current.mode)
                    }
                    (Some(object), Some(kind)) => {
                        self.judge_across_a_change(&policies, &request, kind, object, old).await?
                    }
                };
                judgement.answer(&request, mode, &self.metrics)
            }
            _ => (Response::allowing(&request.uid), Outcome::Allowed),
        };
        Ok((response.encode(), outcome))
    }

    async fn mutate<'r>(
        &self,
        policy: &Policy,
        request: &'r Request,
        pod: &mut Pod,
        old: Option<&Pod>,
    ) -> Result<(Response<'r>, Outcome), Rejection> {
        let additions = if request.is_update() {
            // In every mode: a pod that was injected under `enforce` must stay updatable under `audit`.
            old.map(|old| engine::restore(policy, pod, old)).unwrap_or_default()
        } else if policy.mode == Mode::Audit {
            Vec::new()
        } else {
            let labels = self.namespace_labels(policy, request).await;
            let mut context = Context::of_request(pod, &request.namespace, &request.user_info);
            context.namespace_labels = labels.as_ref().ok();
            let (injection, mut additions) = engine::inject_with_patch(policy, pod, &context);
            require_labels(&context, &labels)?;
            if !request.dry_run && engine::may_be_barred(policy, pod, &context) {
                additions.extend(Box::pin(self.park_a_retry(policy, pod, context)).await);
            }
            injection.pools.iter().for_each(|added| self.metrics.count_injection(&added.pool.name, Outcome::Patched));
            additions
        };
        let response = Response::allowing(&request.uid);
        if additions.is_empty() {
            return Ok((response, Outcome::Allowed));
        }
        let patch = BASE64_STANDARD.encode(engine::json_patch(&additions));
        Ok((Response { patch_type: Some("JSONPatch"), patch: Some(patch), ..response }, Outcome::Patched))
    }

    /// Parks a DaemonSet's pod that validation would refuse for its node, once the DaemonSet has been told why.
    async fn park_a_retry(&self, policy: &Policy, pod: &mut Pod, context: Context<'_>) -> Vec<Addition> {
        let node = self.pinned_node(policy, pod, &context).await;
        let mut context = context;
        context.node = known(&node);
        if !engine::is_barred(policy, pod, &context) || context.lacked_namespace_labels() {
            return Vec::new();
        }
        engine::park(pod, &context, |pod| self.refusals.is_first(pod))
    }

    /// A pod can be mutated under one policy and validated under the next. It is not refused for that.
    async fn judge_across_a_change(
        &self,
        policies: &Policies,
        request: &Request,
        kind: &WorkloadKind,
        object: Box<Pod>,
        old: Option<Box<Pod>>,
    ) -> Result<(Judgement, Mode), Rejection> {
        let second_try = policies
            .adjacent
            .as_ref()
            .filter(|_| kind.is_pod() && !request.is_update())
            .map(|policy| (policy, object.clone()));
        let judgement = self.judge(&policies.current, request, kind, object, old).await?;
        if let Some((adjacent, pod)) =
            second_try.filter(|_| judgement.denies() && policies.current.mode == Mode::Enforce)
            && (pod.metadata.annotations.pools.is_some() || judgement.verdict.has(&missing_placement::RULE))
            && let Ok(other) = Box::pin(self.judge(adjacent, request, kind, pod, None)).await
            && (adjacent.mode != Mode::Enforce || !other.denies())
        {
            return Ok((other, adjacent.mode));
        }
        Ok((judgement, policies.current.mode))
    }

    async fn judge(
        &self,
        policy: &Policy,
        request: &Request,
        kind: &WorkloadKind,
        object: Box<Pod>,
        old: Option<Box<Pod>>,
    ) -> Result<Judgement, Rejection> {
        let Some(mut pod) = kind.pod_of(object) else { return Ok(Judgement::default()) };
        let old = old.and_then(|old| kind.pod_of(old));
        let context_of = |pod: &Pod| {
            if kind.is_pod() {
                Context::of_request(pod, &request.namespace, &request.user_info)
            } else {
                Context::of_manifest(kind, &request.namespace)
            }
        };

        let labels = self.namespace_labels(policy, request).await;
        let mut context = context_of(&pod);
        let node = self.pinned_node(policy, &pod, &context).await;
        context.namespace_labels = labels.as_ref().ok();
        context.node = known(&node);

        let mut judgement = Judgement::default();
        let mut injection = Injection::default();
        if let Some(old) = old {
            let mut old_context = context_of(&old);
            old_context.namespace_labels = context.namespace_labels;
            let has_moved = old.spec.node_name != pod.spec.node_name;
            let old_node =
                if has_moved { Box::pin(self.pinned_node(policy, &old, &old_context)).await } else { Ok(None) };
            old_context.node = if has_moved { known(&old_node) } else { context.node };
            (injection, judgement.verdict) = engine::judge_update(policy, (&mut pod, &context), (*old, &old_context));
        } else if kind.is_pod() && policy.mode != Mode::Audit {
            judgement.verdict = engine::judge(policy, &pod, &context);
        } else {
            (injection, judgement.verdict) = engine::predict(policy, &mut pod, &context);
        }
        if policy.mode == Mode::Audit {
            judgement.would_inject =
                injection.pools.iter().map(|added| (added.pool.name.clone(), added.describe(&pod))).collect();
        }

        require_labels(&context, &labels)?;
        if let Err(error) = &node
            && judgement.verdict.has(&pool_access::RULE)
        {
            return Err(Rejection::Unavailable(error.to_string()));
        }
        judgement.verdict = judgement.verdict.within(&FieldPath::of(kind.pod_path));
        Ok(judgement)
    }

    fn pinned_node<'a>(
        &'a self,
        policy: &Policy,
        pod: &'a Pod,
        context: &Context<'_>,
    ) -> impl Future<Output = FoundNode> + use<'a> {
        let wanted = self.cache.as_ref().zip(engine::pinned_node(pod, context)).filter(|_| !policy.pools.is_empty());
        async move {
            let Some((cache, name)) = wanted else { return Ok(None) };
            cache.node(name).await
        }
    }

    /// The namespace's labels, or why they are not known. That matters only if a matcher asks for them.
    async fn namespace_labels(&self, policy: &Policy, request: &Request) -> Result<Labels, Option<String>> {
        let cache = self.cache.as_ref().filter(|_| policy.reads_namespace_labels).ok_or(None)?;
        cache.namespace_labels(&request.namespace).await.map_err(|error| Some(error.to_string()))?.ok_or(None)
    }
}

type FoundNode = Result<Option<Node>, cluster::Error>;

fn known(node: &FoundNode) -> KnownNode<'_> {
    node.as_ref().ok().and_then(Option::as_ref).map_or(KnownNode::Missing, KnownNode::Found)
}

fn require_labels(context: &Context<'_>, labels: &Result<Labels, Option<String>>) -> Result<(), Rejection> {
    match labels {
        Err(reason) if context.lacked_namespace_labels() => Err(Rejection::Unavailable(
            reason.clone().unwrap_or_else(|| format!("the namespace {} cannot be found", quoted(context.namespace))),
        )),
        _ => Ok(()),
    }
}

fn judge_node(policy: &Policy, request: &Request, node: &Pod, old: Option<&Pod>) -> Judgement {
    let is_person = request.is_update() && request.options.field_manager.starts_with("kubectl");
    let author = if is_person {
        TaintAuthor::Person(Some(&request.user_info))
    } else {
        TaintAuthor::Automation(&request.user_info)
    };
    let verdict = engine::judge_taints(policy, &node.spec.taints, old.map_or(&[], |old| &old.spec.taints), author);
    Judgement { verdict: verdict.within(&FieldPath::of(&["spec", "taints"])), ..Judgement::default() }
}
