use std::path::Path;

use anyhow::{anyhow, ensure};

use super::args::load_policy_for_cluster;
use super::cluster_source::{ClusterSource, Format};
use super::{Exit, output};
use crate::model::parse_selector;
use crate::report;
use crate::simulate::{Change, Nodes, simulate};
use crate::snapshot::Scope;

const EXAMPLES: &str = "\
Examples:
  taintgate simulate taint node-1 maintenance=true:NoExecute
  taintgate simulate taint -l pool=gpu gpu=true:NoSchedule-";

/// Show what a change would do, without making it
#[derive(clap::Subcommand)]
#[command(after_help = EXAMPLES)]
pub(super) enum Command {
    /// Show who a taint would evict or strand
    #[command(after_help = EXAMPLES, override_usage = "taintgate simulate taint [OPTIONS] <NODE|-l SELECTOR> <KEY[=VALUE]:EFFECT[-]>...")]
    Taint {
        /// Nodes, then taints as `kubectl taint` takes them. A trailing - removes one
        #[arg(required = true, value_name = "NODE|TAINT")]
        words: Vec<String>,
        /// Change the nodes with these labels
        #[arg(long, short = 'l')]
        selector: Option<String>,
        /// The output format
        #[arg(long, short = 'o', default_value = "text")]
        format: Format,
        #[command(flatten)]
        cluster: ClusterSource,
    },
}

pub(super) fn run(
    Command::Taint { words, selector, format, cluster }: &Command,
    policy_file: Option<&Path>,
) -> anyhow::Result<Exit> {
    // No node's name holds these signs or ends in a dash.
    let (changes, mut names): (Vec<_>, Vec<_>) =
        words.iter().map(String::as_str).partition(|word| word.contains([':', '=']) || word.ends_with('-'));
    // People paste the rest of a `kubectl taint nodes ...` line.
    if names.first().is_some_and(|word| ["node", "nodes", "no"].contains(word))
        && (names.len() > 1 || selector.is_some())
    {
        names.remove(0);
    }
    let changes =
        changes.into_iter().map(str::parse).collect::<Result<Vec<Change>, _>>().map_err(|reason| anyhow!(reason))?;
    ensure!(!changes.is_empty(), "give a taint as KEY=VALUE:EFFECT, or with a trailing - to remove it");
    ensure!(names.is_empty() == selector.is_some(), "name the nodes or give -l SELECTOR, one of the two");
    let nodes = match selector {
        Some(selector) => Nodes::Selected(parse_selector(selector).map_err(|reason| anyhow!(reason))?),
        None => Nodes::Named(names.into_iter().map(|name| name.trim_start_matches("node/").to_owned()).collect()),
    };
    let policy = load_policy_for_cluster(policy_file)?;
    let scope = Scope {
        kinds: Scope::ALL_KINDS,
        needs_namespace_labels: policy.reads_namespace_labels,
        needs_budgets: true,
        ..Scope::default()
    };
    let simulation = simulate(&policy, &cluster.read(scope)?, &nodes, &changes)?;
    output::print(|out| match format {
        Format::Text => report::simulate::write(out, &simulation, output::terminal()),
        Format::Json => report::json::write_versioned(out, &simulation),
    })?;
    simulation.notes.iter().for_each(|note| output::tell("note", note));
    Ok(if simulation.is_harmless() { Exit::Clean } else { Exit::Findings })
}
