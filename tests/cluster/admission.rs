//! The webhook, called by the API server, with the scheduler placing what it admits.

use serde_json::{Value, json};

use crate::control_plane::Cluster;
use crate::support::objects::*;
use crate::support::{every_rule, wait_until};

const COLOURS: &str = r#"
knownTaints: [gpu]
pools:
  - {name: blue, taints: ["color=blue:NoSchedule"], nodeSelector: {color: blue}, workloads: [{podSelector: {matchLabels: {color: blue}}}]}
  - {name: red, taints: ["color=red:NoSchedule"], nodeSelector: {color: red}, workloads: [{podSelector: {matchLabels: {color: red}}}]}
  - {name: green, taints: ["color=green:NoSchedule"], nodeSelector: {color: green}, workloads: [{podSelector: {matchLabels: {color: green}}}]}
  - {name: soft, placement: preferred, nodeSelector: {rack: a}, workloads: [{podSelector: {matchLabels: {rack: a}}}]}
"#;

fn coloured_cluster() -> Cluster {
    let cluster = Cluster::start();
    for colour in ["blue", "red", "green"] {
        cluster.add_nodes(&[(colour, &format!("color={colour} color={colour}:NoSchedule"))]);
    }
    cluster.add_nodes(&[("plain", "")]);
    cluster
}

#[test]
fn places_pods_of_every_kind_on_their_own_colour() {
    let cluster = coloured_cluster();
    let _server = cluster.serve(COLOURS);
    for (colour, label) in
        [("blue", "color: blue"), ("red", "taintgate.dev/pool: red"), ("green", "color: green"), ("plain", "")]
    {
        cluster.create(&pod(&format!("{colour}-pod"), label, ""));
        for kind in ["Deployment", "StatefulSet", "Job"] {
            cluster.create(&workload(kind, &format!("{colour}-{}", kind.to_lowercase()), label, ""));
        }
        assert_eq!(cluster.nodes_of(colour, 4), [colour; 4]);
    }
}

#[test]
fn rejects_wildcards_and_typos_but_not_daemon_sets_or_joining_nodes() {
    let cluster = coloured_cluster();
    let _server = cluster.serve(COLOURS);
    cluster.create(&pod("live", "", ""));
    for effect in ["", "NoSchedule", "PreferNoSchedule", "NoExecute"] {
        cluster
            .apply(&pod("new", "", &format!("tolerations: [{{operator: Exists, effect: '{effect}'}}]")))
            .exits(1)
            .says("wildcard-toleration: spec.tolerations[0]");
        let patch =
            json!([{"op": "add", "path": "/spec/tolerations/-", "value": {"operator": "Exists", "effect": effect}}]);
        cluster
            .kubectl(&format!("patch pod live --type json -p {patch}"))
            .exits(1)
            .says("wildcard-toleration: spec.tolerations[2]");
    }
    let agent = cluster.create(&workload("DaemonSet", "agent", "", WILDCARD));
    assert_eq!(cluster.nodes_of("agent", 4), ["blue", "green", "plain", "red"]);
    let mut forged = pod("forged", "", WILDCARD);
    forged["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": agent["metadata"]["uid"], "controller": true}]);
    cluster.apply(&forged).exits(1).says("wildcard-toleration");
    cluster.kubectl("debug node/plain --image app").exits(1).says("an administrator adds this to the policy");

    cluster
        .apply(&workload("Deployment", "typo", "", "tolerations: [{key: gpuu, operator: Exists}]"))
        .exits(1)
        .says(r#"Did you mean "gpu"?"#);
    cluster.kubectl("taint node plain gpuu=true:NoSchedule").exits(1).says("taint-key-typo: spec.taints[0].key");
    cluster.kubectl("taint node plain gpu=true:NoSchedule").ok();
    cluster
        .tool(
            "kubectl",
            "create -f - --as system:node:late --as-group system:nodes --validate=false",
            &node("late", "gpuu=true:NoSchedule").to_string(),
        )
        .ok()
        .says("Warning: taint-key-typo");
    cluster.kubectl("label pod live taintgate.dev/pool=bleu").exits(1).says("unknown-pool");
}

#[test]
fn rejects_every_route_of_an_editor_into_a_reserved_pool() {
    let cluster = Cluster::start();
    cluster.add_nodes(&[("gpu", "gpu=true gpu=true:NoSchedule"), ("plain", "")]);
    cluster.add_namespace("ml");
    cluster.kubectl("create rolebinding eve --clusterrole edit --user eve").ok();
    let _server = cluster.serve(r#"pools: [{name: gpu, taints: ["gpu=true:NoSchedule"], nodeSelector: {gpu: "true"}, workloads: [{resources: [nvidia.com/gpu]}], allow: [{namespaces: [ml]}]}]"#);
    wait_until("the edit role is aggregated", || cluster.kubectl("auth can-i create daemonsets --as eve").code == 0);
    let eve = |object: Value| cluster.apply_with("--as eve", &object);

    eve(pod("label", "taintgate.dev/pool: gpu", "")).exits(1).says("pool-access");
    eve(pod("toleration", "", "tolerations: [{key: gpu, operator: Exists}]")).exits(1).says("pool-access");
    eve(pod("pinned", "", "nodeName: gpu")).exits(1).says("pool-access: spec.nodeName");
    eve(pod("pinned", "", "nodeName: not-yet")).exits(1).says("cannot be found");
    eve(pod("pinned", "", "nodeName: plain")).ok();
    eve(workload("Deployment", "mover", "", "nodeName: plain")).ok();
    eve(workload("Deployment", "mover", "", "nodeName: gpu")).exits(1).says("pool-access");
    eve(pod("two-step", "", "nodeSelector: {gpu: 'true'}")).ok().says("missing-toleration");
    let patch = json!([{"op": "add", "path": "/spec/tolerations/-", "value": {"key": "gpu", "operator": "Exists"}}]);
    cluster.kubectl(&format!("patch pod two-step --as eve --type json -p {patch}")).exits(1).says("pool-access");
    eve(pod("request", "", REQUESTS_GPU)).ok().says("pool-skipped");
    let mut agent = workload("DaemonSet", "agent", "", WILDCARD);
    let denial = eve(agent.clone()).exits(1).says("pool-access").stderr;
    let advice = denial.split_once("add affinity: ").unwrap().1.split_once(" to its template").unwrap().0;
    agent["spec"]["template"]["spec"]["affinity"] = serde_json::from_str(advice).unwrap();
    eve(agent).ok();
    cluster.create(&in_namespace("ml", pod("allowed", "", REQUESTS_GPU)));
    let placed = cluster.placements("", 6);
    assert_eq!(placed.iter().filter(|(_, node)| *node == "gpu").map(|(name, _)| name).collect::<Vec<_>>(), ["allowed"]);
    assert_eq!(cluster.nodes_of("agent", 1), ["plain"]);
}

#[test]
fn accepts_the_updates_of_old_and_reapplied_pods() {
    let cluster = coloured_cluster();
    cluster.create(&workload("Job", "old", "color: blue", WILDCARD));
    cluster.create(&workload("Deployment", "legacy", "", WILDCARD));
    let old_pod = cluster.placements("old", 1).into_keys().next().unwrap();
    let _server = cluster.serve(COLOURS);
    cluster.kubectl(&format!("label pod {old_pod} seen=yes")).ok();
    cluster
        .kubectl(&format!(
            r#"patch pod {old_pod} --subresource status --type merge -p {{"status":{{"phase":"Succeeded"}}}}"#
        ))
        .ok();
    cluster.kubectl("wait job/old --for condition=Complete --timeout 100s").ok();
    cluster.kubectl("delete job old --cascade=foreground --timeout 100s").ok();
    cluster.kubectl("set image deployment/legacy app=newer").ok().says("the next pods will be refused");

    let own = "tolerations: [{key: gpu, operator: Exists}]";
    let affinity = required("{matchExpressions: [{key: kubernetes.io/os, operator: Exists}]}");
    let preference = "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: a, operator: Exists}]}}]}}";
    for (number, spec) in ["", own, &affinity, &format!("{own}, {affinity}"), preference].into_iter().enumerate() {
        for (side, flags) in [("client", ""), ("server", "--server-side")] {
            let manifest = pod(&format!("{side}-{number}"), "color: red, rack: a", spec);
            cluster.apply_with(flags, &manifest).ok();
            cluster.apply_with(flags, &manifest).ok();
        }
    }
    cluster
        .apply(&pod("client-1", "color: red, rack: a", "tolerations: [{key: gpu, value: changed}]"))
        .exits(1)
        .says("existing toleration can not be modified");
    cluster
        .apply(&pod("client-2", "color: red, rack: a", &affinity.replace("Exists", "DoesNotExist")))
        .exits(1)
        .says("pod updates may not change fields");
}

#[test]
fn judges_a_namespace_made_a_moment_ago_by_its_labels() {
    let cluster = Cluster::api_only("");
    let _server =
        cluster.serve(&std::fs::read_to_string(crate::support::project("policies/environments.yaml")).unwrap());
    for (number, environment) in ["production", "staging"].into_iter().cycle().take(40).enumerate() {
        let name = format!("fresh-{number}");
        cluster.create(&namespace(&name, &format!("environment: {environment}")));
        assert_eq!(
            cluster.create(&in_namespace(&name, pod("p", "", "")))["metadata"]["annotations"]["taintgate.dev/pools"],
            environment
        );
    }
}

#[test]
fn check_enforce_and_audit_give_the_same_findings() {
    let cluster = Cluster::api_only("");
    let mut objects = Vec::new();
    for (rule, bare) in every_rule::pods() {
        let mut deployment = workload("Deployment", rule, "", "");
        json_patch::merge(
            &mut deployment["spec"]["template"],
            &json!({"metadata": {"labels": bare["metadata"].get("labels").unwrap_or(&json!({}))}, "spec": bare["spec"]}),
        );
        objects.extend([(vec![rule], bare), (vec![rule], deployment)]);
    }
    objects.push((vec![], pod("good", "taintgate.dev/pool: blue", "")));
    let said = |outcome: &crate::support::Outcome| {
        outcome
            .stderr
            .lines()
            .filter_map(|line| {
                line.split_once(&format!("{}: ", rule_ids(line).first()?)).map(|(_, text)| text.to_owned())
            })
            .collect::<Vec<_>>()
    };

    let enforcing = cluster.serve(every_rule::POLICY);
    let mut enforced = Vec::new();
    for (rules, object) in &objects {
        let (applied, checked) = (
            cluster.apply_with("--dry-run=server", object),
            cluster.folder.pipe(&object.to_string(), "check -p policy.yaml -o json -"),
        );
        assert_eq!((&rule_ids(&applied.stderr), applied.code), (rules, checked.code), "{applied:?}");
        assert_eq!(said(&applied), crate::support::column(&checked.json()["findings"], "/message"));
        enforced.push(applied);
    }
    // A pod that skipped the mutator is the one way to meet this rule.
    cluster.kubectl("delete mutatingwebhookconfiguration taintgate").ok();
    wait_until("the mutator is gone", || {
        cluster.apply_with("--dry-run=server", &objects.last().unwrap().1).stderr.contains("missing-placement")
    });
    drop(enforcing);

    let _auditing = cluster.serve(&format!("{}mode: audit", every_rule::POLICY));
    for ((_, object), enforced) in objects.iter().zip(enforced) {
        let audited = cluster.apply_with("-o json", object).ok();
        assert_eq!((said(&audited), audited.stderr.contains("would deny")), (said(&enforced), enforced.code == 1));
        assert!(
            !audited.stdout.contains("taintgate.dev/pools") && !audited.stdout.contains("nodeAffinity"),
            "{}",
            audited.stdout
        );
    }
    cluster.apply_with("--dry-run=server", &pod("dry", "taintgate.dev/pool: red", "")).ok().says("Warning: taintgate would inject pool \"red\": toleration color=red:NoSchedule, required node affinity color=red");
}
