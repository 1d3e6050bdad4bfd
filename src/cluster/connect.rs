use std::path::PathBuf;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::Error;

/// How to find a cluster.
#[derive(Clone, Debug)]
pub enum Access {
    /// Through the pod's own service account.
    InCluster,
    /// As kubectl does: the file, else `KUBECONFIG`, else `~/.kube/config`, else the pod's service account.
    Kubeconfig { file: Option<PathBuf>, context: Option<String> },
}

/// `retries` has the client wait out a busy API server, which a review has no time for.
pub async fn connect(access: &Access, retries: bool) -> Result<Client, Error> {
    let failed = |error: &dyn std::error::Error| {
        Error::Configuration(crate::text::printable(error.to_string().lines().next().unwrap_or_default()).into())
    };
    let mut config = match access {
        Access::InCluster => Config::incluster().map_err(|error| failed(&error))?,
        Access::Kubeconfig { file, context } => {
            match file.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
                Ok(kubeconfig) => {
                    let options = KubeConfigOptions { context: context.clone(), ..KubeConfigOptions::default() };
                    Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(|error| failed(&error))?
                }
                Err(error) if file.is_none() && context.is_none() && std::env::var_os("KUBECONFIG").is_none() => {
                    Config::incluster().map_err(|_| failed(&error))?
                }
                Err(error) => return Err(failed(&error)),
            }
        }
    };
    config.connect_timeout = Some(Duration::from_secs(10));
    config.default_retry = retries;
    Client::try_from(config).map_err(|error| failed(&error))
}
