//! Prometheus metrics. Every label's values come from this program or the policy, never from a request.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Phase;
use crate::engine::Finding;
use crate::policy::Policy;

type Labels<const N: usize, V = &'static str> = [(&'static str, V); N];

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Allowed,
    Patched,
    Warned,
    WouldInject,
    WouldDeny,
    Denied,
    BadRequest,
    Shed,
    Abandoned,
    Error,
}

impl Ending {
    const ALL: [Self; 10] = [
        Self::Allowed,
        Self::Patched,
        Self::Warned,
        Self::WouldInject,
        Self::WouldDeny,
        Self::Denied,
        Self::BadRequest,
        Self::Shed,
        Self::Abandoned,
        Self::Error,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Patched => "patched",
            Self::Warned => "warned",
            Self::WouldInject => "would_inject",
            Self::WouldDeny => "would_deny",
            Self::Denied => "denied",
            Self::BadRequest => "bad_request",
            Self::Shed => "shed",
            Self::Abandoned => "abandoned",
            Self::Error => "error",
        }
    }
}

/// What would happen in an outage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum GuardState {
    /// In force, and compiled from this replica's policy.
    Current,
    /// In force, and compiled from another.
    Stale,
    Missing,
    /// The policy does not fit into an admission policy.
    TooLarge,
    /// The API server would not store or run it.
    Refused,
    /// None is wanted.
    Off,
}

impl GuardState {
    const ALL: [(Self, &str); 6] = [
        (Self::Current, "current"),
        (Self::Stale, "stale"),
        (Self::Missing, "missing"),
        (Self::TooLarge, "too_large"),
        (Self::Refused, "refused"),
        (Self::Off, "off"),
    ];
}

/// What can be reloaded.
#[derive(Clone, Copy)]
pub(super) enum Reloadable {
    Policy,
    Certificate,
}

impl Reloadable {
    fn labels(self) -> Labels<1> {
        [("source", if matches!(self, Self::Policy) { "policy" } else { "certificate" })]
    }
}

pub(super) struct Metrics {
    registry: Registry,
    /// By phase, then outcome. Resolved once: these are touched by every review.
    reviews: [[Counter; Ending::ALL.len()]; 2],
    durations: [Histogram; 2],
    findings: Family<Labels<2>, Counter>,
    injections: Family<Labels<2, String>, Counter>,
    policy: Family<Labels<2, String>, Gauge>,
    reload_failures: Family<Labels<1>, Counter>,
    reload_failing: Family<Labels<1>, Gauge>,
    registered: Family<Labels<1>, Gauge>,
    guard: Family<Labels<1>, Gauge>,
    pub certificate_expiry: Gauge,
    pub cache_current: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            registry: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("taintgate");
        let into = &mut registry;
        let reviews: Family<Labels<2>, Counter> = add(into, "reviews", "Admission requests", Family::default());
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.000_025, 3.0, 12));
        let durations: Family<Labels<1>, Histogram> = add(
            into,
            "review_duration_seconds",
            "Time from a request's headers to its answer",
            Family::new_with_constructor(histogram),
        );
        let phases = ["mutate", "validate"];
        let metrics = Self {
            reviews: phases.map(|phase| {
                Ending::ALL
                    .map(|outcome| reviews.get_or_create_owned(&[("phase", phase), ("outcome", outcome.as_str())]))
            }),
            durations: phases.map(|phase| durations.get_or_create_owned(&[("phase", phase)])),
            findings: add(into, "findings", "Findings of the validating webhook", Family::default()),
            injections: add(
                into,
                "injections",
                "Pods that a pool was, or in audit mode would have been, injected into",
                Family::default(),
            ),
            policy: add(into, "policy_info", "The policy in force", Family::default()),
            reload_failures: add(into, "reload_failures", "Changes that could not be loaded", Family::default()),
            reload_failing: add(
                into,
                "reload_failing",
                "1 while the last change could not be loaded and the one before it is in force",
                Family::default(),
            ),
            registered: add(
                into,
                "registered",
                "1 while the webhook configuration is filled in and trusts this replica",
                Family::default(),
            ),
            guard: add(into, "guard", "1 for the state that the guard is in", Family::default()),
            certificate_expiry: add(
                into,
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires",
                Gauge::default(),
            ),
            cache_current: add(
                into,
                "cache_current",
                "0 while the watch of namespaces or nodes is down",
                Gauge::default(),
            ),
            registry,
        };
        for source in [Reloadable::Policy, Reloadable::Certificate] {
            metrics.record_reload(source, true);
        }
        metrics.set_guard(GuardState::Missing);
        metrics
    }

    pub fn count_review(&self, phase: Phase, outcome: Ending) {
        self.reviews[phase as usize][outcome as usize].inc();
    }

    pub fn observe(&self, phase: Phase, duration: Duration) {
        self.durations[phase as usize].observe(duration.as_secs_f64());
    }

    pub fn count_finding(&self, finding: &Finding) {
        self.findings.get_or_create(&[("rule", finding.rule.id()), ("severity", finding.severity.as_str())]).inc();
    }

    pub fn count_injection(&self, pool: &str, outcome: Ending) {
        self.injections.get_or_create(&[("pool", pool.to_owned()), ("outcome", outcome.as_str().to_owned())]).inc();
    }

    pub fn set_policy(&self, policy: &Policy) {
        self.policy.clear();
        self.policy.get_or_create(&[("hash", policy.hash.clone()), ("mode", policy.mode.as_str().to_owned())]).set(1);
    }

    pub fn record_reload(&self, source: Reloadable, has_succeeded: bool) {
        self.reload_failures.get_or_create(&source.labels()).inc_by(u64::from(!has_succeeded));
        self.reload_failing.get_or_create(&source.labels()).set(i64::from(!has_succeeded));
    }

    pub fn set_registered(&self, kind: &'static str, is_registered: bool) {
        self.registered.get_or_create(&[("configuration", kind)]).set(i64::from(is_registered));
    }

    pub fn set_guard(&self, state: GuardState) {
        for (other, name) in GuardState::ALL {
            self.guard.get_or_create(&[("state", name)]).set(i64::from(other == state));
        }
    }

    /// The classic text format, which every scraper and `promtool` read.
    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode_registry(&mut text, &self.registry);
        // The library writes OpenMetrics, which differs only in leaving `_total` out of a counter's header.
        let counters = text.lines().filter_map(|line| line.strip_circumfix("# TYPE ", " counter"));
        counters.fold(text.clone(), |text, name| text.replace(&format!(" {name} "), &format!(" {name}_total ")))
    }
}
