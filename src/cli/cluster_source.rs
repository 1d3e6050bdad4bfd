//! Where the cluster commands get their cluster from, and its policy.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::args::{dns_label, load_policy};
use super::output;
use crate::cluster::{Access, Impersonation, Installed, Purpose, Reader, connect_as};
use crate::policy::Policy;
use crate::snapshot::{self, Scope, Snapshot};
use crate::webhook::PolicySource;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(super) struct ClusterSource {
    /// Read saved `kubectl get -o json|yaml` output instead: a file, a folder or -. May be repeated
    #[arg(long, value_name = "PATH", conflicts_with_all = ["kubeconfig", "context", "user"])]
    pub from: Vec<PathBuf>,
    /// The kubeconfig file [default: as kubectl finds it]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Act as this user or service account, as kubectl does
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// And as a member of this group. May be repeated
    #[arg(long, value_name = "GROUP", requires = "user")]
    as_group: Vec<String>,
    /// And with this UID
    #[arg(long, value_name = "UID", requires = "user")]
    as_uid: Option<String>,
    /// Look only at this namespace
    #[arg(long, short, value_parser = dns_label)]
    pub namespace: Option<String>,
    /// Accepted as in kubectl. It is the default
    #[arg(long, short = 'A', hide = true, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[arg(skip)]
    session: OnceCell<Box<Session>>,
}

/// One connection for the whole command, so that a credential plugin is run once.
pub(super) struct Session {
    pub reader: Reader,
    runtime: tokio::runtime::Runtime,
}

impl Session {
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    #[value(alias = "table")]
    Text,
    Json,
}

impl ClusterSource {
    pub fn session(&self) -> anyhow::Result<&Session> {
        if let Some(session) = self.session.get() {
            return Ok(session);
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let access = Access::Kubeconfig { file: self.kubeconfig.clone(), context: self.context.clone() };
        let acting = Impersonation { user: self.user.clone(), groups: self.as_group.clone(), uid: self.as_uid.clone() };
        let reader = Reader(runtime.block_on(connect_as(&access, Purpose::Command, acting))?);
        Ok(self.session.get_or_init(|| Box::new(Session { reader, runtime })))
    }

    /// The connection, if this is a live cluster whose nodes the user may not list.
    pub fn session_without_nodes(&self) -> anyhow::Result<Option<&Session>> {
        if !self.from.is_empty() {
            return Ok(None);
        }
        let session = self.session()?;
        Ok(if session.wait(session.reader.may_list_nodes())? { None } else { Some(session) })
    }

    /// The policy that `--policy` names, else the installed one in its installed mode. Says which, unless it was given.
    pub fn policy(&self, file: Option<&Path>) -> anyhow::Result<Policy> {
        if file.is_some() {
            return load_policy(file);
        }
        let mut why = ("note", "saved output has no installed policy".to_owned());
        if self.from.is_empty() {
            let session = self.session()?;
            why = match session.wait(session.reader.installed_policy())? {
                Installed::Found(config_map, trouble) => {
                    if let Some(trouble) = trouble {
                        output::tell(
                            "warning",
                            format!("taintgate is installed, but {trouble}. What follows assumes that it works"),
                        );
                    }
                    return installed(*config_map);
                }
                Installed::Absent => ("note", "taintgate is not installed in this cluster".to_owned()),
                Installed::Unreadable(why) => ("warning", format!("the installed policy cannot be read: {why}")),
            };
        }
        output::tell(
            why.0,
            format!("no --policy was given, and {}. So no pool is known, and advice may be wrong", why.1),
        );
        load_policy(None)
    }

    /// Reads what `scope` asks for, in the chosen namespace or in all.
    pub fn read(&self, scope: Scope<'_>) -> anyhow::Result<Snapshot> {
        let (snapshot, _) = self.read_with_namespace(scope)?;
        if let (Some(name), Scope::Workloads | Scope::Disruption) = (&self.namespace, scope) {
            snapshot.require_namespace(name)?;
        }
        Ok(snapshot)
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
        let session = self.session()?;
        let namespace = match (&self.namespace, scope) {
            (None, Scope::Object(..) | Scope::Manifest) => Some(session.reader.0.default_namespace().to_owned()),
            (chosen, _) => chosen.clone(),
        };
        let snapshot = session.wait(snapshot::read_cluster(&session.reader, scope, namespace.as_deref(), &progress))?;
        Ok((snapshot, namespace))
    }
}

fn installed(config_map: k8s_openapi::api::core::v1::ConfigMap) -> anyhow::Result<Policy> {
    let [namespace, name] = [&config_map.metadata.namespace, &config_map.metadata.name].map(Option::as_deref);
    let place = format!("the ConfigMap {}/{}", namespace.unwrap_or_default(), name.unwrap_or_default());
    let policy = PolicySource::installed_in(config_map)
        .with_context(|| format!("the installed policy in {place} does not load. Mend it, or give --policy"))?;
    let others = if policy.modes.is_empty() { "" } else { " where no entry of modes matches" };
    output::tell("note", format!("using the installed policy from {place}, in {} mode{others}", policy.mode.as_str()));
    Ok(policy)
}
