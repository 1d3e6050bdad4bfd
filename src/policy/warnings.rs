//! What loads, but is unlikely to be what its author meant. Only `policy validate` looks for these.

use std::sync::Arc;
use std::time::SystemTime;

use super::compile::{EntryPosition, only_document};
use super::{Matcher, Mode, Placement, Policy, Pool};
use crate::field_path::FieldPath;
use crate::model::can_all_hold;
use crate::text::quoted;
use crate::yaml::{self, Source, SourceError};

/// `files` are those that the policy was loaded from.
pub fn warnings(policy: &Policy, files: &[Source], now: SystemTime) -> Vec<SourceError> {
    let mut pools: Vec<_> = policy.pools_and_templates().collect();
    pools.sort_by_key(|pool| pool.id.rank);

    let mut found: Vec<(EntryPosition, FieldPath, String)> = Vec::new();
    for pool in &pools {
        // The pools of one `each` stand or fall together.
        if found.last().is_some_and(|(position, ..)| *position == pool.position) {
            continue;
        }
        let warning =
            never_allowed(pool).or_else(|| shadowed(policy, pool)).or_else(|| cancelled(policy, pool, &pools));
        if let Some(warning) = warning {
            found.push((pool.position, FieldPath::of(&["pools"]).index(pool.position.index).key("name"), warning));
        }
    }
    found.sort_by_key(|(position, ..)| (position.file, position.index));
    for exemption in policy.exemptions.iter().filter(|exemption| exemption.has_expired(now)) {
        let path = FieldPath::of(&["exemptions"]).index(exemption.position.index).key("expires");
        let warning =
            format!("the exemption {} has expired, so it silences nothing: remove it", quoted(&exemption.reason));
        found.push((exemption.position, path, warning));
    }
    let roots: Vec<_> = files.iter().map(|file| only_document(file).ok()).collect();
    let locate = |(EntryPosition { file, .. }, path, warning): (_, FieldPath, String)| {
        Some(files[file].locate(yaml::Error::at(&roots[file].as_ref()?.locate(&path), warning)))
    };
    found.into_iter().filter_map(locate).collect()
}

fn never_allowed(pool: &Pool) -> Option<String> {
    let allow = pool.allow.as_ref()?;
    let is_allowed = |sent: &Matcher| allow.iter().any(|allowed| allowed.may_overlap(sent));
    if pool.workloads.is_empty() || pool.workloads.iter().any(is_allowed) {
        return None;
    }
    Some(format!("no pod is ever sent to {}: allow has none of the pods that workloads selects", quoted(&pool.name)))
}

/// A pool that only reports takes no pod from another.
fn can_take_pods(pool: &Pool) -> bool {
    pool.is_required() && pool.mode != Mode::Audit
}

/// The first pool that gets every pod that the matcher selects.
fn first_taker<'p>(policy: &'p Policy, sent: &Matcher) -> Option<&'p Arc<Pool>> {
    let covers = |matchers: &[Matcher]| matchers.iter().any(|own| own.covers(sent));
    let takes =
        |pool: &&Arc<Pool>| can_take_pods(pool) && covers(&pool.workloads) && pool.allow.as_deref().is_none_or(covers);
    let written = policy.index.for_matcher(sent).into_iter().map(|at| &policy.pools[at]).find(takes);
    let templates = policy.families.iter().map(|family| &family.template).filter(takes);
    written.into_iter().chain(templates).min_by_key(|pool| pool.id.rank)
}

fn shadowed(policy: &Policy, pool: &Pool) -> Option<String> {
    if !pool.is_required() {
        return None;
    }
    let is_earlier = |taker: &&Arc<Pool>| taker.id.rank < pool.id.rank && taker.position != pool.position;
    let winners = pool.workloads.iter().map(|sent| first_taker(policy, sent).filter(is_earlier));
    let winner = *winners.collect::<Option<Vec<_>>>()?.first()?;
    Some(format!(
        "no pod is ever sent to {name} by its workloads: {} is tried first and takes them all. Give {name} a higher priority",
        quoted(&winner.name),
        name = quoted(&pool.name),
    ))
}

fn cancelled(policy: &Policy, pool: &Pool, in_order: &[&Arc<Pool>]) -> Option<String> {
    if pool.placement != Placement::Preferred {
        return None;
    }
    let keeps_away = |sent: &Matcher| {
        let taker = first_taker(policy, sent)?;
        // It or an earlier pool may take some of them to the preferred nodes, which leaves the outcome open.
        let mut tried = in_order.iter().take_while(|other| other.id.rank <= taker.id.rank);
        let is_open = tried.any(|other| {
            can_take_pods(other)
                && other.workloads.iter().any(|own| own.may_overlap(sent))
                && can_all_hold(&other.requirements, &pool.requirements)
        });
        (!is_open).then_some(taker)
    };
    let required = pool.workloads.iter().find_map(keeps_away)?;
    Some(format!(
        "the preference for {} has no effect on pods that the required pool {} keeps on other nodes: narrow that pool's workloads, or let its nodes include these",
        quoted(&pool.name),
        quoted(&required.name)
    ))
}
