//! A certificate with its key, the checks that it must pass, and the TLS settings that serve it.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, RootCertStore, ServerConfig};
use time::OffsetDateTime;

use super::Error;
use super::issue::Summary;

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, which the API server does not require, and builds with a C compiler alone"
)]
pub fn provider() -> CryptoProvider {
    use rustls::crypto::ring::{default_provider, kx_group};
    // Every client has one of these. Given P-384 too, rustls picks it, which makes each handshake cost as much as a hundred reviews.
    CryptoProvider { kx_groups: vec![kx_group::X25519, kx_group::SECP256R1], ..default_provider() }
}

/// A certificate chain with its key.
#[derive(Clone, Debug)]
pub struct Identity {
    key: Arc<CertifiedKey>,
    pub expires: OffsetDateTime,
}

impl Identity {
    /// Fails unless the key is the certificate's, which it is not halfway through an update of the two files.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, Error> {
        let unreadable = || Error::NoCertificate("the certificate file");
        let expires = Summary::of(chain).ok_or_else(unreadable)?.expires;
        let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().map_err(|_| unreadable())?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| Error::NoKey)?;
        Ok(Self { key: Arc::new(CertifiedKey::from_der(chain, key, &provider())?), expires })
    }

    /// Fails if the API server would refuse this certificate, which with `failurePolicy: Fail` stops pod creation.
    pub fn check(&self, host: Option<&str>, ca_bundle: &[String]) -> Result<(), Error> {
        if self.expires <= OffsetDateTime::now_utc() {
            return Err(Error::Expired(self.expires));
        }
        let certificate = ParsedCertificate::try_from(self.key.end_entity_cert()?)?;
        if let Some(name) = host.and_then(|host| ServerName::try_from(host).ok()) {
            verify_server_name(&certificate, &name).map_err(Error::Refused)?;
        }
        // A self-signed certificate is its own CA, which Go accepts and rustls does not.
        let authorities: Vec<_> =
            ca_bundle.iter().filter_map(|ca| CertificateDer::from_pem_slice(ca.as_bytes()).ok()).collect();
        if authorities.is_empty() || authorities.contains(self.key.end_entity_cert()?) {
            return Ok(());
        }
        // rustls stops at its first objection, which may hide that the issuer is unknown.
        let subjects: Vec<_> = authorities.into_iter().filter_map(Summary::of_der).map(|ca| ca.subject).collect();
        if !self.key.cert.iter().cloned().filter_map(Summary::of_der).any(|link| subjects.contains(&link.issuer)) {
            return Err(Error::Refused(CertificateError::UnknownIssuer.into()));
        }
        match self.verify(ca_bundle, OffsetDateTime::now_utc()) {
            // Other objections may be ones that Go does not share.
            Err(
                error @ rustls::Error::InvalidCertificate(
                    CertificateError::UnknownIssuer | CertificateError::BadSignature,
                ),
            ) => Err(Error::Refused(error)),
            _ => Ok(()),
        }
    }

    /// Whether the chain leads to one of these CAs at that time, by rustls' strict rules.
    pub fn verify(&self, ca_bundle: &[String], now: OffsetDateTime) -> Result<(), rustls::Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(ca_bundle.iter().flat_map(|ca| CertificateDer::from_pem_slice(ca.as_bytes())));
        verify_server_cert_signed_by_trust_anchor(
            &ParsedCertificate::try_from(self.key.end_entity_cert()?)?,
            &roots,
            &self.key.cert[1..],
            UnixTime::since_unix_epoch((now - OffsetDateTime::UNIX_EPOCH).unsigned_abs()),
            provider().signature_verification_algorithms.all,
        )
    }
}

/// The identity that new connections get.
#[derive(Debug, Default)]
pub struct CurrentIdentity(ArcSwapOption<CertifiedKey>);

impl CurrentIdentity {
    pub fn set(&self, identity: Identity) {
        self.0.store(Some(identity.key));
    }

    pub fn is_set(&self) -> bool {
        self.0.load().is_some()
    }
}

impl ResolvesServerCert for CurrentIdentity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load_full()
    }
}

/// Serves HTTP/2 and HTTP/1.1. With `client_ca`, only to clients whose certificate it signed.
pub fn server_config(identity: Arc<CurrentIdentity>, client_ca: Option<&[u8]>) -> Result<Arc<ServerConfig>, Error> {
    let provider = Arc::new(provider());
    let builder = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let builder = match client_ca {
        None => builder.with_no_client_auth(),
        Some(bundle) => {
            let mut roots = RootCertStore::empty();
            if roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle).flatten()).0 == 0 {
                return Err(Error::NoCertificate("the client CA file"));
            }
            builder
                .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build()?)
        }
    };
    let mut config = builder.with_cert_resolver(identity);
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}
