//! The one verdict behind the webhook, `check` and the cluster commands.
//!
//! [`evaluate`] is the only entry. It takes a [`Request`], which says what is judged and who sent it, and a [`Cluster`],
//! which answers what the object itself cannot tell. It returns an [`Outcome`] with the pools, the patch, the findings
//! and what could not be known. It is synchronous, and opens no file and no connection.
//!
//! For a pod, `pods` runs these steps: `applicant` works out who the pod is, `selection` chooses its pools, `inject` adds
//! their placement, the `rules` look at the result as a `case`, and `verdict` applies severities, exemptions and modes.
//! `nodes` does the like for nodes, NodePools and pools.

mod access;
mod applicant;
mod case;
mod cluster;
mod completion;
mod finding;
mod inject;
mod injected;
mod inquiry;
mod known_objects;
mod nodes;
mod outcome;
mod park;
mod patch;
mod pods;
mod request;
mod restore;
mod rules;
mod selection;
mod speller;
mod update;
mod verdict;

pub use applicant::{CONTROLLER_ACCOUNTS, CONTROLLER_MANAGER, DAEMON_SET_CONTROLLER, is_mirror};
pub use cluster::{AdmissionDefaults, Cluster, Lookup, Missing, NodeSearch};
pub use finding::{Finding, distinct};
pub(crate) use inject::spec_in_pool;
pub use injected::Injected;
pub use known_objects::KnownObjects;
pub use outcome::{Added, Exempted, Outcome, Parking, PoolOutcome};
pub use park::{RELEASE_COMMAND, daemon_node, is_parked};
pub use patch::Patch;
pub use request::{Modes, Observation, Origin, Question, Request, Subject};
pub use rules::Rule;
pub use selection::Reason;

use crate::policy::Policy;
use inquiry::Inquiry;

/// Answers the request's question about its subject.
pub fn evaluate(policy: &Policy, request: &Request<'_>, cluster: &dyn Cluster) -> Outcome {
    let inquiry = Inquiry::new(policy, request, cluster);
    let outcome = match request.subject {
        Subject::Pod(_) | Subject::Template(..) | Subject::Patch(..) | Subject::Tolerations(_) | Subject::Claim(_) => {
            pods::evaluate(&inquiry)
        }
        Subject::Node(_) | Subject::NodePool(_) | Subject::Taints(_) | Subject::Pool(_) => nodes::evaluate(&inquiry),
    };
    inquiry.with_unknowns(outcome)
}
