//! Learns the seconds of the two tolerations that the API server adds. Its flags set them, and no API tells them.
//!
//! A pod's `managedFields` name every field that its sender wrote. Where they lack `tolerations`, the pair is the API
//! server's own.

use std::sync::{Mutex, PoisonError};

use memchr::memmem;

use crate::model::Pod;
use crate::scheduler::built_in::{DEFAULT_SECONDS, find_default_pair};

#[derive(Default)]
pub(super) struct DefaultSeconds(Mutex<Option<[i64; 2]>>);

impl DefaultSeconds {
    /// What is known once this pod has been seen. `review` is the text that it came in.
    pub fn learn(&self, pod: &Pod, review: &[u8]) -> Option<[i64; 2]> {
        let mut learnt = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some((position, seconds)) = find_default_pair(&pod.spec.tolerations) else { return *learnt };
        if *learnt == Some(seconds) || memmem::find(review, br#""fieldsV1""#).is_none() {
            return *learnt;
        }
        if memmem::find(review, br#""f:tolerations""#).is_none() {
            *learnt = Some(seconds);
        }
        // The sender wrote some tolerations, so a pair with none before it is the sender's.
        learnt.or((position == 0).then_some([DEFAULT_SECONDS; 2]))
    }
}
