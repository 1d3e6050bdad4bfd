//! A workload is judged as the pod that the API server would make, and a NodePool as the nodes that it would make.

use serde_json::{Value, json};
use taintgate::engine::KnownObjects;
use taintgate::model::Pod;

use crate::gate::{Gate, Transcript, decoded, known};
use crate::support::objects::*;
use crate::support::yaml;

#[test]
fn a_runtime_class_adds_its_selector_and_tolerations() {
    let kata = [yaml(
        "{kind: RuntimeClass, metadata: {name: kata}, handler: kata, scheduling: {nodeSelector: {runtime: kata}, tolerations: [{key: runtime, value: kata, effect: NoSchedule}]}}",
    )];
    let pool = |more: &str| {
        format!("{{name: kata, taints: ['runtime=kata:NoSchedule'], nodeSelector: {{runtime: kata}}, {more}}}")
    };
    let plain = "{name: plain, nodeSelector: {runtime: runc}, workloads: [{namespaces: ['*']}]}";
    let sandboxed = workload("Deployment", "d", "", "runtimeClassName: kata, nodeSelector: {runtime: kata}");
    let by_class_alone = workload("Deployment", "d", "", "runtimeClassName: kata");
    let mut said = Transcript::default();
    for (expected, title, pools, objects, sent) in [
        ("clean", "an open pool", pool(""), &kata[..], &sandboxed),
        ("clean", "a class that is not at hand", pool(""), &[], &sandboxed),
        ("deny pool-access", "a closed pool", pool("allow: []"), &kata, &by_class_alone),
        ("deny placement-conflict", "another pool", format!("{}, {plain}", pool("")), &kata, &by_class_alone),
    ] {
        said.expect(expected, title, Gate::among(&format!("pools: [{pools}]"), objects).create(sent.clone()));
    }
    said.finish("runtime_classes");
}

#[test]
fn resources_bring_their_tolerations_only_where_that_is_known() {
    let policy = "pools: [{name: gpu, taints: ['nvidia.com/gpu:NoSchedule'], nodeSelector: {gpu: a}, allow: []}]";
    let gate = |is_on: Option<bool>, default_spec: &str| {
        let mut cluster = known(&[]);
        cluster.admission_defaults.tolerates_extended_resources = is_on;
        let defaults = decoded::<Pod>(&pod("p", "", default_spec)).spec.resources().cloned().collect();
        cluster.default_resources.insert("default".to_owned(), defaults);
        cluster
    };
    let predict = |cluster: KnownObjects, spec: &str| {
        use taintgate::engine::{Origin, Question, Request, Subject, evaluate};
        let (policy, pod) =
            (crate::gate::load(&crate::support::policy_text(policy)).unwrap(), decoded(&pod("p", "", spec)));
        let namespace = taintgate::policy::Namespace::Named("default");
        let outcome = evaluate(
            &policy,
            &Request::new(Question::Predict, Subject::Pod(&pod), namespace, Origin::Stated),
            &cluster,
        );
        outcome
            .findings
            .iter()
            .map(|finding| format!("{} {} {}", finding.rule.id(), finding.path, finding.problem))
            .collect::<String>()
    };
    let denial =
        r#"pool-access spec.containers names the resource "nvidia.com/gpu", which has Kubernetes add the toleration"#;
    for (own, default) in [(REQUESTS_GPU, ""), (&REQUESTS_GPU.replace('1', "0"), ""), ("", REQUESTS_GPU)] {
        let found = predict(gate(Some(true), default), own);
        assert!(found.starts_with(denial), "{own} {default}: {found}");
        for unless_on in [Some(false), None] {
            assert!(!predict(gate(unless_on, default), own).contains("pool-access"));
        }
    }
}

#[test]
fn the_api_servers_own_seconds_raise_nothing() {
    let (gate, mut said) = (Gate::new("maxTolerationSeconds: 600"), Transcript::default());
    let sent = |seconds: i64, written: Value| {
        let pair = ["not-ready", "unreachable"].map(|state| {
            format!(
                "{{key: node.kubernetes.io/{state}, operator: Exists, effect: NoExecute, tolerationSeconds: {seconds}}}"
            )
        });
        let mut pod = pod("p", "", &format!("tolerations: [{}]", pair.join(", ")));
        pod["metadata"]["managedFields"] = json!([{"manager": "kubectl", "fieldsV1": {"f:spec": written}}]);
        gate.create(pod)
    };
    said.expect("clean", "added by the API server", sent(900, json!({})));
    said.expect("clean", "the same, written out", sent(900, json!({"f:tolerations": {}})));
    let twice = "warn lifecycle-toleration; warn lifecycle-toleration";
    said.expect(twice, "longer, by the author", sent(7200, json!({"f:tolerations": {}})));
    said.finish("default_seconds");
}

#[test]
fn a_node_pool_needs_both_the_labels_and_the_taints_of_its_pool() {
    let gate = Gate::new(
        "pools:
  - {name: 'tenant-$(each)', each: {namespaceLabel: tenant}, taints: ['tenant=$(each):NoSchedule'], nodeSelector: {tenant: $(each)}}
  - {name: pay, taints: ['team=payments:NoSchedule'], nodeSelector: {team: payments}, allow: []}
  - {name: spot, taints: ['spot:NoSchedule'], nodeSelector: {karpenter.sh/capacity-type: spot}}",
    );
    let node_pool = |labels: &str, spec: &str| {
        yaml(&format!(
            "{{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {{name: made}}, spec: {{template: {{metadata: {{labels: {{{labels}}}}}, spec: {{{spec}}}}}}}}}"
        ))
    };
    let tainted = |key: &str, value: &str| format!("taints: [{{key: {key}, value: {value}, effect: NoSchedule}}]");
    let only_spot = "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]";
    let mut said = Transcript::default();
    for (expected, labels, spec) in [
        ("clean", "", String::new()),
        ("clean", "team: payments", tainted("team", "payments")),
        ("deny nodepool-mismatch", "team: payments", String::new()),
        ("deny nodepool-mismatch", "team: payments", tainted("team", "paymnets")),
        ("deny nodepool-mismatch", "team: payments", tainted("team", "payments").replace("taints", "startupTaints")),
        ("warn nodepool-mismatch", "", tainted("team", "payments")),
        ("clean", "tenant: red", tainted("tenant", "red")),
        ("deny nodepool-mismatch", "tenant: red", String::new()),
        ("deny nodepool-mismatch", "tenant: red", tainted("tenant", "blue")),
        ("warn nodepool-mismatch", "", only_spot.to_owned()),
        ("clean", "", tainted("spot", "''")),
    ] {
        said.expect(expected, &format!("{{{labels}}} {spec}"), gate.create(node_pool(labels, &spec)));
    }
    let unguarded = node_pool("team: payments", "");
    said.expect("clean", "an update of one that was wrong", gate.admit(update(&unguarded, &unguarded)));
    said.finish("node_pools");
}
