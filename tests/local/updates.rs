use serde_json::{Value, json};

use crate::gate::Gate;
use crate::support::every_rule::POLICY;
use crate::support::objects::*;

/// As the API server hands a pod to the mutator.
fn with_defaults(mut pod: Value) -> Value {
    let default = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let own = pod["spec"]["tolerations"].as_array().cloned().unwrap_or_default();
    pod["spec"]["tolerations"] = own
        .into_iter()
        .chain(["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(default))
        .collect();
    pod
}

#[test]
fn an_update_is_denied_only_for_what_it_adds() {
    let gate = Gate::new(POLICY);
    let tolerating = |list: &str| pod("p", "", &format!("tolerations: [{list}]"));
    let old = tolerating("{operator: Exists, effect: NoExecute, tolerationSeconds: 60}, {key: gpuu}");
    gate.admit(update(
        &old,
        &tolerating("{key: gpuu, operator: Equal}, {operator: Exists, effect: NoExecute, tolerationSeconds: 30}"),
    ))
    .assert_clean();
    gate.admit(update(
        &old,
        &tolerating("{operator: Exists, effect: NoSchedule}, {key: gpuu}, {operator: Exists, effect: NoExecute}"),
    ))
    .assert_denied("wildcard-toleration");
    let labelled = |spec| pod("p", "taintgate.dev/pool: vault", spec);
    gate.admit(update(&labelled(""), &labelled("tolerations: [{key: vault, operator: Exists}]")))
        .assert_denied("pool-access");
}

#[test]
fn an_old_violation_in_a_template_warns_that_the_next_pods_will_be_refused() {
    let admitted = Gate::new("")
        .admit(update(&workload("Deployment", "d", "", WILDCARD), &workload("Deployment", "d", "v: two", WILDCARD)))
        .assert_warned("wildcard-toleration");
    assert!(admitted.warnings.contains("the next pods will be refused"));
}

#[test]
fn an_update_injects_nothing_new() {
    let relabelled = pod("p", "taintgate.dev/pool: gpu", "");
    assert_eq!(Gate::new(POLICY).admit(update(&pod("p", "", ""), &relabelled)).assert_clean().object, relabelled);
}

#[test]
fn the_authors_own_entries_are_not_put_back() {
    let gate = Gate::new(POLICY);
    let own = "tolerations: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}, {key: gpu, operator: Equal, value: 'true', effect: NoSchedule}]";
    let stored = gate.create(with_defaults(pod("p", "taintgate.dev/pool: gpu", own))).object;
    let mut edited = stored.clone();
    edited["spec"]["tolerations"].as_array_mut().unwrap().drain(..2);
    assert_eq!(gate.mutate(&update(&stored, &edited)), edited);
}

#[test]
fn a_restored_requirement_returns_to_its_place_so_that_a_gated_pod_can_append() {
    let gate = Gate::new(POLICY);
    let asking = |keys: &str| {
        with_defaults(pod("p", "taintgate.dev/pool: gpu", &required(&format!("{{matchExpressions: [{keys}]}}"))))
    };
    let stored = gate.create(asking("{key: a, operator: Exists}")).object;
    let restored = gate.mutate(&update(&stored, &asking("{key: a, operator: Exists}, {key: b, operator: Exists}")));
    let term = &restored["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        [0];
    assert_eq!(crate::support::column(&term["matchExpressions"], "/key"), ["a", "gpu", "b"]);
    assert_eq!(restored["spec"]["tolerations"], stored["spec"]["tolerations"]);
}

#[test]
fn a_running_pod_can_be_relabelled_into_or_out_of_a_pool() {
    let pool = |name: &str, matcher: &str| {
        format!(
            "{{name: {name}, taints: ['c={name}:NoSchedule'], nodeSelector: {{c: {name}}}, workloads: [{matcher}]}}"
        )
    };
    let gate = Gate::new(&format!(
        "pools: [{}, {}]",
        pool("blue", "{podSelector: {matchLabels: {app: web}}}"),
        pool("rest", "{namespaces: ['*']}")
    ));
    let stored = gate.create(pod("p", "app: web", "")).object;
    let mut quarantined = stored.clone();
    quarantined["metadata"]["labels"] = json!({});
    gate.admit(update(&stored, &quarantined)).assert_warned("placement-conflict");
    quarantined["metadata"]["labels"] = json!({"app": "web", "taintgate.dev/pool": "bleu"});
    gate.admit(update(&stored, &quarantined)).assert_denied("unknown-pool");
}

#[test]
fn an_old_violation_does_not_open_further_values_of_a_reserved_taint() {
    let gate = Gate::new("pools: [{name: teams, taints: ['team=*:NoSchedule'], placement: none, allow: []}]");
    let old = pod("p", "", "tolerations: [{key: team, value: gone}]");
    gate.admit(update(&old, &pod("p", "", "tolerations: [{key: team, value: gone}, {key: team, value: b}]")))
        .assert_denied("pool-access");
    gate.admit(update(&old, &pod("p", "", "tolerations: [{key: team, value: gone}, {key: amd.com/gpu}]")))
        .assert_clean();
}

#[test]
fn a_stray_pool_label_that_was_there_before_blocks_no_update() {
    let gate = Gate::new("rules: {label-ignored: deny}");
    let version = |name: &str, labels: Value| {
        let mut object = workload("Deployment", "d", &format!("v: {name}"), "");
        object["metadata"]["labels"] = labels;
        object
    };
    let stray = |name| version(name, json!({"taintgate.dev/pool": "a"}));
    gate.admit(update(&version("one", json!({})), &stray("two"))).assert_denied("label-ignored");
    gate.admit(update(&stray("one"), &stray("two"))).assert_warned("label-ignored");
}
