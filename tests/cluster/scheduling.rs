//! `explain`, `audit` and `simulate drain` on seeded random clusters, against what Kubernetes then does.
//!
//! CI runs a quick share of each. `FULL_COMPARISON=1` runs the full count, and `--nocapture` shows the tallies.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::control_plane::Cluster;
use crate::support::objects::*;
use crate::support::random::Random;
use crate::support::random_fleet::*;
use crate::support::server::Process;
use crate::support::{column, eventually, policy_text, wait_until, yaml};

const PLUGINS: &str = "--enable-admission-plugins ExtendedResourceToleration";

fn count(quick: usize, full: usize) -> usize {
    if std::env::var_os("FULL_COMPARISON").is_some() { full } else { quick }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn entries(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn path_of(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]))
}

fn is_bound(pod: &Value) -> bool {
    pod["spec"]["nodeName"].is_string()
}

fn is_decided(pod: &Value) -> bool {
    is_bound(pod) || pod["status"]["conditions"][0]["reason"] == "Unschedulable"
}

fn wait_for_claims(cluster: &Cluster) {
    wait_until("the claims are bound", || {
        let claims = cluster.api("GET", "/api/v1/persistentvolumeclaims", &Value::Null).json();
        column(&claims["items"], "/status/phase").iter().all(|phase| *phase == "Bound")
    });
}

/// Waits until `observe` has given one answer for this long.
fn steady<T: PartialEq>(what: &str, seconds: u64, mut observe: impl FnMut() -> Option<T>) -> T {
    let (mut last, mut since) = (None, Instant::now());
    eventually(what, || {
        let now = observe();
        if now != last {
            (last, since) = (now, Instant::now());
        }
        last.take_if(|_| since.elapsed() > Duration::from_secs(seconds))
    })
}

#[test]
fn explain_finds_exactly_the_nodes_that_the_scheduler_finds() {
    let (cluster, mut random) = (Cluster::start_with(PLUGINS), Random::new(3));
    let namespaces = ["left", "right"];
    for number in 0..8 {
        let mut node = sized(random.node(number), random.pick(&[2, 4, 8]), random.pick(&[4, 8, 16]), 0, 4);
        if number < 7 {
            node["metadata"]["labels"][ZONE] = json!(ZONES[number % 3]);
        }
        if number < 3 {
            node["spec"]["taints"] = json!([]);
        } else if number == 3 {
            node = sized(node, 8, 16, 2, 4);
            node["spec"]["taints"] = json!([{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]);
        }
        node["metadata"]["labels"]["boxed"] = json!((number % 2 == 0).to_string());
        cluster.create(&node);
    }
    cluster.kubectl("cordon node-5").ok();
    cluster.apply(&yaml("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: boxed}, handler: boxed, overhead: {podFixed: {cpu: 750m}}, scheduling: {nodeSelector: {boxed: 'true'}, tolerations: [{key: disk, operator: Exists}]}}")).ok();
    for name in namespaces {
        cluster.create(&namespace(name, &format!("side: {name}")));
        for (number, (key, value)) in [(ZONE, "a"), (ZONE, "b"), (HOST, "node-2"), (ZONE, "c")].into_iter().enumerate()
        {
            let [mut volume, claim] = bound_volume(name, &format!("{name}-{number}"), key, value);
            if number == 3 {
                (volume["spec"]["nodeAffinity"], volume["metadata"]["labels"]) = (Value::Null, json!({ZONE: "b__c"}));
            }
            [volume, claim].iter().for_each(|object| _ = cluster.create(object));
        }
    }
    cluster.create(&yaml("{apiVersion: v1, kind: LimitRange, metadata: {namespace: right, name: defaults}, spec: {limits: [{type: Container, defaultRequest: {cpu: 600m}}]}}"));
    wait_for_claims(&cluster);
    // The evidence that ExtendedResourceToleration is on.
    cluster.create(&pod("witness", "", &format!("{REQUESTS_GPU}, schedulingGates: [{{name: never}}]")));
    cluster.folder.write("policy.yaml", policy_text("mode: audit"));

    let (mut running, mut pending, mut causes) = (VecDeque::new(), 0, BTreeMap::<String, usize>::new());
    let pods = count(80, 500);
    for number in 0..pods {
        let pod = random.whole_pod(&format!("p{number}"), &namespaces);
        let (path, namespace) = (path_of(&pod), text(&pod["metadata"]["namespace"]));
        let ahead = cluster.folder.pipe(&pod.to_string(), "explain -f - -p policy.yaml -o json").json();
        cluster.create(&pod);
        let stored =
            eventually("it is decided", || Some(cluster.api("GET", &path, &Value::Null).json()).filter(is_decided));
        let from = match number % 20 {
            0 | 1 => {
                let kinds = "nodes,ns,pods,pvc,pv,limitranges,runtimeclasses";
                let saved = cluster.kubectl(&format!("get {kinds} -A -o {}", ["json", "yaml"][number % 2])).ok();
                cluster.folder.write("saved", saved.stdout);
                "--from saved"
            }
            _ => "",
        };
        let outcome = cluster.folder.run(&format!("explain p{number} -n {namespace} -p policy.yaml -o json {from}"));
        let after = outcome.exits(i32::from(!is_bound(&stored))).json();
        let open = column(&after["nodes"], "");
        assert_eq!(column(&ahead["nodes"], ""), open, "{stored:#}\n{ahead:#}\n{after:#}");
        assert_eq!(after["schedulable"], is_bound(&stored), "{stored:#}\n{after:#}");
        for blocker in entries(&after["blocked"]).iter().flat_map(|group| entries(&group["blockers"])) {
            *causes.entry(text(&blocker["kind"])).or_default() += 1;
        }
        if is_bound(&stored) {
            let feasible = eventually("the scheduler has logged it", || {
                let log = cluster.folder.read("kube-scheduler.log");
                let line =
                    log.lines().find(|line| line.contains(&format!("/p{number}\"")) && line.contains("feasibleNodes"));
                line?.rsplit_once("feasibleNodes=")?.1.parse::<usize>().ok()
            });
            assert!(
                open.len() == feasible && open.contains(&&*text(&stored["spec"]["nodeName"])),
                "{stored:#}\n{after:#}"
            );
            running.push_back(path);
        } else {
            assert_eq!(after["schedulerMessage"], stored["status"]["conditions"][0]["message"]);
            running.push_front(path);
            pending += 1;
        }
        if !is_bound(&stored) || running.len() > 10 {
            let path = running.pop_front().unwrap();
            assert_eq!(cluster.api("DELETE", &format!("{path}?gracePeriodSeconds=0"), &Value::Null).status, 200);
        }
    }
    println!("{pods} pods, {pending} of them pending; obstacles met: {causes:?}");
    assert!((pods / 6..pods * 5 / 6).contains(&pending), "too one-sided to mean anything: {pending} pending");
    for kind in "taint nodeSelector affinity resources hostPort volume podAffinity podAntiAffinity spread".split(' ') {
        assert!(causes.contains_key(kind), "no pod met the filter {kind}: {causes:?}");
    }
}

/// Nodes, workloads that mostly run on them, and a policy that moves some and forbids others.
struct Scenario {
    objects: Vec<Value>,
    workloads: Vec<Value>,
    namespaces: [String; 4],
    policy: String,
}

fn scenario(seed: usize) -> Scenario {
    let mut random = Random::new(seed as u64);
    let namespaces = ["red", "blue", "ml", "misc"].map(|name| format!("{name}-{seed}"));
    let [red, blue, ml, _] = &namespaces;
    let mut objects: Vec<_> = namespaces.iter().map(|name| namespace(name, "")).collect();
    let groups = [
        ("plain", 4, ""),
        ("red", random.0.usize(1..=3), "tenant=red tenant=red:NoSchedule"),
        ("blue", random.0.usize(2..=3), "tenant=blue tenant=blue:NoSchedule"),
        ("spot", random.0.usize(1..=2), "capacity=spot capacity=spot:NoSchedule"),
        ("gpu", 1, "gpu=true nvidia.com/gpu=present:NoSchedule"),
        ("boxed", 1, "boxed=true boxed=true:NoSchedule"),
    ];
    for (group, nodes, marks) in groups {
        for number in 0..nodes {
            let is_arm = if group == "plain" { number == 0 } else { random.one_in(4) };
            let zone = if group == "plain" { ZONES[number % 3] } else { random.pick(&ZONES) };
            let marks = format!("{marks} {ZONE}={zone} kubernetes.io/arch={}", if is_arm { "arm64" } else { "amd64" });
            let cpu = if group == "plain" { 16 } else { random.pick(&[2, 4, 8]) };
            objects.push(sized(
                node(&format!("{group}-{number}"), &marks),
                cpu,
                4 * cpu,
                4 * usize::from(group == "gpu"),
                110,
            ));
        }
    }
    let mut workloads = Vec::new();
    for number in 0..14 {
        let (name, namespace) = (format!("w{number}"), &namespaces[random.0.usize(..4)]);
        let near = format!(
            "{{labelSelector: {{matchLabels: {{app: w{}}}}}, namespaceSelector: {{}}, topologyKey: {HOST}}}",
            number / 2
        );
        let feature = match random.0.usize(..16) {
            0 => "nodeSelector: {kubernetes.io/arch: arm64}".to_owned(),
            1 | 2 => {
                let claim = format!("data-{seed}-{number}");
                objects.extend(bound_volume(namespace, &claim, ZONE, random.pick(&ZONES)));
                mounting(&claim)
            }
            3 | 4 => apart(&name, random.pick(&[HOST, HOST, ZONE])),
            5 => format!(
                "containers: [{{name: app, image: app, ports: [{{containerPort: 80, hostPort: {}}}]}}]",
                random.pick(&[80, 81, 82])
            ),
            6 => "runtimeClassName: boxed".to_owned(),
            7 => REQUESTS_GPU.to_owned(),
            8 => format!(
                "topologySpreadConstraints: [{{maxSkew: 1, topologyKey: {ZONE}, whenUnsatisfiable: DoNotSchedule, minDomains: {}, labelSelector: {{matchLabels: {{app: {name}}}}}}}]",
                random.pick(&[1, 3])
            ),
            9 => format!("affinity: {{podAffinity: {{{REQUIRED}: [{near}]}}}}"),
            10 => random.pick(&[WILDCARD, "tolerations: [{key: tenant, value: red}]"]).to_owned(),
            _ => String::new(),
        };
        let kind = random.pick(&["Deployment", "Deployment", "StatefulSet"]);
        let mut object =
            in_namespace(namespace, workload(kind, &name, random.pick(&["", "", "", "class: batch"]), &feature));
        object["spec"]["replicas"] = json!(random.0.usize(1..=3));
        if kind == "StatefulSet" {
            object["spec"]["podManagementPolicy"] = json!("Parallel");
        }
        object["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"] = json!({"cpu": random.pick(&["100m", "250m", "500m", "500m", "1", "1", "3"]), "memory": random.pick(&["128Mi", "1Gi", "3Gi"])});
        workloads.push(object);
    }
    let tolerations = random.pick(&[
        "",
        "",
        "tolerations: [{key: capacity, value: spot}]",
        "tolerations: [{key: tenant, value: blue}]",
    ]);
    workloads.push(in_namespace(&namespaces[3], workload("DaemonSet", "agent", "", tolerations)));

    let tenant = |name: &str, namespace: &str| {
        format!(
            "  - {{name: {name}, taints: ['tenant={name}:NoSchedule'], nodeSelector: {{tenant: {name}}}, workloads: [{{namespaces: [{namespace}]}}], allow: [{{namespaces: [{namespace}]}}]}}\n"
        )
    };
    let policy = format!(
        "mode: enforce\npools:\n{}{}  - {{name: spot, taints: ['capacity=spot:NoSchedule'], nodeSelector: {{capacity: spot}}, placement: {}, workloads: [{{podSelector: {{matchLabels: {{class: batch}}}}}}]}}\n  - {{name: gpu, taints: ['nvidia.com/gpu=present:NoSchedule'], nodeSelector: {{gpu: 'true'}}, allow: [{{namespaces: [{ml}]}}]}}\n  - {{name: boxed, taints: ['boxed=true:NoSchedule'], nodeSelector: {{boxed: 'true'}}{}}}\n",
        tenant("red", red),
        tenant("blue", blue),
        random.pick(&["required", "preferred"]),
        random.pick(&["", ", allow: []"]),
    );
    Scenario { objects, workloads, namespaces, policy }
}

/// How many pods of each workload have a node, once the scheduler has answered on all that exist.
fn bound_by_app(cluster: &Cluster) -> Option<BTreeMap<String, usize>> {
    let (pods, mut counts) = (cluster.pods(), BTreeMap::new());
    for pod in &pods {
        *counts.entry(text(&pod["metadata"]["labels"]["app"])).or_default() += usize::from(is_bound(pod));
    }
    pods.iter().all(is_decided).then_some(counts)
}

#[test]
fn audit_names_every_workload_that_enforcing_leaves_short() {
    let cluster = Cluster::start_with(PLUGINS);
    cluster.apply(&yaml("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: boxed}, handler: boxed, scheduling: {nodeSelector: {boxed: 'true'}, tolerations: [{key: boxed, value: 'true', effect: NoSchedule}]}}")).ok();
    let mut tally = BTreeMap::<String, usize>::new();
    for seed in 0..count(2, 40) {
        let Scenario { objects, workloads, namespaces, policy } = scenario(seed);
        objects.iter().for_each(|object| _ = cluster.create(object));
        wait_for_claims(&cluster);
        workloads.iter().for_each(|object| _ = cluster.create(object));
        let mut before = steady("the workloads are placed", 2, || {
            bound_by_app(&cluster).filter(|apps| apps.len() == workloads.len())
        });
        before.retain(|_, bound| *bound > 0);

        let report =
            cluster.folder.write("policy.yaml", policy_text(&policy)).run("audit -p policy.yaml -o json").json();
        let findings = entries(&report["findings"]);
        let denials: Vec<_> = findings.iter().filter(|finding| finding["severity"] == "deny").collect();
        let denied: BTreeSet<_> = denials.iter().map(|finding| text(&finding["name"])).collect();
        let tight = findings.iter().filter(|finding| finding["rule"] == "pool-capacity");
        let warned: BTreeSet<_> = tight.chain(entries(&report["atRisk"])).map(|entry| text(&entry["name"])).collect();

        let server = cluster.serve(&policy);
        for namespace in &namespaces {
            cluster.api("DELETE", &format!("/api/v1/namespaces/{namespace}/pods?gracePeriodSeconds=0"), &Value::Null);
        }
        let started = Instant::now();
        let short = steady("the pods are placed again", 3, || {
            let after = bound_by_app(&cluster)?;
            let short = before.iter().filter(|(app, bound)| after.get(*app).unwrap_or(&0) < bound);
            let short: BTreeSet<_> = short.map(|(app, _)| app.clone()).collect();
            // A busy machine may only be slow to place one.
            let is_foreseen = short.iter().all(|app| denied.contains(app) || warned.contains(app));
            (is_foreseen || started.elapsed() > Duration::from_secs(60)).then_some(short)
        });
        let mut note = |what: &str, count: usize| *tally.entry(what.to_owned()).or_default() += count;
        for app in &short {
            assert!(
                denied.contains(app) || warned.contains(app),
                "seed {seed}: {app} is short\n{report:#}\n{}",
                cluster.kubectl("get pods -A -o wide").stdout
            );
        }
        assert!(!denied.is_empty() || short.is_subset(&warned));
        let mut judged = BTreeSet::new();
        for denial in denials {
            // A pool's denial holds if any of the workloads that compete for it is left short.
            let name = text(&denial["name"]);
            let rivals = entries(&report["overflows"]).iter().filter(|overflow| overflow["pool"] == name.as_str());
            let mut subjects: Vec<_> = rivals.flat_map(|overflow| column(&overflow["workloads"], "/name")).collect();
            subjects.push(&name);
            if subjects.iter().any(|app| before.contains_key(*app)) && judged.insert(name.clone()) {
                note(&format!("denied by {}", text(&denial["rule"])), 1);
                note("denied", 1);
                if subjects.iter().all(|app| !short.contains(*app)) {
                    println!("seed {seed}: runs although denied: {denial}");
                    note("denied and running", 1);
                }
            }
        }
        note("workloads", before.len());
        note("short", short.len());
        note("only warned", warned.difference(&denied).count());
        note("only warned and short", short.difference(&denied).count());

        cluster.kubectl("delete mutatingwebhookconfigurations,validatingwebhookconfigurations --all").ok();
        drop(server);
        cluster.kubectl("delete deployments,statefulsets,daemonsets,replicasets --all -A --wait=false").ok();
        cluster.api("DELETE", "/api/v1/nodes", &Value::Null);
        wait_until("the pods are gone", || {
            cluster.kubectl("delete pods --all -A --force --wait=false");
            cluster.pods().is_empty()
        });
    }
    println!("{tally:#?}");
    let wrongly = tally.get("denied and running").unwrap_or(&0);
    assert!(wrongly * 20 <= tally["denied"] && tally["short"] < tally["workloads"] * 3 / 4, "{tally:?}");
    assert!(tally.contains_key("denied by no-eligible-node"), "{tally:?}");
}

/// Reports bound pods as running, as their kubelet would. Those of an app named `sick...` never become ready.
fn report_running(cluster: &Cluster) {
    for mut pod in cluster.pods().into_iter().filter(|pod| is_bound(pod) && pod["status"]["phase"] == "Pending") {
        let ready = if text(&pod["metadata"]["name"]).starts_with("sick") { "False" } else { "True" };
        pod["status"] = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}], "qosClass": pod["status"]["qosClass"]});
        cluster.api("PUT", &format!("{}/status", path_of(&pod)), &pod);
    }
}

#[test]
fn simulate_drain_names_the_budgets_that_block_kubectl_and_the_pods_without_room() {
    let (cluster, mut random) = (Cluster::start(), Random::new(7));
    cluster.create(&sized(node("old", "group=any"), 500, 500, 0, 500));
    let (mut spares, mut budgets, mut replicas) = (Vec::new(), Vec::new(), 0);
    // Each app has spare nodes of its own, so that no order of evictions can change who gets them.
    for number in 0..count(24, 80) {
        let name = format!("{}-{number}", if number % 6 == 5 { "sick" } else { "app" });
        let group = required(&format!("{{matchExpressions: [{{key: group, operator: In, values: [any, {name}]}}]}}"));
        let spec = format!("{group}, {}, terminationGracePeriodSeconds: 0", requesting("cpu: 1"));
        let mut app = workload("Deployment", &name, "", &spec);
        app["spec"]["replicas"] = json!(random.0.usize(1..=3));
        replicas += app["spec"]["replicas"].as_u64().unwrap() as usize;
        cluster.create(&app);
        for spare in 0..random.0.usize(..=2) {
            spares.push(small_node(&format!("{name}-{spare}"), &format!("group={name}"), random.0.usize(1..=2)));
        }
        for copy in 0..random.pick(&[0, 1, 1, 1, 1, 1, 1, 2]) {
            let bound = random.pick(&[
                "maxUnavailable: 0",
                "maxUnavailable: 1",
                "maxUnavailable: 1",
                "maxUnavailable: 2",
                "minAvailable: 1",
            ]);
            let unhealthy = random.pick(&["IfHealthyBudget", "AlwaysAllow"]);
            budgets.push(yaml(&format!("{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: {name}.{copy}}}, spec: {{{bound}, unhealthyPodEvictionPolicy: {unhealthy}, selector: {{matchLabels: {{app: {name}}}}}}}}}")));
        }
    }
    cluster.placements("", replicas);
    wait_until("all pods run", || {
        report_running(&cluster);
        cluster.pods().iter().all(|pod| pod["status"]["phase"] == "Running")
    });
    spares.iter().chain(&budgets).for_each(|object| _ = cluster.create(object));
    steady("the budgets are worked out", 1, || {
        let budgets = cluster.get("pdb");
        entries(&budgets["items"]).iter().all(|budget| budget["status"]["expectedPods"] != 0).then_some(budgets)
    });

    let simulation = cluster.folder.run("simulate drain old -o json").exits(1).json();
    let tally = |apps: Vec<String>| {
        apps.into_iter().fold(BTreeMap::<_, usize>::new(), |mut counts, app| {
            *counts.entry(app).or_default() += 1;
            counts
        })
    };
    let owners = |list: &str| tally(column(&simulation[list], "/owner/name").into_iter().map(str::to_owned).collect());
    let predicted = (owners("blocked"), owners("stranded"));
    let blocking: BTreeSet<_> = column(&simulation["budgets"], "/name").into_iter().collect();
    let of_blocked = budgets.iter().map(|budget| budget["metadata"]["name"].as_str().unwrap());
    assert_eq!(blocking, of_blocked.filter(|name| predicted.0.contains_key(name.split('.').next().unwrap())).collect());
    assert!(
        predicted.0.len() > 3 && predicted.1.len() > 3 && entries(&simulation["slowedBy"]).len() > 1,
        "{simulation:#}"
    );

    let _drain = Process::start(cluster.folder.command("kubectl", "drain old"), &cluster.folder.path("drain.log"));
    let started = Instant::now();
    // kubectl tries a refused eviction again every five seconds.
    let seen = steady("the drain has come to a halt", 6, || {
        report_running(&cluster);
        let pods = cluster.pods();
        let apps_on = |node: Value| {
            let there = pods.iter().filter(|pod| pod["spec"]["nodeName"] == node);
            tally(there.map(|pod| text(&pod["metadata"]["labels"]["app"])).collect())
        };
        let seen = (apps_on(json!("old")), apps_on(Value::Null));
        (seen == predicted || started.elapsed() > Duration::from_secs(90)).then_some(seen)
    });
    assert_eq!(seen, predicted, "{simulation:#}\n{}", cluster.folder.read("drain.log"));
    println!(
        "{replicas} pods, {} budgets, {} of them blocking, {} apps without room",
        budgets.len(),
        blocking.len(),
        seen.1.len()
    );
}
