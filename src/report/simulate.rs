//! A simulated taint as tables.

use std::io::{self, Write};

use super::Terminal;
use crate::simulate::{Eviction, PodName, Simulation};
use crate::text::{counted, listed, printable};

pub fn write(out: &mut dyn Write, simulation: &Simulation, terminal: Terminal) -> io::Result<()> {
    let Simulation { nodes, evicted, stranded, budgets, daemon_sets, spared, unblocked, .. } = simulation;
    terminal.write_section(
        out,
        "Evicted",
        ["POD", "OWNER", "NODE", "AFTER", "THEN"],
        evicted.iter().map(eviction_row),
    )?;
    for (title, pods) in [
        ("With no other node to go to", stranded),
        ("Staying, since they tolerate it", &simulation.staying),
        ("No longer to be evicted", spared),
        ("Waiting, and would gain a node", unblocked),
    ] {
        terminal.write_section(out, title, ["POD", "OWNER", "NODE"], pods.iter().map(pod_row))?;
    }
    let rows = budgets.iter().map(|budget| {
        [qualified(&budget.namespace, &budget.name), budget.allowed.to_string(), budget.evicted.to_string()]
    });
    terminal.write_section(
        out,
        "PodDisruptionBudgets overrun (NoExecute ignores them)",
        ["BUDGET", "ALLOWS", "EVICTED"],
        rows,
    )?;
    let effect =
        |is_evicted| if is_evicted { "its pod is removed" } else { "its pod stays, but is not replaced" }.to_owned();
    let rows = daemon_sets.iter().map(|lost| {
        [qualified(&lost.namespace, &lost.name), printable(&listed(&lost.nodes)).into(), effect(lost.evicted)]
    });
    terminal.write_section(out, "DaemonSets that lose a node", ["DAEMONSET", "NODES", "EFFECT"], rows)?;
    let [nodes, evicted, budgets, daemon_sets] =
        [(nodes.len(), "node"), (evicted.len(), "pod"), (budgets.len(), "budget"), (daemon_sets.len(), "DaemonSet")]
            .map(|(count, noun)| counted(count, noun));
    writeln!(
        out,
        "On {nodes}: {evicted} evicted, {} stranded, {budgets} overrun, {daemon_sets} shut out. Nothing was changed.",
        stranded.len()
    )
}

fn qualified(namespace: &str, name: &str) -> String {
    printable(&format!("{namespace}/{name}")).into_owned()
}

fn pod_row(pod: &PodName) -> [String; 3] {
    let owner =
        if pod.owner.kind == "Pod" { "none".to_owned() } else { format!("{} {}", pod.owner.kind, pod.owner.name) };
    [
        qualified(&pod.namespace, &pod.name),
        printable(&owner).into(),
        if pod.node.is_empty() { "not scheduled".into() } else { printable(&pod.node).into() },
    ]
}

fn eviction_row(eviction: &Eviction) -> [String; 5] {
    let [pod, owner, node] = pod_row(&eviction.pod);
    let then = match (eviction.replaced, eviction.stranded) {
        (false, _) => "gone for good",
        _ if eviction.pod.owner.kind == "DaemonSet" => "not moved",
        (true, true) => "has nowhere to stay",
        (true, false) => "replaced",
    };
    [
        pod,
        owner,
        node,
        if eviction.after_seconds == 0 { "at once".to_owned() } else { format!("{} s", eviction.after_seconds) },
        then.to_owned(),
    ]
}
