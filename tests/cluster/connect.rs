//! Reaching the API server: what kubectl accepts, and a connection that goes silent.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use crate::control_plane::Cluster;
use crate::relay::{Relay, join};
use crate::support::objects::{in_namespace, namespace, patched, pod, review};
use crate::support::server::{Server, free_port};
use crate::support::{BINARY, Outcome, project, wait_until};

/// An HTTP proxy that tunnels to `port`, whatever it is asked for.
fn tunnel_to(port: u16) -> u16 {
    let listener = TcpListener::bind(("127.0.0.1", free_port())).unwrap();
    let own_port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            join(client, TcpStream::connect(("127.0.0.1", port)).unwrap(), &Arc::default());
        }
    });
    own_port
}

fn write_variant(cluster: &Cluster, file: &str, pointer: &str, patch: &Value) {
    let mut config: Value = serde_json::from_str(&cluster.folder.read("kubeconfig")).unwrap();
    json_patch::merge(config.pointer_mut(pointer).unwrap(), patch);
    cluster.folder.write(file, config.to_string());
}

fn accepts_what_kubectl_accepts(cluster: &Cluster) {
    // It takes each connection and closes it.
    let broken = format!("127.0.0.1:{}", Relay::start(&[]).port);
    let working = format!("http://127.0.0.1:{}", tunnel_to(cluster.port));
    let elsewhere = format!("https://127.0.0.1:{}", Relay::start(&[]).port);
    write_variant(cluster, "tunnelled", "/clusters/0/cluster", &json!({"server": elsewhere, "proxy-url": working}));
    write_variant(cluster, "cut-off", "/clusters/0/cluster", &json!({"proxy-url": format!("http://{broken}")}));
    cluster.folder.write("empty", "");
    let run = |program: &str, arguments: &str, variables: &[(&str, &str)]| {
        Outcome::of(cluster.folder.command(program, arguments).envs(variables.iter().copied()), "")
    };
    for variables in [
        &[("KUBECONFIG", "missing::empty:kubeconfig:also/missing")][..],
        &[("HTTPS_PROXY", &broken)],
        &[("https_proxy", &broken), ("NO_PROXY", "a.example, <local>,")],
        &[("KUBECONFIG", "tunnelled"), ("NO_PROXY", "*")],
    ] {
        run("kubectl", "get namespaces", variables).ok();
        run(BINARY, "audit", variables).ok();
    }
    run(BINARY, "audit", &[("KUBECONFIG", "a:b")]).exits(2).says("there is no kubeconfig file at a or b");
    run(BINARY, "audit --kubeconfig gone", &[]).exits(2).says("gone");
    run(BINARY, "audit --context other", &[]).exits(2).says("has no context \"other\"");
    run(BINARY, "audit --kubeconfig cut-off", &[]).exits(2).says("the proxy that HTTPS_PROXY or the kubeconfig names");

    let made = rcgen::generate_simple_self_signed(["client".to_owned()]).unwrap();
    let mut der = made.cert.der().to_vec();
    let version = der.windows(5).position(|bytes| bytes == [0xa0, 3, 2, 1, 2]).unwrap() + 4;
    der[version] = 0;
    cluster.folder.write("v1.crt", pem::encode(&pem::Pem::new("CERTIFICATE", der)));
    cluster.folder.write("v1.key", made.signing_key.serialize_pem());
    write_variant(cluster, "v1", "/users/0/user", &json!({"client-certificate": "v1.crt", "client-key": "v1.key"}));
    run(BINARY, "audit --kubeconfig v1", &[]).exits(2).says("the client certificate is X.509 version 1");
}

#[test]
fn connects_as_kubectl_does_and_notices_a_silent_watch() {
    let cluster = Cluster::api_only("");
    cluster.create(&namespace("demoted", "environment: production"));
    let networks = [(); 2].map(|()| Relay::start(&[cluster.port]));
    let [cut_off, healthy] = networks.each_ref().map(|network| {
        let file = format!("relayed-{}", network.port);
        write_variant(
            &cluster,
            &file,
            "/clusters/0/cluster",
            &json!({"server": format!("https://127.0.0.1:{}", network.port)}),
        );
        Server::start(
            &cluster.folder,
            &format!("--policy {} --kubeconfig {file}", project("policies/environments.yaml")),
        )
    });
    networks[0].is_silent.store(true, Ordering::Relaxed);
    cluster.kubectl("label namespace demoted environment-").ok();
    accepts_what_kubectl_accepts(&cluster);

    // The wait gives up after two minutes, well before the five that the watch would otherwise last.
    wait_until("the silence is noticed", || cut_off.metric("taintgate_cache_current") == 0.0);
    networks[0].is_silent.store(false, Ordering::Relaxed);
    wait_until("the watches are back", || cut_off.metric("taintgate_cache_current") == 1.0);
    let asking = review(&in_namespace("demoted", pod("p", "taintgate.dev/pool: production", "")));
    assert!(!patched(&asking["request"]["object"], &cut_off.ask("/mutate", &asking))["spec"]["tolerations"].is_array());
    assert!(!healthy.log().contains("watch failed"), "a quiet watch is not a silent one");
}
