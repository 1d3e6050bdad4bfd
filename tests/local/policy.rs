use crate::gate::load;
use crate::support::{Folder, policy_text, project, yaml};

#[test]
fn refuses_with_line_column_and_the_nearest_valid_name() {
    let pool = |fields: &str| format!("pools: [{{name: a, placement: none, {fields}}}]");
    for (body, expected) in [
        ("poools: []".to_owned(), r#"policy.yaml:3:1: unknown field "poools". Did you mean "pools"?"#),
        ("mode: enforcing".to_owned(), r#"3:7: unknown mode "enforcing". Did you mean "enforce"?"#),
        ("rules:\n  wildcard-tolerations: deny".to_owned(), r#"4:3: unknown rule "wildcard-tolerations". Did you mean "wildcard-toleration"?"#),
        ("rules: {unknown-pool: warning}".to_owned(), r#"unknown severity "warning". Did you mean "warn"?"#),
        (pool("taints: ['a:NoScheduler']"), r#"3:45: unknown effect "NoScheduler". Did you mean "NoSchedule"?"#),
        (pool("taints: [{key: a, efect: NoSchedule}]"), r#"3:54: unknown field "efect". Did you mean "effect"?"#),
        (pool("taints: ['a=b']"), "has no effect"),
        (pool("taints: ['a b:NoSchedule']"), "not a valid taint key"),
        (pool("taints: ['a=1:NoSchedule', 'a=2:NoSchedule']"), "only once"),
        (pool("taints: [{key: a, effect: NoSchedule, tolerationSeconds: 5}]"), "needs the effect NoExecute"),
        (pool("taints: ['node.kubernetes.io/unreachable:NoExecute']"), "cannot define a pool"),
        (pool("taints: ['a:PreferNoSchedule'], allow: []"), "cannot keep anyone out"),
        (pool("taints: ['a:NoSchedule'], allow: [{podSelector: {matchLabels: {a: b}}}]"), "any pod's author could meet"),
        (pool("taints: ['a:NoSchedule'], allow: [{namespaceSelector: {}}]"), "any pod's author could meet"),
        (pool("taints: ['a:NoSchedule'], allow: [{groups: ['system:authenticated']}]"), "holds everyone"),
        (pool("workloads: [{users: [dana]}]"), "cannot select workloads"),
        (pool("workloads: [{}]"), "this entry is empty"),
        (pool("workloads: [{namespaces: }]"), "an empty list matches nothing"),
        (pool("workloads: [{namespaces: ml}]"), "expected a list"),
        (pool("workloads: [{kinds: [CronJob]}]"), r#"Did you mean "Job"?"#),
        (pool("workloads: [{namespaces: ['ml-.*']}]"), "matches no namespace"),
        (pool("weight: 5"), "only with"),
        (pool("nodeRequirements: [{key: a, operator: In}]"), "In and NotIn need values"),
        (pool("nodeSelector: {a: b}, nodeRequirements: [{key: a, operator: DoesNotExist}]"), "no node can meet"),
        ("pools: [{name: a, taints: ['a:NoSchedule']}]".to_owned(), "nothing says which nodes"),
        ("pools: [{name: a, placement: none}, {name: a, placement: none}]".to_owned(), r#"3:44: two pools are named "a""#),
        ("pools: [{name: a, placement: none, taints: ['t=*:NoSchedule']}, {name: b, placement: none, taints: ['t=b:NoSchedule'], allow: []}]".to_owned(), r#"also open the reserved pool "b""#),
        ("ignoreNamespaces: ['kube-*']".to_owned(), "exact names"),
        ("exemptions: [{namespaces: [a], rules: [pool-access]}]".to_owned(), "needs a \"reason\""),
        ("exemptions: [{namespaces: [a], reason: r}]".to_owned(), "needs \"rules\""),
        ("pools: []\npools: []".to_owned(), "3:1: \"pools\" is set again"),
        ("---\nmode: audit".to_owned(), "one document"),
    ] {
        let error = load(&policy_text(&body)).map(drop).expect_err(&body);
        assert!(error.contains(expected) && error.lines().count() == 1, "{body}\n{error}");
    }
    assert!(load("").unwrap_err().contains("the policy is empty"));
    assert!(load("apiVersion: taintgate.dev/v2\nkind: Policy").unwrap_err().contains("taintgate.dev/v1"));
}

#[test]
fn reads_values_as_people_type_them() {
    let policy = load(&policy_text("rules: {unknown-pool: off}\npools:\n- name: 7\n  taints:\n  - a=b:NoSchedule\n  nodeSelector: {gpu: true, v: 1.10, ok: yes}\n  allow:\n")).unwrap();
    let pool = policy.pool("7", None).unwrap();
    assert_eq!(pool.requirements.iter().map(ToString::to_string).collect::<Vec<_>>(), ["gpu=true", "ok=yes", "v=1.10"]);
    assert!(pool.is_reserved(), "an allow with nothing after it must not mean anyone");
}

#[test]
fn pools_may_share_a_reserved_taint_if_they_share_its_allow_list() {
    let pool =
        |name| format!("{{name: {name}, placement: none, taints: ['t:NoSchedule'], allow: [{{namespaces: [a, b]}}]}}");
    assert_eq!(
        load(&policy_text(&format!("pools: [{}, {}]", pool("x"), pool("z").replace("a, b", "b, a"))))
            .unwrap()
            .pools
            .len(),
        2
    );
}

#[test]
fn the_schema_accepts_the_examples_and_rejects_mistakes() {
    let schema = jsonschema::validator_for(&Folder::new().run("policy schema").ok().json()).unwrap();
    let entries = std::fs::read_dir(project("policies")).unwrap().map(|entry| entry.unwrap().path());
    for file in entries.filter(|path| path.is_file()) {
        schema.validate(&yaml(&std::fs::read_to_string(file).unwrap())).unwrap();
    }
    for body in [
        "poools: []",
        "rules: {nope: deny}",
        "exemptions: [{namespaces: [a]}]",
        "pools: [{name: a, placement: always}]",
    ] {
        assert!(!schema.is_valid(&yaml(&policy_text(body))), "{body}");
    }
}

#[test]
fn the_commands_report_through_exit_codes() {
    let folder = Folder::new();
    folder.write("bad.yaml", policy_text("ignoreNamespaces: [A, B]")).write("big.yaml", "#".repeat((16 << 20) + 1));
    folder.run(&format!("policy validate {}", project("policies/gpu.yaml"))).ok().says("is valid: 1 pool");
    folder
        .run("policy validate --policy bad.yaml")
        .exits(2)
        .says("error: bad.yaml:3:20:")
        .says("error: bad.yaml:3:23:");
    folder.run("policy validate big.yaml").exits(2).says("limit of 16 MiB");
    folder.run("rules taint-key-typo").ok().says("Siblings");
    folder.run("rules taint-key-tpyo").exits(2).says(r#"Did you mean "taint-key-typo"?"#);
}
