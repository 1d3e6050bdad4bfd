//! Gives a new pod the tolerations and affinity of its pools. It only adds, and only narrows.

use super::patch::{Addition, Patcher};
use super::{Context, Selection};
use crate::model::{Pod, Requirement};
use crate::policy::{Placement, Policy, Pool};
use crate::text::{listed, quoted};

/// What was done to a pod.
#[derive(Debug, Default)]
pub struct Injection<'p> {
    /// The pools that added a toleration or affinity, each with what it added.
    pub pools: Vec<Added<'p>>,
    pub selection: Selection<'p>,
}

#[derive(Debug)]
pub struct Added<'p> {
    pub pool: &'p Pool,
    tolerations: std::ops::Range<usize>,
    has_affinity: bool,
}

impl Added<'_> {
    /// For example `pool "gpu": toleration gpu=true:NoSchedule, required node affinity gpu=true`.
    pub fn describe(&self, pod: &Pod) -> String {
        let tolerations =
            pod.spec.tolerations[self.tolerations.clone()].iter().map(|toleration| format!("toleration {toleration}"));
        let strength = if self.pool.is_required() { "required" } else { "preferred" };
        let affinity =
            self.has_affinity.then(|| format!("{strength} node affinity {}", listed(&self.pool.requirements)));
        format!("pool {}: {}", quoted(&self.pool.name), tolerations.chain(affinity).collect::<Vec<_>>().join(", "))
    }
}

/// Injects into `pod`. An invalid pod is left for the API server to refuse, which a patch could prevent.
pub fn inject<'p>(policy: &'p Policy, pod: &mut Pod, context: &Context<'_>) -> Injection<'p> {
    place(policy, &mut Patcher::new(pod, None), context)
}

/// The same, with the patch that makes those changes.
pub fn inject_with_patch<'p>(
    policy: &'p Policy,
    pod: &mut Pod,
    context: &Context<'_>,
) -> (Injection<'p>, Vec<Addition>) {
    let mut additions = Vec::new();
    (place(policy, &mut Patcher::new(pod, Some(&mut additions)), context), additions)
}

fn place<'p>(policy: &'p Policy, patcher: &mut Patcher<'_>, context: &Context<'_>) -> Injection<'p> {
    let selection = Selection::new(policy, patcher.pod, context);
    if selection.applied().next().is_none() || patcher.pod.spec.is_invalid() {
        return Injection { pools: Vec::new(), selection };
    }
    let mut pools = Vec::new();
    for pool in selection.applied() {
        let first_toleration = patcher.pod.spec.tolerations.len();
        for taint in &pool.taints {
            if !taint.is_tolerated_by(&patcher.pod.spec) {
                patcher.append_toleration(&taint.toleration);
            }
        }
        let tolerations = first_toleration..patcher.pod.spec.tolerations.len();
        let before_affinity = patcher.changes;
        // The controller has already tied a DaemonSet's pod to one node. Narrowing that would strand it.
        if !context.is_daemon() {
            add_affinity(patcher, pool);
        }
        let has_affinity = patcher.changes > before_affinity;
        if has_affinity || !tolerations.is_empty() {
            pools.push(Added { pool, tolerations, has_affinity });
        }
    }
    patcher.annotate(selection.applied().map(|pool| pool.name.as_str()).collect::<Vec<_>>().join(","));
    Injection { pools, selection }
}

fn add_affinity(patcher: &mut Patcher<'_>, pool: &Pool) {
    if pool.placement == Placement::Required {
        require(patcher, &pool.requirements);
    } else if let Some(wanted) = pool.preference()
        && !patcher.pod.spec.preferences().iter().any(|own| own.preference == wanted.preference)
    {
        patcher.insert_preference(usize::MAX, &wanted);
    }
}

/// Terms are alternatives, so each one needs the requirements. An empty term matches nothing and must stay so.
fn require(patcher: &mut Patcher<'_>, requirements: &[Requirement]) {
    let Some(terms) = patcher.pod.spec.required_terms() else {
        return patcher.create_term(requirements.to_vec());
    };
    let terms = terms.iter().enumerate().filter(|(_, term)| !term.is_empty());
    let missing = terms.flat_map(|(index, term)| {
        requirements.iter().filter(|wanted| !term.match_expressions.contains(wanted)).map(move |wanted| (index, wanted))
    });
    for (term, requirement) in missing.collect::<Vec<_>>() {
        patcher.insert_requirement(term, usize::MAX, requirement);
    }
}
