//! The real server over TLS, without a cluster.

use std::os::unix::fs::PermissionsExt;

use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use taintgate::tls::DevelopmentPair;

use crate::support::every_rule::POLICY;
use crate::support::http::{Client, tls_config};
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::{Folder, Outcome, eventually, policy_text, project, wait_until};

/// A CA, a certificate and its key.
fn certificate() -> [String; 3] {
    let folder = Folder::new();
    let pair = DevelopmentPair::ensure(folder.root()).unwrap();
    [pair.ca, pair.certificate, pair.key].map(|path| std::fs::read_to_string(path).unwrap())
}

fn answers(port: u16, config: rustls::ClientConfig) -> bool {
    Client::tls(port, config)
        .and_then(|mut client| client.request("POST", "/mutate", &review(&pod("p", "", "")).to_string()))
        .is_ok()
}

#[test]
fn runs_with_nothing_given_and_prints_a_curl_line_that_works() {
    let examples =
        ["gpu", "locked-control-plane"].map(|name| format!("--policy {}", project(&format!("policies/{name}.yaml"))));
    for (arguments, shown) in [
        (examples[0].as_str(), r#"{"key":"gpu","operator":"Equal","value":"true","effect":"NoSchedule"}"#),
        (&examples[1], "wildcard-toleration"),
        ("", "wildcard-toleration"),
    ] {
        let folder = Folder::new();
        let server = Server::start(&folder, arguments);
        let line = eventually("the line is printed", || {
            server.log().lines().find(|line| line.starts_with("curl")).map(str::to_owned)
        });
        Outcome::of(folder.command("sh", "-c").arg(line), "").ok().says(shown);
        assert_eq!(folder.path("certs/dev.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[tokio::test]
async fn speaks_http2_too() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let mut config = tls_config(&server.development_ca(), None);
    config.alpn_protocols = vec![b"h2".to_vec()];
    let socket = tokio::net::TcpStream::connect(("127.0.0.1", server.port)).await.unwrap();
    let stream = tokio_rustls::TlsConnector::from(std::sync::Arc::new(config))
        .connect("localhost".try_into().unwrap(), socket)
        .await
        .unwrap();
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
    tokio::spawn(connection);
    let body = Full::<bytes::Bytes>::from(review(&pod("p", "", WILDCARD)).to_string());
    let response = sender
        .send_request(http::Request::post("https://localhost/validate?timeout=5s").body(body).unwrap())
        .await
        .unwrap();
    let answer: Value = serde_json::from_slice(&response.collect().await.unwrap().to_bytes()).unwrap();
    assert_eq!((&answer["kind"], &answer["response"]["status"]["code"]), (&json!("AdmissionReview"), &json!(403)));
}

#[test]
fn a_body_that_is_no_review_gets_a_400_with_the_reason() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let mut client = server.client();
    let old_version = review(&pod("p", "", "")).to_string().replace("k8s.io/v1", "k8s.io/v1beta1");
    let deep = "[".repeat(100_000);
    for (body, reason) in [
        ("", "EOF"),
        ("{]", "line 1"),
        (r#"{"apiVersion":"v1","kind":"Pod"}"#, "request"),
        (&old_version, "apiVersion"),
        (&deep, "not an AdmissionReview"),
    ] {
        let reply = client.request("POST", "/validate", body).unwrap();
        assert!(reply.status == 400 && reply.body.contains(reason), "{reply:?}");
    }
    assert_eq!(
        [("GET", "/validate"), ("POST", "/metrics")]
            .map(|(method, path)| client.request(method, path, "").unwrap().status),
        [405, 404]
    );
}

#[test]
fn counts_and_logs_outcomes_without_the_pods_content() {
    let folder = Folder::new();
    let server = Server::start(folder.write("p.yaml", policy_text(POLICY)), "--policy p.yaml");
    let secretive = pod(
        "leaky",
        "taintgate.dev/pool: gpu",
        "containers: [{name: a, env: [{name: PASSWORD, value: hunter2}]}], tolerations: [{key: colr}]",
    );
    server.ask("/validate", &review(&pod("unremarkable", "", "")));
    server.ask("/validate", &review(&patched(&secretive, &server.ask("/mutate", &review(&secretive)))));
    let line = eventually("the denial is logged", || {
        server
            .log()
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .find(|line| line["outcome"] == "denied")
    });
    assert_eq!((&line["name"], &line["rules"]), (&json!("leaky"), &json!("taint-key-typo")));
    assert!(!server.log().contains("hunter2") && !server.log().contains("unremarkable"));
    for series in [
        r#"reviews_total{phase="validate",outcome="denied"}"#,
        r#"reviews_total{phase="mutate",outcome="patched"}"#,
        "findings_total",
        r#"injections_total{pool="gpu""#,
        "policy_info",
    ] {
        assert_eq!(server.metric(&format!("taintgate_{series}")), 1.0, "{series}");
    }
}

#[test]
fn reloads_the_policy_and_keeps_the_last_good_one() {
    let folder = Folder::new();
    let mount = |body: &str| folder.mount("volume", &[("policy.yaml", &policy_text(body))]);
    mount("");
    let server = Server::start(&folder, "--policy volume/policy.yaml");
    let injects = || server.ask("/mutate", &review(&pod("p", "taintgate.dev/pool: gpu", "")))["patch"].is_string();
    assert!(!injects());
    mount(POLICY);
    wait_until("the new policy injects", injects);
    mount("poools: []");
    wait_until("the failure is logged", || server.log().contains("volume/policy.yaml:3:1"));
    assert!(injects());
    assert_eq!(
        ["failures_total", "failing"]
            .map(|name| server.metric(&format!("taintgate_reload_{name}{{source=\"policy\"}}"))),
        [1.0, 1.0]
    );
    mount("");
    wait_until("the repaired file is taken", || !injects() && server.metric("taintgate_reload_failing") == 0.0);
}

#[test]
fn reloads_the_certificate_and_keeps_the_last_good_one() {
    let (folder, [old, new]) = (Folder::new(), [certificate(), certificate()]);
    let mount = |certificate: &str, key: &str| folder.mount("tls", &[("tls.crt", certificate), ("tls.key", key)]);
    mount(&old[1], &old[2]);
    let server = Server::start(&folder, "--tls-cert tls/tls.crt --tls-key tls/tls.key");
    mount(&new[1], &old[2]);
    wait_until("the mismatch is counted", || {
        server.metric("taintgate_reload_failures_total{source=\"certificate\"}") == 1.0
    });
    assert!(answers(server.port, tls_config(&old[0], None)));
    mount(&new[1], &new[2]);
    wait_until("the new certificate is served", || answers(server.port, tls_config(&new[0], None)));
}

#[test]
fn with_a_client_ca_only_its_clients_are_served() {
    let client = |name: &str| {
        rcgen::generate_simple_self_signed([name.to_owned()])
            .map(|made| (made.cert.pem(), made.signing_key.serialize_pem()))
            .unwrap()
    };
    let (folder, trusted, stranger) = (Folder::new(), client("apiserver"), client("stranger"));
    let server = Server::start(folder.write("clients.crt", &trusted.0), "--client-ca clients.crt");
    let identities = [Some((&*trusted.0, &*trusted.1)), Some((&*stranger.0, &*stranger.1)), None];
    assert_eq!(
        identities.map(|identity| answers(server.port, tls_config(&server.development_ca(), identity))),
        [true, false, false]
    );
    folder.write("clients.crt", &stranger.0);
    wait_until("the new client CA counts", || {
        answers(server.port, tls_config(&server.development_ca(), identities[1]))
    });
}

#[test]
fn sigterm_goes_unready_keeps_serving_and_finishes_what_has_begun() {
    let folder = Folder::new();
    let mut server = Server::start(&folder, "--shutdown-delay 4s");
    let body = review(&pod("p", "", "")).to_string();
    let (mut kept, mut slow) = (server.client(), server.client());
    assert!(!kept.request("POST", "/mutate", &body).unwrap().headers.contains("connection: close"));
    slow.send_head("POST", "/validate", body.len()).unwrap();
    server.process.signal("TERM");
    wait_until("it is unready", || server.admin("/readyz").unwrap().status == 503);
    assert!(kept.request("POST", "/mutate", &body).unwrap().headers.contains("connection: close"));
    wait_until("it stops accepting", || std::net::TcpStream::connect(("127.0.0.1", server.port)).is_err());
    slow.send(body.as_bytes()).unwrap();
    assert_eq!((slow.reply().unwrap().status, server.process.exit_code()), (200, Some(0)));
}

#[test]
fn ctrl_c_does_not_wait_for_the_shutdown_delay() {
    let folder = Folder::new();
    let mut server = Server::start(&folder, "--shutdown-delay 1h");
    server.process.signal("INT");
    assert_eq!(server.process.exit_code(), Some(0));
}

#[test]
fn refuses_to_start_with_the_reason() {
    let folder = Folder::new();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let serve = |arguments: &str| {
        folder.run(&format!("serve --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 {arguments}")).exits(2)
    };
    folder.write("bad.yaml", policy_text("mode: on"));
    serve("--policy bad.yaml").says("bad.yaml:3:7");
    serve(&format!("--policy {}", project("policies/environments.yaml"))).says("--kubeconfig");
    serve("--tls-cert bad.yaml --tls-key bad.yaml").says("holds no PEM certificate");
    let ([other_ca, ..], [_, certificate, key]) = (certificate(), certificate());
    folder.write("ca.crt", other_ca).write("tls.crt", certificate).write("tls.key", key);
    serve("--tls-cert tls.crt --tls-key tls.key --tls-ca ca.crt").says("would refuse this certificate");
    serve("--register taintgate").says("need a cluster");
    serve(&format!("--listen {}", taken.local_addr().unwrap())).says("Choose another address with --listen");
}
