//! An outcome as the API server, the log and the metrics get it.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::metrics::{Ending, Metrics};
use super::review::{Request, Response, Status};
use crate::engine::{Finding, Outcome, Patch, PoolOutcome};
use crate::policy::{Mode, Severity};
use crate::text::{counted, printable, shortened};

const MAX_LISTED_DENIALS: usize = 50;
/// Past 4096 characters in all, the API server cuts every warning short. Other webhooks share that room.
const WARNING_BUDGET: usize = 3500;

/// The mutator's answer.
pub(super) fn patching<'r>(request: &'r Request, patch: &Patch) -> (Response<'r>, Ending) {
    let response = Response::allowing(&request.uid);
    if patch.is_empty() {
        return (response, Ending::Allowed);
    }
    let mut json = Vec::with_capacity(1024);
    // Serialising fails only for maps with non-string keys, and a patch has none.
    let _ = serde_json::to_writer(&mut json, patch);
    (Response { patch_type: Some("JSONPatch"), patch: Some(BASE64_STANDARD.encode(json)), ..response }, Ending::Patched)
}

/// The validator's answer. `unreadable` is why the object could not be judged at all.
pub(super) fn judging<'r>(
    request: &'r Request,
    outcome: &Outcome,
    unreadable: Option<&str>,
    metrics: &Metrics,
) -> (Response<'r>, Ending) {
    let mut response = Response::allowing(&request.uid);
    let audited: Vec<_> =
        outcome.pools.iter().filter(|pool| pool.mode == Mode::Audit && pool.added.is_some()).collect();
    if outcome.findings.is_empty() && audited.is_empty() && unreadable.is_none() {
        return (response, Ending::Allowed);
    }
    let mut denials = lines(outcome, Finding::denies);
    let mut would_deny = lines(outcome, |finding| finding.severity == Severity::Deny && !finding.denies());
    let cautions = lines(outcome, |finding| finding.severity == Severity::Warn);
    let would_inject: Vec<_> = audited.iter().copied().filter_map(PoolOutcome::describe_added).collect();
    if let Some(why) = unreadable {
        let list = if outcome.mode == Mode::Enforce { &mut denials } else { &mut would_deny };
        list.push(format!("taintgate cannot read this object, so it cannot judge it: {}", printable(why)));
    }

    let mut ending = Ending::Warned;
    for (key, lines, gravest) in [
        ("warned", &cautions, Ending::Warned),
        ("would-inject", &would_inject, Ending::WouldInject),
        ("would-deny", &would_deny, Ending::WouldDeny),
        ("denied", &denials, Ending::Denied),
    ] {
        if !lines.is_empty() {
            response.audit_annotations.insert(key, shortened(&lines.join(" | "), WARNING_BUDGET).into_owned());
            ending = gravest;
        }
    }
    outcome.findings.iter().for_each(|finding| metrics.count_finding(finding));
    audited.iter().for_each(|audited| metrics.count_injection(audited.pool.bounded_name(), Ending::WouldInject));
    log(request, outcome, ending, &response);

    if !denials.is_empty() {
        let message = if denials.len() == 1 { denials.remove(0) } else { format!("\n- {}", denials.join("\n- ")) };
        (response.allowed, response.status) = (false, Some(Status::forbidden(message)));
    }
    let would = |verb: &'static str| move |line| format!("taintgate would {verb}{line}");
    let warnings = would_deny.into_iter().map(would("deny: ")).chain(would_inject.into_iter().map(would("inject ")));
    response.warnings = within_budget(warnings.chain(cautions).collect());
    (response, ending)
}

fn lines(outcome: &Outcome, is_wanted: impl Fn(&Finding) -> bool) -> Vec<String> {
    let mut findings = outcome.findings.iter().filter(|finding| is_wanted(finding));
    let mut lines: Vec<_> = findings.by_ref().take(MAX_LISTED_DENIALS).map(Finding::to_string).collect();
    if let rest @ 1.. = findings.count() {
        lines.push(format!("and {}", counted(rest, "more problem")));
    }
    lines
}

fn log(request: &Request, outcome: &Outcome, ending: Ending, response: &Response<'_>) {
    let mut rules: Vec<_> = outcome.findings.iter().map(|finding| finding.rule.id()).collect();
    rules.dedup();
    let short = |text: &str| shortened(text, 256).into_owned();
    let annotation = |key| response.audit_annotations.get(key).map(String::as_str);
    tracing::info!(
        outcome = ending.as_str(),
        mode = outcome.mode.as_str(),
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
