//! The guard in the life of an installation: outages, changes under load, and its limits.

use std::sync::atomic::AtomicBool;

use serde_json::{Value, json};

use crate::control_plane::Cluster;
use crate::load::{StopOnDrop, create_pods_until};
use crate::release::{BLUE, Release};
use crate::support::http::Reply;
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::{BINARY, column, policy_text, project, wait_until, yaml};

const TENANTS: &str = "nodeAgentNamespaces: [agents]
pools:
  - {name: 'tenant-$(each)', each: {namespaceLabel: tenant}, taints: ['tenant=$(each):NoSchedule'], nodeSelector: {tenant: '$(each)'}}";
const LABEL: &str = "taintgate.dev/review";

/// A line for each. kubectl is not asked, since Kubernetes 1.30 leaves `items` out of an empty list of these.
fn guard_objects(cluster: &Cluster) -> String {
    let names = |plural: &str| {
        let list = cluster.api("GET", &format!("/apis/admissionregistration.k8s.io/v1/{plural}"), &Value::Null).json();
        column(&list["items"], "/metadata/name").iter().map(|name| format!("{plural}/{name}\n")).collect::<String>()
    };
    names("validatingadmissionpolicies") + &names("validatingadmissionpolicybindings")
}

fn dry_run(cluster: &Cluster, namespace: &str, pod: &Value) -> Reply {
    cluster.api("POST", &format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), pod)
}

#[test]
fn with_every_replica_dead_rightful_pods_start_and_reserved_pools_stay_closed() {
    let (cluster, minor) = Cluster::with_mutating_policies(Cluster::start_with);
    let (release, _) = Release::install(cluster, "--set guard.inject=true");
    let cluster = &release.cluster;
    for (name, labels) in [("red", "tenant: red"), ("agents", "")] {
        cluster.create(&namespace(name, labels));
    }
    cluster.add_nodes(&[("plain", ""), ("red", "tenant=red tenant=red:NoSchedule")]);
    cluster.kubectl("create rolebinding dana --clusterrole edit --user dana").ok();
    release.write_policy(TENANTS);
    release.helm("upgrade taintgate chart --reuse-values --set-file policy=policy.yaml").ok();
    let replica = release.start_replica("a");
    release.wait_for_guard(&replica, "current");
    cluster.create(&workload("Deployment", "web", "", ""));
    cluster.create(&in_namespace("agents", workload("DaemonSet", "agent", "", WILDCARD)));
    assert_eq!(cluster.nodes_of("agent", 2), ["plain", "red"]);
    assert!(
        !replica.log().contains("\"ERROR\"") && !replica.log().contains("forbidden"),
        "the chart's RBAC must be enough"
    );
    drop(replica);

    cluster.kubectl("scale deployment web --replicas 3").ok();
    assert_eq!(cluster.nodes_of("web", 3), ["plain"; 3]);
    cluster.add_nodes(&[("new", "tenant=new tenant=new:NoSchedule")]);
    assert_eq!(cluster.nodes_of("agent", 3), ["new", "plain", "red"]);
    let as_dana = |pod: &Value| cluster.apply_with("--as dana", pod);
    wait_until("the edit role is filled in", || as_dana(&pod("own", "", "")).code == 0);
    for (labels, spec, reason) in [
        ("", WILDCARD, "wildcard-toleration"),
        ("", "tolerations: [{key: tenant, value: red}]", "pool-access"),
        ("", "tolerations: [{key: tenant, value: unborn}]", "pool-access"),
        ("", "tolerations: [{key: tenant, operator: Exists}]", "-"),
        ("taintgate.dev/pool: tenant-red", "", "pool-access"),
        ("", "nodeName: red", "taintgate is not answering"),
    ] {
        let mut intruder = pod("intruder", labels, spec);
        as_dana(&intruder).exits(1).says("ValidatingAdmissionPolicy 'taintgate'").says(reason);
        intruder["metadata"]["labels"][LABEL] = json!("needed");
        as_dana(&intruder).exits(1).says("failed calling webhook");
    }
    as_dana(&pod("own", "", "tolerations: [{key: tenant, value: red}]")).exits(1);

    let tenants_pod = in_namespace("red", pod("mine", "", ""));
    if minor >= 34 {
        cluster.create(&tenants_pod);
        assert_eq!(cluster.nodes_of("mine", 1), ["red"]);
    } else {
        cluster.apply(&tenants_pod).exits(1).says("missing-placement");
    }

    let by_hand = "nodeSelector: {tenant: red}, tolerations: [{key: tenant, value: red, effect: NoSchedule}]";
    let stored = cluster.create(&in_namespace("red", pod("placed", "", by_hand)));
    assert!(stored["spec"]["affinity"].is_null(), "{stored}");

    let explain = || cluster.tool(BINARY, "explain deploy/web", "").says("using the installed policy");
    explain().says("none of its replicas is available");
    cluster.kubectl("delete validatingwebhookconfiguration,mutatingwebhookconfiguration taintgate").ok();
    explain().says("its webhooks are not registered");
    wait_until("the emergency switch works", || cluster.probe().status == 201);
    wait_until("the guard is collected", || guard_objects(cluster).is_empty());
}

/// Pods that every policy of these tests admits, then one that they all deny. The third draws a warning.
fn stream() -> [(&'static str, Value); 5] {
    [
        ("default", pod("plain", "", "")),
        ("default", pod("pooled", "taintgate.dev/pool: a", "")),
        ("default", pod("doubtful", "", "tolerations: [{key: elsewhere, operator: Exists}]")),
        ("trial", pod("watched", "", WILDCARD)),
        ("default", pod("wrong", "", WILDCARD)),
    ]
}

/// Runs the steps under a stream of `pods`, none of which may fail, but for those named `wrong`, which all must.
#[track_caller]
fn under_load<T>(cluster: &Cluster, pods: &[(&str, Value)], steps: impl FnOnce() -> T) -> (Vec<(usize, Reply)>, T) {
    let stop = AtomicBool::new(false);
    let (replies, result) = std::thread::scope(|scope| {
        let load = scope.spawn(|| create_pods_until(&stop, cluster, pods));
        let stopping = StopOnDrop(&stop);
        let result = steps();
        drop(stopping);
        (load.join().unwrap(), result)
    });
    let is_wrong = |position: usize| pods[position].1["metadata"]["name"] == "wrong";
    let faults: Vec<_> =
        replies.iter().filter(|(position, reply)| (reply.status == 201) == is_wrong(*position)).collect();
    assert!(
        replies.len() > 20 && faults.is_empty(),
        "{} of {} went wrong: {:?}",
        faults.len(),
        replies.len(),
        faults.first()
    );
    (replies, result)
}

fn route(release: &Release) -> Value {
    release.configuration("mutating")["webhooks"][0]["clientConfig"]["service"]["path"].take()
}

#[test]
fn no_rightful_pod_fails_and_no_wrong_one_passes_while_things_change() {
    let (cluster, _) = Cluster::with_mutating_policies(Cluster::api_only);
    let (release, _) = Release::install(cluster, "--set guard.inject=true");
    let (cluster, pods) = (&release.cluster, stream());
    cluster.add_namespace("trial");
    let set_policy = |pools: &str| {
        release.write_policy(&format!("{pools}\nmodes: [{{mode: audit, namespaces: [trial]}}]"));
        release.helm("upgrade taintgate chart --reuse-values --set-file policy=policy.yaml").ok();
    };
    set_policy(BLUE);
    let replicas = std::thread::scope(|scope| {
        ["a", "b"].map(|replica| scope.spawn(|| release.start_replica(replica))).map(|started| started.join().unwrap())
    });
    let settle = |state| replicas.iter().for_each(|replica| release.wait_for_guard(replica, state));
    release.wait_until_enforcing();

    let (replies, ()) = under_load(cluster, &pods, || {
        settle("current");
        let before = route(&release);
        set_policy(&BLUE.replace("blue", "red"));
        wait_until("the new guard is named", || {
            ![before.as_str(), None].contains(&route(&release).as_str().filter(|path| !path.ends_with("changing")))
        });
        settle("current");
    });
    for (position, reply) in &replies {
        let is_as_the_engine_says = match position {
            1 => reply.body.contains("nodeAffinity"),
            2 => reply.headers.contains("unknown-taint-key"),
            3 => reply.headers.contains("would deny") && !reply.body.contains(LABEL),
            4 => reply.body.contains("denied the request: wildcard-toleration"),
            _ => true,
        };
        assert!(is_as_the_engine_says, "{reply:?}");
    }
    assert!(!dry_run(cluster, "default", &pods[0].1).body.contains(LABEL));
    let audited = "taintgate_findings_total{rule=\"wildcard-toleration\"";
    let count_audited = || replicas.iter().map(|replica| replica.metric(audited)).sum::<f64>();
    let before = count_audited();
    dry_run(cluster, "trial", &pods[3].1);
    assert!(count_audited() > before);

    // While the mutator is empty nothing can label a pod that the guard cannot tell, so that one is left out.
    under_load(cluster, &[0, 1, 3, 4].map(|position| pods[position].clone()), || {
        for kinds in [&["mutating", "validating"][..], &["validating"]] {
            for kind in kinds {
                let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/taintgate");
                assert_eq!(cluster.api("PATCH", &path, &json!({"webhooks": null, "metadata": {"annotations": {"taintgate.dev/registration": null}}})).status, 200);
            }
            wait_until("both are refilled", || {
                ["mutating", "validating"].iter().all(|kind| {
                    let stamp =
                        release.configuration(kind)["metadata"]["annotations"]["taintgate.dev/registration"].take();
                    stamp.as_str().is_some_and(|stamp| stamp.starts_with("guarded"))
                })
            });
        }
        cluster.kubectl("delete validatingadmissionpolicybinding taintgate").ok();
        wait_until("the guard is written again", || guard_objects(cluster).lines().count() == 4);
        settle("current");
    });

    under_load(cluster, &pods[..4], || {
        release.helm("upgrade taintgate chart --reuse-values --set mode=audit").ok();
        wait_until("the guard is gone", || guard_objects(cluster).is_empty());
        let audited = cluster.probe();
        assert!(audited.headers.contains("would deny") && !audited.body.contains(LABEL), "{audited:?}");
        release.helm("upgrade taintgate chart --reuse-values --set mode=").ok();
        settle("current");
    });
    assert!(cluster.probe().body.contains("denied the request: wildcard-toleration"));
}

fn many_pools(count: usize) -> String {
    let pool = |number| {
        format!(
            "  - {{name: team-{number}, taints: ['pool.example.com/team-{number}=true:NoSchedule'], nodeSelector: {{pool.example.com/name: team-{number}}}, \
             workloads: [{{namespaces: ['team-{number}-*']}}], allow: [{{namespaces: ['team-{number}-*']}}, {{groups: [sre]}}]}}\n"
        )
    };
    format!(
        "exemptions: [{{reason: tests, namespaces: [default], rules: [wildcard-toleration]}}]\npools:\n{}",
        (0..count).map(pool).collect::<String>()
    )
}

#[test]
fn a_thousand_pools_fit_and_what_cannot_be_installed_fails_closed() {
    let (cluster, minor) = Cluster::with_mutating_policies(Cluster::api_only);
    let (release, _) = Release::install(cluster, "--set guard.inject=true");
    let cluster = &release.cluster;
    cluster.add_namespace("team-777-web");
    release.write_policy(&many_pools(1000));
    release.helm("upgrade taintgate chart --reuse-values --set-file policy=policy.yaml").ok();
    let replica = release.start_replica("a");
    release.wait_for_guard(&replica, "current");
    let mut placed = pod("p", "", "");
    placed["spec"] = dry_run(cluster, "team-777-web", &placed).json()["spec"].take();
    drop(replica);

    assert_eq!(dry_run(cluster, "team-777-web", &placed).status, 201);
    assert!(dry_run(cluster, "default", &placed).body.contains("pool-access"));
    assert!(cluster.probe().body.contains("pool-access"), "a wildcard is tried against every pool");
    if minor >= 34 {
        assert_eq!(dry_run(cluster, "team-777-web", &pod("p", "", "")).json()["spec"], placed["spec"]);
    }
    let mut crowded = pod("p", "", "");
    crowded["spec"]["tolerations"] =
        (0..100).map(|number| json!({"key": format!("pool.example.com/team-{number}"), "value": "true"})).collect();
    assert!(dry_run(cluster, "default", &crowded).body.contains("pool-access"));

    let fails_closed = |replica: Server, state: &str, reason: &str| {
        release.wait_for_guard(&replica, state);
        wait_until("both webhooks see every pod", || {
            ["mutating", "validating"].iter().all(|kind| {
                let webhook = release.configuration(kind)["webhooks"][0].take();
                webhook["name"] == "pods.taintgate.dev" && webhook["failurePolicy"] == "Fail"
            })
        });
        assert!(replica.log().contains(reason), "{}", replica.log());
        drop(replica);
        assert!(dry_run(cluster, "default", &pod("p", "", "")).body.contains("failed calling webhook"));
    };
    let values = "each: {values: [VALUES]}"
        .replace("VALUES", &(0..9000).map(|number| format!("v{number}")).collect::<Vec<_>>().join(","));
    release.write_policy(&format!("pools: [{{name: 'a-$(each)', {values}, taints: ['pool.example.com/a=$(each):NoSchedule'], nodeSelector: {{pool.example.com/a: '$(each)'}}}}]"));
    release.helm("upgrade taintgate chart --reuse-values --set-file policy=policy.yaml").ok();
    cluster.folder.run("policy compile -p policy.yaml").exits(2).says("does not fit");
    fails_closed(release.start_replica("b"), "too_large", "does not fit");

    release.write_policy(BLUE);
    release.helm("upgrade taintgate chart --reuse-values --set-file policy=policy.yaml").ok();
    let mut role = cluster.get("clusterrole taintgate");
    role["rules"].as_array_mut().unwrap().last_mut().unwrap()["verbs"] = json!(["list", "watch"]);
    cluster.tool("kubectl", "replace -f -", &role.to_string()).ok();
    fails_closed(release.start_replica("c"), "refused", "not permitted to write");
}

#[test]
fn with_no_server_a_later_update_opens_no_pool_and_an_exemption_ends_on_time() {
    let (cluster, minor) = Cluster::with_mutating_policies(Cluster::api_only);
    let vault = "pools: [{name: vault, taints: ['vault:NoSchedule'], nodeSelector: {vault: 'yes'}, allow: []}]";
    let install = |expires: std::time::SystemTime| {
        let expires = humantime::format_rfc3339_seconds(expires);
        let exemption = format!(
            "exemptions: [{{reason: a loan, namespaces: [default], rules: [pool-access], expires: '{expires}'}}]"
        );
        cluster.folder.write("p.yaml", policy_text(&format!("{vault}\n{exemption}")));
        let compiled = cluster.folder.run(&format!("policy compile -p p.yaml --kubernetes-version 1.{minor}")).ok();
        cluster.tool("kubectl", "apply --server-side -f -", &compiled.says("taint-key-typo").stdout).ok();
    };
    let borrower = |name, rest| pod(name, "", &format!("tolerations: [{{key: vault, operator: Exists}}], {rest}"));
    let now = std::time::SystemTime::now;
    install(now() + std::time::Duration::from_secs(3600));
    wait_until("it is loaded", || cluster.probe().status == 403);
    cluster.create(&borrower("gated", "schedulingGates: [{name: example.com/wait}]"));
    let mut stored = cluster.create(&pod("plain", "", ""));

    install(now() + std::time::Duration::from_secs(3));
    wait_until("the exemption ends", || {
        dry_run(&cluster, "default", &borrower("late", "")).body.contains("pool-access")
    });
    // The pod's own timestamp is from before the end, and must not count.
    stored["spec"]["tolerations"].as_array_mut().unwrap().push(yaml("{key: vault, operator: Exists}"));
    assert!(cluster.api("PUT", "/api/v1/namespaces/default/pods/plain", &stored).body.contains("pool-access"));
    cluster.kubectl("label pod gated role=primary").ok();
    let ungate = json!({"spec": {"schedulingGates": null}});
    assert!(cluster.api("PATCH", "/api/v1/namespaces/default/pods/gated", &ungate).body.contains("pool-access"));
}

#[test]
#[ignore = "tests/cluster/upgrade runs it, with a build of 0.1.0"]
fn an_upgrade_from_the_first_release_fails_no_pod() {
    let [binary, chart] = ["RELEASED_BINARY", "RELEASED_CHART"].map(|name| std::env::var(name).unwrap());
    let (release, _) = Release::install_from(&chart, Cluster::api_only(""), "--set-file policy=policy.yaml");
    let (cluster, pods) = (&release.cluster, stream());
    let [first, second] = ["a", "b"].map(|replica| release.start_replica_of(&binary, replica));
    release.wait_until_enforcing();
    release.copy_chart(&project("manifests/chart"), "new");
    let stored = || (release.secret("tls.key"), release.secret("ca.crt"), release.injected_colour());
    let before = stored();
    assert!(before.0.is_string() && before.1.is_string() && before.2 == "blue");
    let pods = [0, 1, 2, 4].map(|position| pods[position].clone());
    under_load(cluster, &pods, || {
        release.helm("upgrade taintgate new --reuse-values").ok();
        let third = release.start_replica("c");
        release.stop_replica(first);
        std::thread::sleep(std::time::Duration::from_secs(15));
        assert_eq!(guard_objects(cluster), "", "the old replica labels nothing, so the guard must wait for it");
        let fourth = release.start_replica("d");
        release.stop_replica(second);
        release.wait_for_guard(&third, "current");
        release.wait_for_guard(&fourth, "current");
        assert!(stored() == before, "the Secret and the policy are kept");

        release.helm("rollback taintgate 1").ok();
        (third, fourth)
    });
    assert_eq!(dry_run(cluster, "default", &pods[0].1).status, 201, "with no replica");
    let _old = release.start_replica_of(&binary, "e");
    wait_until("the guard stands down", || {
        dry_run(cluster, "default", &pods[2].1).status == 201 && cluster.probe().body.contains("denied the request")
    });
}
