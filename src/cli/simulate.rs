use std::path::Path;

use anyhow::{anyhow, bail, ensure};

use super::cluster_source::{ClusterSource, Format};
use super::{Exit, output};
use crate::model::parse_selector;
use crate::report;
use crate::simulate::{Change, Nodes, TaintCommand, drain, simulate};
use crate::snapshot::Scope;

const EXAMPLES: &str = "\
Examples:
  taintgate simulate taint node-1 maintenance=true:NoExecute
  taintgate simulate taint -l pool=gpu gpu=true:NoSchedule-
  taintgate simulate drain node-1 node-2
  taintgate simulate drain --pool spot --policy policy.yaml";

/// Show what a change would do, without making it
#[derive(clap::Subcommand)]
#[command(after_help = EXAMPLES)]
pub(super) enum Command {
    /// Show who a taint would evict or strand
    #[command(after_help = EXAMPLES, override_usage = "taintgate simulate taint [OPTIONS] <NODE...|-l SELECTOR|--pool NAME|--all> <KEY[=VALUE]:EFFECT[-]>...")]
    Taint {
        /// Nodes, then taints as `kubectl taint` takes them. A trailing - removes one
        #[arg(required = true, value_name = "NODE|TAINT")]
        words: Vec<String>,
        /// Change every node
        #[arg(long, conflicts_with_all = ["selector", "pool"])]
        all: bool,
        /// Replace the value of a taint with the same key and effect, as kubectl does only with this flag
        #[arg(long)]
        overwrite: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Show where a drain would send each pod, which budgets would block it, and what has no room
    #[command(after_help = EXAMPLES, override_usage = "taintgate simulate drain [OPTIONS] <NODE...|-l SELECTOR|--pool NAME>")]
    Drain {
        /// The nodes to drain
        #[arg(value_name = "NODE")]
        names: Vec<String>,
        /// Accepted as in kubectl, so that a command can be pasted. They are assumed
        #[arg(long, hide = true, aliases = ["delete-emptydir-data", "force"], action = clap::ArgAction::Count)]
        ignore_daemonsets: u8,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Args)]
pub(super) struct Common {
    /// The nodes with these labels
    #[arg(long, short = 'l')]
    selector: Option<String>,
    /// The nodes of this pool of the policy
    #[arg(long, value_name = "NAME", conflicts_with = "selector")]
    pool: Option<String>,
    /// The output format
    #[arg(long, short = 'o', default_value = "text")]
    format: Format,
    #[command(flatten)]
    cluster: ClusterSource,
}

impl Common {
    fn nodes(&self, names: &[&str], all: bool) -> anyhow::Result<Nodes> {
        Ok(match (names, &self.selector, &self.pool, all) {
            ([], None, None, true) => Nodes::Selected(Vec::new()),
            ([], Some(selector), None, _) => {
                Nodes::Selected(parse_selector(selector).map_err(|reason| anyhow!(reason))?)
            }
            ([], None, Some(pool), _) => Nodes::OfPool(pool.clone()),
            ([_, ..], None, None, false) => {
                Nodes::Named(names.iter().map(|name| name.trim_start_matches("node/").to_owned()).collect())
            }
            _ => bail!("choose the nodes in one way: by name, with -l SELECTOR or with --pool NAME"),
        })
    }
}

pub(super) fn run(command: &Command, policy_file: Option<&Path>) -> anyhow::Result<Exit> {
    match command {
        Command::Taint { words, all, overwrite, common } => {
            // No node's name holds these signs or ends in a dash.
            let (changes, mut names): (Vec<_>, Vec<_>) =
                words.iter().map(String::as_str).partition(|word| word.contains([':', '=']) || word.ends_with('-'));
            // People paste the rest of a `kubectl taint nodes ...` line.
            let is_chosen_otherwise = *all || common.selector.is_some() || common.pool.is_some();
            if names.first().is_some_and(|word| ["node", "nodes", "no"].contains(word))
                && (names.len() > 1 || is_chosen_otherwise)
            {
                names.remove(0);
            }
            let changes: Result<Vec<Change>, _> = changes.into_iter().map(str::parse).collect();
            let command = TaintCommand { changes: changes.map_err(|reason| anyhow!(reason))?, overwrite: *overwrite };
            ensure!(!command.changes.is_empty(), "give a taint as KEY=VALUE:EFFECT, or with a trailing - to remove it");
            let (nodes, policy) = (common.nodes(&names, *all)?, common.cluster.policy(policy_file)?);
            let simulation = simulate(&policy, &common.cluster.read(Scope::Disruption)?, &nodes, &command)?;
            output::print(|out| match common.format {
                Format::Text => report::simulate::write(out, &simulation, output::terminal()),
                Format::Json => report::json::write_versioned(out, &simulation),
            })?;
            Ok(conclude(&simulation.notes, &simulation.errors, simulation.is_harmless()))
        }
        Command::Drain { names, common, .. } => {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            let (nodes, policy) = (common.nodes(&names, false)?, common.cluster.policy(policy_file)?);
            let drain = drain(&policy, &common.cluster.read(Scope::Disruption)?, &nodes)?;
            output::print(|out| match common.format {
                Format::Text => report::simulate::write_drain(out, &drain, output::terminal()),
                Format::Json => report::json::write_versioned(out, &drain),
            })?;
            Ok(conclude(&drain.notes, &drain.errors, drain.is_harmless()))
        }
    }
}

/// Harm that was found stands, whatever else is unknown.
fn conclude(notes: &[String], errors: &[String], is_harmless: bool) -> Exit {
    notes.iter().for_each(|note| output::tell("note", note));
    errors.iter().for_each(|error| output::tell("error", error));
    match (is_harmless, errors) {
        (false, _) => Exit::Findings,
        (true, []) => Exit::Clean,
        (true, _) => Exit::Failed,
    }
}
