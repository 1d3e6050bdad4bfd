//! The life of an installation.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::control_plane::Cluster;
use crate::load::{StopOnDrop, create_pods_until};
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

    release.helm("upgrade taintgate chart --reuse-values --set guard.enabled=false --set-file policy=policy.yaml").ok();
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
    let pooled = [("default", pod("p", "taintgate.dev/pool: a", ""))];
    let _replacement = std::thread::scope(|scope| {
        let loads = [(); 3].map(|()| scope.spawn(|| create_pods_until(&stop, &release.cluster, &pooled)));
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
        for replies in loads.map(|load| load.join().unwrap()) {
            let count = replies.len();
            let failures: Vec<_> = replies.into_iter().filter(|(_, reply)| reply.status != 201).collect();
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
    release.wait_for_guard(&first, "current");
    let filled = release.configuration("validating")["webhooks"].take();
    let mut emptied = release.configuration("validating");
    emptied["webhooks"] = Value::Null;
    cluster.tool("kubectl", "replace -f -", &emptied.to_string()).ok();
    wait_until("it is refilled", || release.configuration("validating")["webhooks"] == filled);

    let foreign = json!({"key": "control-plane", "operator": "DoesNotExist"});
    let patch = json!([{"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions/-", "value": foreign}, {"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}]);
    cluster.kubectl(&format!("patch validatingwebhookconfiguration taintgate --type json -p {patch}")).ok();
    let edited = release.configuration("validating")["webhooks"].take();
    wait_until("the guard leaves those namespaces alone too", || {
        cluster.get("validatingadmissionpolicy taintgate")["spec"]["matchConstraints"]["namespaceSelector"]["matchExpressions"]
            [1]
            == foreign
    });
    release.stop_replica(first);
    let restarted = release.start_replica("c");
    std::thread::sleep(Duration::from_secs(6));
    assert_eq!(
        (release.configuration("validating")["webhooks"].take(), restarted.metric("taintgate_registered")),
        (edited, 2.0)
    );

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
    assert_eq!((before[1].1, state()), (7, before));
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

#[test]
fn a_replica_never_guesses_its_mode_and_a_broken_policy_does_not_hold_one_back() {
    let (release, _) = Release::install(Cluster::api_only(""), "");
    let cluster = &release.cluster;
    let set =
        |data: Value| cluster.api("PATCH", "/api/v1/namespaces/taintgate/configmaps/taintgate", &json!({"data": data}));
    let has_mode = |server: &Server, mode: &str| server.metrics().contains(&format!("mode=\"{mode}\""));
    release.sync_volume("a");
    cluster.kubectl("delete configmap taintgate -n taintgate").ok();
    let mut replica = release.spawn_replica(BINARY, "a");
    wait_until("the ConfigMap is missed", || replica.log().contains("it does not exist"));
    cluster
        .kubectl("create configmap taintgate -n taintgate --from-literal mode=Audit --from-file a/policy/policy.yaml")
        .ok();
    wait_until("the mode is refused", || replica.log().contains("use enforce, warn, audit or nothing"));
    set(json!({"mode": "", "policy.yaml": policy_text("mode: audit\npoools: []")}));
    wait_until("the policy is refused", || replica.log().contains("poools"));
    assert!(!replica.is_ready() && release.configuration("validating")["webhooks"].is_null());

    set(json!({"mode": "enforce"}));
    replica.wait_until_ready();
    assert!(has_mode(&replica, "enforce"));
    set(json!({"mode": "audit"}));
    wait_until("the mode reaches the last good policy", || has_mode(&replica, "audit"));
    let failures = || replica.metric("taintgate_reload_failures_total");
    let before = failures();
    set(json!({"mode": ""}));
    wait_until("the change is refused", || failures() > before);
    assert!(has_mode(&replica, "audit") && replica.metric("taintgate_reload_failing") == 1.0);
}

/// Marks scheduled pods ready and removes deleted ones, as kubelets would. Returns the images of the ready pods.
fn act_as_kubelet(cluster: &Cluster) -> Vec<String> {
    let mut images = Vec::new();
    for pod in cluster.pods().iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
        let path = format!("/api/v1/namespaces/taintgate/pods/{}", pod["metadata"]["name"].as_str().unwrap());
        if pod["metadata"]["deletionTimestamp"].is_string() {
            cluster.api("DELETE", &format!("{path}?gracePeriodSeconds=0"), &Value::Null);
        } else if pod["status"]["phase"] == "Running" {
            images.push(pod["spec"]["containers"][0]["image"].as_str().unwrap().to_owned());
        } else {
            let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
            cluster.api(
                "PATCH",
                &format!("{path}/status"),
                &json!({"status": {"phase": "Running", "conditions": [ready]}}),
            );
        }
    }
    images
}

#[test]
fn survives_a_foreign_certificate_a_full_host_network_and_the_switch_to_static() {
    let flags = "--set-file policy=policy.yaml --set hostNetwork=true,port=9443,adminPort=9080,image.tag=1";
    let (release, _) = Release::install(Cluster::start(), flags);
    let cluster = &release.cluster;
    cluster.add_nodes(&[("one", ""), ("two", "")]);
    wait_until("both pods run", || act_as_kubelet(cluster) == ["taintgate:1"; 2]);
    cluster.folder.write("tag.yaml", "image: {tag: 20270104}");
    release.helm("upgrade taintgate chart --reuse-values -f tag.yaml").ok();
    wait_until("both pods are replaced", || act_as_kubelet(cluster) == ["taintgate:20270104"; 2]);

    // The first replica never sees the chart's Secret, and the second deletion is of one that it made.
    cluster.kubectl("delete secret taintgate -n taintgate").ok();
    let replica = release.start_replica("a");
    release.wait_until_enforcing();
    cluster.kubectl("delete secret taintgate -n taintgate").ok();
    wait_until("the Secret is made again", || release.secret("tls.crt").is_string());
    let metadata = cluster.get("secret taintgate -n taintgate")["metadata"].take();
    assert_eq!(
        [&metadata["labels"]["app.kubernetes.io/managed-by"], &metadata["annotations"]["meta.helm.sh/release-name"]],
        ["Helm", "taintgate"]
    );

    let foreign = rcgen::generate_simple_self_signed(["taintgate.taintgate.svc".to_owned()]).unwrap();
    let [certificate, key] = [foreign.cert.pem(), foreign.signing_key.serialize_pem()];
    let data = json!({"tls.crt": BASE64_STANDARD.encode(&certificate), "tls.key": BASE64_STANDARD.encode(&key)});
    cluster.api("PATCH", "/api/v1/namespaces/taintgate/secrets/taintgate", &json!({"data": data}));
    wait_until("the certificate is issued again", || release.secret("tls.crt") != data["tls.crt"]);
    assert!(!replica.log().contains("\"expires\":\"4096"), "the foreign certificate must never be loaded");

    release.wait_for_guard(&replica, "current");
    cluster.folder.write("own.crt", &certificate);
    let annotation = r"registration.annotations.admissions\.enforcer/disabled=true";
    release
        .helm(&format!(
            "upgrade taintgate chart --reuse-values --set-file registration.caBundle=own.crt \
             --set registration.static=true,certificates.existingSecret=own,{annotation}"
        ))
        .ok();
    let written = release.configuration("validating");
    for webhook in written["webhooks"].as_array().unwrap() {
        assert_eq!(webhook["clientConfig"]["caBundle"], data["tls.crt"]);
        assert_eq!(webhook["rules"].is_null(), webhook["name"] == "labelled-pods.taintgate.dev");
    }
    assert_eq!(written["metadata"]["annotations"]["admissions.enforcer/disabled"], "true");
}
