//! Following the policy's file and its ConfigMap, and changing over to a new policy while serving.
//!
//! Whichever of the two changed last gives the policy. The mode comes from the command line, else the ConfigMap's key
//! `mode`, else the policy. The file alone cannot tell it, so a replica is unready until it has read the ConfigMap.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ConfigMap;
use tokio::time::sleep;

use super::admission::Policies;
use super::app::App;
use super::metrics::Reloadable;
use super::registrar::Plan;
use super::{POLL_INTERVAL, PolicySource};
use crate::cluster::{Followed, Seen};
use crate::policy::{LoadError, Mode, Policy};
use crate::text::quoted;
use crate::yaml::{Source, SourceError};

/// Lets every replica hear of a new policy before any of them injects by it.
const LEAD_TIME: Duration = Duration::from_secs(1);
/// Lets pods that were mutated under the old policy reach validation.
const LAG_TIME: Duration = Duration::from_secs(2);
/// The longest that a kubelet takes to update a mounted ConfigMap, with room to spare.
const KUBELET_DELAY: Duration = Duration::from_secs(180);

struct Reloader {
    settings: PolicySource,
    /// The text of the policy in force.
    last_good: Arc<Vec<Source>>,
    app: Arc<App>,
}

/// Runs for ever. `source` is the text of the policy that the server started with.
pub(super) async fn follow(
    settings: PolicySource,
    source: Vec<Source>,
    mut config_map: Option<Followed<ConfigMap>>,
    app: Arc<App>,
) {
    warn_of_missing_kinds(&app).await;
    let mut last_read = Ok(Policy::hash_of(&source));
    let mut reloader = Reloader { settings, last_good: Arc::new(source), app };
    // What the watch has delivered and the kubelet has yet to. Until it does, the file holds old news.
    let mut awaited: Option<(String, Instant)> = None;
    loop {
        let settings = reloader.settings.clone();
        let Ok(read) = tokio::task::spawn_blocking(move || settings.read()).await else { return };
        let version = read.as_ref().map(|files| Policy::hash_of(files)).map_err(Clone::clone);
        let is_catching_up = awaited.as_ref().is_some_and(|(_, since)| since.elapsed() < KUBELET_DELAY);
        if version != last_read && !is_catching_up {
            let loaded = reloader.load(read.map(Arc::new), reloader.settings.config_map_mode).await;
            reloader.report(loaded.err());
        }
        last_read = version;
        match config_map.as_mut().and_then(Followed::take_news) {
            Some(Seen::Present(object)) => {
                let (source, mode) = read_config_map(object);
                awaited = source.as_ref().ok().map(|source| (Policy::hash_of(source), Instant::now()));
                reloader.take_config_map(source, mode).await;
            }
            Some(Seen::Absent) => reloader.miss_config_map(),
            Some(Seen::NotYet) | None => {}
        }
        awaited.take_if(|(hash, _)| Ok(&*hash) == last_read.as_ref());
        forget_unused_claims(&reloader.app);
        sleep(POLL_INTERVAL).await;
    }
}

impl Reloader {
    async fn take_config_map(
        &mut self,
        source: Result<Vec<Source>, SourceError>,
        mode: Result<Option<Mode>, SourceError>,
    ) {
        let mode = match mode {
            Ok(mode) => mode,
            Err(_) if self.settings.mode.is_some() => None,
            Err(error) => return self.report(Some(error.into())),
        };
        let error = self.load(source.map(Arc::new), mode).await.err();
        // An empty key leaves the mode to the new policy. If that is broken, the old one's own mode is no substitute:
        // the default policy says `enforce`, and was only ever meant to run in `audit`.
        let is_mode_known = error.is_none()
            || (self.settings.mode.or(mode).is_some() && self.load(Ok(self.last_good.clone()), mode).await.is_ok());
        if is_mode_known {
            self.app.awaits_policy.store(false, Ordering::Relaxed);
        }
        self.report(error);
    }

    fn miss_config_map(&self) {
        if self.settings.mode.is_some() {
            self.app.awaits_policy.store(false, Ordering::Relaxed);
        }
        let name = format!("the ConfigMap {}", self.settings.config_map.as_deref().unwrap_or_default());
        self.report(Some(SourceError::new(&name, "it does not exist").into()));
    }

    fn report(&self, error: Option<LoadError>) {
        self.app.admission.metrics.record_reload(Reloadable::Policy, error.is_none());
        let Some(error) = error else { return };
        if self.app.awaits_policy.load(Ordering::Relaxed) {
            tracing::error!(%error, "the mode is unknown, so this replica stays unready");
        } else {
            tracing::error!(%error, "policy not reloaded; the last good one stays in force");
        }
    }

    /// Puts the policy in force under the ConfigMap's mode, or changes nothing.
    async fn load(
        &mut self,
        source: Result<Arc<Vec<Source>>, SourceError>,
        mode: Option<Mode>,
    ) -> Result<(), LoadError> {
        let (settings, source) = (PolicySource { config_map_mode: mode, ..self.settings.clone() }, source?);
        let name = source[0].name.clone();
        let compile = move || settings.compile(&source).map(|policy| (Plan::new(Arc::new(policy)), source));
        let compiled = tokio::task::spawn_blocking(compile).await;
        let (plan, source) = compiled.map_err(|failure| SourceError::new(&name, failure.to_string()))??;
        (self.last_good, self.settings.config_map_mode) = (source, mode);
        self.change_over(plan).await;
        Ok(())
    }

    async fn change_over(&self, plan: Plan) {
        let (new, guard) = (plan.policy.clone(), plan.guard_id());
        let admission = &self.app.admission;
        let old = admission.policy();
        if (&old.hash, old.forced_mode()) == (&new.hash, new.forced_mode()) {
            return;
        }
        // A replica that is still starting has served nothing, so it has nothing to hand over.
        let is_starting = self.app.awaits_policy.load(Ordering::Relaxed);
        let pause = async |time| sleep(if is_starting { Duration::ZERO } else { time }).await;
        let old_guard = self.app.plan.send_replace(Arc::new(plan)).guard_id();
        admission.policies.store(Arc::new(Policies {
            current: old.clone(),
            adjacent: Some(new.clone()),
            guard: old_guard,
        }));
        pause(LEAD_TIME).await;
        admission.policies.store(Arc::new(Policies {
            current: new.clone(),
            adjacent: Some(old),
            guard: guard.clone(),
        }));
        admission.metrics.set_policy(&new);
        tracing::info!(hash = new.hash, mode = new.mode.as_str(), pools = new.pools.len(), "policy reloaded");
        warn_of_missing_kinds(&self.app).await;
        pause(LAG_TIME).await;
        admission.policies.store(Arc::new(Policies { current: new, adjacent: None, guard }));
    }
}

/// The ConfigMap's policy and its mode. Either can be bad without the other.
pub(super) fn read_config_map(
    object: ConfigMap,
) -> (Result<Vec<Source>, SourceError>, Result<Option<Mode>, SourceError>) {
    let name = format!("the ConfigMap {}", object.metadata.name.unwrap_or_default());
    let mut data = object.data.unwrap_or_default();
    let mode = match data.remove("mode").unwrap_or_default().trim() {
        "" => Ok(None),
        text => text.parse().map(Some).map_err(|_| {
            SourceError::new(
                &name,
                format!("its key \"mode\" is {}: use enforce, warn, audit or nothing", quoted(text)),
            )
        }),
    };
    let text = data
        .remove("policy.yaml")
        .map(String::into_bytes)
        .or_else(|| Some(object.binary_data?.remove("policy.yaml")?.0));
    let text = text.ok_or_else(|| SourceError::new(&name, "it has no key \"policy.yaml\""));
    (text.map(|text| vec![Source::decode(&name, text)]), mode)
}

/// Such a cluster has no pod with a claim either, so the rest of the policy works as it stands.
async fn warn_of_missing_kinds(app: &App) {
    if let Some(cache) = &app.admission.cache
        && app.admission.policy().reads_device_classes
        && matches!(cache.claims.are_served().await, Ok(false))
    {
        tracing::warn!("{}", crate::model::Claim::NOT_SERVED);
    }
}

/// Runs at every poll, since a review that began under the last policy can start the watches again.
fn forget_unused_claims(app: &App) {
    if let Some(cache) = &app.admission.cache
        && !app.admission.policy().reads_device_classes
    {
        cache.claims.forget();
    }
}
