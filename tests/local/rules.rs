use serde_json::{Value, json};
use taintgate::webhook::Phase;

use crate::gate::Gate;
use crate::support::every_rule::{self, POLICY};
use crate::support::objects::*;
use crate::support::project;
use crate::support::{Folder, policy_text};

const DAEMON_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";

fn owned_by(kind: &str, mut pod: Value) -> Value {
    pod["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": kind, "name": "owner", "controller": true}]);
    pod
}

#[test]
fn each_mistake_gives_exactly_its_own_finding() {
    let gate = Gate::new(POLICY);
    for (rule, pod) in every_rule::pods() {
        let admitted = gate.create(pod);
        match taintgate::engine::Rule::find(rule).unwrap().default_severity() {
            taintgate::policy::Severity::Deny => admitted.assert_denied(rule),
            taintgate::policy::Severity::Warn => admitted.assert_warned(rule),
        };
    }
    gate.validate(&review(&pod("p", "taintgate.dev/pool: gpu", ""))).assert_denied("missing-placement");
}

#[test]
fn a_denial_lists_every_problem_with_field_consequence_and_fix() {
    let gate = Gate::new(POLICY);
    assert_eq!(
        gate.create(pod("p", "", "tolerations: [{key: gpuu, operator: Exists}]")).denial,
        r#"taint-key-typo: spec.tolerations[0].key "gpuu" matches no taint, so this pod would stay off the "gpu" pool. Did you mean "gpu"?"#
    );
    let denial = gate
        .create(workload("CronJob", "c", "taintgate.dev/pool: bleu", "tolerations: [{key: GPU}, {operator: Exists}]"))
        .denial;
    assert_eq!(rule_ids(&denial), ["taint-key-typo", "unknown-pool", "wildcard-toleration"]);
    assert!(
        denial.contains("spec.jobTemplate.spec.template.spec.tolerations[1] has no key")
            && denial.contains(r#"Did you mean "blue"?"#),
        "{denial}"
    );
}

#[test]
fn accepts_what_kubernetes_adds_and_what_the_pool_injects() {
    let gate = Gate::new(
        r#"maxTolerationSeconds: 60
pools:
  - {name: any, taints: ["team=*:NoSchedule", "node-role.kubernetes.io/control-plane:NoSchedule"], nodeSelector: {any: "true"}}
  - {name: one, taints: ["team=one:NoSchedule"], nodeSelector: {team: one}}"#,
    );
    gate.create(pod("p", "taintgate.dev/pool: any", "")).assert_clean();
    let fpga = "containers: [{name: a, resources: {limits: {vendor.io/fpga: 1}}}], tolerations: [{key: vendor.io/fpga, operator: Exists, effect: NoSchedule}]";
    gate.create(pod("p", "", fpga)).assert_clean();
    gate.create(pod("p", "", &fpga.replace("key: vendor.io/fpga", "key: vendor.io/fgpa")))
        .assert_denied("taint-key-typo");
    for name in [
        "pod-create-bare",
        "pod-create-by-daemonset",
        "pod-create-by-deployment",
        "pod-create-by-job",
        "pod-create-by-statefulset",
        "pod-create-dry-run",
        "pod-update-finalizer-only",
        "pod-binding-create",
        "cronjob-create",
    ] {
        assert_eq!(Gate::new("maxTolerationSeconds: 60").admit(captured(name)).denial, "", "{name}");
    }
    Gate::new("").admit(captured("pod-create-by-daemonset")).assert_clean();
    Gate::new("").admit(captured("pod-update-add-wildcard-toleration")).assert_denied("wildcard-toleration");
}

fn captured(name: &str) -> Value {
    serde_json::from_str(&std::fs::read_to_string(project(&format!("tests/data/reviews/{name}.json"))).unwrap())
        .unwrap()
}

#[test]
fn only_a_daemon_set_keeps_its_tolerations_for_cordons_and_dead_nodes_unremarked() {
    for toleration in [
        "{key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}",
        "{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute}",
    ] {
        let spec = format!("tolerations: [{toleration}]");
        Gate::new("").create(workload("Deployment", "d", "", &spec)).assert_warned("lifecycle-toleration");
        Gate::new("nodeAgentNamespaces: []").create(workload("DaemonSet", "d", "", &spec)).assert_clean();
    }
}

#[test]
fn owner_references_and_mirror_marks_count_only_from_those_who_really_write_them() {
    let gate = Gate::new("");
    let daemon = review(&owned_by("DaemonSet", pod("p", "", WILDCARD)));
    gate.admit(daemon.clone()).assert_denied("wildcard-toleration");
    gate.admit(sent_by("system:serviceaccount:kube-system:job-controller", &[], daemon.clone()))
        .assert_denied("wildcard-toleration");
    gate.admit(sent_by(DAEMON_SET_CONTROLLER, &[], daemon.clone())).assert_clean();
    gate.admit(sent_by("system:kube-controller-manager", &[], daemon.clone())).assert_clean();
    Gate::new("nodeAgentNamespaces: [monitoring]")
        .admit(sent_by(DAEMON_SET_CONTROLLER, &[], daemon))
        .assert_denied("wildcard-toleration");

    let mut mirror = pod("p", "taintgate.dev/pool: gpu", WILDCARD);
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "x"});
    Gate::new(POLICY).create(mirror.clone()).assert_denied("wildcard-toleration");
    assert_eq!(
        Gate::new(POLICY).admit(sent_by("system:node:n", &["system:nodes"], review(&mirror))).assert_clean().object,
        mirror
    );
}

#[test]
fn a_reserved_pool_is_closed_by_every_route() {
    let gate = Gate::new(POLICY);
    assert_eq!(gate.create(pod("p", "taintgate.dev/pool: vault", "")).assert_denied("pool-access").pools(), "");
    gate.create(pod("p", "", "tolerations: [{key: vault, operator: Exists}]")).assert_denied("pool-access");
    gate.create(pod("p", "taintgate.dev/pool: vault", "nodeName: unknown")).assert_denied("pool-access");
    gate.create(workload("DaemonSet", "d", "", WILDCARD)).assert_warned("pool-access");
    assert_eq!(gate.create(in_namespace("sec-a", pod("p", "", REQUESTS_GPU))).assert_clean().pools(), "vault");
    gate.create(in_namespace("sec-a", pod("p", "", "nodeName: unknown"))).assert_clean();
    // Softening one rule must not open the pool.
    for softened in [
        "rules: {wildcard-toleration: warn}",
        "rules: {wildcard-toleration: off}",
        "exemptions: [{reason: r, namespaces: [default], rules: [wildcard-toleration]}]",
    ] {
        Gate::new(&format!("{POLICY}{softened}")).create(pod("p", "", WILDCARD)).assert_denied("pool-access");
    }
}

#[test]
fn two_open_pools_do_not_add_up_to_a_reserved_one() {
    let gate = Gate::new(
        r#"pools:
  - {name: spot, taints: ["spot:NoSchedule"], placement: none, workloads: [{namespaces: ["*"]}]}
  - {name: arm, taints: ["arm:NoSchedule"], placement: none, workloads: [{namespaces: ["*"]}]}
  - {name: both, taints: ["arm:NoSchedule", "spot:NoSchedule"], placement: none, allow: [{namespaces: [ci]}]}"#,
    );
    assert_eq!(gate.create(pod("p", "", "")).assert_clean().pools(), "spot");
    assert_eq!(gate.create(in_namespace("ci", pod("p", "", ""))).assert_clean().pools(), "spot,arm");
    gate.create(pod("p", "", "tolerations: [{key: arm}]")).assert_denied("pool-access");
}

#[test]
fn users_and_groups_match_only_what_they_send_themselves() {
    let gate = Gate::new(
        "exemptions: [{reason: r, groups: [sre, 'system:serviceaccounts:kube-system'], rules: [wildcard-toleration]}]",
    );
    let debugger = pod("p", "app.kubernetes.io/managed-by: kubectl-debug", WILDCARD);
    assert!(gate.create(debugger.clone()).denial.contains(
        r#"exemptions: [{reason: debugs nodes, users: ["dana"], rules: [wildcard-toleration, pool-access]}]"#
    ));
    gate.admit(sent_by("sam", &["sre"], review(&debugger))).assert_clean();
    gate.admit(sent_by("sam", &["sre"], review(&workload("Deployment", "d", "", WILDCARD))))
        .assert_denied("wildcard-toleration");
    let by_controller = sent_by(
        "system:serviceaccount:kube-system:replicaset-controller",
        &["system:serviceaccounts:kube-system"],
        review(&debugger),
    );
    gate.admit(by_controller).assert_denied("wildcard-toleration");
}

#[test]
fn every_field_of_a_matcher_must_hold() {
    let gate = Gate::new(
        r#"pools:
  - name: p
    taints: ["p:NoSchedule"]
    placement: none
    workloads:
      - {namespaces: ["a-?", "*-z"], serviceAccounts: [robot], kinds: [Deployment], podSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [db]}]}}
      - {resources: [nvidia.com/gpu]}"#,
    );
    let pools = |namespace, kind, labels, spec| {
        gate.create(in_namespace(namespace, owned_by(kind, pod("p", labels, spec)))).pools().to_owned()
    };
    assert_eq!(
        [
            pools("a-1", "ReplicaSet", "", "serviceAccountName: robot"),
            pools("y-z", "ReplicaSet", "", "serviceAccount: robot"),
            pools("b", "Job", "", REQUESTS_GPU)
        ],
        ["p"; 3]
    );
    let no_gpu = REQUESTS_GPU.replace("gpu: 1", "gpu: '0'");
    for (namespace, kind, labels, spec) in [
        ("a-12", "ReplicaSet", "", "serviceAccountName: robot"),
        ("a-1", "Job", "", "serviceAccountName: robot"),
        ("a-1", "ReplicaSet", "tier: db", "serviceAccountName: robot"),
        ("a-1", "ReplicaSet", "", ""),
        ("b", "Job", "", &no_gpu),
    ] {
        assert_eq!(pools(namespace, kind, labels, spec), "", "{namespace} {kind} {labels} {spec}");
    }
}

#[test]
fn placement_is_judged_by_meaning_and_never_by_the_annotation() {
    let gate = Gate::new(POLICY);
    gate.validate(&review(&pod(
        "p",
        "taintgate.dev/pool: blue",
        "nodeSelector: {color: blue}, tolerations: [{key: color, value: blue}]",
    )))
    .assert_clean();
    let mut forged = pod("p", "taintgate.dev/pool: blue", "");
    forged["metadata"]["annotations"] = json!({"taintgate.dev/pools": "blue"});
    gate.validate(&review(&forged)).assert_denied("missing-placement");
    let [not_blue, zoned] = [
        "{matchExpressions: [{key: color, operator: NotIn, values: [blue]}]}",
        "{matchExpressions: [{key: zone, operator: Exists}]}",
    ];
    gate.create(pod("p", "taintgate.dev/pool: blue", &required(not_blue))).assert_denied("placement-conflict");
    gate.create(pod("p", "taintgate.dev/pool: blue", &required(&format!("{not_blue}, {zoned}")))).assert_clean();
}

#[test]
fn modes_change_the_outcome_and_not_the_verdict() {
    let bad = pod("p", "taintgate.dev/pool: gpu", "tolerations: [{key: colour, value: red}]");
    let denial = Gate::new(POLICY).create(bad.clone()).denial;
    let warned = Gate::new(&format!("{POLICY}mode: warn")).create(bad.clone());
    assert_eq!((warned.pools(), warned.warnings.clone()), ("gpu", format!("taintgate would deny: {denial}")));
    let audit = Gate::new(&format!("{POLICY}mode: audit"));
    let audited = audit.create(bad.clone());
    assert_eq!(audited.object, bad);
    assert_eq!(
        audited.warnings,
        format!(
            "taintgate would deny: {denial}\ntaintgate would inject pool \"gpu\": toleration gpu=true:NoSchedule, required node affinity gpu=true"
        )
    );
    assert_eq!(audit.ask(Phase::Validate, &review(&bad))["auditAnnotations"]["would-deny"], denial);
}

#[test]
fn ignored_namespaces_are_neither_changed_nor_checked() {
    for namespace in ["kube-system", "taintgate", "calico-system"] {
        let pod = in_namespace(namespace, pod("p", "taintgate.dev/pool: gpu", WILDCARD));
        assert_eq!(
            Gate::new(&format!("{POLICY}ignoreNamespaces: [calico-system]")).create(pod.clone()).assert_clean().object,
            pod
        );
    }
}

#[test]
fn a_mistyped_node_taint_is_refused_only_to_kubectl() {
    let gate = Gate::new(POLICY);
    let mut request = captured("node-update-add-taint");
    gate.validate(&request).assert_denied("taint-key-typo");
    request["request"]["options"]["fieldManager"] = json!("karpenter");
    gate.validate(&request).assert_warned("taint-key-typo");
    gate.create(node("n", "gpuu=true:NoSchedule")).assert_warned("taint-key-typo");
    gate.validate(&update(&node("n", "gpuu=true:NoSchedule"), &node("n", "gpuu=true:NoSchedule tpu:NoExecute")))
        .assert_clean();
}

#[test]
fn an_unreadable_object_is_denied_only_in_enforce() {
    let broken = review(&pod("p", "", "tolerations: 7"));
    let response = Gate::new("").ask(Phase::Validate, &broken);
    assert_eq!((&response["uid"], &response["allowed"]), (&json!("u-1"), &json!(false)));
    assert!(Gate::new("mode: audit").validate(&broken).warnings.contains("cannot read this object"));
    assert_eq!(Gate::new("").ask(Phase::Mutate, &broken), json!({"uid": "u-1", "allowed": true}));
    Gate::new("")
        .create(json!({"apiVersion": "example.com/v1", "kind": "Deployment", "spec": {"template": "text"}}))
        .assert_clean();
}

#[test]
fn messages_stay_bounded_and_on_one_line_whatever_the_pod_holds() {
    let mut huge = pod("p", "", "");
    huge["spec"]["tolerations"] = (0..20_000)
        .map(|n| {
            if n % 2 == 0 { json!({"key": format!("key-{n}")}) } else { json!({"key": "gpuu", "value": n.to_string()}) }
        })
        .collect();
    huge["metadata"]["labels"] = json!({"taintgate.dev/pool": format!("a\n\u{1b}[2J{}", "x".repeat(9999))});
    let denied = Gate::new(POLICY).create(huge.clone());
    assert!(
        denied.denial.len() < 20_000
            && denied.denial.ends_with("and 9951 more problems")
            && denied.warnings.len() < 4096
    );
    huge["spec"]["tolerations"] = json!([]);
    let warnings = Gate::new(&format!("{POLICY}mode: warn")).create(huge).warnings;
    assert!(warnings.len() < 1000 && !warnings.contains(char::is_control), "{warnings}");
}

#[test]
fn refuses_a_review_with_more_entries_than_the_limit() {
    let mut huge = pod("p", "", "");
    huge["spec"]["tolerations"] = vec![json!({}); taintgate::model::decode::MAX_ENTRIES / 5 + 1].into();
    assert!(Gate::new("").validate(&review(&huge)).denial.contains("more than 250000"));
}

#[test]
fn a_workload_that_would_miss_its_pool_is_warned_when_it_is_applied_or_checked() {
    let policy =
        "pools: [{name: a, taints: ['a:NoSchedule'], nodeSelector: {a: x}, workloads: [{kinds: [DaemonSet]}]}]";
    let mut mislabelled = workload("Job", "j", "", "");
    mislabelled["metadata"]["labels"] = json!({"taintgate.dev/pool": "a"});
    let folder = Folder::new();
    folder.write("policy.yaml", policy_text(policy));
    for (object, warning) in [
        (mislabelled, "has no effect on the workload itself"),
        (workload("DaemonSet", "d", "", ""), "does not cover a:NoSchedule, so this DaemonSet has no pod on"),
    ] {
        let answer = Gate::new(policy).ask(Phase::Validate, &review(&object));
        assert!(answer["allowed"] == true && answer["warnings"].to_string().contains(warning), "{answer}");
        folder.pipe(&object.to_string(), "check -p policy.yaml -").ok().says("1 warning").says(warning);
    }
}
