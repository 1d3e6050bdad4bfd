//! The exact messages and patches of every interface. `cargo insta review` shows what a change does to them.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use taintgate::webhook::Phase;

use crate::gate::Gate;
use crate::support::objects::*;
use crate::support::random::Random;
use crate::support::{Folder, column, every_rule, policy_text, sample_cluster};

/// The patch, the denial and the warnings that a review gets, a line each.
fn transcript(gate: &Gate, title: &str, review: Value) -> String {
    let mut text = format!("# {title}\n");
    if let Some(patch) = gate.ask(Phase::Mutate, &review)["patch"].as_str() {
        let operations: Vec<Value> = serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
        operations.iter().for_each(|operation| writeln!(text, "patch: {operation}").unwrap());
    }
    let admitted = gate.admit(review);
    admitted.denial.lines().for_each(|line| writeln!(text, "denied: {line}").unwrap());
    admitted.warnings.lines().for_each(|line| writeln!(text, "warning: {line}").unwrap());
    text
}

fn reviews() -> Vec<(String, Value)> {
    let mut reviews: Vec<_> = every_rule::pods().iter().map(|(rule, pod)| (rule.to_string(), review(pod))).collect();
    let gpu = "taintgate.dev/pool: gpu";
    let wild = |kind, labels| workload(kind, "w", labels, WILDCARD);
    let more = [
        ("an injection", review(&pod("p", gpu, ""))),
        ("an allowed reserved pool", review(&in_namespace("sec-a", pod("p", "", REQUESTS_GPU)))),
        ("a closed pool by label", review(&pod("p", "taintgate.dev/pool: vault", ""))),
        ("a node that cannot be found", review(&pod("p", "", "nodeName: gone"))),
        ("a debugger", review(&pod("node-debugger-a", "", WILDCARD))),
        ("a CronJob", review(&workload("CronJob", "c", gpu, "tolerations: [{key: GPU}, {operator: Exists}]"))),
        ("a DaemonSet", review(&wild("DaemonSet", ""))),
        ("a pinned DaemonSet", review(&workload("DaemonSet", "d", "", "nodeSelector: {color: red}"))),
        ("an old violation", update(&wild("Deployment", ""), &wild("Deployment", "v: two"))),
        ("an added wildcard", update(&pod("p", "", ""), &pod("p", "", WILDCARD))),
        ("a relabelling", update(&pod("p", "", ""), &pod("p", "taintgate.dev/pool: bleu", ""))),
        ("a joining node", review(&node("n", "gpuu=true:NoSchedule"))),
        ("an unreadable pod", review(&pod("p", "", "tolerations: 7"))),
    ];
    reviews.extend(more.map(|(title, review)| (title.to_owned(), review)));
    reviews
}

#[test]
fn the_webhook_in_each_mode() {
    for mode in ["enforce", "warn", "audit"] {
        let gate = Gate::new(&format!("{}mode: {mode}", every_rule::POLICY));
        let text: String = reviews().into_iter().map(|(title, review)| transcript(&gate, &title, review)).collect();
        insta::assert_snapshot!(format!("webhook_{mode}"), text);
    }
}

#[test]
fn patches_for_every_shape_of_pod() {
    let gate = Gate::new(
        r#"pools:
  - {name: main, taints: ["zone=1:NoSchedule"], nodeSelector: {zone: "1"}, workloads: [{namespaces: ["*"]}]}
  - {name: soft, placement: preferred, weight: 7, nodeSelector: {rack: r}, workloads: [{namespaces: ["*"]}]}"#,
    );
    let mut random = Random::new(1);
    let pods = (0..24).map(|_| random.pod("p"));
    let text: String = pods.map(|pod| transcript(&gate, &pod["spec"].to_string(), review(&pod))).collect();
    insta::assert_snapshot!(text);
}

#[test]
fn check_on_every_rule() {
    let folder = Folder::new();
    let mut objects: Vec<_> = reviews().into_iter().map(|(_, mut review)| review["request"]["object"].take()).collect();
    objects.push(json!({"apiVersion": "a.io/v1", "kind": "Thing", "spec": {"tolerations": [{"operator": "Exists"}]}}));
    folder.write("policy.yaml", policy_text(every_rule::POLICY));
    let report = folder.pipe(&list(&objects).to_string(), "check -p policy.yaml -o json -").json();
    let [severities, rules, messages] = ["/severity", "/rule", "/message"].map(|at| column(&report["findings"], at));
    let findings = (0..rules.len()).map(|n| format!("{} {}: {}\n", severities[n], rules[n], messages[n]));
    insta::assert_snapshot!(findings.collect::<String>() + &column(&report["notes"], "").join("\n"));
}

#[test]
fn the_cluster_commands() {
    let folder = Folder::new();
    folder.write("policy.yaml", policy_text(sample_cluster::POLICY));
    folder.write("cluster.json", list(&sample_cluster::objects()).to_string());
    for (name, command) in [
        ("audit", "audit"),
        ("explain_pod", "explain trainer"),
        ("explain_job", "explain job/report"),
        ("simulate_taint", "simulate taint plain repair=true:NoExecute"),
    ] {
        let outcome = folder.run(&format!("{command} -p policy.yaml --from cluster.json -o json"));
        insta::assert_snapshot!(name, format!("exit code {}\n{}", outcome.code, outcome.stdout));
    }
}
