//! Keeps a DaemonSet's pod off a reserved node without refusing it.
//!
//! After one refused pod, the DaemonSet controller drops the nodes that it has not reached and backs off, for up to
//! 1,000 seconds. A pod that is stored and can never be scheduled lets it go on.

use super::applicant::{Applicant, Form};
use super::patch::Patcher;
use super::rules::pool_access;
use super::verdict::Verdict;
use super::{Finding, Modes, Parking, Rule};
use crate::model::{Controller, Pod, Requirement};
use crate::policy::Mode;

/// For people to find parked pods by. No verdict rests on it.
const PARKED_LABEL: &str = "taintgate.dev/parked";
/// Only on a pod that is about to be refused.
const REFUSED_LABEL: &str = "taintgate.dev/refused";
/// Has the controller make the parked pods anew. Those that are still not allowed are parked again.
pub const RELEASE_COMMAND: &str = "kubectl delete pod -A -l taintgate.dev/parked";

/// The one node that the DaemonSet controller made this pod for, if its owner reference is to be believed.
pub fn daemon_node(pod: &Pod) -> Option<&str> {
    match pod.spec.required_terms()? {
        [term] if Controller::of_pod(pod) == Controller::DaemonSet => term.named_node(),
        _ => None,
    }
}

/// Whether the pod's affinity rules out the one node that it names. Kubernetes lets nobody widen that again.
pub fn is_parked(pod: &Pod) -> bool {
    let mut fields = pod.spec.required_terms().into_iter().flatten().flat_map(|term| &term.match_fields);
    pod.spec.node_name.is_empty() && daemon_node(pod).is_some_and(|node| fields.any(|field| !field.admits(Some(node))))
}

/// The node of a DaemonSet's pod that the scheduler has yet to place, if the policy in its own modes keeps it off.
fn barred_node<'p>(applicant: &Applicant<'_>, pod: &'p Pod) -> Option<&'p str> {
    let can_park = applicant.is_daemon() && applicant.form == Form::Pod && pod.spec.node_name.is_empty();
    if !can_park || !applicant.policy.has_reserved_pools || applicant.is_ignored() {
        return None;
    }
    let (name, applicant) = (daemon_node(pod)?, applicant.in_modes(Modes::Configured));
    if applicant.mode != Mode::Enforce {
        return None;
    }
    let found = pool_access::on_existing_node(&applicant, name);
    Verdict::weigh(&applicant, found).findings.iter().any(Finding::denies).then_some(name)
}

/// For a new pod. The API server calls again when another mutator changes it, and the first decision stands.
pub(super) fn of_new(applicant: &Applicant<'_>, pod: &Pod) -> Option<Parking> {
    if !applicant.is_daemon() || is_parked(pod) || pod.metadata.labels.contains_key(REFUSED_LABEL) {
        return None;
    }
    let rule_out = Requirement::not_on_node(barred_node(applicant, pod)?);
    let (mut refuse, mut park) = (Patcher::recording(pod), Patcher::recording(pod));
    refuse.label(REFUSED_LABEL, Rule::PoolAccess.id());
    park.append_field_requirement(&rule_out);
    park.label(PARKED_LABEL, Rule::PoolAccess.id());
    Some(Parking::Due { refuse: refuse.finish().1, park: park.finish().1 })
}

pub(super) fn of_stored(applicant: &Applicant<'_>, pod: &Pod) -> Option<Parking> {
    if !applicant.is_daemon() || !is_parked(pod) {
        return None;
    }
    Some(if barred_node(applicant, pod).is_some() { Parking::Held } else { Parking::Releasable })
}
