//! Properties of injection, over seeded random pods, pools and nodes.

use serde_json::{Value, json};
use taintgate::model::{Node, NodeConstraints, Pod, Requirement};
use taintgate::webhook::Phase;

use crate::gate::{Gate, decoded, load};
use crate::support::every_rule::POLICY;
use crate::support::objects::*;
use crate::support::random::Random;
use crate::support::{policy_text, yaml};

pub struct Case {
    pub policy: String,
    pub pod: Value,
    requirements: Vec<Requirement>,
    nodes: Vec<Node>,
}

pub fn cases(count: u64) -> impl Iterator<Item = Case> {
    (0..count).filter_map(|seed| {
        let mut random = Random::new(seed);
        let requirements = json!(random.several(1..=2, Random::requirement));
        let pools = json!([
            {"name": "main", "taints": [random.pick(&["zone=1:NoSchedule", "size=*:NoExecute", "disk:NoSchedule"])], "nodeRequirements": requirements, "workloads": [{"namespaces": ["*"]}]},
            {"name": "soft", "placement": "preferred", "nodeSelector": {"rack": "r"}, "workloads": [{"namespaces": [random.pick(&["default", "other"])]}]},
        ]);
        let policy = policy_text(&format!("pools: {pools}"));
        // Requirements that contradict each other make no policy.
        load(&policy).ok()?;
        let mut pod = random.pod("p");
        pod["spec"]["fieldFromTheFuture"] = json!({"kept": true});
        let nodes = (0..24).map(|number| serde_json::from_value(random.node(number)).unwrap()).collect();
        Some(Case { policy, pod, requirements: serde_json::from_value(requirements).unwrap(), nodes })
    })
}

/// Whether `after` has all that `before` has, each thing in its old place.
fn extends(after: &Value, before: &Value) -> bool {
    match before {
        Value::Object(map) => after.is_object() && map.iter().all(|(key, value)| extends(&after[key], value)),
        Value::Array(items) => items.iter().enumerate().all(|(index, item)| extends(&after[index], item)),
        _ => after == before,
    }
}

#[test]
fn every_patch_applies_adds_only_and_leaves_nothing_for_a_second_pass() {
    for Case { policy, pod, .. } in cases(600) {
        let gate = Gate::of(&policy);
        let after = gate.mutate(&review(&pod));
        assert!(after != pod && extends(&after, &pod), "{pod}\n{after}");
        assert_eq!(gate.ask(Phase::Mutate, &review(&after)), json!({"uid": "u-1", "allowed": true}), "{after}");
        assert!(!gate.validate(&review(&after)).denial.contains("missing-placement"), "{after}");
    }
}

#[test]
fn a_node_matches_afterwards_exactly_if_it_matched_before_and_is_in_the_pool() {
    let mut matches = 0;
    for Case { policy, pod, requirements, nodes } in cases(600) {
        let admitted = Gate::of(&policy).create(pod.clone());
        let (before, after) = (decoded::<Pod>(&pod).spec, decoded::<Pod>(&admitted.object).spec);
        for node in &nodes {
            let is_in_pool = requirements.iter().all(|requirement| requirement.matches(&node.labels));
            assert_eq!(after.selects(node), before.selects(node) && is_in_pool, "{policy}{pod}\n{node:?}");
            assert!(
                !(after.selects(node) && admitted.denial.contains("placement-conflict")),
                "a false conflict: {policy}{pod}\n{node:?}"
            );
            assert!(
                is_in_pool || !before.selects(node) || !NodeConstraints::of(&before).implies(&requirements),
                "{policy}{pod}\n{node:?}"
            );
            matches += usize::from(after.selects(node));
        }
    }
    assert!(matches > 1000, "too few matches to mean anything: {matches}");
}

#[test]
fn applying_the_same_manifest_again_gives_the_stored_pod() {
    for Case { policy, mut pod, .. } in cases(600) {
        let gate = Gate::of(&policy);
        let stored = gate.mutate(&review(&pod));
        pod["metadata"] = stored["metadata"].clone();
        assert_eq!(gate.mutate(&update(&stored, &pod)), stored, "{policy}{pod}");
    }
}

#[test]
fn injects_exactly_the_pools_toleration_and_affinity() {
    let gate = Gate::new(
        r#"pools: [{name: a, taints: ["k=*:NoSchedule", "e:NoSchedule", {key: t, value: v, effect: NoExecute, tolerationSeconds: 9}], nodeSelector: {k: v}}]"#,
    );
    let tolerations = "tolerations: [{key: k, operator: Exists, effect: NoSchedule}, {key: e, operator: Equal, effect: NoSchedule}, {key: t, operator: Equal, value: v, effect: NoExecute, tolerationSeconds: 9}]";
    let mut expected = pod(
        "p",
        "taintgate.dev/pool: a",
        &format!("{tolerations}, {}", required("{matchExpressions: [{key: k, operator: In, values: [v]}]}")),
    );
    expected["metadata"]["annotations"] = yaml("{taintgate.dev/pools: a}");
    expected["metadata"]["annotations"]["taintgate.dev/injected"] =
        "toleration k=*:NoSchedule; toleration e:NoSchedule; toleration t=v:NoExecute; required k=v".into();
    assert_eq!(gate.create(pod("p", "taintgate.dev/pool: a", "")).assert_clean().object, expected);
}

#[test]
fn leaves_invalid_pods_and_workloads_unpatched() {
    let gate = Gate::new(POLICY);
    let label = "taintgate.dev/pool: gpu";
    let mut objects = [
        "tolerations: [{}]",
        "tolerations: [{key: a, operator: exists}]",
        &required(""),
        &required("{matchExpressions: [{key: a, operator: Like}]}"),
        "",
    ]
    .map(|spec| pod("p", label, spec))
    .to_vec();
    objects[4]["spec"]["containers"] = Value::Null;
    objects.push(workload("Deployment", "d", label, ""));
    for object in objects {
        assert_eq!(gate.ask(Phase::Mutate, &review(&object)), json!({"uid": "u-1", "allowed": true}), "{object}");
    }
}

#[test]
fn a_daemon_sets_pod_gets_tolerations_and_no_affinity() {
    let mut daemon = pod(
        "p",
        "taintgate.dev/pool: gpu",
        &required("{matchFields: [{key: metadata.name, operator: In, values: [node]}]}"),
    );
    daemon["metadata"]["ownerReferences"] = json!([{"kind": "DaemonSet", "controller": true}]);
    let admitted =
        Gate::new(POLICY).admit(sent_by("system:kube-controller-manager", &[], review(&daemon))).assert_clean();
    assert_eq!(
        (&admitted.object["spec"]["affinity"], &admitted.object["spec"]["tolerations"][0]["key"]),
        (&daemon["spec"]["affinity"], &json!("gpu"))
    );
}

#[test]
fn a_label_that_the_node_selector_has_is_not_required_again() {
    let by_value = Gate::new("pools: [{name: a, nodeSelector: {rack: r, zone: z}}]");
    let by_key =
        Gate::new("pools: [{name: a, nodeSelector: {rack: r}, nodeRequirements: [{key: zone, operator: Exists}]}]");
    let injected = |gate: &Gate, selector: &str| {
        let pod = pod("p", "taintgate.dev/pool: a", &format!("nodeSelector: {{{selector}}}"));
        gate.mutate(&review(&pod))["metadata"]["annotations"]["taintgate.dev/injected"].take()
    };
    assert_eq!(injected(&by_value, "rack: r"), "required zone=z");
    assert!(injected(&by_value, "rack: r, zone: z").is_null());
    assert_eq!(injected(&by_key, "zone: z"), "required rack=r");
    assert!(injected(&by_key, "rack: r, zone: z").is_null());
}
