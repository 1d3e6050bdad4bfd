//! A small cluster with one of everything that the cluster commands report, as saved `kubectl get` output.

use serde_json::{Value, json};

use super::objects::*;
use super::{Folder, Outcome, column, policy_text, yaml};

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

/// A StatefulSet, then a pod of it on each of the nodes. An empty name leaves the pod waiting.
pub fn app(namespace: &str, name: &str, spec: &str, nodes: &[&str]) -> Vec<Value> {
    let pods = nodes.iter().enumerate().map(|(number, node)| {
        running(
            namespace,
            node,
            &format!("StatefulSet/{name}"),
            pod(&format!("{name}-{number}"), &format!("app: {name}"), spec),
        )
    });
    [in_namespace(namespace, workload("StatefulSet", name, "", spec))].into_iter().chain(pods).collect()
}

/// Saved output and a policy, to run the cluster commands on.
pub struct Saved(pub Folder);

impl Saved {
    pub fn new(policy_body: &str, objects: &[Value]) -> Self {
        let saved = Self(Folder::new()).with_policy(policy_body);
        saved.0.write("cluster.json", list(objects).to_string());
        saved
    }

    pub fn with_policy(self, body: &str) -> Self {
        self.0.write("policy.yaml", policy_text(body));
        self
    }

    pub fn run(&self, command: &str) -> Outcome {
        self.0.run(&format!("{command} -p policy.yaml --from cluster.json"))
    }

    pub fn pipe(&self, input: &Value, command: &str) -> Outcome {
        self.0.pipe(&input.to_string(), &format!("{command} -p policy.yaml --from cluster.json"))
    }

    /// The audit's findings, each as its severity, its rule and its object's name.
    pub fn findings(&self) -> Vec<String> {
        let report = self.run("audit -o json").json();
        let [severities, rules, names] =
            ["/severity", "/rule", "/name"].map(|field| column(&report["findings"], field));
        (0..rules.len()).map(|index| format!("{} {} {}", severities[index], rules[index], names[index])).collect()
    }
}
