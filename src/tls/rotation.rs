//! The next step in the life of the certificate Secret. Pure, so that any replica can take it.
//!
//! A CA is replaced in three steps, and each waits until the last has reached everyone: add the new CA
//! to the bundle, serve a certificate that it signed, drop the old one.

use std::collections::BTreeMap;

use time::{Duration, OffsetDateTime};

use super::issue::{self, Issued, Summary};
use super::{Error, Identity, split_bundle};

/// What the Secret holds, all as PEM.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Material {
    /// The trusted CAs, newest first.
    pub ca_bundle: String,
    /// The newest CA's key.
    ca_key: String,
    certificate: String,
    key: String,
}

impl Material {
    /// `None` unless the Secret's data is a whole, working set.
    pub fn from_data<'a>(get: impl Fn(&str) -> Option<&'a [u8]>) -> Option<Self> {
        let text = |name| String::from_utf8(get(name)?.to_vec()).ok();
        let material = Self {
            ca_bundle: text("ca.crt")?,
            ca_key: text("ca.key")?,
            certificate: text("tls.crt")?,
            key: text("tls.key")?,
        };
        (Summary::of(material.ca_bundle.as_bytes())?.has_key(&material.ca_key) && material.identity().is_ok())
            .then_some(material)
    }

    pub fn to_data(&self) -> BTreeMap<&'static str, &str> {
        [("ca.crt", &*self.ca_bundle), ("ca.key", &self.ca_key), ("tls.crt", &self.certificate), ("tls.key", &self.key)]
            .into()
    }

    pub fn identity(&self) -> Result<Identity, Error> {
        Identity::from_pem(self.certificate.as_bytes(), self.key.as_bytes())
    }
}

/// For whom certificates are issued, and for how long.
#[derive(Clone, Debug)]
pub struct Rotation {
    pub names: Vec<String>,
    pub certificate_validity: Duration,
    pub ca_validity: Duration,
}

impl Rotation {
    /// How long a step is given to reach every replica and API server.
    pub fn settling_time(&self) -> std::time::Duration {
        (self.ca_validity / 10_i32).min(Duration::MINUTE).unsigned_abs()
    }

    /// A new CA, and a certificate that it signed.
    pub fn first(&self, now: OffsetDateTime) -> Result<Material, Error> {
        self.with_new_certificate(self.with_new_ca(Material::default(), now)?, now)
    }

    /// Starts to replace the CA, while the current certificate stays in use.
    pub fn with_new_ca(&self, material: Material, now: OffsetDateTime) -> Result<Material, Error> {
        let Issued { certificate, key } = issue::authority(now, self.ca_validity)?;
        Ok(Material { ca_bundle: certificate + &material.ca_bundle, ca_key: key, ..material })
    }

    fn with_new_certificate(&self, material: Material, now: OffsetDateTime) -> Result<Material, Error> {
        let authority = Issued { certificate: newest_ca(&material), key: material.ca_key.clone() };
        let Issued { certificate, key } = issue::serving(&authority, &self.names, now, self.certificate_validity)?;
        Ok(Material { certificate, key, ..material })
    }

    /// Whether a client that trusts the material's CAs would accept its certificate.
    pub fn is_fit_to_serve(&self, material: &Material, now: OffsetDateTime) -> bool {
        let authorities = split_bundle(material.ca_bundle.as_bytes());
        material.identity().is_ok_and(|identity| identity.expires > now && identity.verify(&authorities, now).is_ok())
            && Summary::of(material.certificate.as_bytes()).is_some_and(|summary| summary.covers(&self.names))
    }

    /// What the Secret should become, if it should change. `has_settled` says that it has been
    /// unchanged, and its bundle registered, for [`Self::settling_time`].
    pub fn next(&self, material: &Material, now: OffsetDateTime, has_settled: bool) -> Result<Option<Material>, Error> {
        let summary = |pem: &str| Summary::of(pem.as_bytes()).ok_or(Error::NoCertificate("the Secret"));
        let (ca, certificate) = (summary(&material.ca_bundle)?, summary(&material.certificate)?);
        let is_due = |summary: &Summary, validity: Duration| summary.expires - now < validity / 3;
        let is_failing = !self.is_fit_to_serve(material, now);
        let is_from_newest_ca = certificate.issuer == ca.subject;
        let next = if ca.expires <= now {
            self.first(now)?
        } else if is_failing
            || if is_from_newest_ca { is_due(&certificate, self.certificate_validity) } else { has_settled }
        {
            self.with_new_certificate(material.clone(), now)?
        } else if is_from_newest_ca && is_due(&ca, self.ca_validity) {
            self.with_new_ca(material.clone(), now)?
        } else if has_settled && split_bundle(material.ca_bundle.as_bytes()).len() > 1 {
            Material { ca_bundle: newest_ca(material), ..material.clone() }
        } else {
            return Ok(None);
        };
        Ok(Some(next))
    }
}

fn newest_ca(material: &Material) -> String {
    split_bundle(material.ca_bundle.as_bytes()).into_iter().next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rotation(name: &str) -> Rotation {
        Rotation {
            names: vec![name.to_owned()],
            certificate_validity: Duration::days(365),
            ca_validity: Duration::days(3650),
        }
    }

    fn is_trusted(certificate: &str, bundle: &str, now: OffsetDateTime) -> bool {
        let certificate = Summary::of(certificate.as_bytes()).unwrap();
        let authorities = split_bundle(bundle.as_bytes());
        let mut authorities = authorities.iter().map(|ca| Summary::of(ca.as_bytes()).unwrap());
        certificate.expires > now && authorities.any(|ca| ca.subject == certificate.issuer && ca.expires > now)
    }

    #[test]
    fn every_step_of_twenty_years_overlaps_the_last() {
        let (rotation, start) = (rotation("taintgate.taintgate.svc"), OffsetDateTime::now_utc());
        let mut material = rotation.first(start).unwrap();
        let mut ca_keys = std::collections::BTreeSet::new();
        for now in (0..1040).map(|week| start + Duration::weeks(week)) {
            let next = rotation.next(&material, now, true).unwrap().unwrap_or_else(|| material.clone());
            assert!(
                is_trusted(&next.certificate, &material.ca_bundle, now),
                "an API server that lags must trust the new certificate"
            );
            assert!(is_trusted(&material.certificate, &next.ca_bundle, now), "a replica that lags must stay trusted");
            assert!(split_bundle(next.ca_bundle.as_bytes()).len() <= 2);
            ca_keys.insert(next.ca_key.clone());
            material = next;
        }
        assert_eq!(ca_keys.len(), 3);
    }

    #[test]
    fn a_new_ca_signs_nothing_until_it_has_settled() {
        let (rotation, now) = (rotation("a.svc"), OffsetDateTime::now_utc());
        let overlapping = rotation.with_new_ca(rotation.first(now).unwrap(), now).unwrap();
        assert!(rotation.next(&overlapping, now, false).unwrap().is_none());
        assert_ne!(rotation.next(&overlapping, now, true).unwrap().unwrap().certificate, overlapping.certificate);
    }

    #[test]
    fn replaces_at_once_a_certificate_from_another_ca() {
        let (rotation, now) = (rotation("a.svc"), OffsetDateTime::now_utc());
        let [ours, theirs] = [(); 2].map(|()| rotation.first(now).unwrap());
        let self_signed = (theirs.ca_bundle, theirs.ca_key);
        for (certificate, key) in [(theirs.certificate, theirs.key), self_signed] {
            let mixed = Material { certificate, key, ..ours.clone() };
            assert!(!rotation.is_fit_to_serve(&mixed, now));
            assert!(mixed.identity().unwrap().check(None, std::slice::from_ref(&ours.ca_bundle)).is_err());
            let healed = rotation.next(&mixed, now, false).unwrap().unwrap();
            assert!(rotation.is_fit_to_serve(&healed, now) && healed.ca_bundle == ours.ca_bundle);
        }
    }

    #[test]
    fn replaces_at_once_what_has_expired_or_names_another_service() {
        let now = OffsetDateTime::now_utc();
        let material = rotation("a.svc").first(now).unwrap();
        let renamed = rotation("b.svc").next(&material, now, false).unwrap().unwrap();
        assert!(
            renamed.ca_bundle == material.ca_bundle
                && Summary::of(renamed.certificate.as_bytes()).unwrap().covers(&["b.svc".into()])
        );
        let late = now + Duration::days(4000);
        let renewed = rotation("a.svc").next(&material, late, false).unwrap().unwrap();
        assert!(is_trusted(&renewed.certificate, &renewed.ca_bundle, late));
    }
}
