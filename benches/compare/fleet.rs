//! The cluster commands on saved output, up to Kubernetes' own limits.

use std::io::{BufWriter, Write};

use serde_json::{Value, json};
use taintgate::yaml::to_block;

use crate::inputs::{POOL_LABEL, captured, cloud_node, configure, pool_name};
use crate::measure::{scaling_row, table, timed};
use crate::support::objects::{WILDCARD, in_namespace, required, workload};
use crate::support::sample_cluster::running;
use crate::support::{BINARY, Folder, yaml};

const POOLS: usize = 50;

/// Thirty pods a node: two DaemonSets', and the rest in workloads of ten, a fifth of them StatefulSets.
fn objects(nodes: usize) -> impl Iterator<Item = Value> {
    let mut stored = captured("benches/peers/review-3k.json")["request"]["object"].take();
    stored["metadata"].as_object_mut().unwrap().remove("managedFields");
    stored["spec"].as_object_mut().unwrap().remove("affinity");
    let conditions = ["Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}));
    stored["status"] = json!({"phase": "Running", "conditions": conditions});
    let pod = move |name: String, labels: Value| {
        let mut pod = stored.clone();
        (pod["metadata"]["name"], pod["metadata"]["labels"]) = (json!(name), labels);
        pod
    };
    let agent_pod = pod.clone();
    let agents = (0..2 * nodes).map(move |number| {
        let mut pod = agent_pod(format!("agent-{number}"), json!({"app": "agent"}));
        let node = format!("node-{}", number / 2);
        json_patch::merge(
            &mut pod["spec"],
            &yaml(&format!(
                "{{{WILDCARD}, {}}}",
                required(&format!("{{matchFields: [{{key: metadata.name, operator: In, values: [{node}]}}]}}"))
            )),
        );
        running("monitoring", &node, &format!("DaemonSet/agent-{}", number % 2), pod)
    });
    let apps = (0..nodes * 28 / 10).flat_map(move |app| {
        let (name, namespace, is_stateful) = (format!("app-{app}"), format!("ns-{}", app / 7), app % 5 == 0);
        let labels = if app % 3 == 0 { format!("{POOL_LABEL}: {}", pool_name(app % POOLS)) } else { String::new() };
        let owner = in_namespace(
            &namespace,
            workload(
                if is_stateful { "StatefulSet" } else { "Deployment" },
                &name,
                &labels,
                if app % 100 == 0 { WILDCARD } else { "" },
            ),
        );
        let pods = (0..10).map(|replica| {
            let mut labels = owner["spec"]["template"]["metadata"]["labels"].clone();
            let (key, value, owner) = if is_stateful {
                ("statefulset.kubernetes.io/pod-name", format!("{name}-{replica}"), format!("StatefulSet/{name}"))
            } else {
                ("pod-template-hash", "abc".to_owned(), format!("ReplicaSet/{name}-abc"))
            };
            labels[key] = json!(value);
            running(
                &namespace,
                &format!("node-{}", (app * 10 + replica) % nodes),
                &owner,
                pod(format!("{name}-{replica}"), labels),
            )
        });
        pods.chain([owner.clone()]).collect::<Vec<_>>()
    });
    let daemon_sets = (0..2)
        .map(|number| in_namespace("monitoring", workload("DaemonSet", &format!("agent-{number}"), "", WILDCARD)));
    (0..nodes).map(|number| cloud_node(number, POOLS)).chain(daemon_sets).chain(agents).chain(apps)
}

/// One List in each format, indented as kubectl does.
fn save(folder: &Folder, nodes: usize) -> std::io::Result<()> {
    let [mut json, mut yaml] = ["json", "yaml"]
        .map(|format| BufWriter::new(std::fs::File::create(folder.path(&format!("{nodes}.{format}"))).unwrap()));
    write!(json, "{{\n    \"apiVersion\": \"v1\",\n    \"items\": [")?;
    writeln!(yaml, "apiVersion: v1\nitems:")?;
    for (index, object) in objects(nodes).enumerate() {
        write!(json, "{}", if index == 0 { "" } else { "," })?;
        for line in format!("{object:#}").lines() {
            write!(json, "\n        {}{line}", &line[..line.len() - line.trim_start().len()])?;
        }
        writeln!(yaml, "- {}", to_block(&object).join("\n  "))?;
    }
    writeln!(json, "\n    ],\n    \"kind\": \"List\"\n}}")?;
    writeln!(yaml, "kind: List")
}

pub fn run() {
    let folder = Folder::new();
    configure(&folder, POOLS);
    for nodes in [500, 5000] {
        save(&folder, nodes).unwrap();
    }
    let [json, yaml] =
        ["json", "yaml"].map(|format| folder.path(&format!("5000.{format}")).metadata().unwrap().len() / 1_000_000);
    println!("\nThe large cluster is {json} MB as JSON and {yaml} MB as YAML.");
    table("job | 500 nodes, 15,000 pods | 5,000 nodes, 150,000 pods | ratio | peak memory");
    for (job, format) in [
        ("audit", "json"),
        ("audit", "yaml"),
        ("audit -o html", "json"),
        ("init", "json"),
        ("explain deploy/app-3", "json"),
        ("simulate taint -l kubernetes.io/os repair:NoExecute", "json"),
    ] {
        scaling_row(
            &format!("{job}, from {format}"),
            [500, 5000].map(|nodes| timed(&folder, BINARY, &format!("{job} -p policy.yaml --from {nodes}.{format}"))),
        );
    }
}
