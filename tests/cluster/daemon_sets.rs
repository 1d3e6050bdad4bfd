//! A DaemonSet that tolerates a reserved pool without being allowed it, under the real controller.

use serde_json::{Value, json};

use crate::control_plane::Cluster;
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::{column, eventually, policy_text, wait_until};

const POLICY: &str = r#"pools: [{name: gpu, taints: ["gpu=true:NoSchedule"], nodeSelector: {gpu: "true"}, allow: [{namespaces: [ml]}]}]
"#;
const TERM: &str = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0";
const RESERVED: &str = "gpu=true gpu=true:NoSchedule";

fn parked(cluster: &Cluster) -> Vec<Value> {
    serde_json::from_value(cluster.get("pods -l taintgate.dev/parked")["items"].take()).unwrap()
}

/// Such a template is denied. One gets in by being there first, or while the fail-open review of workloads is away.
fn stop_reviewing_workloads(cluster: &Cluster) {
    let try_it = || cluster.apply_with("--dry-run=server", &workload("DaemonSet", "agent", "", WILDCARD));
    try_it().exits(1).says("pool-access");
    let patch = json!({"webhooks": [{"name": "workloads.taintgate.dev", "$patch": "delete"}]});
    cluster.kubectl(&format!("patch validatingwebhookconfiguration taintgate -p {patch}")).ok();
    wait_until("workloads are not reviewed", || try_it().code == 0);
}

#[test]
fn reaches_every_other_node_and_the_reserved_ones_only_once_allowed() {
    let cluster = Cluster::start();
    (0..20).for_each(|n| cluster.add_nodes(&[(&format!("gpu-{n}"), RESERVED), (&format!("plain-{n}"), "")]));
    let server = cluster.serve(POLICY);
    stop_reviewing_workloads(&cluster);
    let running_on = |prefix: &str, pods: usize| {
        cluster.nodes_of("agent", pods).iter().filter(|node| node.starts_with(prefix)).count()
    };
    cluster.create(&workload("DaemonSet", "agent", "", WILDCARD));
    assert_eq!((running_on("plain", 40), running_on("gpu", 40), parked(&cluster).len()), (20, 0, 20));
    cluster.wait_for_event("denied the request: pool-access");
    cluster.add_nodes(&[("gpu-late", RESERVED), ("plain-late", "")]);
    assert_eq!((running_on("plain", 42), running_on("gpu", 42)), (21, 0));

    let name = parked(&cluster)[0]["metadata"]["name"].as_str().unwrap().to_owned();
    let unpark = json!([{"op": "remove", "path": format!("{TERM}/matchFields/1")}]);
    cluster.kubectl(&format!("patch pod {name} --type json -p {unpark}")).exits(1).says("may not change fields");
    let explain = || cluster.folder.run(&format!("explain {name} -p policy.yaml -o json")).exits(1);
    let explained =
        explain().says("The webhook parked this pod").says("Settle the denial, then delete the parked pods");
    assert!(!explained.stdout.contains("from the required affinity"));
    let audit = || cluster.folder.run("audit -p policy.yaml -o json");
    assert!(!audit().exits(1).says("would put a pod of this DaemonSet on the node").stdout.contains("parked"));

    let freed = "parked pods of DaemonSet default/agent would be let onto their nodes";
    for lenient in ["mode: warn", "ignoreNamespaces: [default]"] {
        cluster.folder.write("lenient.yaml", policy_text(&format!("{POLICY}{lenient}")));
        cluster.folder.run("audit -p lenient.yaml").says(freed);
        cluster.folder.run(&format!("explain {name} -p lenient.yaml")).says("Delete the parked pods");
    }
    cluster.folder.run("simulate taint gpu-0 gpu- -p policy.yaml").ok().says(freed);
    cluster.kubectl("taint nodes -l gpu gpu-").ok();
    for node in ["gpu-0", "gpu-7", "gpu-late"] {
        cluster.kubectl(&format!("taint node {node} gpu=true:NoSchedule")).ok();
        audit().exits(1).says(freed).says(&format!(r#"the node \"{node}\""#));
        cluster.kubectl(&format!("taint node {node} gpu-")).ok();
    }
    cluster.kubectl("taint nodes -l gpu gpu=true:NoSchedule").ok();

    let trusting = policy_text(&format!("{POLICY}nodeAgentNamespaces: [default]"));
    drop(server);
    let _server = cluster.serve(&trusting);
    audit().ok().says(freed);
    let fix = explain().json()["smallestFix"].take();
    let command = fix.as_str().unwrap().strip_prefix("Delete the parked pods: kubectl ").unwrap();
    cluster.kubectl(command).ok();
    assert_eq!((running_on("gpu", 42), parked(&cluster).len()), (21, 0));
}

#[test]
fn each_new_daemon_set_is_told_why_even_if_a_later_mutator_has_us_called_twice() {
    let cluster = Cluster::start();
    cluster.add_nodes(&[("gpu", RESERVED)]);
    let _server = cluster.serve(POLICY);
    stop_reviewing_workloads(&cluster);
    let later =
        "pools: [{name: later, taints: ['later:NoSchedule'], placement: none, workloads: [{namespaces: [default]}]}]";
    let later = Server::start(cluster.folder.write("later.yaml", policy_text(later)), "--policy later.yaml");
    let mut registration = cluster.get("mutatingwebhookconfiguration taintgate");
    registration["metadata"] = json!({"name": "zz-later"});
    registration["webhooks"][0]["clientConfig"]["url"] = json!(format!("https://127.0.0.1:{}/mutate", later.port));
    cluster.apply(&registration).ok();
    wait_until("the later mutator is called", || {
        cluster.apply_with("--dry-run=server -o json", &pod("p", "", "")).stdout.contains("later")
    });

    for _ in 0..2 {
        let uid = cluster.create(&workload("DaemonSet", "agent", "", WILDCARD))["metadata"]["uid"].take();
        assert_eq!(cluster.nodes_of("agent", 1), [""]);
        let events = format!("get events --field-selector involvedObject.uid={}", uid.as_str().unwrap());
        wait_until("an event has the reason", || cluster.kubectl(&events).stdout.contains("pool-access"));
        let parked = eventually("a pod is parked", || parked(&cluster).pop());
        assert_eq!(column(&parked.pointer(TERM).unwrap()["matchFields"], "/operator"), ["In", "NotIn"]);
        cluster.kubectl("delete daemonset agent --cascade=foreground --timeout 100s").ok();
    }
}

#[test]
fn parks_only_a_real_retry_for_a_reserved_node_in_enforce() {
    let cluster = Cluster::api_only("");
    cluster.add_nodes(&[("gpu", RESERVED), ("plain", "")]);
    let grant = "create rolebinding eve --clusterrole cluster-admin --user eve --user system:kube-controller-manager";
    cluster.kubectl(grant).ok();
    let send = |flags: &str, revision: &str, node: &str, spec: &str| {
        let pin = required(&format!("{{matchFields: [{{key: metadata.name, operator: In, values: [{node}]}}]}}"));
        let (name, labels) = (format!("agent-{}", fastrand::u64(..)), format!("controller-revision-hash: {revision}"));
        let mut pod = pod(&name, &labels, &format!("{pin}, {spec}"));
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": true}]);
        let sent = cluster.tool("kubectl", &format!("create -f - -o json {flags}"), &pod.to_string());
        match (sent.code, sent.stdout.contains("taintgate.dev/parked")) {
            (0, is_parked) => (if is_parked { "parked" } else { "admitted" }, rule_ids(&sent.stderr)),
            _ => ("denied", rule_ids(&sent.stderr)),
        }
    };
    let controller = "--as system:kube-controller-manager";
    let dry_run = &format!("{controller} --dry-run=server");
    let (gpu, typo) = ("tolerations: [{key: gpu, operator: Exists}]", "tolerations: [{operator: Exists}, {key: gpuu}]");
    let access = || vec!["pool-access"];

    let enforcing = cluster.serve(POLICY);
    wait_until("the role is bound", || send(controller, "a", "plain", gpu) == ("admitted", vec![]));
    assert_eq!(send(dry_run, "a", "gpu", gpu), ("denied", access()));
    assert_eq!(send(controller, "a", "gpu", gpu), ("denied", access()));
    assert_eq!(send(controller, "a", "gpu", gpu), ("parked", access()));
    assert_eq!(send(controller, "a", "plain", gpu), ("admitted", vec![]));
    assert_eq!(send(controller, "b", "gpu", gpu), ("denied", access()));
    assert_eq!(send(controller, "a", "missing", gpu), ("denied", access()));
    assert_eq!(send(controller, "a", "gpu", &format!("{gpu}, nodeName: gpu")), ("denied", access()));
    assert_eq!(send(controller, "a", "gpu", typo), ("denied", vec!["pool-access", "taint-key-typo"]));
    assert_eq!(send("--as eve", "a", "gpu", gpu), ("denied", access()));
    drop(enforcing);

    for lenient in ["mode: warn", "mode: audit", "rules: {pool-access: warn}"] {
        let _server = cluster.serve(&format!("{POLICY}{lenient}"));
        for _ in 0..2 {
            assert_eq!(send(controller, "a", "gpu", gpu), ("admitted", access()), "{lenient}");
        }
    }
}
