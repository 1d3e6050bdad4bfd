//! taintgate: an admission webhook, a CI checker and a cluster inspector for Kubernetes taints and tolerations.
//!
//! The library exists for the binary, its tests and its benchmarks. `docs/architecture.md` has the layout.

pub mod checker;
pub mod cli;
pub mod cluster;
pub mod engine;
pub mod field_path;
pub mod insight;
pub mod manifest;
pub mod policy;
pub mod report;
pub mod scheduling;
pub mod text;
pub mod tls;
pub mod webhook;
pub mod yaml;
