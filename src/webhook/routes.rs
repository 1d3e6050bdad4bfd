//! The HTTP endpoints.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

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
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::body::{Admitted, BodyBudget, BodyError};
use super::metrics::{Ending, Metrics};
use super::{Admission, Phase, Rejection};
use crate::cluster::Cache;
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
    budget: BodyBudget,
    /// Large reviews are decided one at a time, beside the thread that serves the rest.
    side_thread: Arc<Semaphore>,
}

impl App {
    pub fn new(admission: Admission) -> Self {
        Self {
            admission,
            identity: Arc::default(),
            stopping: CancellationToken::new(),
            awaits_policy: false.into(),
            awaits_trust: false.into(),
            budget: BodyBudget::new(),
            side_thread: Arc::new(Semaphore::new(1)),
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
        let phase = match request.uri().path() {
            "/mutate" => Phase::Mutate,
            "/validate" => Phase::Validate,
            _ => return (StatusCode::NOT_FOUND, USAGE).into_response(),
        };
        if request.method() != Method::POST {
            return (StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "POST")], USAGE).into_response();
        }
        review(app, phase, request.into_body()).await
    }
}

async fn review(app: Arc<App>, phase: Phase, body: Incoming) -> Response {
    let started = Instant::now();
    let unanswered = Unanswered { metrics: &app.admission.metrics, phase };
    let response = match app.budget.read(body).await {
        Ok(_) if app.awaits_policy.load(Ordering::Relaxed) => {
            app.admission.metrics.count_review(phase, Ending::Error);
            respond(Err(Rejection::Unavailable("this replica does not know its mode yet".into())))
        }
        Ok(body) if body.is_large() => respond(review_aside(app.clone(), phase, body).await),
        Ok(body) => respond(app.admission.review(phase, &body.bytes).await),
        Err(error) => {
            let outcome = match error {
                BodyError::Busy => Ending::Shed,
                BodyError::Broken(_) => Ending::Abandoned,
                BodyError::TooLarge | BodyError::TooSlow => Ending::BadRequest,
            };
            app.admission.metrics.count_review(phase, outcome);
            refuse_body(&error)
        }
    };
    std::mem::forget(unanswered);
    app.admission.metrics.observe(phase, started.elapsed());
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
async fn review_aside(app: Arc<App>, phase: Phase, body: Admitted) -> Result<Vec<u8>, Rejection> {
    let turn = app.side_thread.clone().acquire_owned().await;
    let runtime = tokio::runtime::Handle::current();
    let decide = move || {
        let answer = runtime.block_on(app.admission.review(phase, &body.bytes));
        drop((body, turn));
        answer
    };
    tokio::task::spawn_blocking(decide).await.unwrap_or_else(|failure| Err(Rejection::Unavailable(failure.to_string())))
}

fn respond(answer: Result<Vec<u8>, Rejection>) -> Response {
    match answer {
        Ok(review) => {
            let mut response = Response::new(Body::from(review));
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            response
        }
        Err(rejection @ Rejection::NotAReview(_)) => failure(StatusCode::BAD_REQUEST, &rejection),
        Err(rejection @ Rejection::Unavailable(_)) => failure(StatusCode::INTERNAL_SERVER_ERROR, &rejection),
    }
}

fn refuse_body(error: &BodyError) -> Response {
    match error {
        BodyError::TooLarge => failure(StatusCode::PAYLOAD_TOO_LARGE, error),
        BodyError::TooSlow => failure(StatusCode::REQUEST_TIMEOUT, error),
        BodyError::Broken(_) => failure(StatusCode::BAD_REQUEST, error),
        // The API server retries only when it is told when.
        BodyError::Busy => ([(RETRY_AFTER, "1")], failure(StatusCode::TOO_MANY_REQUESTS, error)).into_response(),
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
    metrics.cache_current.set(i64::from(cache.as_ref().is_none_or(Cache::is_current)));
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics.encode()).into_response()
}
