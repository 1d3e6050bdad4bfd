//! Pools by device class, and the tolerations of claims.

use serde_json::Value;
use taintgate::engine::Missing;
use taintgate::model::ClaimName;

use crate::gate::{Gate, Transcript, known};
use crate::support::objects::*;
use crate::support::yaml;

#[test]
fn a_pod_is_placed_by_its_claims_and_never_admitted_without_them() {
    let mut cluster = known(&[]);
    for (name, class) in
        [(ClaimName::Template("gpu".into()), "gpu.example.com"), (ClaimName::Claim("gpu".into()), "nic.example.com")]
    {
        cluster.device_classes.insert(("default".to_owned(), name), vec![class.to_owned()]);
    }
    for namespace in ["default", "closed"] {
        cluster
            .absent
            .insert(Missing::Claim { namespace: namespace.to_owned(), name: ClaimName::Claim("late".into()) });
    }
    let gate = Gate::knowing(
        &crate::support::policy_text(
            "pools: [{name: gpu, taints: ['gpu:NoSchedule'], nodeSelector: {gpu: a}, workloads: [{deviceClasses: [gpu.example.com]}], allow: [{namespaces: [default]}]}]",
        ),
        cluster,
    );
    let claiming = |field: &str| format!("resourceClaims: [{{name: a, {field}}}]");
    let late = claiming("resourceClaimName: late");
    let mut said = Transcript::default();
    for (expected, title, object) in [
        ("gpu", "by template", pod("p", "", &claiming("resourceClaimTemplateName: gpu"))),
        ("clean", "by a claim of that name and another class", pod("p", "", &claiming("resourceClaimName: gpu"))),
        ("deny missing-claim", "a pod before its claim", pod("p", "", &late)),
        ("warn missing-claim", "a workload before its claim", workload("Deployment", "d", "", &late)),
        ("clean", "where the claim could change nothing", in_namespace("closed", pod("p", "", &late))),
    ] {
        said.expect(expected, title, gate.create(object));
    }
    said.finish("device_classes");
}

fn claim(version: &str, kind: &str, request: &str) -> Value {
    let mut spec = format!("{{devices: {{requests: [{{name: a, {request}}}]}}}}");
    if kind.ends_with("Template") {
        spec = format!("{{spec: {spec}}}");
    }
    yaml(&format!("{{apiVersion: resource.k8s.io/{version}, kind: {kind}, metadata: {{name: c}}, spec: {spec}}}"))
}

#[test]
fn device_tolerations_are_judged_like_a_pods_against_the_devices_taints() {
    let gate = Gate::new(
        "knownDeviceTaints: ['example.com/unhealthy=ecc']\nknownTaints: [dedicated]
exemptions: [{reason: diagnostics, namespaces: [lab], rules: [wildcard-device-toleration]}]
modes: [{mode: warn, namespaces: [trial]}]",
    );
    let exactly = |toleration: &str| {
        claim("v1", "ResourceClaim", &format!("exactly: {{deviceClassName: g, tolerations: [{toleration}]}}"))
    };
    let either =
        format!("firstAvailable: [{{name: one, deviceClassName: g}}, {{name: other, deviceClassName: h, {WILDCARD}}}]");
    let (keyless, denied) = (exactly("{operator: Exists}"), "deny wildcard-device-toleration");
    let mut said = Transcript::default();
    for (expected, title, object) in [
        (denied, "keyless", keyless.clone()),
        (denied, "in a template's alternative", claim("v1", "ResourceClaimTemplate", &either)),
        (denied, "in the first beta", claim("v1beta1", "ResourceClaim", &format!("deviceClassName: g, {WILDCARD}"))),
        ("clean", "exempt", in_namespace("lab", keyless.clone())),
        ("warn wildcard-device-toleration", "in warn", in_namespace("trial", keyless)),
        ("clean", "known", exactly("{key: example.com/unhealthy, value: ecc}")),
        ("deny taint-key-typo", "misspelt", exactly("{key: example.com/unhelthy, operator: Exists}")),
        ("warn taint-value-mismatch", "another value", exactly("{key: example.com/unhealthy, value: ec}")),
        ("warn unknown-taint-key", "a node's taint", exactly("{key: dedicated, operator: Exists}")),
    ] {
        said.expect(expected, title, gate.create(object));
    }
    said.finish("device_tolerations");
}
