//! `policy diff` against the engine, on pairs of random policies that differ by an edit or two.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde_json::{Value, json};
use taintgate::diff::{Category, Change, Diff};
use taintgate::engine::{KnownObjects, Modes, Origin, Outcome, Question, Request, Rule, Subject, evaluate};
use taintgate::model::{Controller, Node, Pod, stored_namespace_labels};
use taintgate::policy::{Namespace, Policy, User};

use crate::gate::load;
use crate::support::objects::{REQUESTS_GPU, node, pod};
use crate::support::random::Random;
use crate::support::yaml;

/// Each with its label `team`.
const NAMESPACES: [(&str, &str); 5] = [("ml-1", "a"), ("ml-2", "b"), ("shop", "a"), ("shop-1", ""), ("ops", "c")];
const PATTERNS: [&str; 8] = ["ml-1", "ml-2", "ml-*", "shop", "shop*", "*-1", "ops", "*"];
const VALUES: [&str; 3] = ["a", "b", "c"];
const MODES: [&str; 4] = ["enforce", "enforce", "warn", "audit"];
const RULES: [&str; 4] = ["pool-access", "pool-access", "wildcard-toleration", "unknown-taint-key"];
const POOL_FIELDS: [&str; 9] =
    ["workloads", "allow", "taints", "nodeSelector", "placement", "confine", "priority", "mode", "name"];
const SETTINGS: [&str; 8] =
    ["mode", "modes", "ignoreNamespaces", "nodeAgentNamespaces", "rules", "exemptions", "knownTaints", "exemptions"];

impl Random {
    fn some_of(&mut self, choices: &[&str]) -> Value {
        json!(self.several(1..=2, |random| random.pick(choices)))
    }

    fn selector(&mut self, key: &str) -> Value {
        match self.pick(&["labels", "In", "NotIn", "Exists", "DoesNotExist"]) {
            "labels" => json!({"matchLabels": {key: self.pick(&VALUES)}}),
            operator @ ("In" | "NotIn") => {
                json!({"matchExpressions": [{"key": key, "operator": operator, "values": self.some_of(&VALUES)}]})
            }
            operator => json!({"matchExpressions": [{"key": key, "operator": operator}]}),
        }
    }

    fn namespace_matcher(&mut self) -> Value {
        match self.0.usize(..6) {
            0 => json!({"namespaceSelector": self.selector("team")}),
            1 => json!({"namespaceSelector": self.selector("team"), "namespaces": self.some_of(&PATTERNS)}),
            _ => json!({"namespaces": self.some_of(&PATTERNS)}),
        }
    }

    fn matcher(&mut self, may_name_senders: bool) -> Value {
        let mut matcher = self.namespace_matcher();
        match self.0.usize(..10) {
            0 | 1 => matcher["podSelector"] = self.selector("app"),
            2 => matcher["serviceAccounts"] = self.some_of(&VALUES),
            3 => matcher["kinds"] = self.some_of(&["Pod", "Job", "DaemonSet"]),
            4 => matcher["resources"] = self.some_of(&["nvidia.com/gpu", "nvidia.com/*"]),
            5 if may_name_senders => matcher["groups"] = self.some_of(&VALUES),
            _ => {}
        }
        matcher
    }

    /// A new value for a field of a pool or of the policy. Null leaves it out.
    fn field(&mut self, name: &str, value: &str) -> Value {
        let is_optional = !["taints", "nodeSelector", "name"].contains(&name);
        let is_rare =
            ["placement", "confine", "priority", "mode", "modes", "ignoreNamespaces", "rules"].contains(&name);
        if is_optional && self.0.usize(..4) < if is_rare { 3 } else { 1 } {
            return Value::Null;
        }
        match name {
            "name" => json!(format!("{}-{value}", self.pick(&["p", "p", "q"]))),
            "workloads" | "allow" => json!(self.several(0..=3, |random| random.matcher(name == "allow"))),
            "taints" => match self.0.usize(..8) {
                0 => json!(["shared:NoSchedule"]),
                1 => json!([format!("t={value}:NoSchedule"), "second:NoExecute"]),
                _ => json!([format!("t={value}:NoSchedule")]),
            },
            "nodeSelector" => json!({self.pick(&["t", "t", "t", "u"]): value}),
            "placement" => json!(self.pick(&["required", "preferred", "none"])),
            "confine" => json!(true),
            "priority" => json!(self.0.i32(-1..2)),
            "mode" => json!(self.pick(&MODES)),
            "modes" => json!(self.several(1..=3, |random| {
                let mut entry = random.namespace_matcher();
                entry["mode"] = json!(random.pick(&MODES));
                entry
            })),
            "ignoreNamespaces" => self.some_of(&["ops", "shop", "kube-system"]),
            "nodeAgentNamespaces" => self.some_of(&PATTERNS),
            "rules" => json!({self.pick(&RULES): self.pick(&["deny", "warn", "off"])}),
            "knownTaints" => self.some_of(&["other", "t=c:NoSchedule", "oth*"]),
            _ => json!(self.several(1..=2, |random| {
                let mut entry = random.matcher(true);
                (entry["reason"], entry["rules"]) = (json!("why"), random.some_of(&RULES));
                match random.0.usize(..6) {
                    0 | 1 => entry["pools"] = random.some_of(&["p-*", "*-a", "*"]),
                    2 => entry["expires"] = json!(random.pick(&["2001-01-01", "2999-01-01"])),
                    _ => {}
                }
                entry
            })),
        }
    }

    fn pool(&mut self, value: &str) -> Value {
        let mut pool = json!({});
        POOL_FIELDS.iter().for_each(|name| set(&mut pool, name, self.field(name, value)));
        if value == "$(each)" {
            pool["each"] = json!({"namespaceLabel": "team"});
            if self.0.bool() {
                ["workloads", "allow"].iter().for_each(|name| set(&mut pool, name, Value::Null));
            }
        }
        pool
    }

    fn policy(&mut self) -> Value {
        let mut values = vec!["a", "b", "d", "$(each)"];
        self.0.shuffle(&mut values);
        let pools: Vec<_> = values[..self.0.usize(1..=3)].iter().map(|value| self.pool(value)).collect();
        let mut policy = json!({"apiVersion": "taintgate.dev/v1", "kind": "Policy", "pools": pools});
        SETTINGS.iter().for_each(|name| set(&mut policy, name, self.field(name, "")));
        policy
    }

    fn edit(&mut self, policy: &mut Value) {
        let pools = policy["pools"].as_array_mut().unwrap();
        let which = self.0.usize(..pools.len());
        match self.0.usize(..12) {
            0 => self.0.shuffle(pools),
            1 if pools.len() > 1 => _ = pools.remove(which),
            2 => {
                let value = self.pick(&["a", "b", "c", "$(each)"]);
                pools.insert(which, self.pool(value));
            }
            3..=5 => {
                let value = pools[which]["name"].as_str().unwrap()[2..].to_owned();
                let name = self.pick(&POOL_FIELDS);
                set(&mut pools[which], name, self.field(name, &value));
            }
            6 | 7 => {
                let name = self.pick(&SETTINGS);
                set(policy, name, self.field(name, ""));
            }
            _ => {
                let lists = [format!("/pools/{which}/allow"), format!("/pools/{which}/workloads")];
                let pointer = self.pick(&[&lists[0], &lists[1], "/exemptions", "/modes"]);
                if let Some(entries) = policy.pointer_mut(pointer).and_then(Value::as_array_mut) {
                    self.edit_entries(entries);
                }
            }
        }
    }

    /// Small edits, many of which change nothing, since those are the ones that could be wrongly passed.
    fn edit_entries(&mut self, entries: &mut Vec<Value>) {
        let Some(which) = self.0.choice(0..entries.len()) else { return };
        let mut copy = entries[which].clone();
        match self.0.usize(..5) {
            0 => self.0.shuffle(entries),
            1 => _ = entries.remove(which),
            2 => entries[which]["namespaces"] = self.some_of(&PATTERNS),
            3 => {
                copy["namespaces"] = self.some_of(&PATTERNS);
                entries.push(copy);
            }
            _ => {
                entries[which]["namespaceSelector"] = self.selector("team");
                copy["namespaceSelector"] = self.selector("team");
                entries.push(copy);
            }
        }
    }

    fn probe(&mut self) -> Probe {
        let labels = [format!("app: {}", self.pick(&VALUES)), "tier: web".to_owned()];
        let mut labels = labels[self.0.usize(..2)].clone();
        if self.0.usize(..4) == 0 {
            labels += &format!(", taintgate.dev/pool: {}", self.pick(&["p-a", "p-b", "q-a", "p-c", "p-d"]));
        }
        let mut object = pod("p", &labels, self.pick(&["", "", REQUESTS_GPU]));
        object["spec"]["serviceAccountName"] = json!(self.pick(&VALUES));
        let tolerations = [
            "t, value: a",
            "t, value: b",
            "t, value: c",
            "t, value: d",
            "t, operator: Exists",
            "shared",
            "second",
            "other",
            "'', operator: Exists",
        ];
        object["spec"]["tolerations"] =
            json!(self.several(0..=2, |random| yaml(&format!("{{key: {}}}", random.pick(&tolerations)))));
        if self.0.usize(..4) == 0 {
            object["spec"]["nodeSelector"] = json!({self.pick(&["t", "u"]): self.pick(&VALUES)});
        }
        Probe {
            pod: serde_json::from_value(object).unwrap(),
            namespace: self.pick(&NAMESPACES).0,
            controller: Controller::named(self.pick(&["Pod", "Pod", "Job", "DaemonSet"])),
            sender: User { username: "kim".into(), groups: vec![self.pick(&VALUES).into()] },
        }
    }
}

fn set(object: &mut Value, name: &str, value: Value) {
    let fields = object.as_object_mut().unwrap();
    if value.is_null() { _ = fields.remove(name) } else { _ = fields.insert(name.to_owned(), value) }
}

#[derive(Debug)]
struct Probe {
    pod: Pod,
    namespace: &'static str,
    controller: Controller,
    sender: User,
}

impl Probe {
    fn under(&self, policy: &Policy, cluster: &KnownObjects) -> Outcome {
        let subject = match self.controller {
            Controller::Nothing => Subject::Pod(&self.pod),
            _ => Subject::Template(&self.pod, &self.controller),
        };
        let (namespace, origin) = (Namespace::Named(self.namespace), Origin::Verified(&self.sender));
        let request = Request::new(Question::Predict, subject, namespace, origin);
        evaluate(policy, &Request { modes: Modes::Configured, ..request }, cluster)
    }

    /// Whether a reported gain is about this probe's namespace, as far as its words tell.
    fn is_named_by(&self, change: &Change) -> bool {
        let who = change.who.as_deref().unwrap_or_default();
        let mut words = who.split([' ', ',', ':']);
        who.starts_with("every namespace") || words.any(|word| wildmatch::WildMatch::new(word).matches(self.namespace))
    }
}

fn verdict(outcome: &Outcome) -> impl PartialEq + std::fmt::Debug {
    let findings = outcome.findings.iter().map(|own| (own.rule, own.severity, own.mode, own.path.to_string()));
    let pools: Vec<_> = outcome.applied().map(|own| (own.pool.name.clone(), own.mode)).collect();
    (findings.collect::<BTreeSet<_>>(), pools, outcome.pod.clone())
}

/// A node for each reserved pool of the old policy, as that policy describes it.
fn reserved_nodes(policy: &Policy, cluster: &KnownObjects) -> Vec<Node> {
    let mut pools = policy.pools_in(cluster.namespaces.values(), []);
    pools.retain(|pool| pool.is_reserved());
    let to_node = |pool: &std::sync::Arc<taintgate::policy::Pool>| {
        let marks =
            pool.requirements.iter().map(ToString::to_string).chain(pool.taints.iter().map(ToString::to_string));
        serde_json::from_value(node(&format!("{}-{}", pool.name, pool.id.rank), &marks.collect::<Vec<_>>().join(" ")))
            .unwrap()
    };
    pools.iter().map(to_node).collect()
}

/// `DIFF_PAIRS` sets how many pairs are tried.
#[test]
fn reports_every_difference_and_every_gain_that_the_engine_shows() {
    let mut random = Random::new(15);
    let probes = random.several(400..=400, Random::probe);
    let mut cluster = KnownObjects { has_every_node: true, ..KnownObjects::default() };
    for (name, team) in NAMESPACES {
        let labels = [("team".to_owned(), team.to_owned())].into_iter().filter(|(_, team)| !team.is_empty());
        cluster.namespaces.insert(name.to_owned(), stored_namespace_labels(name, labels.collect()));
    }
    let pairs = std::env::var("DIFF_PAIRS").map_or(200, |count| count.parse().unwrap());
    let (mut tried, mut same, mut with_gain, mut narrower) = (0, 0, 0, 0);
    while tried < pairs {
        let old_text = random.policy();
        let mut new_text = old_text.clone();
        random.several(1..=2, |random| random.edit(&mut new_text));
        let (Ok(old), Ok(new)) = (load(&old_text.to_string()), load(&new_text.to_string())) else { continue };
        if old_text == new_text {
            continue;
        }
        tried += 1;
        let diff = Diff::between(&old, &new, SystemTime::now());
        let gains: Vec<_> = diff.changes.iter().filter(|own| own.category == Category::AccessGained).collect();
        let nodes = reserved_nodes(&old, &cluster);
        cluster.nodes = nodes.iter().map(|node| (node.name.clone(), node.clone())).collect();
        let mut has_gain = false;
        for probe in random.several(40..=40, |random| &probes[random.0.usize(..probes.len())]) {
            let (before, after) = (probe.under(&old, &cluster), probe.under(&new, &cluster));
            let context = || format!("\n{old_text}\n{new_text}\n{probe:?}\n{:#?}", diff.changes);
            if diff.is_same() {
                assert_eq!(verdict(&before), verdict(&after), "{}", context());
            }
            // Access is gained where the pod, kept off a reserved node before, is now admitted and fits it.
            let reaches = |outcome: &Outcome, node| {
                !outcome.denies() && outcome.pod.as_ref().unwrap_or(&probe.pod).spec.fits(node)
            };
            for node in nodes.iter().filter(|node| reaches(&after, node) && !reaches(&before, node)) {
                if was_closed(probe, &old, &cluster, node) {
                    has_gain = true;
                    assert!(gains.iter().any(|gain| probe.is_named_by(gain)), "{}{}", node.name, context());
                }
            }
        }
        same += usize::from(diff.is_same());
        with_gain += usize::from(has_gain);
        narrower += usize::from(!diff.is_same() && gains.is_empty());
    }
    // A diff that always cried wolf, or pairs that never gained, would pass all of the above.
    assert!([same, with_gain, narrower].iter().all(|count| *count > pairs / 40), "{same} {with_gain} {narrower}");
    println!("{pairs} pairs: {same} the same, {with_gain} with a gain seen, {narrower} changed with no gain reported");
}

/// Whether `pool-access` refuses this pod even when it names the node. Otherwise it could go there all along.
fn was_closed(probe: &Probe, policy: &Policy, cluster: &KnownObjects, node: &Node) -> bool {
    let mut pod = probe.pod.clone();
    pod.metadata.labels.remove("taintgate.dev/pool");
    pod.spec.node_selector.clear();
    pod.spec.tolerations = node.taints.iter().map(taintgate::model::Toleration::exactly).collect();
    pod.spec.node_name.clone_from(&node.name);
    let pinned = Probe { pod, controller: probe.controller.clone(), sender: probe.sender.clone(), ..*probe };
    let denials =
        pinned.under(policy, cluster).findings.into_iter().filter(|own| own.rule == Rule::PoolAccess && own.denies());
    denials.flat_map(|own| own.pools).any(|pool| node.name == format!("{}-{}", pool.name, pool.id.rank))
}
