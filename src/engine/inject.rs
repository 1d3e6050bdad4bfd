//! Gives a new pod the tolerations and affinity of its pools. It only adds, and only narrows.

use super::applicant::Applicant;
use super::injected::Record;
use super::patch::Patcher;
use super::selection::Selection;
use super::{Added, PoolOutcome};
use crate::model::{Operator, Pod, PodSpec, Requirement, Toleration};
use crate::policy::Pool;

/// The selection's pools, as they stand before anything is added.
pub(super) fn pool_outcomes(applicant: &Applicant<'_>, selection: &Selection) -> Vec<PoolOutcome> {
    let considered = selection.considered.iter().cloned();
    considered.map(|(pool, reason)| PoolOutcome { mode: applicant.mode_of(&pool), pool, reason, added: None }).collect()
}

/// Injects the applied pools, and notes in each what it added. An invalid pod is left for the API server to refuse,
/// which a patch could prevent.
pub(super) fn inject(
    applicant: &Applicant<'_>,
    pools: &mut [PoolOutcome],
    patcher: &mut Patcher<'_>,
    record: Option<&mut Record>,
) {
    if !pools.iter().any(|own| own.reason.is_applied()) || patcher.pod().spec.is_invalid() {
        return;
    }
    let mut injector = Injector { patcher, record };
    let mut names = String::new();
    for own in pools.iter_mut().filter(|own| own.reason.is_applied()) {
        let tolerations = injector.add_tolerations(&own.pool);
        // The controller has already tied a DaemonSet's pod to one node. Narrowing that would strand it.
        let has_affinity = !applicant.is_daemon() && injector.add_affinity(&own.pool);
        if has_affinity || !tolerations.is_empty() {
            own.added = Some(Added { tolerations, has_affinity });
        }
        names.extend([if names.is_empty() { "" } else { "," }, &own.pool.name]);
    }
    patcher.annotate_pools(names);
}

/// The spec as it would be if the pod were sent to this pool and to no other.
pub fn spec_in_pool(spec: PodSpec, pool: &Pool) -> PodSpec {
    let pod = Pod { spec, ..Pod::default() };
    let mut patcher = Patcher::in_memory(&pod);
    let mut injector = Injector { patcher: &mut patcher, record: None };
    injector.add_tolerations(pool);
    injector.add_affinity(pool);
    patcher.finish().0.into_owned().spec
}

struct Injector<'i, 'p> {
    patcher: &'i mut Patcher<'p>,
    record: Option<&'i mut Record>,
}

impl Injector<'_, '_> {
    fn add_tolerations(&mut self, pool: &Pool) -> Vec<Toleration> {
        let mut added = Vec::new();
        for taint in &pool.taints {
            if !taint.is_tolerated_by(&self.patcher.pod().spec) {
                self.patcher.append_toleration(&taint.toleration);
                self.note(|record| record.add_toleration(&taint.toleration));
                added.push(taint.toleration.clone());
            }
        }
        added
    }

    /// Returns whether anything was added.
    fn add_affinity(&mut self, pool: &Pool) -> bool {
        if pool.is_required() {
            // What the nodeSelector already says is not repeated, so such a pod needs no webhook in an outage.
            let selector = &self.patcher.pod().spec.node_selector;
            let is_selected = |wanted: &&Requirement| {
                matches!(wanted.operator, Operator::In | Operator::Exists) && wanted.matches(selector)
            };
            let wanted: Vec<_> = pool.requirements.iter().filter(|wanted| !is_selected(wanted)).collect();
            return !wanted.is_empty() && self.require(&wanted);
        }
        let Some(wanted) = pool.preference() else { return false };
        if self.patcher.pod().spec.preferences().iter().any(|own| own.preference == wanted.preference) {
            return false;
        }
        self.patcher.insert_preference(None, &wanted);
        self.note(|record| record.add_preference(&wanted));
        true
    }

    /// Terms are alternatives, so each one needs the requirements. An empty term matches nothing and must stay so.
    fn require(&mut self, requirements: &[&Requirement]) -> bool {
        let Some(terms) = self.patcher.pod().spec.required_terms() else {
            self.patcher.create_term(requirements.iter().copied().cloned().collect());
            self.note(|record| requirements.iter().for_each(|wanted| record.add_requirement(wanted, None)));
            return true;
        };
        let live_terms: Vec<_> = terms.iter().enumerate().filter(|(_, term)| !term.is_empty()).collect();
        let live_count = live_terms.len();
        let terms_lacking = |wanted: &Requirement| -> Vec<usize> {
            live_terms.iter().filter(|(_, term)| !term.match_expressions.contains(wanted)).map(|(at, _)| *at).collect()
        };
        let lacking: Vec<_> = requirements.iter().copied().map(terms_lacking).collect();
        for (wanted, terms) in requirements.iter().zip(&lacking).filter(|(_, terms)| !terms.is_empty()) {
            terms.iter().for_each(|term| self.patcher.insert_requirement(*term, None, wanted));
            self.note(|record| record.add_requirement(wanted, (terms.len() < live_count).then_some(terms)));
        }
        lacking.iter().any(|terms| !terms.is_empty())
    }

    fn note(&mut self, entry: impl FnOnce(&mut Record)) {
        if let Some(record) = &mut self.record {
            entry(record);
        }
    }
}
