//! Why a pod can or cannot run on each node.

mod blockers;
mod target;

use std::collections::BTreeMap;

use serde::Serialize;

pub use self::blockers::{Blocker, Obstacle};
use self::blockers::{Way, blockers};
pub use self::target::Target;
use crate::engine::{self, Origin, Outcome, Parking, PoolOutcome, Question, Reason, Request, Subject};
use crate::findings::{ObjectName, Record};
use crate::manifest::PodForm;
use crate::model::{Controller, Node, Pod};
use crate::policy::{Gap, Mode, Namespace, POOL_LABEL, Policy, Pool, Severity};
use crate::scheduler::built_in;
use crate::snapshot::{Error, Snapshot};
use crate::text::{listed, quoted};

const LIMITS: &str = "Only taints, nodeSelector and node affinity were considered. Resources, volumes, ports, pod affinity and topology spread are outside this view.";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    #[serde(flatten)]
    pub object: ObjectName,
    /// Whether some node's taints and labels admit the pod.
    pub schedulable: bool,
    /// Those nodes.
    pub nodes: Vec<String>,
    /// The node that a stored pod is bound to.
    pub bound_to: Option<String>,
    pub pools: Vec<PoolMatch>,
    /// The nodes that do not admit the pod, the nearest first.
    pub blocked: Vec<NodeGroup>,
    pub smallest_fix: Option<String>,
    /// What the webhook would say of a new pod.
    pub findings: Vec<Record>,
    pub notes: Vec<String>,
}

impl Explanation {
    pub fn is_clear(&self) -> bool {
        self.bound_to.is_some()
            || (self.schedulable && self.findings.iter().all(|finding| finding.severity != Severity::Deny))
    }
}

#[derive(Serialize)]
pub struct PoolMatch {
    pub name: String,
    pub applied: bool,
    pub reason: String,
}

/// Nodes that block the pod for the same reasons.
#[derive(Serialize)]
pub struct NodeGroup {
    pub nodes: Vec<String>,
    pub pool: Option<String>,
    pub blockers: Vec<Blocker>,
}

pub fn explain(
    policy: &Policy,
    snapshot: &Snapshot,
    Target { name, mut pod, path, controller, bound_to }: Target,
) -> Result<Explanation, Error> {
    snapshot.require_nodes()?;
    let is_stored = controller.is_none();
    let subject = match &controller {
        None | Some((PodForm::Pod, _)) => Subject::Pod(&pod),
        Some((_, controller)) => Subject::Template(&pod, controller),
    };
    let origin = if is_stored { Origin::Stored } else { Origin::Stated };
    let request = Request::new(Question::Explain, subject, Namespace::Named(&name.namespace), origin);
    let outcome = engine::evaluate(policy, &Request { location: path, ..request }, snapshot);
    if outcome.gaps.contains(&Gap::NamespaceLabels) {
        return Err(Error::Incomplete("Namespace object with the labels that the policy selects by"));
    }
    let injected = outcome.pod.clone().unwrap_or_else(|| pod.clone());
    let is_daemon = controller.map_or_else(|| Controller::of_pod(&pod), |(_, own)| own) == Controller::DaemonSet;
    let is_placed_before_injection = is_daemon && !is_stored;

    let mut notes = Vec::new();
    let changes = outcome.pools.iter().filter_map(|own| own.describe_added()).collect::<Vec<_>>().join("; ");
    let is_injected = !is_stored && policy.mode != Mode::Audit && !is_placed_before_injection;
    if !changes.is_empty() {
        notes.push(match (is_injected, is_stored) {
            (true, _) => format!("Explained after the webhook injects {changes}."),
            (_, true) => {
                format!("This pod missed injection. Recreated in enforce or warn mode, it would get {changes}.")
            }
            _ if is_placed_before_injection => {
                format!("The controller picks nodes by the template, which does not get {changes}.")
            }
            _ => format!("In audit mode nothing is injected. In enforce mode it would get {changes}."),
        });
    }
    let would_injection_help = !changes.is_empty()
        && !is_injected
        && !is_daemon
        && snapshot.nodes.values().any(|node| injected.spec.fits(node));
    if is_injected {
        pod = injected;
    }
    if !is_stored {
        built_in::add_to(&mut pod.spec, is_daemon);
    }
    if !pod.spec.scheduling_gates.is_empty() {
        notes.push(format!(
            "The scheduler leaves it alone until its scheduling gates are removed: {}.",
            listed(pod.spec.scheduling_gates.iter().map(|gate| quoted(&gate.name)))
        ));
    }

    let (nodes, mut blocked) =
        group_nodes(policy, snapshot, &pod, &outcome, (policy.ignores(&name.namespace), is_daemon));
    if nodes.is_empty() {
        let makers =
            snapshot.node_pools.values().filter(|maker| maker.can_run(&pod.spec)).map(|maker| quoted(&maker.name));
        notes.extend(
            Some(listed(makers))
                .filter(|names| !names.is_empty())
                .map(|names| format!("Karpenter could make a node for it from {names}.")),
        );
    }
    if outcome.parking.is_some() {
        notes.push("The webhook parked this pod, to keep its DaemonSet off a reserved node.".to_owned());
        let first =
            if matches!(outcome.parking, Some(Parking::Held)) { "Settle the denial, then delete" } else { "Delete" };
        let release = format!("{first} the parked pods: {}", engine::RELEASE_COMMAND);
        // No edit opens a node to this pod.
        blocked.iter_mut().flat_map(|group| &mut group.blockers).for_each(|blocker| blocker.fix.clone_from(&release));
    } else if is_stored && nodes.is_empty() && bound_to.is_none() {
        notes.push(
            "A stored pod can only gain tolerations. For any other fix, edit its owner's template or recreate it."
                .to_owned(),
        );
    }
    notes.push(LIMITS.to_owned());
    let smallest_fix = match blocked.first().filter(|_| nodes.is_empty() && bound_to.is_none()) {
        Some(_) if would_injection_help => {
            Some("Create the pod anew while the webhook is in enforce or warn mode, so that it is injected.".to_owned())
        }
        nearest => nearest.map(NodeGroup::fix),
    };
    let findings = outcome.findings.into_iter().map(|finding| Record::new(finding, name.clone(), None)).collect();
    let pools = outcome
        .pools
        .iter()
        .map(|PoolOutcome { pool, reason, .. }| PoolMatch {
            name: pool.name.clone(),
            applied: reason.is_applied(),
            reason: describe(*reason),
        })
        .collect();
    Ok(Explanation {
        object: name.clone(),
        schedulable: !nodes.is_empty(),
        nodes,
        bound_to,
        pools,
        blocked,
        smallest_fix,
        findings,
        notes,
    })
}

impl NodeGroup {
    /// What it takes to open these nodes.
    pub fn fix(&self) -> String {
        let mut fixes: Vec<_> = self.blockers.iter().map(|blocker| blocker.fix.as_str()).collect();
        fixes.dedup();
        fixes.join(" ")
    }
}

fn group_nodes(
    policy: &Policy,
    snapshot: &Snapshot,
    pod: &Pod,
    outcome: &Outcome,
    (is_ignored, is_daemon): (bool, bool),
) -> (Vec<String>, Vec<NodeGroup>) {
    let mut groups = BTreeMap::<_, Vec<String>>::new();
    let pool_of = |node: &Node| policy.pools_of(node).into_iter().min_by_key(|pool| !pool.claims(node));
    let way_into = |pool: &Pool| {
        let would_label_help =
            policy.mode != Mode::Audit && !is_daemon && !pod.metadata.labels.contains_key(POOL_LABEL);
        match (is_ignored, outcome.may_use(pool)) {
            (false, false) => Way::None,
            (false, true) if would_label_help => Way::Label,
            _ => Way::Toleration,
        }
    };
    for node in snapshot.nodes.values() {
        let pool = pool_of(node);
        let blockers = blockers(policy, &pod.spec, node, pool.as_deref().map(|pool| (pool, way_into(pool))));
        groups
            .entry((pool.filter(|_| !blockers.is_empty()).map(|pool| pool.name.clone()), blockers))
            .or_default()
            .push(node.name.clone());
    }
    let open = groups.remove(&(None, Vec::new())).unwrap_or_default();
    let mut blocked: Vec<_> =
        groups.into_iter().map(|((pool, blockers), nodes)| NodeGroup { nodes, pool, blockers }).collect();
    // A near miss shows where the author meant the pod to go, and so does a selector that the node meets.
    blocked.sort_by_key(|group| {
        let count =
            |is_counted: fn(&Blocker) -> bool| group.blockers.iter().filter(|blocker| is_counted(blocker)).count();
        (
            count(|blocker| blocker.kind != Obstacle::Taint && blocker.near_miss.is_none()),
            count(|blocker| blocker.near_miss.is_none()),
            count(|blocker| !blocker.is_authors),
            group.blockers.len(),
        )
    });
    (open, blocked)
}

fn describe(reason: Reason) -> String {
    match reason {
        Reason::NamedByLabel => format!("the label {POOL_LABEL} names it"),
        Reason::SelectedByWorkloads => "its workloads list selects this pod".to_owned(),
        Reason::NotAllowed => "it is reserved, and its allow list does not include this pod".to_owned(),
        Reason::Outranked => "its workloads list selects this pod, but another required pool comes first".to_owned(),
        Reason::Confined => "the label names it, but another pool confines this pod".to_owned(),
        Reason::WouldOpenReservedPool => "with the other pools' tolerations, it would open a reserved pool".to_owned(),
    }
}
