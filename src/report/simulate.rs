//! A simulated taint or drain for people: the verdict, then a table for each kind of consequence.

use std::io::{self, Write};

use super::Terminal;
use crate::simulate::{Drain, Eviction, Overrun, PodName, Simulation, Stranded};
use crate::text::{counted, listed, printable};

pub fn write(out: &mut dyn Write, simulation: &Simulation, terminal: Terminal) -> io::Result<()> {
    let Simulation { nodes, evicted, stranded, budgets, daemon_sets, spared, unblocked, .. } = simulation;
    let verdict = format!(
        "On {}: {} evicted, {} stranded, {} overrun, {} shut out",
        counted(nodes.len(), "node"),
        counted(evicted.len(), "pod"),
        stranded.len(),
        counted(budgets.len(), "budget"),
        counted(daemon_sets.len(), "DaemonSet")
    );
    write_verdict(out, &verdict, &simulation.errors, terminal)?;
    write_stranded(out, stranded, terminal)?;
    write_budgets(out, "PodDisruptionBudgets overrun (NoExecute ignores them)", budgets, terminal)?;
    let rows = evicted.iter().map(|eviction| {
        let [pod, owner, node] = pod_row(&eviction.pod);
        let after =
            if eviction.after_seconds == 0 { "at once".to_owned() } else { format!("{} s", eviction.after_seconds) };
        [pod, owner, node, after, fate(eviction)]
    });
    terminal.write_section(out, "Evicted", ["POD", "OWNER", "NODE", "AFTER", "THEN"], rows)?;
    for (title, pods) in [
        ("Staying, since they tolerate it", &simulation.staying),
        ("No longer to be evicted", spared),
        ("Waiting, and would gain a node", unblocked),
    ] {
        terminal.write_section(out, title, ["POD", "OWNER", "NODE"], pods.iter().map(pod_row))?;
    }
    let rows = daemon_sets.iter().map(|lost| {
        let effect = if lost.evicted { "its pod is removed" } else { "its pod stays, but is not replaced" };
        [qualified(&lost.namespace, &lost.name), listed(&lost.nodes), effect.to_owned()]
    });
    terminal.write_section(out, "DaemonSets that lose a node", ["DAEMONSET", "NODES", "EFFECT"], rows)?;
    writeln!(out, "Nothing was changed.")
}

pub fn write_drain(out: &mut dyn Write, drain: &Drain, terminal: Terminal) -> io::Result<()> {
    let Drain { nodes, evicted, stranded, blocked, budgets, slowed_by, .. } = drain;
    let end = match budgets.len() {
        0 if stranded.is_empty() => "would finish".to_owned(),
        0 => "would leave pods with nowhere to run".to_owned(),
        count => format!("would be blocked by {}", counted(count, "budget")),
    };
    let verdict = format!(
        "Draining {} {end}: {} evicted, {} without room, {} gone for good",
        counted(nodes.len(), "node"),
        counted(evicted.len(), "pod"),
        stranded.len(),
        evicted.iter().filter(|eviction| !eviction.replaced).count()
    );
    write_verdict(out, &verdict, &drain.errors, terminal)?;
    let rows = blocked.iter().map(|held| {
        let [pod, _, node] = pod_row(&held.pod);
        [pod, node, listed(&held.budgets), held.reason.clone()]
    });
    terminal.write_section(out, "Never evicted", ["POD", "NODE", "BUDGET", "WHY"], rows)?;
    write_stranded(out, stranded, terminal)?;
    write_budgets(out, "Budgets that make it wait for replacements to be ready", slowed_by, terminal)?;
    let rows = evicted.iter().filter(|eviction| !eviction.stranded).map(|eviction| {
        let [pod, owner, node] = pod_row(&eviction.pod);
        [pod, owner, node, fate(eviction)]
    });
    terminal.write_section(out, "Evicted", ["POD", "OWNER", "NODE", "THEN"], rows)?;
    writeln!(out, "Nothing was changed.")
}

fn write_verdict(out: &mut dyn Write, verdict: &str, errors: &[String], terminal: Terminal) -> io::Result<()> {
    terminal.write_heading(out, &format!("{verdict}{}", if errors.is_empty() { "" } else { " (incomplete)" }))?;
    writeln!(out)
}

fn write_stranded(out: &mut dyn Write, stranded: &[Stranded], terminal: Terminal) -> io::Result<()> {
    let rows = stranded.iter().map(|stranded| {
        let [pod, owner, node] = pod_row(&stranded.pod);
        [pod, owner, node, stranded.reason.clone()]
    });
    terminal.write_section(out, "With no other node to go to", ["POD", "OWNER", "NODE", "WHY"], rows)
}

fn write_budgets(out: &mut dyn Write, title: &str, budgets: &[Overrun], terminal: Terminal) -> io::Result<()> {
    let row = |budget: &Overrun| {
        [qualified(&budget.namespace, &budget.name), budget.allowed.to_string(), budget.evicted.to_string()]
    };
    terminal.write_section(out, title, ["BUDGET", "ALLOWS", "EVICTED"], budgets.iter().map(row))
}

fn qualified(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

fn pod_row(pod: &PodName) -> [String; 3] {
    let owner =
        if pod.owner.kind == "Pod" { "none".to_owned() } else { format!("{} {}", pod.owner.kind, pod.owner.name) };
    let node = if pod.node.is_empty() { "not scheduled" } else { &pod.node };
    [&qualified(&pod.namespace, &pod.name), &owner, node].map(|text| printable(text).into_owned())
}

fn fate(eviction: &Eviction) -> String {
    match eviction {
        Eviction { replaced: false, .. } => "gone for good".to_owned(),
        Eviction { stranded: true, .. } => "has nowhere to stay".to_owned(),
        Eviction { to: Some(node), tight: false, .. } => format!("replaced, as on {}", printable(node)),
        Eviction { to: Some(node), .. } => {
            format!("replaced on {}, if others do not take the room first", printable(node))
        }
        Eviction { new_node_from: Some(maker), .. } => format!("replaced on a new node from {maker}"),
        _ => "not moved".to_owned(),
    }
}
