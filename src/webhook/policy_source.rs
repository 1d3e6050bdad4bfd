//! Where the policy and its mode come from. `reload` follows them while the server runs.

use std::path::PathBuf;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};

use crate::cluster::Followed;
use crate::policy::{LoadError, Mode, Policy};
use crate::policy_files;
use crate::yaml::{Source, SourceError};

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
    pub fn read(&self) -> Result<Vec<Source>, SourceError> {
        policy_files::read(self.file.as_deref())
    }

    pub fn compile(&self, files: &[Source]) -> Result<Policy, LoadError> {
        let mut policy = policy_files::load(files)?;
        if policy.reads_namespace_labels && !self.has_cluster {
            return Err(SourceError::new(
                &files[0].name,
                "namespaceSelector and each.namespaceLabel need the labels of namespaces: give --kubeconfig FILE or --in-cluster",
            )
            .into());
        }
        if let Some(mode) = self.mode.or(self.config_map_mode) {
            policy.force_mode(mode);
        }
        policy.own_namespace.clone_from(&self.own_namespace);
        Ok(policy)
    }

    /// The policy that the replicas in the ConfigMap's namespace have, if they could load it.
    pub fn installed_in(config_map: ConfigMap) -> Result<Policy, LoadError> {
        let own_namespace = config_map.metadata.namespace.clone().unwrap_or_default();
        let (files, mode) = super::reload::read_config_map(config_map);
        let source =
            Self { file: None, config_map: None, mode: None, config_map_mode: mode?, own_namespace, has_cluster: true };
        source.compile(&files?)
    }

    pub(super) fn watch_config_map(&self, client: &Client) -> Option<Followed<ConfigMap>> {
        let api = Api::namespaced(client.clone(), &self.own_namespace);
        self.config_map.as_ref().map(|name| Followed::start(api, "ConfigMap", name))
    }
}
