//! For random policies, nodes and pods: no admitted pod can be scheduled onto a node of a pool closed to it.
//!
//! The test keeps its own simple account of whose each node is and who may be there, and shares none of the engine's.

use fastrand::Rng;
use serde_json::{Value, json};
use taintgate::model::{Node, Pod};

use crate::gate::{Gate, decoded, load};
use crate::support::objects::*;
use crate::support::policy_text;

const NAMESPACES: [&str; 3] = ["red", "blue", "plain"];
const KEYS: [&str; 3] = ["tenant", "gpu", "zone"];
const VALUES: [&str; 3] = ["red", "blue", "unclaimed"];

/// A pool whose nodes are labelled `kind: NAME`.
struct Pool {
    name: String,
    taints: Vec<String>,
    /// `None` for anyone.
    allowed: Option<Vec<&'static str>>,
}

fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

fn random_policy(random: &mut Rng) -> (String, Vec<Pool>) {
    let (mut entries, mut pools) = (Vec::new(), Vec::new());
    if random.bool() {
        let mut taints = vec!["tenant=$(each):NoSchedule"];
        if random.u8(..3) == 0 {
            taints.push("zone=$(each):NoSchedule");
        }
        entries.push(json!({
            "name": "t-$(each)", "each": {"namespaceLabel": "tenant"}, "taints": taints, "nodeSelector": {"kind": "t-$(each)"},
            "confine": random.bool(),
        }));
        for value in VALUES {
            let taints = taints.iter().map(|taint| taint.replace("$(each)", value)).collect();
            pools.push(Pool { name: format!("t-{value}"), taints, allowed: Some(vec![value]) });
        }
    }
    for number in 0..random.usize(1..=3) {
        let mut keys = KEYS.to_vec();
        random.shuffle(&mut keys);
        keys.truncate(random.usize(1..=2));
        let taints: Vec<_> =
            keys.iter().map(|key| format!("{key}={}:NoSchedule", pick(random, &VALUES[..2]))).collect();
        let (name, allowed) = (format!("p{number}"), (random.u8(..3) > 0).then(|| vec![pick(random, &NAMESPACES)]));
        let mut entry = json!({
            "name": name, "taints": taints, "nodeSelector": {"kind": name}, "priority": random.i8(-1..=1),
            "placement": pick(random, &["required", "required", "preferred", "none"]),
        });
        if random.bool() {
            entry["workloads"] = json!([{"namespaces": [pick(random, &["*", "red", "plain"])]}]);
        }
        if let Some(allowed) = &allowed {
            entry["allow"] = json!([{"namespaces": allowed}]);
        }
        entries.push(entry);
        // A pool written out with a member's taints takes that value out of the family.
        pools.retain(|member| !(member.name.starts_with("t-") && taints.iter().all(|own| member.taints.contains(own))));
        pools.push(Pool { name, taints, allowed });
    }
    random.shuffle(&mut entries);
    // With these off, `pool-access` alone must hold.
    let rules = "{wildcard-toleration: off, broad-toleration: off, placement-conflict: off, taint-key-typo: off, unknown-pool: off}";
    (format!("rules: {rules}\npools: {}", json!(entries)), pools)
}

/// A node of the pool, with at least one of its taints.
fn random_node(random: &mut Rng, pool: &Pool) -> Value {
    let mut taints = pool.taints.clone();
    random.shuffle(&mut taints);
    taints.truncate(random.usize(1..=taints.len()));
    node(&format!("{}-1", pool.name), &format!("kind={} {}", pool.name, taints.join(" ")))
}

fn random_toleration(random: &mut Rng) -> Value {
    match random.u8(..10) {
        0 => json!({"operator": "Exists"}),
        1 | 2 => json!({"key": pick(random, &KEYS), "operator": "Exists"}),
        _ => {
            json!({"key": pick(random, &KEYS), "value": pick(random, &VALUES), "effect": pick(random, &["", "NoSchedule"])})
        }
    }
}

fn random_pod(random: &mut Rng, namespace: &str, pools: &[Pool]) -> Value {
    let mut pod = in_namespace(namespace, pod("p", "", ""));
    let any_pool = |random: &mut Rng| pools[random.usize(..pools.len())].name.clone();
    pod["spec"]["tolerations"] = (0..random.usize(..3)).map(|_| random_toleration(random)).collect();
    if random.u8(..4) == 0 {
        pod["metadata"]["labels"]["taintgate.dev/pool"] = json!(any_pool(random));
    }
    match random.u8(..8) {
        0 => pod["spec"]["nodeName"] = json!(format!("{}-1", any_pool(random))),
        1 | 2 => pod["spec"]["nodeSelector"] = json!({"kind": any_pool(random)}),
        3 | 4 => {
            let term = |random: &mut Rng| {
                let operator = pick(random, &["In", "In", "NotIn"]);
                format!("{{matchExpressions: [{{key: kind, operator: {operator}, values: [{}]}}]}}", any_pool(random))
            };
            let terms: Vec<_> = (0..random.usize(1..=2)).map(|_| term(random)).collect();
            pod["spec"]["affinity"] =
                crate::support::objects::pod("p", "", &required(&terms.join(", ")))["spec"]["affinity"].take();
        }
        _ => {}
    }
    pod
}

fn can_land(pod: &Pod, node: &Node) -> bool {
    // `nodeName` skips the scheduler, and the kubelet does not look at NoSchedule taints.
    let is_let_in = if pod.spec.node_name.is_empty() {
        pod.spec.blocking(&node.taints).next().is_none()
    } else {
        pod.spec.node_name == node.name
    };
    is_let_in && pod.spec.selects(node)
}

#[test]
fn no_admitted_pod_can_land_on_a_pool_that_is_closed_to_it() {
    let (mut landings, mut refusals) = (0, 0);
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let (policy, pools) = random_policy(random);
        if load(&policy_text(&policy)).is_err() {
            continue;
        }
        let mut objects: Vec<_> = pools.iter().map(|pool| random_node(random, pool)).collect();
        let nodes: Vec<Node> = objects.iter().map(decoded).collect();
        objects.extend([namespace("red", "tenant: red"), namespace("blue", "tenant: blue"), namespace("plain", "")]);
        let gate = Gate::among(&policy, &objects);
        for _ in 0..12 {
            let namespace = pick(random, &NAMESPACES);
            let created = gate.create(random_pod(random, namespace, &pools));
            if !created.denial.is_empty() {
                refusals += 1;
                continue;
            }
            // A stored pod may gain tolerations.
            let mut later = created.object.clone();
            later["spec"]["tolerations"].as_array_mut().unwrap().push(random_toleration(random));
            let updated = gate.admit(update(&created.object, &later));
            let stored = if updated.denial.is_empty() { updated.object } else { created.object };
            let pod: Pod = decoded(&stored);
            for (pool, node) in pools.iter().zip(&nodes).filter(|(_, node)| can_land(&pod, node)) {
                let Some(allowed) = &pool.allowed else { continue };
                assert!(allowed.contains(&namespace), "seed {seed}\n{policy}\n{stored}\nlands on {node:?}");
                landings += 1;
            }
        }
    }
    assert!(landings > 200 && refusals > 200, "too few to mean anything: {landings} landings, {refusals} refusals");
}
