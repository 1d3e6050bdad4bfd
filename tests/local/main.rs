//! Everything that needs no cluster.

#[path = "../support/mod.rs"]
mod support;

mod check_fix;
mod check_input;
mod check_output;
mod cluster_commands;
mod devices;
mod docs;
mod examples;
mod explain;
mod forecast;
mod gate;
mod gitops;
mod guard;
mod init;
mod injection;
mod isolation;
mod kustomize;
mod lookups;
mod mutate;
mod policy;
mod policy_diff;
mod policy_diff_random;
mod policy_folder;
mod policy_test;
mod pools;
mod prediction;
mod reader;
mod recipes;
mod rules;
mod serve;
mod simulate;
mod snapshots;
mod spelling;
mod staged_pools;
mod strain;
mod tenants;
mod updates;
mod verdicts;
