//! Arguments and exit codes, a file per command.

mod args;
mod audit;
mod built_in;
mod check;
mod cluster_source;
mod explain;
mod init;
mod mutate;
mod output;
mod policy;
mod policy_diff;
mod policy_test;
mod pools;
mod rules;
mod serve;
mod simulate;
mod triage;
mod try_it;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::findings::Report;
use crate::policy::Severity;

#[derive(Parser)]
#[command(
    version,
    about,
    max_term_width = 100,
    after_help = "\
Examples:
  taintgate check manifests/                   judge manifests
  taintgate init > policy.yaml                 write a first policy from a cluster
  taintgate serve --policy policy.yaml         run the webhook

Exit codes: 0 clean, 1 findings, 2 the job could not be done."
)]
struct Cli {
    /// The policy file or folder [default: for audit, explain, simulate and pools the installed one, else one with no pools]
    #[arg(long, short, global = true, env = "TAINTGATE_POLICY", value_name = "PATH")]
    policy: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(Box<serve::Args>),
    Check(check::Args),
    Mutate(mutate::Args),
    Init(init::Args),
    Audit(audit::Args),
    Explain(explain::Args),
    Pools(pools::Args),
    #[command(subcommand)]
    Simulate(simulate::Command),
    #[command(subcommand)]
    Policy(policy::Command),
    Rules(rules::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(taintgate completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// How a command ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Clean = 0,
    Findings = 1,
    Failed = 2,
}

impl Exit {
    fn of(report: &Report, fail_on: Severity) -> Self {
        if !report.errors.is_empty() {
            Self::Failed
        } else if report.findings.iter().any(|finding| finding.severity >= fail_on) {
            Self::Findings
        } else {
            Self::Clean
        }
    }
}

/// Runs a command line, whose first word is the program.
pub fn run(arguments: Vec<OsString>) -> ExitCode {
    let mut command = Cli::command();
    let program = arguments.first().map(PathBuf::from);
    if program.is_some_and(|path| path.file_stem().is_some_and(|name| name == "kubectl-taintgate")) {
        command = command.bin_name("kubectl taintgate");
    }
    let cli = Cli::from_arg_matches(&command.get_matches_from(arguments)).unwrap_or_else(|error| error.exit());
    let exit = dispatch(cli).unwrap_or_else(|error| {
        format!("{error:#}").lines().for_each(|line| output::tell("error", line));
        Exit::Failed
    });
    ExitCode::from(exit as u8)
}

fn dispatch(Cli { policy, command }: Cli) -> anyhow::Result<Exit> {
    let policy = policy.as_deref();
    match command {
        Command::Serve(args) => serve::run(*args, policy),
        Command::Check(args) => check::run(&args, policy),
        Command::Mutate(args) => mutate::run(&args, policy),
        Command::Init(args) => init::run(&args),
        Command::Audit(args) => audit::run(&args, policy),
        Command::Explain(args) => explain::run(&args, policy),
        Command::Pools(args) => pools::run(&args, policy),
        Command::Simulate(command) => simulate::run(&command, policy),
        Command::Policy(command) => policy::run(command, policy),
        Command::Rules(args) => rules::run(&args, policy),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "taintgate", &mut script);
            output::print(|out| out.write_all(&script)).map(|()| Exit::Clean)
        }
    }
}
