//! Puts back what was injected and an update would drop.
//!
//! `kubectl apply` replaces these lists whole, and the API server refuses to let a pod lose any entry. Only entries of the
//! stored pod are put back, so this works however the policy has changed since, and can grant nothing.

use rustc_hash::FxHashSet;

use super::patch::Patcher;
use super::{Injected, Patch};
use crate::model::{Pod, Toleration};
use crate::policy::Policy;

pub(super) fn restore(policy: &Policy, pod: &Pod, old: &Pod) -> Patch {
    let injected = Injected::of(policy, old);
    if injected.is_empty() || pod.spec.is_invalid() {
        return Patch::default();
    }
    let mut patcher = Patcher::recording(pod);
    restore_tolerations(&mut patcher, pod, old, &injected);
    restore_requirements(&mut patcher, pod, old, &injected);
    let kept: FxHashSet<_> = pod.spec.preferences().iter().map(|own| &own.preference).collect();
    for (position, preference) in old.spec.preferences().iter().enumerate() {
        if !kept.contains(&preference.preference) && injected.has_preference(preference) {
            patcher.insert_preference(Some(position), preference);
        }
    }
    // `kubectl replace` drops the annotations too, and the next update will need them.
    let (annotations, old_annotations) = (&pod.metadata.annotations, &old.metadata.annotations);
    if patcher.is_changed() {
        if let (None, Some(pools)) = (&annotations.pools, &old_annotations.pools) {
            patcher.annotate_pools(pools.clone());
        }
        if let (None, Some(record)) = (&annotations.injected, &old_annotations.injected) {
            patcher.annotate_injected(record.clone());
        }
    }
    patcher.finish().1
}

fn restore_tolerations(patcher: &mut Patcher<'_>, pod: &Pod, old: &Pod, injected: &Injected) {
    // An update may change the seconds, and nothing else.
    let but_for_seconds = |toleration: &Toleration| Toleration { toleration_seconds: None, ..toleration.clone() };
    let kept: FxHashSet<_> = pod.spec.tolerations.iter().map(but_for_seconds).collect();
    for stored in &old.spec.tolerations {
        if !kept.contains(&but_for_seconds(stored)) && injected.has_toleration(stored) {
            patcher.append_toleration(stored);
        }
    }
}

fn restore_requirements(patcher: &mut Patcher<'_>, pod: &Pod, old: &Pod, injected: &Injected) {
    let Some(old_terms) = old.spec.required_terms() else { return };
    let Some(terms) = pod.spec.required_terms() else {
        if let [term] = old_terms
            && term.match_fields.is_empty()
            && term.match_expressions.iter().all(|stored| injected.has_requirement(0, stored))
        {
            patcher.create_term(term.match_expressions.clone());
        }
        return;
    };
    for (index, (term, old_term)) in terms.iter().zip(old_terms).enumerate().filter(|(_, (term, _))| !term.is_empty()) {
        let kept: FxHashSet<_> = term.match_expressions.iter().collect();
        // A gated pod may only append to a term, so each entry goes back to its old place.
        for (position, stored) in old_term.match_expressions.iter().enumerate() {
            if !kept.contains(stored) && injected.has_requirement(index, stored) {
                patcher.insert_requirement(index, Some(position), stored);
            }
        }
    }
}
