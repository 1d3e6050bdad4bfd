//! `policy diff`.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::ensure;
use serde::Serialize;

use super::args::load_policy;
use super::cluster_source::ClusterSource;
use super::{Exit, output};
use crate::diff::Diff;
use crate::report;
use crate::snapshot::Scope;

/// Say what a change to a policy means: who gains or loses each pool, and where pods now go
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintgate policy diff old.yaml new.yaml
  taintgate policy diff base/policy/ policy/ --format markdown --cluster

Exit codes: 0 the same meaning, 1 not, 2 a policy or the cluster could not be read.")]
pub(super) struct Args {
    /// The policy before the change, as a file or a folder
    old: PathBuf,
    /// The policy after it
    new: PathBuf,
    /// The output format
    #[arg(long, short = 'o', default_value = "text")]
    format: Format,
    /// Also list the workloads of the current cluster that would move, be denied or be stranded
    #[arg(long, conflicts_with = "from", help_heading = "Cluster")]
    cluster: bool,
    #[command(flatten)]
    source: ClusterSource,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
}

#[derive(Serialize)]
struct Document<'a> {
    same: bool,
    #[serde(flatten)]
    diff: &'a Diff,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Exit> {
    let has_cluster = args.cluster || !args.source.from.is_empty();
    ensure!(has_cluster || args.source.namespace.is_none(), "-n limits the list of workloads: add --cluster or --from");
    let (old, new) = (load_policy(Some(&args.old))?, load_policy(Some(&args.new))?);
    let mut diff = Diff::between(&old, &new, SystemTime::now());
    if has_cluster {
        diff.measure_on(&args.source.read(Scope::Workloads)?, &old, &new)?;
    }
    output::print(|out| match args.format {
        Format::Text => report::diff::write_text(out, &diff, output::terminal()),
        Format::Markdown => report::diff::write_markdown(out, &diff),
        Format::Json => report::json::write_versioned(out, &Document { same: diff.is_same(), diff: &diff }),
    })?;
    let (errors, notes) = diff.impact.as_ref().map_or((&[][..], &[][..]), |own| (&own.errors, &own.notes));
    if args.format == Format::Text {
        diff.notes.iter().chain(notes).for_each(|note| output::tell("note", note));
    }
    errors.iter().for_each(|error| output::tell("error", error));
    Ok(match (errors.is_empty(), diff.is_same()) {
        (false, _) => Exit::Failed,
        (true, false) => Exit::Findings,
        (true, true) => Exit::Clean,
    })
}
