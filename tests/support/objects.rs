//! Kubernetes objects from a line of YAML.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::yaml;

/// A valid pod. `labels` and `spec` are the insides of flow maps.
pub fn pod(name: &str, labels: &str, spec: &str) -> Value {
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [{"name": "app", "image": "app"}]}});
    let labels = yaml(&format!("{{{labels}}}"));
    if labels != json!({}) {
        pod["metadata"]["labels"] = labels;
    }
    json_patch::merge(&mut pod["spec"], &yaml(&format!("{{{spec}}}")));
    pod
}

/// A valid workload whose pods are labelled `app: NAME`.
pub fn workload(kind: &str, name: &str, labels: &str, spec: &str) -> Value {
    let mut pod = pod(name, labels, spec);
    pod["metadata"]["labels"]["app"] = json!(name);
    let mut spec = json!({"template": {"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]}});
    let is_batch = kind.ends_with("Job");
    if is_batch {
        spec["template"]["spec"]["restartPolicy"] = json!("Never");
    } else {
        spec["selector"] = json!({"matchLabels": {"app": name}});
    }
    if kind == "CronJob" {
        spec = json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": spec}});
    }
    json!({"apiVersion": if is_batch { "batch/v1" } else { "apps/v1" }, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn in_namespace(namespace: &str, mut object: Value) -> Value {
    object["metadata"]["namespace"] = json!(namespace);
    object
}

/// A ready node. Each mark is `label=value` or `key[=value]:Effect`.
pub fn node(name: &str, marks: &str) -> Value {
    let (mut labels, mut taints) = (json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}), Vec::new());
    for mark in marks.split_whitespace() {
        let (pair, effect) = mark.split_once(':').map_or((mark, None), |(pair, effect)| (pair, Some(effect)));
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        match effect {
            Some(effect) => taints.push(json!({"key": key, "value": value, "effect": effect})),
            None => labels[key] = json!(value),
        }
    }
    let room = json!({"cpu": "64", "memory": "256Gi", "pods": "1000", "nvidia.com/gpu": "8"});
    let status = json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": {"taints": taints}, "status": status})
}

pub fn namespace(name: &str, labels: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": yaml(&format!("{{{labels}}}"))}})
}

pub fn list(items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "items": items, "kind": "List"})
}

pub fn required(terms: &str) -> String {
    format!(
        "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{terms}]}}}}}}"
    )
}

pub const REQUESTS_GPU: &str = "containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]";
pub const WILDCARD: &str = "tolerations: [{operator: Exists}]";

/// The review of a CREATE by an ordinary user.
pub fn review(object: &Value) -> Value {
    let group = object["apiVersion"].as_str().unwrap().split_once('/').map_or("", |(group, _)| group);
    let namespace =
        if object["kind"] == "Node" { "" } else { object["metadata"]["namespace"].as_str().unwrap_or("default") };
    let request = json!({
        "uid": "u-1", "operation": "CREATE", "kind": {"group": group, "version": "v1", "kind": object["kind"]}, "namespace": namespace,
        "userInfo": {"username": "dana", "groups": ["system:authenticated"]}, "object": object, "oldObject": null,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

pub fn update(old: &Value, new: &Value) -> Value {
    let mut review = review(new);
    (review["request"]["operation"], review["request"]["oldObject"]) = (json!("UPDATE"), old.clone());
    review
}

pub fn sent_by(username: &str, groups: &[&str], mut review: Value) -> Value {
    review["request"]["userInfo"] = json!({"username": username, "groups": groups});
    review
}

/// The object after a response's patch, which must apply.
pub fn patched(object: &Value, response: &Value) -> Value {
    let mut object = object.clone();
    if let Some(patch) = response["patch"].as_str() {
        assert_eq!(response["patchType"], "JSONPatch");
        let patch: json_patch::Patch = serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
        json_patch::patch(&mut object, &patch).unwrap();
    }
    object
}

/// The rule id of each finding in a denial or some warnings, sorted.
pub fn rule_ids(text: &str) -> Vec<&'static str> {
    let mut ids: Vec<_> = taintgate::engine::Rule::ids()
        .into_iter()
        .flat_map(|id| text.matches(&format!("{id}: ")).map(|_| id).collect::<Vec<_>>())
        .collect();
    ids.sort_unstable();
    ids
}
