//! The same work, written for taintgate and for the peers.

use serde_json::{Map, Value, json};

use crate::support::{Folder, policy_text, project};

pub const POOL_LABEL: &str = "pool.example.com/name";

/// `gpu`, then `team-1` and so on.
pub fn pool_name(number: usize) -> String {
    if number == 0 { "gpu".to_owned() } else { format!("team-{number}") }
}

pub fn policy(pools: usize, rest: &str) -> String {
    let pool = |name| {
        format!(
            "  - {{name: {name}, taints: ['pool.example.com/{name}=true:NoSchedule'], nodeSelector: {{{POOL_LABEL}: {name}}}, workloads: [{{podSelector: {{matchLabels: {{{POOL_LABEL}: {name}}}}}}}]}}\n"
        )
    };
    policy_text(&format!("{rest}\npools:\n{}", (0..pools).map(pool_name).map(pool).collect::<String>()))
}

/// Writes `policy.yaml`, the peers' `data.json` and their Rego.
pub fn configure(folder: &Folder, pools: usize) {
    let key = |name: &str| format!("pool.example.com/{name}");
    let names = || (0..pools).map(pool_name);
    let known: Map<_, _> = names()
        .map(|name| key(&name))
        .chain(["nvidia.com/gpu", "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(String::from))
        .map(|key| (key, json!(true)))
        .collect();
    let placement = |name: &str| json!({"toleration": {"key": key(name), "operator": "Equal", "value": "true", "effect": "NoSchedule"}, "expression": {"key": POOL_LABEL, "operator": "In", "values": [name]}});
    let placements: Map<_, _> = names().map(|name| (name.clone(), placement(&name))).collect();
    folder
        .write("policy.yaml", policy(pools, ""))
        .write("data.json", json!({"config": {"audit": false, "known": known, "pools": placements}}).to_string());
    for file in ["placement.rego", "webhook.rego", "ci.rego"] {
        folder.write(file, std::fs::read(project(&format!("benches/peers/{file}"))).unwrap());
    }
}

/// A review captured from a real API server.
pub fn captured(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(project(path)).unwrap()).unwrap()
}

/// Reviews of a 3 KB and a 30 KB pod that ask for the `gpu` pool.
pub fn peer_reviews() -> [(&'static str, Value); 2] {
    [("3 KB", "3k"), ("30 KB", "30k")]
        .map(|(size, file)| (size, captured(&format!("benches/peers/review-{file}.json"))))
}

pub fn with_object(review: &Value, object: Value) -> Value {
    let mut review = review.clone();
    review["request"]["object"] = object;
    review
}

pub fn tolerating(review: &Value, key: &str) -> Value {
    let mut review = review.clone();
    review["request"]["object"]["spec"]["tolerations"]
        .as_array_mut()
        .unwrap()
        .push(json!({"key": key, "operator": "Exists"}));
    review
}

/// A node as a cloud's kubelet reports it, about 6 KB. Every other one is in a pool.
pub fn cloud_node(number: usize, pools: usize) -> Value {
    let pool = pool_name(number / 2 % pools);
    let marks = if number.is_multiple_of(2) {
        format!("{POOL_LABEL}={pool} pool.example.com/{pool}=true:NoSchedule")
    } else {
        String::new()
    };
    let labels: String =
        (0..20).map(|label| format!(" cloud.example.com/property-{label}=value-{}", number % (label + 1))).collect();
    let mut node = crate::support::objects::node(&format!("node-{number}"), &(marks + &labels));
    node["status"]["images"] = (0..30).map(|image| json!({"names": [format!("registry.example.com/app-{image}@sha256:{image:064}")], "sizeBytes": 100_000_000})).collect();
    node
}
