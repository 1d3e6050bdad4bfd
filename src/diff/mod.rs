//! `policy diff`: what a change to a policy means.
//!
//! Two compiled policies are compared, so spelling and the division into files are already gone. `pairing` finds each
//! pool's counterpart, and `pools`, `order`, `exemptions` and `settings` each add [`Change`]s to a [`Comparison`]. Whom a
//! change concerns is worked out by `pod_sets`, which subtracts matchers from each other. What it cannot prove to be the
//! same is reported as possibly different. `impact` audits a cluster under both policies.

mod exemptions;
mod impact;
mod order;
mod pairing;
mod pod_sets;
mod pools;
mod settings;

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde::Serialize;

pub use self::impact::{Effect, Impact, WorkloadChange};
use self::pod_sets::Pods;
use crate::policy::Policy;

/// In the order of the report, which leads with what a reviewer must not miss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Category {
    AccessGained,
    Looser,
    AccessLost,
    Placement,
    Stricter,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    pub category: Category,
    /// False where the policies could be proved neither to agree nor to differ.
    pub certain: bool,
    /// A pool's name, or a pattern of names. `None` if it is not about particular pools.
    pub pool: Option<String>,
    /// The pods concerned, in words.
    pub who: Option<String>,
    pub detail: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Diff {
    pub changes: Vec<Change>,
    /// Differences that change no verdict and no injection.
    pub notes: Vec<String>,
    /// Set when a cluster was given.
    pub impact: Option<Impact>,
    /// The pools, by their new names, that now inject something else.
    #[serde(skip)]
    reshaped_pools: BTreeSet<String>,
}

impl Diff {
    /// Exemptions that have expired by `now` count as absent.
    pub fn between(old: &Policy, new: &Policy, now: SystemTime) -> Self {
        let mut comparison = Comparison { old, new, now, diff: Self::default() };
        let pairs = pairing::pairs(old, new);
        pairs.iter().for_each(|pair| comparison.compare_pool(pair));
        comparison.compare_order(&pairs);
        comparison.compare_exemptions(&pairs);
        comparison.compare_settings();
        let mut diff = comparison.diff;
        diff.changes.sort_by_key(|change| (change.category, !change.certain));
        diff.changes.dedup();
        diff
    }

    pub fn is_same(&self) -> bool {
        self.changes.is_empty()
    }
}

/// A diff in the making.
struct Comparison<'a> {
    old: &'a Policy,
    new: &'a Policy,
    now: SystemTime,
    diff: Diff,
}

impl Comparison<'_> {
    /// Adds a change that concerns no pods in particular.
    fn add(&mut self, category: Category, pool: Option<&str>, detail: impl Into<String>) {
        let (pool, detail) = (pool.map(str::to_owned), detail.into());
        self.diff.changes.push(Change { category, certain: true, pool, who: None, detail });
    }

    /// Adds a change for each of the sets of pods.
    fn add_for(&mut self, sets: &[Pods], category: Category, pool: Option<&str>, detail: &str) {
        for Pods { words, is_certain, .. } in sets {
            let (pool, who) = (pool.map(str::to_owned), Some(words.clone()));
            self.diff.changes.push(Change { category, certain: *is_certain, pool, who, detail: detail.to_owned() });
        }
    }

    /// For what keeps pods out of every reserved pool: `category` if there is such a pool, and else `otherwise`.
    fn if_reserved(&self, category: Category, otherwise: Category) -> Category {
        if self.old.has_reserved_pools || self.new.has_reserved_pools { category } else { otherwise }
    }
}

/// Every item, where `text::listed` would cut the list short. A reviewer must see each name.
fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}
