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

    pub fn ask(&self, phase: Phase, review: &Value) -> Value {
        let answer = self.0.review(phase, review.to_string().as_bytes()).now_or_never().unwrap().unwrap();
        serde_json::from_slice::<Value>(&answer).unwrap()["response"].take()
    }

    pub fn mutate(&self, review: &Value) -> Value {
        patched(&review["request"]["object"], &self.ask(Phase::Mutate, review))
    }

    pub fn validate(&self, review: &Value) -> Admitted {
        let response = self.ask(Phase::Validate, review);
        let denial = response["status"]["message"].as_str().unwrap_or_default().to_owned();
        assert_eq!(response["allowed"], denial.is_empty());
        Admitted {
            object: review["request"]["object"].clone(),
            denial,
            warnings: crate::support::column(&response["warnings"], "").join("\n"),
        }
    }

    pub fn admit(&self, mut review: Value) -> Admitted {
        review["request"]["object"] = self.mutate(&review);
        self.validate(&review)
    }

    pub fn create(&self, object: Value) -> Admitted {
        self.admit(review(&object))
    }
}
