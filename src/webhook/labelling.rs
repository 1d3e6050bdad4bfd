//! The mutator's second job beside a guard: choosing which new pods the validating webhook must see.

use crate::cluster::{GuardId, REVIEW_NEEDED, REVIEW_REFUSED};
use crate::engine::Outcome;
use crate::guard;
use crate::model::Pod;
use crate::policy::{Mode, Policy};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Judge {
    /// It will admit the pod, and the engine has nothing to say.
    Guard,
    /// The guard does not enforce in this namespace, where nothing may be changed, so the mutator gives the warnings.
    Mutator,
    /// The pod gets the review label with this value.
    Validator(&'static str),
}

/// `own` is the guard that this replica's policy compiles to, and `installed` the one that the API server named.
/// `verdict` is the engine's on the injected pod, if it could give one.
pub(super) fn choose(
    policy: &Policy,
    own: Option<&GuardId>,
    installed: &GuardId,
    pod: &Pod,
    verdict: Option<&Outcome>,
) -> Judge {
    let Some(verdict) = verdict else { return Judge::Validator(REVIEW_NEEDED) };
    if verdict.denies() {
        Judge::Validator(REVIEW_REFUSED)
    } else if verdict.mode != Mode::Enforce && own.is_some_and(|own| own.scope == installed.scope) {
        Judge::Mutator
    } else if own == Some(installed) && guard::is_sure_to_admit(policy, pod, verdict) {
        Judge::Guard
    } else {
        Judge::Validator(REVIEW_NEEDED)
    }
}
