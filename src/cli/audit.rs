use std::path::Path;

use super::cluster_source::{self, ClusterSource};
use super::triage::Limited;
use super::{Exit, output};
use crate::audit::audit;
use crate::policy::Severity;
use crate::report;
use crate::snapshot::Scope;

/// Show what the policy would deny, change or strand in a cluster, and where nodes and policy disagree
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintgate audit --policy policy.yaml
  taintgate audit --policy policy.yaml --from cluster.json --format html > audit.html")]
pub(super) struct Args {
    /// The output format
    #[arg(long, short = 'o', default_value = "text")]
    format: Format,
    /// The least severity that gives exit code 1
    #[arg(long, default_value = "deny", value_name = "SEVERITY")]
    fail_on: Severity,
    #[command(flatten)]
    cluster: ClusterSource,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Text,
    Json,
    Html,
}

pub(super) fn run(args: &Args, policy_file: Option<&Path>) -> anyhow::Result<Exit> {
    let limited = args.cluster.session_without_nodes()?;
    if let (Some(session), Some(namespace)) = (limited, args.cluster.namespace.as_deref()) {
        let format = match args.format {
            Format::Text => cluster_source::Format::Text,
            Format::Json => cluster_source::Format::Json,
            Format::Html => anyhow::bail!("the HTML report needs the right to list nodes: use text or json"),
        };
        return Limited::new(session, Some(namespace), policy_file)?.audit(format, args.fail_on);
    }
    if limited.is_some() {
        output::tell("note", "with -n NAMESPACE, audit needs no rights outside that namespace");
    }
    let policy = args.cluster.policy(policy_file)?;
    let audit = audit(&policy, &args.cluster.read(Scope::Workloads)?)?;
    output::print(|out| match args.format {
        Format::Text => report::audit::write(out, &audit, output::terminal()),
        Format::Json => report::json::write_with(out, &audit.report, &audit),
        Format::Html => report::html::write(out, &audit),
    })?;
    output::tell_asides(&audit.report);
    Ok(Exit::of(&audit.report, args.fail_on))
}
