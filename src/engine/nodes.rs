//! The steps of evaluating a node, a NodePool, a list of taints or a pool.

use super::applicant::{Applicant, Identity};
use super::finding::Cause;
use super::inquiry::Inquiry;
use super::rules::{self, Check, NodeTaint};
use super::update::OldFindings;
use super::verdict::{self, Verdict};
use super::{Finding, Origin, Outcome, Question, Rule, Subject};
use crate::field_path::FieldPath;
use crate::model::Taint;
use crate::policy::Severity;

pub(super) fn evaluate(inquiry: &Inquiry<'_>) -> Outcome {
    let request = inquiry.request;
    if request.question == Question::Mutate {
        return Outcome::default();
    }
    let identity = Identity::new(inquiry, request.subject, request.origin);
    let applicant = Applicant::new(inquiry, &identity, None);
    let mut found =
        if request.question == Question::WithoutRules { Vec::new() } else { check(inquiry, request.subject) };
    if let Some(old) = request.old {
        let old = check(inquiry, old);
        let old = OldFindings::new(&old);
        found.retain(|finding| !old.cover(finding));
    }
    for finding in &mut found {
        finding.path = request.location.join(&finding.path);
        if matches!(request.origin, Origin::Automated(_)) {
            finding.severity = Severity::Warn;
        }
    }
    found.extend(verdict::observed(&applicant, |_| None));
    let mut verdict = Verdict::weigh(&applicant, found);
    verdict.keep_one_for_each_cause();
    Outcome { mode: applicant.mode, findings: verdict.findings, exempted: verdict.exempted, ..Outcome::default() }
}

fn check(inquiry: &Inquiry<'_>, subject: Subject<'_>) -> Vec<Finding> {
    let lists: Vec<(&[&str], &[Taint])> = match subject {
        Subject::Node(node) => vec![(&["spec", "taints"], &node.taints)],
        Subject::NodePool(pool) => vec![
            (&["spec", "template", "spec", "taints"], &pool.taints),
            (&["spec", "template", "spec", "startupTaints"], &pool.startup_taints),
        ],
        Subject::Taints(taints) => vec![(&[], taints)],
        _ => Vec::new(),
    };
    let mut taints = Vec::new();
    for (list, own) in lists {
        for (index, taint) in own.iter().enumerate() {
            taints.push(NodeTaint { taint, path: FieldPath::of(list).index(index), cause: Cause::Taint(taints.len()) });
        }
    }
    let (policy, is_audit) = (inquiry.policy, inquiry.request.question == Question::Audit);
    rules::run(Rule::ALL.iter().copied(), |check, found| match (check, subject) {
        (Check::Taint(check), _) => found.extend(taints.iter().filter_map(|taint| check(policy, taint))),
        (Check::Node(check), Subject::Node(node)) if is_audit => found.extend(check(policy, node)),
        (Check::NodePool(check), Subject::NodePool(pool)) => found.extend(check(policy, pool)),
        (Check::Pool(check), Subject::Pool(pool)) => found.extend(check(inquiry, pool)),
        _ => {}
    })
}
