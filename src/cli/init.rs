use super::cluster_source::ClusterSource;
use super::{Exit, output};
use crate::init::init;
use crate::snapshot::Scope;

/// Write a first policy from a cluster, to standard output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  taintgate init > policy.yaml")]
pub(super) struct Args {
    /// The output format. Both load as a policy, but JSON has no comments
    #[arg(long, short = 'o', default_value = "yaml")]
    format: Format,
    #[command(flatten)]
    cluster: ClusterSource,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "text")]
    Yaml,
    Json,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Exit> {
    let draft = init(&args.cluster.read(Scope::Workloads)?)?;
    match args.format {
        Format::Yaml => output::print(|out| out.write_all(draft.text.as_bytes()))?,
        Format::Json => crate::yaml::documents(&draft.text)
            .try_for_each(|policy| output::print_json(&policy?.decode::<serde_json::Value>()?))?,
    }
    draft.notes.iter().for_each(|note| output::tell("note", note));
    Ok(Exit::Clean)
}
