//! The order in which pools are tried, which matters only to a pod that two of them would take.

use std::sync::Arc;

use super::pairing::Pair;
use super::pod_sets::Pods;
use super::pools::allowed;
use super::{Category, Comparison};
use crate::policy::{Matcher, Pool};
use crate::text::listed;

/// Turning 2,000 pools around takes this many comparisons. Past it, the order is reported as possibly changed.
const MAX_COMPARISONS: usize = 2_000_000;

struct Ranked<'p> {
    old_rank: usize,
    pool: &'p Arc<Pool>,
    /// Each entry of `workloads` with an entry of `allow` that may let its pods in.
    takes: Vec<[Matcher; 2]>,
}

impl Comparison<'_> {
    /// An insertion sort back into the old order meets exactly the pairs that have changed places.
    pub(super) fn compare_order(&mut self, pairs: &[Pair]) {
        let mut earlier: Vec<Ranked<'_>> = Vec::new();
        let mut comparisons = 0;
        for pair in pairs {
            let Pair::Kept { old, new } = pair else { continue };
            if new.workloads.is_empty() || (old.is_member() && new.is_member()) {
                continue;
            }
            let own = Ranked { old_rank: old.id.rank, pool: new, takes: takes(new) };
            let position = earlier.partition_point(|other| other.old_rank <= own.old_rank);
            comparisons += earlier.len() - position;
            if comparisons > MAX_COMPARISONS {
                let detail = "too many pools have changed places to compare them all";
                return self.add_for(&Pods::possibly_everyone(), Category::Placement, None, detail);
            }
            let ahead: Vec<_> = earlier[position..].iter().filter(|other| overlap(other, &own)).collect();
            if !ahead.is_empty() {
                let names = listed(ahead.iter().map(|other| &other.pool.name));
                let takes_pods = new.is_required() && ahead.iter().any(|other| other.pool.is_required());
                let result = if takes_pods { "go there instead" } else { "are injected in another order" };
                let detail = format!("now tried after {names}, so pods that both select {result}");
                self.add(Category::Placement, Some(&new.name), detail);
            }
            earlier.insert(position, own);
        }
    }
}

fn takes(pool: &Pool) -> Vec<[Matcher; 2]> {
    let allowed = allowed(pool);
    let mut takes = Vec::new();
    for sent in &pool.workloads {
        let mut open = allowed.iter().filter(|own| own.may_overlap(sent));
        match (open.next(), open.next()) {
            (None, _) => {}
            (Some(only), None) => takes.push([sent.clone(), only.clone()]),
            // Taking them for anyone keeps the cost from growing with the product of four lists.
            _ => takes.push([sent.clone(), Matcher::default()]),
        }
    }
    takes
}

fn overlap(first: &Ranked<'_>, second: &Ranked<'_>) -> bool {
    let may_meet = |ours: &[Matcher; 2], theirs: &[Matcher; 2]| {
        ours.iter().all(|own| theirs.iter().all(|other| own.may_overlap(other)))
    };
    first.takes.iter().any(|ours| second.takes.iter().any(|theirs| may_meet(ours, theirs)))
}
