//! taintgate: an admission webhook, a CI checker and a cluster inspector for Kubernetes taints and tolerations.
//!
//! The library exists for the binary, its tests and its benchmarks, and only what those use is public.
//! `docs/architecture.md` has the layout.

mod audit;
pub mod check;
pub mod cli;
pub mod cluster;
pub mod diff;
pub mod engine;
mod explain;
mod field_path;
mod findings;
mod guard;
mod init;
pub mod manifest;
pub mod model;
pub mod policy;
pub mod policy_files;
mod policy_test;
pub mod report;
mod scheduler;
pub mod self_service;
pub mod simulate;
mod snapshot;
mod text;
pub mod tls;
mod triage;
pub mod webhook;
pub mod yaml;
