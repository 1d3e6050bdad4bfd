//! What a developer with only the `edit` role can find out, and the installed policy as the commands' default.

use serde_json::json;

use crate::control_plane::Cluster;
use crate::support::objects::*;
use crate::support::{BINARY, column, policy_text, wait_until};

const POLICY: &str = "
modes: [{mode: audit, namespaces: [trial]}]
pools:
  - {name: team-$(each), each: {namespaceLabel: team}, taints: ['team=$(each):NoSchedule'], nodeSelector: {team: $(each)},
     workloads: [{namespaceSelector: {matchLabels: {team: $(each)}}, kinds: [Deployment]}], contact: '#platform'}
  - {name: batch, taints: ['batch=a:NoSchedule'], nodeSelector: {batch: a}, description: For long jobs}
  - {name: vault, taints: ['vault=a:NoSchedule'], nodeSelector: {vault: a}, allow: [{namespaces: [bank]}]}";

#[test]
fn a_developer_lists_pools_and_learns_why_pods_do_not_run() {
    let cluster = Cluster::start();
    cluster.add_nodes(&[
        ("plain", "disk=plain"),
        ("red-1", "team=red team=red:NoSchedule"),
        ("blue-1", "team=blue team=blue:NoSchedule"),
        ("batch-1", "batch=a batch=a:NoSchedule"),
        ("odd-1", "odd=a odd=a:NoSchedule"),
    ]);
    for (name, labels) in
        [("shop", "team: red"), ("trial", "team: blue, pod-security.kubernetes.io/enforce: restricted")]
    {
        cluster.create(&namespace(name, labels));
        cluster.kubectl(&format!("create rolebinding dana -n {name} --clusterrole edit --user dana")).ok();
    }
    let create = |object| cluster.create(&in_namespace("shop", object));
    let mut refused = workload("Deployment", "refused", "", "tolerations: [{key: vault, value: a}]");
    refused["spec"]["replicas"] = json!(0);
    create(refused);
    let as_dana = |arguments: &str| cluster.tool(BINARY, &format!("{arguments} --as dana --as-group staff"), "");
    wait_until("the role is aggregated", || as_dana("pools -n shop").stderr.contains("no webhook answered"));

    let server = cluster.serve(POLICY);
    create(workload("Deployment", "web", "", ""));
    create(pod("hungry", "", "containers: [{name: app, image: app, resources: {requests: {cpu: '100'}}}]"));
    create(pod("bare", "", "nodeSelector: {batch: a}"));
    create(pod("odd", "", "nodeSelector: {odd: a}"));
    cluster.kubectl("scale deploy/refused -n shop --replicas 1").ok();
    ["web", "hungry", "bare", "odd"].iter().for_each(|name| _ = cluster.placements(name, 1));
    cluster.wait_for_event("pool-access");

    // In audit mode too, and where Pod Security would refuse the pod that carries the question.
    for (namespace, own, mode) in [("shop", "team-red", "enforce"), ("trial", "team-blue", "audit")] {
        let listed = as_dana(&format!("pools -n {namespace} -o json")).ok();
        assert_eq!(
            (column(&listed.json()["pools"], "/name"), &listed.json()["mode"]),
            (vec![own, "batch"], &json!(mode))
        );
        assert!(!listed.stdout.contains("vault"));
    }
    as_dana("pools -n shop").ok().says("label taintgate.dev/pool: batch").says("For long jobs").says("#platform");
    as_dana("pools -n default").exits(2).says("cannot create resource");

    let explain = |what: &str| {
        let outcome = as_dana(&format!("explain {what} -n shop")).says("With the right to list nodes");
        println!("{}", outcome.stdout);
        outcome
    };
    explain("hungry").exits(1).says("Insufficient cpu").says("Request less cpu (its containers ask for 100)");
    explain("bare").exits(1).says("untolerated taint").says("missing-toleration").says("taintgate.dev/pool: batch");
    explain("odd").exits(1).says("It lacks a toleration");
    explain("deploy/refused").exits(1).says("cannot create its pods").says("A new pod is denied by pool-access");
    explain("deploy/web").ok().says("Injected for team-red: toleration team=red:NoSchedule; required team=red");
    as_dana("explain gone -n shop").exits(2).says("there is no Pod \"gone\"");
    let manifest = workload("Job", "new", "", WILDCARD).to_string();
    cluster.tool(BINARY, "explain -f - -n shop --as dana", &manifest).exits(1).says("would be refused by the webhook");

    println!("{}", as_dana("audit -n shop").exits(1).says("4 not running in full").stdout);
    for flags in ["", "--policy policy.yaml"] {
        let audit = as_dana(&format!("audit -n shop -o json {flags}")).exits(1).json();
        assert_eq!(column(&audit["findings"], "/rule"), ["missing-toleration", "pool-access"]);
        assert_eq!(audit["findings"][1]["path"], "spec.template.spec.tolerations[0]");
    }
    assert_eq!(cluster.pods().len(), 4);

    // An administrator's commands find the policy through the registration, in whichever namespace it names.
    cluster.tool(BINARY, "explain bare -n shop", "").says("warning: no --policy was given").says("has no ConfigMap");
    cluster.add_namespace("gate");
    let port = server.port;
    let flags = format!("--policy policy.yaml --namespace gate --name second --url https://127.0.0.1:{port}");
    let registration = cluster.tool(BINARY, &format!("policy registration {flags}"), "").ok().stdout;
    let data = json!({"policy.yaml": policy_text(POLICY), "mode": "warn"});
    for namespace in ["gate", "shop"] {
        cluster.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "second", "namespace": namespace}, "data": data}));
    }
    cluster.kubectl("delete validatingwebhookconfiguration taintgate").ok();
    cluster.tool("kubectl", "apply --server-side -f -", &registration).ok();
    for command in ["explain bare -n shop", "audit", "simulate drain --pool batch"] {
        let outcome =
            cluster.tool(BINARY, command, "").says("installed policy from the ConfigMap gate/second, in warn mode");
        assert_ne!(outcome.code, 2, "{outcome:?}");
    }
    cluster.folder.write("next.yaml", policy_text(&POLICY.replace("kinds: [Deployment]", "kinds: [Job]")));
    cluster.tool(BINARY, "policy diff policy.yaml next.yaml --cluster", "").exits(1).says("from team-red to no pool");
}
