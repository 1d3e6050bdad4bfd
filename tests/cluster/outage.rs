//! The caches through an API server's restart.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::control_plane::Cluster;
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::{project, wait_until};

#[test]
fn answers_from_the_cache_while_the_api_server_is_away_and_rightly_once_it_is_back() {
    // Compaction expires the watches' positions while the API server is away.
    let mut cluster = Cluster::api_only("--etcd-compaction-interval 1s");
    cluster.create(&namespace("steady", "environment: production"));
    cluster.create(&namespace("demoted", "environment: production"));
    cluster.add_nodes(&[("plain", "")]);
    let server = Server::start(
        &cluster.folder,
        &format!("--policy {} --kubeconfig kubeconfig", project("policies/environments.yaml")),
    );
    let asking = |namespace| review(&in_namespace(namespace, pod("p", "taintgate.dev/pool: production", "")));
    let is_injected = |namespace| server.ask("/mutate", &asking(namespace))["patch"].is_string();
    let may_pin = || server.ask("/validate", &review(&pod("p", "", "nodeName: plain")))["allowed"] == true;
    let stop = AtomicBool::new(false);

    std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            (0..2000)
                .take_while(|_| !stop.load(Ordering::Relaxed))
                .inspect(|_| std::thread::sleep(std::time::Duration::from_millis(20)))
                .all(|_| is_injected("steady"))
        });
        cluster.kill_api_server();
        wait_until("the watches have failed", || server.metric("taintgate_cache_current") == 0.0);
        assert!(is_injected("demoted") && may_pin() && server.admin("/readyz").unwrap().status == 200);
        let unknown = server.client().request("POST", "/validate", &asking("unseen").to_string()).unwrap();
        assert!(
            unknown.status == 500 && unknown.body.contains("cannot get namespaces/unseen"),
            "unknown labels are not no labels: {unknown:?}"
        );

        cluster.start_api_server();
        cluster.api("PATCH", "/api/v1/namespaces/demoted", &json!({"metadata": {"labels": {"environment": null}}}));
        cluster.kubectl("taint node plain environment=production:NoSchedule").ok();
        assert!(!is_injected("demoted") && !may_pin());
        wait_until("the watches are back", || server.metric("taintgate_cache_current") == 1.0);
        assert!(!is_injected("demoted") && !may_pin());
        stop.store(true, Ordering::Relaxed);
        assert!(load.join().unwrap());
    });
}
