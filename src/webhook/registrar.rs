//! Brings the two webhook configurations and the guard in line with the policy, a safe step at a time.
//!
//! Each round reads the cluster and takes the next step, so any replica can carry on where another stopped. A step is
//! given [`SETTLING_TIME`] to reach every API server before the next is taken.
//!
//! | to | steps |
//! |---|---|
//! | add the guard | write it, and see it work; have the mutator label pods; put it in force; narrow the validator |
//! | change it | have the mutator label every pod; write it, and see it work; name it in the mutator's route |
//! | remove it | widen the validator; stand it down; delete it |

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use kube::Client;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::app::App;
use super::configuration::{ConfigurationKeeper, Position, Trust};
use super::guard_objects::{GuardObjects, GuardProgress, InstallError};
use super::metrics::GuardState;
use crate::cluster::{ADMISSION_GROUP, Configuration, Endpoint, GuardId, Registration, Route, Seen, Stage, Stored};
use crate::guard::{Guard, GuardSetting, Unfit};
use crate::policy::{Mode, Policy};

/// A ready replica is not behind its Service until the kubelet has probed it and kube-proxy has caught up.
const ROUTING_DELAY: Duration = Duration::from_secs(4);
/// An API server looks for new admission policies once a second.
const SETTLING_TIME: Duration = Duration::from_millis(1500);
const GUARD_RETRY_DELAY: Duration = Duration::from_secs(60);

/// A policy with its guard, which is `None` if it enforces nowhere.
pub(super) struct Plan {
    pub policy: Arc<Policy>,
    pub guard: Option<Result<Guard, Unfit>>,
}

impl Plan {
    pub fn new(policy: Arc<Policy>) -> Self {
        let guard = (policy.strictest_mode() == Mode::Enforce).then(|| Guard::compile(&policy));
        Self { policy, guard }
    }

    pub fn guard_id(&self) -> Option<GuardId> {
        Some(self.guard.as_ref()?.as_ref().ok()?.id.clone())
    }
}

/// The registration that follows from a policy, with no guard.
pub fn registration_of<'a>(policy: &'a Policy, endpoint: &'a Endpoint) -> Registration<'a> {
    Registration {
        endpoint,
        ignored_namespaces: policy.ignored_namespaces().into_iter().collect(),
        fails_closed: policy.strictest_mode() == Mode::Enforce,
        guard: String::new(),
        stage: Stage::Direct,
        route: Route::Direct,
    }
}

pub(super) struct Registrar {
    client: Client,
    name: String,
    endpoint: Endpoint,
    setting: GuardSetting,
    /// The newest policy. It arrives here a moment before this replica starts to inject by it.
    plan: watch::Receiver<Arc<Plan>>,
    mutator: ConfigurationKeeper,
    validator: ConfigurationKeeper,
    objects: Option<GuardObjects>,
    /// The guard's objects, with all that they were made from.
    wanted: Option<(Value, Arc<Vec<Value>>)>,
    /// The fingerprint of a guard that could not be installed, and when.
    failure: Option<(String, Instant)>,
    /// The hash of the last policy that was reported as too large for a guard.
    unfit_policy: String,
    remove_after: Instant,
    ready_since: Option<Instant>,
}

impl Registrar {
    pub fn start(client: &Client, name: &str, endpoint: Endpoint, app: &App) -> Self {
        Self {
            client: client.clone(),
            name: name.to_owned(),
            endpoint,
            setting: app.guard_setting,
            plan: app.plan.subscribe(),
            mutator: ConfigurationKeeper::start(Configuration::Mutating, client, name),
            validator: ConfigurationKeeper::start(Configuration::Validating, client, name),
            objects: None,
            wanted: None,
            failure: None,
            remove_after: Instant::now(),
            unfit_policy: String::new(),
            ready_since: None,
        }
    }

    /// Returns when there is news that should not wait for the next round.
    pub async fn changed(&mut self) {
        tokio::select! {
            () = self.mutator.followed.changed() => {}
            () = self.validator.followed.changed() => {}
            Ok(()) = self.plan.changed() => {}
        }
    }

    /// Takes the next step. Returns whether no API server can be calling without trusting `ca_bundle`.
    pub async fn refresh(&mut self, app: &App, ca_bundle: &[String]) -> bool {
        let may_write = self.is_reachable(app);
        let (plan, endpoint) = (self.plan.borrow_and_update().clone(), self.endpoint.clone());
        let (mutating, validating) = (self.mutator.read(), self.validator.read());
        let mut direct = registration_of(&plan.policy, &endpoint);
        let compiled = if self.setting == GuardSetting::Off { None } else { plan.guard.as_ref() };
        match compiled {
            Some(Ok(guard)) => direct.guard = guard.goal(self.setting),
            Some(Err(error)) if self.unfit_policy != plan.policy.hash => {
                tracing::error!(%error, "there is no guard, so pods are refused while no replica answers");
                self.unfit_policy.clone_from(&plan.policy.hash);
            }
            _ => {}
        }

        let mut guard = None;
        if let (true, Some(Ok(compiled)), Seen::Present(mutating), Seen::Present(validating)) =
            (may_write, compiled, &mutating, &validating)
        {
            guard = self.install(compiled, &direct, [mutating, validating]).await.map(|state| (&compiled.id, state));
        }
        let (stage, route) = self.next_for_mutator(guard);
        let validator_stage = self.next_for_validator(guard.is_some());
        if may_write {
            app.admission.metrics.set_guard(self.state(compiled, guard));
            let is_ours = matches!(&mutating, Seen::Present(stored) if is_heading_for(stored, &direct));
            if guard.is_none() && stage == Stage::Direct && (is_ours || matches!(mutating, Seen::Absent)) {
                self.remove().await;
            }
        }

        let mutator = Registration { stage, route, ..direct.clone() };
        let mutator_trust = self.mutator.keep(mutating, &mutator, ca_bundle, may_write).await;
        // The validator waits for the mutator, or it would refuse the pods that the mutator has not seen.
        let may_follow = match mutator_trust {
            Trust::Absent => true,
            Trust::Registered => {
                validator_stage.has_guard()
                    || self.validator.position().is_some()
                    || self.mutator.has_stood_for(SETTLING_TIME / 3)
            }
            Trust::Empty | Trust::Untrusted => false,
        };
        let validator = Registration { stage: validator_stage, ..direct };
        let validator_trust = self.validator.keep(validating, &validator, ca_bundle, may_write && may_follow).await;

        let trusts = [mutator_trust, validator_trust];
        for (configuration, trust) in Configuration::BOTH.into_iter().zip(trusts) {
            app.admission.metrics.set_registered(configuration.kind(), trust == Trust::Registered);
        }
        if app.identity.is_set() && !trusts.contains(&Trust::Untrusted) {
            app.awaits_trust.store(false, Ordering::Relaxed);
        }
        trusts.iter().all(|trust| matches!(trust, Trust::Registered | Trust::Absent))
    }

    fn is_reachable(&mut self, app: &App) -> bool {
        if app.unready_reason().is_some() {
            self.ready_since = None;
            return false;
        }
        let delay = if matches!(self.endpoint, Endpoint::Service { .. }) { ROUTING_DELAY } else { Duration::ZERO };
        self.ready_since.get_or_insert_with(Instant::now).elapsed() >= delay
    }

    fn next_for_mutator(&self, guard: Option<(&GuardId, GuardProgress)>) -> (Stage, Route) {
        let direct = (Stage::Direct, Route::Direct);
        let Some(Position { stage, route, has_old_replica }) = self.mutator.position().cloned() else {
            return match guard {
                Some((id, GuardProgress::Working)) => (Stage::Refilled, Route::Guarded(id.clone())),
                Some((_, GuardProgress::Stale | GuardProgress::Stored)) => {
                    (Stage::Refilled, Route::Guarded(GuardId::unknown()))
                }
                Some((_, GuardProgress::Unknown | GuardProgress::Nothing)) | None => direct,
            };
        };
        if stage == Stage::Handover {
            let is_over = !has_old_replica && self.mutator.has_stood_for(2 * SETTLING_TIME);
            return if is_over { direct } else { (Stage::Handover, Route::Direct) };
        }
        let has_settled = self.mutator.has_stood_for(SETTLING_TIME);
        let Some((id, installed)) = guard else {
            let is_relied_on = self
                .validator
                .position()
                .is_some_and(|validator| validator.stage.has_guard() || !self.validator.has_stood_for(SETTLING_TIME));
            return if stage.has_guard() && is_relied_on { (stage, route) } else { direct };
        };
        let ours = Route::Guarded(id.clone());
        let is_vouched_for = installed == GuardProgress::Working
            || (route == ours && matches!(installed, GuardProgress::Stored | GuardProgress::Unknown));
        match stage {
            Stage::Refilled if !has_settled => (stage, route),
            Stage::Guarded | Stage::Refilled if is_vouched_for => (Stage::Guarded, ours),
            Stage::Guarded | Stage::Refilled => match route {
                Route::Guarded(old) => (Stage::Guarded, Route::Guarded(old.changing_to(id))),
                Route::Direct => (Stage::Guarded, Route::Guarded(GuardId::unknown())),
            },
            Stage::Labelling if is_vouched_for && route == ours && has_settled => (Stage::Guarded, ours),
            _ if is_vouched_for => (Stage::Labelling, ours),
            _ => direct,
        }
    }

    fn next_for_validator(&self, wants_guard: bool) -> Stage {
        let is_in_force = self.mutator.position().is_some_and(|mutator| mutator.stage.has_guard());
        if !wants_guard || !is_in_force {
            return Stage::Direct;
        }
        match self.validator.position().map(|validator| validator.stage) {
            None => Stage::Refilled,
            Some(Stage::Refilled) if !self.validator.has_stood_for(SETTLING_TIME) => Stage::Refilled,
            Some(Stage::Refilled | Stage::Guarded) => Stage::Guarded,
            Some(_) if self.mutator.has_stood_for(SETTLING_TIME) => Stage::Guarded,
            Some(_) => Stage::Direct,
        }
    }

    /// How far the guard's objects are. `None` while they cannot be installed.
    async fn install(
        &mut self,
        guard: &Guard,
        direct: &Registration<'_>,
        stored: [&Stored; 2],
    ) -> Option<GuardProgress> {
        let is_waiting =
            |(failed, at): &(String, Instant)| *failed == guard.id.whole && at.elapsed() < GUARD_RETRY_DELAY;
        if self.failure.as_ref().is_some_and(is_waiting) {
            return None;
        }
        match self.try_to_install(guard, direct, stored).await {
            Ok(installed) => {
                if installed == GuardProgress::Working {
                    self.failure = None;
                }
                Some(installed)
            }
            // An API server that is away or busy says nothing about the guard.
            Err(InstallError::Cluster(error)) if error.may_pass() => {
                tracing::warn!(%error, "the guard is not installed yet");
                Some(GuardProgress::Unknown)
            }
            Err(error) => {
                tracing::error!(%error, "the guard cannot be installed, so pods are refused while no replica answers");
                self.failure = Some((guard.id.whole.clone(), Instant::now()));
                None
            }
        }
    }

    async fn try_to_install(
        &mut self,
        guard: &Guard,
        direct: &Registration<'_>,
        [mutating, validating]: [&Stored; 2],
    ) -> Result<GuardProgress, InstallError> {
        self.watch_objects().await?;
        let wanted = self.wanted_objects(guard, direct, [mutating, validating]);
        let Some(objects) = &mut self.objects else { return Ok(GuardProgress::Unknown) };
        let installed =
            objects.check(&wanted, &guard.id.whole, (&self.mutator.followed, mutating), SETTLING_TIME).await?;
        // No unlabelled pod may meet a guard other than the one that its route named.
        let is_safe_to_write = self.mutator.position().is_some_and(|Position { stage, route, .. }| match route {
            Route::Guarded(id) => *id == id.changing_to(&guard.id) && self.mutator.has_stood_for(SETTLING_TIME),
            Route::Direct => *stage == Stage::Direct,
        });
        if matches!(installed, GuardProgress::Nothing | GuardProgress::Stale)
            && is_safe_to_write
            && is_heading_for(mutating, direct)
        {
            objects.write(&wanted).await?;
        }
        Ok(installed)
    }

    async fn watch_objects(&mut self) -> Result<(), InstallError> {
        if self.objects.is_none() {
            let objects = self.objects.insert(GuardObjects::start(&self.client, &self.name).await?);
            if self.setting == GuardSetting::Inject && objects.injection_api.is_none() {
                tracing::warn!(
                    "this API server has no MutatingAdmissionPolicy, so nothing is injected while no replica answers"
                );
            }
        }
        Ok(())
    }

    /// The guard leaves alone whatever others have taken out of either webhook's sight, and dies with the validator.
    fn wanted_objects(&mut self, guard: &Guard, direct: &Registration<'_>, stored: [&Stored; 2]) -> Arc<Vec<Value>> {
        let mut selectors = json!({"namespaceSelector": direct.namespace_selector()});
        for configuration in stored {
            configuration.added_selectors().add_to(&mut selectors);
        }
        let owner = json!({
            "apiVersion": format!("{ADMISSION_GROUP}/v1"),
            "kind": Configuration::Validating.kind(),
            "name": self.name,
            "uid": stored[1].0.metadata.uid,
        });
        let inputs = json!([guard.id.whole, selectors, owner]);
        // An emptied configuration has lost the selectors only for a moment.
        let is_emptied = stored.iter().any(|configuration| configuration.is_empty());
        if let Some((known, objects)) = &self.wanted
            && (*known == inputs || (is_emptied && known[0] == inputs[0] && known[2] == inputs[2]))
        {
            return objects.clone();
        }
        let available = self.objects.as_ref().and_then(|objects| objects.injection_api);
        let injection = if self.setting == GuardSetting::Inject { available } else { None };
        let mut objects = guard.objects(&self.name, &selectors, injection);
        for object in &mut objects {
            object["metadata"]["ownerReferences"] = json!([owner]);
        }
        self.wanted.insert((inputs, Arc::new(objects))).1.clone()
    }

    /// Deletes a guard that has stood down. One that stays only costs the API server time.
    async fn remove(&mut self) {
        let is_in_use = self.mutator.position().is_some_and(|mutator| mutator.stage != Stage::Direct);
        if is_in_use || Instant::now() < self.remove_after || self.watch_objects().await.is_err() {
            return;
        }
        if let Some(objects) = &self.objects
            && let Err(error) = objects.write(&[]).await
        {
            tracing::warn!(%error, "the guard could not be removed");
            self.remove_after = Instant::now() + GUARD_RETRY_DELAY;
        }
    }

    fn state(&self, compiled: Option<&Result<Guard, Unfit>>, guard: Option<(&GuardId, GuardProgress)>) -> GuardState {
        let is_in_force = |keeper: &ConfigurationKeeper| keeper.position().is_some_and(|at| at.stage.has_guard());
        let is_named = |id: &GuardId| self.mutator.position().is_some_and(|at| at.route == Route::Guarded(id.clone()));
        match (compiled, guard) {
            (None, _) => GuardState::Off,
            (Some(Err(_)), _) => GuardState::TooLarge,
            (_, None) if self.failure.is_some() => GuardState::Refused,
            (_, None | Some((_, GuardProgress::Nothing))) => GuardState::Missing,
            _ if !is_in_force(&self.mutator) || !is_in_force(&self.validator) => GuardState::Missing,
            (_, Some((id, GuardProgress::Working))) if is_named(id) => GuardState::Current,
            _ => GuardState::Stale,
        }
    }
}

/// Whether the mutator was last written by a replica with this one's policy and settings.
fn is_heading_for(mutating: &Stored, registration: &Registration<'_>) -> bool {
    mutating.stamp().is_some_and(|stamp| stamp.goal == registration.stamp(Configuration::Mutating).goal)
}
