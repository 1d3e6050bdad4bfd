//! The one verdict behind the webhook, the checker and the audit. Pure and synchronous.

mod case;
mod context;
mod finding;
mod inject;
mod judge;
mod park;
mod patch;
mod restore;
pub mod rules;
mod selection;

pub use context::{Context, Form, KnownNode, pinned_node};
pub use finding::{Finding, Verdict};
pub use inject::{Injection, inject, inject_with_patch};
pub use judge::{
    TaintAuthor, judge, judge_coverage, judge_node, judge_pool, judge_running, judge_taints, judge_update, predict,
};
pub use park::{RELEASE_COMMAND, is_barred, is_parked, may_be_barred, park};
pub use patch::{Addition, json_patch};
pub use restore::restore;
pub use selection::{Reason, Selection, may_use};

use crate::policy::{DEFAULT_POLICY, LoadError, MAX_POLICY_MIB, Policy};
use crate::yaml::{Source, SourceError};

/// Loads a policy for this engine's rules.
pub fn load_policy(source: &Source) -> Result<Policy, LoadError> {
    Policy::load(source, &rules::ids())
}

/// The text of a policy file, or of the default policy.
pub fn policy_source(file: Option<&std::path::Path>) -> Result<Source, SourceError> {
    file.map_or_else(
        || Ok(Source::new("the default policy", DEFAULT_POLICY.to_owned())),
        |path| Source::open(path, MAX_POLICY_MIB),
    )
}
