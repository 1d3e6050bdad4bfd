//! Seeded policies and pods for the guard, over a vocabulary small enough that they often meet.

use serde_json::{Value, json};

use crate::support::objects::pod;
use crate::support::random::Random;
use crate::support::yaml;

/// With their labels. The empty value gives no valid pool name.
pub const NAMESPACES: [(&str, &str); 8] = [
    ("shop", "tenant: red, env: prod"),
    ("ml-a", "tenant: green, rollout: done"),
    ("ml-b", "env: prod, rollout: done"),
    ("agents", ""),
    ("free", "tenant: shared"),
    ("red-dev", "tenant: red"),
    ("dotted", "tenant: x.y"),
    ("blank", "tenant: ''"),
];
pub const NODES: [(&str, &str); 5] = [
    ("plain", ""),
    ("red", "tenant=red tenant=red:NoSchedule"),
    ("small", "card=small gpu=true:NoSchedule"),
    ("large", "card=large gpu=true:NoSchedule"),
    ("db", "role=db role=db:NoSchedule role=db:NoExecute"),
];
/// Named to break out of a literal or a matcher, if either let it.
pub const ODD_USER: &str = r"o'neil & !x|\%7C";
pub const DAEMON_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";

const POOLS: [&str; 13] = [
    "name: small, taints: ['gpu=true:NoSchedule'], nodeSelector: {card: small}",
    "name: large, taints: ['gpu=true:NoSchedule'], nodeSelector: {card: large}",
    "name: db, taints: ['role=db:NoSchedule', {key: role, value: db, effect: NoExecute, tolerationSeconds: 60}], nodeSelector: {role: db}",
    "name: web, taints: ['role=web:NoSchedule'], nodeRequirements: [{key: role, operator: In, values: [web, edge]}, {key: size, operator: Gt, values: ['1']}]",
    "name: spot, taints: ['spot:NoSchedule'], nodeSelector: {spot: 'yes'}, placement: preferred, weight: 40",
    "name: soft, taints: ['soft=a:PreferNoSchedule', 'spot:NoExecute'], placement: none",
    "name: any, taints: ['batch=*:NoSchedule'], nodeRequirements: [{key: batch, operator: Exists}, {key: zone, operator: NotIn, values: ['3']}]",
    "name: both, taints: ['spot:NoSchedule', 'batch=a:NoSchedule'], nodeSelector: {role: both}",
    "name: arm, nodeSelector: {arch: arm}",
    "name: commons, taints: ['tenant=shared:NoSchedule'], nodeSelector: {tenant: shared}",
    "name: 'tenant-$(each)', each: {namespaceLabel: tenant}, taints: ['tenant=$(each):NoSchedule'], nodeSelector: {tenant: '$(each)'}",
    "name: '$(each)-env', each: {namespaceLabel: env}, taints: ['env=e-$(each):NoSchedule'], nodeSelector: {env: '$(each)'}, placement: preferred",
    "name: 'zone-$(each)', each: {values: ['1', '2']}, taints: ['zone=$(each):NoSchedule'], nodeSelector: {zone: '$(each)'}",
];
const BY_NAMESPACE: [&str; 7] = [
    "namespaces: [shop, agents]",
    "namespaces: ['ml-*']",
    "namespaces: ['*-?', free]",
    "namespaces: ['*']",
    "namespaceSelector: {matchLabels: {env: prod}}",
    "namespaceSelector: {matchExpressions: [{key: tenant, operator: NotIn, values: [red, green]}]}",
    "namespaceSelector: {matchExpressions: [{key: rollout, operator: Exists}]}",
];
const BY_POD: [&str; 7] = [
    "podSelector: {matchLabels: {app: a}}",
    "podSelector: {matchExpressions: [{key: app, operator: In, values: [a, red]}, {key: tier, operator: DoesNotExist}]}",
    "serviceAccounts: [runner]",
    "resources: [nvidia.com/gpu]",
    "resources: ['nvidia.com/mig-*']",
    "kinds: [Job, DaemonSet]",
    "kinds: [Pod, Deployment, Widget]",
];
const BY_VALUE: [&str; 4] = [
    "namespaceSelector: {matchLabels: {tenant: '$(each)'}}",
    "namespaces: ['$(each)-dev']",
    "namespaces: ['$(each)-*']",
    "namespaces: ['*'], podSelector: {matchLabels: {app: '$(each)'}}",
];
const RULES: [&str; 16] = [
    "wildcard-toleration",
    "broad-toleration",
    "taint-key-typo",
    "pool-access",
    "unknown-pool",
    "placement-conflict",
    "missing-placement",
    "pool-skipped",
    "unknown-taint-key",
    "taint-value-mismatch",
    "taint-effect-mismatch",
    "control-plane-toleration",
    "lifecycle-toleration",
    "deprecated-taint-key",
    "missing-affinity",
    "missing-toleration",
];

fn map(inside: &str) -> Value {
    yaml(&format!("{{{inside}}}"))
}

fn one_in(random: &mut Random, count: usize) -> bool {
    random.0.usize(..count) == 0
}

/// One that a pod's author cannot meet at will.
fn grant(random: &mut Random) -> Value {
    let mut matcher = match random.0.usize(..8) {
        0 => json!({"users": [ODD_USER]}),
        1 => json!({"groups": ["sre"]}),
        _ => map(random.pick(&BY_NAMESPACE)),
    };
    if one_in(random, 4) {
        json_patch::merge(&mut matcher, &map(random.pick(&BY_POD)));
    }
    matcher
}

fn pool(random: &mut Random, text: &str) -> Value {
    let mut pool = map(text);
    let is_family = pool["each"].is_object();
    let selects = |random: &mut Random| match random.0.usize(..4) {
        _ if is_family => map(random.pick(&BY_VALUE)),
        0 => map(random.pick(&BY_NAMESPACE)),
        _ => map(random.pick(&BY_POD)),
    };
    if one_in(random, 4) == is_family {
        pool["workloads"] = random.several(1..=2, selects).into();
    }
    if is_family && one_in(random, 3) {
        pool["allow"] = json!([map(random.pick(&BY_VALUE)), grant(random)]);
    } else if !is_family && one_in(random, 3) {
        pool["allow"] = random.several(0..=2, grant).into();
    }
    for (odds, field) in
        [(4, "confine: true"), (5, "priority: 5"), (12, "mode: audit"), (12, "mode: warn"), (10, "onOutage: admit")]
    {
        if one_in(random, odds) {
            json_patch::merge(&mut pool, &map(field));
        }
    }
    pool
}

fn exemption(random: &mut Random) -> Value {
    let mut exemption = grant(random);
    exemption["reason"] = json!("a test");
    exemption["rules"] = json!([random.pick(&RULES), random.pick(&["pool-access", "wildcard-toleration"])]);
    if one_in(random, 3) {
        exemption["rules"] =
            json!([random.pick(&["pool-access", "pool-access", "placement-conflict", "pool-skipped"])]);
        exemption["pools"] = json!([random.pick(&["small", "db", "tenant-*", "tenant-red", "*"])]);
    }
    if one_in(random, 3) {
        exemption["expires"] = json!(random.pick(&["2020-01-01", "2999-01-01T12:00:00.5+02:00"]));
    }
    exemption
}

/// Often not a valid one.
pub fn policy(random: &mut Random) -> Value {
    let mut policy = json!({"apiVersion": "taintgate.dev/v1", "kind": "Policy", "rules": {}});
    let mut texts = POOLS.to_vec();
    random.0.shuffle(&mut texts);
    texts.truncate(random.0.usize(1..=7));
    policy["pools"] = texts.into_iter().map(|text| pool(random, text)).collect();
    policy["exemptions"] = random.several(0..=3, exemption).into();
    for _ in 0..random.pick(&[0, 0, 2, 6, 12]) {
        policy["rules"][random.pick(&RULES)] = json!(random.pick(&["deny", "deny", "deny", "warn", "off"]));
    }
    if one_in(random, 3) {
        let mode = |random: &mut Random| {
            map(&format!("mode: {}, {}", random.pick(&["audit", "warn", "enforce"]), random.pick(&BY_NAMESPACE[..3])))
        };
        policy["modes"] =
            json!([mode(random), map(&format!("mode: enforce, {}", random.pick(&BY_NAMESPACE))), mode(random)]);
        policy["mode"] = json!(random.pick(&["audit", "enforce"]));
    }
    for field in [
        "nodeAgentNamespaces: [agents, 'ml-*']",
        "maxTolerationSeconds: 600",
        "knownTaints: ['example.com/*', 'role=old', 'maintenance=*:NoExecute']",
    ] {
        if random.0.bool() {
            json_patch::merge(&mut policy, &map(field));
        }
    }
    policy
}

/// A pod, and who sends it where.
#[derive(Clone, Debug)]
pub struct Submission {
    pub pod: Value,
    pub namespace: &'static str,
    pub user: &'static str,
    pub group: &'static str,
}

fn toleration(random: &mut Random) -> Value {
    let (key, value) = match random.0.usize(..20) {
        0 => ("", ""),
        1 => (random.pick(&["tennant", "elsewhere", "example.com/known"]), ""),
        2..=5 => (
            random.pick(&[
                "node.kubernetes.io/not-ready",
                "node.kubernetes.io/unschedulable",
                "node.kubernetes.io/memory-pressure",
                "node-role.kubernetes.io/master",
                "node-role.kubernetes.io/control-plane",
                "ignore-taint.cluster-autoscaler.kubernetes.io/a",
                "nvidia.com/gpu",
            ]),
            "",
        ),
        _ => random.pick(&[
            ("gpu", "true"),
            ("gpu", "yes"),
            ("role", "db"),
            ("role", "web"),
            ("role", "old"),
            ("spot", ""),
            ("soft", "a"),
            ("batch", "a"),
            ("tenant", "red"),
            ("tenant", "shared"),
            ("tenant", "nobody"),
            ("env", "e-prod"),
            ("env", "prod"),
            ("zone", "1"),
            ("maintenance", "x"),
        ]),
    };
    let mut toleration = if key.is_empty() || one_in(random, 3) {
        json!({"key": key, "operator": "Exists"})
    } else {
        json!({"key": key, "operator": random.pick(&["", "Equal"]), "value": value})
    };
    toleration["effect"] = json!(random.pick(&["", "NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]));
    if toleration["effect"] == "NoExecute" && random.0.bool() {
        toleration["tolerationSeconds"] = json!(random.pick(&[60, 300, 7200]));
    }
    toleration
}

/// Whether the policy or the catalog has this key.
pub fn is_known(policy: &Value, key: &str) -> bool {
    let pools = policy["pools"].as_array().unwrap().iter();
    let declared: String =
        pools.map(|pool| &pool["taints"]).chain([&policy["knownTaints"]]).map(Value::to_string).collect();
    match key.split_once('/') {
        Some((domain, _)) => domain != "example.com" || declared.contains(domain),
        None => key.is_empty() || ['=', ':'].iter().any(|end| declared.contains(&format!("\"{key}{end}"))),
    }
}

pub fn submission(random: &mut Random, policy: &Value) -> Submission {
    let mut pod = if one_in(random, 3) { random.pod("p") } else { pod("p", "", "") };
    // An unknown key ends every argument, so few are let through.
    let likely = |random: &mut Random| loop {
        let toleration = toleration(random);
        if is_known(policy, toleration["key"].as_str().unwrap()) || one_in(random, 10) {
            break toleration;
        }
    };
    pod["spec"]["tolerations"] = (0..random.pick(&[0, 0, 0, 1, 1, 2, 3])).map(|_| likely(random)).collect();
    let names = [
        "small",
        "large",
        "db",
        "web",
        "spot",
        "any",
        "arm",
        "commons",
        "tenant-red",
        "tenant-shared",
        "prod-env",
        "zone-1",
    ];
    for (odds, key, values) in
        [(3, "app", &["a", "red", "1"][..]), (6, "tier", &["x"]), (15, "taintgate.dev/pool", &names)]
    {
        if one_in(random, odds) {
            pod["metadata"]["labels"][key] = json!(random.pick(values));
        }
    }
    if let Some(name) = policy["pools"][random.0.usize(..8)]["name"].as_str()
        && one_in(random, 2)
    {
        pod["metadata"]["labels"]["taintgate.dev/pool"] =
            json!(name.replace("$(each)", random.pick(&["red", "prod", "1"])));
    }
    if one_in(random, 6) {
        let (key, value) =
            random.pick(&[("card", "small"), ("role", "db"), ("role", "edge"), ("tenant", "red"), ("size", "1")]);
        pod["spec"]["nodeSelector"][key] = json!(value);
    }
    if one_in(random, 4) {
        let name = random.pick(&["nvidia.com/gpu", "nvidia.com/mig-1g.5gb"]);
        let container =
            json!({"name": "extra", "image": "app", "resources": {"limits": {name: random.pick(&["1", "1", "0"])}}});
        pod["spec"][random.pick(&["containers", "initContainers"])] = json!([container]);
    }
    if one_in(random, 5) {
        pod["spec"]["serviceAccountName"] = json!("runner");
    }
    if one_in(random, 15) {
        pod["spec"]["nodeName"] = json!(random.pick(&NODES).0);
    }

    let (mut user, mut group) =
        random.pick(&[("dana", "staff"), ("dana", "staff"), ("lee", "sre"), (ODD_USER, "staff")]);
    let owners = [
        ("apps/v1", "ReplicaSet"),
        ("batch/v1", "Job"),
        ("apps/v1", "DaemonSet"),
        ("apps/v1", "DaemonSet"),
        ("x.io/v1", "Widget"),
        ("x.io/v1", "DaemonSet"),
    ];
    if one_in(random, 3) {
        let (version, kind) = random.pick(&owners);
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": version, "kind": kind, "name": "o", "uid": "1", "controller": true}]);
        user = random.pick(&[user, DAEMON_SET_CONTROLLER, DAEMON_SET_CONTROLLER, "system:kube-controller-manager"]);
        if kind == "DaemonSet" {
            let term =
                json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [random.pick(&NODES).0]}]});
            pod["spec"]["affinity"] = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
        }
    } else if one_in(random, 30) {
        pod["metadata"]["annotations"]["kubernetes.io/config.mirror"] = json!("hash");
        pod["spec"]["nodeName"] = json!("plain");
        (user, group) = random.pick(&[("system:node:plain", "system:nodes"), (user, group)]);
    }
    Submission { pod, namespace: random.pick(&NAMESPACES).0, user, group }
}
