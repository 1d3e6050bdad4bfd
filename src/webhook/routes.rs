//! The HTTP endpoints.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use arc_swap::ArcSwapOption;
use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::{ALLOW, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Method, StatusCode};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use super::admission::Policies;
use super::body::{Admitted, BodyBudget, BodyError};
use super::metrics::{Ending, GuardState, Metrics};
use super::registrar::Plan;
use super::{Admission, Phase, Rejection};
use crate::cluster::{Cache, GuardId, Route};
use crate::guard::GuardSetting;
use crate::text::printable;
use crate::tls::CurrentIdentity;

/// What every request and background task shares.
pub(super) struct App {
    pub admission: Admission,
    pub identity: Arc<CurrentIdentity>,
    /// Cancelled by SIGTERM, some time before serving ends.
    pub stopping: CancellationToken,
    /// Set until the ConfigMap has told the mode.
    pub awaits_policy: AtomicBool,
    /// Set until no registration would have the API server call this replica without trusting it.
    pub awaits_trust: AtomicBool,
    /// The newest policy, which the registrar hears of before reviews do.
    pub plan: watch::Sender<Arc<Plan>>,
    /// The guard that the API server last named. Only a replica with no registrar reports from this.
    named_guard: ArcSwapOption<GuardId>,
    pub has_registrar: bool,
    pub guard_setting: GuardSetting,
    budget: BodyBudget,
    /// Large reviews are decided one at a time, beside the thread that serves the rest.
    side_thread: Arc<Semaphore>,
}

impl App {
    pub fn new(admission: Admission, has_registrar: bool, guard_setting: GuardSetting) -> Self {
        let plan = Plan::new(admission.policy());
        admission.policies.store(Arc::new(Policies {
            current: plan.policy.clone(),
            adjacent: None,
            guard: plan.guard_id(),
        }));
        Self {
            admission,
            plan: watch::Sender::new(Arc::new(plan)),
            named_guard: ArcSwapOption::empty(),
            has_registrar,
            guard_setting,
            identity: Arc::default(),
            stopping: CancellationToken::new(),
            awaits_policy: false.into(),
            awaits_trust: false.into(),
            budget: BodyBudget::new(),
            side_thread: Arc::new(Semaphore::new(1)),
        }
    }

    fn note_guard(&self, installed: &GuardId) {
        if self.named_guard.load().as_deref() != Some(installed) {
            self.named_guard.store(Some(Arc::new(installed.clone())));
        }
    }

    /// What the reviews so far have shown of a guard that someone else applies.
    fn guard_state_by_route(&self) -> GuardState {
        let plan = self.plan.borrow();
        match (self.named_guard.load().as_deref(), &plan.guard) {
            (Some(named), _) if plan.guard_id().as_ref() == Some(named) => GuardState::Current,
            (Some(_), Some(_)) => GuardState::Stale,
            (_, None) => GuardState::Off,
            (None, _) if self.guard_setting == GuardSetting::Off => GuardState::Off,
            (None, Some(Err(_))) => GuardState::TooLarge,
            (None, Some(Ok(_))) => GuardState::Missing,
        }
    }

    /// Why this replica should get no traffic.
    pub fn unready_reason(&self) -> Option<&'static str> {
        if self.stopping.is_cancelled() {
            Some("shutting down")
        } else if !self.identity.is_set() {
            Some("waiting for a certificate")
        } else if self.awaits_policy.load(Ordering::Relaxed) {
            Some("waiting for the policy's ConfigMap to tell the mode")
        } else if self.awaits_trust.load(Ordering::Relaxed) {
            Some("adding the CA to the webhook configurations")
        } else {
            self.admission.cache.as_ref().filter(|cache| !cache.has_synced()).map(|_| "reading namespaces and nodes")
        }
    }
}

/// What a listener serves.
#[derive(Clone)]
pub(super) enum Routes {
    /// Two paths, matched by hand: a `Router` would add a tenth to the cost of a review.
    Webhook(Arc<App>),
    Admin(TowerToHyperService<Router>),
}

impl Routes {
    pub fn admin(app: Arc<App>) -> Self {
        let router = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics));
        Self::Admin(TowerToHyperService::new(router.with_state(app)))
    }

    pub async fn respond(self, request: http::Request<Incoming>) -> Response {
        const USAGE: &str = "POST an AdmissionReview to /mutate or /validate\n";
        let app = match self {
            Self::Webhook(app) => app,
            Self::Admin(router) => return Box::pin(router.call(request)).await.into_response(),
        };
        let (phase, route) = match request.uri().path() {
            "/validate" => (Phase::Validate, Route::Direct),
            path => match Route::parse(path) {
                Some(route) => (Phase::Mutate, route),
                None => return (StatusCode::NOT_FOUND, USAGE).into_response(),
            },
        };
        if request.method() != Method::POST {
            return (StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "POST")], USAGE).into_response();
        }
        review(app, phase, route, request.into_body()).await
    }
}

async fn review(app: Arc<App>, phase: Phase, route: Route, body: Incoming) -> Response {
    let (started, metrics) = (Instant::now(), &app.admission.metrics);
    let unanswered = Unanswered { metrics, phase };
    if let Route::Guarded(installed) = &route {
        app.note_guard(installed);
    }
    let (response, ending) = match app.budget.read(body).await {
        Ok(_) if app.awaits_policy.load(Ordering::Relaxed) => {
            respond(Err(Rejection::Unavailable("this replica does not know its mode yet".into())))
        }
        Ok(body) if body.is_large() => respond(review_aside(app.clone(), phase, route, body).await),
        Ok(body) => respond(app.admission.answer(phase, &route, &body.bytes).await),
        Err(error) => refuse_body(&error),
    };
    std::mem::forget(unanswered);
    metrics.count_review(phase, ending);
    metrics.observe(phase, started.elapsed());
    response
}

/// Counts a review whose caller hung up, which hyper signals by dropping the future that answers it.
struct Unanswered<'a> {
    metrics: &'a Metrics,
    phase: Phase,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.metrics.count_review(self.phase, Ending::Abandoned);
    }
}

/// Decides a large review on another thread. One that is abandoned while it waits for its turn is never started.
/// One that has started cannot be stopped, so it keeps the turn and its share of the memory until it ends.
async fn review_aside(
    app: Arc<App>,
    phase: Phase,
    route: Route,
    body: Admitted,
) -> Result<(Vec<u8>, Ending), Rejection> {
    let turn = app.side_thread.clone().acquire_owned().await;
    let runtime = tokio::runtime::Handle::current();
    let decide = move || {
        let answer = runtime.block_on(app.admission.answer(phase, &route, &body.bytes));
        drop((body, turn));
        answer
    };
    tokio::task::spawn_blocking(decide).await.unwrap_or_else(|failure| Err(Rejection::Unavailable(failure.to_string())))
}

fn respond(answer: Result<(Vec<u8>, Ending), Rejection>) -> (Response, Ending) {
    match answer {
        Ok((review, ending)) => {
            let mut response = Response::new(Body::from(review));
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            (response, ending)
        }
        Err(rejection @ Rejection::NotAReview(_)) => (failure(StatusCode::BAD_REQUEST, &rejection), Ending::BadRequest),
        Err(error @ Rejection::Unavailable(_)) => {
            tracing::error!(%error, "review failed");
            (failure(StatusCode::INTERNAL_SERVER_ERROR, &error), Ending::Error)
        }
    }
}

fn refuse_body(error: &BodyError) -> (Response, Ending) {
    match error {
        BodyError::TooLarge => (failure(StatusCode::PAYLOAD_TOO_LARGE, error), Ending::BadRequest),
        BodyError::TooSlow => (failure(StatusCode::REQUEST_TIMEOUT, error), Ending::BadRequest),
        BodyError::Broken(_) => (failure(StatusCode::BAD_REQUEST, error), Ending::Abandoned),
        // The API server retries only when it is told when.
        BodyError::Busy => {
            (([(RETRY_AFTER, "1")], failure(StatusCode::TOO_MANY_REQUESTS, error)).into_response(), Ending::Shed)
        }
    }
}

fn failure(status: StatusCode, reason: &dyn std::error::Error) -> Response {
    (status, format!("{}\n", printable(&reason.to_string()))).into_response()
}

async fn readiness(State(app): State<Arc<App>>) -> Response {
    match app.unready_reason() {
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")).into_response(),
        None => "ok\n".into_response(),
    }
}

async fn metrics(State(app): State<Arc<App>>) -> Response {
    let Admission { metrics, cache, .. } = &app.admission;
    if !app.has_registrar {
        metrics.set_guard(app.guard_state_by_route());
    }
    metrics.cache_current.set(i64::from(cache.as_ref().is_none_or(Cache::is_current)));
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics.encode()).into_response()
}
