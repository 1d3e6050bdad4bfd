//! taintgate against a real API server, controller manager and scheduler. Run it with `tests/cluster/run`.

#[path = "../support/mod.rs"]
mod support;

mod admission;
mod audit_page;
mod chart;
mod connect;
mod control_plane;
mod daemon_sets;
mod devices;
mod guard;
mod guard_inputs;
mod guard_parity;
mod install;
mod kubectl_parity;
mod kustomize_parity;
mod load;
mod outage;
mod predictions;
mod publishing;
mod relay;
mod release;
mod scheduling;
mod self_service;
mod tenants;
