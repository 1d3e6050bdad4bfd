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
    let (policy, inputs) = args.manifests.find_with_policy(policy_file)?;
    let (files, report) = crate::check::mutate(policy, &inputs, !args.diff);
    output::tell_asides(&report);
    // Part of the output, piped into `kubectl apply --prune`, would delete the rest.
    if !report.errors.is_empty() {
        return Ok(Exit::Failed);
    }
    output::print(|out| {
        files.iter().try_for_each(|file| match (args.diff, files.len()) {
            (true, _) => write_text(out, &diff(file)),
            (false, 1) => write_text(out, &file.after),
            (false, _) => write_text(
                out,
                &format!(
                    "{}{}{}",
                    if file.after.starts_with("---") { "" } else { "---\n" },
                    file.after,
                    if file.after.ends_with('\n') { "" } else { "\n" }
                ),
            ),
        })
    })?;
    Ok(Exit::Clean)
}

fn diff(file: &Mutated) -> String {
    let name = printable(&file.name);
    similar::TextDiff::from_lines(&file.before, &file.after).unified_diff().header(&name, &name).to_string()
}

/// Byte for byte into a pipe. A terminal would obey control characters in a comment.
fn write_text(out: &mut dyn Write, text: &str) -> io::Result<()> {
    if !io::stdout().is_terminal() {
        return out.write_all(text.as_bytes());
    }
    text.lines()
        .try_for_each(|line| writeln!(out, "{}", line.split('\t').map(printable).collect::<Vec<_>>().join("\t")))
}
