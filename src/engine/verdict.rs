//! From what the rules object to, to what is reported: severities, node agents, exemptions, modes, and one finding
//! for each mistake.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::applicant::{Applicant, Form};
use super::finding::{Cause, Fact};
use super::{Exempted, Finding, Observation, Rule};
use crate::field_path::FieldPath;
use crate::policy::{Answer, Pool, Severity};
use crate::text::{printable, shortened};

const MAX_CONTACT_CHARS: usize = 200;

#[derive(Default)]
pub(super) struct Verdict {
    pub findings: Vec<Finding>,
    pub exempted: Vec<Exempted>,
}

/// The exemptions of one rule that match the applicant, or might, by position.
pub(super) struct Exemptions<'a> {
    applicant: &'a Applicant<'a>,
    matching: Vec<(usize, Answer)>,
}

impl<'a> Exemptions<'a> {
    pub fn of(applicant: &'a Applicant<'a>, rule: Rule) -> Self {
        let mut matching = Vec::new();
        for (position, exemption) in applicant.policy.exemptions.iter().enumerate() {
            if exemption.silences(rule.id(), applicant.inquiry.request.now) {
                matching.push((position, exemption.matcher.matches(&applicant.candidate)));
            }
        }
        matching.retain(|(_, answer)| *answer != Answer::No);
        matching.sort_by_key(|(_, answer)| *answer != Answer::Yes);
        Self { applicant, matching }
    }

    /// The surest exemption that covers a finding about this pool, or about none.
    fn covering(&self, pool: Option<&Pool>) -> Option<(usize, Answer)> {
        self.matching.iter().copied().find(|(position, _)| {
            let exemption = &self.applicant.policy.exemptions[*position];
            pool.map_or(exemption.pools.is_none(), |pool| exemption.covers(pool))
        })
    }

    pub fn cover_pool(&self, pool: &Pool) -> Answer {
        self.covering(Some(pool)).map_or(Answer::No, |(_, answer)| answer)
    }

    /// A finding about several pools is covered only if each of them is. The least sure of those exemptions is given.
    fn cover(&self, pools: &[Arc<Pool>]) -> Option<(usize, Answer)> {
        if pools.is_empty() {
            return self.covering(None);
        }
        let each: Vec<_> = pools.iter().map(|pool| self.covering(Some(pool))).collect::<Option<_>>()?;
        each.into_iter().min_by_key(|(_, answer)| *answer == Answer::Yes)
    }
}

impl Verdict {
    /// Applies the policy to what some rules found.
    pub fn weigh(applicant: &Applicant<'_>, found: Vec<Finding>) -> Self {
        let mut verdict = Self::default();
        let mut exemptions = BTreeMap::new();
        for finding in found {
            let rule = finding.rule;
            let Some(severity) = applicant.policy.severity(rule.id(), finding.default_severity) else { continue };
            let mode = applicant.mode_about(&finding.pools);
            let finding = Finding { severity: severity.min(finding.severity), mode, ..finding };
            let Some(mut finding) = unless_node_agent(applicant, finding) else { continue };
            match exemptions.entry(rule).or_insert_with(|| Exemptions::of(applicant, rule)).cover(&finding.pools) {
                Some((exemption, Answer::Yes)) => {
                    verdict.exempted.push(Exempted { finding, exemption });
                    continue;
                }
                Some((_, answer @ Answer::Unknown(gap))) => {
                    applicant.inquiry.rely_on(answer);
                    let since = applicant.inquiry.describe(gap);
                    finding.problem +=
                        &format!(" An exemption may cover this, and could not be judged, since {since}.");
                    finding.severity = Severity::Warn;
                }
                Some((_, Answer::No)) | None => {}
            }
            verdict.findings.push(with_contact(finding));
        }
        verdict
    }

    pub fn append(&mut self, mut other: Self) {
        self.findings.append(&mut other.findings);
        self.exempted.append(&mut other.exempted);
    }

    /// Of the findings with one cause, keeps the gravest, and of those the earliest. Observations are all kept.
    pub fn keep_one_for_each_cause(&mut self) {
        let gravity = |finding: &Finding| (finding.denies(), finding.severity);
        let mut gravest: BTreeMap<Cause, usize> = BTreeMap::new();
        for (position, finding) in self.findings.iter().enumerate() {
            let Some(cause) = finding.cause else { continue };
            let kept = gravest.entry(cause).or_insert(position);
            if gravity(finding) > gravity(&self.findings[*kept]) {
                *kept = position;
            }
        }
        let mut positions = 0..;
        self.findings.retain(|finding| {
            let position = positions.next();
            finding.observation.is_some() || finding.cause.is_none_or(|cause| gravest.get(&cause) == position.as_ref())
        });
    }
}

/// Drops a finding that a node agent is spared, and softens it for what may be one.
fn unless_node_agent(applicant: &Applicant<'_>, mut finding: Finding) -> Option<Finding> {
    if !finding.rule.spares_node_agents() {
        return Some(finding);
    }
    finding.hinges_on_namespace |= applicant.is_daemon();
    match applicant.is_node_agent() {
        Answer::Yes => None,
        // The operator behind a bare list may run its pods in any namespace.
        Answer::No => Some(finding.only_warning_if(applicant.form == Form::Tolerations)),
        Answer::Unknown(_) => Some(finding.only_warning_if(true)),
    }
}

fn with_contact(mut finding: Finding) -> Finding {
    if let Some(contact) = finding.pools.iter().find_map(|pool| pool.contact.as_deref()) {
        finding.fix += &format!(" Contact: {}", printable(&shortened(contact.trim(), MAX_CONTACT_CHARS)));
    }
    finding
}

/// The request's observations as findings. `cause_at` tells which of the subject's entries a path lies in.
pub(super) fn observed(applicant: &Applicant<'_>, cause_at: impl Fn(&FieldPath) -> Option<Cause>) -> Vec<Finding> {
    let observations = applicant.inquiry.request.observations.iter().enumerate();
    let to_finding = |(position, seen): (usize, &Observation)| {
        let finding =
            Finding::new(seen.rule, Fact::Text(seen.problem.clone()), seen.path.clone(), &seen.problem, &seen.fix);
        let finding = finding.about(&seen.pools).caused_by(cause_at(&seen.path)).only_warning_if(!seen.is_certain);
        Finding { observation: Some(position), suggestion: seen.suggestion.clone(), ..finding }
    };
    observations.map(to_finding).collect()
}
