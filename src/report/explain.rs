//! An explanation for people: the cause and the fix, then each group of nodes.

use std::io::{self, Write};

use super::Terminal;
use crate::explain::{Blocker, Explanation, NodeGroup};
use crate::text::{counted, listed, printable};

pub fn write(out: &mut dyn Write, explanation: &Explanation, terminal: Terminal) -> io::Result<()> {
    terminal.write_heading(out, &explanation.cause)?;
    if let Some(message) = &explanation.scheduler_message {
        terminal.write_paragraph(out, &format!("The scheduler says: {message}"))?;
    }
    if let Some(fix) = &explanation.smallest_fix {
        terminal.write_paragraph(out, &format!("Smallest fix: {fix}"))?;
    }
    writeln!(out)?;

    // The nearest group keeps its row even if it is closed, since it may be what the author wanted.
    let is_folded = |(position, group): &(usize, &NodeGroup)| {
        group.closed && !(*position == 0 && group.is_wanted() && !explanation.schedulable)
    };
    let (closed, others): (Vec<_>, Vec<_>) = explanation.blocked.iter().enumerate().partition(is_folded);
    let closed: Vec<_> = closed.into_iter().map(|(_, group)| group).collect();
    let rows = others.into_iter().map(|(_, group)| group_row(group)).chain(closed_row(&closed));
    terminal.write_section(out, "Blocked", ["NODES", "BY", "FIX"], rows)?;
    let pools = explanation
        .pools
        .iter()
        .map(|pool| [pool.name.clone(), if pool.applied { "yes" } else { "no" }.to_owned(), pool.reason.clone()]);
    terminal.write_section(out, "Pools", ["POOL", "APPLIES", "WHY"], pools)?;
    let findings = (explanation.findings.iter())
        .map(|record| [record.severity.as_str().to_owned(), record.rule.id().to_owned(), record.message.clone()]);
    terminal.write_section(out, "The webhook's verdict on a new pod", ["SEVERITY", "RULE", "PROBLEM"], findings)?;
    if explanation.pools.is_empty() {
        writeln!(out, "No pool of the policy matches it.")?;
    }
    explanation.notes.iter().try_for_each(|note| terminal.write_paragraph(out, note))
}

fn group_row(group: &NodeGroup) -> [String; 3] {
    let node_pools = group.node_pools.iter().map(|name| format!("NodePool {name}"));
    let places = listed(group.nodes.iter().cloned().chain(node_pools));
    let pool = group.pool.as_ref().map(|pool| format!(" (pool {pool})")).unwrap_or_default();
    let blockers: Vec<_> = group.blockers.iter().map(describe).collect();
    [printable(&format!("{places}{pool}")).into_owned(), blockers.join("\n"), group.fix()]
}

fn closed_row(groups: &[&NodeGroup]) -> Option<[String; 3]> {
    let mut pools: Vec<_> = groups.iter().filter_map(|group| group.pool.as_deref()).collect();
    pools.sort_unstable();
    pools.dedup();
    let nodes = counted(groups.iter().map(|group| group.nodes.len()).sum(), "node");
    let places = format!("{nodes} in {}", counted(pools.len(), "closed pool"));
    (!pools.is_empty())
        .then(|| [places, printable(&format!("reserved for others: {}", listed(pools))).into_owned(), String::new()])
}

fn describe(blocker: &Blocker) -> String {
    let near_miss = blocker.near_miss.as_ref().map(|miss| format!("\nnear miss: {miss}"));
    blocker.describe() + &near_miss.unwrap_or_default()
}
