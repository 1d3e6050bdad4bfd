//! Whether the guard is sure to admit a pod, so that the mutator need not label it for the validating webhook.
//!
//! This errs towards the label, which costs one more call. Erring the other way would have the guard refuse a pod
//! while a replica answers, which the comparison on random pods in `tests/cluster` looks for.

use super::rules::is_denied;
use crate::engine::{Outcome, Rule};
use crate::model::names::is_extended_resource;
use crate::model::{Pod, Toleration};
use crate::policy::Policy;
use crate::scheduler::built_in;

/// With no more entries than this in any list, a pod stays well inside the API server's limit on cost.
const MAX_ENTRIES: usize = 64;
/// The rules whose CEL form may refuse more than the engine does, and that only warn by default.
const STRICTER_IN_CEL: [Rule; 4] =
    [Rule::TaintValueMismatch, Rule::LifecycleToleration, Rule::MissingAffinity, Rule::MissingToleration];

/// `outcome` is the engine's verdict on `pod`, which has been injected.
pub fn is_sure_to_admit(policy: &Policy, pod: &Pod, outcome: &Outcome) -> bool {
    let spec = &pod.spec;
    // An exemption may end before the guard looks.
    if !outcome.findings.is_empty() || !outcome.exempted.is_empty() || !outcome.missing.is_empty() || is_crowded(pod) {
        return false;
    }
    // The guard takes longer to check a pod's placement than the API server takes to make a second call.
    if !outcome.pools.is_empty() {
        return false;
    }
    let has_pools = !policy.pools.is_empty() || !policy.families.is_empty();
    if (has_pools && !spec.node_name.is_empty()) || (policy.reads_device_classes && !spec.resource_claims.is_empty()) {
        return false;
    }

    let is_default =
        |own: &&Toleration| built_in::as_default(own).is_some_and(|(_, seconds)| seconds == built_in::DEFAULT_SECONDS);
    let is_known = |key: &str| {
        key.is_empty()
            || policy.taints.knows(key)
            || (is_extended_resource(key) && spec.resources().any(|named| named.name == key))
    };
    let written: Vec<_> = spec.tolerations.iter().filter(|own| !is_default(own)).collect();
    if written.iter().any(|own| !is_known(&own.key) || !(own.is_equal() || own.is_exists())) {
        return false;
    }
    let is_bare = written.is_empty() && spec.node_selector.is_empty() && spec.required_terms().is_none();
    if !is_bare && STRICTER_IN_CEL.iter().any(|rule| is_denied(policy, *rule)) {
        return false;
    }
    if !policy.has_reserved_pools {
        return true;
    }
    let touched =
        [policy.pools_opened_by(&spec.tolerations), policy.pools_partly_opened_by(&spec.tolerations)].concat();
    touched.iter().all(|opened| !opened.pool.is_reserved())
}

fn is_crowded(Pod { metadata, spec }: &Pod) -> bool {
    let terms =
        spec.required_terms().unwrap_or_default().iter().chain(spec.preferences().iter().map(|own| &own.preference));
    let affinity: usize = terms.flat_map(|term| &term.match_expressions).map(|own| 1 + own.values.len() / 8).sum();
    let counts = [
        spec.tolerations.len(),
        affinity,
        spec.required_terms().map_or(0, <[_]>::len),
        spec.resources().count() / 4,
        metadata.labels.len() / 4,
    ];
    counts.into_iter().any(|count| count > MAX_ENTRIES)
}
