//! Each policy under `policies/` makes its point.

use serde_json::json;

use crate::gate::Gate;
use crate::support::objects::*;
use crate::support::{Folder, column, project, yaml_documents};

fn example(name: &str) -> Gate {
    Gate::of(&std::fs::read_to_string(project(&format!("policies/{name}.yaml"))).unwrap())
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
fn tenants_get_their_own_pool_or_the_shared_one() {
    let create = |namespace, labels| example("tenants").create(in_namespace(namespace, pod("p", labels, "")));
    assert_eq!(
        [create("acme-web", ""), create("acme-web", "taintgate.dev/pool: shared"), create("tools", "")]
            .map(|admitted| admitted.assert_clean().pools().to_owned()),
        ["acme", "shared", "shared"]
    );
    create("acme-web", "taintgate.dev/pool: globex").assert_denied("pool-access");
}

#[test]
fn environments_follow_the_namespaces_label() {
    let options = format!("--policy {} -", project("policies/environments.yaml"));
    let input = |environment, labels| {
        list(&[in_namespace("shop", pod("p", labels, "")), namespace("shop", &format!("environment: {environment}"))])
            .to_string()
    };
    let mutated =
        yaml_documents(&Folder::new().pipe(&input("production", ""), &format!("mutate {options}")).ok().stdout);
    assert_eq!(mutated[0]["items"][0]["metadata"]["annotations"]["taintgate.dev/pools"], "production");
    Folder::new()
        .pipe(&input("staging", "taintgate.dev/pool: production"), &format!("check {options}"))
        .exits(1)
        .says("pool-access");
}

#[test]
fn the_locked_control_plane_admits_only_agents_and_on_call() {
    let gate = example("locked-control-plane");
    gate.create(pod("p", "", "tolerations: [{key: node-role.kubernetes.io/control-plane}]"))
        .assert_denied("pool-access");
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
