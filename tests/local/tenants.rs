//! Families, confinement, priority, shared taints, modes and exemptions.

use serde_json::Value;

use crate::gate::{Gate, Transcript};
use crate::support::objects::*;

const TENANTS: &str = "
pools:
  - name: tenant-$(each)
    each: {namespaceLabel: tenant}
    taints: ['tenant=$(each):NoSchedule']
    nodeSelector: {tenant: $(each)}
    confine: true
    contact: '#platform'
  - {name: shared, taints: ['tenant=shared:NoSchedule'], nodeSelector: {tenant: shared}}
  - {name: gpu, priority: 1, taints: ['gpu:NoSchedule'], nodeSelector: {gpu: a}, workloads: [{resources: ['nvidia.com/*']}]}";

fn cluster() -> Vec<Value> {
    let mut objects = vec![node("blue-1", "tenant=blue tenant=blue:NoSchedule"), namespace("default", "")];
    objects.extend(["red", "blue", "shared"].map(|name| namespace(name, &format!("tenant: {name}"))));
    objects.push(namespace("wordy", &format!("tenant: {}", "x".repeat(60))));
    objects
}

fn sent(namespace: &str, asked: &str, spec: &str) -> Value {
    let label = if asked.is_empty() { String::new() } else { format!("taintgate.dev/pool: {asked}") };
    in_namespace(namespace, pod("p", &label, spec))
}

/// Each row is what must come of a pod, its namespace, the pool that it asks for, and its spec.
fn expect_all(said: &mut Transcript, gate: &Gate, rows: &[(&str, &str, &str, &str)]) {
    for (expected, namespace, asked, spec) in rows {
        said.expect(expected, &format!("{namespace} [{asked}] {{{spec}}}"), gate.create(sent(namespace, asked, spec)));
    }
}

#[test]
fn a_label_on_a_namespace_makes_a_pool_that_only_it_can_use() {
    let (gate, mut said) = (Gate::among(TENANTS, &cluster()), Transcript::default());
    let rows = [
        ("tenant-red", "red", "", ""),
        ("tenant-red", "red", "tenant-red", ""),
        ("clean", "default", "", ""),
        ("shared", "default", "shared", ""),
        ("warn missing-affinity", "default", "", "tolerations: [{key: tenant, value: shared}]"),
        ("gpu", "red", "", REQUESTS_GPU),
        ("tenant-red; deny pool-access", "red", "tenant-blue", ""),
        ("tenant-red; deny pool-access", "red", "shared", ""),
        ("gpu; deny pool-access", "red", "shared", REQUESTS_GPU),
        ("tenant-red; deny pool-access", "red", "", "tolerations: [{key: tenant, value: blue}]"),
        ("deny pool-access", "default", "", "tolerations: [{key: tenant, value: nobody-yet}]"),
        ("deny pool-access", "default", "tenant-nobody-yet", ""),
        ("deny broad-toleration", "default", "", "tolerations: [{key: tenant, operator: Exists}]"),
        ("deny pool-access", "default", "", "nodeName: blue-1"),
        ("deny taint-key-typo", "default", "", "tolerations: [{key: tenat, value: shared}]"),
        ("deny invalid-family-member", "wordy", "", ""),
    ];
    expect_all(&mut said, &gate, &rows);
    said.finish("families");

    let spec = gate.create(sent("red", "", "")).object["spec"].take();
    let expected = format!(
        "tolerations: [{{key: tenant, operator: Equal, value: red, effect: NoSchedule}}], {}",
        required("{matchExpressions: [{key: tenant, operator: In, values: [red]}]}")
    );
    assert_eq!(spec, pod("p", "", &expected)["spec"]);
}

#[test]
fn listed_values_make_a_pool_each() {
    let gate = Gate::new(
        "pools: [{name: 'team-$(each)', each: {values: [red, 7]}, taints: ['team=$(each):NoSchedule'], nodeSelector: {team: $(each)},
  workloads: [{namespaces: ['$(each)-*']}], allow: [{namespaces: ['$(each)-*']}]}]",
    );
    let mut said = Transcript::default();
    let rows = [
        ("team-red", "red-dev", "", ""),
        ("team-7", "7-dev", "", ""),
        ("clean", "blue-dev", "", ""),
        ("deny pool-access", "blue-dev", "team-red", ""),
        ("deny unknown-pool", "blue-dev", "team-blue", ""),
    ];
    expect_all(&mut said, &gate, &rows);
    said.finish("listed_values");
}

#[test]
fn pools_may_share_a_taint() {
    let gate = Gate::new(
        "pools:
  - {name: large, taints: ['nvidia.com/gpu:NoSchedule'], nodeSelector: {card: h100}, allow: [{namespaces: [ml]}]}
  - {name: small, taints: ['nvidia.com/gpu:NoSchedule'], nodeRequirements: [{key: card, operator: In, values: [a10, l4]}], workloads: [{resources: [nvidia.com/gpu]}]}",
    );
    let tolerating = |more: &str| format!("tolerations: [{{key: nvidia.com/gpu, operator: Exists}}], {more}");
    let card = |name: &str| format!("{{matchExpressions: [{{key: card, operator: In, values: [{name}]}}]}}");
    let either = required(&format!("{}, {}", card("l4"), card("h100")));
    let mut said = Transcript::default();
    let rows = [
        ("small", "shop", "", REQUESTS_GPU),
        ("small", "ml", "", REQUESTS_GPU),
        ("large", "ml", "large", REQUESTS_GPU),
        ("small; deny pool-access", "shop", "large", REQUESTS_GPU),
        ("deny pool-access", "shop", "", &tolerating("")),
        ("clean", "shop", "", &tolerating("nodeSelector: {card: l4}")),
        ("deny pool-access", "shop", "", &tolerating(&either)),
        ("small", "shop", "", &tolerating(&format!("{either}, {REQUESTS_GPU}"))),
    ];
    expect_all(&mut said, &gate, &rows);
    said.finish("shared_taints");
}

#[test]
fn a_second_taint_never_opens_a_pool() {
    let policy = "pools: [{name: pay, taints: ['old:NoSchedule', 'new:NoSchedule'], nodeSelector: {pay: a}, allow: [{namespaces: [pay]}]}]";
    let (old_only, both) =
        (node("pay-1", "pay=a old:NoSchedule"), node("pay-1", "pay=a old:NoSchedule new:NoSchedule"));
    let intruder = "nodeSelector: {pay: a}, tolerations: [{key: old, operator: Exists}]";
    let mut said = Transcript::default();
    let rows = [
        ("deny pool-access", "shop", "", intruder),
        ("deny pool-access", "shop", "", "nodeName: pay-1"),
        ("clean", "pay", "", intruder),
        ("clean", "shop", "", "tolerations: [{key: new, operator: Exists}]"),
    ];
    expect_all(&mut said, &Gate::among(policy, &[old_only]), &rows);
    expect_all(&mut said, &Gate::among(policy, &[both]), &[("warn missing-toleration", "shop", "", intruder)]);
    let unknown = Gate::knowing(&crate::support::policy_text(policy), taintgate::engine::KnownObjects::default());
    expect_all(&mut said, &unknown, &[("warn pool-access", "shop", "", intruder)]);
    said.finish("second_taints");
}

#[test]
fn a_namespace_and_a_pool_can_each_have_a_mode() {
    let policy = format!(
        "mode: audit\nmodes: [{{mode: warn, namespaces: [blue]}}, {{mode: enforce, namespaceSelector: {{matchExpressions: [{{key: tenant, operator: Exists}}]}}}}]\n{}",
        TENANTS
            .replace("priority: 1", "priority: 1, mode: audit, allow: [{namespaces: [red]}]")
            .replace("name: shared,", "name: shared, mode: enforce,")
    );
    let mut said = Transcript::default();
    let rows = [
        ("tenant-red; deny wildcard-toleration", "red", "", WILDCARD),
        ("tenant-blue; warn wildcard-toleration", "blue", "", WILDCARD),
        ("warn wildcard-toleration", "default", "", WILDCARD),
        // A pool cannot harden a mode. One that only reports is not injected, takes no pod from another, and denies nothing.
        ("clean", "default", "shared", ""),
        ("tenant-red", "red", "", REQUESTS_GPU),
        ("warn pool-access", "shared", "", "tolerations: [{key: gpu, operator: Exists}]"),
    ];
    expect_all(&mut said, &Gate::among(&policy, &cluster()), &rows);
    said.finish("modes");
}

#[test]
fn an_exemption_covers_only_its_pools_and_only_until_it_expires() {
    let exempt = |fields: &str| {
        let exemption =
            format!("{{reason: r, namespaces: [default, red], rules: [pool-access, wildcard-toleration], {fields}}}");
        Gate::among(
            &format!("{}\nexemptions: [{exemption}]", TENANTS.replace("confine: true", "confine: false")),
            &cluster(),
        )
    };
    let to = |tenant: &str| format!("tolerations: [{{key: tenant, value: {tenant}}}]");
    let mut said = Transcript::default();
    let rows = [
        ("clean", "default", "", &to("blue")[..]),
        ("deny pool-access", "default", "", &to("red")),
        ("deny wildcard-toleration", "default", "", WILDCARD),
        ("tenant-red; warn label-ignored", "red", "tenant-blue", ""),
    ];
    expect_all(&mut said, &exempt("pools: [tenant-blue]"), &rows);
    expect_all(&mut said, &exempt("pools: ['tenant-*'], expires: 2999-01-01"), &[("clean", "default", "", &to("red"))]);
    for past in ["2020-01-01", "2020-01-01T12:00:00+02:00"] {
        expect_all(&mut said, &exempt(&format!("expires: {past}")), &[("deny pool-access", "default", "", &to("red"))]);
    }
    said.finish("exemptions");
}
