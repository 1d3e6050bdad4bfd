//! An audit as one page that needs nothing else.

mod reach;
mod room;

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::audit::Audit;
use crate::findings::Record;
use crate::policy::Severity;
use crate::text::printable;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// Prints as text in an element or a quoted attribute.
struct Escaped<T>(T);

impl<T: fmt::Display> fmt::Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&html_escape::encode_quoted_attribute(&printable(&self.0.to_string())))
    }
}

/// The Content-Security-Policy source that allows exactly this inline text.
fn hash_source(text: &str) -> String {
    format!("'sha256-{}'", BASE64_STANDARD.encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes())))
}

pub fn write(out: &mut dyn Write, audit: &Audit) -> io::Result<()> {
    let (style, script) = (hash_source(STYLE), hash_source(SCRIPT));
    writeln!(out, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
    writeln!(
        out,
        r#"<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src {style}; script-src {script}">"#
    )?;
    writeln!(out, r#"<meta name="viewport" content="width=device-width, initial-scale=1">"#)?;
    writeln!(
        out,
        "<title>taintgate audit</title>\n<style>{STYLE}</style>\n<main>\n<h1>taintgate audit</h1>\n<p>{}.</p>",
        super::audit::verdict(audit)
    )?;
    write_summary(out, audit)?;
    let (findings, injected_title) = super::audit::fold_missed_injections(audit);
    write_findings(out, &findings)?;
    if !audit.pools.is_empty() {
        writeln!(out, "<h2>Room in each pool</h2>")?;
        room::write(out, audit)?;
        writeln!(out, "<h2>Which namespaces reach which pools</h2>")?;
        reach::write(out, audit)?;
    }
    write_table(out, super::audit::AT_RISK, ["Workload", "Why"], super::audit::at_risk_rows(audit))?;
    write_table(out, &injected_title, ["Workloads", "Change"], super::audit::injection_rows(audit))?;
    write_table(out, "Exemptions", ["Reason", "Ends", "Hides"], super::audit::exemption_rows(audit))?;
    writeln!(out, "</main>\n<script>{SCRIPT}</script>\n</html>")
}

/// Writes nothing if there are no rows. A newline in a cell starts a new line in it.
fn write_table<const N: usize>(
    out: &mut dyn Write,
    title: &str,
    header: [&str; N],
    rows: Vec<[String; N]>,
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(out, "<h2>{title}</h2>\n<table><thead><tr><th>{}<tbody>", header.join("<th>"))?;
    for row in rows {
        let cells = row.map(|cell| cell.lines().map(|line| Escaped(line).to_string()).collect::<Vec<_>>().join("<br>"));
        writeln!(out, "<tr><td>{}", cells.join("<td>"))?;
    }
    writeln!(out, "</table>")
}

fn write_summary(out: &mut dyn Write, audit: &Audit) -> io::Result<()> {
    let report = &audit.report;
    report.errors.iter().try_for_each(|error| writeln!(out, r#"<p class="aside deny">{}</p>"#, Escaped(error)))?;
    report.notes.iter().try_for_each(|note| writeln!(out, r#"<p class="aside">Note: {}.</p>"#, Escaped(note)))?;
    let (denials, warnings) = (report.count(Severity::Deny), report.count(Severity::Warn));
    let figures = [
        ("Denials", denials, "deny"),
        ("Warnings", warnings, "warn"),
        ("Workloads to inject", audit.injections.len(), ""),
        ("Pools", audit.pools.len(), ""),
        ("Nodes", audit.node_count, ""),
        ("Pods", audit.pod_count, ""),
    ];
    writeln!(out, "<dl>")?;
    for (label, count, class) in figures {
        writeln!(out, r#"<div><dt>{label}<dd class="{}">{count}</div>"#, if count == 0 { "" } else { class })?;
    }
    writeln!(out, "</dl>")
}

fn write_findings(out: &mut dyn Write, findings: &[&Record]) -> io::Result<()> {
    writeln!(out, "<h2>Findings</h2>")?;
    if findings.is_empty() {
        return writeln!(out, "<p>None.</p>");
    }
    writeln!(out, r#"<form id="filters"><input name="text" type="search" placeholder="Search" aria-label="Search">"#)?;
    let choices = |of: fn(&Record) -> &str| {
        findings.iter().copied().map(of).filter(|choice| !choice.is_empty()).collect::<BTreeSet<_>>()
    };
    for (name, choices) in [
        ("severity", choices(|record| record.severity.as_str())),
        ("rule", choices(|record| record.rule.id())),
        ("namespace", choices(|record| &record.object.namespace)),
    ] {
        write!(out, r#"<select name="{name}" aria-label="{name}"><option value="">Any {name}"#)?;
        choices.into_iter().try_for_each(|choice| write!(out, r#"<option value="{0}">{0}"#, Escaped(choice)))?;
        writeln!(out, "</select>")?;
    }
    writeln!(
        out,
        r#"<output name="shown"></output></form><div class="scrolls"><table id="findings"><thead><tr><th>Severity<th>Rule<th>Object<th>Problem and fix<tbody>"#
    )?;
    for record in findings {
        let (severity, rule, (problem, fix)) = (record.severity.as_str(), record.rule.id(), record.problem_and_fix());
        write!(
            out,
            r#"<tr data-severity="{severity}" data-rule="{rule}" data-namespace="{}">"#,
            Escaped(&record.object.namespace)
        )?;
        writeln!(
            out,
            r#"<td class="{severity}">{severity} <td><code>{rule}</code> <td class="name">{} <td>{} <span class="fix">{}</span>"#,
            Escaped(&record.object),
            Escaped(problem),
            Escaped(fix)
        )?;
    }
    writeln!(out, "</table></div>")
}
