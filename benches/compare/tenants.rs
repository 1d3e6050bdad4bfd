//! What the number of tenants costs a review, and what it costs to load their pools.

use serde_json::{Value, json};

use crate::control_plane::Cluster;
use crate::inputs::peer_reviews;
use crate::measure::{cpu_seconds, in_turn, mebibytes, table};
use crate::support::objects::{WILDCARD, namespace, pod, required, review, sent_by};
use crate::support::server::Server;
use crate::support::{BINARY, Folder, Outcome, policy_text, yaml};
use crate::webhook::{mutated, target};

const SIZES: [usize; 2] = [3, 10_000];
const MARKS: &str = "name: tenant-$(each), taints: ['tenant=$(each):NoSchedule'], nodeSelector: {tenant: $(each)}";
const SHARED_MARKS: &str = "name: tenant-$(each), taints: ['dedicated:NoSchedule'], nodeSelector: {tenant: $(each)}";
const MATCHERS: &str = "workloads: [{namespaces: [$(each)]}], allow: [{namespaces: [$(each)]}]";

fn tenant(number: usize) -> String {
    format!("team-{number}")
}

fn policy(pools: &str) -> String {
    policy_text(&format!("nodeAgentNamespaces: [monitoring]\npools:\n{pools}"))
}

fn listed(count: usize) -> String {
    policy(&format!("  - {{{MARKS}, {MATCHERS}, each: {{values: {}}}}}", (0..count).map(tenant).collect::<Value>()))
}

fn written_with(marks: &str, count: usize) -> String {
    let pool = |number| format!("  - {{{marks}, {MATCHERS}}}\n").replace("$(each)", &tenant(number));
    policy(&(0..count).map(pool).collect::<String>())
}

fn written(count: usize) -> String {
    written_with(MARKS, count)
}

fn serve(folder: &Folder, policy: &str, flags: &str) -> Server {
    let file = format!("{}.yaml", policy.len());
    Server::start(folder.write(&file, policy), &format!("--policy {file} {flags}"))
}

/// The 3 KB pod, from this namespace, with one more toleration if one is given.
fn pod_review(namespace: &str, toleration: Option<&str>) -> Value {
    let [(_, mut review), _] = peer_reviews();
    review["request"]["namespace"] = json!(namespace);
    let pod = &mut review["request"]["object"];
    pod["metadata"]["namespace"] = json!(namespace);
    if let Some(toleration) = toleration {
        pod["spec"]["tolerations"].as_array_mut().unwrap().push(yaml(toleration));
    }
    review
}

fn compare(folder: &Folder, form: &str, servers: &[Server; 2]) {
    let own = pod_review("team-1", None);
    let with = |toleration| mutated(&servers[0], &pod_review("team-1", Some(toleration)));
    let mut agent = pod_review("monitoring", Some("{operator: Exists}"));
    agent["request"]["object"]["metadata"]["ownerReferences"] = json!([{"kind": "DaemonSet", "controller": true}]);
    for (case, phase, review, answer) in [
        ("injection", "mutate", own.clone(), "patch"),
        ("allowed pod", "validate", mutated(&servers[0], &own), "\"allowed\":true"),
        ("node agent's pod", "validate", sent_by("system:kube-controller-manager", &[], agent), "\"allowed\":true"),
        ("denial: another tenant's taint", "validate", with("{key: tenant, value: team-2}"), "pool-access"),
        ("denial: every tenant's taint", "validate", with("{key: tenant, operator: Exists}"), "broad-toleration"),
    ] {
        for server in servers {
            let response = server.ask(&format!("/{phase}"), &review).to_string();
            assert!(response.contains(answer), "{case}: {response}");
        }
        let [few, many] =
            in_turn(3, |which| target(&servers[which], phase).cpu_per_review(folder, &review.to_string()));
        println!("| {form}, {case} | {few:.1} µs | {many:.1} µs | {:.2}x |", many / few);
    }
}

fn cluster_of(tenants: usize) -> Cluster {
    let cluster = Cluster::api_only("");
    let mut client = cluster.client().unwrap();
    for name in (0..tenants).map(tenant) {
        let body = namespace(&name, &format!("example.com/tenant: {name}")).to_string();
        assert_eq!(client.request("POST", "/api/v1/namespaces", &body).unwrap().status, 201);
    }
    cluster.add_namespace("monitoring");
    cluster
}

fn reviews(folder: &Folder) {
    table("CPU | 3 tenants | 10,000 tenants | ratio");
    for (form, policy) in [("`each.values`", listed as fn(usize) -> String), ("written out", written)] {
        compare(folder, form, &SIZES.map(|size| serve(folder, &policy(size), "")));
    }
    let by_label = policy(&format!("  - {{{MARKS}, each: {{namespaceLabel: example.com/tenant}}}}"));
    let clusters = SIZES.map(cluster_of);
    let servers = clusters.each_ref().map(|cluster| serve(&cluster.folder, &by_label, "--kubeconfig kubeconfig"));
    compare(folder, "`each.namespaceLabel`", &servers);
}

/// User and system time of `policy validate`, which also looks for warnings.
fn validation_seconds(folder: &Folder, policy: &str) -> f64 {
    let mut command = folder.write("policy.yaml", policy).command("/usr/bin/time", "-f %U,%S -o cpu");
    Outcome::of(command.args([BINARY, "policy", "validate", "policy.yaml"]), "").ok();
    folder.read("cpu").trim().split(',').map(|seconds| seconds.parse::<f64>().unwrap()).sum()
}

fn loading(folder: &Folder) {
    table("CPU | to start serving | `policy validate` | server's peak memory");
    for (form, policy) in [
        ("10,000 tenants, `each.values`", listed(10_000)),
        ("10,000 tenants, written out", written(10_000)),
        ("1,000 reserved pools that share a taint", written_with(SHARED_MARKS, 1000)),
        ("10,000 reserved pools that share a taint", written_with(SHARED_MARKS, 10_000)),
    ] {
        let server = serve(folder, &policy, "");
        let (to_start, peak) = (cpu_seconds(&server.process), mebibytes(&server.process, "VmHWM"));
        println!("| {form} | {to_start:.2} s | {:.2} s | {peak:.0} MiB |", validation_seconds(folder, &policy));
    }
}

fn against_a_thousand_pools(folder: &Folder) {
    let [own_taints, sharing] = [MARKS, SHARED_MARKS].map(|marks| serve(folder, &written_with(marks, 1000), ""));
    let values: Value = (0..200_000).map(tenant).collect();
    let term = required(&format!("{{matchExpressions: [{{key: tenant, operator: In, values: {values}}}]}}"));
    let long = |rest: &str| review(&pod("p", "", &format!("{term}, {rest}")));
    table("CPU of /validate, 1,000 pools | each review");
    for (case, server, review) in [
        ("allowed pod, all sharing its taint", &sharing, mutated(&sharing, &pod_review("team-1", None))),
        ("one affinity term with 200,000 values", &own_taints, long("")),
        ("the same with a wildcard toleration", &own_taints, long(WILDCARD)),
        ("the same, tolerating the taint that all share", &sharing, long("tolerations: [{key: dedicated}]")),
    ] {
        println!(
            "| {case} | {:.2} ms |",
            target(server, "validate").cpu_per_review(folder, &review.to_string()) / 1000.0
        );
    }
}

pub fn run() {
    let folder = Folder::new();
    loading(&folder);
    against_a_thousand_pools(&folder);
    reviews(&folder);
}
