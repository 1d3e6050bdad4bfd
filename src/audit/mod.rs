//! What a policy would deny and inject in a cluster, and where the cluster has drifted from it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;

use crate::engine::rules::pool_access;
use crate::engine::{self, Context, Finding, TaintAuthor, Verdict};
use crate::field_path::FieldPath;
use crate::findings::{ObjectName, Record, Report};
use crate::model::{Labels, Node, Pod};
use crate::policy::{Policy, PoolId, Severity};
use crate::snapshot::item::NodePool;
use crate::snapshot::{Error, Snapshot, parked};
use crate::snapshot::{Shape, StoredPod};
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
    pub controller: String,
    pub labels: Labels,
    pub rules: BTreeSet<&'static str>,
}

/// Judges every workload as `enforce` would, and every node and pool against each other.
pub fn audit(policy: &Policy, snapshot: &Snapshot) -> Result<Audit, Error> {
    snapshot.require_nodes()?;
    let mut members: Vec<Vec<&Node>> = vec![Vec::new(); policy.pools.len()];
    let mut pools_by_node = BTreeMap::new();
    for node in snapshot.nodes.values() {
        let pools: Vec<_> = policy
            .pools
            .iter()
            .filter(|pool| pool.claims(node) || pool.has_tainted(node))
            .map(|pool| pool.id)
            .collect();
        pools.iter().for_each(|id| members[*id].push(node));
        pools_by_node.insert(node.name.as_str(), pools);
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
        members,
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
    members: Vec<Vec<&'a Node>>,
    pools_by_node: BTreeMap<&'a str, Vec<PoolId>>,
    audit: Audit,
    reach: BTreeMap<(&'a str, PoolId), Reach>,
    unlabelled: BTreeSet<&'a str>,
}

/// What has been found about one workload. Its replicas repeat each other, so each thing is kept once.
#[derive(Default)]
struct Tally {
    findings: Vec<Finding>,
    seen: HashSet<(&'static str, FieldPath, Severity)>,
    changes: BTreeMap<PoolId, String>,
    applied: BTreeSet<PoolId>,
}

impl Tally {
    fn add(&mut self, verdict: Verdict) {
        self.findings.extend(
            verdict
                .findings
                .into_iter()
                .filter(|finding| self.seen.insert((finding.rule, finding.path.clone(), finding.severity))),
        );
    }
}

impl<'a> Auditor<'a> {
    fn workload(&mut self, name: &'a ObjectName, pods: &[&StoredPod]) {
        let mut tally = Tally::default();
        let template = self.snapshot.workloads.get(name);
        if let Some(workload) = template {
            let (mut pod, path) = (workload.template.to_object(), FieldPath::of(workload.kind.pod_path));
            let context =
                self.snapshot.inform(Context::of_manifest(workload.kind, &name.namespace), Some(&pod.spec.node_name));
            if context.is_daemon() {
                tally.add(engine::judge_coverage(self.policy, &pod, &context, &self.members).within(&path));
            }
            let verdict = self.predict(name, &mut pod, &context, &workload.template, &mut tally);
            tally.add(verdict.within(&path));
        }
        let mut predicted = HashSet::new();
        for pod in pods {
            let node = pod.daemon_node.as_deref().unwrap_or(&pod.node);
            let mut object = pod.to_object();
            let context = self.snapshot.inform(Context::of_stored(&object, &name.namespace), Some(node));
            self.running(name, pod, &object, &context, &mut tally);
            // A DaemonSet's pods are judged by their nodes, which its template cannot show.
            let node_taints =
                pod.daemon_node.as_ref().and_then(|name| self.snapshot.nodes.get(name)).map(|node| &node.taints);
            if (template.is_none() || pod.is_daemon()) && predicted.insert((pod.shape.identity(), node_taints)) {
                let context = if pod.daemon_node.is_some() { context } else { self.snapshot.inform(context, None) };
                if template.is_none() {
                    let verdict = self.predict(name, &mut object, &context, &pod.shape, &mut tally);
                    tally.add(verdict);
                } else {
                    let findings = engine::predict(self.policy, &mut object, &context).1.findings;
                    tally.add(Verdict {
                        findings: findings.into_iter().filter(|finding| finding.is_of(&pool_access::RULE)).collect(),
                    });
                }
            }
        }
        self.record(name, tally);
    }

    fn predict(
        &mut self,
        name: &'a ObjectName,
        pod: &mut Pod,
        context: &Context<'_>,
        shape: &Shape,
        tally: &mut Tally,
    ) -> Verdict {
        let (injection, verdict) = engine::predict(self.policy, pod, context);
        tally.changes.extend(injection.pools.iter().map(|added| (added.pool.id, added.describe(pod))));
        tally.applied.extend(injection.selection.applied().map(|pool| pool.id));
        if context.lacked_namespace_labels() {
            self.unlabelled.insert(&name.namespace);
        }
        let rules: BTreeSet<_> = verdict
            .findings
            .iter()
            .filter(|finding| finding.severity == Severity::Deny)
            .map(|finding| finding.rule)
            .collect();
        if !rules.is_empty() {
            self.audit.denied.push(Denied {
                object: name.clone(),
                controller: context.kind.to_string(),
                labels: Labels::clone(&shape.labels),
                rules,
            });
        }
        verdict
    }

    fn running(
        &mut self,
        name: &'a ObjectName,
        pod: &StoredPod,
        object: &Pod,
        context: &Context<'_>,
        tally: &mut Tally,
    ) {
        let mut verdict = engine::judge_running(self.policy, object, context);
        verdict.findings.retain(|finding| !finding.is_of(&pool_access::RULE) || !pod.node.is_empty());
        let is_intruder = verdict.has(&pool_access::RULE);
        for id in self.pools_by_node.get(pod.node.as_str()).into_iter().flatten() {
            let reach = self.reach.entry((&name.namespace, *id)).or_default();
            reach.pods += 1;
            reach.pods_not_allowed += usize::from(is_intruder && self.policy.pools[*id].is_reserved());
        }
        self.audit.pod_count += 1;
        tally.add(verdict);
    }

    fn record(&mut self, name: &'a ObjectName, Tally { mut findings, changes, applied, .. }: Tally) {
        // Once its pods are known to be refused, the warnings that they might be add nothing.
        if findings.iter().any(|finding| finding.is_of(&pool_access::RULE) && finding.severity == Severity::Deny)
            && name.kind == "DaemonSet"
        {
            findings.retain(|finding| !finding.is_of(&pool_access::RULE) || finding.severity == Severity::Deny);
        }
        self.report(name, findings);
        applied.into_iter().for_each(|id| self.reach.entry((&name.namespace, id)).or_default().workloads += 1);
        if !changes.is_empty() {
            let pools = changes.keys().map(|id| self.policy.pools[*id].name.clone()).collect();
            self.audit.injections.push(Injected {
                object: name.clone(),
                pools,
                changes: changes.into_values().collect(),
            });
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
        let typos = |node: &Node, path| {
            engine::judge_taints(policy, &node.taints, &[], TaintAuthor::Person(None))
                .within(&FieldPath::of(path))
                .findings
        };
        for node in snapshot.nodes.values() {
            self.report(
                &ObjectName::new("Node", "", &node.name),
                [typos(node, &["spec", "taints"]), engine::judge_node(policy, node).findings].concat(),
            );
        }
        for NodePool { node, .. } in snapshot.node_pools.values() {
            self.report(
                &ObjectName::new("NodePool", "", &node.name),
                typos(node, &["spec", "template", "spec", "taints"]),
            );
        }
        for pool in &policy.pools {
            let possible: Vec<_> =
                snapshot.node_pools.values().map(|maker| maker.node_meeting(&pool.requirements)).collect();
            let nodes: Vec<_> = self.members[pool.id].iter().copied().chain(&possible).collect();
            let name = ObjectName::new("Pool", "", &pool.name);
            self.audit.report.findings.extend(
                engine::judge_pool(policy, pool, &nodes)
                    .findings
                    .into_iter()
                    .map(|finding| Record::new(finding, name.clone(), None)),
            );
        }
    }

    fn finish(self) -> Audit {
        let Self { policy, snapshot, members, mut audit, reach, unlabelled, .. } = self;
        audit.node_count = snapshot.nodes.len();
        audit.pools = policy
            .pools
            .iter()
            .map(|pool| PoolSummary {
                name: pool.name.clone(),
                reserved: pool.is_reserved(),
                nodes: members[pool.id].len(),
                pods: 0,
            })
            .collect();
        for ((namespace, id), reach) in reach {
            audit.pools[id].pods += reach.pods;
            audit.reach.push(Reach { namespace: namespace.to_owned(), pool: policy.pools[id].name.clone(), ..reach });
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
