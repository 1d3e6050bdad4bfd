//! Pods that get their GPU through a resource claim, and the tolerations of claims.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::{Value, json};

use crate::control_plane::Cluster;
use crate::release::Release;
use crate::support::objects::*;
use crate::support::{Folder, Outcome, eventually, wait_until, yaml};

const BY_RESOURCE: &str = r#"
knownDeviceTaints: ["example.com/overheated"]
exemptions: [{reason: tests faulty cards, namespaces: [repair], rules: [wildcard-device-toleration]}]
modes: [{mode: audit, namespaces: [legacy]}]
pools:
  - name: gpu
    taints: ["gpu=true:NoSchedule"]
    nodeSelector: {gpu: "true"}
    allow: [{namespaces: [ml]}]
    workloads:
      - resources: [nvidia.com/gpu]
"#;
const BY_CLAIM: &str = "      - deviceClasses: [gpu.nvidia.com]";

const ONE_GPU: &str = "exactly: {deviceClassName: gpu.nvidia.com}";
const ACCOUNT: &str = "system:serviceaccount:taintgate:taintgate";

/// `request` is the inside of a flow map.
fn claim(kind: &str, version: &str, namespace: &str, name: &str, request: &str) -> Value {
    let spec = yaml(&format!("{{devices: {{requests: [{{name: card, {request}}}]}}}}"));
    let spec = if kind == "ResourceClaimTemplate" { json!({"spec": spec}) } else { spec };
    json!({"apiVersion": format!("resource.k8s.io/{version}"), "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec})
}

fn claimant(namespace: &str, name: &str, source: &str) -> Value {
    in_namespace(namespace, workload("Deployment", name, "", &format!("resourceClaims: [{{name: c, {source}}}]")))
}

#[test]
fn follows_claims_where_the_cluster_has_them_and_says_so_where_it_has_none() {
    let version = Outcome::of(Command::new("kube-apiserver").arg("--version"), "").ok().stdout;
    match version.split('.').nth(1).unwrap().parse().unwrap() {
        0..32 => without_claims(),
        32 | 33 => with_beta_claims(),
        _ => with_claims(),
    }
}

/// Only `v1beta1` is served, in which a request has no `exactly`.
fn with_beta_claims() {
    let cluster = Cluster::api_only(
        "--feature-gates DynamicResourceAllocation=true --runtime-config resource.k8s.io/v1beta1=true",
    );
    assert_ne!(cluster.api("GET", "/apis/resource.k8s.io/v1", &Value::Null).status, 200);
    cluster.add_namespace("ml");
    let server = cluster.serve(&format!("{BY_RESOURCE}{BY_CLAIM}"));
    for (kind, field) in
        [("ResourceClaim", "resourceClaimName"), ("ResourceClaimTemplate", "resourceClaimTemplateName")]
    {
        cluster.create(&claim(kind, "v1beta1", "ml", "gpu", "deviceClassName: gpu.nvidia.com"));
        let pod = pod(&kind.to_lowercase(), "", &format!("resourceClaims: [{{name: c, {field}: gpu}}]"));
        assert_eq!(cluster.create(&in_namespace("ml", pod))["metadata"]["annotations"]["taintgate.dev/pools"], "gpu");
    }
    assert!(!server.log().contains("watch failed"));
}

fn without_claims() {
    let cluster = Cluster::start();
    cluster.add_nodes(&[("gpu", "gpu=true gpu=true:NoSchedule"), ("plain", "")]);
    cluster.add_namespace("ml");
    let server = cluster.serve(&format!("{BY_RESOURCE}{BY_CLAIM}"));
    let message = "this cluster does not serve resource.k8s.io";
    wait_until("the log says so", || server.log().contains(message));
    cluster.folder.run("audit --policy policy.yaml").ok().says(message);
    cluster.create(&in_namespace("ml", workload("Deployment", "by-resource", "", REQUESTS_GPU)));
    // The API server drops the field before any webhook sees it.
    cluster.create(&claimant("ml", "by-claim", "resourceClaimTemplateName: gpu"));
    assert_eq!([cluster.nodes_of("by-resource", 1), cluster.nodes_of("by-claim", 1)], [["gpu"], ["plain"]]);
    assert!(!server.log().contains("watch failed"));
}

/// The API server's record of what is asked about claims.
struct AuditLog(Folder);

impl AuditLog {
    fn new() -> Self {
        let rule = json!({"level": "Metadata", "users": [ACCOUNT], "resources": [{"group": "resource.k8s.io"}]});
        let folder = Folder::new();
        folder.write(
            "audit.json",
            json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]}).to_string(),
        );
        Self(folder)
    }

    fn flags(&self) -> String {
        format!("--audit-policy-file {0}/audit.json --audit-log-path {0}/audit.log", self.0.root().display())
    }

    fn count(&self, verb: &str, stage: &str) -> usize {
        let marks = [format!(r#""verb":"{verb}""#), format!(r#""stage":"{stage}""#)];
        self.0.read("audit.log").lines().filter(|event| marks.iter().all(|mark| event.contains(mark))).count()
    }

    fn has_open_watches(&self, count: usize) -> bool {
        self.count("watch", "RequestReceived") == self.count("watch", "ResponseComplete") + count
    }
}

fn with_claims() {
    let audit_log = AuditLog::new();
    let flags = "--feature-gates DRADeviceTaints=true --runtime-config resource.k8s.io/v1beta1=true,resource.k8s.io/v1beta2=true";
    let (release, _) = Release::install(Cluster::start_with(&format!("{flags} {}", audit_log.flags())), "");
    let cluster = &release.cluster;
    let set_policy = |body: &str| {
        release.write_policy(body);
        release.helm("upgrade taintgate chart --reuse-values --set-file policy=policy.yaml").ok();
    };
    cluster.add_nodes(&[("gpu", "gpu=true gpu=true:NoSchedule"), ("plain", "")]);
    ["ml", "shop", "repair", "legacy"].iter().for_each(|name| cluster.add_namespace(name));
    let cards: Vec<_> = (0..8).map(|number| json!({"name": format!("card-{number}")})).collect();
    let pool = json!({"name": "gpu", "generation": 1, "resourceSliceCount": 1});
    let devices = [
        ("DeviceClass", "gpu.nvidia.com", json!({})),
        ("DeviceClass", "tpu.example.com", json!({"selectors": [{"cel": {"expression": "false"}}]})),
        (
            "ResourceSlice",
            "gpu",
            json!({"driver": "gpu.nvidia.com", "nodeName": "gpu", "pool": pool, "devices": cards}),
        ),
    ];
    let devices = devices.map(
        |(kind, name, spec)| json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}),
    );
    cluster.apply(&list(&devices)).ok();
    for namespace in ["ml", "shop"] {
        cluster.create(&claim("ResourceClaimTemplate", "v1", namespace, "gpu", ONE_GPU));
    }

    let later_webhook = register_a_later_webhook(cluster);
    set_policy(BY_RESOURCE);
    let replica = release.start_replica("a");
    release.wait_until_enforcing();
    let is_injected = || {
        let pod = pod("p", "", "resourceClaims: [{name: c, resourceClaimTemplateName: gpu}]");
        cluster.api("POST", "/api/v1/namespaces/ml/pods?dryRun=All", &pod).body.contains("taintgate.dev/pools")
    };
    assert!(!is_injected());
    assert_eq!(["get", "list", "watch"].map(|verb| audit_log.count(verb, "RequestReceived")), [0; 3]);

    set_policy(&format!("{BY_RESOURCE}{BY_CLAIM}"));
    wait_until("claims count", is_injected);
    // Straight away, while the policy that knows no claims still has a say.
    a_claim_made_during_admission_lets_no_unplaced_pod_in(cluster, &later_webhook);
    wait_until("both kinds are watched", || audit_log.has_open_watches(2));
    claimants_run_only_where_allowed(cluster);
    a_pod_waits_for_its_claim(cluster);
    device_tolerations_are_checked_in_every_version(cluster);
    assert!(!replica.log().contains("forbidden"), "the chart's RBAC must be enough");

    set_policy(BY_RESOURCE);
    wait_until("the watches end", || !is_injected() && audit_log.has_open_watches(0));
}

/// The API server connects to it between taintgate's two calls about a pod with the label `held`.
fn register_a_later_webhook(cluster: &Cluster) -> TcpListener {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let configuration = format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {{name: zz}},
          webhooks: [{{name: later.example.com, clientConfig: {{url: 'https://{}'}}, failurePolicy: Ignore,
            sideEffects: None, admissionReviewVersions: [v1], objectSelector: {{matchLabels: {{held: a}}}},
            rules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}}]}}]}}",
        listener.local_addr().unwrap()
    );
    cluster.apply(&yaml(&configuration)).ok();
    listener
}

fn a_claim_made_during_admission_lets_no_unplaced_pod_in(cluster: &Cluster, later_webhook: &TcpListener) {
    let pod = pod("held", "held: a", "resourceClaims: [{name: c, resourceClaimTemplateName: midway}]");
    let reply = std::thread::scope(|scope| {
        scope.spawn(|| {
            let _call = later_webhook.accept();
            cluster.create(&claim("ResourceClaimTemplate", "v1", "ml", "midway", ONE_GPU));
        });
        let reply = cluster.api("POST", "/api/v1/namespaces/ml/pods?dryRun=All", &pod);
        // Ends the wait, if the pod was refused before it got that far.
        TcpStream::connect(later_webhook.local_addr().unwrap()).unwrap();
        reply
    });
    assert!(reply.status == 403 && reply.body.contains("missing-claim: "), "{reply:?}");
}

fn claimants_run_only_where_allowed(cluster: &Cluster) {
    let either =
        "firstAvailable: [{name: a, deviceClassName: tpu.example.com}, {name: b, deviceClassName: gpu.nvidia.com}]";
    cluster.create(&claim("ResourceClaimTemplate", "v1", "ml", "either", either));
    cluster.create(&claim("ResourceClaim", "v1beta1", "ml", "mine", "deviceClassName: gpu.nvidia.com"));
    for (name, source) in [
        ("allowed-template", "resourceClaimTemplateName: gpu"),
        ("allowed-either", "resourceClaimTemplateName: either"),
        ("allowed-named", "resourceClaimName: mine"),
    ] {
        cluster.create(&claimant("ml", name, source));
    }
    wait_until("they run on the GPU node", || cluster.nodes_of("allowed-", 3) == ["gpu"; 3]);

    cluster.apply(&claimant("shop", "outsider", "resourceClaimTemplateName: gpu")).ok().says("Warning: pool-skipped");
    wait_until("the scheduler finds it no device", || {
        let has_no_device = |pod: &Value| pod["status"].to_string().contains("cannot allocate all claims");
        cluster.pods().iter().any(|pod| pod["metadata"]["namespace"] == "shop" && has_no_device(pod))
    });
    assert_eq!(cluster.nodes_of("outsider", 1), [""]);
    let tolerant =
        "resourceClaims: [{name: c, resourceClaimTemplateName: gpu}], tolerations: [{key: gpu, operator: Exists}]";
    cluster.apply(&in_namespace("shop", pod("p", "", tolerant))).exits(1).says("pool-access");
}

fn a_pod_waits_for_its_claim(cluster: &Cluster) {
    cluster
        .apply(&in_namespace("ml", pod("p", "", "resourceClaims: [{name: c, resourceClaimName: late}]")))
        .exits(1)
        .says(r#"missing-claim: spec.resourceClaims names the ResourceClaim "late", which does not exist"#);
    cluster.apply(&claimant("ml", "early", "resourceClaimTemplateName: late")).ok().says("Warning: missing-claim");
    cluster.wait_for_event("missing-claim");
    cluster.create(&claim("ResourceClaimTemplate", "v1", "ml", "late", ONE_GPU));
    let is_early = |pod: &Value| pod["metadata"]["labels"]["app"] == "early";
    let stored = eventually("its controller has tried again", || cluster.pods().into_iter().find(is_early));
    assert_eq!(stored["metadata"]["annotations"]["taintgate.dev/pools"], "gpu", "{stored}");
    wait_until("the scheduler has placed it", || cluster.nodes_of("early", 1) == ["gpu"]);

    // A pod whose template is gone can still be relabelled.
    cluster.kubectl("delete resourceclaimtemplate late -n ml").ok();
    assert_eq!(cluster.kubectl("label pods -n ml -l app=early checked=yes").ok().stderr, "");
}

fn device_tolerations_are_checked_in_every_version(cluster: &Cluster) {
    let request = |toleration: &str| format!("deviceClassName: gpu.nvidia.com, tolerations: [{toleration}]");
    let keyless = request("{operator: Exists}");
    let exactly = format!("exactly: {{{keyless}}}");
    for (kind, version, request, path) in [
        ("ResourceClaim", "v1", &exactly, "spec.devices.requests[0].exactly"),
        ("ResourceClaim", "v1beta1", &keyless, "spec.devices.requests[0]"),
        ("ResourceClaimTemplate", "v1beta2", &exactly, "spec.spec.devices.requests[0].exactly"),
        (
            "ResourceClaimTemplate",
            "v1",
            &format!("firstAvailable: [{{name: a, {keyless}}}]"),
            "spec.spec.devices.requests[0].firstAvailable[0]",
        ),
    ] {
        let refusal = format!("wildcard-device-toleration: {path}.tolerations[0] has no key");
        cluster.apply(&claim(kind, version, "ml", "any", request)).exits(1).says(&refusal);
    }
    let apply = |namespace, request: &str| cluster.apply(&claim("ResourceClaim", "v1", namespace, "hot", request));
    assert_eq!(apply("repair", &exactly).ok().stderr, "");
    apply("legacy", &exactly).ok().says("would deny: wildcard-device-toleration");
    let tolerating = |key| format!("exactly: {{{}}}", request(&format!("{{key: {key}, operator: Exists}}")));
    apply("ml", &tolerating("example.com/overheatde")).exits(1).says(r#"Did you mean "example.com/overheated"?"#);
    assert_eq!(apply("ml", &tolerating("example.com/overheated")).ok().stderr, "");
}
