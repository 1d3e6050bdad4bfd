use std::path::Path;

use anyhow::anyhow;

use super::args::load_policy;
use super::{Exit, output};
use crate::engine::Rule;
use crate::policy::Severity;
use crate::text::unknown_name;

/// List the rules with their severities, or explain one
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  taintgate rules --policy policy.yaml\n  taintgate rules taint-key-typo")]
pub(super) struct Args {
    /// A rule's id
    id: Option<String>,
}

pub(super) fn run(args: &Args, policy_file: Option<&Path>) -> anyhow::Result<Exit> {
    let policy = load_policy(policy_file)?;
    let severity = |rule: &Rule| policy.severity(rule.id(), rule.default_severity()).map_or("off", Severity::as_str);
    let terminal = output::terminal();
    match &args.id {
        Some(id) => {
            let rule = Rule::find(id).ok_or_else(|| anyhow!(unknown_name("rule", id, &Rule::ids())))?;
            output::print(|out| {
                writeln!(out, "{} ({})\n\n{}.\n\n{}", rule.id(), severity(&rule), rule.summary(), rule.help())
            })?;
        }
        None => {
            let rows = Rule::ALL.iter().map(|rule| [rule.id(), severity(rule), rule.summary()].map(str::to_owned));
            output::print(|out| terminal.write_table(out, ["RULE", "SEVERITY", "FIRES ON"], rows))?;
        }
    }
    Ok(Exit::Clean)
}
