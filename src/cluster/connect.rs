//! Making the client through which everything else in this module talks to the API server.

use std::path::PathBuf;
use std::time::Duration;

use kube::{Client, Config};

use super::watch::SILENCE_LIMIT;
use super::{Error, kubeconfig};

/// How to find a cluster.
#[derive(Clone, Debug)]
pub enum Access {
    /// Through the pod's own service account.
    InCluster,
    /// As kubectl does: the file, else `KUBECONFIG`, else `~/.kube/config`, else the pod's service account.
    Kubeconfig { file: Option<PathBuf>, context: Option<String> },
}

/// What the client is for, which decides how long it waits.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    /// Waits out a busy API server.
    Command,
    /// Never retries, since a review has no time for that, and gives up on a connection that has gone silent.
    Webhook,
}

/// Whom to act as, as with kubectl's `--as`, `--as-group` and `--as-uid`.
#[derive(Clone, Debug, Default)]
pub struct Impersonation {
    pub user: Option<String>,
    pub groups: Vec<String>,
    pub uid: Option<String>,
}

pub async fn connect(access: &Access, purpose: Purpose) -> Result<Client, Error> {
    connect_as(access, purpose, Impersonation::default()).await
}

pub async fn connect_as(access: &Access, purpose: Purpose, acting: Impersonation) -> Result<Client, Error> {
    let mut config = match access {
        Access::InCluster => Config::incluster().map_err(|error| Error::configuration(&error))?,
        Access::Kubeconfig { file, context } => kubeconfig::load(file.as_deref(), context.as_deref())?,
    };
    if acting.user.is_some() {
        let auth = &mut config.auth_info;
        (auth.impersonate, auth.impersonate_groups, auth.impersonate_uid) =
            (acting.user, Some(acting.groups), acting.uid);
    }
    config.connect_timeout = Some(Duration::from_secs(10));
    match purpose {
        Purpose::Command => config.default_retry = true,
        Purpose::Webhook => {
            config.default_retry = false;
            config.read_timeout = Some(SILENCE_LIMIT);
            config.reset_reader_on_write = true;
        }
    }
    Client::try_from(config).map_err(|error| Error::configuration(&error))
}
