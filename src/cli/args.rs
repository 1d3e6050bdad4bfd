//! Arguments that several commands share.

use std::path::Path;

use clap::builder::PossibleValue;

use crate::check::{Inputs, Options};
use crate::cluster::Endpoint;
use crate::model::names::is_dns_label;
use crate::policy::{DEFAULT_OWN_NAMESPACE, Mode, Policy, Severity};
use crate::policy_files;
use crate::webhook::PolicySource;

/// Loads the policy that `--policy` names, or the default one.
pub(super) fn load_policy(file: Option<&Path>) -> anyhow::Result<Policy> {
    Ok(policy_files::load(&policy_files::read(file)?)?)
}

impl clap::ValueEnum for Mode {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.as_str()))
    }
}

impl clap::ValueEnum for Severity {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Warn, Self::Deny]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.as_str()))
    }
}

/// Where the webhook runs, and in which mode.
#[derive(clap::Args)]
pub(super) struct Installation {
    /// Overrides the policy's mode
    #[arg(long, env = "TAINTGATE_MODE")]
    pub mode: Option<Mode>,
    /// taintgate's own namespace, which is neither changed nor checked
    #[arg(long, short, env = "TAINTGATE_NAMESPACE", default_value = DEFAULT_OWN_NAMESPACE, value_parser = dns_label)]
    pub namespace: String,
    /// The Service through which the API server reaches the webhook
    #[arg(long, env = "TAINTGATE_SERVICE", default_value = "taintgate", value_name = "NAME", value_parser = dns_label)]
    service: String,
    /// That Service's port
    #[arg(long, env = "TAINTGATE_SERVICE_PORT", default_value_t = 443, value_name = "PORT")]
    service_port: u16,
    /// An https URL at which the API server reaches the webhook, instead of a Service
    #[arg(long, env = "TAINTGATE_URL", value_parser = https_url)]
    url: Option<http::Uri>,
}

impl Installation {
    pub fn endpoint(&self) -> Endpoint {
        let service = || Endpoint::Service {
            namespace: self.namespace.clone(),
            name: self.service.clone(),
            port: self.service_port,
        };
        self.url.clone().map_or_else(service, Endpoint::Url)
    }

    pub fn policy_source(&self, file: Option<&Path>) -> PolicySource {
        PolicySource {
            file: file.map(Path::to_owned),
            config_map: None,
            mode: self.mode,
            config_map_mode: None,
            own_namespace: self.namespace.clone(),
            has_cluster: true,
        }
    }
}

pub(super) fn dns_label(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.to_owned()).ok_or("use up to 63 lower-case letters, digits and \"-\"")
}

fn https_url(text: &str) -> Result<http::Uri, &'static str> {
    text.parse()
        .ok()
        .filter(|url: &http::Uri| url.scheme_str() == Some("https") && url.query().is_none())
        .ok_or("use a URL such as https://127.0.0.1:8443")
}

/// The manifests to read.
#[derive(clap::Args)]
pub(super) struct Manifests {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<std::path::PathBuf>,
    /// The namespace of objects that state none. Without it, kustomizations set namespaces too [default: default]
    #[arg(long, short, value_parser = dns_label)]
    namespace: Option<String>,
    /// Saved kubectl output with the cluster's Namespaces, Nodes and the like. It is not judged or printed. Repeatable
    #[arg(long, value_name = "PATH")]
    from: Vec<std::path::PathBuf>,
    /// Skip named files that are no manifest, as in a folder, even if none is left. For pre-commit hooks
    #[arg(long)]
    skip_non_manifests: bool,
}

impl Manifests {
    pub fn has_standard_input(&self) -> bool {
        self.paths.iter().any(|path| path == Path::new("-"))
    }

    /// Finds the files while the policy is loaded.
    pub fn find_with_policy(&self, policy_file: Option<&Path>) -> anyhow::Result<(&'static Policy, Inputs)> {
        let options = Options {
            paths: self.paths.clone(),
            cluster_paths: self.from.clone(),
            namespace: self.namespace.clone(),
            skips_non_manifests: self.skip_non_manifests,
        };
        let (policy, inputs) = if self.paths.iter().any(|path| path.is_dir()) {
            rayon::join(|| load_policy(policy_file), || Inputs::find(options))
        } else {
            (load_policy(policy_file), Inputs::find(options))
        };
        // The process ends with the command, and freeing a large policy takes as long as checking twenty files.
        Ok((Box::leak(Box::new(policy?)), inputs))
    }
}
