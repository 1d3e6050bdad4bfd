//! Verdicts that are easy to get subtly wrong, each with its near neighbours.

use serde_json::json;

use crate::gate::{Gate, Transcript, load};
use crate::support::objects::*;
use crate::support::{Folder, policy_text};

#[test]
fn only_an_extended_resource_earns_a_toleration() {
    let gate = Gate::new("rules: {control-plane-toleration: deny, unknown-taint-key: deny}\nknownTaints: [other]");
    let mut said = Transcript::default();
    for (expected, key) in [
        ("deny control-plane-toleration", "node-role.kubernetes.io/control-plane"),
        ("warn lifecycle-toleration", "node.kubernetes.io/unschedulable"),
        ("deny unknown-taint-key", "memory"),
        ("deny unknown-taint-key", "requests.example.com/widget"),
        ("clean", "example.com/widget"),
    ] {
        let spec = format!(
            "containers: [{{name: c, image: i, resources: {{limits: {{{key}: 0}}}}}}], tolerations: [{{key: {key}, operator: Exists, effect: NoSchedule}}]"
        );
        said.expect(expected, key, gate.create(pod("p", "", &spec)));
    }
    said.finish("extended_resources");
}

#[test]
fn a_blank_selector_is_an_error_and_an_explicit_one_selects_all() {
    let policy = |matcher: &str| format!("pools:\n- name: a\n  nodeSelector: {{a: b}}\n  workloads:\n  - {matcher}");
    for blank in
        ["podSelector:", "namespaceSelector: null", "podSelector: {matchLabels: }", "podSelector: {matchExpressions: }"]
    {
        let error = load(&policy_text(&policy(blank))).err().unwrap_or_else(|| panic!("{blank} loads"));
        assert!(error.starts_with("policy.yaml:7:") && error.contains("would select everything"), "{error}");
    }
    assert_eq!(Gate::new(&policy("podSelector: {}")).create(pod("p", "", "")).pools(), "a");
}

#[test]
fn only_a_pool_that_adds_to_the_others_yields() {
    let pools = [
        "{name: spot, taints: ['spot:NoSchedule'], placement: none, workloads: [{namespaces: ['*']}]}",
        "{name: arm, taints: ['arm:NoSchedule'], nodeSelector: {arch: arm}, workloads: [{podSelector: {matchLabels: {arch: arm}}}]}",
        "{name: ci, taints: ['arm:NoSchedule', 'spot:NoSchedule'], placement: none, allow: [{namespaces: [ci]}]}",
    ];
    let mut said = Transcript::default();
    for order in [[0, 1, 2], [1, 0, 2], [2, 1, 0]] {
        let gate = Gate::new(&format!("pools: [{}]", order.map(|at| pools[at]).join(", ")));
        let admitted = gate.create(pod("p", "arch: arm", ""));
        assert_eq!((admitted.pools(), admitted.denial.as_str()), ("arm", ""), "{order:?}");
        said.expect("spot", "with no other pool", gate.create(pod("p", "", "")));
    }
    said.finish("yielding");
}

#[test]
fn one_mistake_gets_one_finding_and_advice_that_can_be_followed() {
    let tenants =
        (0..28).map(|n| format!("{{name: t{n}, taints: ['dedicated=t{n}:NoSchedule'], nodeSelector: {{d: t{n}}}}}"));
    let gate = Gate::new(&format!(
        "pools: [{}, {{name: spot, taints: ['dedicated=spot:NoSchedule'], nodeSelector: {{d: spot}}}}]",
        tenants.collect::<Vec<_>>().join(", ")
    ));
    let mut said = Transcript::default();
    for (expected, toleration) in [
        ("deny taint-key-typo", "{key: dedicatd, value: spot}"),
        ("warn control-plane-toleration", "{key: node-role.kubernetes.io/master, operator: Exists}"),
        ("warn taint-key-typo", "{key: node.kubernetes.io/control-plane, operator: Exists}"),
        ("warn taint-key-typo", "{key: node.k8s.io/not-ready, operator: Exists}"),
        ("warn taint-key-typo", "{key: node-role.kubernetes.io/unschedulable, operator: Exists}"),
    ] {
        said.expect(expected, toleration, gate.create(pod("p", "", &format!("tolerations: [{toleration}]"))));
    }
    let gate = Gate::new(
        "pools: [{name: legal, taints: ['t=legal:NoSchedule'], nodeSelector: {t: legal}, allow: [{namespaces: [legal]}]}, {name: batch, nodeSelector: {b: b}}]",
    );
    for (namespace, asked) in [("shop", "general"), ("shop", "legl"), ("legal", "legl"), ("shop", "bach")] {
        let labelled = in_namespace(namespace, pod("p", &format!("taintgate.dev/pool: {asked}"), ""));
        said.expect("deny unknown-pool", &format!("{asked} in {namespace}"), gate.create(labelled));
    }
    said.finish("advice");
}

#[test]
fn no_far_fetched_field_or_rule_is_suggested() {
    for body in ["colour: red", "rules: {no-root: deny}", "mode: loud"] {
        let error = load(&policy_text(body)).err().unwrap();
        assert!(error.contains("unknown") && !error.contains("Did you mean"), "{error}");
    }
}

#[test]
fn helms_false_is_off() {
    let tolerating = pod("p", "", WILDCARD);
    for off in ["off", "false", "'false'"] {
        Gate::new(&format!("rules: {{wildcard-toleration: {off}}}")).create(tolerating.clone()).assert_clean();
    }
    assert!(load(&policy_text("rules: {wildcard-toleration: true}")).err().unwrap().contains("unknown severity"));
}

#[test]
fn what_check_can_only_guess_is_a_warning_that_says_so() {
    let folder = Folder::new();
    let check = |policy: &str, object: serde_json::Value, expected: &str| {
        folder.write("policy.yaml", policy_text(policy));
        let run = |flags: &str| folder.pipe(&object.to_string(), &format!("check --policy policy.yaml {flags} -"));
        run("").ok().says("0 denials, 1 warning").says(expected);
        run("--fail-on warn").exits(1);
    };
    let template = workload("Deployment", "r", "taintgate.dev/pool: gpu", "")["spec"].take();
    check(
        "pools: [{name: gpu, taints: ['gpu:NoSchedule'], nodeSelector: {gpu: a}, allow: [{namespaces: [ml], kinds: [Deployment]}]}]",
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "metadata": {"name": "r", "namespace": "ml"}, "spec": template}),
        "what will control the pod is not known",
    );
    check(
        "exemptions: [{reason: infra, namespaceSelector: {matchLabels: {infra: a}}, rules: [wildcard-toleration]}]",
        in_namespace("shop", pod("p", "", WILDCARD)),
        "An exemption may cover this, and could not be judged",
    );
}

#[test]
fn an_improvement_is_never_denied() {
    let gate = Gate::new("maxTolerationSeconds: 600\nrules: {lifecycle-toleration: deny}");
    let stays = |seconds: &str| {
        let spec = format!(
            "tolerations: [{{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute{seconds}}}]"
        );
        [pod("p", "", &spec), workload("Deployment", "d", "", &spec)]
    };
    let (long, shorter) = (", tolerationSeconds: 7200", ", tolerationSeconds: 1200");
    let mut said = Transcript::default();
    for (title, old, new, expected) in [
        ("lowered", long, shorter, ["clean", "warn lifecycle-toleration"]),
        ("given an end", "", long, ["clean", "warn lifecycle-toleration"]),
        ("raised", shorter, long, ["deny lifecycle-toleration"; 2]),
    ] {
        for ((old, new), expected) in stays(old).iter().zip(&stays(new)).zip(expected) {
            said.expect(expected, title, gate.admit(update(old, new)));
        }
    }
    let deployment = |toleration: &str| workload("Deployment", "d", "", &format!("tolerations: [{toleration}]"));
    let (wide, narrower) = (deployment("{operator: Exists}"), deployment("{operator: Exists, effect: NoSchedule}"));
    said.expect("warn wildcard-toleration", "a wildcard narrowed", gate.admit(update(&wide, &narrower)));
    said.expect("deny wildcard-toleration", "a wildcard widened", gate.admit(update(&narrower, &wide)));
    said.finish("improvements");
}

#[test]
fn a_second_apply_gets_back_what_was_injected_and_nothing_of_the_authors() {
    let before = Gate::new("pools: [{name: a, taints: ['old:NoSchedule'], nodeSelector: {old: a}}]");
    let own = "{key: zone, operator: In, values: [z]}";
    for spec in [String::new(), required(&format!("{{matchExpressions: [{own}]}}"))] {
        let mut written = pod("p", "taintgate.dev/pool: a", &spec);
        let stored = before.create(written.clone()).object;
        written["metadata"] = stored["metadata"].clone();
        for redefined in ["pools: [{name: a, taints: ['new:NoSchedule'], nodeSelector: {new: a}}]", ""] {
            let admitted = Gate::new(redefined).admit(update(&stored, &written));
            assert_eq!((&admitted.object, admitted.denial.as_str()), (&stored, ""), "{redefined}");
        }
    }
    // The author wrote the pool's own requirement and now drops it. That is for the API server to refuse.
    let both = required(&format!("{{matchExpressions: [{own}, {{key: old, operator: In, values: [a]}}]}}"));
    let stored = before.create(pod("p", "taintgate.dev/pool: a", &both)).object;
    let mut dropped = stored.clone();
    dropped["spec"]["affinity"] =
        pod("p", "", &required(&format!("{{matchExpressions: [{own}]}}")))["spec"]["affinity"].take();
    assert_eq!(before.mutate(&update(&stored, &dropped)), dropped);
}
