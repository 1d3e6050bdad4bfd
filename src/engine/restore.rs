//! Puts back what was injected and an update would drop.
//!
//! `kubectl apply` replaces these lists whole, and the API server refuses to let a pod lose any entry.

use super::patch::{Addition, Patcher};
use crate::model::{NOT_READY, Pod, Preference, Requirement, Toleration, UNREACHABLE};
use crate::policy::{Policy, Pool};
use crate::scheduler::built_in;

/// Restores into `pod` the entries of `old` that came from the pools named in its annotation.
pub fn restore(policy: &Policy, pod: &mut Pod, old: &Pod) -> Vec<Addition> {
    let Some(names) = &old.metadata.annotations.pools else { return Vec::new() };
    if pod.spec.is_invalid() {
        return Vec::new();
    }
    let mut pools: Vec<&Pool> = names.split(',').filter_map(|name| policy.pool(name)).collect();
    pools.sort_by_key(|pool| pool.id);
    pools.dedup_by_key(|pool| pool.id);

    let mut additions = Vec::new();
    let mut patcher = Patcher::new(pod, Some(&mut additions));
    restore_tolerations(&mut patcher, old, &pools);
    if let Some(pool) = pools.iter().find(|pool| pool.is_required()) {
        restore_requirements(&mut patcher, old, &pool.requirements);
    }
    let stored_at =
        |injected: Preference| Some((old.spec.preferences().iter().position(|stored| *stored == injected)?, injected));
    let mut injected: Vec<_> = pools.iter().filter_map(|pool| stored_at(pool.preference()?)).collect();
    injected.sort_by_key(|(position, _)| *position);
    for (position, preference) in injected {
        if !patcher.pod.spec.preferences().iter().any(|own| own.preference == preference.preference) {
            patcher.insert_preference(position, &preference);
        }
    }
    if patcher.changes > 0 && patcher.pod.metadata.annotations.pools.is_none() {
        patcher.annotate(names.clone());
    }
    additions
}

fn restore_tolerations(patcher: &mut Patcher<'_>, old: &Pod, pools: &[&Pool]) {
    // The API server appends its two defaults before we are called, so all before them is the author's.
    let stored = &old.spec.tolerations;
    let defaults = [NOT_READY, UNREACHABLE].map(built_in::default_toleration);
    let first_default = stored.iter().position(|toleration| defaults.contains(toleration));
    let after_defaults = &stored[first_default.unwrap_or(0)..];
    let is_same = |a: &Toleration, b: &Toleration| {
        (&a.key, &a.operator, &a.value, &a.effect) == (&b.key, &b.operator, &b.value, &b.effect)
    };
    for injected in pools.iter().flat_map(|pool| &pool.taints).map(|taint| &taint.toleration) {
        if let Some(stored) = after_defaults.iter().find(|stored| is_same(stored, injected))
            && !patcher.pod.spec.tolerations.iter().any(|own| is_same(own, stored))
        {
            patcher.append_toleration(stored);
        }
    }
}

fn restore_requirements(patcher: &mut Patcher<'_>, old: &Pod, injected: &[Requirement]) {
    let Some(old_terms) = old.spec.required_terms() else { return };
    let Some(terms) = patcher.pod.spec.required_terms() else {
        if matches!(old_terms, [term] if term.match_expressions == injected) {
            patcher.create_term(injected.to_vec());
        }
        return;
    };
    let mut dropped = Vec::new();
    for (index, (term, old_term)) in terms.iter().zip(old_terms).enumerate().filter(|(_, (term, _))| !term.is_empty()) {
        let kept_at = |requirement| old_term.match_expressions.iter().position(|stored| stored == requirement);
        let missing = injected.iter().filter(|requirement| !term.match_expressions.contains(requirement));
        dropped.extend(missing.filter_map(|requirement| Some((index, kept_at(requirement)?, requirement))));
    }
    // A gated pod may only append to a term, so each entry goes back to its old place.
    dropped.sort_by_key(|(term, position, _)| (*term, *position));
    for (term, position, requirement) in dropped {
        patcher.insert_requirement(term, position, requirement);
    }
}
