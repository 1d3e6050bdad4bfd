//! `init` on saved output.

use serde_json::{Value, json};

use crate::support::column;
use crate::support::objects::*;
use crate::support::random::Random;
use crate::support::sample_cluster::{Saved, app, running};
use crate::support::yaml;

/// The draft's pools. As it stands and with its `allow` lines in force, it must deny and strand nothing.
#[track_caller]
fn drafted(objects: &[Value]) -> Value {
    let saved = Saved::new("", objects);
    let draft = saved.run("init").ok().stdout;
    for text in [draft.clone(), draft.replace("# allow:", "allow:")] {
        let report = saved.0.write("policy.yaml", &text).run("audit -p policy.yaml --from cluster.json -o json").json();
        let is_harm = |finding: &&Value| {
            finding["namespace"] != "" && (finding["severity"] == "deny" || finding["rule"] == "pool-access")
        };
        assert_eq!(report["findings"].as_array().unwrap().iter().find(is_harm), None, "{text}");
    }
    yaml(&draft)["pools"].take()
}

fn annotated(name: &str, annotations: Value) -> Value {
    let mut namespace = namespace(name, "");
    namespace["metadata"]["annotations"] = annotations;
    namespace
}

fn placed_on(tenant: &str) -> String {
    format!("nodeSelector: {{team: {tenant}}}, tolerations: [{{key: team, value: {tenant}}}]")
}

fn tenant_node(tenant: &str) -> Value {
    node(tenant, &format!("team={tenant} team={tenant}:NoSchedule"))
}

#[test]
fn selects_a_label_that_a_node_has_from_boot() {
    let upgrading =
        node("old", "eks.amazonaws.com/nodegroup=general eks.amazonaws.com/nodegroup=unschedulable:NoSchedule");
    let late =
        "nvidia.com/gpu.count=1 feature.node.kubernetes.io/pci-10de.present=true nvidia.com/gpu=present:NoSchedule";
    let pools = |marks: &str| drafted(&[upgrading.clone(), node("g", &format!("{late} {marks}")), pod("p", "", "")]);
    let expected = "[{name: gpu, taints: ['nvidia.com/gpu=present:NoSchedule'], nodeSelector: {eks.amazonaws.com/nodegroup: ng-2}}]";
    assert_eq!(pools("eks.amazonaws.com/nodegroup=ng-2"), yaml(expected));
    assert_eq!(pools("")[0]["placement"], "none");
}

#[test]
fn reads_the_annotations_of_admission_plugins_into_pools() {
    let tolerations = |tenant| json!([{"key": "team", "value": tenant, "effect": "NoSchedule"}]).to_string();
    let objects = [
        vec![node("open", ""), node("east", "region=east"), tenant_node("red"), node("spot", "spot=true team=spot:NoSchedule")],
        vec![
            annotated("shop", json!({"scheduler.alpha.kubernetes.io/node-selector": "team=red", "scheduler.alpha.kubernetes.io/defaultTolerations": tolerations("red")})),
            annotated("project", json!({"openshift.io/node-selector": "region=east"})),
            annotated("unplugged", json!({"scheduler.alpha.kubernetes.io/node-selector": "region=east"})),
            annotated("batch", json!({"scheduler.alpha.kubernetes.io/defaultTolerations": tolerations("spot")})),
            annotated("guest", json!({"scheduler.alpha.kubernetes.io/tolerationsWhitelist": tolerations("red")})),
            annotated("broken", json!({"scheduler.alpha.kubernetes.io/defaultTolerations": "[{"})),
        ],
        app("shop", "web", &placed_on("red"), &["red"]),
        app("project", "web", "nodeSelector: {region: east}", &["east"]),
        app("unplugged", "web", "", &["open"]),
    ]
    .concat();
    let expected = "
- {name: red, taints: ['team=red:NoSchedule'], nodeSelector: {team: red}, workloads: [{namespaces: [shop]}]}
- {name: spot, taints: ['team=spot:NoSchedule'], nodeSelector: {spot: 'true'}, placement: none, workloads: [{namespaces: [batch]}]}
- {name: east, taints: [], nodeSelector: {region: east}, workloads: [{namespaces: [project]}]}";
    assert_eq!(drafted(&objects), yaml(expected));
    Saved::new("", &objects)
        .run("init")
        .says("# allow: [{namespaces: [guest, shop]}]")
        .says("The annotations of unplugged ask for it")
        .says("the namespace \"broken\" was not adopted: its tolerations are not a JSON list");
}

#[test]
fn writes_one_pool_for_a_family_of_tenants() {
    let tenants = |namespace_of: fn(&str) -> Value, rest: Vec<Value>| {
        let each = ["red", "green", "blue"].into_iter().flat_map(|tenant| {
            let namespace = namespace_of(tenant);
            let own = app(namespace["metadata"]["name"].as_str().unwrap(), "web", &placed_on(tenant), &[tenant]);
            own.into_iter().chain([tenant_node(tenant), namespace])
        });
        drafted(&each.chain(rest).chain([node("open", "")]).collect::<Vec<_>>())
    };
    let labelled = |tenant: &str| namespace(&format!("{tenant}-prod"), &format!("example.com/team: {tenant}"));
    let family = yaml(
        "{name: team-$(each), each: {namespaceLabel: example.com/team}, taints: ['team=$(each):NoSchedule'], nodeSelector: {team: $(each)}}",
    );
    assert_eq!(tenants(labelled, Vec::new()), json!([family]));
    assert_eq!(tenants(labelled, app("red-prod", "stray", "", &["open"]))[0]["workloads"], json!([]));
    let shared = tenants(
        labelled,
        [vec![tenant_node("shared")], app("red-prod", "guest", &placed_on("shared"), &["shared"])].concat(),
    );
    assert_eq!([&shared[0]["name"], &shared[1]["name"]], ["shared", "team-$(each)"]);
    assert_eq!(
        tenants(|tenant| namespace(tenant, ""), Vec::new())[0]["each"],
        json!({"values": ["blue", "green", "red"]})
    );
}

#[test]
fn its_allow_lines_deny_nothing_that_runs_in_random_clusters() {
    for seed in 0..25 {
        let mut random = Random::new(seed);
        let mut objects: Vec<_> = (0..5).map(|number| random.node(number)).collect();
        for number in 0..12 {
            let (name, namespace) = (format!("w{number}"), random.pick(&["a", "b", "c"]));
            let mut pod = random.pod(&name);
            pod["metadata"]["labels"] = json!({"app": name});
            let kind = random.pick(&["DaemonSet", "StatefulSet", "CronJob", "SparkApplication"]);
            if kind == "SparkApplication" {
                pod["status"] = json!({"phase": "Succeeded"});
                objects.push(running(namespace, "node-0", &format!("{kind}/{name}"), pod));
                continue;
            }
            let mut owner = in_namespace(namespace, workload(kind, &name, "", ""));
            let template = if kind == "CronJob" { "/spec/jobTemplate/spec/template" } else { "/spec/template" };
            owner.pointer_mut(template).unwrap()["spec"] = pod["spec"].take();
            objects.push(owner);
        }
        drafted(&objects);
    }
}

#[test]
fn a_borrower_is_exempted_for_the_one_pool_that_it_uses_and_that_pool_stays_in_its_family() {
    let mut objects = Vec::new();
    for name in ["bank", "shop", "travel"] {
        objects.extend([
            namespace(name, &format!("tenant: {name}")),
            node(name, &format!("tenant={name} tenant={name}:NoSchedule")),
        ]);
    }
    objects.extend(app("travel", "borrower", "tolerations: [{key: tenant, value: shop}]", &["shop"]));
    objects.extend(["h100", "l4"].map(|card| node(card, &format!("card={card} gpu:NoSchedule"))));
    let draft = Saved::new("", &objects).run("init -o json").ok().json();
    assert_eq!(column(&draft["pools"], "/name"), ["gpu", "tenant-$(each)"]);
    assert_eq!(draft["pools"][0]["nodeRequirements"], json!([{"key": "card", "operator": "Exists"}]));
    assert_eq!(
        [&draft["exemptions"][0]["rules"][0], &draft["exemptions"][0]["pools"][0]],
        ["pool-access", "tenant-shop"]
    );

    // A family could not say that the annotation lets this one in.
    let tolerations = json!([{"key": "tenant", "value": "bank"}]).to_string();
    objects.push(annotated("bank-ci", json!({"scheduler.alpha.kubernetes.io/tolerationsWhitelist": tolerations})));
    objects.extend([namespace("zoo", "tenant: zoo"), node("zoo", "tenant=zoo tenant=zoo:NoSchedule")]);
    Saved::new("", &objects).run("init").ok().says("tenant-$(each)").says("# allow: [{namespaces: [bank-ci]}]");
}
