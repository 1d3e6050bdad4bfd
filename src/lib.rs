//! taintgate: an admission webhook, a CI checker and a cluster inspector for Kubernetes taints and tolerations.
//!
//! The library exists for the binary, its tests and its benchmarks. `docs/architecture.md` has the layout.

pub mod audit;
pub mod check;
pub mod cli;
pub mod cluster;
pub mod diff;
pub mod engine;
pub mod explain;
pub mod field_path;
pub mod findings;
pub mod guard;
pub mod init;
pub mod manifest;
pub mod model;
pub mod policy;
pub mod policy_files;
pub mod policy_test;
pub mod report;
pub mod scheduler;
pub mod self_service;
pub mod simulate;
pub mod snapshot;
pub mod text;
pub mod tls;
pub mod triage;
pub mod webhook;
pub mod yaml;
