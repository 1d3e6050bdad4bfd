//! A small cluster with one of everything that the cluster commands report, as saved `kubectl get` output.

use serde_json::{Value, json};

use super::objects::*;
use super::yaml;

pub const POLICY: &str = r#"
pools:
  - {name: gpu, taints: ["gpu=true:NoSchedule"], nodeSelector: {gpu: "true"}, allow: [{namespaces: [ml]}]}
  - {name: spot, taints: ["capacity=spot:NoSchedule"], nodeSelector: {capacity: spot}, workloads: [{kinds: [Job]}]}
  - {name: arm, taints: ["arm:NoSchedule"], nodeSelector: {kubernetes.io/arch: arm64}}
  - {name: fpga, taints: ["fpga:NoSchedule"], nodeSelector: {fpga: "true"}}
"#;

pub fn running(namespace: &str, node: &str, owner: &str, mut pod: Value) -> Value {
    pod["spec"]["nodeName"] = json!(node);
    if let Some((kind, name)) = owner.split_once('/') {
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": if kind == "Job" { "batch/v1" } else { "apps/v1" }, "kind": kind, "name": name, "controller": true}]);
    }
    in_namespace(namespace, pod)
}

pub fn objects() -> Vec<Value> {
    let web =
        |name| running("shop", "gpu-1", "ReplicaSet/web-abc", pod(name, "app: web, pod-template-hash: abc", WILDCARD));
    let patient = "nodeSelector: {kubernetes.io/hostname: plain}, tolerations: [{key: repair, operator: Exists, effect: NoExecute, tolerationSeconds: 60}, {key: repair, operator: Exists}]";
    vec![
        node("plain", "node.kubernetes.io/disk-pressure:PreferNoSchedule"),
        node("control", "node-role.kubernetes.io/control-plane= node-role.kubernetes.io/control-plane:NoSchedule"),
        node("gpu-1", "gpu=true gpu=true:NoSchedule"),
        node("gpu-2", "gpu=true gpuu=true:NoSchedule"),
        node("spot-1", "capacity=spot capacity=spot:NoSchedule"),
        node("spot-2", "capacity=spot"),
        node("spot-3", "capacity=spot:NoSchedule"),
        yaml(
            "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: arm}, spec: {template: {spec: {taints: [{key: arm, effect: NoSchedule}], startupTaints: [{key: warming, effect: NoSchedule}], requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}]}}}}",
        ),
        in_namespace("shop", workload("Deployment", "web", "", WILDCARD)),
        web("web-abc-1"),
        web("web-abc-2"),
        in_namespace("shop", workload("Job", "report", "", "")),
        running("shop", "plain", "Job/report", pod("report-1", "app: report", "")),
        running("shop", "plain", "", pod("db", "app: db", patient)),
        running(
            "ml",
            "",
            "",
            pod("trainer", "", "nodeSelector: {gpu: 'true'}, tolerations: [{key: gpu, value: 'yes'}]"),
        ),
        in_namespace(
            "logs",
            workload("DaemonSet", "agent", "", "tolerations: [{key: node-role.kubernetes.io/control-plane}]"),
        ),
        running("kube-system", "gpu-1", "", pod("ignored", "", WILDCARD)),
        yaml(
            "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: shop, name: db}, spec: {selector: {matchLabels: {app: db}}}, status: {disruptionsAllowed: 0}}",
        ),
        yaml(
            r#"{apiVersion: v1, kind: Service, metadata: {name: s, annotations: {odd: "}]\\\"items\": [{"}}, spec: {template: text}}"#,
        ),
    ]
}
