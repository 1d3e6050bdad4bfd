//! Each policy under `policies/` makes its point.

use serde_json::{Value, json};
use taintgate::engine::KnownObjects;
use taintgate::model::ClaimName;

use crate::gate::Gate;
use crate::support::objects::*;
use crate::support::{Folder, Outcome, column, project, yaml};

fn text_of(name: &str) -> String {
    std::fs::read_to_string(project(&format!("policies/{name}.yaml"))).unwrap()
}

fn example(name: &str) -> Gate {
    Gate::of(&text_of(name))
}

fn run(command: &str, name: &str, objects: &[Value]) -> Outcome {
    let policy = project(&format!("policies/{name}.yaml"));
    Folder::new().pipe(&list(objects).to_string(), &format!("{command} --policy {policy} -"))
}

/// The pools of the first object, a pod, in a cluster that has the others.
fn pools_of_first(name: &str, objects: &[Value]) -> Value {
    yaml(&run("mutate", name, objects).ok().stdout)["items"][0]["metadata"]["annotations"]["taintgate.dev/pools"].take()
}

#[test]
fn every_example_loads_without_a_warning() {
    for file in taintgate::policy_files::yaml_files(project("policies").as_ref()).unwrap() {
        if std::fs::read_to_string(&file).unwrap().contains("\nkind: Policy\n") {
            assert_eq!(Folder::new().run(&format!("policy validate {}", file.display())).ok().stderr, "");
        }
    }
}

#[test]
fn default_denies_wildcards_and_well_known_typos_only() {
    example("default").create(pod("p", "", WILDCARD)).assert_denied("wildcard-toleration");
    example("default").create(pod("p", "", "tolerations: [{key: nvida.com/gpu}]")).assert_denied("taint-key-typo");
    example("default").create(pod("p", "", "tolerations: [{key: anything}, {key: skus}]")).assert_clean();
}

#[test]
fn gpu_sends_pods_that_request_one() {
    assert_eq!(
        [REQUESTS_GPU, ""].map(|spec| example("gpu").create(pod("p", "", spec)).assert_clean().pools().to_owned()),
        ["gpu", ""]
    );
}

#[test]
fn spot_jobs_are_tolerant_and_not_pinned() {
    let mut job_pod = pod("p", "", "");
    assert_eq!(example("spot-jobs").create(job_pod.clone()).pools(), "");
    job_pod["metadata"]["ownerReferences"] = json!([{"kind": "Job", "controller": true}]);
    let spec = &example("spot-jobs").create(job_pod).assert_clean().object["spec"];
    assert_eq!((column(&spec["tolerations"], "/value"), &spec["affinity"]), (vec!["spot"], &json!(null)));
}

#[test]
fn gpu_sends_pods_that_claim_one() {
    let claim = (("default".to_owned(), ClaimName::Claim("card".to_owned())), vec!["gpu.nvidia.com".to_owned()]);
    let gate =
        Gate::knowing(&text_of("gpu"), KnownObjects { device_classes: [claim].into(), ..KnownObjects::default() });
    let claimant = pod("p", "", "resourceClaims: [{name: c, resourceClaimName: card}]");
    assert_eq!(gate.create(claimant).assert_clean().pools(), "gpu");
}

#[test]
fn tenants_get_their_own_nodes_and_one_of_them_the_large_cards() {
    let input = |tenant: &str, labels, spec| {
        [in_namespace("shop", pod("p", labels, spec)), namespace("shop", &format!("example.com/tenant: {tenant}"))]
    };
    let wants_h100 = "taintgate.dev/pool: h100";
    assert_eq!(
        [input("acme", "", ""), input("acme", "", REQUESTS_GPU), input("research", wants_h100, REQUESTS_GPU)]
            .map(|objects| pools_of_first("tenants", &objects)),
        ["tenant-acme", "gpu", "h100"]
    );
    for label in [wants_h100, "taintgate.dev/pool: tenant-globex"] {
        run("check", "tenants", &input("acme", label, REQUESTS_GPU)).exits(1).says("pool-access").says("#platform");
    }
}

#[test]
fn environments_follow_the_namespaces_label() {
    let input = |environment, labels| {
        [in_namespace("shop", pod("p", labels, "")), namespace("shop", &format!("environment: {environment}"))]
    };
    assert_eq!(pools_of_first("environments", &input("production", "")), "production");
    run("check", "environments", &input("staging", "taintgate.dev/pool: production")).exits(1).says("pool-access");
}

#[test]
fn the_locked_control_plane_admits_only_agents_and_on_call() {
    let gate = example("locked-control-plane");
    for role in ["control-plane", "master"] {
        gate.create(pod("p", "", &format!("tolerations: [{{key: node-role.kubernetes.io/{role}}}]")))
            .assert_denied("pool-access");
    }
    gate.create(in_namespace("monitoring", workload("DaemonSet", "d", "", WILDCARD))).assert_clean();
    gate.admit(sent_by("sam", &["sre"], review(&pod("p", "", &format!("nodeName: cp, {WILDCARD}"))))).assert_clean();
}

#[test]
fn preferred_zones_add_up_and_require_nothing() {
    let affinity =
        example("preferred-zones").create(pod("p", "tier: web", "")).assert_clean().object["spec"]["affinity"].take();
    let prefer = |weight, zone| json!({"weight": weight, "preference": {"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": [zone]}]}});
    assert_eq!(
        affinity,
        json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [prefer(80, "zone-a"), prefer(20, "zone-b")]}})
    );
}

#[test]
fn strict_ci_denies_what_others_warn_of() {
    example("strict-ci").create(pod("p", "", "tolerations: [{key: anything}]")).assert_denied("unknown-taint-key");
    example("strict-ci")
        .create(pod("p", "", "tolerations: [{key: dedicated, value: batch}, {key: maintenance, value: any}]"))
        .assert_clean();
}
