//! What a policy would deny and inject in a cluster, and where the cluster has drifted from it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use std::sync::Arc;

use serde::Serialize;

use crate::engine::{self, Finding, Missing, Origin, Outcome, Question, Request, Rule, Subject};
use crate::field_path::FieldPath;
use crate::findings::{ObjectName, Record, Report};
use crate::model::{Controller, Labels};
use crate::policy::{Namespace, Policy, Pool, PoolId};
use crate::snapshot::{Error, Snapshot, StoredPod, parked};
use crate::text::{counted, listed, quoted};
use crate::yaml::SourceError;

#[derive(Default, Serialize)]
pub struct Audit {
    #[serde(skip)]
    pub report: Report,
    pub pools: Vec<PoolSummary>,
    /// What each workload's next pods would be given.
    pub injections: Vec<Injected>,
    pub reach: Vec<Reach>,
    #[serde(skip)]
    pub node_count: usize,
    #[serde(skip)]
    pub pod_count: usize,
    /// For `init`, which exempts them.
    #[serde(skip)]
    pub(crate) denied: Vec<Denied>,
}

#[derive(Serialize)]
pub struct PoolSummary {
    pub name: String,
    pub reserved: bool,
    pub nodes: usize,
    pub pods: usize,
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
}

pub(crate) struct Denied {
    pub object: ObjectName,
    pub controller: Controller,
    pub labels: Labels,
    pub rules: BTreeSet<Rule>,
}

/// Judges every workload as `enforce` would, and every node and pool against each other.
pub fn audit(policy: &Policy, snapshot: &Snapshot) -> Result<Audit, Error> {
    snapshot.require_nodes()?;
    let pools = policy.pools_in(snapshot.namespaces.values(), snapshot.nodes.values());
    let mut pools_by_node = BTreeMap::new();
    for node in snapshot.nodes.values() {
        let own: BTreeSet<_> =
            policy.pools_of(node).iter().chain(&policy.pools_labelling(node)).map(|pool| pool.id.clone()).collect();
        pools_by_node.insert(node.name.as_str(), own);
    }
    let mut groups: BTreeMap<ObjectName, Vec<&StoredPod>> = BTreeMap::new();
    for (name, _) in snapshot.workloads.iter().filter(|(name, workload)| workload.parent(&name.namespace).is_none()) {
        groups.entry(name.clone()).or_default();
    }
    for (key, pod) in snapshot.pods.iter().filter(|(_, pod)| pod.is_active()) {
        groups.entry(snapshot.owner_of(key, pod)).or_default().push(pod);
    }

    let mut auditor = Auditor {
        policy,
        snapshot,
        pools,
        pools_by_node,
        audit: Audit::default(),
        reach: BTreeMap::new(),
        unlabelled: BTreeSet::new(),
    };
    for (name, pods) in groups.iter().filter(|(name, _)| !policy.ignores(&name.namespace)) {
        auditor.workload(name, pods);
    }
    auditor.nodes_and_pools();
    Ok(auditor.finish())
}

struct Auditor<'a> {
    policy: &'a Policy,
    snapshot: &'a Snapshot,
    pools: Vec<Arc<Pool>>,
    pools_by_node: BTreeMap<&'a str, BTreeSet<PoolId>>,
    audit: Audit,
    reach: BTreeMap<(&'a str, PoolId), Reach>,
    unlabelled: BTreeSet<&'a str>,
}

/// What has been found about one workload.
#[derive(Default)]
struct Tally {
    findings: Vec<Finding>,
    changes: BTreeMap<PoolId, (String, String)>,
    applied: BTreeSet<PoolId>,
}

impl<'a> Auditor<'a> {
    fn workload(&mut self, name: &'a ObjectName, pods: &[&StoredPod]) {
        let (mut tally, namespace) = (Tally::default(), Namespace::Named(&name.namespace));
        let template = self.snapshot.workloads.get(name);
        if let Some(workload) = template {
            let (pod, controller) = (workload.template.to_object(), workload.kind.controller());
            let request =
                Request::new(Question::Audit, Subject::Template(&pod, &controller), namespace, Origin::Stated);
            let request = Request { location: FieldPath::of(workload.kind.pod_path()), ..request };
            let outcome = engine::evaluate(self.policy, &request, self.snapshot);
            self.note_next_pod(name, outcome, controller, pod.metadata.labels, &mut tally);
        }
        let mut predicted = HashSet::new();
        for pod in pods {
            let mut object = pod.to_object();
            if template.is_none() && predicted.insert((pod.shape.identity(), &pod.daemon_node)) {
                let request = Request::new(Question::Predict, Subject::Pod(&object), namespace, Origin::Stored);
                let outcome = engine::evaluate(self.policy, &request, self.snapshot);
                self.note_next_pod(
                    name,
                    outcome,
                    Controller::of_pod(&object),
                    object.metadata.labels.clone(),
                    &mut tally,
                );
            }
            object.spec.node_name.clone_from(&pod.node);
            let request = Request::new(Question::Running, Subject::Pod(&object), namespace, Origin::Stored);
            let findings = engine::evaluate(self.policy, &request, self.snapshot).findings;
            for id in self.pools_by_node.get(pod.node.as_str()).into_iter().flatten() {
                let reach = self.reach.entry((&name.namespace, id.clone())).or_default();
                reach.pods += 1;
                let intrudes =
                    |finding: &Finding| finding.hinges_on_namespace && finding.pools.iter().any(|pool| pool.id == *id);
                reach.pods_not_allowed += usize::from(findings.iter().any(intrudes));
            }
            self.audit.pod_count += 1;
            tally.findings.extend(findings);
        }
        self.record(name, tally);
    }

    fn note_next_pod(
        &mut self,
        name: &'a ObjectName,
        outcome: Outcome,
        controller: Controller,
        labels: Labels,
        tally: &mut Tally,
    ) {
        for own in outcome.applied() {
            tally.applied.insert(own.pool.id.clone());
            tally
                .changes
                .extend(own.describe_added().map(|added| (own.pool.id.clone(), (own.pool.name.clone(), added))));
        }
        if outcome.missing.iter().any(|missing| matches!(missing, Missing::NamespaceLabels(_))) {
            self.unlabelled.insert(&name.namespace);
        }
        let rules: BTreeSet<_> =
            outcome.findings.iter().filter(|finding| finding.denies()).map(|finding| finding.rule).collect();
        if !rules.is_empty() {
            self.audit.denied.push(Denied { object: name.clone(), controller, labels, rules });
        }
        tally.findings.extend(outcome.findings);
    }

    fn record(&mut self, name: &'a ObjectName, Tally { findings, changes, applied }: Tally) {
        self.report(name, engine::distinct(findings));
        applied.into_iter().for_each(|id| self.reach.entry((&name.namespace, id)).or_default().workloads += 1);
        if !changes.is_empty() {
            let (pools, changes) = changes.into_values().unzip();
            self.audit.injections.push(Injected { object: name.clone(), pools, changes });
        }
    }

    fn report(&mut self, name: &ObjectName, findings: Vec<Finding>) {
        self.audit.report.objects += 1;
        self.audit.report.findings.extend(findings.into_iter().map(|finding| Record::new(finding, name.clone(), None)));
    }

    fn nodes_and_pools(&mut self) {
        let (policy, snapshot) = (self.policy, self.snapshot);
        if snapshot.only_namespace.is_some() {
            return;
        }
        let judge = |subject| {
            let request = Request::new(Question::Audit, subject, Namespace::None, Origin::Stored);
            engine::evaluate(policy, &request, snapshot).findings
        };
        for node in snapshot.nodes.values() {
            self.report(&ObjectName::new("Node", "", &node.name), judge(Subject::Node(node)));
        }
        for maker in snapshot.node_pools.values() {
            self.report(&ObjectName::new("NodePool", "", &maker.name), judge(Subject::NodePool(maker)));
        }
        for pool in &self.pools {
            let name = ObjectName::new("Pool", "", &pool.name);
            let findings = judge(Subject::Pool(pool)).into_iter();
            self.audit.report.findings.extend(findings.map(|finding| Record::new(finding, name.clone(), None)));
        }
    }

    fn finish(self) -> Audit {
        let Self { policy, snapshot, pools, pools_by_node, mut audit, reach, unlabelled } = self;
        audit.node_count = snapshot.nodes.len();
        for pool in &pools {
            let nodes = pools_by_node.values().filter(|own| own.contains(&pool.id)).count();
            audit.pools.push(PoolSummary { name: pool.name.clone(), reserved: pool.is_reserved(), nodes, pods: 0 });
        }
        for ((namespace, id), reach) in reach {
            let Ok(at) = pools.binary_search_by(|pool| pool.id.cmp(&id)) else { continue };
            audit.pools[at].pods += reach.pods;
            audit.reach.push(Reach { namespace: namespace.to_owned(), pool: pools[at].name.clone(), ..reach });
        }
        let report = &mut audit.report;
        report.findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        report
            .notes
            .extend(snapshot.scope_note().map(|note| format!("{note}, and nodes were not compared with the policy")));
        report.notes.extend(parked::release_note(policy, snapshot, |name| snapshot.nodes.get(name)));
        if !unlabelled.is_empty() {
            let message = format!(
                "the policy selects namespaces by label, but the Namespace objects are missing for {}: {}",
                counted(unlabelled.len(), "namespace"),
                listed(unlabelled.iter().map(|name| quoted(name)))
            );
            report.errors.push(SourceError::new("incomplete", message));
        }
        if snapshot.is_saved && snapshot.pods.is_empty() {
            if snapshot.workloads.is_empty() && report.findings.is_empty() {
                report.errors.push(SourceError::new("incomplete", Error::Incomplete("pods or workloads")));
            } else {
                report.notes.push("the input has no Pods, so nothing is said about what runs where".to_owned());
            }
        }
        audit
    }
}
