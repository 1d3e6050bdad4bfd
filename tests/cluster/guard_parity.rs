//! The guard against the engine, on a real API server, over seeded random policies and pods.
//!
//! Each policy is installed in several *lanes* at once, and a label on the pod picks one. `GUARD_POLICIES` sets how many
//! policies are tried, and `GUARD_SEED` the first seed.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::control_plane::Cluster;
use crate::guard_inputs::{self as inputs, NAMESPACES, NODES, Submission};
use crate::relay::Relay;
use crate::support::http::{Client, Reply};
use crate::support::objects::{list, namespace, pod, rule_ids};
use crate::support::random::Random;
use crate::support::server::Server;
use crate::support::{column, wait_until, yaml, yaml_documents};

const PODS_PER_POLICY: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Lane {
    /// No admission.
    Bare,
    /// The webhooks alone, which are the oracle.
    Engine,
    /// The guard, with a replica.
    Alive,
    Dead,
    /// With the mutating policy, and a replica.
    InjectingAlive,
    InjectingDead,
    /// `policy compile`.
    Alone,
}

struct Lab {
    cluster: Cluster,
    client: Client,
    /// It closes every connection.
    nowhere: Relay,
    minor: u32,
    tally: BTreeMap<&'static str, usize>,
    /// The first for each policy.
    failures: BTreeMap<String, String>,
}

impl Lab {
    fn new() -> Self {
        let (cluster, minor) = Cluster::with_mutating_policies(Cluster::api_only);
        for (name, labels) in NAMESPACES {
            cluster.create(&namespace(name, labels));
        }
        cluster.add_nodes(&NODES);
        let client = cluster.client().unwrap();
        Self { cluster, client, nowhere: Relay::start(&[]), minor, tally: BTreeMap::new(), failures: BTreeMap::new() }
    }

    fn can_inject(&self) -> bool {
        self.minor >= 34
    }

    fn objects_of(&self, lane: Lane, server: &Server) -> Vec<Value> {
        let registration = |guard: &str, port: u16| {
            format!("registration --guard {guard} --tls-ca certs/dev-ca.crt --url https://127.0.0.1:{port}")
        };
        let command = match lane {
            Lane::Bare => return Vec::new(),
            Lane::Engine => registration("off", server.port),
            Lane::Alive => registration("on", server.port),
            Lane::Dead => registration("on", self.nowhere.port),
            Lane::InjectingAlive => registration("inject", server.port),
            Lane::InjectingDead => registration("inject", self.nowhere.port),
            Lane::Alone => "compile".to_owned(),
        };
        let name = format!("{lane:?}").to_lowercase();
        let printed = self
            .cluster
            .folder
            .run(&format!("policy {command} -p policy.json --name {name} --kubernetes-version 1.{}", self.minor));
        let mut objects = yaml_documents(&printed.ok().stdout);
        let narrow = |target: &mut Value| target["objectSelector"]["matchLabels"]["lane"] = json!(format!("{lane:?}"));
        for object in &mut objects {
            if let Some(constraints) = object.pointer_mut("/spec/matchConstraints") {
                narrow(constraints);
            }
            object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten().for_each(narrow);
        }
        objects
    }

    /// The API server loads its policies in passes. The pass that finds a marker may have begun before the policies
    /// were written, and the one that finds a second marker cannot have.
    fn install(&self, lanes: &[Lane], server: &Server, seed: u64) {
        self.apply_with_marker(
            lanes.iter().flat_map(|lane| self.objects_of(*lane, server)).collect(),
            &format!("{seed}a"),
        );
        self.apply_with_marker(Vec::new(), &format!("{seed}b"));
    }

    fn apply_with_marker(&self, mut objects: Vec<Value>, seed: &str) {
        let constraints = "matchConstraints: {objectSelector: {matchLabels: {lane: marker}}, resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}";
        let mut mark = |kind: &str, version: &str, binding: &str, spec: String| {
            let head = format!("apiVersion: admissionregistration.k8s.io/{version}, metadata: {{name: marker}}");
            objects.push(yaml(&format!("{{{head}, kind: {kind}Binding, spec: {{policyName: marker, {binding}}}}}")));
            objects.push(yaml(&format!("{{{head}, kind: {kind}, spec: {{{constraints}, {spec}}}}}")));
        };
        let mut is_current = "false".to_owned();
        if self.can_inject() {
            let patch = format!("[JSONPatch{{op: 'add', path: '/metadata/labels/seed', value: '{seed}'}}]");
            let spec = format!(
                "reinvocationPolicy: Never, mutations: [{{patchType: JSONPatch, jsonPatch: {{expression: \"{patch}\"}}}}]"
            );
            mark("MutatingAdmissionPolicy", if self.minor < 36 { "v1beta1" } else { "v1" }, "", spec);
            is_current = format!("object.metadata.labels[?'seed'].orValue('') != '{seed}'");
        }
        let spec = format!("validations: [{{expression: \"{is_current}\", message: 'loaded {seed}.'}}]");
        mark("ValidatingAdmissionPolicy", "v1", "validationActions: [Deny]", spec);
        let applied = self.cluster.apply_with("--server-side --validate=false", &list(&objects));
        // An error quotes the whole expression before it says what is wrong.
        let ends = applied.stderr.lines().map(|line| line.rsplit("compilation failed").next().unwrap());
        assert_eq!(applied.code, 0, "seed {seed}:\n{}", ends.take(30).collect::<Vec<_>>().join("\n"));
        let marker = pod("p", "lane: marker", "");
        wait_until("the policies are loaded", || {
            self.cluster
                .api("POST", "/api/v1/namespaces/default/pods?dryRun=All", &marker)
                .body
                .contains(&format!("loaded {seed}."))
        });
    }

    fn send(&mut self, lane: Lane, Submission { pod, namespace, user, group }: &Submission) -> Reply {
        let mut pod = pod.clone();
        pod["metadata"]["labels"]["lane"] = json!(format!("{lane:?}"));
        let (body, token) = (pod.to_string(), self.client.token.clone().unwrap());
        let request = format!(
            "POST /api/v1/namespaces/{namespace}/pods?dryRun=All HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\
             Impersonate-User: {user}\r\nImpersonate-Group: {group}\r\nImpersonate-Group: system:masters\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        self.client.send(request.as_bytes()).unwrap();
        self.client.reply().unwrap()
    }

    fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    /// Returns the pod as the engine would store it, if that is not as it was sent.
    fn compare(&mut self, lanes: &[Lane], policy: &Value, submission: &Submission) -> Option<Value> {
        let (bare, engine) = (self.send(Lane::Bare, submission), self.send(Lane::Engine, submission));
        assert!(bare.status == 201 && matches!(engine.status, 201 | 403), "{bare:?} {engine:?} {submission:?}");
        let (sent, stored) = (spec(&bare), spec(&engine));
        let is_changed = stored.is_some() && stored != sent;
        self.count("pairs");
        self.count(if stored.is_none() {
            "denied by the engine"
        } else if is_changed {
            "changed by the engine"
        } else {
            "left alone by the engine"
        });

        for &lane in lanes.iter().filter(|lane| **lane != Lane::Engine) {
            let reply = self.send(lane, submission);
            let admitted = spec(&reply);
            let injects = lane == Lane::InjectingDead || (lane == Lane::Alone && self.can_inject());
            let fault = match lane {
                _ if reply.body.contains("resulted in error") || !matches!(reply.status, 201 | 403 | 422 | 500) => {
                    Some("an expression failed")
                }
                Lane::Alive | Lane::InjectingAlive => differs_from_engine(lane, &reply, &engine),
                _ if admitted.is_some() && admitted == stored => None,
                _ if admitted.is_some()
                    && stored.is_some()
                    && admitted == sent
                    && !injects
                    && may_skip_injection(policy, &engine) =>
                {
                    None
                }
                _ if admitted.is_some() && stored.is_none() && is_excused(lane, submission, &engine) => None,
                _ if admitted.is_some() => Some("admitted what the engine would deny or change"),
                _ if stored.is_none() || (is_changed && !injects) || is_parked(&engine) => None,
                _ if let Some(cause) = doubt(policy, submission, &reply) => {
                    if lane == Lane::Dead {
                        self.count(cause);
                    }
                    None
                }
                _ => Some("refused a rightful pod"),
            };
            if lane == Lane::Dead && admitted.is_some() {
                self.count("admitted with no replica");
            }
            if lane == Lane::Alive && reply.body.contains("taintgate.dev/review") {
                self.count("labelled");
            }
            if let Some(fault) = fault {
                let summary = |reply: &Reply| {
                    spec(reply).map_or_else(|| reply.json()["message"].to_string(), |spec| spec.to_string())
                };
                let Submission { pod, namespace, user, group } = submission;
                let failure = format!(
                    "{lane:?}: {fault}\n  policy {policy}\n  {user} ({group}) in {namespace}: {pod}\n  engine {} {:?}\n  guard  {} {:?}",
                    summary(&engine),
                    warnings(&engine),
                    summary(&reply),
                    warnings(&reply)
                );
                self.failures.entry(policy.to_string()).or_insert(failure.replace(['"', '\\'], ""));
            }
        }
        if is_changed && !is_parked(&engine) { stored } else { None }
    }
}

/// The placement of an admitted pod.
fn spec(reply: &Reply) -> Option<Value> {
    let mut pod = (reply.status == 201).then(|| reply.json())?;
    Some(json!({"tolerations": pod["spec"]["tolerations"].take(), "affinity": pod["spec"]["affinity"].take()}))
}

fn warnings(reply: &Reply) -> Vec<&str> {
    let mut lines: Vec<_> = reply.headers.lines().filter(|line| line.starts_with("warning:")).collect();
    lines.sort_unstable();
    lines
}

fn is_parked(engine: &Reply) -> bool {
    engine.body.contains("taintgate.dev/parked")
}

fn differs_from_engine(lane: Lane, reply: &Reply, engine: &Reply) -> Option<&'static str> {
    let denial = |reply: &Reply| {
        reply.json()["message"].as_str().and_then(|text| Some(text.split_once("denied the request")?.1.to_owned()))
    };
    let annotations = |reply: &Reply| reply.json()["metadata"]["annotations"].take();
    if reply.body.contains("ValidatingAdmissionPolicy") {
        Some("the guard refused a pod while a replica answered")
    } else if (spec(reply), denial(reply)) != (spec(engine), denial(engine)) || warnings(reply) != warnings(engine) {
        Some("the answer is not the engine's")
    } else if annotations(reply) != annotations(engine) {
        Some(if lane == Lane::Alive { "the annotations differ" } else { "the record of what was injected differs" })
    } else {
        None
    }
}

/// Whether one of the pod's pools, or a mode, lets it go without its placement in an outage.
fn may_skip_injection(policy: &Value, engine: &Reply) -> bool {
    let applied = engine.json()["metadata"]["annotations"]["taintgate.dev/pools"].take();
    let is_applied = |pool: &Value| {
        let fixed_part = pool["name"].as_str().unwrap().replace("$(each)", "");
        applied.as_str().unwrap_or_default().contains(&fixed_part)
    };
    let is_optional = |pool: &Value| pool["onOutage"] == "admit" || pool["mode"] == "warn";
    column(&policy["modes"], "/mode").contains(&"warn")
        || policy["pools"].as_array().unwrap().iter().any(|pool| is_optional(pool) && is_applied(pool))
}

fn names_nodes(pod: &Value) -> bool {
    pod["spec"]["nodeName"].is_string() || pod["spec"]["affinity"].to_string().contains("matchFields")
}

/// With no server at all, what only the webhook can tell and can do no harm is admitted.
fn is_excused(lane: Lane, submission: &Submission, engine: &Reply) -> bool {
    let is_harmless = |rule: &&str| match *rule {
        "placement-conflict" => names_nodes(&submission.pod),
        _ => ["taint-key-typo", "missing-affinity", "missing-toleration"].contains(rule),
    };
    let denials = rule_ids(engine.json()["message"].as_str().unwrap());
    lane == Lane::Alone && !denials.is_empty() && denials.iter().all(is_harmless)
}

/// Why the guard cannot tell, if it says so of a pod that gives it that cause.
fn doubt(policy: &Value, Submission { pod, .. }: &Submission, reply: &Reply) -> Option<&'static str> {
    let (spec, denies) = (&pod["spec"], |rule: &str| policy["rules"][rule] == "deny");
    let keys = column(&spec["tolerations"], "/key");
    let has_reserved = |names: &[&str]| {
        policy["pools"].as_array().unwrap().iter().any(|pool| {
            (pool["allow"].is_array() || pool["each"].is_object()) && names.iter().any(|name| pool["name"] == *name)
        })
    };
    let causes = [
        ("an unknown key", keys.iter().any(|key| !inputs::is_known(policy, key))),
        ("names its node", names_nodes(pod)),
        ("is a DaemonSet's", pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet"),
        ("some taints of a reserved pool", has_reserved(&["db", "both", "$(each)-env"])),
        ("shares a taint", has_reserved(&["both"])),
        ("may not be kept on", denies("missing-affinity")),
        ("may not tolerate", denies("missing-toleration")),
    ];
    let is_given =
        |(cause, holds): &(&str, bool)| *holds && reply.body.contains("cannot be judged") && reply.body.contains(cause);
    causes.into_iter().find(is_given).map(|(cause, _)| cause)
}

#[test]
fn the_guard_agrees_with_the_engine_on_random_policies_and_pods() {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (first, count) = (setting("GUARD_SEED", 1), setting("GUARD_POLICIES", 4));
    let mut lab = Lab::new();
    for seed in first..first + count {
        // Compiling is most of the cost, and these lanes share all but injection with the others.
        let mut lanes = vec![Lane::Engine, Lane::Alive, Lane::Dead];
        if seed % 2 == 1 {
            lanes.push(Lane::Alone);
            if lab.can_inject() {
                lanes.extend([Lane::InjectingAlive, Lane::InjectingDead]);
            }
        }
        let mut random = Random::new(seed);
        let policy = loop {
            let policy = inputs::policy(&mut random);
            if lab.cluster.folder.write("policy.json", policy.to_string()).run("policy validate policy.json").code == 0
            {
                break policy;
            }
        };
        let server = Server::start(&lab.cluster.folder, "--policy policy.json --kubeconfig kubeconfig");
        lab.install(&lanes, &server, seed);
        for _ in 0..PODS_PER_POLICY {
            let mut submission = inputs::submission(&mut random, &policy);
            // What the engine made is sent again: it carries its placement, and must gain nothing more.
            if let Some(placed) = lab.compare(&lanes, &policy, &submission) {
                json_patch::merge(&mut submission.pod["spec"], &placed);
                assert_eq!(lab.compare(&lanes, &policy, &submission), None, "seed {seed}: injected twice");
            }
        }
        if let Some(failure) = lab.failures.get_mut(&policy.to_string()) {
            failure.insert_str(0, &format!("GUARD_SEED={seed} "));
        }
        println!("seed {seed}: {} pairs so far, {} policies with a failure", lab.tally["pairs"], lab.failures.len());
        if lab.failures.len() == 5 {
            break;
        }
    }
    println!("Kubernetes 1.{}, {count} policies: {:#?}", lab.minor, lab.tally);
    assert!(lab.failures.is_empty(), "{}", lab.failures.into_values().collect::<Vec<_>>().join("\n\n"));
    for outcome in ["denied by the engine", "changed by the engine", "admitted with no replica"] {
        assert!(lab.tally[outcome] * 20 > lab.tally["pairs"], "too few were {outcome} to prove anything");
    }
}
