//! What anyone who may create pods in a namespace can learn of the policy, without the right to read it.
//!
//! A client sends a pod as a server-side dry run, with a [`Query`] in the label [`QUERY_LABEL`]. The mutating webhook
//! refuses it, and the message holds the [`Reply`]. A refusal, because it comes back whole and at once: quotas and Pod
//! Security would otherwise get to refuse the pod first, and warnings are cut short. Offline, the client calls the same
//! functions itself. `offers` lists the pools, and `sample` makes the pods with which it tries each way in.

mod offers;
mod sample;

use serde::{Deserialize, Serialize};

pub use self::offers::{Offer, Offers, Way, offers};
use crate::engine::{Modes, Origin, Outcome, Question, Request, Subject};
use crate::model::{Controller, Pod};
use crate::policy::{Mode, Namespace, Severity, User};

pub const QUERY_LABEL: &str = "taintgate.dev/query";
/// Stands before the JSON in the refusal, to which the API server adds words of its own.
const REPLY_MARK: &str = "taintgate answers a query: ";
/// The same bound as on the lines of a denial.
const MAX_FINDINGS: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    /// Which pools are open in the pod's namespace?
    Pools,
    /// What would become of this pod, were it made by such a controller? It tells no more than a dry run of the
    /// workload itself.
    Verdict(Controller),
}

impl Query {
    pub fn of(pod: &Pod) -> Option<Self> {
        Some(match pod.metadata.labels.get(QUERY_LABEL)?.as_str() {
            "pools" => Self::Pools,
            kind => Self::Verdict(Controller::named(kind)),
        })
    }

    pub fn label_value(&self) -> &str {
        match self {
            Self::Pools => "pools",
            Self::Verdict(controller) => controller.name(),
        }
    }
}

/// The engine's request for a verdict, in the modes that the policy gives.
pub fn request<'a>(
    pod: &'a Pod,
    controller: &'a Controller,
    namespace: &'a str,
    asker: Option<&'a User>,
) -> Request<'a> {
    let subject =
        if *controller == Controller::Nothing { Subject::Pod(pod) } else { Subject::Template(pod, controller) };
    let origin = asker.map_or(Origin::Stated, Origin::Verified);
    Request {
        modes: Modes::Configured,
        ..Request::new(Question::Predict, subject, Namespace::Named(namespace), origin)
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reply {
    Pools(Offers),
    Verdict(Verdict),
}

impl Reply {
    pub fn to_message(&self) -> String {
        // Serialising fails only for maps with non-string keys, and these types have none.
        format!("{REPLY_MARK}{}", serde_json::to_string(self).unwrap_or_default())
    }

    /// `None` if the message is some other refusal.
    pub fn from_message(message: &str) -> Option<Self> {
        serde_json::from_str(message.split_once(REPLY_MARK)?.1).ok()
    }
}

/// An outcome, as far as the pod's author may see it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub mode: Mode,
    /// The pools that it is sent to.
    pub pools: Vec<Placed>,
    pub findings: Vec<Objection>,
    /// What it rests on and could not be looked up.
    pub unknown: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Placed {
    pub name: String,
    pub mode: Mode,
    /// What the pod would be given.
    pub added: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Objection {
    /// The id, which may be of a rule that only a newer webhook has.
    pub rule: String,
    pub severity: Severity,
    pub mode: Mode,
    /// From the pod's root.
    pub path: String,
    pub problem: String,
    pub fix: String,
    pub suggestion: Option<String>,
}

impl From<Outcome> for Verdict {
    fn from(mut outcome: Outcome) -> Self {
        let pools = outcome.applied();
        let pools =
            pools.map(|own| Placed { name: own.pool.name.clone(), mode: own.mode, added: own.describe_added() });
        let pools = pools.collect();
        let deciding = outcome.missing.iter().filter(|own| own.decides_verdict());
        let unknown = deciding.map(ToString::to_string).collect();
        outcome.findings.sort_by_key(|own| std::cmp::Reverse((own.denies(), own.severity)));
        let findings = outcome.findings.into_iter().take(MAX_FINDINGS).map(|own| Objection {
            rule: own.rule.id().to_owned(),
            severity: own.severity,
            mode: own.mode,
            path: own.path.to_string(),
            problem: own.problem,
            fix: own.fix,
            suggestion: own.suggestion.map(|suggestion| suggestion.key),
        });
        Self { mode: outcome.mode, pools, findings: findings.collect(), unknown }
    }
}
