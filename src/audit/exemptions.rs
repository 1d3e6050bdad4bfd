//! What each exemption hides, and whether it is still needed and still in force.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::findings::ObjectName;
use crate::policy::Exemption;

const SOON: Duration = Duration::from_secs(14 * 24 * 60 * 60);

#[derive(Serialize)]
pub struct ExemptionUse {
    pub reason: String,
    pub expires: Option<String>,
    pub standing: Standing,
    /// Empty for an exemption that is unused.
    pub hides: BTreeSet<Hidden>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    InForce,
    /// Within two weeks.
    EndsSoon,
    Expired,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Hidden {
    #[serde(flatten)]
    pub object: ObjectName,
    pub rule: &'static str,
}

impl ExemptionUse {
    pub(super) fn new(exemption: &Exemption, now: SystemTime) -> Self {
        let standing = if exemption.has_expired(now) {
            Standing::Expired
        } else if exemption.has_expired(now + SOON) {
            Standing::EndsSoon
        } else {
            Standing::InForce
        };
        let expires = exemption.expires.map(|end| {
            let text = humantime::format_rfc3339_seconds(end).to_string();
            text.strip_suffix("T00:00:00Z").unwrap_or(&text).to_owned()
        });
        Self { reason: exemption.reason.clone(), expires, standing, hides: BTreeSet::new() }
    }
}
