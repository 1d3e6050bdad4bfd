//! What every request and background task shares.

use super::Admission;
use super::admission::Policies;
use super::body::BodyBudget;
use super::metrics::GuardState;
use super::registrar::Plan;
use crate::cluster::GuardId;
use crate::guard::GuardSetting;
use crate::tls::CurrentIdentity;
use arc_swap::ArcSwapOption;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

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
    pub budget: BodyBudget,
    /// Large reviews are decided one at a time, beside the thread that serves the rest.
    pub side_thread: Arc<Semaphore>,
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

    pub fn note_guard(&self, installed: &GuardId) {
        if self.named_guard.load().as_deref() != Some(installed) {
            self.named_guard.store(Some(Arc::new(installed.clone())));
        }
    }

    /// What the reviews so far have shown of a guard that someone else applies.
    pub fn guard_state_by_route(&self) -> GuardState {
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
