//! What a pod's creation costs through a real API server, and what watching a large cluster costs us.

use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::control_plane::Cluster;
use crate::inputs::{POOL_LABEL, cloud_node, configure, peer_reviews};
use crate::measure::{mebibytes, quantile, table};
use crate::support::objects::{WILDCARD, in_namespace, namespace, pod, review};
use crate::support::server::{Process, Server, free_port};
use crate::support::{BINARY, project, wait_until, yaml, yaml_documents};

const ROUNDS: usize = 600;
/// Neither pool wants the pods, but only the labels of their namespace show that.
const SELECTING_POOL: &str =
    "  - {name: prod, nodeSelector: {env: prod}, workloads: [{namespaceSelector: {matchLabels: {env: prod}}}]}\n";
const FAMILY: &str = "  - {name: 'tenant-$(each)', each: {namespaceLabel: tenant}, taints: ['tenant=$(each):NoSchedule'], nodeSelector: {tenant: '$(each)'}}\n";

pub fn run() {
    let (cluster, minor) = Cluster::with_mutating_policies(Cluster::api_only);
    assert_eq!(minor, 34, "the hand-written policies are for Kubernetes 1.34");
    pod_creation(&cluster);
}

pub fn watching() {
    large_cluster(&Cluster::api_only(""));
}

/// Applies what a command prints, narrowed to the namespace `lane`.
fn install(cluster: &Cluster, lane: &str, binary: &str, arguments: &str) {
    cluster.add_namespace(lane);
    let printed =
        cluster.tool(binary, &format!("policy {arguments} --policy {lane}.yaml --name {lane}"), "").ok().stdout;
    let narrow = |target: &mut Value| {
        target["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": lane}})
    };
    for mut object in yaml_documents(&printed) {
        object.pointer_mut("/spec/matchConstraints").into_iter().for_each(narrow);
        object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten().for_each(narrow);
        cluster.apply_with("--server-side", &object).ok();
    }
}

fn serve(cluster: &Cluster, lane: &str, binary: &str, flags: &str) -> Server {
    let arguments = format!("serve --policy {lane}.yaml --kubeconfig kubeconfig --tls-cert tls.crt --tls-key tls.key");
    let server = Server::start_on(&cluster.folder, free_port(), cluster.folder.command(binary, &arguments));
    let registration =
        format!("registration -n default --service hook --service-port {} --tls-ca tls.crt {flags}", server.port);
    install(cluster, lane, binary, &registration);
    server
}

/// OPA, with the cheapest registration that there is: new pods only, and no conditions.
fn serve_opa(cluster: &Cluster) -> Process {
    let port = free_port();
    let flags = format!(
        "run -s --skip-version-check -l error --optimize-store-for-read-speed -a 127.0.0.1:{port} --tls-cert-file tls.crt --tls-private-key-file tls.key placement.rego webhook.rego data.json"
    );
    let opa = Process::start(cluster.folder.command("opa", &flags), &cluster.folder.path("opa.log"));
    cluster.add_namespace("opa");
    for (kind, phase) in [("Mutating", "mutate"), ("Validating", "validate")] {
        let service =
            json!({"namespace": "default", "name": "hook", "port": port, "path": format!("/v0/data/webhook/{phase}")});
        let webhook = json!({
            "name": "opa.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"service": service, "caBundle": BASE64_STANDARD.encode(cluster.folder.read("tls.crt"))},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "opa"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        });
        let kind = format!("{kind}WebhookConfiguration");
        let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "opa"}, "webhooks": [webhook]});
        cluster.apply(&object).ok();
    }
    opa
}

/// Each way of admitting pods has a namespace, and they take turns. `BASELINE_BINARY` adds another build's defaults.
fn pod_creation(cluster: &Cluster) {
    let made = rcgen::generate_simple_self_signed(["hook.default.svc".to_owned()]).unwrap();
    configure(cluster.folder.write("tls.crt", made.cert.pem()).write("tls.key", made.signing_key.serialize_pem()), 300);
    // An ExternalName Service gives production's HTTP/1.1.
    cluster.create(&yaml(
        "{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {type: ExternalName, externalName: localhost}}",
    ));
    let mut lanes = vec![("none", "no admission")];
    let mut servers = Vec::new();
    let write_policy = |lane: &str, pool: &str| {
        cluster.folder.write(&format!("{lane}.yaml"), cluster.folder.read("policy.yaml") + pool);
    };
    for (lane, title, flags, pool) in [
        ("ours", "taintgate", "", ""),
        ("selector", "with a `namespaceSelector`", "", SELECTING_POOL),
        ("family", "with a family", "", FAMILY),
        ("inject", "with `guard.inject`", "--guard inject", ""),
        ("unguarded", "with no guard", "--guard off", ""),
    ] {
        write_policy(lane, pool);
        servers.push(serve(cluster, lane, BINARY, flags));
        lanes.push((lane, title));
    }
    if let Ok(binary) = std::env::var("BASELINE_BINARY") {
        write_policy("baseline", "");
        servers.push(serve(cluster, "baseline", &binary, ""));
        lanes.push(("baseline", "baseline"));
    }
    write_policy("compiled", "");
    install(cluster, "compiled", BINARY, "compile");
    let _opa = serve_opa(cluster);
    ["none", "cel"].iter().for_each(|name| cluster.add_namespace(name));
    cluster.kubectl(&format!("apply -f {}", project("benches/peers/cel.yaml"))).ok();
    lanes.extend([("compiled", "`policy compile`"), ("opa", "OPA"), ("cel", "hand-written CEL")]);

    let titles: Vec<_> = lanes.iter().map(|(_, title)| *title).collect();
    table(&format!("median time to create a pod | {}", titles.join(" | ")));
    let mut client = cluster.client().unwrap();
    let mut create =
        |lane: &str, body: &str| client.request("POST", &format!("/api/v1/namespaces/{lane}/pods"), body).unwrap();
    for (lane, _) in &lanes[1..] {
        wait_until("a wildcard is refused", || {
            create(lane, &pod("p", "", WILDCARD).to_string().replace("\"name\":\"p\"", "\"generateName\":\"p\"")).status
                != 201
        });
    }
    for (size, mut review) in peer_reviews() {
        let mut pooled = review["request"]["object"].take();
        pooled["metadata"] = json!({"generateName": "p-", "labels": pooled["metadata"]["labels"]});
        let mut plain = pooled.clone();
        plain["metadata"]["labels"].as_object_mut().unwrap().remove(POOL_LABEL);
        for (kind, body) in [("plain", plain.to_string()), ("pooled", pooled.to_string())] {
            wait_until("all admit the pod alike", || {
                let specs: Vec<_> =
                    lanes[1..].iter().map(|(lane, _)| create(lane, &body).json()["spec"].take()).collect();
                let is_injected = specs[0].to_string().contains("pool.example.com/gpu");
                specs[0].is_object() && specs.iter().all(|spec| *spec == specs[0]) && is_injected == (kind == "pooled")
            });
            let mut samples = vec![Vec::new(); lanes.len()];
            let (mut order, mut random): (Vec<_>, _) = ((0..lanes.len()).collect(), fastrand::Rng::with_seed(1));
            for _ in 0..ROUNDS {
                // A request leaves work behind, such as garbage to collect, so none may always follow the same other.
                random.shuffle(&mut order);
                for &which in &order {
                    let started = Instant::now();
                    assert_eq!(create(lanes[which].0, &body).status, 201);
                    samples[which].push(started.elapsed().as_secs_f64() * 1000.0);
                }
            }
            let medians: Vec<_> = samples.into_iter().map(|times| quantile(times, 0.5)).collect();
            let added: Vec<_> = medians[1..].iter().map(|median| format!("{:+.2} ms", median - medians[0])).collect();
            println!("| {kind}, {size} | {:.2} ms | {} |", medians[0], added.join(" | "));
        }
    }
}

fn large_cluster(cluster: &Cluster) {
    let labelled = |number| {
        namespace(
            &format!("ns-{number}"),
            &format!("environment: production, team: team-{}, cost-centre: c{number}", number % 300),
        )
    };
    let create_all = |path: &str, objects: &mut dyn Iterator<Item = Value>| {
        let mut client = cluster.client().unwrap();
        objects.for_each(|object| assert_eq!(client.request("POST", path, &object.to_string()).unwrap().status, 201));
    };
    std::thread::scope(|scope| {
        scope.spawn(|| create_all("/api/v1/nodes", &mut (0..5000).map(|number| cloud_node(number, 300))));
        create_all("/api/v1/namespaces", &mut (0..10_000).map(labelled));
    });
    cluster.folder.write("policy.yaml", std::fs::read(project("policies/environments.yaml")).unwrap());
    let server = Server::start(&cluster.folder, "--policy policy.yaml --kubeconfig kubeconfig");
    let asking = crate::webhook::mutated(
        &server,
        &review(&in_namespace("ns-7", peer_reviews()[0].1["request"]["object"].take())),
    );
    table(crate::webhook::ROW_COLUMNS);
    crate::webhook::row(&cluster.folder, "namespaceSelector policy", &server, &asking);
    println!(
        "\nWatching 5,000 nodes and 10,000 namespaces: {:.0} MiB at the peak.",
        mebibytes(&server.process, "VmHWM")
    );
    println!(
        "A live audit of that cluster: {:.1} s.",
        crate::measure::timed(&cluster.folder, crate::support::BINARY, "audit -p policy.yaml").seconds
    );
}
