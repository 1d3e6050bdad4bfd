//! Who is exempt from which rule, for which pools and until when. How that is divided into entries does not matter.

use std::collections::BTreeMap;
use std::slice;
use std::time::SystemTime;

use rustc_hash::FxHashSet;

use super::Category::{AccessGained, AccessLost, Looser, Stricter};
use super::pairing::Pair;
use super::pod_sets::{Pods, minus};
use super::{Category, Comparison, joined};
use crate::engine::Rule;
use crate::policy::{Exemption, Matcher, Policy, Pool};
use crate::text::quoted;

/// A part of one exemption that the other policy does not grant.
struct Excess<'e> {
    pods: Pods,
    pool: Option<&'e str>,
    rules: Vec<&'e str>,
    /// Whether the other policy grants it too, but not for as long.
    is_only_longer: bool,
}

impl Comparison<'_> {
    pub(super) fn compare_exemptions(&mut self, pairs: &[Pair]) {
        let (old, new) = (in_force(self.old, self.now), in_force(self.new, self.now));
        for (exemption, excess) in beyond(&new, &old) {
            let state = if excess.is_only_longer { "exempt for longer" } else { "now exempt" };
            let until = exemption.expires.map(|end| format!(" until {}", humantime::format_rfc3339_seconds(end)));
            self.add_excess(exemption, &excess, [AccessGained, Looser], state, &until.unwrap_or_default());
        }
        for (exemption, excess) in beyond(&old, &new) {
            let state = if excess.is_only_longer { "exempt for less long" } else { "no longer exempt" };
            self.add_excess(exemption, &excess, [AccessLost, Stricter], state, "");
        }
        // A new name can bring a pool under an exemption that has not changed.
        for pair in pairs {
            let Pair::Kept { old: old_pool, new: new_pool } = pair else { continue };
            if old_pool.name != new_pool.name {
                let gained = minus(&let_in(&new, new_pool), &let_in(&old, old_pool));
                self.add_for(&gained, AccessGained, Some(&new_pool.name), "an exemption covers its new name");
            }
        }
    }

    fn add_excess(&mut self, of: &Exemption, excess: &Excess<'_>, categories: [Category; 2], state: &str, until: &str) {
        let category = categories[usize::from(!excess.rules.contains(&Rule::PoolAccess.id()))];
        let detail = format!("{state} from {}{until}: {}", joined(&excess.rules), quoted(&of.reason));
        self.add_for(slice::from_ref(&excess.pods), category, excess.pool, &detail);
    }
}

fn in_force(policy: &Policy, now: SystemTime) -> Vec<&Exemption> {
    policy.exemptions.iter().filter(|exemption| !exemption.has_expired(now)).collect()
}

fn let_in(exemptions: &[&Exemption], pool: &Pool) -> Vec<Matcher> {
    let opens = |own: &&&Exemption| own.rules.iter().any(|id| id == Rule::PoolAccess.id()) && own.covers(pool);
    exemptions.iter().filter(opens).map(|own| own.matcher.clone()).collect()
}

/// What `ours` grant and `theirs` do not.
fn beyond<'e>(ours: &[&'e Exemption], theirs: &[&Exemption]) -> Vec<(&'e Exemption, Excess<'e>)> {
    let identity = |own: &Exemption| format!("{:?}", (&own.matcher, &own.rules, &own.pools, own.expires));
    let unchanged: FxHashSet<_> = theirs.iter().map(|own| identity(own)).collect();
    let mut found = Vec::new();
    for own in ours.iter().copied().filter(|own| !unchanged.contains(&identity(own))) {
        let near: Vec<_> = theirs.iter().copied().filter(|other| other.matcher.may_overlap(&own.matcher)).collect();
        let pools = own.pools.as_ref().map_or_else(|| vec![None], |globs| globs.patterns().map(Some).collect());
        let mut by_pods = BTreeMap::new();
        for (pool, rule) in pools.iter().flat_map(|pool| own.rules.iter().map(move |rule| (*pool, rule))) {
            let mut alike = near.clone();
            alike.retain(|other| {
                let covers_pool =
                    other.pools.as_ref().is_none_or(|globs| pool.is_some_and(|it| globs.covers_pattern(it)));
                covers_pool && other.rules.contains(rule)
            });
            let is_only_longer = uncovered(&own.matcher, &alike).is_empty();
            alike.retain(|other| other.expires.is_none_or(|end| own.expires.is_some_and(|own_end| own_end <= end)));
            for pods in uncovered(&own.matcher, &alike) {
                let key = (pool, pods.words.clone(), is_only_longer);
                by_pods.entry(key).or_insert(Excess { pods, pool, rules: Vec::new(), is_only_longer }).rules.push(rule);
            }
        }
        found.extend(by_pods.into_values().map(|excess| (own, excess)));
    }
    found
}

/// An exemption that asks nothing of a pod also covers claims, and one that asks for no namespace either covers nodes.
fn uncovered(matcher: &Matcher, exemptions: &[&Exemption]) -> Vec<Pods> {
    let covers_claims = |own: &Matcher| {
        let Matcher { pod_selector, service_accounts, resources, device_classes, .. } = own;
        pod_selector.is_empty() && service_accounts.is_none() && resources.is_none() && device_classes.is_none()
    };
    let covers_nodes =
        |own: &Matcher| covers_claims(own) && own.namespaces.is_none() && own.namespace_selector.is_empty();
    type Applies<'f> = &'f dyn Fn(&Matcher) -> bool;
    let subjects: [(&str, Applies<'_>); 3] =
        [("", &|_| true), (", for claims", &covers_claims), (", for nodes", &covers_nodes)];
    for (suffix, applies) in subjects.into_iter().filter(|(_, applies)| applies(matcher)) {
        let taken: Vec<_> = exemptions.iter().map(|own| &own.matcher).filter(|own| applies(own)).cloned().collect();
        let mut sets = minus(slice::from_ref(matcher), &taken);
        if !sets.is_empty() {
            sets.iter_mut().for_each(|pods| pods.words += suffix);
            return sets;
        }
    }
    Vec::new()
}
