//! The life of an installation.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::control_plane::Cluster;
use crate::release::{BLUE, Release};
use crate::support::objects::*;
use crate::support::server::{Server, free_port};
use crate::support::{BINARY, column, policy_text, project, wait_until, yaml_documents};

#[test]
fn installs_in_audit_mode_registers_itself_and_cannot_lock_up_the_cluster() {
    let (release, installed) = Release::install(Cluster::start(), "");
    let cluster = &release.cluster;
    installed.says("audit mode").says("--reuse-values --set mode=enforce");
    assert_eq!((cluster.probe().status, &release.configuration("validating")["webhooks"]), (201, &Value::Null));
    cluster.add_nodes(&[("plain", "")]);
    wait_until("the chart's own pods are scheduled", || cluster.nodes_of("taintgate", 2) == ["plain"; 2]);
    assert_eq!(
        cluster
            .kubectl("label --dry-run=server namespace taintgate pod-security.kubernetes.io/enforce=restricted")
            .ok()
            .stderr,
        ""
    );

    let auditing = release.start_replica("a");
    wait_until("the webhook warns", || cluster.probe().headers.contains("would deny"));
    drop(auditing);
    assert_eq!(cluster.probe().status, 201);

    release.helm("upgrade taintgate chart --reuse-values --set-file policy=policy.yaml").ok();
    let enforcing = release.start_replica("b");
    wait_until("the webhook injects", || release.injected_colour() == "blue");
    release.wait_until_enforcing();
    let mut held = pod("held", "", "");
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    cluster.create(&held);
    assert!(
        !enforcing.log().contains("\"ERROR\"") && !enforcing.log().contains("forbidden"),
        "the chart's RBAC must be enough"
    );
    drop(enforcing);

    cluster.apply(&pod("refused", "", "")).exits(1).says("failed calling webhook");
    for namespace in ["kube-system", "taintgate"] {
        cluster.create(&in_namespace(namespace, pod("essential", "", "")));
    }
    cluster.kubectl("label pod held role=primary").ok();
    cluster.kubectl("delete pod held --wait=false").ok();
    cluster.kubectl(r#"patch pod held --type merge -p {"metadata":{"finalizers":null}}"#).ok();
    cluster.add_nodes(&[("late", "gpu:NoSchedule")]);
    cluster.kubectl("cordon late").ok();
    cluster.kubectl("taint node late a:NoExecute").ok();

    let _again = release.start_replica("c");
    cluster.kubectl("delete validatingwebhookconfiguration,mutatingwebhookconfiguration taintgate").ok();
    wait_until("the emergency switch works", || cluster.probe().status == 201);
    release.helm("upgrade taintgate chart --reuse-values").ok();
    release.wait_until_enforcing();
    release.helm("uninstall taintgate").ok();
    assert_eq!(
        cluster
            .kubectl("get mutatingwebhookconfigurations,validatingwebhookconfigurations,secrets -n taintgate -o name")
            .ok()
            .stdout,
        ""
    );
}

/// Ends the load when the steps end, even by a failed assertion.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn create_pods_until(stop: &AtomicBool, cluster: &Cluster) -> (usize, Vec<String>) {
    let (mut client, body) = (cluster.client().unwrap(), pod("p", "taintgate.dev/pool: a", "").to_string());
    let mut create = || {
        std::thread::sleep(Duration::from_millis(30));
        client.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", &body).unwrap()
    };
    let replies: Vec<_> = (0..20_000)
        .take_while(|_| !stop.load(Ordering::Relaxed))
        .map(|_| create())
        .map(|reply| (reply.status != 201).then_some(reply.body))
        .collect();
    (replies.len(), replies.into_iter().flatten().collect())
}

#[test]
fn no_request_fails_through_upgrades_rotations_and_replaced_replicas() {
    let (release, _) = Release::install(
        Cluster::api_only(""),
        "--set-file policy=policy.yaml --set mode=audit --set extraArgs={--cert-validity=15s,--ca-validity=60s}",
    );
    let [first, second] = std::thread::scope(|scope| {
        ["a", "b"].map(|replica| scope.spawn(|| release.start_replica(replica))).map(|started| started.join().unwrap())
    });
    wait_until("the webhook warns", || release.cluster.probe().headers.contains("would deny"));
    let stop = AtomicBool::new(false);
    let _replacement = std::thread::scope(|scope| {
        let loads = [(); 3].map(|()| scope.spawn(|| create_pods_until(&stop, &release.cluster)));
        let stopping = StopOnDrop(&stop);
        release.helm("upgrade taintgate chart --reuse-values --set mode=enforce").ok();
        release.wait_until_enforcing();
        // The kubelets deliver this one late, one after the other.
        release.write_policy(&BLUE.replace("blue", "red"));
        release.helm("upgrade taintgate chart --reuse-values --set-file policy=policy.yaml").ok();
        release.sync_volume("a");
        wait_until("the new policy injects", || release.injected_colour() == "red");
        release.sync_volume("b");

        let mut replicas = std::collections::VecDeque::from([first, second]);
        let (ca_key, mut certificates) = (release.secret("ca.key"), std::collections::HashSet::new());
        let is_rotated =
            || release.secret("ca.key") != ca_key && release.secret("ca.crt").as_str().unwrap().len() < 1000;
        // Each replacement forces new connections, and so new handshakes, at another point of the rotation.
        for round in (0..40).take_while(|_| !is_rotated()) {
            certificates.insert(release.secret("tls.crt"));
            replicas.push_back(release.start_replica(&format!("r{round}")));
            release.stop_replica(replicas.pop_front().unwrap());
        }
        assert!(is_rotated() && certificates.len() >= 3, "{} certificates", certificates.len());

        let certificate = release.secret("tls.crt");
        release.cluster.kubectl("delete secret taintgate -n taintgate").ok();
        wait_until("the Secret is made again", || {
            release.secret("tls.crt").is_string() && release.secret("tls.crt") != certificate
        });
        replicas.push_back(release.start_replica("last"));
        replicas.drain(..2).for_each(|old| release.stop_replica(old));
        drop(stopping);
        for (count, failures) in loads.map(|load| load.join().unwrap()) {
            assert!(count > 100 && failures.is_empty(), "{} of {count} failed: {:?}", failures.len(), failures.first());
        }
        replicas
    });
}

#[test]
fn refills_an_emptied_registration_and_leaves_other_edits_alone() {
    let (release, _) = Release::install(Cluster::api_only(""), "--set-file policy=policy.yaml");
    let cluster = &release.cluster;
    let [first, _second] = ["a", "b"].map(|replica| release.start_replica(replica));
    release.wait_until_enforcing();
    let filled = release.configuration("validating")["webhooks"].take();
    let mut emptied = release.configuration("validating");
    emptied["webhooks"] = Value::Null;
    cluster.tool("kubectl", "replace -f -", &emptied.to_string()).ok();
    wait_until("it is refilled", || release.configuration("validating")["webhooks"] == filled);

    let foreign = json!({"key": "control-plane", "operator": "DoesNotExist"});
    let patch = json!([{"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions/-", "value": foreign}, {"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}]);
    cluster.kubectl(&format!("patch validatingwebhookconfiguration taintgate --type json -p {patch}")).ok();
    let edited = release.configuration("validating");
    release.stop_replica(first);
    let restarted = release.start_replica("c");
    std::thread::sleep(Duration::from_secs(6));
    assert_eq!((release.configuration("validating"), restarted.metric("taintgate_registered")), (edited, 2.0));

    release.write_policy("ignoreNamespaces: [calico-system]");
    release.helm("upgrade taintgate chart --set-file policy=policy.yaml").ok();
    let ours = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["calico-system", "kube-system", "taintgate"]});
    wait_until("the selector follows the policy", || {
        release.configuration("validating")["webhooks"][0]["namespaceSelector"]["matchExpressions"]
            == json!([ours, foreign])
    });

    release.write_policy("poools: []");
    release.helm("upgrade taintgate chart --set-file policy=policy.yaml").ok();
    wait_until("the failure is counted", || restarted.metric("taintgate_reload_failing") == 1.0);
    release.wait_until_enforcing();
}

#[test]
fn the_plain_manifests_install_and_survive_a_second_apply() {
    let cluster = Cluster::api_only("");
    let built = cluster.kubectl(&format!("kustomize {}", project("manifests"))).ok();
    // Without the Service, which nothing here may dial.
    let objects: Vec<_> =
        yaml_documents(&built.stdout).into_iter().filter(|object| object["kind"] != "Service").collect();
    assert_eq!(cluster.apply(&list(&objects)).ok().stderr, "");
    let port = free_port();
    let command = cluster.folder.command(
        BINARY,
        &format!(
            "serve --kubeconfig kubeconfig --register taintgate --tls-secret taintgate --url https://127.0.0.1:{port}"
        ),
    );
    let _server = Server::start_on(&cluster.folder, port, command);
    wait_until("the webhook denies", || cluster.probe().body.contains("wildcard-toleration"));
    let state = || {
        ["secret", "validatingwebhookconfiguration"]
            .map(|kind| cluster.get(&format!("{kind} taintgate -n taintgate")))
            .map(|object| (object["data"].clone(), column(&object["webhooks"], "/name").len()))
    };
    let before = state();
    cluster.apply(&list(&objects)).ok();
    assert_eq!((before[1].1, state()), (4, before));
}

#[test]
fn a_replica_is_ready_only_with_its_mode_read_and_its_ca_trusted() {
    let (release, _) = Release::install(Cluster::api_only(""), "--set-file policy=policy.yaml --set mode=warn");
    let first = release.start_replica("a");
    assert!(first.metrics().contains(r#"mode="warn""#));
    wait_until("it is registered", || first.metric("taintgate_registered") == 2.0);

    // The watch delivers only the last of two quick changes, and the kubelet the one between.
    release.write_policy(&BLUE.replace("blue", "red"));
    release.helm("upgrade taintgate chart --reuse-values --set-file policy=policy.yaml").ok();
    wait_until("the new policy injects", || release.injected_colour() == "red");
    release.cluster.folder.mount("a/policy", &[("policy.yaml", &policy_text(&BLUE.replace("blue", "green")))]);
    std::thread::sleep(Duration::from_secs(5));
    assert_eq!(release.injected_colour(), "red");

    let folder = &release.cluster.folder;
    let issue = |name: &str| {
        let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        folder.write("own.crt", made.cert.pem()).write("own.key", made.signing_key.serialize_pem());
    };
    let own = "--kubeconfig service-account --policy-configmap taintgate --mode audit --register taintgate --tls-cert own.crt --tls-key own.key --tls-ca own.crt";
    issue("wrong.example");
    folder
        .run(&format!("serve --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 {own}"))
        .exits(2)
        .says("would refuse this certificate");
    issue("taintgate.taintgate.svc");
    let second = Server::start(folder, own);
    assert!(second.metrics().contains(r#"mode="audit""#), "the command line outranks the ConfigMap");
    for kind in ["mutating", "validating"] {
        let bundle = BASE64_STANDARD
            .decode(release.configuration(kind)["webhooks"][0]["clientConfig"]["caBundle"].as_str().unwrap())
            .unwrap();
        assert_eq!(taintgate::tls::split_bundle(&bundle).len(), 2);
    }
}
