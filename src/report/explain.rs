//! An explanation for people.

use std::io::{self, Write};

use super::Terminal;
use crate::explain::{Blocker, Explanation, NodeGroup, Obstacle};
use crate::text::{counted, listed, printable};

pub fn write(out: &mut dyn Write, explanation: &Explanation, terminal: Terminal) -> io::Result<()> {
    let Explanation { object, nodes, blocked, .. } = explanation;
    let total = counted(nodes.len() + blocked.iter().map(|group| group.nodes.len()).sum::<usize>(), "node");
    let bound = explanation.bound_to.as_ref().map(|node| format!(" is bound to {node}, and")).unwrap_or_default();
    let verdict = if nodes.is_empty() {
        format!("fits none of {total}")
    } else {
        format!("fits {} of {total}: {}", nodes.len(), listed(nodes))
    };
    writeln!(out, "{}\n", printable(&format!("{object}{bound} {verdict}")))?;

    let pools = explanation
        .pools
        .iter()
        .map(|pool| [pool.name.clone(), if pool.applied { "yes" } else { "no" }.to_owned(), pool.reason.clone()]);
    terminal.write_section(out, "Pools", ["POOL", "APPLIES", "WHY"], pools)?;
    if explanation.pools.is_empty() {
        writeln!(out, "No pool of the policy matches it.\n")?;
    }
    terminal.write_section(out, "Blocked", ["NODES", "BY", "FIX"], blocked.iter().map(group_row))?;
    let findings = explanation
        .findings
        .iter()
        .map(|record| [record.severity.as_str().to_owned(), record.rule.id().to_owned(), record.message.clone()]);
    terminal.write_section(out, "The webhook's verdict on a new pod", ["SEVERITY", "RULE", "PROBLEM"], findings)?;
    let fix = explanation.smallest_fix.iter().map(|fix| format!("Smallest fix: {fix}"));
    fix.chain(explanation.notes.iter().cloned()).try_for_each(|line| writeln!(out, "{}", printable(&line)))
}

fn group_row(group: &NodeGroup) -> [String; 3] {
    let pool = group.pool.as_ref().map(|pool| format!(" (pool {pool})")).unwrap_or_default();
    [
        format!("{}{pool}", printable(&listed(&group.nodes))),
        group.blockers.iter().map(describe).collect::<Vec<_>>().join("\n"),
        group.fix(),
    ]
}

fn describe(blocker: &Blocker) -> String {
    let kind = match blocker.kind {
        Obstacle::Taint => "taint",
        Obstacle::NodeSelector => "nodeSelector",
        Obstacle::Affinity => "affinity",
        Obstacle::NodeName => "nodeName",
    };
    format!(
        "{kind} {}{}",
        blocker.detail,
        blocker.near_miss.as_ref().map(|miss| format!("\n  near miss: {miss}")).unwrap_or_default()
    )
}
