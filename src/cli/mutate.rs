//! `taintgate mutate`.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use super::args::Manifests;
use super::{Exit, output};
use crate::check::Mutated;
use crate::text::printable;

/// Print manifests with the policy's tolerations and affinity injected
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintgate mutate --policy policy.yaml --diff manifests/
  kustomize build . | taintgate mutate --policy policy.yaml - | kubectl apply -f -")]
pub(super) struct Args {
    #[command(flatten)]
    manifests: Manifests,
    /// Print only the changes, as a unified diff
    #[arg(long)]
    diff: bool,
}

pub(super) fn run(args: &Args, policy_file: Option<&Path>) -> anyhow::Result<Exit> {
    anyhow::ensure!(policy_file.is_some(), "with no policy there is nothing to inject: give --policy");
    let (policy, inputs) = args.manifests.find_with_policy(policy_file)?;
    let (files, report) = crate::check::mutate(policy, inputs, !args.diff);
    output::tell_asides(&report);
    // Part of the output, piped into `kubectl apply --prune`, would delete the rest.
    if !report.errors.is_empty() {
        return Ok(Exit::Failed);
    }
    let is_terminal = io::stdout().is_terminal();
    output::print(|out| {
        let mut write =
            |text: &str| if is_terminal { write_printable(out, text) } else { out.write_all(text.as_bytes()) };
        match &files[..] {
            files if args.diff => files.iter().flat_map(Mutated::diff).try_for_each(|part| write(&part)),
            [only] => only.after().try_for_each(write),
            files => files.iter().flat_map(Mutated::in_stream).try_for_each(write),
        }
    })?;
    Ok(Exit::Clean)
}

/// A terminal would obey control characters in a comment.
fn write_printable(out: &mut dyn Write, text: &str) -> io::Result<()> {
    for part in text.split_inclusive(['\n', '\r', '\t']) {
        let content = part.trim_end_matches(['\n', '\r', '\t']);
        write!(out, "{}{}", printable(content), part[content.len()..].trim_end_matches('\r'))?;
    }
    Ok(())
}
