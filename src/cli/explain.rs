use std::path::{Path, PathBuf};

use super::cluster_source::{ClusterSource, Format};
use super::triage::Limited;
use super::{Exit, output};
use crate::explain::{Explanation, Target, explain};
use crate::manifest::Input;
use crate::model::WorkloadKind;
use crate::report;
use crate::snapshot::Scope;

/// Say why a pod can or cannot run on each node
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintgate explain trainer-0 -n ml --policy policy.yaml
  taintgate explain deploy/web
  taintgate explain -f job.yaml")]
pub(super) struct Args {
    /// A pod's name, or a workload as KIND/NAME
    #[arg(value_name = "POD", required_unless_present = "filename", value_parser = object)]
    object: Option<(WorkloadKind, String)>,
    /// Explain the pods of a manifest instead; - is standard input
    #[arg(long, short, value_name = "FILE", conflicts_with = "object")]
    filename: Option<PathBuf>,
    /// The output format
    #[arg(long, short = 'o', default_value = "text")]
    format: Format,
    #[command(flatten)]
    cluster: ClusterSource,
}

fn object(text: &str) -> Result<(WorkloadKind, String), &'static str> {
    let (kind, name) = text.split_once('/').unwrap_or(("pod", text));
    match WorkloadKind::named(kind) {
        Some(kind) if !name.is_empty() => Ok((kind, name.to_owned())),
        _ => Err("use NAME, or KIND/NAME with pod, deploy, sts, ds, rs, rc, job or cronjob. Give a namespace with -n"),
    }
}

pub(super) fn run(args: &Args, policy_file: Option<&Path>) -> anyhow::Result<Exit> {
    let manifest = args.filename.as_deref().map(|path| Input::named(path).read()).transpose()?;
    let object = args.object.as_ref().map(|(kind, name)| (*kind, name.as_str()));
    if let Some(session) = args.cluster.session_without_nodes()? {
        let limited = Limited::new(session, args.cluster.namespace.as_deref(), policy_file)?;
        return limited.explain(object, manifest.as_ref(), args.format);
    }
    let policy = args.cluster.policy(policy_file)?;
    let scope = object.map_or(Scope::Manifest, |(kind, name)| Scope::Object(kind, name));
    let (snapshot, namespace) = args.cluster.read_with_namespace(scope)?;
    let mut targets = manifest
        .map(|source| Target::written(&source, namespace.as_deref().unwrap_or("default")))
        .transpose()?
        .unwrap_or_default();
    targets.extend(object.map(|(kind, name)| Target::stored(&snapshot, kind, namespace.as_deref(), name)).transpose()?);
    let explanations = explain(&policy, &snapshot, &targets)?;
    output::print(|out| {
        explanations.iter().enumerate().try_for_each(|(index, explanation)| match args.format {
            Format::Text => out
                .write_all(if index > 0 { b"\n" } else { b"" })
                .and_then(|()| report::explain::write(out, explanation, output::terminal())),
            Format::Json => report::json::write_versioned(out, explanation),
        })
    })?;
    Ok(if explanations.iter().all(Explanation::is_clear) { Exit::Clean } else { Exit::Findings })
}
