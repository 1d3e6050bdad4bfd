//! An audit for people: the verdict, then what stands in the way of enforcing, then the rest. Each thing is said once.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};

use super::Terminal;
use crate::audit::{Audit, ExemptionUse, PoolSummary, Standing};
use crate::engine::Rule;
use crate::findings::Record;
use crate::policy::Severity;
use crate::text::{counted, listed, printable};

const MAX_POOLS_IN_FULL: usize = 12;
const INJECTED: &str = "Injected at the next restart";
pub(super) const AT_RISK: &str = "At risk in a restart, with or without this policy";

pub fn write(out: &mut dyn Write, audit: &Audit, terminal: Terminal) -> io::Result<()> {
    terminal.write_heading(out, &verdict(audit))?;
    writeln!(out)?;
    let (shown, injected_title) = fold_missed_injections(audit);
    let (denials, warnings): (Vec<_>, Vec<_>) = shown.into_iter().partition(|record| record.severity == Severity::Deny);
    let (empty_pools, warnings): (Vec<_>, Vec<_>) =
        warnings.into_iter().partition(|record| record.rule == Rule::EmptyPool);
    let header = ["OBJECT", "RULE", "PROBLEM"];
    terminal.write_section(out, "Denied in enforce mode", header, finding_rows(&denials))?;
    let mut rows = finding_rows(&warnings);
    rows.extend(empty_pool_rows(&empty_pools));
    terminal.write_section(out, "Warnings", header, rows)?;
    terminal.write_section(out, &injected_title, ["WORKLOAD", "CHANGE"], injection_rows(audit))?;
    terminal.write_section(out, AT_RISK, ["WORKLOAD", "WHY"], at_risk_rows(audit))?;
    terminal.write_section(out, "Exemptions", ["REASON", "ENDS", "HIDES"], exemption_rows(audit))?;

    let (mut used, idle): (Vec<_>, Vec<_>) = audit.pools.iter().partition(|pool| pool.is_used());
    let used_count = used.len();
    if used_count > MAX_POOLS_IN_FULL {
        used.retain(|pool| pool.pods_without_room > 0 || pool.room.iter().any(|room| room.before != room.after));
    }
    let unchanged = used_count - used.len();
    let header = ["POOL", "ACCESS", "NODES", "PODS", "REQUESTED TODAY AND AFTER"];
    terminal.write_section(out, "Pools", header, used.into_iter().map(pool_row))?;
    let mut totals = format!("Read {} and {}.", counted(audit.node_count, "node"), counted(audit.pod_count, "pod"));
    let hidden = [(idle.len(), "that no workload uses"), (unchanged, "whose requests would not change")];
    let hidden = hidden.into_iter().filter(|(count, _)| *count > 0);
    let hidden: Vec<_> = hidden.map(|(count, why)| format!("{} {why}", counted(count, "pool"))).collect();
    if !hidden.is_empty() {
        totals += &format!(" Not shown: {}.", listed(hidden));
    }
    writeln!(out, "{totals}")
}

/// The findings but for the warnings that only repeat the list of injections, and a title for that list that counts those.
pub(super) fn fold_missed_injections(audit: &Audit) -> (Vec<&Record>, String) {
    let injected: HashSet<_> = audit.injections.iter().map(|injected| &injected.object).collect();
    let is_repeated = |record: &&Record| is_missed_injection(record) && injected.contains(&record.object);
    let (repeated, shown): (Vec<_>, Vec<_>) = audit.report.findings.iter().partition(is_repeated);
    match repeated.len() {
        0 => (shown, INJECTED.to_owned()),
        count => {
            let warnings = counted(count, "warning");
            (shown, format!("{INJECTED} (* runs without it today: {warnings} of {})", Rule::MissingPlacement.id()))
        }
    }
}

fn is_missed_injection(record: &Record) -> bool {
    record.rule == Rule::MissingPlacement && record.severity == Severity::Warn
}

pub(super) fn verdict(audit: &Audit) -> String {
    let is_complete = audit.report.errors.is_empty();
    let verdict = match (audit.report.count(Severity::Deny), is_complete) {
        (0, true) => "Nothing would be denied or stranded",
        (0, false) => "Incomplete, so there is no verdict",
        (_, true) => "Not ready to enforce",
        (_, false) => "Not ready to enforce, and incomplete",
    };
    let injected = counted(audit.injections.len(), "workload");
    format!("{verdict}: {}, {injected} to be injected", super::text::tally(&audit.report))
}

/// A row for each distinct problem, with all the objects that have it. Rows that share a fix end with it once.
fn finding_rows(records: &[&Record]) -> Vec<[String; 3]> {
    let mut by_fix = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for record in records {
        let (problem, fix) = record.problem_and_fix();
        by_fix.entry((record.rule.id(), fix)).or_default().entry(problem).or_default().push(record.object.to_string());
    }
    let mut rows = Vec::new();
    for ((rule, fix), problems) in by_fix {
        let mut problems: Vec<_> = problems.into_iter().collect();
        problems.sort_by(|(_, a), (_, b)| a.cmp(b));
        rows.extend(problems.into_iter().map(|(problem, objects)| [objects.join("\n"), rule.into(), problem.into()]));
        if let Some([.., problem]) = rows.last_mut() {
            *problem = format!("{problem}\n{fix}");
        }
    }
    rows
}

fn empty_pool_rows(records: &[&Record]) -> Vec<[String; 3]> {
    if records.len() < 2 {
        return finding_rows(records);
    }
    let names = listed(records.iter().map(|record| &record.object.name));
    let problem = format!("No node is in these pools: {names}.\n{}", records[0].problem_and_fix().1);
    vec![[counted(records.len(), "pool"), records[0].rule.id().to_owned(), problem]]
}

pub(super) fn injection_rows(audit: &Audit) -> Vec<[String; 2]> {
    let mut by_change = BTreeMap::<_, Vec<_>>::new();
    let missed = audit.report.findings.iter().filter(|record| is_missed_injection(record));
    let missed: HashSet<_> = missed.map(|record| &record.object).collect();
    for injected in &audit.injections {
        let mark = if missed.contains(&injected.object) { " *" } else { "" };
        by_change.entry(&injected.changes).or_default().push(format!("{}{mark}", injected.object));
    }
    by_change.into_iter().map(|(changes, objects)| [objects.join("\n"), changes.join("\n")]).collect()
}

pub(super) fn at_risk_rows(audit: &Audit) -> Vec<[String; 2]> {
    audit.at_risk.iter().map(|risk| [risk.object.to_string(), risk.reason.clone()]).collect()
}

pub(super) fn exemption_rows(audit: &Audit) -> Vec<[String; 3]> {
    let row = |used: &ExemptionUse| {
        let end = used.expires.as_deref().unwrap_or("never");
        let ends = match used.standing {
            Standing::Expired => format!("{end}: expired"),
            Standing::EndsSoon => format!("{end}: soon"),
            Standing::InForce => end.to_owned(),
        };
        let hidden: Vec<_> = used.hides.iter().map(|hidden| format!("{}: {}", hidden.object, hidden.rule)).collect();
        let hides = if hidden.is_empty() { "nothing: unused".to_owned() } else { hidden.join("\n") };
        [printable(&used.reason).into_owned(), ends, hides]
    };
    audit.exemptions.iter().map(row).collect()
}

fn pool_row(pool: &PoolSummary) -> [String; 5] {
    let room = pool.room.iter().map(|room| {
        let [before, after] = room.percentages();
        format!("{} {before}% -> {after}%", room.resource)
    });
    let mut requested: Vec<_> = room.collect();
    if pool.pods_without_room > 0 {
        requested.push(format!("{} without a node", counted(pool.pods_without_room, "pod")));
    }
    [
        pool.name.clone(),
        if pool.reserved { "reserved" } else { "open" }.to_owned(),
        format!("{}{}", pool.nodes, if pool.can_grow { ", can grow" } else { "" }),
        pool.pods.to_string(),
        requested.join(", "),
    ]
}
