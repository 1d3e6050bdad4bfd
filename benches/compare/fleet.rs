//! The cluster commands on saved output, up to Kubernetes' own limits.

use std::io::{BufWriter, Write};

use serde_json::{Value, json};
use taintgate::yaml::to_block;

use crate::inputs::{POOL_LABEL, captured, cloud_node, configure, pool_name};
use crate::measure::{scaling_row, table, timed};
use crate::support::objects::{WILDCARD, in_namespace, required, workload};
use crate::support::random_fleet::{HOST, ZONE, ZONES, apart, bound_volume, mounting};
use crate::support::sample_cluster::running;
use crate::support::{BINARY, Folder, yaml};

const POOLS: usize = 50;

/// Thirty pods a node: two DaemonSets', and the rest in workloads of ten, a fifth of them StatefulSets.
///
/// Every pod has requests. Each StatefulSet's pods have a zonal volume, a quarter of the workloads have anti-affinity, a
/// tenth are spread over zones, and each has a budget. A third run outside the pool that the policy sends them to.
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
        let mut fields = vec![format!("serviceAccountName: {name}")];
        if app % 4 == 0 {
            fields.push(apart(&name, HOST));
        }
        if app % 10 == 1 {
            fields.push(format!("topologySpreadConstraints: [{{maxSkew: 2, topologyKey: {ZONE}, whenUnsatisfiable: DoNotSchedule, labelSelector: {{matchLabels: {{app: {name}}}}}}}]"));
        }
        if app % 100 == 0 {
            fields.push(WILDCARD.to_owned());
        }
        let (kind, fields) = (if is_stateful { "StatefulSet" } else { "Deployment" }, fields.join(", "));
        let resources = json!({"requests": {"cpu": format!("{}m", 100 + app % 19 * 100), "memory": format!("{}Mi", 256 + app % 23 * 256)}});
        let mut owner = in_namespace(&namespace, workload(kind, &name, &labels, &fields));
        owner["spec"]["template"]["spec"]["containers"][0]["resources"] = resources.clone();
        let budget = yaml(&format!("{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{namespace: {namespace}, name: {name}}}, spec: {{selector: {{matchLabels: {{app: {name}}}}}}}, status: {{disruptionsAllowed: 1}}}}"));
        let (mut objects, fields) = (vec![budget], yaml(&format!("{{{fields}}}")));
        for replica in 0..10 {
            let (pod_name, node) = (format!("{name}-{replica}"), (app * 10 + replica) % nodes);
            let mut pod = pod(pod_name.clone(), owner["spec"]["template"]["metadata"]["labels"].clone());
            json_patch::merge(&mut pod["spec"], &fields);
            pod["spec"]["containers"][0]["resources"] = resources.clone();
            let controller = if is_stateful {
                pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = json!(pod_name);
                json_patch::merge(&mut pod["spec"], &yaml(&format!("{{{}}}", mounting(&pod_name))));
                objects.extend(bound_volume(&namespace, &pod_name, ZONE, ZONES[node % 3]));
                format!("StatefulSet/{name}")
            } else {
                pod["metadata"]["labels"]["pod-template-hash"] = json!("abc");
                format!("ReplicaSet/{name}-abc")
            };
            objects.push(running(&namespace, &format!("node-{node}"), &controller, pod));
        }
        objects.push(owner);
        objects
    });
    let daemon_sets = (0..2)
        .map(|number| in_namespace("monitoring", workload("DaemonSet", &format!("agent-{number}"), "", WILDCARD)));
    let zoned = |number| {
        let mut node = cloud_node(number, POOLS);
        node["metadata"]["labels"][ZONE] = json!(ZONES[number % 3]);
        node
    };
    (0..nodes).map(zoned).chain(daemon_sets).chain(agents).chain(apps)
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
        ("simulate drain -l topology.kubernetes.io/zone=a", "json"),
    ] {
        scaling_row(
            &format!("{job}, from {format}"),
            [500, 5000].map(|nodes| timed(&folder, BINARY, &format!("{job} -p policy.yaml --from {nodes}.{format}"))),
        );
    }
}
