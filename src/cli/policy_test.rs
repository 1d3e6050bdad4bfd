//! `policy test`.

use std::path::{Path, PathBuf};

use super::args::load_policy;
use super::{Exit, output};
use crate::policy_test;
use crate::report;

/// Run the cases of PolicyTest files against the policy
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintgate policy test --policy policy.yaml tests/
  taintgate policy test --schema > policy-test.schema.json

Exit codes: 0 every case passed, 1 one failed, 2 a case could not be run or there was none.")]
pub(super) struct Args {
    /// Test files, or folders to search for them
    #[arg(required_unless_present = "schema", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The output format
    #[arg(long, short = 'o', default_value = "text")]
    format: Format,
    /// Print the JSON Schema of a test file instead, for editors
    #[arg(long, conflicts_with = "paths")]
    schema: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Junit,
}

pub(super) fn run(args: &Args, policy_file: Option<&Path>) -> anyhow::Result<Exit> {
    if args.schema {
        return output::print_json(&policy_test::schema()).map(|()| Exit::Clean);
    }
    if policy_file.is_none() {
        output::tell("note", "no --policy was given, so the cases run against the default one, which has no pools");
    }
    let run = policy_test::run(&load_policy(policy_file)?, &args.paths);
    output::print(|out| match args.format {
        Format::Text => report::policy_test::write_text(out, &run, output::terminal()),
        Format::Junit => report::policy_test::write_junit(out, &run),
    })?;
    run.errors.iter().for_each(|error| output::tell("error", error));
    Ok(match (run.errors.is_empty(), run.failures().next()) {
        (false, _) => Exit::Failed,
        (true, Some(_)) => Exit::Findings,
        (true, None) => Exit::Clean,
    })
}
