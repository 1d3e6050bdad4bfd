//! From kubeconfig files to a client's settings, by kubectl's rules.
//!
//! kube parses and merges the files. Its own step from there to a `Config` is not used: that step refuses
//! proxy variables which kubectl accepts, and cannot be told to leave them alone.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Config;
use kube::config::{Cluster, Kubeconfig};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::{Error, proxy};
use crate::text::{printable, quoted};

pub(super) fn load(file: Option<&Path>, context: Option<&str>) -> Result<Config, Error> {
    let candidates = file.map_or_else(default_files, |file| vec![file.to_owned()]);
    // kubectl skips missing files, unless one is named with --kubeconfig.
    let files: Vec<_> = candidates.iter().filter(|path| file.is_some() || !is_missing(path)).collect();
    if files.is_empty() {
        if context.is_none()
            && let Ok(config) = Config::incluster()
        {
            return Ok(config);
        }
        let names: Vec<_> = candidates.iter().map(|path| printable(&path.to_string_lossy()).into_owned()).collect();
        return Err(Error::Configuration(format!("there is no kubeconfig file at {}", names.join(" or "))));
    }
    let mut merged = Kubeconfig::default();
    for path in files {
        merged = Kubeconfig::read_from(path)
            .and_then(|next| merged.merge(next))
            .map_err(|error| Error::configuration(&error).within(&path.to_string_lossy()))?;
    }
    settings(merged, context)
}

fn default_files() -> Vec<PathBuf> {
    let variable = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<_> = std::env::split_paths(&variable).filter(|path| !path.as_os_str().is_empty()).collect();
    if listed.is_empty() { vec![std::env::home_dir().unwrap_or_default().join(".kube/config")] } else { listed }
}

fn is_missing(path: &Path) -> bool {
    path.try_exists().is_ok_and(|exists| !exists)
}

fn settings(kubeconfig: Kubeconfig, context: Option<&str>) -> Result<Config, Error> {
    let lacks = |what: &str, name: &str| Error::Configuration(format!("the kubeconfig has no {what} {}", quoted(name)));
    let name = context.or(kubeconfig.current_context.as_deref()).unwrap_or_default();
    if name.is_empty() {
        return Err(Error::Configuration("the kubeconfig has no current context: choose one with --context".into()));
    }
    let context = kubeconfig.contexts.iter().find(|entry| entry.name == name);
    let context = context.and_then(|entry| entry.context.as_ref()).ok_or_else(|| lacks("context", name))?;
    let cluster = kubeconfig.clusters.iter().find(|entry| entry.name == context.cluster);
    let cluster = cluster.and_then(|entry| entry.cluster.as_ref()).ok_or_else(|| lacks("cluster", &context.cluster))?;
    let server = cluster.server.as_deref().ok_or_else(|| lacks("server for the cluster", &context.cluster))?;

    let mut config = Config::new(server.parse().map_err(|error| Error::configuration(&error).within(server))?);
    let user = kubeconfig.auth_infos.iter().find(|entry| Some(&entry.name) == context.user.as_ref());
    config.auth_info = user.and_then(|entry| entry.auth_info.clone()).unwrap_or_default();
    if let Some(exec) = &mut config.auth_info.exec
        && exec.provide_cluster_info
    {
        exec.cluster = Some(cluster.try_into().map_err(|error| Error::configuration(&error))?);
    }
    if let Some(namespace) = &context.namespace {
        config.default_namespace.clone_from(namespace);
    }
    config.root_cert = authorities(cluster)?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.disable_compression = cluster.disable_compression.unwrap_or_default();
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    config.proxy_url =
        proxy::choose(&config.cluster_url, cluster.proxy_url.as_deref(), |name| std::env::var(name).ok())?;
    Ok(config)
}

/// The cluster's CAs as DER. `None` leaves it to the system's.
fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>, Error> {
    let data = cluster.certificate_authority_data.as_deref().unwrap_or_default();
    let file = cluster.certificate_authority.as_deref().unwrap_or_default();
    let pem = if !data.is_empty() {
        BASE64_STANDARD
            .decode(data.split_whitespace().collect::<String>())
            .map_err(|error| Error::configuration(&error).within("certificate-authority-data"))?
    } else if !file.is_empty() {
        std::fs::read(file).map_err(|error| Error::configuration(&error).within(file))?
    } else {
        return Ok(None);
    };
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(&pem).flatten().map(|der| der.to_vec()).collect();
    if certificates.is_empty() {
        return Err(Error::Configuration("the cluster's certificate authority holds no PEM certificate".into()));
    }
    Ok(Some(certificates))
}
