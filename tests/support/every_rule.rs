//! One policy, and a pod for each rule that both `check` and the webhook can meet.

use serde_json::Value;

use super::objects::{REQUESTS_GPU, WILDCARD, pod};

pub const POLICY: &str = r#"
maxTolerationSeconds: 600
knownTaints: ["maintenance=*:NoExecute", "example.com/*"]
pools:
  - {name: gpu, taints: ["gpu=true:NoSchedule"], nodeSelector: {gpu: "true"}}
  - {name: blue, taints: ["color=blue:NoSchedule"], nodeSelector: {color: blue}}
  - {name: red, taints: ["color=red:NoSchedule"], nodeSelector: {color: red}}
  - name: vault
    taints: ["vault=true:NoSchedule"]
    nodeSelector: {vault: "true"}
    workloads: [{resources: [nvidia.com/gpu]}]
    allow: [{namespaces: ["sec-*"]}]
"#;

/// Each pod is named for the one rule that it breaks.
pub fn pods() -> Vec<(&'static str, Value)> {
    [
        ("wildcard-toleration", "", WILDCARD),
        ("broad-toleration", "", "tolerations: [{key: color, operator: Exists}]"),
        ("taint-key-typo", "", "nodeSelector: {gpu: 'true'}, tolerations: [{key: gpuu, operator: Exists}]"),
        ("pool-access", "taintgate.dev/pool: vault", "tolerations: [{key: vault, value: 'true'}]"),
        ("unknown-pool", "taintgate.dev/pool: bleu", ""),
        ("placement-conflict", "taintgate.dev/pool: blue", "nodeSelector: {color: green}"),
        ("pool-skipped", "", REQUESTS_GPU),
        ("unknown-taint-key", "", "tolerations: [{key: tpu, operator: Exists}]"),
        ("taint-value-mismatch", "", "tolerations: [{key: color, value: bleu}]"),
        ("taint-effect-mismatch", "", "tolerations: [{key: color, value: blue, effect: NoExecute}]"),
        ("control-plane-toleration", "", "tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]"),
        ("lifecycle-toleration", "", "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 601}]"),
        ("deprecated-taint-key", "", "tolerations: [{key: node.kubernetes.io/out-of-disk, operator: Exists}]"),
        ("missing-affinity", "", "tolerations: [{key: color, value: red}]"),
        ("missing-toleration", "", "nodeSelector: {color: red}"),
    ]
    .map(|(rule, labels, spec)| (rule, pod(rule, labels, spec)))
    .into()
}
