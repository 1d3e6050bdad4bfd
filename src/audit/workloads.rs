//! Puts each workload and its running pods to the engine, and plans their restart.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::restart::{Comeback, Plan, WorkloadId};
use super::{AtRisk, Denied, Injected, Ledger};
use crate::engine::{self, Finding, Outcome, Question, Rule};
use crate::findings::ObjectName;
use crate::model::{Controller, Labels, PodSpec};
use crate::policy::{Namespace, PoolId, Severity};
use crate::scheduler::nodes::is_virtual;
use crate::snapshot::{
    Blindness, ClaimFollower, Group, Key, Kind, NextPod, Shape, StoredPod, Submission, Successors, Survey,
};
use crate::text::printable;

/// What is kept of a workload until the restart has been forecast.
pub(super) struct Judged {
    pub name: ObjectName,
    pub findings: Vec<Finding>,
    /// One of its next pods, by which a shortage is put to the engine.
    pub next: Option<Rc<NextPod>>,
    /// Whether it is known to have no pod now and to start none by itself.
    pub is_dormant: bool,
}

impl Judged {
    /// Adds a finding of a shortage. Of those that a DaemonSet has on several nodes, one is kept.
    pub fn add(&mut self, finding: Finding) {
        self.findings = engine::distinct(self.findings.drain(..).chain([finding]));
    }
}

pub(super) struct Workloads<'s, 'a> {
    survey: &'s Survey<'a>,
    claims: ClaimFollower<'a>,
    pub judged: Vec<Judged>,
    pub plan: Plan<'a>,
    /// For each pod that restarts.
    pub blindness: Vec<Blindness>,
}

/// What has been found about one workload. Its replicas repeat each other, so each thing is kept once.
#[derive(Default)]
struct Tally {
    findings: Vec<Finding>,
    /// The pools that it is sent to, each with its name and what its pods would gain.
    applied: BTreeMap<PoolId, (String, Option<String>)>,
    next: Option<Rc<NextPod>>,
}

impl<'s, 'a> Workloads<'s, 'a> {
    pub fn judge_all(survey: &'s Survey<'a>, ledger: &mut Ledger) -> Self {
        let claims = ClaimFollower::new(survey.snapshot);
        let mut all = Self { survey, claims, judged: Vec::new(), plan: Plan::default(), blindness: Vec::new() };
        for (name, group) in survey.snapshot.groups() {
            if survey.snapshot.is_judged(&name.namespace) {
                all.judge(name, &group, ledger);
            } else {
                all.plan.staying.extend(group.pods.iter().filter_map(|(key, pod)| survey.as_bound(key, pod)));
            }
        }
        all
    }

    fn judge(&mut self, name: ObjectName, group: &Group<'a>, ledger: &mut Ledger) {
        let is_ignored = self.survey.policy.ignores(&name.namespace);
        let modes = ledger.premise.modes_in(self.survey, Namespace::Named(&name.namespace));
        let mut successors = Successors::new(self.survey, group, modes);
        let mut tally = Tally::default();
        if let Some(next) = successors.of_template(Question::Audit) {
            tally.add_next(&name, Rc::new(next), ledger);
        }
        // An operator makes its finished pods again, and they are all that shows what it sends.
        let is_idle = group.pods.iter().all(|(_, pod)| !pod.is_active());
        let is_over = is_idle && group.workload.is_none();
        let mut on_nodes = HashMap::new();
        for &(key, pod) in &group.pods {
            if !pod.is_active() {
                if is_over && pod.has_finished() {
                    tally.add_next(&name, successors.of(pod), ledger);
                }
                continue;
            }
            if !is_ignored {
                self.judge_running(&name, pod, &mut on_nodes, &mut tally, ledger);
            }
            // A DaemonSet's template has been judged against every node.
            let next = (group.workload.is_none() || !pod.is_daemon()).then(|| successors.of(pod));
            if let Some(next) = &next {
                tally.add_next(&name, next.clone(), ledger);
            }
            self.plan_restart(self.judged.len(), key, pod, next.as_deref());
        }
        if let (true, Some(next)) = (is_idle, &tally.next) {
            self.plan_idle(&name, group, next);
        }
        let mut findings = tally.findings;
        if is_over && name.kind == "Pod" {
            // Nothing shows that a finished pod without an owner will be sent again.
            findings.iter_mut().for_each(|finding| finding.severity = Severity::Warn);
            findings.retain(|finding| finding.rule.default_severity() == Severity::Deny);
        }
        if !is_over {
            ledger.note_pools(self.survey, &name, tally.applied, tally.next.as_deref());
        }
        ledger.audit.report.objects += usize::from(!is_ignored);
        if let Some(failure) = group.workload.and_then(|workload| workload.failure.as_ref()) {
            let reason = format!("Its pods cannot be made just now: {}", printable(failure));
            ledger.audit.at_risk.push(AtRisk { object: name.clone(), certain: true, reason });
        }
        let is_dormant = group.pods.is_empty() && name.kind != "CronJob" && self.survey.snapshot.has_read(Kind::Pods);
        self.judged.push(Judged { name, findings, next: tally.next, is_dormant });
    }

    /// `known` says, for each kind of pod on each kind of node, whether it is not allowed there.
    fn judge_running(
        &self,
        name: &ObjectName,
        pod: &StoredPod,
        known: &mut HashMap<(*const PodSpec, *const Labels, &'s [usize], bool), bool>,
        tally: &mut Tally,
        ledger: &mut Ledger,
    ) {
        let pools = self.survey.membership.pools_of(&pod.node);
        let kind = (Arc::as_ptr(&pod.shape.spec), Arc::as_ptr(&pod.shape.labels), pools, pod.node.is_empty());
        let is_intruder = *known.entry(kind).or_insert_with(|| {
            let mut submission = Submission::of_stored(&name.namespace, pod.to_pod());
            submission.pod.spec.node_name.clone_from(&pod.node);
            let modes = ledger.premise.modes_in(self.survey, Namespace::Named(&name.namespace));
            let mut outcome = self.survey.evaluate(&submission.request(Question::Running, modes));
            if pod.node.is_empty() {
                outcome.findings.retain(|finding| finding.rule != Rule::PoolAccess);
            }
            tally.add(name, &outcome, ledger);
            outcome.findings.iter().any(|finding| finding.rule == Rule::PoolAccess)
        });
        for &pool in pools {
            let reach = ledger.reach(&name.namespace, pool);
            reach.pods += 1;
            let is_intruder = is_intruder && self.survey.membership.pools[pool].pool.is_reserved();
            reach.pods_not_allowed += usize::from(is_intruder);
            reach.agent_pods += usize::from(pod.is_daemon() && !is_intruder);
        }
        ledger.audit.pod_count += 1;
    }

    fn plan_restart(&mut self, workload: WorkloadId, key: &'a Key, pod: &StoredPod, next: Option<&NextPod>) {
        let node = self.survey.nodes.find(&pod.node);
        let is_on_virtual_node = node.is_some_and(|node| is_virtual(&self.survey.nodes.all[node].node));
        let is_held = pod.is_parked || !pod.shape.spec.scheduling_gates.is_empty();
        let is_unchanged = next.is_none_or(|next| Arc::ptr_eq(&next.shape.spec, &next.without_policy));
        if pod.is_mirror() || is_held || (is_on_virtual_node && is_unchanged) {
            return self.plan.staying.extend(self.survey.as_bound(key, pod));
        }
        let followed = self.claims.for_new_pod(&key.0, &pod.claims);
        let blindness = followed.blindness(self.survey.snapshot, &next.map_or(&pod.shape, |next| &next.shape).demands);
        let was_injected = pod.annotations.pools.is_some();
        let is_held_back = was_injected && pod.node.is_empty() && !is_unchanged && !pod.is_daemon();
        let (shapes, pool, comeback) = match next {
            Some(next) if !pod.is_daemon() => {
                // What an earlier policy gave the pod is part of how it runs today, if it does.
                let spec = if was_injected && !is_held_back { &pod.shape.spec } else { &next.without_policy };
                // Labels that came after its creation will come again, and other pods' affinities may select them.
                let labels = if next.shape.labels.iter().all(|(key, value)| pod.shape.labels.get(key) == Some(value)) {
                    &pod.shape.labels
                } else {
                    &next.shape.labels
                };
                let after = Shape { labels: labels.clone(), ..next.shape.clone() };
                let comeback = if next.outcome.denies() { Comeback::Denied } else { Comeback::Returns };
                ([Shape { spec: spec.clone(), ..after.clone() }, after], next.required_pool(), comeback)
            }
            // Injection cannot move a DaemonSet's pod.
            _ => {
                let shape = pod.pinned_shape();
                ([shape.clone(), shape], None, Comeback::ToItsNode)
            }
        };
        self.plan.add(
            workload,
            shapes.map(|shape| shape.to_whole(&key.0, followed.attachments.clone(), node)),
            pool,
            comeback,
            is_held_back,
        );
        self.blindness.push(blindness);
    }

    /// Adds one pod for a workload that has none running, unless it is plain that it will have no more.
    fn plan_idle(&mut self, name: &ObjectName, group: &Group<'a>, next: &NextPod) {
        let is_done = matches!(name.kind.as_str(), "Job" | "Pod") && !group.pods.is_empty();
        let is_daemon = next.submission.controller() == Controller::DaemonSet;
        if is_done || is_daemon || next.outcome.denies() || Arc::ptr_eq(&next.shape.spec, &next.without_policy) {
            return;
        }
        let claims = group.workload.map(|workload| &workload.claims).or(group.pods.first().map(|(_, pod)| &pod.claims));
        let followed = claims.map(|claims| self.claims.for_new_pod(&name.namespace, claims)).unwrap_or_default();
        let before = Shape { spec: next.without_policy.clone(), ..next.shape.clone() };
        self.blindness.push(Blindness { unread: None, left_out: followed.left_out(&next.shape.demands) });
        let pods =
            [&before, &next.shape].map(|shape| shape.to_whole(group.namespace, followed.attachments.clone(), None));
        self.plan.add(self.judged.len(), pods, next.required_pool(), Comeback::Idle, false);
    }
}

impl Tally {
    fn add(&mut self, name: &ObjectName, outcome: &Outcome, ledger: &mut Ledger) {
        ledger.note_outcome(name, outcome);
        self.findings = engine::distinct(self.findings.drain(..).chain(outcome.findings.iter().cloned()));
    }

    fn add_next(&mut self, name: &ObjectName, next: Rc<NextPod>, ledger: &mut Ledger) {
        if self.next.as_ref().is_some_and(|last| Rc::ptr_eq(last, &next)) {
            return;
        }
        self.add(name, &next.outcome, ledger);
        for own in next.outcome.injected() {
            let (_, added) = self.applied.entry(own.pool.id.clone()).or_insert_with(|| (own.pool.name.clone(), None));
            if added.is_none() {
                *added = own.describe_added();
            }
        }
        let denials = next.outcome.findings.iter().filter(|finding| finding.severity == Severity::Deny);
        let rules: BTreeSet<_> = denials.clone().map(|finding| finding.rule).collect();
        let closed = denials.filter(|finding| finding.rule == Rule::PoolAccess).flat_map(|finding| &finding.pools);
        let closed_pools = closed.cloned().collect();
        if !rules.is_empty() {
            let (controller, labels) = (next.submission.controller(), next.shape.labels.clone());
            ledger.audit.denied.push(Denied { object: name.clone(), controller, labels, rules, closed_pools });
        }
        self.next = Some(next);
    }
}

impl Ledger<'_> {
    fn note_pools(
        &mut self,
        survey: &Survey<'_>,
        name: &ObjectName,
        applied: BTreeMap<PoolId, (String, Option<String>)>,
        next: Option<&NextPod>,
    ) {
        let is_agent = next.is_some_and(|next| next.submission.controller() == Controller::DaemonSet);
        for pool in applied.keys().filter_map(|id| survey.membership.position(id)) {
            let reach = self.reach(&name.namespace, pool);
            reach.workloads += 1;
            reach.agent_workloads += usize::from(is_agent);
        }
        let (pools, changes): (Vec<_>, Vec<_>) =
            applied.into_values().filter_map(|(pool, added)| Some((pool, added?))).unzip();
        if !changes.is_empty() {
            self.audit.injections.push(Injected { object: name.clone(), pools, changes });
        }
    }
}
