//! Finds the few pools that can concern a pod, so that a review costs the same with 1,000 pools as with 3.
//!
//! Each matcher is filed under a trait that its pods must have. A lookup gives candidates, which the
//! caller still tests, so a hash collision is harmless.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Candidate, Matcher, Pool, PoolId};
use crate::model::{Labels, NodeConstraints, Operator, Requirement};

#[derive(Clone, Copy, Hash)]
enum Owner {
    Pod,
    Namespace,
    Node,
}

#[derive(Hash)]
enum Trait<'a> {
    Label(Owner, &'a str, &'a str),
    LabelKey(Owner, &'a str),
    NamespacePrefix(&'a str),
    ServiceAccount(&'a str),
    Resource(&'a str),
    AnyPod,
}

impl Trait<'_> {
    fn id(&self) -> u64 {
        FxBuildHasher.hash_one(self)
    }
}

/// Traits of which every match has at least one.
type Choice = Vec<u64>;

#[derive(Debug, Default)]
pub(super) struct PoolIndex {
    by_trait: FxHashMap<u64, Vec<PoolId>>,
    prefix_lengths: BTreeSet<usize>,
    /// Candidates whenever a namespace's labels are not known.
    selecting_namespaces: Vec<PoolId>,
}

impl PoolIndex {
    pub fn new(pools: &[Pool]) -> Self {
        let mut index = Self::default();
        let mut conditions: Vec<(PoolId, Vec<Choice>)> = Vec::new();
        for pool in pools {
            conditions.extend(pool.workloads.iter().map(|matcher| (pool.id, index.choices(matcher))));
            if pool.hard_taints().next().is_some() {
                conditions.push((pool.id, label_choices(Owner::Node, &pool.requirements).collect()));
            }
            if pool.workloads.iter().any(|matcher| !matcher.namespace_selector.is_empty()) {
                index.selecting_namespaces.push(pool.id);
            }
        }
        let mut popularity = FxHashMap::<u64, usize>::default();
        for id in conditions.iter().flat_map(|(_, choices)| choices.iter().flatten()) {
            *popularity.entry(*id).or_default() += 1;
        }
        for (pool, choices) in conditions {
            let rarest = choices.into_iter().min_by_key(|choice| choice.iter().map(|id| popularity[id]).max());
            for id in rarest.unwrap_or_default() {
                index.by_trait.entry(id).or_default().push(pool);
            }
        }
        index
    }

    fn choices(&mut self, matcher: &Matcher) -> Vec<Choice> {
        let mut choices: Vec<Choice> = label_choices(Owner::Pod, &matcher.pod_selector)
            .chain(label_choices(Owner::Namespace, &matcher.namespace_selector))
            .collect();
        choices.extend(
            matcher.resources.iter().map(|names| names.iter().map(|name| Trait::Resource(name).id()).collect()),
        );
        choices.extend(
            matcher
                .service_accounts
                .iter()
                .map(|names| names.iter().map(|name| Trait::ServiceAccount(name).id()).collect()),
        );
        if let Some(globs) = &matcher.namespaces {
            let prefixes = globs.patterns().filter_map(|pattern| pattern.split(['*', '?']).next());
            choices.push(
                prefixes
                    .inspect(|prefix| _ = self.prefix_lengths.insert(prefix.len()))
                    .map(|prefix| Trait::NamespacePrefix(prefix).id())
                    .collect(),
            );
        }
        if choices.is_empty() {
            choices.push(vec![Trait::AnyPod.id()]);
        }
        choices
    }

    /// The pools whose `workloads` might select the pod, in file order.
    pub fn for_pod(&self, candidate: &Candidate<'_>) -> Vec<PoolId> {
        let Some(pod) = candidate.pod else { return Vec::new() };
        let prefixes = self.prefix_lengths.iter().filter_map(|length| candidate.namespace.get(..*length));
        let traits = label_traits(Owner::Pod, &pod.metadata.labels)
            .chain(candidate.namespace_labels.into_iter().flat_map(|labels| label_traits(Owner::Namespace, labels)))
            .chain(prefixes.map(Trait::NamespacePrefix))
            .chain(pod.spec.resources().map(|resource| Trait::Resource(&resource.name)))
            .chain([Trait::ServiceAccount(pod.spec.service_account()), Trait::AnyPod]);
        self.lookup(traits, if candidate.namespace_labels.is_none() { &self.selecting_namespaces } else { &[] })
    }

    /// The tainted pools that the constraints might pin a pod to, in file order.
    pub fn for_constraints(&self, constraints: &NodeConstraints<'_>) -> Vec<PoolId> {
        let traits = constraints.mentioned().flat_map(|(key, values)| {
            values
                .iter()
                .map(move |value| Trait::Label(Owner::Node, key, value))
                .chain([Trait::LabelKey(Owner::Node, key)])
        });
        self.lookup(traits, &[])
    }

    fn lookup<'a>(&self, traits: impl Iterator<Item = Trait<'a>>, also: &[PoolId]) -> Vec<PoolId> {
        let filed = traits.filter_map(|found| self.by_trait.get(&found.id())).flatten();
        let mut pools = BTreeSet::new();
        pools.extend(filed.chain(also).copied());
        pools.into_iter().collect()
    }
}

fn label_traits(owner: Owner, labels: &Labels) -> impl Iterator<Item = Trait<'_>> {
    labels.iter().flat_map(move |(key, value)| [Trait::Label(owner, key, value), Trait::LabelKey(owner, key)])
}

fn label_choices(owner: Owner, requirements: &[Requirement]) -> impl Iterator<Item = Choice> {
    requirements.iter().filter_map(move |Requirement { key, operator, values }| match operator {
        Operator::In => Some(values.iter().map(|value| Trait::Label(owner, key, value).id()).collect()),
        Operator::Exists | Operator::Gt | Operator::Lt => Some(vec![Trait::LabelKey(owner, key).id()]),
        Operator::NotIn | Operator::DoesNotExist => None,
    })
}
