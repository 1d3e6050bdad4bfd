//! Fills in the two webhook configurations, and keeps them current without fighting anyone.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use kube::Client;
use kube::api::DynamicObject;

use super::routes::App;
use crate::cluster::{Configuration, Endpoint, Followed, Registration, Seen, Stored};
use crate::policy::{Mode, Policy};

/// A ready replica is not behind its Service until the kubelet has probed it and kube-proxy has caught up.
const ROUTING_DELAY: Duration = Duration::from_secs(4);
/// What another replica wrote is left alone this long: it may know of a change that has yet to reach this one.
const DEFERENCE: Duration = Duration::from_secs(300);
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// The registration that follows from a policy.
pub fn registration_of<'a>(policy: &'a Policy, endpoint: &'a Endpoint) -> Registration<'a> {
    Registration {
        endpoint,
        ignored_namespaces: policy.ignored_namespaces().into_iter().collect(),
        fails_closed: policy.strictest_mode() == Mode::Enforce,
    }
}

pub(super) struct Registrar {
    endpoint: Endpoint,
    tended: [Tended; 2],
    ready_since: Option<Instant>,
}

struct Tended {
    configuration: Configuration,
    followed: Followed<DynamicObject>,
    /// The fingerprint that this replica last wrote, or found in place.
    settled: Option<String>,
    differs_since: Option<Instant>,
    retry_at: Instant,
    was_absent: bool,
}

impl Registrar {
    pub fn start(client: &Client, name: &str, endpoint: Endpoint) -> Self {
        let tend = |configuration: Configuration| Tended {
            configuration,
            followed: configuration.follow(client, name),
            settled: None,
            differs_since: None,
            retry_at: Instant::now(),
            was_absent: false,
        };
        Self { endpoint, tended: Configuration::BOTH.map(tend), ready_since: None }
    }

    /// Writes what needs writing. Returns whether no API server can be calling without trusting `ca_bundle`.
    pub async fn refresh(&mut self, app: &App, ca_bundle: &[String]) -> bool {
        self.ready_since = app.unready_reason().is_none().then(|| self.ready_since.unwrap_or_else(Instant::now));
        let delay = if matches!(self.endpoint, Endpoint::Service { .. }) { ROUTING_DELAY } else { Duration::ZERO };
        let mut may_write = self.ready_since.is_some_and(|since| since.elapsed() >= delay);
        let policy = app.admission.policy();
        let registration = registration_of(&policy, &self.endpoint);
        let (mut is_trusted, mut is_safe_to_call) = (true, app.identity.is_set());
        for tended in &mut self.tended {
            let state = tended.refresh(&registration, ca_bundle, may_write).await;
            app.admission.metrics.set_registered(tended.configuration.kind(), state == State::Registered);
            is_trusted &= matches!(state, State::Registered | State::Absent);
            is_safe_to_call &= state != State::Untrusted;
            // The validator waits for the mutator, or it would refuse the pods that the mutator has not seen.
            may_write &= is_trusted;
        }
        app.awaits_trust.fetch_and(!is_safe_to_call, Ordering::Relaxed);
        is_trusted
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Registered,
    /// Deleted, which is how an administrator switches the webhook off. It is never created again from here.
    Absent,
    Empty,
    /// Filled in without this replica's CA, or not read yet.
    Untrusted,
}

impl Tended {
    async fn refresh(&mut self, registration: &Registration<'_>, ca_bundle: &[String], may_write: bool) -> State {
        let kind = self.configuration.kind();
        let mut stored = match self.followed.latest() {
            Seen::NotYet => return State::Untrusted,
            Seen::Absent => {
                if !std::mem::replace(&mut self.was_absent, true) {
                    tracing::warn!(
                        kind,
                        "the webhook configuration does not exist, so it is not called; install or upgrade the chart to restore it"
                    );
                }
                return State::Absent;
            }
            Seen::Present(object) => Stored(object),
        };
        self.was_absent = false;

        let (fingerprint, mut trusted) = (registration.fingerprint(self.configuration), stored.ca_bundle());
        let is_ours = stored.fingerprint() == Some(&fingerprint);
        let lacks_ca = ca_bundle.iter().any(|ca| !trusted.contains(ca));
        let has_stale_ca = !ca_bundle.is_empty() && trusted.iter().any(|ca| !ca_bundle.contains(ca));
        self.differs_since = (!is_ours || has_stale_ca).then(|| self.differs_since.unwrap_or_else(Instant::now));
        let has_waited = self.differs_since.is_some_and(|since| since.elapsed() >= DEFERENCE);
        if is_ours {
            self.settled = Some(fingerprint.clone());
        }
        let needs_webhooks = may_write
            && (stored.is_empty() || (!is_ours && (has_waited || self.settled.as_ref() != Some(&fingerprint))));
        let state = match (stored.is_empty(), lacks_ca) {
            (true, _) => State::Empty,
            (false, true) => State::Untrusted,
            (false, false) => State::Registered,
        };
        // Adding a CA harms nobody, and must come before this replica is ready.
        if Instant::now() < self.retry_at {
            return state;
        }
        if !(needs_webhooks || state == State::Untrusted || (has_waited && may_write)) {
            if let Err(error) = self.followed.disown(stored.0).await {
                tracing::error!(%error, "registration failed");
                self.retry_at = Instant::now() + RETRY_DELAY;
            }
            return state;
        }

        if needs_webhooks {
            stored.set_webhooks(registration, self.configuration);
        }
        // Other replicas may still serve certificates of the CAs that are there.
        trusted.retain(|ca| !ca_bundle.contains(ca) && (ca_bundle.is_empty() || !has_waited));
        stored.set_ca_bundle(&[ca_bundle, &trusted].concat());
        match self.followed.replace(&stored.0).await {
            Ok(Some(written)) => {
                // A failure is reported when the next round tries again.
                let _ = self.followed.disown(written).await;
                tracing::info!(kind, "webhook configuration written");
                self.differs_since = None;
                if needs_webhooks {
                    self.settled = Some(fingerprint);
                }
            }
            Ok(None) => {}
            Err(error) => {
                tracing::error!(%error, "registration failed");
                self.retry_at = Instant::now() + RETRY_DELAY;
            }
        }
        state
    }
}
