//! Runs the rules, applies severities and exemptions, and keeps one finding for each mistake.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::case::{Case, pool_label_path};
use super::context::direct_sender;
use super::rules::{Check, RULES, Rule};
use super::{Context, Finding, Form, Injection, Selection, Verdict, inject};
use crate::model::{Node, Pod, Taint};
use crate::policy::{Candidate, Policy, Pool, Severity, User};

/// Judges a new pod as the API server is about to store it.
pub fn judge(policy: &Policy, pod: &Pod, context: &Context<'_>) -> Verdict {
    verdict(pod_findings(policy, pod, context, &Selection::new(policy, pod, context), true))
}

/// Injects into `pod` and judges the result: what `enforce` would do with it.
pub fn predict<'p>(policy: &'p Policy, pod: &mut Pod, context: &Context<'_>) -> (Injection<'p>, Verdict) {
    let (injection, findings) = findings_after_injection(policy, pod, context);
    (injection, verdict(findings))
}

fn findings_after_injection<'p>(
    policy: &'p Policy,
    pod: &mut Pod,
    context: &Context<'_>,
) -> (Injection<'p>, Vec<Finding>) {
    let written = context.is_placed_before_injection().then(|| pod.clone());
    let injection = inject(policy, pod, context);
    let findings = pod_findings(policy, written.as_ref().unwrap_or(pod), context, &injection.selection, false);
    (injection, findings)
}

/// Judges an update by what it adds. A template is injected first, as its next pods will be.
pub fn judge_update<'p>(
    policy: &'p Policy,
    (pod, context): (&mut Pod, &Context<'_>),
    (mut old, old_context): (Pod, &Context<'_>),
) -> (Injection<'p>, Verdict) {
    let findings_of = |pod: &mut Pod, context: &Context<'_>| match context.form {
        Form::Template => findings_after_injection(policy, pod, context),
        _ => (Injection::default(), pod_findings(policy, pod, context, &Selection::new(policy, pod, context), false)),
    };
    let (injection, findings) = findings_of(pod, context);
    if findings.is_empty() {
        return (injection, Verdict::default());
    }
    let (_, old_findings) = findings_of(&mut old, old_context);
    let old_facts: FxHashSet<_> =
        old_findings.iter().flat_map(|old| old.facts.iter().map(|fact| (old.rule, fact))).collect();
    // Nothing is injected into a stored pod, so a label cannot move it. Quarantine and failover rely on relabelling.
    let is_relabelled = context.form == Form::Pod && pod.spec == old.spec;
    let settle = |mut finding: Finding| {
        if !finding.facts.iter().all(|fact| old_facts.contains(&(finding.rule, fact))) {
            let is_harmless = is_relabelled && finding.path != pool_label_path();
            return Some(finding.only_warning_if(is_harmless));
        }
        if finding.severity == Severity::Deny {
            finding.severity = Severity::Warn;
            finding.problem.push_str(" This update is let through, but the next pods will be refused.");
        }
        (context.form == Form::Template).then_some(finding)
    };
    (injection, verdict(findings.into_iter().filter_map(settle).collect()))
}

/// Who puts a taint on a node.
#[derive(Clone, Copy)]
pub enum TaintAuthor<'a> {
    /// Someone who will see a refusal and try again.
    Person(Option<&'a User>),
    /// A kubelet or a controller. Refusing it would leave the node untainted.
    Automation(&'a User),
}

/// Judges the taints that are not in `old`. Paths start at the list: `[0].key`.
pub fn judge_taints(policy: &Policy, taints: &[Taint], old: &[Taint], author: TaintAuthor<'_>) -> Verdict {
    let (user, is_automation) = match author {
        TaintAuthor::Person(user) => (user, false),
        TaintAuthor::Automation(user) => (Some(user), true),
    };
    let context = Context { sender: user.and_then(direct_sender), ..node_context() };
    let old_keys: FxHashSet<_> = old.iter().map(|taint| &taint.key).collect();
    verdict(run(policy, &context.candidate(None), |check, found| {
        if let Check::Taint(check) = check {
            let added = taints.iter().enumerate().filter(|(_, taint)| !old_keys.contains(&taint.key));
            found.extend(
                added
                    .filter_map(|(index, taint)| check(policy, index, taint))
                    .map(|finding| finding.only_warning_if(is_automation)),
            );
        }
    }))
}

/// Where a node and the pools that claim it disagree.
pub fn judge_node(policy: &Policy, node: &Node) -> Verdict {
    verdict(run(policy, &node_context().candidate(None), |check, found| {
        if let Check::Node(check) = check {
            found.extend(check(policy, node));
        }
    }))
}

/// What is wrong with a pool, given the nodes that exist or can be made.
pub fn judge_pool(policy: &Policy, pool: &Pool, nodes: &[&Node]) -> Verdict {
    verdict(run(policy, &node_context().candidate(None), |check, found| {
        if let Check::Pool(check) = check {
            found.extend(check(pool, nodes));
        }
    }))
}

/// What is wrong with where a stored pod runs, on `context.node`. Nothing evicts it, so these only warn.
pub fn judge_running(policy: &Policy, pod: &Pod, context: &Context<'_>) -> Verdict {
    verdict(run_on_pod(policy, pod, context, &Selection::new(policy, pod, context), false, |check, case, found| {
        if let Check::Running(check) = check {
            found.extend(check(case).map(|finding| finding.only_warning_if(true)));
        }
    }))
}

/// The pools that a DaemonSet's template leaves out. `members` has the nodes of each pool.
pub fn judge_coverage(policy: &Policy, template: &Pod, context: &Context<'_>, members: &[Vec<&Node>]) -> Verdict {
    verdict(run_on_pod(
        policy,
        template,
        context,
        &Selection::new(policy, template, context),
        false,
        |check, case, found| {
            if let Check::Coverage(check) = check {
                found.extend(check(case, members));
            }
        },
    ))
}

fn node_context() -> Context<'static> {
    Context::new(Form::Pod, "", "Node")
}

fn pod_findings(
    policy: &Policy,
    pod: &Pod,
    context: &Context<'_>,
    selection: &Selection<'_>,
    is_being_created: bool,
) -> Vec<Finding> {
    let is_whole = matches!(context.form, Form::Pod | Form::Template);
    run_on_pod(policy, pod, context, selection, is_being_created, |check, case, found| match check {
        Check::Toleration(check) => {
            found.extend(case.written.iter().filter_map(|written| Some(written.claim(check(case, written)?))))
        }
        Check::Fields(check) => found.extend(check(case)),
        Check::WholePod(check) if is_whole => found.extend(check(case)),
        _ => {}
    })
}

fn run_on_pod(
    policy: &Policy,
    pod: &Pod,
    context: &Context<'_>,
    selection: &Selection<'_>,
    is_being_created: bool,
    apply: impl Fn(&Check, &Case<'_>, &mut Vec<Finding>),
) -> Vec<Finding> {
    if policy.ignores(context.namespace) || context.form == Form::MirrorPod {
        return Vec::new();
    }
    let mut case = Case::new(policy, pod, context, selection);
    case.is_being_created = is_being_created;
    run(policy, &case.candidate, |check, found| apply(check, &case, found))
}

fn run(policy: &Policy, candidate: &Candidate<'_>, apply: impl Fn(&Check, &mut Vec<Finding>)) -> Vec<Finding> {
    let (mut findings, mut found) = (Vec::new(), Vec::new());
    for rule in RULES {
        rule.checks.iter().for_each(|check| apply(check, &mut found));
        if !found.is_empty() {
            let severity = severity(policy, rule, candidate);
            findings.extend(found.drain(..).filter_map(|finding| Some(finding.of_rule(rule, severity?))));
        }
    }
    findings
}

pub(super) fn severity(policy: &Policy, rule: &Rule, candidate: &Candidate<'_>) -> Option<Severity> {
    policy.severity(rule.id, rule.default).filter(|_| !policy.exempts(rule.id, candidate))
}

/// Of the findings about one toleration, keeps the gravest, and of those the earliest rule's.
fn verdict(findings: Vec<Finding>) -> Verdict {
    let mut gravest = BTreeMap::new();
    for (position, finding) in findings.iter().enumerate() {
        if let Some(cause) = finding.cause {
            let kept = gravest.entry(cause).or_insert((finding.severity, position));
            if finding.severity > kept.0 {
                *kept = (finding.severity, position);
            }
        }
    }
    let kept = findings
        .into_iter()
        .enumerate()
        .filter(|(position, finding)| finding.cause.is_none_or(|cause| gravest[&cause].1 == *position));
    Verdict { findings: kept.map(|(_, finding)| finding).collect() }
}
