//! The HTTP endpoints.

use std::sync::Arc;
use std::sync::atomic::Ordering;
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

use super::app::App;
use super::body::{Admitted, BodyError};
use super::metrics::{Ending, Metrics};
use super::{Admission, Phase, Rejection};
use crate::cluster::{Cache, Route};
use crate::text::printable;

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
