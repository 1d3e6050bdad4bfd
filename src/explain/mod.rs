//! Why a pod can or cannot run on each node.
//!
//! `target` finds the pod. It is completed and injected as the API server and the webhook would, then put to the
//! scheduler's filters. `blockers` puts each obstacle into words, and `groups` folds nodes that are alike.

mod blockers;
mod groups;
mod near_miss;
mod target;

use serde::Serialize;

use self::blockers::Adviser;
pub use self::blockers::{Blocker, BlockerKind, Fixer};
use self::groups::Grouping;
pub use self::groups::NodeGroup;
pub use self::target::Target;
use self::target::{Existence, Prepared};
use crate::engine::{Missing, Outcome, Parking, RELEASE_COMMAND};
use crate::findings::{ObjectName, Record};
use crate::model::Controller;
use crate::policy::{Mode, POOL_LABEL, Policy, Severity};
use crate::scheduler::WholePod;
use crate::snapshot::{Error, Kind, NewNode, Snapshot, Survey, Trouble};
use crate::text::{counted, listed, printable, quoted};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    #[serde(flatten)]
    pub object: ObjectName,
    /// The answer in one line.
    pub cause: String,
    /// Why the scheduler last failed to place it, in its own words.
    pub scheduler_message: Option<String>,
    /// Whether some node passes every filter.
    pub schedulable: bool,
    /// Those nodes.
    pub nodes: Vec<String>,
    /// What can make a node for it, where none passes.
    pub new_node_from: Option<String>,
    /// The node that a stored pod is bound to.
    pub bound_to: Option<String>,
    pub pools: Vec<PoolMatch>,
    /// The nodes that do not admit the pod, the nearest first.
    pub blocked: Vec<NodeGroup>,
    pub smallest_fix: Option<String>,
    /// What the webhook would say of a new pod.
    pub findings: Vec<Record>,
    pub notes: Vec<String>,
    #[serde(skip)]
    can_be_placed: bool,
}

impl Explanation {
    pub fn is_clear(&self) -> bool {
        self.bound_to.is_some()
            || (self.can_be_placed && self.findings.iter().all(|finding| finding.severity != Severity::Deny))
    }
}

#[derive(Serialize)]
pub struct PoolMatch {
    pub name: String,
    pub applied: bool,
    pub reason: String,
}

/// The positions of the two waiting pods: the one asked about, and the one that enforcing would put in its place.
const ASKED: usize = 0;
const ENFORCED: usize = 1;

pub fn explain(policy: &Policy, snapshot: &Snapshot, targets: &[Target]) -> Result<Vec<Explanation>, Error> {
    let survey = Survey::new(policy, snapshot)?;
    targets.iter().map(|target| explain_one(&survey, target)).collect()
}

fn explain_one(survey: &Survey<'_>, target: &Target) -> Result<Explanation, Error> {
    let prepared = target.prepare(survey);
    let Prepared { outcome, submission, written, waiting, followed, .. } = &prepared;
    if outcome.missing.iter().any(|missing| matches!(missing, Missing::NamespaceLabels(_))) {
        return Err(Error::Incomplete("Namespace object with the labels that the policy selects by"));
    }
    let is_daemon = submission.controller() == Controller::DaemonSet;
    let is_labelled = submission.pod.metadata.labels.contains_key(POOL_LABEL);
    let can_be_labelled = !is_daemon && !is_labelled && !survey.policy.ignores(&submission.namespace);
    let adviser =
        Adviser { policy: survey.policy, snapshot: survey.snapshot, outcome, written, can_be_labelled, is_daemon };

    let scheduler = survey.scheduler(&prepared.bound, waiting);
    let occupancy = scheduler.occupancy();
    let everywhere: Vec<_> = followed.troubles.iter().filter_map(blockers::of_trouble).collect();
    let mut grouping = Grouping::new(&adviser);
    grouping.add_nodes(&scheduler, &occupancy, ASKED, &everywhere);
    let nodes = std::mem::take(&mut grouping.open);
    let mut new_node = NewNode::No;
    if nodes.is_empty() && everywhere.is_empty() && !is_daemon {
        new_node = survey.growth.node_for(&waiting[ASKED]);
        if new_node == NewNode::No && waiting[ASKED].spec.node_name.is_empty() {
            survey
                .snapshot
                .node_pools
                .values()
                .for_each(|node_pool| grouping.add_node_pool(node_pool, &waiting[ASKED]));
        }
    }
    let mut explanation = Explanation {
        object: target.name.clone(),
        cause: String::new(),
        scheduler_message: prepared.scheduler_message.clone(),
        schedulable: !nodes.is_empty(),
        can_be_placed: !nodes.is_empty() || matches!(new_node, NewNode::From(_)),
        nodes,
        new_node_from: if let NewNode::From(maker) = &new_node { Some(maker.clone()) } else { None },
        bound_to: prepared.bound_to.clone(),
        pools: outcome
            .pools
            .iter()
            .map(|own| PoolMatch {
                name: own.pool.name.clone(),
                applied: own.reason.is_applied(),
                reason: own.reason.describe(),
            })
            .collect(),
        blocked: grouping.into_sorted(),
        smallest_fix: None,
        findings: outcome
            .findings
            .iter()
            .map(|finding| Record::new(finding.clone(), target.name.clone(), None))
            .collect(),
        notes: notes(survey, &prepared, &new_node),
    };
    if !explanation.can_be_placed && explanation.bound_to.is_none() {
        let would_fit_anew = scheduler.any_open_node(&occupancy, ENFORCED).is_some()
            || matches!(survey.growth.node_for(&waiting[ENFORCED]), NewNode::From(_));
        explanation.smallest_fix = if would_fit_anew && everywhere.is_empty() && !is_daemon {
            Some(recreate(&prepared))
        } else {
            smallest_fix(&explanation.blocked)
        };
    }
    explanation.conclude(survey, &prepared, &everywhere);
    Ok(explanation)
}

fn recreate(prepared: &Prepared<'_>) -> String {
    if prepared.outcome.mode == Mode::Audit || prepared.outcome.applied().any(|own| own.mode == Mode::Audit) {
        "Create the pod anew while the webhook is in enforce or warn mode, so that it is injected.".to_owned()
    } else {
        "Delete the pod and have it created anew: as it would be made and injected today, it fits.".to_owned()
    }
}

/// The fix for the nodes that the pod was meant for. If that is someone else's to make, the author's own way comes first.
fn smallest_fix(blocked: &[NodeGroup]) -> Option<String> {
    let meant = blocked.first()?;
    // Tolerating some other taint would only take the pod where it was never meant to go.
    let is_own_way = |group: &&NodeGroup| {
        group.fixer() == Fixer::Author
            && group.blockers.iter().all(|own| own.kind != BlockerKind::Taint || own.near_miss.is_some())
    };
    let own_way = blocked.iter().find(is_own_way);
    Some(match (meant.fixer(), own_way) {
        (Fixer::Administrator, Some(own)) if meant.closed => own.fix(),
        (Fixer::Administrator, Some(own)) => format!("{} Or else: {}", own.fix(), meant.fix()),
        (Fixer::Nobody, Some(own)) => own.fix(),
        (Fixer::Nobody, None) => "Have an administrator add a node that suits it.".to_owned(),
        _ => meant.fix(),
    })
}

impl Explanation {
    /// Writes the cause. What stops a pod before or after the filters overrides their verdict.
    fn conclude(&mut self, survey: &Survey<'_>, prepared: &Prepared<'_>, everywhere: &[Blocker]) {
        let total = counted(survey.nodes.all.len(), "node");
        let fits = format!("fits {} of {total}: {}", self.nodes.len(), listed(&self.nodes));
        let gates = &prepared.waiting[ASKED].spec.scheduling_gates;
        let refusal = if prepared.existence == Existence::Stored {
            None
        } else {
            prepared.outcome.findings.iter().find(|own| own.denies())
        };
        let cause = if let Some(node) = &self.bound_to {
            format!(
                "is bound to {node}, and {}",
                if self.schedulable { fits } else { format!("would fit none of {total} again") }
            )
        } else if let Some(finding) = refusal {
            self.smallest_fix = Some(finding.fix.clone());
            format!("would be refused by the webhook: {}", finding.rule.id())
        } else if let Some(parking) = &prepared.outcome.parking {
            let first =
                if matches!(parking, Parking::Releasable) { "Delete" } else { "Settle the denial, then delete" };
            let release = format!("{first} the parked pods: {RELEASE_COMMAND}");
            // No edit opens a node to this pod.
            self.blocked
                .iter_mut()
                .flat_map(|group| &mut group.blockers)
                .for_each(|blocker| blocker.fix.clone_from(&release));
            self.smallest_fix = Some(release);
            "cannot be placed. The webhook parked this pod, to keep its DaemonSet off a reserved node".to_owned()
        } else if !gates.is_empty() && prepared.existence == Existence::Stored {
            self.can_be_placed = false;
            format!(
                "waits for its scheduling gates to be removed: {}",
                listed(gates.iter().map(|gate| quoted(&gate.name)))
            )
        } else if let Some(blocker) = everywhere.first() {
            format!("cannot be placed: {}", blocker.detail)
        } else if let Some(maker) = &self.new_node_from {
            format!("fits none of {total} now, and {maker} can make one for it")
        } else if !self.schedulable {
            format!("fits none of {total}{}", self.blocked.first().map(nearest_cause).unwrap_or_default())
        } else if let (Some(_), Some(doubt)) = (&self.scheduler_message, doubt(survey, prepared)) {
            // The scheduler knows more than the filters here do, and it has said no.
            self.can_be_placed = false;
            format!("is Pending, although it {fits}. {doubt}")
        } else {
            fits
        };
        self.cause = printable(&format!("{} {cause}", self.object)).into_owned();
    }
}

fn nearest_cause(group: &NodeGroup) -> String {
    let node_pools = group.node_pools.iter().map(|name| format!("the NodePool {name}"));
    let places = listed(group.nodes.iter().cloned().chain(node_pools));
    let closed = match (&group.pool, group.closed) {
        (Some(pool), true) => format!(", in the pool {}, which is closed to it", quoted(pool)),
        _ => String::new(),
    };
    let reasons = group.blockers.iter().map(|blocker| match blocker.kind {
        BlockerKind::Taint => format!("the untolerated {}", blocker.describe()),
        BlockerKind::NodeSelector | BlockerKind::Affinity | BlockerKind::NodeName => {
            format!("no match for its {}", blocker.describe())
        }
        _ => blocker.describe(),
    });
    format!(". Nearest, {places}{closed}: {}", listed(reasons))
}

/// Why a pod that passes every filter may still not be placed.
fn doubt(survey: &Survey<'_>, prepared: &Prepared<'_>) -> Option<String> {
    let of_claims = prepared.followed.troubles.iter().find_map(|trouble| describe_trouble(survey.snapshot, trouble));
    of_claims
        .or_else(|| Some(format!("Its room is not known, since {}", survey.snapshot.why_room_is_unknown()?)))
        .or_else(|| Some(format!("This leaves out {}", prepared.followed.left_out(&prepared.waiting[ASKED].demands)?)))
}

/// For a trouble that does not block the pod outright.
fn describe_trouble(snapshot: &Snapshot, trouble: &Trouble) -> Option<String> {
    Some(match trouble {
        Trouble::Unread(kind) => format!("Its claims could not be followed, since {}", snapshot.why_unread(*kind)),
        Trouble::Unbound { claim, has_class: true } => {
            format!(
                "The PersistentVolumeClaim {} is not bound, and where its volume can be made was not judged",
                quoted(claim)
            )
        }
        Trouble::Unallocated(claim) => {
            format!(
                "The {}, and which devices are free and meet its selectors was not judged",
                blockers::unallocated(claim)
            )
        }
        Trouble::DeviceTaints { claim, request, taints, is_all: false } => format!(
            "The request {} of the {claim} does not tolerate the device taint {}, which some of its devices have",
            quoted(request),
            listed(taints)
        ),
        _ => return None,
    })
}

fn notes(survey: &Survey<'_>, prepared: &Prepared<'_>, new_node: &NewNode) -> Vec<String> {
    let (snapshot, pod) = (survey.snapshot, &prepared.waiting[ASKED]);
    let mut notes = injection_notes(prepared.existence, &prepared.outcome);
    notes.extend(
        prepared
            .replaces
            .iter()
            .map(|name| format!("Explained as the replacement of {name}, whose room it could take")),
    );
    if !pod.spec.scheduling_gates.is_empty() && prepared.existence != Existence::Stored {
        notes.push("The scheduler leaves it alone until its scheduling gates are removed".to_owned());
    }
    if let NewNode::Perhaps(maker) = new_node {
        notes.push(format!("Whether {maker} can make a node that suits it is not known"));
    }
    notes.extend(prepared.followed.troubles.iter().filter_map(|trouble| describe_trouble(snapshot, trouble)));
    notes.extend(left_out(snapshot, pod));
    for missing in &prepared.outcome.missing {
        if let (Missing::RuntimeClass(_) | Missing::Claim { .. }, false) =
            (missing, prepared.existence == Existence::Stored)
        {
            notes.push(format!("Judged without {missing}, which was not found"));
        }
    }
    notes.dedup();
    notes.into_iter().map(|note| note + ".").collect()
}

fn injection_notes(existence: Existence, outcome: &Outcome) -> Vec<String> {
    let changes = |is_audited: bool| {
        let pools = outcome.pools.iter().filter(|own| (own.mode == Mode::Audit) == is_audited);
        pools.filter_map(|own| own.describe_added()).collect::<Vec<_>>().join("; ")
    };
    let notes = [false, true].into_iter().map(|is_audited| (is_audited, changes(is_audited)));
    let note = |(is_audited, changes)| match (existence, is_audited) {
        (Existence::Stored, _) => {
            format!("This pod missed injection. Recreated in enforce or warn mode, it would get {changes}")
        }
        (Existence::DaemonTemplate, _) => {
            format!("The controller picks nodes by the template, which does not get {changes}")
        }
        (Existence::New, false) => format!("Explained after the webhook injects {changes}"),
        (Existence::New, true) => format!("In audit mode nothing is injected. In enforce mode it would get {changes}"),
    };
    notes.filter(|(_, changes)| !changes.is_empty()).map(note).collect()
}

/// What the filters do not model or could not read, as far as this pod has it.
fn left_out(snapshot: &Snapshot, pod: &WholePod<'_>) -> Vec<String> {
    let (demands, mut notes) = (&pod.demands, Vec::new());
    if let (Some(why), true) = (snapshot.why_room_is_unknown(), demands.competes_for_room()) {
        notes.push(format!("What else takes up the nodes is not known, since {why}"));
    }
    if demands.selects_namespaces() && !snapshot.has_read(Kind::Namespaces) {
        notes.push(format!(
            "Its namespaceSelector could not be judged, since {}",
            snapshot.why_unread(Kind::Namespaces)
        ));
    }
    if snapshot.lacks_node_pools() {
        notes.push(format!(
            "Nodes that Karpenter could make were not counted, since {}",
            snapshot.why_unread(Kind::NodePools)
        ));
    }
    if let Some(name) = &demands.other_scheduler {
        notes.push(format!("It is placed by the scheduler {}, whose own rules are not known", quoted(name)));
    }
    if demands.is_in_gang {
        notes.push("It is scheduled with a group of pods, which was not judged".to_owned());
    }
    if demands.priority > 0 || demands.names_priority_class {
        notes.push("It may preempt pods of lower priority, which was not judged".to_owned());
    }
    notes
}
