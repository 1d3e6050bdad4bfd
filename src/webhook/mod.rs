//! The admission webhook: HTTP, reviews, and keeping its policy, certificate and registration current.

mod admission;
mod answer;
mod app;
mod body;
mod certificate;
mod configuration;
mod connections;
mod default_seconds;
mod guard_objects;
mod labelling;
mod listener;
mod lookups;
mod metrics;
mod policy_source;
mod query;
mod refusals;
mod registrar;
mod reload;
mod review;
mod routes;
mod server;
mod signals;
mod trim;

pub use admission::{Admission, Phase, Rejection};
pub use certificate::CertificateSource;
pub use policy_source::PolicySource;
pub use registrar::registration_of;
pub use server::{Server, Settings, StartError};

/// How often files are reread and the cluster's objects compared with what they should be.
const POLL_INTERVAL: std::time::Duration = std::time::Duration::from_millis(500);
