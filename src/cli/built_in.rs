//! `policy registration` and `policy compile`: the objects through which the API server applies a policy.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::{Value, json};

use super::args::{Installation, dns_label};
use super::output;
use crate::cluster::{Configuration, Route, Stage};
use crate::guard::{self, Guard, GuardSetting, InjectionApi};
use crate::policy::Mode;
use crate::policy_files;
use crate::tls;
use crate::webhook::registration_of;

#[derive(clap::Args)]
pub(super) struct Objects {
    /// The name of the objects
    #[arg(long, default_value = "taintgate", value_parser = dns_label)]
    name: String,
    /// The cluster's version, which decides whether and how a mutating policy is written
    #[arg(long, default_value = "1.34", value_name = "1.N", value_parser = minor_version)]
    kubernetes_version: u32,
}

#[derive(clap::Args)]
pub(super) struct RegistrationArgs {
    #[command(flatten)]
    objects: Objects,
    /// The CA that signed the webhook's certificate. Leave it out if cert-manager injects it
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// What to print beside the webhooks, so that the policy holds while no replica answers
    #[arg(long, default_value = "on")]
    guard: GuardSetting,
    #[command(flatten)]
    installation: Installation,
}

#[derive(clap::Args)]
pub(super) struct CompileArgs {
    #[command(flatten)]
    objects: Objects,
    /// Overrides every mode in the policy
    #[arg(long)]
    mode: Option<Mode>,
}

/// Takes `1.34`, and the longer forms that `kubectl version` prints.
fn minor_version(text: &str) -> Result<u32, &'static str> {
    let rest = text.trim_start_matches('v').strip_prefix("1.").unwrap_or_default();
    let minor = rest.split(['.', '+', '-']).next().and_then(|minor| minor.parse().ok());
    minor.filter(|minor| *minor >= 30).ok_or("use 1.30 or a later version")
}

pub(super) fn registration(args: RegistrationArgs, policy_file: Option<&Path>) -> anyhow::Result<()> {
    let RegistrationArgs { objects: Objects { name, kubernetes_version }, tls_ca, guard: setting, installation } = args;
    let source = installation.policy_source(policy_file);
    let (policy, endpoint) = (source.compile(&source.read()?)?, installation.endpoint());
    let ca = tls_ca.as_deref().map(tls::read).transpose()?;
    let ca_bundle = tls::split_bundle(&ca.unwrap_or_default());
    ensure!(tls_ca.is_none() || !ca_bundle.is_empty(), tls::Error::NoCertificate("the CA file"));
    let injection = if setting == GuardSetting::Inject { InjectionApi::of_release(kubernetes_version) } else { None };
    ensure!(setting != GuardSetting::Inject || injection.is_some(), "--guard inject needs Kubernetes 1.34 or later");

    // The guard comes first: it stands down until the mutating configuration puts it in force.
    let (mut objects, mut registration) = (Vec::new(), registration_of(&policy, &endpoint));
    if setting != GuardSetting::Off && policy.strictest_mode() == Mode::Enforce {
        match Guard::compile(&policy) {
            Ok(guard) => {
                objects =
                    guard.objects(&name, &json!({"namespaceSelector": registration.namespace_selector()}), injection);
                registration.guard = guard.goal(setting);
                (registration.stage, registration.route) = (Stage::Guarded, Route::Guarded(guard.id));
            }
            Err(error) => output::tell("warning", format!("{error}. There is no guard, so the webhooks fail closed")),
        }
    }
    objects.extend(Configuration::BOTH.map(|configuration| registration.object(configuration, &name, &ca_bundle)));
    print(&objects)
}

pub(super) fn compile(args: CompileArgs, policy_file: Option<&Path>) -> anyhow::Result<()> {
    let Objects { name, kubernetes_version } = args.objects;
    let mut policy = policy_files::load(&policy_files::read(policy_file)?)?;
    if let Some(mode) = args.mode {
        policy.force_mode(mode);
    }
    let injection = InjectionApi::of_release(kubernetes_version);
    let (objects, losses) = guard::compile_alone(&policy, &name, injection)?;
    for loss in losses {
        output::tell("note", format!("without the webhook, {loss}"));
    }
    if injection == Some(InjectionApi::V1Beta1) && objects.len() > 2 {
        output::tell(
            "note",
            "in Kubernetes 1.34 and 1.35 the mutating policy needs the feature gate MutatingAdmissionPolicy and the API \
             admissionregistration.k8s.io/v1beta1. For another version, give --kubernetes-version",
        );
    }
    print(&objects)
}

fn print(objects: &[Value]) -> anyhow::Result<()> {
    let lines = objects.iter().flat_map(|object| ["---".to_owned()].into_iter().chain(crate::yaml::to_block(object)));
    output::print(|out| lines.map(as_literal_block).try_for_each(|line| writeln!(out, "{line}")))
}

/// Lays an expression of several lines out as such, and not as one string with `\n` in it.
fn as_literal_block(line: String) -> String {
    let Some((indent, quoted)) = line.split_once("expression: ") else { return line };
    match serde_json::from_str::<String>(quoted) {
        Ok(text) if text.contains('\n') && indent.trim_matches([' ', '-']).is_empty() => {
            let margin = format!("\n{}", " ".repeat(indent.len() + 2));
            format!("{indent}expression: |-{margin}{}", text.replace('\n', &margin))
        }
        _ => line,
    }
}
