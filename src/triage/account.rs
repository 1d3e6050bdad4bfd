//! All that is known of one pod or workload, and the one line that says why it runs or does not.

use serde::Serialize;
use serde_json::Value;

use super::Unanswered;
use super::objects::{OwnedObjects, items, text};
use crate::engine::Rule;
use crate::findings::ObjectName;
use crate::model::{INJECTED_ANNOTATION, POOLS_ANNOTATION, WorkloadKind};
use crate::policy::{Mode, Severity};
use crate::self_service::{Objection, Verdict};
use crate::text::{counted, listed, printable, shortened};

const MAX_EVENTS: usize = 3;
const MAX_MESSAGE_CHARS: usize = 1500;

/// Its fields that `explain` also has with nodes keep their names.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    #[serde(flatten)]
    pub object: ObjectName,
    pub cause: String,
    pub scheduler_message: Option<String>,
    pub bound_to: Option<String>,
    /// The namespace's, if a verdict was had.
    pub mode: Option<Mode>,
    /// What the webhook gave the stored pod, by its own record.
    pub injected: Option<String>,
    /// What a new pod would be given that this one, or the template, lacks.
    pub would_inject: Vec<String>,
    pub findings: Vec<Finding>,
    /// The messages of its controller's `FailedCreate` events, the latest first.
    pub failed_creates: Vec<String>,
    pub smallest_fix: Option<String>,
    pub notes: Vec<String>,
    /// Why the verdict is missing or unsure.
    #[serde(skip)]
    pub doubt: Option<String>,
    /// Whether a pod of its waits, or cannot be made.
    #[serde(skip)]
    pub is_stuck: bool,
    /// Whether a pod of its runs outside a pool that its successor would be sent to.
    #[serde(skip)]
    pub would_move: bool,
}

/// As in every JSON report, with the mode besides.
#[derive(Serialize)]
pub struct Finding {
    pub rule: String,
    pub severity: Severity,
    pub mode: Mode,
    pub message: String,
    pub suggestion: Option<String>,
    #[serde(flatten)]
    pub object: ObjectName,
    pub path: String,
    #[serde(skip)]
    fix: String,
}

impl Finding {
    fn located_fix(&self) -> String {
        format!("{}: {}", self.path, self.fix)
    }
}

impl Account {
    pub(super) fn new(namespace: &str, owned: &OwnedObjects<'_>, verdict: Result<Verdict, Unanswered>) -> Self {
        let metadata = &owned.object["metadata"];
        let name = metadata["name"].as_str().unwrap_or(text(&metadata["generateName"]));
        let mut account = Self { object: ObjectName::new(owned.kind.name(), namespace, name), ..Self::default() };
        let waiting = owned.active_pods.iter().copied().find(|pod| !pod["spec"]["nodeName"].is_string());
        if let Some(pod) = waiting.or(owned.active_pods.first().copied()) {
            let refusal = condition(pod, "PodScheduled", "False");
            account.scheduler_message = refusal.and_then(|own| own["message"].as_str()).map(bounded);
            if owned.kind.is_pod() {
                account.bound_to = pod["spec"]["nodeName"].as_str().map(str::to_owned);
            }
            let [pools, added] =
                [POOLS_ANNOTATION, INJECTED_ANNOTATION].map(|key| pod["metadata"]["annotations"][key].as_str());
            account.injected =
                pools.map(|pools| bounded(&format!("{pools}: {}", added.unwrap_or("nothing was lacking"))));
        }
        match &owned.failures {
            Some(messages) => account.failed_creates = messages.iter().take(MAX_EVENTS).copied().map(bounded).collect(),
            None => {
                account.notes.push("with the right to list events, this shows why pods could not be created".into())
            }
        }
        // Events last an hour. This condition has the same words for as long as they hold.
        if let (Some(failure), []) = (condition(owned.object, "ReplicaFailure", "True"), &account.failed_creates[..]) {
            account.failed_creates.push(bounded(text(&failure["message"])));
        }
        match verdict {
            Ok(verdict) => account.add_verdict(owned, verdict),
            Err(why) => account.doubt = Some(why.to_string()),
        }
        account.conclude(owned, waiting);
        account
    }

    fn add_verdict(&mut self, owned: &OwnedObjects<'_>, verdict: Verdict) {
        self.mode = Some(verdict.mode);
        if !verdict.unknown.is_empty() {
            self.doubt = Some(format!("the verdict depends on {}, which could not be read", listed(&verdict.unknown)));
        }
        for pool in verdict.pools {
            let Some(added) = pool.added else { continue };
            let lacks_it = |pod: &&Value| {
                !text(&pod["metadata"]["annotations"][POOLS_ANNOTATION]).split(',').any(|name| name == pool.name)
            };
            self.would_move |=
                owned.active_pods.iter().copied().filter(lacks_it).any(|pod| pod["spec"]["nodeName"].is_string());
            let when = if pool.mode == Mode::Audit { ", once its mode is no longer audit" } else { "" };
            self.would_inject.push(format!("{added}{when}"));
        }
        for Objection { rule, severity, mode, path, problem, fix, suggestion } in verdict.findings {
            let path = [owned.pod_path, &[path.as_str()]].concat().join(".").trim_end_matches('.').to_owned();
            let (message, object) = (format!("{path} {problem} {fix}").trim_start().to_owned(), self.object.clone());
            self.findings.push(Finding { rule, severity, mode, message, suggestion, object, path, fix });
        }
    }

    fn conclude(&mut self, owned: &OwnedObjects<'_>, waiting: Option<&Value>) {
        let denial = self.findings.iter().find(|own| own.severity == Severity::Deny && own.mode == Mode::Enforce);
        let is_short = owned.active_pods.len() < wanted_pods(owned);
        self.is_stuck = true;
        let cause = if let (Some(failure), true) = (self.failed_creates.first(), is_short) {
            self.smallest_fix = denial.map(Finding::located_fix);
            format!("cannot create its pods: {failure}")
        } else if let Some(pod) = waiting {
            self.smallest_fix = self.advice(owned, pod);
            let which = if owned.kind.is_pod() {
                "is".to_owned()
            } else {
                format!("has the pod {}", text(&pod["metadata"]["name"]))
            };
            match &self.scheduler_message {
                Some(message) => format!("{which} Pending: {message}"),
                None => format!("{which} Pending, and no scheduler has said why"),
            }
        } else if let (Some(finding), None) = (denial, &self.bound_to) {
            self.smallest_fix = Some(finding.located_fix());
            format!("would be refused by the webhook: {}", finding.rule)
        } else {
            self.is_stuck = false;
            match (&self.bound_to, owned.active_pods.len()) {
                (Some(node), _) => format!("is bound to {node}"),
                (None, 0) if self.doubt.is_some() => "has no pod that runs or waits".to_owned(),
                (None, 0) => "would be admitted. Whether a node suits it is not known".to_owned(),
                (None, count) => format!("has {} on nodes, and none that waits", counted(count, "pod")),
            }
        };
        self.cause = printable(&format!("{} {cause}", self.object)).into_owned();
    }

    /// The scheduler's message counts nodes that the pod was never meant for. So the policy's word comes first, and then
    /// a lack of room, which is only said of nodes that the pod could otherwise use.
    fn advice(&self, owned: &OwnedObjects<'_>, pod: &Value) -> Option<String> {
        let about_placement =
            [Rule::MissingToleration, Rule::PlacementConflict, Rule::TaintValueMismatch, Rule::TaintEffectMismatch];
        let is_telling =
            |own: &&Finding| own.severity == Severity::Deny || about_placement.iter().any(|rule| rule.id() == own.rule);
        if let Some(finding) = self.findings.iter().find(is_telling) {
            return Some(finding.located_fix());
        }
        if self.injected.is_none() && !self.would_inject.is_empty() && self.mode != Some(Mode::Audit) {
            let which = if owned.kind.is_pod() { "This pod" } else { "That pod" };
            return Some(format!("{which} missed injection: delete it and have it created anew."));
        }
        let message = self.scheduler_message.as_deref()?;
        let mut scarce = message.split("Insufficient ").skip(1).filter_map(|rest| rest.split([' ', ',']).next());
        if let Some(resource) = scarce.next().map(|name| name.trim_end_matches('.')) {
            let containers = items(&pod["spec"]["containers"]).iter().chain(items(&pod["spec"]["initContainers"]));
            let amounts = containers.filter_map(|own| own["resources"]["requests"][resource].as_str());
            return Some(format!(
                "Request less {resource} (its containers ask for {}), or ask for more nodes.",
                listed(amounts)
            ));
        }
        // Any other reason is about a node that the pod does tolerate, and is the one to read.
        let reasons = message.split_once("available: ")?.1.split(". ").next()?;
        let is_about_selector = |reason: &str| reason.contains("node affinity/selector");
        let is_only_placement =
            reasons.split(", ").all(|own| own.contains("untolerated taint") || is_about_selector(own));
        if !is_only_placement || !reasons.contains("untolerated taint") {
            return None;
        }
        // The scheduler tries taints first, so it does not say whether the tainted nodes have the labels.
        let doubt = if is_about_selector(reasons) { ", or no node has the labels that it selects" } else { "" };
        let command = format!("taintgate pools -n {}", self.object.namespace);
        Some(format!("It lacks a toleration{doubt}. Asking for a pool that is open to you places it: {command}"))
    }
}

fn condition<'o>(object: &'o Value, kind: &str, status: &str) -> Option<&'o Value> {
    items(&object["status"]["conditions"]).iter().find(|own| own["type"] == kind && own["status"] == status)
}

/// How many pods it should have now, at the least. An old event about a workload that has them is history.
fn wanted_pods(owned: &OwnedObjects<'_>) -> usize {
    let (spec, status) = (&owned.object["spec"], &owned.object["status"]);
    let count = |value: &Value| value.as_u64().unwrap_or(0) as usize;
    match owned.kind {
        // A rollout whose new pods are refused still has all its old ones.
        _ if condition(owned.object, "ReplicaFailure", "True").is_some() => usize::MAX,
        WorkloadKind::Pod | WorkloadKind::PodTemplate => 0,
        WorkloadKind::DaemonSet => count(&status["desiredNumberScheduled"]),
        WorkloadKind::Job => {
            let is_over =
                ["Complete", "Failed", "Suspended"].iter().any(|kind| condition(owned.object, kind, "True").is_some());
            usize::from(!is_over)
        }
        WorkloadKind::CronJob => items(&status["active"]).len(),
        _ => count(&spec["replicas"]),
    }
}

fn bounded(message: &str) -> String {
    shortened(message, MAX_MESSAGE_CHARS).into_owned()
}
