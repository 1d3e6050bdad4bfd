//! Making certificates, and reading back the little that rotation needs.

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PKCS_ECDSA_P256_SHA256,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use time::{Duration, OffsetDateTime};

use super::Error;

/// Certificates start in the past, since the API server's clock may be behind ours.
const CLOCK_SKEW: Duration = Duration::hours(1);

/// A PEM certificate and its PEM key.
pub(super) struct Issued {
    pub certificate: String,
    pub key: String,
}

fn params(
    names: &[String],
    common_name: String,
    now: OffsetDateTime,
    validity: Duration,
) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    (params.not_before, params.not_after) = (now - CLOCK_SKEW, now + validity);
    Ok(params)
}

pub(super) fn authority(now: OffsetDateTime, validity: Duration) -> Result<Issued, Error> {
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    // A name of its own tells which of two overlapping CAs signed a certificate.
    let name = format!("taintgate CA {}", crate::text::fingerprint(key.public_key_raw()));
    let mut params = params(&[], name, now, validity)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok(Issued { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

pub(super) fn serving(
    authority: &Issued,
    names: &[String],
    now: OffsetDateTime,
    validity: Duration,
) -> Result<Issued, Error> {
    let issuer = Issuer::from_ca_cert_pem(&authority.certificate, KeyPair::from_pem(&authority.key)?)?;
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    let mut params = params(names, "taintgate".to_owned(), now, validity)?;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    Ok(Issued { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

/// The first certificate of a PEM text.
pub(super) struct Summary {
    der: CertificateDer<'static>,
    pub expires: OffsetDateTime,
    pub subject: Vec<u8>,
    pub issuer: Vec<u8>,
    public_key: Vec<u8>,
}

impl Summary {
    pub fn of(pem: &[u8]) -> Option<Self> {
        Self::of_der(CertificateDer::from_pem_slice(pem).ok()?)
    }

    pub fn of_der(der: CertificateDer<'static>) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(&der).ok()?;
        let (subject, issuer) = (parsed.subject().as_raw().to_vec(), parsed.issuer().as_raw().to_vec());
        let (expires, public_key) =
            (parsed.validity().not_after.to_datetime(), parsed.public_key().subject_public_key.data.to_vec());
        Some(Self { der, expires, subject, issuer, public_key })
    }

    pub fn has_key(&self, key: &str) -> bool {
        KeyPair::from_pem(key).is_ok_and(|key| key.public_key_raw() == self.public_key)
    }

    pub fn covers(&self, names: &[String]) -> bool {
        let Ok(parsed) = rustls::server::ParsedCertificate::try_from(&self.der) else { return false };
        names.iter().all(|name| {
            ServerName::try_from(name.as_str())
                .is_ok_and(|name| rustls::client::verify_server_name(&parsed, &name).is_ok())
        })
    }
}
