//! Everything that needs no cluster.

#[path = "../support/mod.rs"]
mod support;

mod check_fix;
mod check_input;
mod check_output;
mod cluster_commands;
mod docs;
mod examples;
mod explain;
mod forecast;
mod gate;
mod gitops;
mod init;
mod injection;
mod kustomize;
mod mutate;
mod policy;
mod reader;
mod rules;
mod serve;
mod simulate;
mod snapshots;
mod spelling;
mod strain;
mod updates;
