//! Remembers which DaemonSets have had a pod refused. The first refusal becomes an event that tells the owner why;
//! more would only make the controller back off.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};

use crate::model::Pod;

const REVISION_LABEL: &str = "controller-revision-hash";
/// Forgetting them all costs each DaemonSet one more refusal.
const MAX_REMEMBERED: usize = 10_000;

#[derive(Default)]
pub(super) struct Refusals {
    hasher: RandomState,
    revisions: Mutex<HashSet<u64>>,
}

impl Refusals {
    /// Notes a refusal of `pod`, and says whether it is the first for this revision of its DaemonSet.
    pub fn is_first(&self, pod: &Pod) -> bool {
        let owner = pod.metadata.controller().map(|owner| &owner.uid);
        let revision = self.hasher.hash_one((owner, pod.metadata.labels.get(REVISION_LABEL)));
        let mut revisions = self.revisions.lock().unwrap_or_else(PoisonError::into_inner);
        if revisions.len() == MAX_REMEMBERED {
            revisions.clear();
        }
        revisions.insert(revision)
    }
}
