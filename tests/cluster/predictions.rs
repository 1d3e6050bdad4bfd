//! The cluster commands' predictions, against what Kubernetes then does.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use taintgate::cluster::{Access, Collection, Error, Reader, connect};

use crate::control_plane::Cluster;
use crate::support::objects::*;
use crate::support::random::Random;
use crate::support::random_fleet::mounting;
use crate::support::{column, eventually, wait_until, yaml};

#[test]
fn simulate_names_the_pods_that_the_controller_then_deletes() {
    let (cluster, mut random) = (Cluster::start(), Random::new(5));
    cluster.add_nodes(&[("one", "rack=a"), ("two", "rack=a"), ("other", "")]);
    for number in 0..150 {
        let mut pod = pod(&format!("p{number}"), "", &format!("nodeName: {}", random.pick(&["one", "two", "other"])));
        pod["spec"]["tolerations"] = json!(random.several(0..=3, |random| {
            let mut toleration = random.toleration();
            if random.0.bool() {
                (toleration["effect"], toleration["tolerationSeconds"]) =
                    (json!("NoExecute"), json!(random.pick(&[-1, 0, 2, 3000])));
            }
            toleration
        }));
        cluster.create(&pod);
    }
    let simulation = cluster.folder.run("simulate taint -l rack=a zone=1:NoExecute -o json").exits(1).json();
    let evicted = simulation["evicted"].as_array().unwrap();
    let predicted: BTreeSet<_> =
        evicted.iter().filter(|pod| pod["afterSeconds"] != 3000).map(|pod| pod["name"].to_string()).collect();
    assert!(
        predicted.len() > 10 && predicted.len() < evicted.len() && evicted.iter().any(|pod| pod["afterSeconds"] == 2),
        "{simulation}"
    );

    cluster.kubectl("taint nodes -l rack=a zone=1:NoExecute").ok();
    let deleted = || {
        cluster
            .pods()
            .iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_string())
            .map(|pod| pod["metadata"]["name"].to_string())
            .collect::<BTreeSet<_>>()
    };
    wait_until("the predicted pods are deleted", || deleted().is_superset(&predicted));
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(deleted(), predicted);
}

#[test]
fn init_denies_nothing_that_runs_and_audit_predicts_the_webhook() {
    let cluster = Cluster::start();
    let control_plane = "node-role.kubernetes.io/control-plane= node-role.kubernetes.io/control-plane:NoSchedule";
    cluster.add_nodes(&[
        ("gpu", "accelerator=a100 nvidia.com/gpu=present:NoSchedule"),
        ("spot", "capacity=spot capacity=spot:NoSchedule"),
        ("batch", "capacity=batch capacity=batch:NoSchedule"),
        ("control", control_plane),
        ("plain", ""),
    ]);
    cluster.apply(&yaml("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: nodepools.karpenter.sh}, spec: {group: karpenter.sh, scope: Cluster, names: {kind: NodePool, plural: nodepools}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}")).ok();
    let maker = yaml(
        "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: arm}, spec: {template: {spec: {taints: [{key: arm, effect: NoSchedule}]}}}}",
    );
    wait_until("NodePools are served", || cluster.api("POST", "/apis/karpenter.sh/v1/nodepools", &maker).status == 201);
    cluster.add_namespace("logs");
    let workloads = [
        workload("Deployment", "wild", "", WILDCARD),
        workload("Deployment", "plain", "", ""),
        workload("StatefulSet", "broad", "", "tolerations: [{key: capacity, operator: Exists}]"),
        workload(
            "Job",
            "train",
            "",
            &format!("{REQUESTS_GPU}, tolerations: [{{key: nvidia.com/gpu, operator: Exists}}]"),
        ),
        workload("CronJob", "nightly", "", "tolerations: [{key: capcity}]"),
        in_namespace("logs", workload("DaemonSet", "agent", "", WILDCARD)),
        pod("bare", "", "tolerations: [{operator: Exists, effect: NoExecute}]"),
    ];
    workloads.iter().for_each(|object| _ = cluster.create(object));
    cluster.placements("", 10);

    let draft = cluster.folder.run("init").ok().stdout.replace("mode: audit", "mode: enforce");
    assert_eq!(column(&yaml(&draft)["pools"], "/name"), ["arm", "batch", "spot", "control-plane", "gpu"]);
    let denied_by_webhook = || {
        let copy = |object: &Value| {
            let mut copy = object.clone();
            copy["metadata"]["name"] = json!("copy");
            copy
        };
        workloads
            .iter()
            .filter(|object| cluster.apply_with("--dry-run=server", &copy(object)).code != 0)
            .map(|object| object["metadata"]["name"].as_str().unwrap().to_owned())
            .collect::<BTreeSet<_>>()
    };
    let denied_by_audit = || {
        let findings = cluster.folder.run("audit -p policy.yaml -o json").json()["findings"].take();
        findings
            .as_array()
            .unwrap()
            .iter()
            .filter(|finding| finding["severity"] == "deny")
            .map(|finding| finding["name"].as_str().unwrap().to_owned())
            .collect::<BTreeSet<_>>()
    };
    let server = cluster.serve(&draft);
    assert_eq!((denied_by_audit(), denied_by_webhook()), Default::default());
    cluster.kubectl("delete pods -A -l app --force").ok();
    wait_until("the controllers' pods are admitted again", || {
        cluster.pods().iter().filter(|pod| pod["metadata"]["labels"]["app"] != "train").count() == 9
    });
    drop(server);

    let _strict = cluster.serve(draft.split("\nexemptions:").next().unwrap());
    let expected = BTreeSet::from(["bare", "broad", "nightly", "wild"].map(String::from));
    assert_eq!((denied_by_audit(), denied_by_webhook()), (expected.clone(), expected));
}

#[test]
fn a_missing_permission_is_named_and_is_no_clean_result() {
    let cluster = Cluster::api_only("");
    cluster.kubectl("create serviceaccount viewer").ok();
    cluster.kubectl("create clusterrole viewer --verb list --resource pods,deployments,replicasets,statefulsets,daemonsets,jobs,replicationcontrollers").ok();
    cluster.kubectl("create clusterrolebinding viewer --clusterrole viewer --serviceaccount default:viewer").ok();
    cluster.write_kubeconfig("viewer", cluster.kubectl("create token viewer").ok().stdout.trim());
    let refused = eventually("the role is in force", || {
        Some(cluster.folder.run("audit --kubeconfig viewer"))
            .filter(|outcome| outcome.stderr.matches("error:").count() == 2)
    });
    let refused = refused.says("with -n NAMESPACE, audit needs no rights");
    assert_eq!(refused.exits(2).says("not permitted to list nodes").says("not permitted to list cronjobs").stdout, "");

    // A kind that only narrows the answer is named. Karpenter's group without `nodepools` has none.
    cluster.add_nodes(&[("a", "")]);
    cluster.create(&pod("db", "", &mounting("disk")));
    cluster.apply(&yaml("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: nodeclaims.karpenter.sh}, spec: {group: karpenter.sh, scope: Cluster, names: {kind: NodeClaim, plural: nodeclaims}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}")).ok();
    wait_until("the group is served", || cluster.api("GET", "/apis/karpenter.sh/v1", &Value::Null).status == 200);
    cluster.kubectl("create clusterrole more --verb get,list --resource nodes,cronjobs,pods").ok();
    cluster.kubectl("create clusterrolebinding more --clusterrole more --serviceaccount default:viewer").ok();
    let narrowed = eventually("that role is in force", || {
        Some(cluster.folder.run("audit --kubeconfig viewer")).filter(|outcome| outcome.code == 0)
    });
    assert!(!narrowed.says("you may not list all namespaces, persistentvolumeclaims").stderr.contains("nodepools"));
    cluster.folder.run("explain db --kubeconfig viewer").says("since you may not list persistentvolumeclaims");
    cluster.folder.run("explain db").exits(1).says("the PersistentVolumeClaim \"disk\" does not exist");
    cluster.folder.run("audit --context nowhere").exits(2).says("nowhere");
}

#[test]
fn a_list_survives_an_expired_continue_token() {
    let cluster = Cluster::api_only("--watch-cache=false --etcd-compaction-interval 1s");
    let mut client = cluster.client().unwrap();
    for number in 0..520 {
        assert_eq!(
            client.request("POST", "/api/v1/nodes", &node(&format!("n{number}"), "").to_string()).unwrap().status,
            201
        );
    }
    let (mut names, mut pages) = (BTreeSet::new(), 0);
    let take = |page: &[&serde_json::value::RawValue]| {
        names.extend(page.iter().map(|node| node.get().to_owned()));
        pages += 1;
        let token = cluster.api("GET", "/api/v1/nodes?limit=1", &Value::Null).json()["metadata"]["continue"].take();
        wait_until("the token has expired", || {
            cluster
                .api("GET", &format!("/api/v1/nodes?limit=1&continue={}", token.as_str().unwrap()), &Value::Null)
                .status
                == 410
        });
        Ok::<_, Error>(())
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let reader = Reader(
            connect(
                &Access::Kubeconfig { file: Some(cluster.folder.path("kubeconfig")), context: None },
                taintgate::cluster::Purpose::Command,
            )
            .await
            .unwrap(),
        );
        reader
            .list(&Collection { api_version: "v1".to_owned(), resource: "nodes", namespace: None }, take)
            .await
            .unwrap();
    });
    assert_eq!((names.len(), pages), (520, 2));
}
