//! The sentences of an explanation: its cause, its smallest fix and its notes.

use super::target::{Existence, Prepared};
use super::{ASKED, Blocker, BlockerKind, Explanation, Fixer, NodeGroup, blockers};
use crate::engine::{Missing, Outcome, Parking, RELEASE_COMMAND};
use crate::policy::{Mode, Pool};
use crate::scheduler::WholePod;
use crate::snapshot::{Kind, NewNode, Snapshot, Survey, Trouble};
use crate::text::{counted, listed, printable, quoted};

pub(super) fn recreate(prepared: &Prepared<'_>) -> String {
    if prepared.outcome.mode == Mode::Audit {
        "Create the pod anew while the webhook is in enforce or warn mode, so that it is injected.".to_owned()
    } else {
        "Delete the pod and have it created anew: as it would be made and injected today, it fits.".to_owned()
    }
}

/// Where only the order of pools keeps the pod off nodes that suit it.
pub(super) fn raise_priority(survey: &Survey<'_>, prepared: &Prepared<'_>) -> Option<String> {
    let has_node = |_: &Pool, pod: &WholePod<'_>| {
        let scheduler = survey.scheduler(&prepared.bound, std::slice::from_ref(pod));
        scheduler.any_open_node(&scheduler.occupancy(), 0).is_some()
    };
    let sent = prepared.completed_spec(survey);
    let name = quoted(&survey.better_pool(&prepared.outcome, &prepared.waiting[ASKED], &sent, has_node)?.name);
    Some(format!(
        "The pool {name} selects it too, and suits it: have an administrator give that pool a higher priority."
    ))
}

/// The fix for the nodes that the pod was meant for. If that is someone else's to make, the author's own way comes first.
pub(super) fn smallest_fix(blocked: &[NodeGroup]) -> Option<String> {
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
    pub(super) fn conclude(&mut self, survey: &Survey<'_>, prepared: &Prepared<'_>, everywhere: &[Blocker]) {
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
            self.smallest_fix = Some(format!("{}: {}", finding.path, finding.fix));
            format!("would be refused by the webhook: {}", finding.rule.id())
        } else if let Some(failure) = prepared.failure {
            self.can_be_placed = false;
            format!("cannot have its pods made: {failure}")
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

pub(super) fn notes(survey: &Survey<'_>, prepared: &Prepared<'_>, new_node: &NewNode) -> Vec<String> {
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
        (Existence::Stored, false) => format!("This pod missed injection. Recreated, it would get {changes}"),
        (Existence::Stored, true) => {
            format!("In audit mode nothing is injected. Recreated in enforce or warn mode, it would get {changes}")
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
