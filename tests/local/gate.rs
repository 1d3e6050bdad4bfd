//! The webhook's decisions in this process, in the order that the API server asks for them.

use futures_util::FutureExt;
use serde_json::Value;
use taintgate::engine::KnownObjects;
use taintgate::policy::Policy;
use taintgate::webhook::{Admission, Phase};
use taintgate::yaml::Source;

use crate::support::objects::{patched, review, rule_ids};
use crate::support::policy_text;

pub fn load(text: &str) -> Result<Policy, String> {
    taintgate::policy_files::load(&[Source::new("policy.yaml", text.to_owned())]).map_err(|error| error.to_string())
}

pub struct Gate(Admission);

/// What became of a request.
#[derive(Debug)]
pub struct Admitted {
    pub object: Value,
    pub denial: String,
    pub warnings: String,
}

impl Admitted {
    pub fn of(review: &Value, response: &Value) -> Self {
        let denial = response["status"]["message"].as_str().unwrap_or_default().to_owned();
        assert_eq!(response["allowed"], denial.is_empty());
        let warnings = crate::support::column(&response["warnings"], "").join("\n");
        Self { object: review["request"]["object"].clone(), denial, warnings }
    }

    /// The rules that denied, and those that warned.
    pub fn rules(&self) -> (Vec<&str>, Vec<&str>) {
        (rule_ids(&self.denial), rule_ids(&self.warnings))
    }

    #[track_caller]
    pub fn assert_clean(self) -> Self {
        assert_eq!((self.denial.as_str(), self.warnings.as_str()), ("", ""));
        self
    }

    #[track_caller]
    pub fn assert_denied(self, rule: &str) -> Self {
        assert_eq!(self.rules(), (vec![rule], vec![]), "{self:?}");
        self
    }

    #[track_caller]
    pub fn assert_warned(self, rule: &str) -> Self {
        assert_eq!(self.rules(), (vec![], vec![rule]), "{self:?}");
        self
    }

    /// For example `gpu; deny pool-access; warn unknown-taint-key`, or `clean`.
    pub fn summary(&self) -> String {
        let (denied, warned) = self.rules();
        let mut parts = vec![self.pools().to_owned()];
        parts.extend(denied.iter().map(|rule| format!("deny {rule}")));
        parts.extend(warned.iter().map(|rule| format!("warn {rule}")));
        parts.retain(|part| !part.is_empty());
        if parts.is_empty() { "clean".to_owned() } else { parts.join("; ") }
    }

    pub fn pools(&self) -> &str {
        self.object["metadata"]["annotations"]["taintgate.dev/pools"].as_str().unwrap_or_default()
    }
}

impl Gate {
    pub fn new(policy_body: &str) -> Self {
        Self::of(&policy_text(policy_body))
    }

    pub fn of(policy: &str) -> Self {
        Self(Admission::new(load(policy).unwrap(), None))
    }

    /// In a cluster that has these objects.
    pub fn knowing(policy: &str, objects: KnownObjects) -> Self {
        Self(Admission::with_objects(load(policy).unwrap(), objects))
    }

    /// In a cluster of these objects.
    pub fn among(policy_body: &str, objects: &[Value]) -> Self {
        Self::knowing(&policy_text(policy_body), known(objects))
    }

    /// Why the webhook gives no verdict.
    pub fn rejection(&self, phase: Phase, review: &Value) -> String {
        self.0.review(phase, review.to_string().as_bytes()).now_or_never().unwrap().unwrap_err().to_string()
    }

    pub fn ask(&self, phase: Phase, review: &Value) -> Value {
        let answer = self.0.review(phase, review.to_string().as_bytes()).now_or_never().unwrap().unwrap();
        serde_json::from_slice::<Value>(&answer).unwrap()["response"].take()
    }

    pub fn mutate(&self, review: &Value) -> Value {
        patched(&review["request"]["object"], &self.ask(Phase::Mutate, review))
    }

    pub fn validate(&self, review: &Value) -> Admitted {
        Admitted::of(review, &self.ask(Phase::Validate, review))
    }

    pub fn admit(&self, mut review: Value) -> Admitted {
        let response = self.ask(Phase::Mutate, &review);
        if response["allowed"] == false {
            return Admitted::of(&review, &response);
        }
        review["request"]["object"] = patched(&review["request"]["object"], &response);
        self.validate(&review)
    }

    pub fn create(&self, object: Value) -> Admitted {
        self.admit(review(&object))
    }
}

/// A cluster with these nodes, namespaces, NodePools and RuntimeClasses, and no others.
pub fn known(objects: &[Value]) -> KnownObjects {
    let mut known = KnownObjects { has_every_node: true, node_pools: Some(Vec::new()), ..KnownObjects::default() };
    for object in objects {
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        match object["kind"].as_str().unwrap() {
            "Node" => _ = known.nodes.insert(name, decoded(object)),
            "Namespace" => _ = known.namespaces.insert(name, decoded(&object["metadata"]["labels"])),
            "NodePool" => known.node_pools.get_or_insert_default().push(decoded(object)),
            "RuntimeClass" => _ = known.runtime_classes.insert(name, decoded(object)),
            other => panic!("{other} is no kind that the webhook looks up"),
        }
    }
    known
}

pub fn decoded<T: serde::de::DeserializeOwned>(object: &Value) -> T {
    serde_json::from_str(&object.to_string()).unwrap()
}

/// Requests with the [`Admitted::summary`] that each must have. Their exact words are kept in a snapshot.
#[derive(Default)]
pub struct Transcript {
    words: String,
    surprises: Vec<String>,
}

impl Transcript {
    pub fn expect(&mut self, expected: &str, title: &str, admitted: Admitted) -> Value {
        let said = [&admitted.denial, &admitted.warnings].map(|text| text.lines().map(|line| format!("  {line}\n")));
        let entry = format!("{title}: {}\n{}", admitted.summary(), said.into_iter().flatten().collect::<String>());
        if admitted.summary() != expected {
            self.surprises.push(format!("expected {expected} of {entry}"));
        }
        self.words += &entry;
        admitted.object
    }

    #[track_caller]
    pub fn finish(self, name: &str) {
        assert!(self.surprises.is_empty(), "{}", self.surprises.concat());
        insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
            insta::assert_snapshot!(name, self.words);
        });
    }
}
