//! Verdicts that rest on the cluster's nodes and namespaces: pinning, DaemonSets, parking and scheduling gates.

use serde_json::{Value, json};
use taintgate::engine::DAEMON_SET_CONTROLLER;
use taintgate::webhook::Phase;

use crate::gate::{Gate, Transcript};
use crate::support::objects::*;
use crate::support::yaml;

const POLICY: &str = "
pools:
  - {name: vault, taints: ['vault:NoSchedule'], nodeSelector: {vault: a}, allow: [{namespaceSelector: {matchLabels: {trusted: a}}}]}
  - {name: shop, taints: ['t=shop:NoSchedule'], nodeSelector: {t: shop}, workloads: [{namespaces: [shop]}]}";
const TO_VAULT: &str = "tolerations: [{key: vault, operator: Exists}]";

fn gate(more: &str) -> Gate {
    let objects = [
        node("plain", ""),
        node("vault-1", "vault=a vault:NoSchedule"),
        node("shop-1", "t=shop t=shop:NoSchedule"),
        namespace("default", ""),
        namespace("shop", ""),
        namespace("bank", "trusted: a"),
    ];
    Gate::among(&format!("{POLICY}\n{more}"), &objects)
}

fn on_node(name: &str) -> String {
    format!("{{matchFields: [{{key: metadata.name, operator: In, values: [{name}]}}]}}")
}

fn from_daemon_set(spec: &str) -> Value {
    let mut pod = pod("agent-1", "", spec);
    pod["metadata"]["ownerReferences"] =
        yaml("[{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: u, controller: true}]");
    sent_by(DAEMON_SET_CONTROLLER, &[], review(&pod))
}

#[test]
fn a_pinned_pod_is_judged_by_its_node_and_its_namespace() {
    let (gate, mut said) = (gate(""), Transcript::default());
    for (expected, namespace, spec) in [
        ("clean", "default", "nodeName: plain".to_owned()),
        ("deny pool-access", "default", "nodeName: vault-1".to_owned()),
        ("deny pool-access", "default", "nodeName: not-yet".to_owned()),
        ("clean", "bank", "nodeName: vault-1".to_owned()),
        ("deny pool-access", "default", TO_VAULT.to_owned()),
        ("warn missing-affinity", "bank", TO_VAULT.to_owned()),
        ("shop; deny placement-conflict", "shop", "nodeName: plain".to_owned()),
        ("shop; deny placement-conflict", "shop", "nodeSelector: {kubernetes.io/hostname: plain}".to_owned()),
        ("shop; deny placement-conflict", "shop", required(&on_node("plain"))),
        ("shop", "shop", required(&format!("{}, {}", on_node("plain"), on_node("shop-1")))),
        ("shop", "shop", "nodeSelector: {kubernetes.io/hostname: shop-1}".to_owned()),
        ("shop", "shop", "nodeSelector: {kubernetes.io/hostname: not-yet}".to_owned()),
    ] {
        said.expect(
            expected,
            &format!("{spec} in {namespace}"),
            gate.create(in_namespace(namespace, pod("p", "", &spec))),
        );
    }
    said.finish("pinned");
}

#[test]
fn a_namespace_that_cannot_be_read_gives_no_verdict_where_it_matters() {
    let (gate, sent) = (gate(""), |spec: &str| in_namespace("unheard-of", pod("p", "", spec)));
    let why = gate.rejection(Phase::Validate, &review(&sent(TO_VAULT)));
    assert_eq!(why, r#"taintgate cannot judge this object: the namespace "unheard-of" cannot be found"#);
    gate.create(sent("")).assert_clean();
}

#[test]
fn a_daemon_sets_pod_for_a_closed_node_is_refused_once_and_then_parked() {
    let (gate, mut said) = (gate(""), Transcript::default());
    let pinned = |terms: &str| from_daemon_set(&format!("{WILDCARD}, {}", required(terms)));
    said.expect("clean", "on an open node", gate.admit(pinned(&on_node("plain"))));
    said.expect("deny pool-access", "the first", gate.admit(pinned(&on_node("vault-1"))));
    let parked = said.expect("warn pool-access", "the next", gate.admit(pinned(&on_node("vault-1"))));
    assert_eq!(parked["metadata"]["labels"]["taintgate.dev/parked"], "pool-access");
    let anywhere = format!("{}, {{matchExpressions: [{{key: vault, operator: Exists}}]}}", on_node("plain"));
    said.expect("deny pool-access", "with a second term", gate.admit(pinned(&anywhere)));
    said.expect("deny pool-access", "with no term", gate.admit(from_daemon_set(WILDCARD)));
    said.finish("parking");
}

#[test]
fn a_daemon_set_is_denied_with_the_affinity_that_keeps_it_off() {
    let (gate, mut said) = (gate(""), Transcript::default());
    let mut agent = workload("DaemonSet", "agent", "", WILDCARD);
    let admitted = gate.create(agent.clone());
    let advice = admitted.denial.split_once("add affinity: ").unwrap().1.split_once(" to its template").unwrap().0;
    said.expect("clean", "in a trusted namespace", gate.create(in_namespace("bank", agent.clone())));
    said.expect("clean", "as a node agent", self::gate("nodeAgentNamespaces: [default]").create(agent.clone()));
    said.expect("warn pool-access", "there first", gate.admit(update(&agent, &agent)));

    let karpenter = yaml(
        "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: vaults}, spec: {template: {metadata: {labels: {vault: a}}, spec: {taints: [{key: vault, effect: NoSchedule}]}}}}",
    );
    let before_any_node = |more: &[Value]| Gate::among(POLICY, &[&[namespace("default", "")], more].concat());
    said.expect("deny pool-access", "with a NodePool", before_any_node(&[karpenter]).create(agent.clone()));
    said.expect("warn pool-access", "with no such node", before_any_node(&[]).create(agent.clone()));

    agent["spec"]["template"]["spec"]["affinity"] = yaml(advice);
    said.expect("deny pool-access", "with a node", admitted);
    said.expect("clean", "with the advice followed", gate.create(agent));
    said.finish("daemon_templates");
}

#[test]
fn removing_the_last_gate_needs_access_anew() {
    let (gate, mut said) = (gate(""), Transcript::default());
    let gated = |gates: &[&str], spec: &str| {
        let mut pod = pod("p", "", spec);
        pod["spec"]["schedulingGates"] = gates.iter().map(|name| json!({"name": name})).collect();
        pod
    };
    let release = |old: &[&str], new: &[&str], spec: &str| gate.admit(update(&gated(old, spec), &gated(new, spec)));
    said.expect("deny pool-access", "the last gate", release(&["a"], &[], TO_VAULT));
    said.expect("clean", "one of two", release(&["a", "b"], &["b"], TO_VAULT));
    said.expect("clean", "with another old fault", release(&["a"], &[], "tolerations: [{key: vualt}]"));
    let [old, new] = [&["a"][..], &[]].map(|gates| in_namespace("bank", gated(gates, TO_VAULT)));
    said.expect("clean", "while still allowed", gate.admit(update(&old, &new)));

    let agent = |gates: &str| {
        let spec = format!("{WILDCARD}, schedulingGates: [{gates}], {}", required(&on_node("vault-1")));
        from_daemon_set(&spec)["request"]["object"].take()
    };
    said.expect("deny pool-access", "whose node became reserved", gate.admit(update(&agent("{name: a}"), &agent(""))));
    said.finish("gates");
}
