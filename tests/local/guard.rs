//! The guard's compiler, and the mutator's labels. What the expressions do is tried on a real API server, in `tests/cluster`.

use serde_json::Value;

use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::{Folder, column, policy_text, project, yaml_documents};

const POOLS: &str = "modes: [{mode: audit, namespaces: [trial]}]
pools: [{name: a, taints: ['color=blue:NoSchedule'], nodeSelector: {color: blue}}]";

fn kinds(printed: &str) -> String {
    let objects = Value::from(yaml_documents(printed));
    column(&objects, "/kind").join(" ").replace("AdmissionPolicy", "").replace("WebhookConfiguration", "Webhooks")
}

#[test]
fn every_example_compiles_to_the_same_bytes_twice() {
    let folder = Folder::new();
    for example in ["default", "environments", "gpu", "locked-control-plane", "tenants"] {
        for command in ["compile", "registration --guard inject"] {
            let arguments =
                format!("policy {command} -p {} --mode enforce", project(&format!("policies/{example}.yaml")));
            assert_eq!(folder.run(&arguments).ok().stdout, folder.run(&arguments).stdout, "{arguments}");
        }
    }
}

#[test]
fn what_is_printed_follows_the_version_the_mode_and_the_setting() {
    let folder = Folder::new();
    folder.write("p.yaml", policy_text(POOLS));
    let run = |arguments: &str| folder.run(&format!("policy {arguments} -p p.yaml"));
    let old = run("compile --kubernetes-version 1.30").ok().says("before Kubernetes 1.34 nothing is injected");
    assert_eq!(kinds(&old.says("taint-key-typo").stdout), "Validating ValidatingBinding");
    run("compile").ok().says("admissionregistration.k8s.io/v1beta1").says("feature gate MutatingAdmissionPolicy");
    let new = run("compile --kubernetes-version v1.36.2-gke.1").ok().stdout;
    assert_eq!(kinds(&new), "Mutating MutatingBinding Validating ValidatingBinding");
    assert!(
        new.contains("    expression: |-\n      {\n        'a': {'is': ['required'], "),
        "tables are laid out to be read"
    );
    assert!(!new.contains("v1beta1") && !new.contains("taintgate.dev/review") && !new.contains("params"));

    let webhooks = "MutatingWebhooks ValidatingWebhooks";
    assert_eq!(
        kinds(&run("registration").ok().stdout),
        format!("Validating ValidatingBinding Validating ValidatingBinding {webhooks}")
    );
    for flags in ["--guard off", "--mode warn"] {
        assert_eq!(kinds(&run(&format!("registration {flags}")).ok().stdout), webhooks);
    }
    run("compile --kubernetes-version 1.29").exits(2).says("use 1.30 or a later version");
    run("registration --guard inject --kubernetes-version 1.33").exits(2).says("needs Kubernetes 1.34");
}

#[test]
fn compile_refuses_a_policy_that_it_cannot_enforce_safely() {
    let folder = Folder::new();
    let combining = "pools:
  - {name: a, taints: ['a:NoSchedule'], nodeSelector: {a: x}}
  - {name: b, taints: ['b:NoSchedule'], placement: none}
  - {name: vault, taints: ['a:NoSchedule', 'b:NoSchedule'], placement: none, allow: []}";
    for (body, reason) in [
        ("mode: audit", "enforces in no namespace"),
        (
            "pools: [{name: a, nodeSelector: {a: x}, confine: true, workloads: [{deviceClasses: [gpu.example.com]}]}]",
            "cannot read a pod's claims",
        ),
        (combining, r#"the pool "b" could combine with another's to open the pool "vault""#),
    ] {
        assert_eq!(
            folder.write("p.yaml", policy_text(body)).run("policy compile -p p.yaml").exits(2).says(reason).stdout,
            ""
        );
    }
}

#[test]
fn the_mutator_labels_only_the_pods_that_the_guard_must_not_judge() {
    let folder = Folder::new();
    let server = Server::start(folder.write("p.yaml", policy_text(POOLS)), "--policy p.yaml");
    let objects = yaml_documents(&folder.run("policy registration -p p.yaml").ok().stdout);
    let current = objects[4]["webhooks"][0]["clientConfig"]["service"]["path"].as_str().unwrap();
    let same_scope = format!("{}/changing", current.rsplit_once('/').unwrap().0);
    let pods = [
        pod("plain", "", ""),
        pod("pooled", "taintgate.dev/pool: a", ""),
        pod("doubtful", "", "tolerations: [{key: elsewhere, operator: Exists}]"),
        pod("wrong", "", WILDCARD),
        in_namespace("trial", pod("audited", "", WILDCARD)),
    ];
    let labels = |path: &str| {
        let label = |pod| {
            patched(pod, &server.ask(path, &review(pod)))["metadata"]["labels"]["taintgate.dev/review"]
                .as_str()
                .unwrap_or("-")
                .to_owned()
        };
        pods.iter().map(label).collect::<Vec<_>>().join(" ")
    };
    let state = |state: &str| server.metric(&format!("taintgate_guard{{state=\"{state}\"}}"));
    assert_eq!((labels("/mutate").as_str(), state("missing")), ("- - - - -", 1.0));
    assert_eq!((labels(current).as_str(), state("current")), ("- needed needed refused -", 1.0));
    assert_eq!((labels(&same_scope).as_str(), state("stale")), ("needed needed needed refused -", 1.0));
    assert_eq!(labels("/mutate/other/other"), "needed needed needed refused needed");

    let audited = server.ask(current, &review(&pods[4]));
    assert!(
        audited["patch"].is_null()
            && audited["warnings"][0].as_str().unwrap().starts_with("taintgate would deny: wildcard-toleration")
    );
    assert_eq!(server.metric(r#"taintgate_reviews_total{phase="validate",outcome="would_deny"}"#), 3.0);
}

#[test]
fn only_a_policy_whose_pools_need_no_namespace_labels_gets_a_match_condition() {
    let folder = Folder::new();
    let by_label = "namespaceSelector: {matchLabels: {env: prod}}";
    for (rest, has_condition) in [
        (format!("name: a, workloads: [{{namespaces: [a]}}], allow: [{{namespaces: [a]}}, {{{by_label}}}]"), true),
        (format!("name: a, workloads: [{{kinds: [Job], {by_label}}}]"), true),
        (format!("name: a, workloads: [{{{by_label}}}]"), false),
        ("name: 'a-$(each)', each: {namespaceLabel: tenant}".to_owned(), false),
    ] {
        let value = if rest.contains("each") { "$(each)" } else { "a" };
        let pool = format!("{{{rest}, taints: ['a={value}:NoSchedule'], nodeSelector: {{a: '{value}'}}}}");
        folder.write("p.yaml", policy_text(&format!("pools: [{pool}]")));
        for policy in yaml_documents(&folder.run("policy compile -p p.yaml").ok().stdout).iter().step_by(2) {
            let condition = policy["spec"]["matchConditions"][0]["expression"].as_str();
            assert_eq!(condition.is_some(), has_condition, "{rest}");
            assert!(condition.is_none_or(|text| !text.contains("namespaceObject") && !text.contains("variables.")));
        }
    }
}
