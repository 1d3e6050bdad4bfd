//! `simulate taint` and `simulate drain` on saved output.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::random_fleet::*;
use crate::support::sample_cluster::{Saved, app, running};
use crate::support::{column, yaml};

fn budget(name: &str, app: &str, allowed: usize) -> Vec<Value> {
    vec![yaml(&format!(
        "{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{namespace: shop, name: {name}}}, spec: {{selector: {{matchLabels: {{app: {app}}}}}}}, status: {{disruptionsAllowed: {allowed}, currentHealthy: 2, desiredHealthy: 2}}}}"
    ))]
}

/// The node `old`, and a spare one with 4 CPUs.
fn cluster(rest: &[Vec<Value>]) -> Saved {
    let nodes = vec![small_node("old", "age=old", 64), small_node("spare", "", 4)];
    Saved::new("pools: [{name: old, taints: [], nodeSelector: {age: old}}]", &[nodes, rest.concat()].concat())
}

fn web(replicas: usize) -> Vec<Value> {
    app("shop", "web", &requesting("cpu: 2"), &vec!["old"; replicas])
}

#[test]
fn evicted_pods_share_the_room_that_is_left() {
    for command in
        ["taint old repair:NoExecute", "drain old", "drain -l age=old", "drain --pool old --ignore-daemonsets --force"]
    {
        let simulation = cluster(&[web(3)]).run(&format!("simulate {command} -o json")).exits(1).json();
        assert_eq!(column(&simulation["evicted"], "/to"), ["spare", "spare", ""]);
        assert_eq!(column(&simulation["stranded"], "/reason"), ["spare: less than 2 cpu free"]);
    }
    cluster(&[web(2)])
        .run("simulate drain old")
        .ok()
        .says("Draining 1 node would finish: 2 pods evicted, 0 without room");
    cluster(&[web(1)]).run("simulate drain --pool odl").exits(2).says("Did you mean \"old\"?");
    cluster(&[web(1)]).run("simulate drain").exits(2).says("choose the nodes");
}

#[test]
fn a_pod_that_karpenter_can_serve_is_not_stranded() {
    let node_pool = vec![yaml("{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: any}}")];
    cluster(&[web(3), node_pool])
        .run("simulate drain old")
        .ok()
        .says("replaced on a new node from the Karpenter NodePool \"any\"");
}

#[test]
fn a_budget_slows_a_drain_and_blocks_it_only_once_it_is_spent() {
    let drain = |objects: &[Vec<Value>]| {
        let drain = cluster(objects).run("simulate drain old -o json").json();
        ["budgets", "slowedBy", "blocked"].map(|list| column(&drain[list], "/name").join(" "))
    };
    assert_eq!(drain(&[web(2), budget("b", "web", 1)]), ["", "b", ""]);
    assert_eq!(drain(&[web(3), budget("b", "web", 1)]), ["", "b", ""]);
    assert_eq!(drain(&[web(4), budget("b", "web", 1)]), ["b", "", "web-3"]);
    assert_eq!(drain(&[web(1), budget("b", "web", 0)]), ["b", "", "web-0"]);
    assert_eq!(drain(&[web(1), budget("b", "web", 5), budget("c", "web", 5)]), ["b c", "", "web-0"]);
}

#[test]
fn only_ready_pods_count_against_a_budget() {
    let mut objects = web(2);
    objects[1]["status"] = yaml("{phase: Running, conditions: [{type: Ready, status: 'False'}]}");
    let overruns = |allowed| {
        cluster(&[objects.clone(), budget("b", "web", allowed)]).run("simulate taint old x:NoExecute -o json").json()["budgets"].take()
    };
    assert_eq!(
        (overruns(1), overruns(0)),
        (json!([]), json!([{"namespace": "shop", "name": "b", "allowed": 0, "evicted": 1}]))
    );
}

#[test]
fn a_drain_leaves_agents_and_loses_a_bare_pod() {
    let pods = vec![
        running("logs", "old", "DaemonSet/agent", pod("agent-1", "", "")),
        running("shop", "old", "", pod("bare", "", "")),
    ];
    let outcome = cluster(&[pods]).run("simulate drain old").exits(1).says("1 gone for good").says("needs --force");
    assert!(!outcome.stdout.contains("agent"));
}

#[test]
fn takes_all_and_overwrite_as_kubectl_does() {
    let saved = cluster(&[web(1), vec![node("tainted", "repair=a:NoSchedule")]]);
    let simulation = saved
        .run("simulate taint nodes --all repair=b:NoSchedule -o json")
        .exits(1)
        .says("kubectl needs --overwrite")
        .json();
    assert_eq!((column(&simulation["nodes"], "").len(), column(&simulation["stranded"], "/name")), (3, vec!["web-0"]));
    assert!(!saved.run("simulate taint tainted repair=b:NoSchedule --overwrite").ok().stderr.contains("overwrite"));
}

#[test]
fn removing_its_taint_does_not_uncordon_a_node() {
    let mut cordoned = node("n", "node.kubernetes.io/unschedulable:NoSchedule");
    cordoned["spec"]["unschedulable"] = json!(true);
    let saved = Saved::new("", &[cordoned, running("shop", "", "", pod("web", "", ""))]);
    let outcome = saved.run("simulate taint n node.kubernetes.io/unschedulable- -o json").ok().says("kubectl uncordon");
    assert_eq!(outcome.json()["unblocked"], json!([]));
}

#[test]
fn a_volume_that_was_not_saved_leaves_no_clean_answer() {
    let db = app("shop", "db", &mounting("disk"), &["old"]);
    cluster(std::slice::from_ref(&db)).run("simulate drain old").exits(2).says("no PersistentVolumeClaim objects");
    let local = bound_volume("shop", "disk", HOST, "old").to_vec();
    cluster(&[db, local]).run("simulate drain old").exits(1).says("out of reach of the volume of the claim disk");
}

#[test]
fn placement_that_was_written_in_git_holds_in_a_mode_that_injects_nothing() {
    let placed = required("{matchExpressions: [{key: age, operator: In, values: [old]}]}");
    let mut objects = app("shop", "web", &placed, &["old"]);
    objects[1]["metadata"]["annotations"] = json!({"taintgate.dev/pools": "old"});
    let mut of_operator = objects[1].clone();
    of_operator["metadata"]["ownerReferences"][0]["kind"] = json!("Database");
    for objects in [objects, vec![of_operator]] {
        let saved = cluster(&[objects]).with_policy("mode: audit\npools: [{name: old, nodeSelector: {age: old}}]");
        saved.run("simulate drain old").exits(1).says("it selects and tolerates no other node");
    }
}

#[test]
fn a_misspelt_namespace_is_not_a_clean_one() {
    for command in ["simulate drain old", "simulate taint old a:NoExecute", "audit", "init"] {
        let outcome = cluster(&[web(1)]).run(&format!("{command} -n shopp"));
        outcome.exits(2).says("there is no namespace \"shopp\". Did you mean \"shop\"?");
    }
}
