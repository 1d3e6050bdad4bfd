//! Keeps a DaemonSet's pod off a reserved node without refusing it.
//!
//! After one refused pod, the DaemonSet controller drops the nodes that it has not reached and backs off, for up to
//! 1,000 seconds. A pod that is stored and can never be scheduled lets it go on.

use super::patch::{Addition, Patcher};
use super::rules::pool_access;
use super::{Context, Finding, Form, KnownNode, pinned_node, predict};
use crate::model::{Pod, Requirement};
use crate::policy::{Mode, Policy, Severity};

/// For people to find parked pods by. No verdict rests on it.
const PARKED_LABEL: &str = "taintgate.dev/parked";
/// Only on a pod that is about to be refused.
const REFUSED_LABEL: &str = "taintgate.dev/refused";
/// Has the controller make the parked pods anew. Those that are still not allowed are parked again.
pub const RELEASE_COMMAND: &str = "kubectl delete pod -A -l taintgate.dev/parked";

/// Whether this is a DaemonSet's pod that the scheduler has yet to place.
fn can_park(pod: &Pod, context: &Context<'_>) -> bool {
    context.is_daemon() && context.form == Form::Pod && pod.spec.node_name.is_empty()
}

/// Whether the pod's affinity rules out the one node that it names. Kubernetes lets nobody widen that again.
pub fn is_parked(pod: &Pod, context: &Context<'_>) -> bool {
    let rules_out = |node| {
        let mut fields = pod.spec.required_terms().into_iter().flatten().flat_map(|term| &term.match_fields);
        fields.any(|field| !field.admits(Some(node)))
    };
    can_park(pod, context) && pinned_node(pod, context).is_some_and(rules_out)
}

/// What can be told of [`is_barred`] before the node is looked up.
pub fn may_be_barred(policy: &Policy, pod: &Pod, context: &Context<'_>) -> bool {
    policy.mode == Mode::Enforce && policy.has_reserved_pools && can_park(pod, context)
}

/// Whether the policy, in its own mode, keeps this pod off the existing node that it is for.
pub fn is_barred(policy: &Policy, pod: &Pod, context: &Context<'_>) -> bool {
    let bars = |finding: &Finding| finding.is_of(&pool_access::RULE) && finding.severity == Severity::Deny;
    may_be_barred(policy, pod, context)
        && matches!(context.node, KnownNode::Found(_))
        && predict(policy, &mut pod.clone(), context).1.findings.iter().any(bars)
}

/// The patch that parks a barred pod or, if `refuses` says so, that leaves it for validation to refuse.
/// The API server calls again when another mutator changes the pod, and the first decision stands.
pub fn park(pod: &mut Pod, context: &Context<'_>, refuses: impl FnOnce(&Pod) -> bool) -> Vec<Addition> {
    let mut additions = Vec::new();
    let is_decided = is_parked(pod, context) || pod.metadata.labels.contains_key(REFUSED_LABEL);
    let Some(rule_out) = pinned_node(pod, context).filter(|_| !is_decided).map(Requirement::not_on_node) else {
        return additions;
    };
    let mut patcher = Patcher::new(pod, Some(&mut additions));
    if refuses(patcher.pod) {
        patcher.label(REFUSED_LABEL, pool_access::RULE.id);
    } else {
        patcher.append_field_requirement(&rule_out);
        patcher.label(PARKED_LABEL, pool_access::RULE.id);
    }
    additions
}
