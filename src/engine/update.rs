//! An update is denied only for what it adds. An improvement adds nothing.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Rule;
use super::applicant::{Applicant, Form};
use super::case::{Case, Stage, pool_label_path};
use super::finding::{Fact, Tie};
use super::inquiry::Inquiry;
use super::pods::{Trial, as_applicant};
use super::rules::pool_access;
use super::selection::{AuditedPools, Selection};
use super::verdict::Verdict;
use super::{Finding, Origin, Subject, park};
use crate::policy::{Mode, Severity};

use crate::model::{Pod, Toleration};
use crate::policy::each::EACH;

/// An old violation never blocks an update. On a template it warns that the next pods will be refused.
pub(super) fn keep_what_is_new(applicant: &Applicant<'_>, pod: &Pod, old: Subject<'_>, verdict: &mut Verdict) {
    let inquiry = applicant.inquiry;
    if verdict.findings.is_empty() {
        return;
    }
    let old_verdict = as_applicant(inquiry, old, inquiry.request.origin, |old, pod| Trial::in_modes(old, pod).verdict);
    let old_findings = OldFindings::new(&old_verdict.findings);
    let old_pod = if let Subject::Pod(old) = old { Some(old) } else { None };
    // Nothing is injected into a stored pod, so a label cannot move it. Quarantine and failover rely on relabelling.
    let is_relabelled = old_pod.is_some_and(|old| old.spec == pod.spec);
    verdict.findings.retain_mut(|finding| {
        if !old_findings.cover(finding) {
            if is_relabelled && finding.path != pool_label_path() {
                finding.severity = Severity::Warn;
            }
            return true;
        }
        if finding.severity == Severity::Deny {
            finding.severity = Severity::Warn;
            finding.problem.push_str(match finding.mode {
                Mode::Enforce => " This update is let through, but the next pods will be refused.",
                Mode::Warn | Mode::Audit => " In enforce mode its next pods would be refused.",
            });
        }
        applicant.form == Form::Template
    });
    if old_pod.is_some_and(|old| !old.spec.scheduling_gates.is_empty()) && pod.spec.scheduling_gates.is_empty() {
        let fresh = judge_release(inquiry, pod).into_iter();
        let fresh: Vec<_> = fresh.filter(|own| verdict.findings.iter().all(|said| said.path != own.path)).collect();
        verdict.findings.extend(fresh);
    }
}

/// Removing the last scheduling gate lets the pod onto nodes, so it needs its access anew.
fn judge_release(inquiry: &Inquiry<'_>, pod: &Pod) -> Vec<Finding> {
    // Whoever removes a DaemonSet pod's gate is not its controller. It is then judged by its one node, so a forged owner gains nothing.
    let origin = if park::daemon_node(pod).is_some() && !pod.metadata.annotations.claims_mirror {
        Origin::Stored
    } else {
        inquiry.request.origin
    };
    as_applicant(inquiry, Subject::Pod(pod), origin, |applicant, completed| {
        let selection = Selection::new(applicant, pod, AuditedPools::Include);
        let case = Case::new(applicant, pod, &selection, Stage::Arriving, completed.may_gain);
        let mut findings = Verdict::weigh(applicant, pool_access::on_release(&case)).findings;
        for finding in &mut findings {
            finding.problem.push_str(" Removing its last scheduling gate would let it be placed there.");
            finding.fix =
                "Delete the pod, or have an administrator add this workload to the pool's allow list.".to_owned();
        }
        findings
    })
}

/// What was already wrong with the object that an update replaces.
pub(super) struct OldFindings<'f> {
    facts: FxHashSet<(Rule, &'f Fact)>,
    /// For each key, value and effect, the longest that it was tolerated. An absent part took in any.
    tolerated: FxHashMap<[Option<&'f str>; 3], i64>,
    /// The families of which every member was reached, by rank.
    whole_families: FxHashSet<(Rule, usize, Tie)>,
}

fn reach(toleration: &Toleration) -> [Option<&str>; 3] {
    let unless_empty = |text| Some(text).filter(|text: &&str| !text.is_empty());
    let value = (!toleration.is_exists()).then_some(toleration.value.as_str());
    [unless_empty(&toleration.key), value, unless_empty(&toleration.effect)]
}

fn seconds(toleration: &Toleration) -> i64 {
    toleration.toleration_seconds.unwrap_or(i64::MAX)
}

impl<'f> OldFindings<'f> {
    pub fn new(findings: &'f [Finding]) -> Self {
        let facts: FxHashSet<_> =
            findings.iter().flat_map(|old| old.facts.iter().map(|fact| (old.rule, fact))).collect();
        let (mut tolerated, mut whole_families) = (FxHashMap::default(), FxHashSet::default());
        for (rule, fact) in &facts {
            match fact {
                Fact::Tolerates(toleration) if toleration.is_exists() || toleration.is_equal() => {
                    let longest = tolerated.entry(reach(toleration)).or_insert(i64::MIN);
                    *longest = seconds(toleration).max(*longest);
                }
                Fact::Pool(pool, tie) if pool.value.as_deref() == Some(EACH) => {
                    whole_families.insert((*rule, pool.rank, *tie));
                }
                _ => {}
            }
        }
        Self { facts, tolerated, whole_families }
    }

    pub fn cover(&self, finding: &Finding) -> bool {
        finding.facts.iter().all(|fact| self.facts.contains(&(finding.rule, fact)) || self.had_more(finding.rule, fact))
    }

    fn had_more(&self, rule: Rule, fact: &Fact) -> bool {
        match fact {
            Fact::Tolerates(toleration) => {
                let [key, value, effect] = reach(toleration);
                let value = if toleration.is_equal() { value } else { None };
                let wider = [[key, value], [key, None], [None, None]].into_iter();
                let mut wider = wider.flat_map(|[key, value]| [[key, value, effect], [key, value, None]]);
                wider.any(|reach| self.tolerated.get(&reach).is_some_and(|longest| *longest >= seconds(toleration)))
            }
            // To reach one member of a family is less than to reach them all.
            Fact::Pool(pool, tie) => self.whole_families.contains(&(rule, pool.rank, *tie)),
            Fact::Written(_) | Fact::Text(_) => false,
        }
    }
}
