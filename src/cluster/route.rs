//! How the API server tells a replica whether a guard is in force: by the path at which it calls the mutator.
//!
//! The path arrives with each review, so every replica acts on the API server's own view, with no watch that could lag.

use std::fmt;

/// On a pod that the validating webhook must judge. The guard judges all others.
pub const REVIEW_LABEL: &str = "taintgate.dev/review";
/// The label's value on a pod that the engine is expected to admit.
pub const REVIEW_NEEDED: &str = "needed";
/// Its value on a pod that the engine is expected to deny.
pub const REVIEW_REFUSED: &str = "refused";

const MUTATE: &str = "/mutate";
/// In place of a fingerprint, while either of two guards may be in force.
const CHANGING: &str = "changing";

/// Fingerprints of a guard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuardId {
    /// Of the part that says in which namespaces it enforces.
    pub scope: String,
    /// Of all of it.
    pub whole: String,
}

impl GuardId {
    /// Matches neither this guard nor `next`, apart from a scope that they share.
    pub fn changing_to(&self, next: &Self) -> Self {
        let scope = if self.scope == next.scope { &self.scope } else { CHANGING };
        Self { scope: scope.to_owned(), whole: CHANGING.to_owned() }
    }

    pub fn unknown() -> Self {
        Self { scope: CHANGING.to_owned(), whole: CHANGING.to_owned() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    /// `/mutate`: the validating webhook sees every pod.
    Direct,
    /// `/mutate/SCOPE/WHOLE`: it sees only labelled pods, and this guard the rest.
    Guarded(GuardId),
}

impl Route {
    pub fn parse(path: &str) -> Option<Self> {
        let rest = path.strip_prefix(MUTATE)?;
        if rest.is_empty() {
            return Some(Self::Direct);
        }
        let (scope, whole) = rest.strip_prefix('/')?.split_once('/')?;
        Some(Self::Guarded(GuardId { scope: scope.to_owned(), whole: whole.to_owned() }))
    }

    /// The route at the end of a webhook's URL or path.
    pub(super) fn at_end_of(address: &str) -> Option<Self> {
        Self::parse(&address[address.rfind(MUTATE)?..])
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct => f.write_str(MUTATE),
            Self::Guarded(GuardId { scope, whole }) => write!(f, "{MUTATE}/{scope}/{whole}"),
        }
    }
}
