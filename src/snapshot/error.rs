//! Why a command that looks at a cluster has no answer.

use crate::cluster;
use crate::yaml::SourceError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error(transparent)]
    File(#[from] SourceError),
    #[error("the input has no {0}, so the answer would be incomplete. Save everything with: {SAVE_COMMAND}")]
    Incomplete(&'static str),
    #[error("{0}")]
    Other(String),
}

const SAVE_COMMAND: &str =
    "kubectl get nodes,ns,pods,deploy,rs,sts,ds,jobs,cronjobs,rc,pdb,pvc,pv,limits,runtimeclasses -A -o json";
