//! Keeps the serving certificate current, from files or from a Secret that the replicas share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use arc_swap::ArcSwap;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ObjectMeta;
use kube::{Api, Client};
use time::OffsetDateTime;

use super::app::App;
use super::metrics::Reloadable;
use crate::cluster::{Followed, Seen};
use crate::tls::{self, Identity, Material, Rotation, split_bundle};

/// Where the certificate comes from.
#[derive(Clone, Debug)]
pub enum CertificateSource {
    /// `ca` is what the registration should trust.
    Files {
        certificate: PathBuf,
        key: PathBuf,
        ca: Option<PathBuf>,
    },
    Secret {
        namespace: String,
        name: String,
        rotation: Rotation,
    },
}

pub(super) struct Certificates {
    pub config: Arc<ArcSwap<rustls::ServerConfig>>,
    /// The file, and its bytes that are in use.
    client_ca: Option<(PathBuf, Option<Vec<u8>>)>,
    /// The name under which the API server will call, if this replica is the one to tell it.
    registered_host: Option<String>,
    source: CertificateSource,
    secret: Option<Followed<Secret>>,
    /// What marks the Secret as part of a release, for when it must be made again.
    marks: Option<ObjectMeta>,
    /// Has the same marks, for a replica that never saw the Secret.
    config_map: Option<Followed<ConfigMap>>,
    /// The CAs that the API server was last seen to trust.
    trusted: Vec<String>,
    /// A certificate to serve once the API server trusts its CA.
    awaiting_trust: Option<Identity>,
    /// The CAs that the API server must trust for this replica's sake.
    pub ca_bundle: Vec<String>,
    /// The bytes of the files that were last tried.
    files: Option<[Vec<u8>; 3]>,
    material: Option<Material>,
    /// Since when the material has been unchanged and its CAs registered.
    settled_since: Instant,
    last_error: Option<String>,
}

impl Certificates {
    /// Files must be good at the start. A Secret is waited for.
    pub fn start(
        source: CertificateSource,
        client_ca: Option<PathBuf>,
        registered_host: Option<String>,
        app: &App,
        client: Option<&Client>,
        config_map: Option<Followed<ConfigMap>>,
    ) -> Result<Self, tls::Error> {
        let secret = match (&source, client) {
            (CertificateSource::Secret { namespace, name, .. }, Some(client)) => {
                Some(Followed::start(Api::namespaced(client.clone(), namespace), "Secret", name))
            }
            _ => None,
        };
        let config = Arc::new(ArcSwap::new(tls::server_config(app.identity.clone(), None)?));
        let mut certificates = Self {
            config,
            client_ca: client_ca.map(|path| (path, None)),
            registered_host,
            source,
            secret,
            marks: None,
            config_map,
            trusted: Vec::new(),
            awaiting_trust: None,
            ca_bundle: Vec::new(),
            files: None,
            material: None,
            settled_since: Instant::now(),
            last_error: None,
        };
        certificates.reload_files(app)?;
        Ok(certificates)
    }

    /// Takes up any change. `is_trusted` says that the API server has the current CAs.
    pub async fn refresh(&mut self, app: &App, is_trusted: bool) {
        if is_trusted {
            self.trusted.clone_from(&self.ca_bundle);
            if let Some(identity) = self.awaiting_trust.take() {
                serve_with(app, identity);
            }
        } else {
            self.settled_since = Instant::now();
        }
        let refreshed = match self.reload_files(app) {
            Ok(()) => self.maintain_secret(app).await,
            Err(error) => Err(error.into()),
        };
        let error = refreshed.err().map(|error| error.to_string());
        if error != self.last_error {
            app.admission.metrics.record_reload(Reloadable::Certificate, error.is_none());
            if let Some(error) = &error {
                tracing::error!(error, "certificate not renewed; the last good one stays in use");
            }
            self.last_error = error;
        }
    }

    fn reload_files(&mut self, app: &App) -> Result<(), tls::Error> {
        if let Some((path, in_use)) = &mut self.client_ca {
            let bundle = Some(tls::read(path)?);
            if bundle != *in_use {
                self.config.store(tls::server_config(app.identity.clone(), bundle.as_deref())?);
                *in_use = bundle;
            }
        }
        let CertificateSource::Files { certificate, key, ca } = &self.source else { return Ok(()) };
        let files =
            [tls::read(certificate)?, tls::read(key)?, ca.as_deref().map(tls::read).transpose()?.unwrap_or_default()];
        if self.files.as_ref() != Some(&files) {
            let (identity, ca_bundle) = (Identity::from_pem(&files[0], &files[1])?, split_bundle(&files[2]));
            if ca.is_some() && ca_bundle.is_empty() {
                return Err(tls::Error::NoCertificate("the CA file"));
            }
            identity.check(self.registered_host.as_deref(), &ca_bundle)?;
            serve_with(app, identity);
            (self.ca_bundle, self.files) = (ca_bundle, Some(files));
        }
        Ok(())
    }

    async fn maintain_secret(&mut self, app: &App) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let (CertificateSource::Secret { name, rotation, .. }, Some(followed)) = (&self.source, &self.secret) else {
            return Ok(());
        };
        let mut secret = match followed.latest() {
            Seen::NotYet => return Ok(()),
            Seen::Absent => {
                let metadata = match (&self.marks, self.config_map.as_ref().map(Followed::latest)) {
                    (Some(marks), _) => marks.clone(),
                    (None, Some(Seen::NotYet)) => return Ok(()),
                    (None, Some(Seen::Present(config_map))) => ownership_marks(&config_map.metadata),
                    (None, Some(Seen::Absent) | None) => ObjectMeta::default(),
                };
                followed.apply(Secret { metadata, ..Secret::default() }).await?;
                return Ok(());
            }
            Seen::Present(secret) => secret,
        };
        self.marks = Some(ownership_marks(&secret.metadata));
        let now = OffsetDateTime::now_utc();
        let stored = Material::from_data(|key| Some(&secret.data.as_ref()?.get(key)?.0));
        if let Some(material) = &stored
            && stored != self.material
            && rotation.is_fit_to_serve(material, now)
        {
            let identity = material.identity()?;
            // Someone may have replaced the CA and the certificate in one step, which the API server has yet to learn.
            if app.identity.is_set() && identity.verify(&self.trusted, now).is_err() {
                self.awaiting_trust = Some(identity);
            } else {
                self.awaiting_trust = None;
                serve_with(app, identity);
            }
            self.ca_bundle = split_bundle(material.ca_bundle.as_bytes());
            (self.material, self.settled_since) = (stored.clone(), Instant::now());
        }
        let next = match (stored, self.material.clone()) {
            (Some(material), _) => {
                rotation.next(&material, now, self.settled_since.elapsed() >= rotation.settling_time())?
            }
            // Deleting the Secret is how an administrator asks for a new CA. It takes over without a gap.
            (None, Some(in_use)) => Some(rotation.with_new_ca(in_use, now)?),
            (None, None) => Some(rotation.first(now)?),
        };
        if let Some(next) = next {
            secret
                .data
                .get_or_insert_default()
                .extend(next.to_data().into_iter().map(|(key, pem)| (key.to_owned(), ByteString(pem.into()))));
            // Of replicas that race, one write wins, and all of them serve what the watch then delivers.
            if followed.replace(&secret).await?.is_some() {
                tracing::info!(secret = name, "certificate Secret written");
            }
        }
        Ok(())
    }
}

/// The labels, and the annotations by which Helm knows its objects. Without them it would not delete the Secret.
fn ownership_marks(metadata: &ObjectMeta) -> ObjectMeta {
    let mut annotations = metadata.annotations.clone().unwrap_or_default();
    annotations.retain(|key, _| key.starts_with("meta.helm.sh/"));
    ObjectMeta { labels: metadata.labels.clone(), annotations: Some(annotations), ..ObjectMeta::default() }
}

fn serve_with(app: &App, identity: Identity) {
    app.admission.metrics.certificate_expiry.set(identity.expires.unix_timestamp());
    tracing::info!(expires = %humantime::format_rfc3339_seconds(identity.expires.max(OffsetDateTime::UNIX_EPOCH).into()), "certificate loaded");
    app.identity.set(identity);
}
