//! What a pod's creation costs through a real API server, and what watching a large cluster costs us.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::Path;
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde_json::{Value, json};
use taintgate::tls::{CurrentIdentity, Identity, server_config};

use crate::control_plane::Cluster;
use crate::inputs::{POOL_LABEL, cloud_node, configure, peer_reviews};
use crate::measure::{in_turn, mebibytes, table};
use crate::support::objects::{WILDCARD, in_namespace, namespace, pod, review};
use crate::support::server::{Server, free_port};
use crate::support::{project, wait_until, yaml, yaml_documents};

const NAMESPACES: [&str; 4] = ["none", "canned", "ours", "cel"];

/// Answers with a fixed patch. It finds the uid and reads nothing else.
fn serve_canned(port: u16, identity: Identity, patch: String) {
    let answer = move |Path(phase): Path<String>, body: String| {
        let uid = body.split_once("\"uid\":\"").map_or("", |(_, rest)| &rest[..36]);
        let patch =
            if phase == "mutate" { format!(r#","patchType":"JSONPatch","patch":"{patch}""#) } else { String::new() };
        let review = format!(
            r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{uid}","allowed":true{patch}}}}}"#
        );
        std::future::ready(([("content-type", "application/json")], review))
    };
    let (router, current) =
        (axum::Router::new().route("/{phase}", axum::routing::post(answer)), Arc::new(CurrentIdentity::default()));
    current.set(identity);
    let tls = tokio_rustls::TlsAcceptor::from(server_config(current, None).unwrap());
    let serve = async move {
        let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        while let Ok((socket, _)) = listener.accept().await {
            socket.set_nodelay(true).unwrap();
            let stream = TokioIo::new(tls.accept(socket).await.unwrap());
            tokio::spawn(
                hyper::server::conn::http1::Builder::new()
                    .serve_connection(stream, TowerToHyperService::new(router.clone())),
            );
        }
    };
    std::thread::spawn(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve));
}

/// Our own registration, pointed at `port` and narrowed to one namespace.
fn register(cluster: &Cluster, name: &str, port: u16) {
    let printed = cluster
        .folder
        .run(&format!(
            "policy registration --name {name} -n default --service hook --service-port {port} --tls-ca tls.crt"
        ))
        .ok()
        .stdout;
    for mut object in yaml_documents(&printed) {
        object["webhooks"].as_array_mut().unwrap().iter_mut().for_each(|webhook| {
            webhook["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": name}})
        });
        cluster.apply(&object).ok();
    }
}

pub fn run() {
    let cluster = Cluster::api_only(
        "--feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true",
    );
    pod_creation(&cluster);
    large_cluster(&cluster);
}

fn pod_creation(cluster: &Cluster) {
    let made = rcgen::generate_simple_self_signed(["hook.default.svc".to_owned()]).unwrap();
    let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
    configure(cluster.folder.write("tls.crt", &certificate).write("tls.key", &key), 300);
    NAMESPACES.iter().for_each(|name| cluster.add_namespace(name));
    // An ExternalName Service gives production's HTTP/1.1.
    cluster.create(&yaml(
        "{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {type: ExternalName, externalName: localhost}}",
    ));
    let ours = Server::start(
        &cluster.folder,
        "--policy policy.yaml --kubeconfig kubeconfig --tls-cert tls.crt --tls-key tls.key",
    );
    register(cluster, "ours", ours.port);

    let requirement = json!({"key": POOL_LABEL, "operator": "In", "values": ["gpu"]});
    let terms = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
    let patch = json!([
        {"op": "add", "path": "/spec/tolerations/-", "value": {"key": "pool.example.com/gpu", "operator": "Equal", "value": "true", "effect": "NoSchedule"}},
        {"op": "add", "path": format!("{terms}/0/matchExpressions/-"), "value": requirement},
        {"op": "add", "path": format!("{terms}/1/matchExpressions/-"), "value": requirement},
        {"op": "add", "path": "/metadata/annotations", "value": {"taintgate.dev/pools": "gpu"}},
    ]);
    let canned_port = free_port();
    serve_canned(
        canned_port,
        Identity::from_pem(certificate.as_bytes(), key.as_bytes()).unwrap(),
        BASE64_STANDARD.encode(patch.to_string()),
    );
    register(cluster, "canned", canned_port);
    cluster.kubectl(&format!("apply -f {}", project("benches/peers/cel.yaml"))).ok();

    table("median time to create a pod | no admission | canned webhooks | taintgate | over canned | built-in CEL");
    let mut client = cluster.client().unwrap();
    for (size, mut review) in peer_reviews() {
        let mut pod = review["request"]["object"].take();
        pod["metadata"] = json!({"generateName": "p-", "labels": pod["metadata"]["labels"]});
        let body = pod.to_string();
        let mut create = |which: usize| {
            client.request("POST", &format!("/api/v1/namespaces/{}/pods", NAMESPACES[which]), &body).unwrap()
        };
        wait_until("all three inject the same", || {
            let [canned, ours, cel] = [1, 2, 3].map(|which| create(which).json()["spec"].take());
            canned == ours && ours == cel && ours.to_string().contains("pool.example.com/gpu")
        });
        let [none, canned, ours, cel] = in_turn(600, |which| {
            let started = Instant::now();
            assert_eq!(create(which).status, 201);
            started.elapsed().as_secs_f64() * 1000.0
        });
        println!(
            "| {size} | {none:.2} ms | {canned:.2} ms | {ours:.2} ms | {:+.1}% | {cel:.2} ms |",
            (ours / canned - 1.0) * 100.0
        );
    }
    assert!(cluster.api("POST", "/api/v1/namespaces/cel/pods", &pod("p", "", WILDCARD)).body.contains("wildcard"));
    cluster.kubectl("delete mutatingwebhookconfigurations,validatingwebhookconfigurations --all").ok();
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
    let server = Server::start(
        &cluster.folder,
        &format!("--policy {} --kubeconfig kubeconfig", project("policies/environments.yaml")),
    );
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
