//! What a policy would deny, inject and strand in a cluster, and where the cluster has drifted from it.
//!
//! `workloads` puts each workload to the engine, in the modes that `modes` gives. `restart` then schedules all their next
//! pods on paper, and `shortages` reports those that would find no node. Nodes, NodePools, pools and claims are judged here.

mod exemptions;
mod modes;
mod restart;
mod room;
mod shortages;
mod workloads;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;

use self::exemptions::Hidden;
pub use self::exemptions::{ExemptionUse, Standing};
pub(crate) use self::modes::Premise;
use self::modes::modes_note;
use self::restart::Forecaster;
pub use self::room::{PoolSummary, Room};
use self::workloads::Workloads;
use crate::engine::{Finding, Missing, Origin, Outcome, Question, Request, Rule, Subject};
use crate::findings::{ObjectName, Record, Report};
use crate::model::{Claim, ClaimName, Controller, Labels};
use crate::policy::{Mode, Namespace, Policy, Pool};
use crate::snapshot::{Error, Kind, Snapshot, Survey};
use crate::text::{counted, listed, quoted};
use crate::yaml::SourceError;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    #[serde(skip)]
    pub report: Report,
    pub pools: Vec<PoolSummary>,
    /// What each workload's next pods would be given.
    pub injections: Vec<Injected>,
    pub reach: Vec<Reach>,
    pub overflows: Vec<PoolOverflow>,
    pub at_risk: Vec<AtRisk>,
    pub exemptions: Vec<ExemptionUse>,
    /// The namespaces in each mode, as the policy has them today.
    pub modes: BTreeMap<&'static str, Vec<String>>,
    #[serde(skip)]
    pub node_count: usize,
    #[serde(skip)]
    pub pod_count: usize,
    /// For `init`, which exempts them.
    #[serde(skip)]
    pub(crate) denied: Vec<Denied>,
}

#[derive(Serialize)]
pub struct Injected {
    #[serde(flatten)]
    pub object: ObjectName,
    pub pools: Vec<String>,
    pub changes: Vec<String>,
}

/// How one namespace uses one pool.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reach {
    pub namespace: String,
    pub pool: String,
    /// Workloads that the policy sends there.
    pub workloads: usize,
    /// Pods that run there.
    pub pods: usize,
    /// Those of them that are not allowed there.
    pub pods_not_allowed: usize,
    /// DaemonSet pods that are allowed there.
    #[serde(skip)]
    agent_pods: usize,
    #[serde(skip)]
    agent_workloads: usize,
}

impl Reach {
    pub fn pods_besides_agents(&self) -> usize {
        self.pods - self.agent_pods
    }

    pub fn is_only_agents(&self) -> bool {
        self.pods == self.agent_pods && self.workloads == self.agent_workloads
    }
}

/// Workloads that fit one at a time and not together.
#[derive(Serialize)]
pub struct PoolOverflow {
    pub pool: Option<String>,
    pub workloads: Vec<ObjectName>,
}

/// A workload that a restart could leave short, and about which the policy has no say.
#[derive(Serialize)]
pub struct AtRisk {
    #[serde(flatten)]
    pub object: ObjectName,
    /// Whether that is so in every order of scheduling.
    pub certain: bool,
    pub reason: String,
}

pub(crate) struct Denied {
    pub object: ObjectName,
    pub controller: Controller,
    pub labels: Arc<Labels>,
    pub rules: BTreeSet<Rule>,
    /// Those that `pool-access` denies it.
    pub closed_pools: Vec<Arc<Pool>>,
}

/// An audit in the making.
#[derive(Default)]
struct Ledger<'p> {
    premise: Premise<'p>,
    audit: Audit,
    /// By namespace, and by position among the survey's pools.
    reach: BTreeMap<(String, usize), Reach>,
    missing: BTreeSet<Missing>,
    /// The workloads that are denied for want of nodes, alone or with their pool.
    stranded: HashSet<ObjectName>,
}

/// Judges every workload as `enforce` would, and every node and pool against each other.
pub fn audit(policy: &Policy, snapshot: &Snapshot) -> Result<Audit, Error> {
    let mut audit = audit_in(Premise::Enforced, policy, snapshot)?;
    if policy.pools_and_templates().any(|pool| policy.mode_of(pool, Mode::Enforce) == Mode::Audit) {
        audit.add_what_differs(audit_in(Premise::PoolsAsConfigured, policy, snapshot)?);
    }
    audit.report.notes.extend(modes_note(policy, &audit.modes));
    Ok(audit)
}

pub(crate) fn audit_in(premise: Premise<'_>, policy: &Policy, snapshot: &Snapshot) -> Result<Audit, Error> {
    let survey = Survey::new(policy, snapshot)?;
    let mut ledger = Ledger::new(policy, premise);
    let mut workloads = Workloads::judge_all(&survey, &mut ledger);
    let forecast = Forecaster { survey: &survey, plan: &workloads.plan }.forecast();
    shortages::report(&survey, &mut workloads, &forecast, &mut ledger);
    let running: Vec<_> = snapshot.pods.iter().filter_map(|(key, pod)| survey.as_bound(key, pod)).collect();
    ledger.audit.pools = room::summaries(&survey, &running, &workloads.plan, &forecast.nodes);
    ledger.audit.modes =
        namespaces_by_mode(&survey, workloads.judged.iter().map(|judged| judged.name.namespace.as_str()).collect());

    for mut judged in workloads.judged {
        // Its advice, to recreate the pods, would take them down.
        if ledger.stranded.contains(&judged.name) || judged.findings.iter().any(Finding::denies) {
            judged.findings.retain(|finding| finding.rule != Rule::MissingPlacement);
        }
        ledger.add_findings(&judged.name, judged.findings);
    }
    judge_claims(&survey, &mut ledger);
    if snapshot.only_namespace.is_none() {
        judge_nodes_and_pools(&survey, &mut ledger);
    }
    Ok(ledger.finish(&survey))
}

/// Only who would be refused, which is all that `init` needs.
pub(crate) fn denials(policy: &Policy, snapshot: &Snapshot) -> Result<Audit, Error> {
    let survey = Survey::new(policy, snapshot)?;
    let mut ledger = Ledger::new(policy, Premise::Enforced);
    for judged in Workloads::judge_all(&survey, &mut ledger).judged {
        ledger.add_findings(&judged.name, judged.findings);
    }
    judge_claims(&survey, &mut ledger);
    Ok(ledger.audit)
}

fn namespaces_by_mode(survey: &Survey<'_>, namespaces: BTreeSet<&str>) -> BTreeMap<&'static str, Vec<String>> {
    let mut by_mode = BTreeMap::<_, Vec<_>>::new();
    for name in namespaces.into_iter().filter(|name| !survey.policy.ignores(name)) {
        let mode = survey.mode_under(survey.policy, Namespace::Named(name));
        by_mode.entry(mode.as_str()).or_default().push(name.to_owned());
    }
    by_mode
}

fn judge_claims(survey: &Survey<'_>, ledger: &mut Ledger) {
    let snapshot = survey.snapshot;
    for ((namespace, name), stored) in
        snapshot.device_claims.iter().filter(|((namespace, _), _)| snapshot.is_judged(namespace))
    {
        // A claim that was made for a pod only repeats its template.
        let is_copy = matches!(name, ClaimName::Claim(_))
            && stored.claim.metadata.controller().is_some_and(|owner| owner.kind == "Pod");
        if is_copy && snapshot.has_read(Kind::DeviceClaimTemplates) {
            continue;
        }
        let object = ObjectName::new(name.kind(), namespace, name.name());
        let outcome = ledger.judge(survey, &object, Subject::Claim(&stored.claim), Namespace::Named(namespace));
        let rules: BTreeSet<_> =
            outcome.findings.iter().filter(|finding| finding.denies()).map(|finding| finding.rule).collect();
        if !rules.is_empty() {
            ledger.audit.denied.push(Denied {
                object,
                controller: Controller::Nothing,
                labels: Arc::default(),
                rules,
                closed_pools: Vec::new(),
            });
        }
    }
}

fn judge_nodes_and_pools(survey: &Survey<'_>, ledger: &mut Ledger) {
    let nodes = survey.snapshot.nodes.iter().map(|(name, whole)| ("Node", name, Subject::Node(&whole.node)));
    let node_pools = survey.snapshot.node_pools.iter().map(|(name, pool)| ("NodePool", name, Subject::NodePool(pool)));
    let pools =
        survey.membership.pools.iter().map(|members| ("Pool", &members.pool.name, Subject::Pool(&members.pool)));
    for (kind, name, subject) in nodes.chain(node_pools).chain(pools) {
        ledger.judge(survey, &ObjectName::new(kind, "", name), subject, Namespace::None);
    }
}

impl<'p> Ledger<'p> {
    fn new(policy: &Policy, premise: Premise<'p>) -> Self {
        let now = SystemTime::now();
        let exemptions = policy.exemptions.iter().map(|exemption| ExemptionUse::new(exemption, now)).collect();
        Self { premise, audit: Audit { exemptions, ..Audit::default() }, ..Self::default() }
    }

    fn judge(
        &mut self,
        survey: &Survey<'_>,
        name: &ObjectName,
        subject: Subject<'_>,
        namespace: Namespace<'_>,
    ) -> Outcome {
        let request = Request::new(Question::Audit, subject, namespace, Origin::Stored);
        let outcome = survey.evaluate(&Request { modes: self.premise.modes_in(survey, namespace), ..request });
        self.note_outcome(name, &outcome);
        self.add_findings(name, outcome.findings.iter().cloned());
        self.audit.report.objects += usize::from(!matches!(subject, Subject::Pool(_)));
        outcome
    }

    /// Keeps all of an outcome but its findings.
    fn note_outcome(&mut self, name: &ObjectName, outcome: &Outcome) {
        self.missing.extend(outcome.missing.iter().cloned());
        for exempted in &outcome.exempted {
            let hidden = Hidden { object: name.clone(), rule: exempted.finding.rule.id() };
            self.audit.exemptions[exempted.exemption].hides.insert(hidden);
        }
    }

    fn add_findings(&mut self, name: &ObjectName, findings: impl IntoIterator<Item = Finding>) {
        self.audit.report.findings.extend(findings.into_iter().map(|finding| Record::new(finding, name.clone(), None)));
    }

    fn reach(&mut self, namespace: &str, pool: usize) -> &mut Reach {
        self.reach.entry((namespace.to_owned(), pool)).or_default()
    }

    /// Records why the audit cannot be clean.
    fn fail(&mut self, message: impl std::fmt::Display) {
        self.audit.report.errors.push(SourceError::new("incomplete", message));
    }

    fn finish(mut self, survey: &Survey<'_>) -> Audit {
        let snapshot = survey.snapshot;
        self.report_missing(snapshot);
        if snapshot.is_saved && snapshot.pods.is_empty() {
            if snapshot.workloads.is_empty() && self.audit.report.findings.is_empty() {
                self.fail(Error::Incomplete("pods or workloads"));
            } else {
                self.audit
                    .report
                    .notes
                    .push("the input has no Pods, so nothing is said about what runs where".to_owned());
            }
        }
        let Self { mut audit, reach, .. } = self;
        if snapshot.only_namespace.is_some() {
            // The others may be in use elsewhere.
            audit.exemptions.retain(|exemption| !exemption.hides.is_empty());
        }
        audit.node_count = snapshot.nodes.len();
        for ((namespace, position), reach) in reach {
            let pool = &mut audit.pools[position];
            pool.pods += reach.pods;
            pool.has_users |= !reach.is_only_agents();
            audit.reach.push(Reach { namespace, pool: pool.name.clone(), ..reach });
        }
        let Report { findings, notes, .. } = &mut audit.report;
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        notes.extend(snapshot.scope_note().map(|note| format!("{note}, and nodes were not compared with the policy")));
        notes.extend(snapshot.rights_note());
        if survey.policy.reads_device_classes && snapshot.lacks_claim_api {
            notes.push(Claim::NOT_SERVED.to_owned());
        }
        notes.extend(survey.release_note(|_| true));
        audit
    }

    fn report_missing(&mut self, snapshot: &Snapshot) {
        let (mut namespaces, mut classes, mut claims) = (Vec::new(), Vec::new(), Vec::new());
        for missing in &self.missing {
            match missing {
                Missing::NamespaceLabels(name) => namespaces.push(quoted(name)),
                Missing::RuntimeClass(name) if !snapshot.has_read(Kind::RuntimeClasses) => classes.push(quoted(name)),
                Missing::Claim { name, .. } if !snapshot.has_read(Kind::of_claim(name)) => {
                    claims.push(missing.to_string())
                }
                _ => {}
            }
        }
        if !namespaces.is_empty() {
            let (count, names) = (counted(namespaces.len(), "namespace"), listed(namespaces));
            self.fail(format!(
                "the policy selects namespaces by label, but the Namespace objects are missing for {count}: {names}"
            ));
        }
        if !claims.is_empty() {
            self.fail(format!(
                "the policy selects pods by device class, and these could not be read: {}",
                listed(claims)
            ));
        }
        if !classes.is_empty() {
            let why = snapshot.why_unread(Kind::RuntimeClasses);
            self.audit
                .report
                .notes
                .push(format!("{why}, so what {} adds is known only from stored pods", listed(classes)));
        }
        if !snapshot.is_saved && !snapshot.has_read(Kind::NodePools) && snapshot.only_namespace.is_none() {
            self.fail(format!("{}, so they were not compared with the policy", snapshot.why_unread(Kind::NodePools)));
        }
    }
}
