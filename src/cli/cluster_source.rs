//! Where the cluster commands get their cluster from.

use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::args::dns_label;
use crate::cluster::{Access, Reader, connect};
use crate::snapshot::{self, Scope, Snapshot};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(super) struct ClusterSource {
    /// Read saved `kubectl get -o json|yaml` output instead: a file, a folder or -. May be repeated
    #[arg(long, value_name = "PATH", conflicts_with_all = ["kubeconfig", "context"])]
    pub from: Vec<PathBuf>,
    /// The kubeconfig file [default: as kubectl finds it]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Look only at this namespace
    #[arg(long, short, value_parser = dns_label)]
    pub namespace: Option<String>,
    /// Accepted as in kubectl. It is the default
    #[arg(long, short = 'A', hide = true, conflicts_with = "namespace")]
    all_namespaces: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    #[value(alias = "table")]
    Text,
    Json,
}

impl ClusterSource {
    /// Reads what `scope` asks for, in the chosen namespace or in all.
    pub fn read(&self, scope: Scope<'_>) -> anyhow::Result<Snapshot> {
        self.read_with_namespace(scope).map(|(snapshot, _)| snapshot)
    }

    /// For one object, the namespace defaults to the context's as it does in kubectl. Returns the one used.
    pub fn read_with_namespace(&self, scope: Scope<'_>) -> anyhow::Result<(Snapshot, Option<String>)> {
        // It draws only on a terminal.
        let spinner = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template("{spinner} read {human_pos} objects")?)
            .with_finish(ProgressFinish::AndClear);
        spinner.enable_steady_tick(Duration::from_millis(120));
        let progress = |count: usize| spinner.inc(count as u64);
        if !self.from.is_empty() {
            return Ok((
                snapshot::read_files(&self.from, self.namespace.as_deref(), &progress)?,
                self.namespace.clone(),
            ));
        }
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let client = connect(
                &Access::Kubeconfig { file: self.kubeconfig.clone(), context: self.context.clone() },
                crate::cluster::Purpose::Command,
            )
            .await?;
            let namespace = match (&self.namespace, scope) {
                (None, Scope::Object(..) | Scope::Manifest) => Some(client.default_namespace().to_owned()),
                (chosen, _) => chosen.clone(),
            };
            let snapshot = snapshot::read_cluster(&Reader(client), scope, namespace.as_deref(), &progress).await?;
            Ok((snapshot, namespace))
        })
    }
}
