//! Folds pools that differ only in one value, and that belong to the namespaces with that value, into one `each` pool.

use std::collections::{BTreeMap, BTreeSet};

use super::infer_pools::{InferredPool, as_label, telling_word};
use super::usage::Usage;
use crate::model::{NAMESPACE_NAME_LABEL, NodeConstraints, Requirement, Taint};
use crate::policy::Placement;
use crate::policy::each::EACH;
use crate::snapshot::Snapshot;

const MIN_MEMBERS: usize = 2;

pub(super) struct InferredFamily<'a> {
    pub name: String,
    /// These two have `$(each)` in them.
    pub taints: Vec<Taint>,
    pub requirements: Vec<Requirement>,
    /// `None` where the namespaces are named after the values, which are then listed.
    pub namespace_label: Option<&'a str>,
    pub members: BTreeMap<&'a str, InferredPool<'a>>,
    /// Whether all that runs in its namespaces is on their own nodes already, so that sending it there changes nothing.
    pub is_settled: bool,
}

/// A pool's taints and labels with its value left open.
type Pattern = (Vec<Taint>, Vec<(String, String)>);

fn pattern<'a>(pool: &InferredPool<'a>) -> Option<(&'a str, Pattern)> {
    let labels: Vec<_> = pool.requirements.iter().map(as_label).collect::<Option<_>>()?;
    let is_label = |taint: &&Taint| taint.effect.is_hard() && labels.iter().any(|(_, value)| *value == taint.value);
    let value = pool.taints.iter().copied().find(is_label)?.value.as_str();
    let open = |text: &str| if text == value { EACH } else { text }.to_owned();
    let taints = pool.taints.iter().map(|taint| Taint { value: open(&taint.value), ..(*taint).clone() }).collect();
    let labels = labels.into_iter().map(|(key, value)| (key.to_owned(), open(value))).collect();
    (pool.placement == Placement::Required && !value.is_empty()).then_some((value, (taints, labels)))
}

/// Takes the members of each family out of `pools`.
pub(super) fn extract<'a>(
    snapshot: &'a Snapshot,
    usage: &Usage<'a>,
    pools: &mut Vec<InferredPool<'a>>,
) -> Vec<InferredFamily<'a>> {
    let mut alike = BTreeMap::<Pattern, BTreeMap<&str, usize>>::new();
    for (position, pool) in pools.iter().enumerate() {
        if let Some((value, pattern)) = pattern(pool) {
            alike.entry(pattern).or_default().insert(value, position);
        }
    }
    let mut left: Vec<_> = pools.drain(..).map(Some).collect();
    let mut families = Vec::<InferredFamily<'a>>::new();
    for ((taints, labels), candidates) in alike {
        let Some((label, values)) = owning_label(snapshot, &candidates, &left) else { continue };
        let key = taints.iter().find(|taint| taint.value == EACH).map_or("pool", |taint| &taint.key);
        let name = format!("{}-{EACH}", telling_word(key, ""));
        if families.iter().any(|family| family.name == name)
            || values.iter().any(|value| name.len() - EACH.len() + value.len() > 63)
        {
            continue;
        }
        let members = values.into_iter().filter_map(|value| Some((value, left[candidates[value]].take()?))).collect();
        let requirements = labels.iter().map(|(key, value)| Requirement::equals(key, value)).collect();
        let namespace_label = (label != NAMESPACE_NAME_LABEL).then_some(label);
        let mut family = InferredFamily { name, taints, requirements, namespace_label, members, is_settled: false };
        family.is_settled = is_settled(snapshot, usage, &family, &candidates);
        families.push(family);
    }
    pools.extend(left.into_iter().flatten());
    families
}

/// The namespace label that says whose the most pools are, and those pools' values. Each has at most one user without
/// its value, which is then exempted. With more, or one that an annotation lets in, it is a shared pool.
fn owning_label<'a>(
    snapshot: &'a Snapshot,
    candidates: &BTreeMap<&'a str, usize>,
    pools: &[Option<InferredPool<'a>>],
) -> Option<(&'a str, BTreeSet<&'a str>)> {
    let mut attested = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (key, value) in
        snapshot.namespaces.values().flatten().filter(|(_, value)| candidates.contains_key(value.as_str()))
    {
        attested.entry(key).or_default().insert(value);
    }
    // Saved output may lack the Namespace objects, and still shows their names.
    let users = pools.iter().flatten().flat_map(|pool| &pool.users);
    attested.entry(NAMESPACE_NAME_LABEL).or_default().extend(users.filter(|name| candidates.contains_key(**name)));
    let has_value = |namespace: &str, key: &str, value: &str| match snapshot.namespaces.get(namespace) {
        Some(labels) => labels.get(key).is_some_and(|own| own == value),
        None => key == NAMESPACE_NAME_LABEL && namespace == value,
    };
    for (key, values) in &mut attested {
        let users = |value: &str| pools[candidates[value]].iter().flat_map(|pool| &pool.users);
        let strangers = |value: &str| users(value).filter(|namespace| !has_value(namespace, key, value)).count();
        let is_family = values.iter().filter(|value| strangers(value) == 0).count() >= MIN_MEMBERS;
        let is_shared = |value: &str| {
            let mut invited = pools[candidates[value]].iter().flat_map(|pool| &pool.invited);
            strangers(value) > 1 || invited.any(|namespace| !has_value(namespace, key, value))
        };
        values.retain(|value| is_family && !is_shared(value));
    }
    let best = attested.into_iter().max_by_key(|(key, values)| (values.len(), *key != NAMESPACE_NAME_LABEL))?;
    (best.1.len() >= MIN_MEMBERS).then_some(best)
}

fn is_settled(
    snapshot: &Snapshot,
    usage: &Usage<'_>,
    family: &InferredFamily<'_>,
    candidates: &BTreeMap<&str, usize>,
) -> bool {
    let is_home = |namespace: &str, pool: &InferredPool<'_>| {
        let is_confined = |spec| NodeConstraints::of(spec).implies(&pool.requirements);
        pool.placed.contains(namespace) || usage.running(namespace).chain(usage.resting(namespace)).all(is_confined)
    };
    let Some(label) = family.namespace_label else {
        return family.members.iter().all(|(value, pool)| is_home(value, pool));
    };
    let mut labelled =
        snapshot.namespaces.iter().filter_map(|(name, labels)| Some((name, labels.get(label)?.as_str())));
    labelled.all(|(namespace, value)| match family.members.get(value) {
        Some(pool) => is_home(namespace, pool),
        // A pool that is written out takes its value out of the family. Any other value has no nodes.
        None => {
            candidates.contains_key(value) || usage.running(namespace).chain(usage.resting(namespace)).next().is_none()
        }
    })
}
