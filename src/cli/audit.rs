use std::path::Path;

use super::args::load_policy_for_cluster;
use super::cluster_source::ClusterSource;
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
    let policy = load_policy_for_cluster(policy_file)?;
    let audit = audit(&policy, &args.cluster.read(Scope::Workloads)?)?;
    output::print(|out| match args.format {
        Format::Text => report::audit::write(out, &audit, output::terminal()),
        Format::Json => report::json::write_with(out, &audit.report, &audit),
        Format::Html => report::html::write(out, &audit),
    })?;
    output::tell_asides(&audit.report);
    Ok(Exit::of(&audit.report, args.fail_on))
}
