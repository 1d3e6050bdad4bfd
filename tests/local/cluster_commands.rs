//! The cluster commands on saved output.

use serde_json::{Value, json};
use taintgate::yaml::to_block;

use crate::support::objects::*;
use crate::support::sample_cluster::{POLICY, objects};
use crate::support::{BINARY, Folder, Outcome, column, policy_text, yaml};

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("policy.yaml", policy_text(POLICY)).write("cluster.json", format!("{:#}", list(&objects())));
    folder
}

fn findings(report: &Value) -> Vec<String> {
    let [severities, rules, names] = ["/severity", "/rule", "/name"].map(|field| column(&report["findings"], field));
    (0..rules.len()).map(|index| format!("{} {} {}", severities[index], rules[index], names[index])).collect()
}

#[test]
fn audit_groups_by_workload_and_reports_drift() {
    let report = folder().run("audit -p policy.yaml --from cluster.json -o json").exits(1).json();
    let expected = [
        "deny wildcard-toleration web",
        "deny taint-key-typo gpu-2",
        "warn daemonset-misses-pool agent",
        "warn pool-access web",
        "warn missing-placement report",
        "warn taint-value-mismatch trainer",
        "warn unknown-taint-key db",
        "warn unknown-taint-key db",
        "warn node-missing-taint spot-2",
        "warn node-missing-label spot-3",
        "warn empty-pool fpga",
    ];
    assert_eq!(findings(&report), expected);
    assert_eq!(column(&report["injections"], "/name"), ["report"]);
    assert_eq!(
        report["reach"][0],
        json!({"namespace": "shop", "pool": "gpu", "workloads": 0, "pods": 2, "podsNotAllowed": 2})
    );
    folder()
        .run("audit -p policy.yaml --from cluster.json -n ml")
        .ok()
        .says("only the namespace ml")
        .says("0 denials, 1 warning");
}

#[test]
fn every_way_of_saving_a_cluster_gives_the_same_audit() {
    let folder = folder();
    let audit = |path: &str| folder.run(&format!("audit -p policy.yaml -o json --from {path}")).exits(1).stdout;
    let block = |object: &Value| to_block(object).join("\n") + "\n";
    let kubectl_yaml = block(&list(&objects()));
    let raw_list = |kind: &str| {
        let mut items: Vec<_> = objects().into_iter().filter(|object| object["kind"] == kind).collect();
        items
            .iter_mut()
            .for_each(|item| item.as_object_mut().unwrap().retain(|key, _| key != "kind" && key != "apiVersion"));
        json!({"kind": format!("{kind}List"), "apiVersion": "v1", "items": items})
    };
    let rest: Vec<_> =
        objects().into_iter().filter(|object| object["kind"] != "Node" && object["kind"] != "Pod").collect();
    folder
        .write("parts/nodes.json", raw_list("Node").to_string())
        .write("parts/pods.yaml", block(&raw_list("Pod")))
        .write("parts/rest.json", list(&rest).to_string());
    assert_eq!(audit("parts"), audit("cluster.json"));
    for content in [
        kubectl_yaml.clone().into(),
        format!("\u{feff}{}", kubectl_yaml.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        kubectl_yaml.lines().map(|line| format!("  {line}\n")).collect::<String>().into(),
        objects().iter().map(|object| format!("---\n{}", block(object))).collect::<String>().into(),
        objects().iter().map(Value::to_string).collect::<String>().into_bytes(),
    ] {
        folder.write("other", content);
        assert_eq!(audit("other"), audit("cluster.json"));
    }
}

#[test]
fn a_partial_view_is_never_clean() {
    let folder = folder();
    folder
        .write("failed.json", "")
        .run("audit --from cluster.json --from failed.json")
        .exits(2)
        .says("holds no Kubernetes object");
    let whole = folder.read("cluster.json");
    folder.pipe(&whole[..whole.len() / 2], "audit --from -").exits(2).says("ends midway");
    folder.pipe(&pod("p", "", "").to_string(), "audit --from -").exits(2).says("no Nodes");
    folder.pipe(&node("n", "").to_string(), "audit --from -").exits(2).says("no pods or workloads");
    folder.pipe(&node("n", "").to_string(), "simulate taint n a:NoExecute --from -").exits(2).says("no Pods");
    folder
        .run(&format!("audit --from cluster.json -p {}", crate::support::project("policies/environments.yaml")))
        .exits(2)
        .says("Namespace objects are missing");
    let server = format!("https://127.0.0.1:{}", crate::support::server::free_port());
    folder.write("kubeconfig", format!("clusters: [{{name: c, cluster: {{server: '{server}', insecure-skip-tls-verify: true}}}}]\ncontexts: [{{name: c, context: {{cluster: c}}}}]\ncurrent-context: c"));
    folder.run("audit").exits(2).says("Connection refused");
}

#[test]
fn init_adopts_lasting_taints_and_exempts_what_runs() {
    let folder = folder();
    let draft = folder
        .run("init --from cluster.json")
        .ok()
        .says("gpuu=true:NoSchedule on gpu-2 looks like a typo of gpu=true:NoSchedule")
        .stdout;
    let expected = yaml(&policy_text(
        r#"mode: audit
nodeAgentNamespaces: [logs]
pools:
  - {name: arm, taints: ["arm:NoSchedule"], nodeSelector: {karpenter.sh/nodepool: arm}}
  - {name: spot, taints: ["capacity=spot:NoSchedule"], placement: none}
  - {name: gpu, taints: ["gpu=true:NoSchedule"], nodeSelector: {gpu: "true"}}
  - {name: control-plane, taints: ["node-role.kubernetes.io/control-plane:NoSchedule"], nodeSelector: {node-role.kubernetes.io/control-plane: ""}, placement: none}
knownTaints: [warming]
exemptions:
  - {reason: Deployment shop/web predates this policy, namespaces: [shop], kinds: [Deployment], podSelector: {matchLabels: {app: web}}, rules: [wildcard-toleration, pool-access]}"#,
    ));
    assert_eq!((yaml(&draft), folder.run("init --from cluster.json -o json").json()), (expected.clone(), expected));
    let report = folder.write("draft.yaml", draft).run("audit -p draft.yaml --from cluster.json -o json").json();
    assert_eq!(
        findings(&report).into_iter().filter(|finding| finding.starts_with("deny")).collect::<Vec<_>>(),
        ["deny taint-key-typo gpu-2"]
    );
}

#[test]
fn explain_names_the_blocker_the_near_miss_and_the_smallest_fix() {
    let folder = folder();
    let explanation = folder.run("explain trainer -p policy.yaml --from cluster.json -o json").exits(1).json();
    let fix = r#"In tolerations[0], change its value to "true"."#;
    let blocker = json!({"kind": "taint", "detail": "gpu=true:NoSchedule", "nearMiss": "tolerations[0] has the value \"yes\"", "fix": fix});
    assert_eq!(
        (&explanation["blocked"][0], &explanation["smallestFix"]),
        (&json!({"nodes": ["gpu-1"], "pool": "gpu", "blockers": [blocker]}), &json!(fix))
    );
    folder
        .run("explain job/report -p policy.yaml --from cluster.json")
        .ok()
        .says("fits 2 of 7 nodes: spot-1 and spot-2")
        .says("its workloads list selects");
    folder
        .pipe(&pod("p", "", "nodeSelector: {capacity: sopt}").to_string(), "explain -f - --from cluster.json")
        .exits(1)
        .says(r#"Smallest fix: In the nodeSelector, change "sopt" to "spot"."#);
    folder.run("explain nobody --from cluster.json").exits(2).says("there is no Pod \"nobody\"");
}

#[test]
fn simulate_says_who_goes_when_and_what_that_overruns() {
    let folder = folder();
    let simulation =
        folder.run("simulate taint plain repair=true:NoExecute --from cluster.json -o json").exits(1).json();
    let evicted: Vec<_> = simulation["evicted"]
        .as_array()
        .unwrap()
        .iter()
        .map(|pod| json!([pod["name"], pod["afterSeconds"], pod["replaced"], pod["stranded"]]))
        .collect();
    assert_eq!(evicted, [json!(["report-1", 0, true, false]), json!(["db", 60, false, true])]);
    assert_eq!(
        (column(&simulation["budgets"], "/name"), column(&simulation["daemonSets"], "/name")),
        (vec!["db"], vec!["agent"])
    );
    let lifted = folder.run("simulate taint -l gpu=true gpu- --from cluster.json -o json").ok().json();
    assert_eq!(column(&lifted["unblocked"], "/name"), ["trainer"]);
    folder.run("simulate taint plan a:NoSchedule --from cluster.json").exits(2).says("Did you mean \"plain\"?");
    folder.run("simulate taint plain a:NoSchedule- --from cluster.json").exits(2).says("no such taint");
}

#[test]
fn works_as_a_kubectl_plugin() {
    let folder = folder();
    std::os::unix::fs::symlink(BINARY, folder.path("kubectl-taintgate")).unwrap();
    Outcome::of(&mut folder.command(folder.path("kubectl-taintgate").to_str().unwrap(), "audit --help"), "")
        .ok()
        .says("Usage: kubectl taintgate audit");
}

#[test]
fn explain_advises_the_label_only_where_it_would_help() {
    let folder = folder();
    folder.write("audit.yaml", policy_text(&format!("{POLICY}mode: audit")));
    let wants_spot = "nodeSelector: {kubernetes.io/hostname: spot-1}";
    for (policy, object, advice) in [
        ("policy", pod("p", "", wants_spot), "Smallest fix: Label the pod"),
        (
            "audit",
            pod("p", "taintgate.dev/pool: spot", wants_spot),
            "Smallest fix: Create the pod anew while the webhook is in enforce",
        ),
        ("policy", in_namespace("kube-system", pod("p", "", wants_spot)), "Smallest fix: Add the toleration"),
        (
            "policy",
            workload("DaemonSet", "d", "taintgate.dev/pool: spot", wants_spot),
            "Smallest fix: Add the toleration",
        ),
    ] {
        folder
            .pipe(&object.to_string(), &format!("explain -f - -p {policy}.yaml --from cluster.json"))
            .exits(1)
            .says(advice);
    }
}

#[test]
fn a_workload_that_names_its_node_has_nowhere_else_to_go() {
    let pinned = crate::support::sample_cluster::running("default", "a", "StatefulSet/db", pod("db-0", "", ""));
    let cluster =
        list(&[node("a", ""), node("b", ""), workload("StatefulSet", "db", "", "nodeName: a"), pinned]).to_string();
    assert_eq!(
        column(
            &Folder::new().pipe(&cluster, "simulate taint a x:NoExecute --from - -o json").json()["stranded"],
            "/name"
        ),
        ["db-0"]
    );
}

#[test]
fn simulate_says_who_stays_and_when_a_reserved_pool_is_opened() {
    let simulate = |taint: &str| {
        folder().run(&format!("simulate taint gpu-1 {taint} -p policy.yaml --from cluster.json -o json")).ok()
    };
    assert_eq!(column(&simulate("repair:NoExecute").json()["staying"], "/name"), ["ignored", "web-abc-1", "web-abc-2"]);
    simulate("gpu-").says(r#"opens nodes of the reserved pool \"gpu\""#);
}

#[test]
fn a_narrow_terminal_gets_whole_names_and_a_missing_policy_is_mentioned() {
    Outcome::of(folder().command(BINARY, "audit --from cluster.json").env("COLUMNS", "40"), "")
        .says("- object: Deployment shop/web\n  rule: wildcard-toleration\n")
        .says("no --policy was given");
}

#[test]
fn skipping_bulky_lists_loses_nothing_beside_them() {
    let containers = "containers: [{args: [a, b], env: [{name: A, value: b}], resources: {limits: {nvidia.com/gpu: 1}}}, {env: [{name: B}]}], volumes: [{name: v}]";
    let cluster =
        to_block(&list(&[node("n", ""), pod("p", "env: prod", &format!("{containers}, {WILDCARD}"))])).join("\n");
    let audit = format!("audit --from - -p {}", crate::support::project("policies/gpu.yaml"));
    Folder::new().pipe(&cluster, &audit).exits(1).says("wildcard-toleration").says("1 workload to be injected");
    let line = cluster.lines().position(|line| line.contains("operator: Exists")).unwrap() + 1;
    Folder::new()
        .pipe(&cluster.replace("operator: Exists", "operator: @"), &audit)
        .exits(2)
        .says(&format!("<stdin>:{line}:"));
}
