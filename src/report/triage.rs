//! What a developer sees: the pools of a namespace, and `explain` and `audit` without nodes.

use std::io::{self, Write};

use serde_json::json;

use super::Terminal;
use crate::policy::{Mode, POOL_LABEL, Placement, Severity};
use crate::self_service::{Offer, Offers, Way};
use crate::text::{counted, printable};
use crate::triage::{Account, Finding};

pub fn write_offers(out: &mut dyn Write, offers: &Offers, terminal: Terminal) -> io::Result<()> {
    let count = if offers.pools.is_empty() { "no pool".to_owned() } else { counted(offers.pools.len(), "pool") };
    let title = format!("The namespace {} may use {count}. Its mode is {}.", offers.namespace, offers.mode.as_str());
    terminal.write_heading(out, &title)?;
    if offers.pools.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    let row = |offer: &Offer| {
        let mut ways: Vec<_> = offer.ways.iter().map(|way| describe_way(offer, way)).collect();
        if offer.mode == Mode::Audit {
            ways.push("(in audit mode, nothing is injected yet)".to_owned());
        }
        let pods = match offer.placement {
            Placement::Required => "run only there",
            Placement::Preferred => "prefer it",
            Placement::None => "may run there",
        };
        let text = |field: &Option<String>| printable(field.as_deref().unwrap_or("-")).into_owned();
        [offer.name.clone(), ways.join("\n"), pods.to_owned(), text(&offer.description), text(&offer.contact)]
    };
    terminal.write_table(
        out,
        ["POOL", "HOW TO ASK", "ITS PODS", "DESCRIPTION", "CONTACT"],
        offers.pools.iter().map(row),
    )
}

fn describe_way(offer: &Offer, Way { label, pods }: &Way) -> String {
    match (label, pods) {
        (false, None) => "automatic".to_owned(),
        (false, Some(pods)) => format!("automatic for pods {pods}"),
        (true, None) => format!("label {POOL_LABEL}: {}", offer.name),
        (true, Some(pods)) => format!("label {POOL_LABEL}: {} on pods {pods}", offer.name),
    }
}

pub fn write_account(out: &mut dyn Write, account: &Account, terminal: Terminal) -> io::Result<()> {
    terminal.write_heading(out, &account.cause)?;
    let mut lines = Vec::new();
    lines.extend(account.smallest_fix.iter().map(|fix| format!("Smallest fix: {fix}")));
    lines.extend(
        account
            .scheduler_message
            .iter()
            .filter(|own| !account.cause.contains(*own))
            .map(|own| format!("The scheduler said: {own}")),
    );
    lines.extend(account.injected.iter().map(|injected| format!("Injected for {injected}")));
    lines.extend(account.would_inject.iter().map(|added| format!("A new pod would get {added}")));
    match (account.mode, account.findings.as_slice()) {
        (Some(mode), []) => {
            lines.push(format!("The policy, in {} mode, has no objection to a new pod.", mode.as_str()))
        }
        (_, findings) => {
            lines.extend(findings.iter().map(|own| format!("{} {}: {}", verb(own), own.rule, own.message)))
        }
    }
    let unsaid = account.failed_creates.iter().filter(|own| !account.cause.contains(&*printable(own)));
    lines.extend(unsaid.map(|message| format!("FailedCreate event: {message}")));
    writeln!(out)?;
    lines.iter().try_for_each(|line| terminal.write_paragraph(out, line))
}

fn verb(finding: &Finding) -> &'static str {
    match (finding.severity, finding.mode) {
        (Severity::Deny, Mode::Enforce) => "A new pod is denied by",
        (Severity::Deny, _) => "In enforce mode a new pod would be denied by",
        (Severity::Warn, _) => "Warning from",
    }
}

pub fn write_survey(out: &mut dyn Write, accounts: &[Account], terminal: Terminal) -> io::Result<()> {
    let stuck = || accounts.iter().filter(|account| account.is_stuck);
    let findings = |severity| accounts.iter().flat_map(|own| &own.findings).filter(move |own| own.severity == severity);
    let [denials, warnings] = [Severity::Deny, Severity::Warn].map(|severity| findings(severity).count());
    let title = format!(
        "{}: {}, {}, {} not running in full",
        counted(accounts.len(), "workload"),
        counted(denials, "denial"),
        counted(warnings, "warning"),
        stuck().count()
    );
    terminal.write_heading(out, &title)?;
    writeln!(out)?;
    let rows =
        stuck().map(|own| [own.cause.clone(), printable(own.smallest_fix.as_deref().unwrap_or("-")).into_owned()]);
    terminal.write_section(out, "Not running in full", ["CAUSE", "FIX"], rows)?;
    for (title, severity) in [("Denied in enforce mode", Severity::Deny), ("Warnings", Severity::Warn)] {
        let rows = findings(severity).map(|own| [own.object.to_string(), own.rule.clone(), own.message.clone()]);
        terminal.write_section(out, title, ["OBJECT", "RULE", "PROBLEM"], rows)?;
    }
    let placed = accounts.iter().filter(|own| own.injected.is_some() || !own.would_inject.is_empty());
    let rows = placed.map(|own| {
        let injected = printable(own.injected.as_deref().unwrap_or("-")).into_owned();
        [own.object.to_string(), injected, own.would_inject.join("\n")]
    });
    terminal.write_section(out, "Injection", ["OBJECT", "ITS PODS HAVE", "A NEW POD GETS"], rows)
}

/// The fields that every JSON report has, and the accounts under `workloads`.
pub fn write_survey_json(
    out: &mut dyn Write,
    accounts: &[Account],
    notes: &[String],
    errors: &[String],
) -> io::Result<()> {
    let findings: Vec<_> = accounts.iter().flat_map(|account| &account.findings).collect();
    let deny = findings.iter().filter(|finding| finding.severity == Severity::Deny).count();
    let summary = json!({"objects": accounts.len(), "deny": deny, "warn": findings.len() - deny});
    let errors: Vec<_> = errors.iter().map(|message| json!({"file": "incomplete", "message": message})).collect();
    let report =
        json!({"findings": findings, "summary": summary, "errors": errors, "notes": notes, "workloads": accounts});
    super::json::write_versioned(out, &report)
}
