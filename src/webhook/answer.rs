//! A verdict as the API server, the log and the metrics get it.

use super::metrics::{Metrics, Outcome};
use super::review::{Request, Response, Status};
use crate::engine::{Finding, Verdict};
use crate::policy::{Mode, Severity};
use crate::text::{counted, shortened};

const MAX_LISTED_DENIALS: usize = 50;
/// Past 4096 characters in all, the API server cuts every warning short. Other webhooks share that room.
const WARNING_BUDGET: usize = 3500;

/// What validation concluded.
#[derive(Default)]
pub(super) struct Judgement {
    pub verdict: Verdict,
    /// In audit mode, each pool that would have been injected, with what it would have added.
    pub would_inject: Vec<(String, String)>,
    /// Why the object could not be read.
    pub unreadable: Option<String>,
}

impl Judgement {
    pub fn denies(&self) -> bool {
        self.unreadable.is_some() || self.verdict.denies()
    }

    fn lines(&self, severity: Severity) -> Vec<String> {
        let findings = self.verdict.findings.iter().filter(|finding| finding.severity == severity);
        let mut lines: Vec<_> = findings.clone().take(MAX_LISTED_DENIALS).map(Finding::to_string).collect();
        if let rest @ 1.. = findings.count() - lines.len() {
            lines.push(format!("and {}", counted(rest, "more problem")));
        }
        lines
    }

    /// Answers the request, and records the outcome.
    pub fn answer<'r>(self, request: &'r Request, mode: Mode, metrics: &Metrics) -> (Response<'r>, Outcome) {
        let mut response = Response::allowing(&request.uid);
        if self.verdict.findings.is_empty() && self.would_inject.is_empty() && self.unreadable.is_none() {
            return (response, Outcome::Allowed);
        }
        let (mut denials, cautions) = (self.lines(Severity::Deny), self.lines(Severity::Warn));
        denials.extend(self.unreadable.iter().map(|reason| {
            format!("taintgate cannot read this object, so it cannot judge it: {}", crate::text::printable(reason))
        }));
        let injections: Vec<_> = self.would_inject.iter().map(|(_, added)| added.clone()).collect();
        let outcome = match (denials.is_empty(), mode) {
            (false, Mode::Enforce) => Outcome::Denied,
            (false, _) => Outcome::WouldDeny,
            _ if !injections.is_empty() => Outcome::WouldInject,
            _ => Outcome::Warned,
        };

        let denial_key = if outcome == Outcome::Denied { "denied" } else { "would-deny" };
        for (key, lines) in [(denial_key, &denials), ("would-inject", &injections), ("warned", &cautions)] {
            if !lines.is_empty() {
                response.audit_annotations.insert(key, shortened(&lines.join(" | "), WARNING_BUDGET).into_owned());
            }
        }
        self.record(request, mode, outcome, &response, metrics);

        if outcome == Outcome::Denied {
            let message = if denials.len() == 1 {
                denials.remove(0)
            } else {
                format!("\n- {}", std::mem::take(&mut denials).join("\n- "))
            };
            (response.allowed, response.status) = (false, Some(Status::forbidden(message)));
        }
        let would = |verb: &'static str| move |line| format!("taintgate would {verb}{line}");
        let warnings = denials.into_iter().map(would("deny: ")).chain(injections.into_iter().map(would("inject ")));
        response.warnings = within_budget(warnings.chain(cautions).collect());
        (response, outcome)
    }

    fn record(&self, request: &Request, mode: Mode, outcome: Outcome, response: &Response<'_>, metrics: &Metrics) {
        let mut rules: Vec<_> = self
            .verdict
            .findings
            .iter()
            .inspect(|finding| metrics.count_finding(finding))
            .map(|finding| finding.rule)
            .collect();
        rules.dedup();
        self.would_inject.iter().for_each(|(pool, _)| metrics.count_injection(pool, Outcome::WouldInject));
        let short = |text: &str| shortened(text, 256).into_owned();
        let annotation = |key| response.audit_annotations.get(key).map(String::as_str);
        tracing::info!(
            outcome = outcome.as_str(),
            mode = mode.as_str(),
            uid = request.uid,
            operation = request.operation.as_str(),
            kind = request.kind.kind.as_str(),
            namespace = short(&request.namespace),
            name = short(&request.name),
            user = short(&request.user_info.username),
            dry_run = request.dry_run,
            rules = rules.join(","),
            denials = annotation("denied").or(annotation("would-deny")),
            injections = annotation("would-inject"),
            warnings = annotation("warned"),
            "review"
        );
    }
}

fn within_budget(mut warnings: Vec<String>) -> Vec<String> {
    let mut used = 0;
    let fitting = warnings.iter().take_while(|warning| {
        used += warning.chars().count();
        used <= WARNING_BUDGET
    });
    let kept = fitting.count().max(1);
    if kept < warnings.len() {
        warnings.truncate(kept);
        warnings.push("taintgate has more warnings than fit here: taintgate check lists them all".to_owned());
    }
    warnings.into_iter().map(|warning| shortened(&warning, WARNING_BUDGET).into_owned()).collect()
}
