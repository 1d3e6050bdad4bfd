//! Loading the policy, and changing over to a new one while serving.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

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

/// Where the policy comes from, and what the command line sets over it.
#[derive(Clone, Debug)]
pub struct PolicySource {
    pub file: Option<PathBuf>,
    /// The ConfigMap behind the file. Kubelets deliver its changes up to a minute apart; a watch gives them to all replicas at once.
    pub config_map: Option<String>,
    pub mode: Option<Mode>,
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
        policy.mode = self.mode.unwrap_or(policy.mode);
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
        // Versions that the watch has delivered and the kubelet has yet to. They are old news when it does.
        let mut awaited = VecDeque::new();
        loop {
            sleep(POLL_INTERVAL).await;
            let reader = self.clone();
            let Ok(read) = tokio::task::spawn_blocking(move || reader.read()).await else { continue };
            let version = read.as_ref().map(|source| fingerprint(source.text.as_bytes())).map_err(Clone::clone);
            if std::mem::replace(&mut last_read, version.clone()) != version {
                match awaited.iter().position(|hash| Ok(hash) == version.as_ref()) {
                    Some(position) => _ = awaited.drain(..=position),
                    None => self.adopt(&app, read).await,
                }
            }
            if let Some(Seen::Present(object)) = config_map.as_mut().and_then(Followed::take_news) {
                let source = self.read_config_map(object);
                awaited.extend(
                    source
                        .iter()
                        .map(|source| fingerprint(source.text.as_bytes()))
                        .filter(|hash| awaited.back().or(last_read.as_ref().ok()) != Some(hash))
                        .collect::<Vec<_>>(),
                );
                self.adopt(&app, source).await;
            }
        }
    }

    fn read_config_map(&mut self, object: ConfigMap) -> Result<Source, SourceError> {
        let name = format!("the ConfigMap {}", object.metadata.name.unwrap_or_default());
        let mut data = object.data.unwrap_or_default();
        let mode = data.remove("mode").filter(|mode| !mode.trim().is_empty());
        let mode = mode.map(|mode| clap::ValueEnum::from_str(mode.trim(), false)).transpose();
        self.mode =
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
        admission.policies.store(Arc::new(Policies { current: old.clone(), adjacent: Some(new.clone()) }));
        sleep(LEAD_TIME).await;
        admission.policies.store(Arc::new(Policies { current: new.clone(), adjacent: Some(old) }));
        admission.metrics.set_policy(&new);
        tracing::info!(hash = new.hash, mode = new.mode.as_str(), pools = new.pools.len(), "policy reloaded");
        sleep(LAG_TIME).await;
        admission.policies.store(Arc::new(Policies { current: new, adjacent: None }));
    }
}
