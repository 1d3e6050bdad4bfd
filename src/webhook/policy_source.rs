//! Loading the policy, and changing over to a new one while serving.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use tokio::time::sleep;

use super::POLL_INTERVAL;
use super::admission::Policies;
use super::metrics::Reloadable;
use super::routes::App;
use crate::cluster::{Followed, Seen};
use crate::engine::{load_policy, policy_source};
use crate::policy::{LoadError, Mode, Policy};
use crate::text::fingerprint;
use crate::yaml::{Source, SourceError};

/// Lets every replica hear of a new policy before any of them injects by it.
const LEAD_TIME: Duration = Duration::from_secs(1);
/// Lets pods that were mutated under the old policy reach validation.
const LAG_TIME: Duration = Duration::from_secs(2);

/// The longest that a kubelet takes to update a mounted ConfigMap, with room to spare.
const KUBELET_DELAY: Duration = Duration::from_secs(180);

/// Where the policy comes from, and what the command line sets over it.
#[derive(Clone, Debug)]
pub struct PolicySource {
    pub file: Option<PathBuf>,
    /// The ConfigMap behind the file. Kubelets deliver its changes up to a minute apart; a watch gives them to all replicas at once.
    pub config_map: Option<String>,
    pub mode: Option<Mode>,
    /// The ConfigMap's key `mode`, which yields only to the command line.
    pub config_map_mode: Option<Mode>,
    pub own_namespace: String,
    pub has_cluster: bool,
}

impl PolicySource {
    pub fn read(&self) -> Result<Source, SourceError> {
        policy_source(self.file.as_deref())
    }

    pub fn compile(&self, source: &Source) -> Result<Policy, LoadError> {
        let mut policy = load_policy(source)?;
        if policy.reads_namespace_labels && !self.has_cluster {
            return Err(SourceError::new(
                &source.name,
                "a namespaceSelector needs the labels of namespaces: give --kubeconfig FILE or --in-cluster",
            )
            .into());
        }
        policy.mode = self.mode.or(self.config_map_mode).unwrap_or(policy.mode);
        policy.own_namespace.clone_from(&self.own_namespace);
        Ok(policy)
    }

    /// Follows the file and the ConfigMap for ever. Whichever changed last counts.
    pub(super) async fn follow(mut self, app: Arc<App>, client: Option<Client>) {
        let follow = |(client, name): (Client, &String)| {
            Followed::<ConfigMap>::start(Api::namespaced(client, &self.own_namespace), "ConfigMap", name)
        };
        let mut config_map = client.zip(self.config_map.as_ref()).map(follow);
        let mut last_read = Ok(app.admission.policy().hash.clone());
        // What the watch has delivered and the kubelet has yet to. Until it does, the file holds old news.
        let mut awaited: Option<(String, Instant)> = None;
        loop {
            let reader = self.clone();
            let Ok(read) = tokio::task::spawn_blocking(move || reader.read()).await else { return };
            let version = read.as_ref().map(hash_of).map_err(Clone::clone);
            let is_catching_up = awaited.as_ref().is_some_and(|(_, since)| since.elapsed() < KUBELET_DELAY);
            if std::mem::replace(&mut last_read, version.clone()) != version && !is_catching_up {
                self.adopt(&app, read).await;
            }
            match config_map.as_mut().and_then(Followed::take_news) {
                Some(Seen::Present(object)) => {
                    let source = self.read_config_map(object);
                    awaited = source.as_ref().ok().map(|source| (hash_of(source), Instant::now()));
                    self.adopt(&app, source).await;
                    app.awaits_policy.store(false, Ordering::Relaxed);
                }
                Some(_) => app.awaits_policy.store(false, Ordering::Relaxed),
                None => {}
            }
            awaited.take_if(|(hash, _)| Ok(&*hash) == version.as_ref());
            sleep(POLL_INTERVAL).await;
        }
    }

    fn read_config_map(&mut self, object: ConfigMap) -> Result<Source, SourceError> {
        let name = format!("the ConfigMap {}", object.metadata.name.unwrap_or_default());
        let mut data = object.data.unwrap_or_default();
        let mode = data.remove("mode").filter(|mode| !mode.trim().is_empty());
        let mode = mode.map(|mode| clap::ValueEnum::from_str(mode.trim(), false)).transpose();
        self.config_map_mode =
            mode.map_err(|_| SourceError::new(&name, "its key \"mode\" must be enforce, warn, audit or empty"))?;
        let text = data
            .remove("policy.yaml")
            .map(String::into_bytes)
            .or_else(|| Some(object.binary_data?.remove("policy.yaml")?.0));
        Ok(Source::decode(&name, text.ok_or_else(|| SourceError::new(&name, "it has no key \"policy.yaml\""))?))
    }

    async fn adopt(&self, app: &App, source: Result<Source, SourceError>) {
        let settings = self.clone();
        let Ok(loaded) = tokio::task::spawn_blocking(move || settings.compile(&source?)).await else { return };
        let admission = &app.admission;
        admission.metrics.record_reload(Reloadable::Policy, loaded.is_ok());
        let (old, new) = match loaded {
            Ok(policy) => (admission.policy(), Arc::new(policy)),
            Err(error) => return tracing::error!(%error, "policy not reloaded; the last good one stays in force"),
        };
        if (&old.hash, old.mode) == (&new.hash, new.mode) {
            return;
        }
        // A replica that is still starting has served nothing, so it has nothing to hand over.
        let pause =
            async |time| sleep(if app.awaits_policy.load(Ordering::Relaxed) { Duration::ZERO } else { time }).await;
        admission.policies.store(Arc::new(Policies { current: old.clone(), adjacent: Some(new.clone()) }));
        pause(LEAD_TIME).await;
        admission.policies.store(Arc::new(Policies { current: new.clone(), adjacent: Some(old) }));
        admission.metrics.set_policy(&new);
        tracing::info!(hash = new.hash, mode = new.mode.as_str(), pools = new.pools.len(), "policy reloaded");
        pause(LAG_TIME).await;
        admission.policies.store(Arc::new(Policies { current: new, adjacent: None }));
    }
}

fn hash_of(source: &Source) -> String {
    fingerprint(source.text.as_bytes())
}
