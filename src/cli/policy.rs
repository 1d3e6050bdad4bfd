use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Exit, built_in, output};
use crate::engine::Rule;
use crate::policy_files;
use crate::text::{counted, printable};

/// Work with a policy file
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  taintgate policy validate policy.yaml")]
pub(super) enum Command {
    /// Load a policy, and report every error and warning with its line
    #[command(after_help = "Example:\n  taintgate policy validate policy.yaml")]
    Validate {
        /// The policy's file or folder, instead of --policy
        file: Option<PathBuf>,
    },
    Diff(super::policy_diff::Args),
    Test(super::policy_test::Args),
    /// Print a policy folder as one file, such as the chart takes
    #[command(after_help = "Example:\n  taintgate policy bundle policy/ > policy.yaml")]
    Bundle {
        /// The policy's folder, instead of --policy
        folder: Option<PathBuf>,
    },
    /// Print the JSON Schema of a policy file, for editors
    #[command(after_help = "Example:\n  taintgate policy schema > policy.schema.json")]
    Schema,
    /// Print the webhook configurations and the guard that follow from a policy
    #[command(
        after_help = "Example:\n  taintgate policy registration --policy policy.yaml --tls-ca ca.crt | kubectl apply --server-side -f -"
    )]
    Registration(built_in::RegistrationArgs),
    /// Print the policy as Kubernetes' own admission policies, for use with no server
    #[command(
        after_help = "Example:\n  taintgate policy compile --policy policy.yaml --kubernetes-version 1.36 | kubectl apply --server-side -f -"
    )]
    Compile(built_in::CompileArgs),
}

pub(super) fn run(command: Command, policy_file: Option<&Path>) -> anyhow::Result<Exit> {
    match command {
        Command::Validate { file } => validate(file.as_deref().or(policy_file))?,
        Command::Diff(args) => return super::policy_diff::run(&args),
        Command::Test(args) => return super::policy_test::run(&args, policy_file),
        Command::Bundle { folder } => {
            let files = policy_files::read(folder.as_deref().or(policy_file))?;
            policy_files::load(&files)?;
            let text = crate::policy::bundle(&files)?;
            output::print(|out| out.write_all(text.as_bytes()))?;
        }
        Command::Schema => output::print_json(&crate::policy::schema(&Rule::ids()))?,
        Command::Registration(args) => built_in::registration(args, policy_file)?,
        Command::Compile(args) => built_in::compile(args, policy_file)?,
    }
    Ok(Exit::Clean)
}

/// Warnings do not change the exit code.
fn validate(path: Option<&Path>) -> anyhow::Result<()> {
    let files = policy_files::read(path)?;
    let policy = policy_files::load(&files)?;
    crate::policy::warnings(&policy, &files, SystemTime::now())
        .iter()
        .for_each(|warning| output::tell("warning", warning));
    let name = path.map_or("the default policy".into(), Path::to_string_lossy);
    let mut contents = counted(policy.pools.len(), "pool");
    for family in &policy.families {
        contents += &format!(", one for each {}", family.namespace_label);
    }
    let others = if policy.modes.is_empty() { "" } else { " where no entry of modes matches" };
    output::print(|out| {
        writeln!(out, "{} is valid: {contents}, mode {}{others}", printable(&name), policy.mode.as_str())
    })
}
