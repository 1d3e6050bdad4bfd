//! An audit as tables.

use std::io::{self, Write};

use super::Terminal;
use crate::audit::Audit;
use crate::findings::Record;
use crate::policy::Severity;
use crate::text::counted;

pub fn write(out: &mut dyn Write, audit: &Audit, terminal: Terminal) -> io::Result<()> {
    let pools = audit.pools.iter().map(|pool| {
        [
            pool.name.clone(),
            if pool.reserved { "reserved" } else { "open" }.to_owned(),
            pool.nodes.to_string(),
            pool.pods.to_string(),
        ]
    });
    terminal.write_section(out, "Pools", ["POOL", "ACCESS", "NODES", "PODS"], pools)?;
    let injections = audit.injections.iter().map(|injected| [injected.object.to_string(), injected.changes.join("\n")]);
    terminal.write_section(out, "Injected at the next restart", ["WORKLOAD", "CHANGE"], injections)?;
    let is_drift = |record: &Record| record.object.namespace.is_empty();
    let findings = |is_shown: &dyn Fn(&Record) -> bool| {
        audit.report.findings.iter().filter(|record| is_shown(record)).map(finding_row).collect::<Vec<_>>()
    };
    terminal.write_section(
        out,
        "Warnings",
        ["WORKLOAD", "RULE", "PROBLEM"],
        findings(&|record| !is_drift(record) && record.severity == Severity::Warn),
    )?;
    terminal.write_section(out, "Nodes and pools", ["OBJECT", "RULE", "PROBLEM"], findings(&is_drift))?;
    terminal.write_section(
        out,
        "Denied in enforce mode",
        ["WORKLOAD", "RULE", "PROBLEM"],
        findings(&|record| !is_drift(record) && record.severity == Severity::Deny),
    )?;
    writeln!(out, "{}", summary(audit))
}

fn finding_row(record: &Record) -> [String; 3] {
    let (problem, fix) = record.problem_and_fix();
    [record.object.to_string(), record.rule.id().to_owned(), format!("{problem}\n{fix}")]
}

fn summary(audit: &Audit) -> String {
    let incomplete = if audit.report.errors.is_empty() { "" } else { " (incomplete)" };
    let (nodes, pods, injected) = (
        counted(audit.node_count, "node"),
        counted(audit.pod_count, "pod"),
        counted(audit.injections.len(), "workload"),
    );
    format!("{nodes}, {pods}: {}, {injected} to be injected{incomplete}", super::text::tally(&audit.report))
}
