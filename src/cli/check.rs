//! `taintgate check`.

use std::path::Path;

use anyhow::ensure;

use super::args::Manifests;
use super::{Exit, output};
use crate::policy::Severity;
use crate::report::{github, json, junit, sarif, text};

/// Judge manifests as the webhook would in enforce mode
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintgate check --policy policy.yaml manifests/
  helm template my-chart | taintgate check --namespace shop -
  taintgate check --fix app.yaml")]
pub(super) struct Args {
    #[command(flatten)]
    manifests: Manifests,
    /// The output format
    #[arg(long, short = 'o', default_value = "text")]
    format: Format,
    /// The least severity that gives exit code 1
    #[arg(long, default_value = "deny", value_name = "SEVERITY")]
    fail_on: Severity,
    /// Correct unambiguous misspellings in place, then report what is left
    #[arg(long)]
    fix: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    Github,
    Junit,
}

pub(super) fn run(args: &Args, policy_file: Option<&Path>) -> anyhow::Result<Exit> {
    ensure!(
        !args.fix || !args.manifests.has_standard_input(),
        "--fix rewrites files, so it cannot take standard input: name the files"
    );
    let (policy, inputs) = args.manifests.find_with_policy(policy_file)?;
    let report = crate::check::check(policy, inputs, args.fix);
    output::print(|out| match args.format {
        Format::Text => text::write(out, &report, output::terminal()),
        Format::Json => json::write(out, &report),
        Format::Sarif => sarif::write(out, &report),
        Format::Github => github::write(out, &report),
        Format::Junit => junit::write(out, &report, args.fail_on),
    })?;
    output::tell_asides(&report);
    Ok(Exit::of(&report, args.fail_on))
}
