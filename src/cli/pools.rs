//! `pools`.

use std::path::Path;

use anyhow::{Context, ensure};

use super::args::load_policy;
use super::cluster_source::{ClusterSource, Format};
use super::{Exit, output};
use crate::model::names::{is_label_key, is_label_value};
use crate::model::stored_namespace_labels;
use crate::report;
use crate::self_service::{Offers, offers};
use crate::snapshot::Scope;
use crate::triage::Judge;

/// List the pools that a namespace may use, and how to ask for each
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintgate pools -n shop
  taintgate pools -n shop --policy policy.yaml --labels example.com/tenant=acme

Without --policy it asks the webhook by a dry run, which takes only the right to create pods there.
With --policy it contacts no cluster.")]
pub(super) struct Args {
    /// With --policy, the namespace's labels
    #[arg(long, value_name = "KEY=VALUE,...", value_delimiter = ',', value_parser = label, conflicts_with = "from")]
    labels: Vec<(String, String)>,
    /// The output format
    #[arg(long, short = 'o', default_value = "text")]
    format: Format,
    #[command(flatten)]
    cluster: ClusterSource,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if is_label_key(key) && is_label_value(value) => Ok((key.to_owned(), value.to_owned())),
        _ => Err("use a label such as example.com/tenant=acme"),
    }
}

pub(super) fn run(args: &Args, policy_file: Option<&Path>) -> anyhow::Result<Exit> {
    let offers = match policy_file {
        Some(file) => offline(args, file)?,
        None => {
            ensure!(args.labels.is_empty() && args.cluster.from.is_empty(), "--labels and --from need --policy");
            let session = args.cluster.session()?;
            let namespace = args.cluster.namespace.as_deref().unwrap_or(session.reader.0.default_namespace());
            session.wait(Judge::offers(&session.reader, namespace))?.context("cannot list the pools")?
        }
    };
    output::print(|out| match args.format {
        Format::Text => report::triage::write_offers(out, &offers, output::terminal()),
        Format::Json => report::json::write_versioned(out, &offers),
    })?;
    offers.notes.iter().for_each(|note| output::tell("note", note));
    Ok(Exit::Clean)
}

fn offline(args: &Args, policy_file: &Path) -> anyhow::Result<Offers> {
    let policy = load_policy(Some(policy_file))?;
    let namespace = args.cluster.namespace.as_deref().unwrap_or("default");
    let mut labels = None;
    if !args.labels.is_empty() {
        labels = Some(stored_namespace_labels(namespace, args.labels.iter().cloned().collect()));
    } else if !args.cluster.from.is_empty() {
        labels = args.cluster.read(Scope::Manifest)?.namespaces.remove(namespace);
    }
    Ok(offers(&policy, namespace, labels.as_ref(), None))
}
