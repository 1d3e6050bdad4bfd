//! What `audit` foresees of a restart, on saved output.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::random_fleet::*;
use crate::support::sample_cluster::{Saved, app, running};
use crate::support::{column, yaml};

const SHOP: &str = r#"pools:
  - {name: shop, taints: ["tenant=shop:NoSchedule"], nodeSelector: {tenant: shop}, workloads: [{namespaces: [shop]}], allow: [{namespaces: [shop]}]}"#;
const IN_SHOP: &str = "tenant=shop tenant=shop:NoSchedule";

/// Two large open nodes in the zones a and b, and the pool's one node of 4 CPUs in zone a.
fn cluster(rest: &[Vec<Value>]) -> Saved {
    let nodes = vec![
        small_node("a", &format!("{ZONE}=a capacity=spot"), 32),
        small_node("b", &format!("{ZONE}=b capacity=spot"), 32),
        small_node("shop-1", &format!("{ZONE}=a {IN_SHOP}"), 4),
    ];
    Saved::new(SHOP, &[nodes, rest.concat()].concat())
}

fn autoscaled() -> String {
    SHOP.replace("name: shop,", "name: shop, autoscaled: true,")
}

fn node_pool(requirements: &str, rest: &str) -> Vec<Value> {
    vec![yaml(&format!(
        "{{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {{name: shop}}, spec: {{{rest} template: {{metadata: {{labels: {{tenant: shop}}}}, spec: {{taints: [{{key: tenant, value: shop, effect: NoSchedule}}], requirements: [{requirements}]}}}}}}}}"
    ))]
}

#[test]
fn denies_a_workload_that_the_pool_cannot_hold_and_says_why() {
    let port = "containers: [{name: app, image: app, ports: [{containerPort: 80, hostPort: 80}]}]";
    let spread = format!(
        "topologySpreadConstraints: [{{maxSkew: 1, minDomains: 2, topologyKey: {ZONE}, whenUnsatisfiable: DoNotSchedule, labelSelector: {{matchLabels: {{app: web}}}}}}]"
    );
    let near_db = format!(
        "affinity: {{podAffinity: {{{REQUIRED}: [{{labelSelector: {{matchLabels: {{app: db}}}}, namespaces: [data], topologyKey: {HOST}}}]}}}}"
    );
    for (spec, rule, reason) in [
        ("nodeSelector: {capacity: spot}", "no-eligible-node", "(shop-1: no label capacity=spot)"),
        (&requesting("cpu: 4100m"), "no-eligible-node", "(shop-1: less than 4100m cpu in all)"),
        (&mounting("disk"), "no-eligible-node", "the volume of the claim disk (topology.kubernetes.io/zone=b)"),
        (&near_db, "no-eligible-node", "(shop-1: no pod with app=db on the node)"),
        (&requesting("cpu: 3"), "pool-capacity", "only 1 would find a node (shop-1: less than 3 cpu free)"),
        (&apart("web", HOST), "pool-capacity", "(shop-1: already a pod with app=web on the node)"),
        (port, "pool-capacity", "(shop-1: host port 80/TCP in use)"),
        (&spread, "pool-capacity", "over maxSkew 1"),
    ] {
        let nodes = if spec.contains("volumes") { ["b", "b"] } else { ["a", "b"] };
        let volume = bound_volume("shop", "disk", ZONE, "b").to_vec();
        let saved = cluster(&[app("shop", "web", spec, &nodes), app("data", "db", "", &["a", "b"]), volume]);
        assert_eq!(saved.findings(), [format!("deny {rule} web")], "{spec}");
        saved.run("audit").exits(1).says(reason);
    }
}

#[test]
fn denies_the_pool_where_workloads_fit_only_one_at_a_time() {
    let saved = cluster(&[
        app("shop", "web", &requesting("cpu: 3"), &["a"]),
        app("shop", "api", &requesting("cpu: 2"), &["b"]),
    ]);
    assert_eq!(saved.findings(), ["deny pool-capacity shop", "warn pool-capacity api", "warn pool-capacity web"]);
    let report = saved.run("audit -o json").exits(1).json();
    assert_eq!(
        report["pools"][0]["room"][0],
        json!({"resource": "cpu", "allocatable": 4.0, "before": 0.0, "after": 5.0})
    );
    saved.run("audit").says("Each of StatefulSet shop/api and StatefulSet shop/web fits alone").says("cpu 0% -> 125%");
}

#[test]
fn a_pool_must_also_hold_its_node_agents_and_the_pods_of_unchecked_namespaces() {
    let spec = format!("{WILDCARD}, {}", requesting("cpu: 100m"));
    let agent = |node: &str| {
        let pin = required(&format!("{{matchFields: [{{key: metadata.name, operator: In, values: [{node}]}}]}}"));
        running("kube-system", node, "DaemonSet/agent", pod(node, "", &format!("{spec}, {pin}")))
    };
    let agents =
        vec![in_namespace("kube-system", workload("DaemonSet", "agent", "", &spec)), agent("a"), agent("shop-1")];
    let saved = cluster(&[agents, app("shop", "web", &requesting("cpu: 2"), &["a", "b"])]);
    assert_eq!(saved.findings(), ["deny pool-capacity shop", "warn pool-capacity agent", "warn pool-capacity web"]);
}

#[test]
fn only_warns_where_the_order_decides_and_accepts_an_exact_fit() {
    let second = vec![small_node("shop-2", IN_SHOP, 4)];
    let tight = cluster(&[
        second,
        app("shop", "big", &requesting("cpu: 4"), &["a"]),
        app("shop", "small", &requesting("cpu: 2"), &["a", "b"]),
    ]);
    tight.run("audit").ok().says("It is a tight fit in the \"shop\" pool");
    let exact = cluster(&[app("shop", "web", &requesting("cpu: 2"), &["a", "b"])]);
    assert_eq!(exact.findings(), ["warn missing-placement web"]);
}

#[test]
fn blames_the_policy_only_for_what_it_changes() {
    let stuck = app("other", "stuck", "nodeSelector: {label: gone}", &["a"]);
    let waiting = app("shop", "waiting", "nodeSelector: {label: never}", &[""]);
    let report = cluster(&[stuck, waiting]).run("audit -o json").ok().json();
    assert_eq!((column(&report["atRisk"], "/name"), &report["atRisk"][0]["certain"]), (vec!["stuck"], &json!(true)));
}

#[test]
fn blames_it_for_a_workload_whose_neighbour_it_moves_away() {
    let near = format!(
        "affinity: {{podAffinity: {{{REQUIRED}: [{{labelSelector: {{matchLabels: {{app: web}}}}, namespaces: [shop], topologyKey: {HOST}}}]}}}}"
    );
    let saved = cluster(&[app("shop", "web", "", &["a"]), app("other", "cache", &near, &["a"])]);
    assert_eq!(saved.findings(), ["deny no-eligible-node cache", "warn missing-placement web"]);
}

#[test]
fn counts_the_nodes_that_can_be_made() {
    let arm = || app("shop", "web", "nodeSelector: {kubernetes.io/arch: arm64}", &["arm"]);
    let with = |rest| cluster(&[vec![small_node("arm", "kubernetes.io/arch=arm64", 4)], arm(), rest]);
    assert_eq!(with(node_pool("", "")).findings(), ["warn missing-placement web"]);
    for cannot in
        [node_pool("{key: kubernetes.io/arch, operator: In, values: [amd64]}", ""), node_pool("", "limits: {cpu: 0},")]
    {
        assert_eq!(with(cannot).findings(), ["deny no-eligible-node web"]);
    }
    // Another autoscaler makes nodes like the ones that the pool has.
    assert_eq!(with(Vec::new()).with_policy(&autoscaled()).findings(), ["deny no-eligible-node web"]);

    let large = || app("shop", "web", &requesting("cpu: 3"), &["a", "b"]);
    cluster(&[large(), node_pool("", "")])
        .run("audit")
        .ok()
        .says("would wait for the Karpenter NodePool \"shop\" to add nodes");
    cluster(&[large()]).with_policy(&autoscaled()).run("audit").ok().says("pool-capacity");
    let at_zero = |spec| {
        Saved::new(
            &autoscaled(),
            &[vec![node("a", "disk=ssd"), node("b", "")], app("shop", "web", spec, &["a"])].concat(),
        )
    };
    assert_eq!(at_zero("nodeSelector: {kubernetes.io/os: linux}").findings(), ["warn missing-placement web"]);
    at_zero("nodeSelector: {disk: ssd}").run("audit").ok().says("can make a node that suits it is not known");
}

#[test]
fn judges_a_workload_that_has_no_pod_just_now() {
    let idle = |kind| vec![in_namespace("shop", workload(kind, "idle", "", "nodeSelector: {capacity: spot}"))];
    assert_eq!(cluster(&[idle("CronJob"), app("other", "web", "", &["a"])]).findings(), ["deny no-eligible-node idle"]);
    assert_eq!(
        cluster(&[idle("Deployment"), app("other", "web", "", &["a"])]).findings(),
        ["warn no-eligible-node idle"]
    );
    assert_eq!(cluster(&[idle("Deployment")]).findings(), ["deny no-eligible-node idle"]);
}

#[test]
fn takes_stored_pods_as_the_evidence_of_what_admission_adds() {
    let given = |template: &str, added: &str| {
        let mut objects = app("other", "web", template, &["a"]);
        json_patch::merge(&mut objects[1]["spec"], &yaml(added));
        objects
    };
    let by_webhook = given("", "{tolerations: [{key: tenant, value: shop}]}");
    cluster(std::slice::from_ref(&by_webhook))
        .run("audit")
        .exits(1)
        .says("has its pods given the toleration tenant=shop by another webhook");
    let mut outdated = by_webhook.clone();
    outdated[0]["status"] = json!({"updateRevision": "new"});
    outdated[1]["metadata"]["labels"]["controller-revision-hash"] = json!("old");
    cluster(&[outdated]).run("audit").ok();
    let mut by_an_earlier_policy =
        given("", "{tolerations: [{key: tenant, operator: Equal, value: shop, effect: NoSchedule}]}");
    by_an_earlier_policy[1]["metadata"]["annotations"] =
        json!({"taintgate.dev/pools": "old", "taintgate.dev/injected": "toleration tenant=shop:NoSchedule"});
    cluster(&[by_an_earlier_policy]).run("audit").ok();

    let gpu =
        "pools: [{name: gpu, taints: ['nvidia.com/gpu=present:NoSchedule'], nodeSelector: {gpu: 'true'}, allow: []}]";
    let mut finished =
        given(REQUESTS_GPU, "{tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}");
    finished[1]["status"] = json!({"phase": "Succeeded"});
    let nightly = vec![in_namespace("third", workload("CronJob", "nightly", "", REQUESTS_GPU))];
    let denials = |evidence| {
        let findings = cluster(&[evidence, nightly.clone()]).with_policy(gpu).findings();
        findings.into_iter().filter(|finding| finding.starts_with("deny")).collect::<Vec<_>>()
    };
    assert_eq!(denials(finished), ["deny pool-access nightly", "deny pool-access web"]);
    assert_eq!(denials(given(REQUESTS_GPU, "{}")), [""; 0]);
}

#[test]
fn counts_sidecars_overhead_and_default_requests() {
    let mut with_sidecar = app("shop", "web", &requesting("cpu: 2"), &["a", "b"]);
    for pod in &mut with_sidecar[1..] {
        pod["spec"]["containers"]
            .as_array_mut()
            .unwrap()
            .push(yaml("{name: proxy, resources: {requests: {cpu: 100m}}}"));
    }
    let range = yaml(
        "{apiVersion: v1, kind: LimitRange, metadata: {namespace: shop, name: r}, spec: {limits: [{type: Container, max: {cpu: 8}, default: {cpu: 3}}]}}",
    );
    let class = yaml(
        "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: kata}, overhead: {podFixed: {cpu: 250m}}}",
    );
    for objects in [
        with_sidecar,
        [app("shop", "web", "", &["a", "b"]), vec![range]].concat(),
        [app("shop", "web", &format!("runtimeClassName: kata, {}", requesting("cpu: 2")), &["a", "b"]), vec![class]]
            .concat(),
    ] {
        assert_eq!(cluster(&[objects]).findings(), ["deny pool-capacity web"]);
    }
}

#[test]
fn denies_a_policy_that_takes_away_what_an_earlier_one_injected() {
    let mut objects = app("shop", "web", "nodeSelector: {tenant: shop}", &["shop-1"]);
    objects[1]["spec"]["tolerations"] = yaml("[{key: tenant, operator: Equal, value: shop, effect: NoSchedule}]");
    objects[1]["metadata"]["annotations"] =
        json!({"taintgate.dev/pools": "shop", "taintgate.dev/injected": "toleration tenant=shop:NoSchedule"});
    assert_eq!(cluster(&[objects.clone()]).findings(), [""; 0]);
    cluster(&[objects])
        .with_policy("knownTaints: [tenant]")
        .run("audit")
        .exits(1)
        .says("shop-1: untolerated taint tenant=shop");
}

#[test]
fn what_is_missing_from_saved_output_never_makes_it_clean() {
    let [volume, claim] = bound_volume("shop", "disk", ZONE, "a");
    let db = |namespace| app(namespace, "db", &mounting("disk"), &["a"]);
    cluster(&[db("shop")]).run("audit").exits(2).says("the input has no PersistentVolumeClaim objects, so it is not known whether the policy strands StatefulSet shop/db");
    cluster(&[db("shop"), vec![claim.clone()]]).run("audit").exits(2).says("no PersistentVolume objects");
    cluster(&[db("shop"), vec![claim, volume]]).run("audit").ok();
    cluster(&[db("unmoved")]).run("audit").ok();
    let mut unsized_node = node("shop-2", IN_SHOP);
    unsized_node["status"].take();
    cluster(&[vec![unsized_node], app("shop", "web", &requesting("cpu: 9"), &["a"])])
        .run("audit")
        .exits(2)
        .says("no status.allocatable");
}

#[test]
fn the_pods_of_other_namespaces_take_up_room_in_an_audit_of_one() {
    let resident = vec![running("kube-system", "shop-1", "", pod("dns", "", &requesting("cpu: 3")))];
    cluster(&[resident, app("shop", "web", &requesting("cpu: 2"), &["a"])])
        .run("audit -n shop")
        .exits(1)
        .says("less than 2 cpu free");
}

#[test]
fn lists_what_each_exemption_hides_and_when_it_ends() {
    let tomorrow =
        humantime::format_rfc3339_seconds(std::time::SystemTime::now() + std::time::Duration::from_secs(86_400));
    let policy = format!(
        "{SHOP}\nexemptions:\n  - {{reason: moving, namespaces: [shop], rules: [no-eligible-node], pools: [shop], expires: '{tomorrow}'}}\n  - {{reason: idle, namespaces: [none], rules: [pool-access]}}\n  - {{reason: over, namespaces: [shop], rules: [pool-access], expires: 2020-01-01}}"
    );
    let saved = cluster(&[app("shop", "web", "nodeSelector: {capacity: spot}", &["a"])]).with_policy(&policy);
    let exemptions = saved.run("audit -o json").ok().json()["exemptions"].take();
    assert_eq!(column(&exemptions, "/standing"), ["endsSoon", "inForce", "expired"]);
    assert_eq!(
        exemptions[0]["hides"],
        json!([{"kind": "StatefulSet", "namespace": "shop", "name": "web", "rule": "no-eligible-node"}])
    );
    saved.run("audit").says("2020-01-01: expired").says("nothing: unused");
}

#[test]
fn forty_tenants_of_one_family_take_a_few_lines() {
    let policy = "mode: audit\nmodes: [{mode: enforce, namespaces: [t1]}]\npools: [{name: tenant-$(each), each: {namespaceLabel: tenant}, taints: ['tenant=$(each):NoSchedule'], nodeSelector: {tenant: $(each)}}]";
    let mut objects = vec![node("open", "")];
    for number in 0..40 {
        objects.push(namespace(&format!("t{number}"), &format!("tenant: t{number}")));
        if number < 30 {
            objects.push(node(&format!("n{number}"), &format!("tenant=t{number} tenant=t{number}:NoSchedule")));
        }
    }
    objects.extend([app("t1", "web", "", &["open"]), app("t35", "api", "", &["open"])].concat());
    let saved = Saved::new(policy, &objects);
    let outcome = saved.run("audit").exits(1);
    assert!(outcome.stdout.lines().count() < 30);
    insta::assert_snapshot!(format!("{}{}", outcome.stdout, outcome.stderr));
    // The modes decide what a new pod gets today.
    saved.run("explain sts/web").ok().says("fits 1 of 31 nodes: n1").says("29 nodes in 29 closed pools");
    saved.run("explain sts/api").ok().says("fits 1 of 31 nodes: open").says("In audit mode nothing is injected");
    let drain = saved.run("simulate drain open -o json").exits(1).json();
    assert_eq!(
        (column(&drain["evicted"], "/to"), column(&drain["stranded"], "/name")),
        (vec!["n1", ""], vec!["api-0"])
    );
}

#[test]
fn a_workload_that_injection_has_already_stranded_is_still_denied() {
    let policy = "pools: [{name: a, nodeSelector: {a: x}, workloads: [{namespaces: [shop]}]}]";
    let placed = required("{matchExpressions: [{key: a, operator: In, values: [x]}]}");
    for (cpu, nodes, problem) in [
        (8, ["", ""], "Its pods wait, since they fit no node in the \"a\" pool"),
        (3, ["inside", ""], "It has 2 pods today, and in the \"a\" pool only 1 would find a node"),
    ] {
        let mut objects = app("shop", "web", &requesting(&format!("cpu: {cpu}")), &nodes);
        for pod in &mut objects[1..] {
            pod["spec"]["affinity"] = yaml(&format!("{{{placed}}}"))["affinity"].take();
            pod["metadata"]["annotations"] =
                json!({"taintgate.dev/pools": "a", "taintgate.dev/injected": "required a=x"});
        }
        objects.extend([small_node("inside", "a=x", 4), small_node("outside", "", 64)]);
        Saved::new(policy, &objects).run("audit").exits(1).says(problem);
    }
}

#[test]
fn a_controller_that_cannot_make_pods_is_not_passed_over() {
    let mut web = in_namespace("shop", workload("Deployment", "web", "", ""));
    web["status"] = yaml("{conditions: [{type: ReplicaFailure, reason: FailedCreate, message: no answer}]}");
    let unused = "exemptions: [{reason: elsewhere, namespaces: [other], rules: [wildcard-toleration]}]";
    let saved = Saved::new(unused, &[web, small_node("a", "", 4)]);
    saved.run("explain deploy/web").exits(1).says("cannot have its pods made: no answer");
    saved.run("audit").says("Its pods cannot be made just now: no answer").says("nothing: unused");
    assert!(!saved.run("audit -n shop").stdout.contains("unused"), "it may be in use in another namespace");
}

#[test]
fn a_pool_that_is_tried_too_late_or_a_node_with_a_wrong_value_is_named() {
    let tenants = "{name: 't-$(each)', each: {namespaceLabel: t}, taints: ['t=$(each):NoSchedule'], nodeSelector: {t: '$(each)'}, confine: true}";
    let policy = format!(
        "pools: [{tenants}, {{name: gpu, nodeSelector: {{gpu: x}}, workloads: [{{resources: [nvidia.com/gpu]}}]}}]"
    );
    let mut card = node("card", "gpu=x");
    card["status"]["allocatable"]["nvidia.com/gpu"] = json!("1");
    let cluster = |taint: &str| {
        let own = small_node("own", &format!("t=acme t={taint}:NoSchedule"), 4);
        let mut objects = vec![namespace("shop", "t: acme"), own, card.clone()];
        objects.extend(app("shop", "train", REQUESTS_GPU, &["card"]).into_iter().chain(app("shop", "web", "", &[])));
        Saved::new(&policy, &objects)
    };
    cluster("acme")
        .run("audit")
        .exits(1)
        .says("The pool \"gpu\" selects it too, and would take it with a higher priority");
    let explained = cluster("acme").run("explain sts/train").exits(1);
    explained.says("have an administrator give that pool a higher priority").says("These nodes have no nvidia.com/gpu");

    cluster("acm")
        .run("explain sts/web")
        .exits(1)
        .says("whose taint is t=acme:NoSchedule: have an administrator correct the node");
    let audit = cluster("acm").run("audit").says("Correct its taint t=acm:NoSchedule, or its labels");
    assert!(!audit.stdout.contains("node-missing-label"), "{}", audit.stdout);
}

/// Two pools that both select the namespace `shop`.
fn a_before_b() -> String {
    let pool =
        |name: &str| format!("{{name: {name}, nodeSelector: {{t: {name}}}, workloads: [{{namespaces: [shop]}}]}}");
    format!("pools: [{}, {}]", pool("a"), pool("b"))
}

#[test]
fn a_higher_priority_is_advised_only_where_it_would_help() {
    let policy = a_before_b();
    for (label, marks, helps) in
        [("", "t=b", true), ("taintgate.dev/pool: a", "t=b", false), ("", "t=b repair:NoSchedule", false)]
    {
        let objects = [in_namespace("shop", workload("CronJob", "j", label, "")), node("n", marks), node("open", "")];
        for (policy, helps) in [(policy.clone(), helps), (policy.replace("name: b", "name: b, mode: audit"), false)] {
            for command in ["explain cronjob/j", "audit"] {
                let advice = Saved::new(&policy, &objects).run(command).exits(1).stdout;
                assert_eq!(advice.contains("a higher priority"), helps, "{advice}");
            }
        }
    }
}

#[test]
fn a_higher_priority_is_advised_by_what_the_pod_asks_of_a_node() {
    let policy = |rest: &str| {
        let takes_shop = "workloads: [{namespaces: [shop]}]";
        format!(
            "pools: [{{name: a, nodeSelector: {{t: a}}, {takes_shop}}}, {{name: b, nodeSelector: {{t: b}}, {takes_shop}, {rest}}}]"
        )
    };
    let on_ssd = required("{matchExpressions: [{key: disk, operator: In, values: [ssd]}]}");
    for (spec, marks, rest, helps) in [
        ("nodeSelector: {disk: ssd}", "t=b", "", false),
        (&on_ssd, "t=b", "", false),
        (&on_ssd, "t=b disk=ssd", "", true),
        (&requesting("cpu: 8"), "t=b", "", false),
        (&requesting("cpu: 2"), "t=b", "", true),
        ("", "t=c", "autoscaled: true", true),
    ] {
        let job = in_namespace("shop", workload("CronJob", "j", "", spec));
        let objects = [job, small_node("n", marks, 4), small_node("open", "disk=ssd", 32)];
        for command in ["explain cronjob/j", "audit"] {
            let advice = Saved::new(&policy(rest), &objects).run(command).exits(1).stdout;
            assert_eq!(advice.contains("a higher priority"), helps, "{spec}: {advice}");
        }
    }
}

#[test]
fn explain_advises_no_higher_priority_for_a_pool_that_is_full_or_that_a_runtime_class_rules_out() {
    let class = yaml(
        "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: box}, handler: box, scheduling: {nodeSelector: {box: x}}}",
    );
    for (spec, helps) in
        [(&*requesting("cpu: 1"), true), (&requesting("cpu: 2"), false), ("runtimeClassName: box", false)]
    {
        let mut objects = vec![class.clone(), small_node("n", "t=b", 4)];
        objects.extend(app("other", "big", &requesting("cpu: 3"), &["n"]).into_iter().chain(app(
            "shop",
            "web",
            spec,
            &[""],
        )));
        let saved = Saved::new(&a_before_b(), &objects);
        let advice = saved.run("explain sts/web").exits(1).stdout;
        assert_eq!(advice.contains("a higher priority"), helps, "{advice}");
    }
}

#[test]
fn a_node_with_any_value_of_its_pools_taint_is_not_called_mistainted() {
    let policy =
        "pools: [{name: gpu, taints: ['gpu=*:NoSchedule'], nodeSelector: {gpu: x}, workloads: [{kinds: [DaemonSet]}]}]";
    let objects = [workload("DaemonSet", "d", "", ""), node("n", "gpu=x gpu=present:NoSchedule")];
    let explained = Saved::new(policy, &objects).run("explain ds/d").exits(1).stdout;
    assert!(explained.contains("toleration") && !explained.contains("correct the node"), "{explained}");
}
