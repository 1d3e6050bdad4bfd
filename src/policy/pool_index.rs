//! Finds the few pools that can concern a pod, so that a review costs the same with 1,000 pools as with 3.
//!
//! Each matcher is filed under a trait that its pods must have. A lookup gives candidates, which the
//! caller still tests, so a hash collision is harmless. Pools are given by their position in `Policy::pools`.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Candidate, Globs, Matcher, Namespace, Pool};
use crate::model::{Labels, Operator, Requirement};

#[derive(Clone, Copy, Hash)]
enum Carrier {
    Pod,
    Namespace,
    Node,
}

#[derive(Hash)]
enum Trait<'a> {
    Label(Carrier, &'a str, &'a str),
    LabelKey(Carrier, &'a str),
    NamespacePrefix(&'a str),
    ServiceAccount(&'a str),
    ResourcePrefix(&'a str),
    DeviceClass(&'a str),
    AnyPod,
}

impl Trait<'_> {
    fn id(&self) -> u64 {
        FxBuildHasher.hash_one(self)
    }
}

/// Traits of which every match has at least one.
type Choice = Vec<u64>;

#[derive(Clone, Debug, Default)]
pub(super) struct PoolIndex {
    by_trait: FxHashMap<u64, Vec<usize>>,
    namespace_prefix_lengths: BTreeSet<usize>,
    resource_prefix_lengths: BTreeSet<usize>,
    /// Pools that say only which labels their nodes lack.
    labelled_by_absence: Vec<usize>,
    /// Candidates whenever a namespace's labels are not known.
    selecting_namespaces: Vec<usize>,
}

impl PoolIndex {
    pub fn new(pools: &[Arc<Pool>]) -> Self {
        let mut index = Self::default();
        let mut conditions: Vec<(usize, Vec<Choice>)> = Vec::new();
        for (at, pool) in pools.iter().enumerate() {
            conditions.extend(pool.workloads.iter().map(|matcher| (at, index.choices(matcher))));
            let node_labels: Vec<_> = label_choices(Carrier::Node, &pool.requirements).collect();
            if node_labels.is_empty() && !pool.requirements.is_empty() {
                index.labelled_by_absence.push(at);
            }
            conditions.push((at, node_labels));
            if pool.workloads.iter().any(|matcher| !matcher.namespace_selector.is_empty()) {
                index.selecting_namespaces.push(at);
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
        let mut choices: Vec<Choice> = label_choices(Carrier::Pod, &matcher.pod_selector)
            .chain(label_choices(Carrier::Namespace, &matcher.namespace_selector))
            .collect();
        if let Some(names) = &matcher.service_accounts {
            choices.push(names.iter().map(|name| Trait::ServiceAccount(name).id()).collect());
        }
        if let Some(names) = &matcher.device_classes {
            choices.push(names.iter().map(|name| Trait::DeviceClass(name).id()).collect());
        }
        if let Some(globs) = &matcher.resources {
            choices.push(prefix_choice(globs, Trait::ResourcePrefix, &mut self.resource_prefix_lengths));
        }
        if let Some(globs) = &matcher.namespaces {
            choices.push(prefix_choice(globs, Trait::NamespacePrefix, &mut self.namespace_prefix_lengths));
        }
        if choices.is_empty() {
            choices.push(vec![Trait::AnyPod.id()]);
        }
        choices
    }

    /// The pools whose `workloads` might select the pod, in order.
    pub fn for_pod(&self, candidate: &Candidate<'_>, pool_count: usize) -> Vec<usize> {
        let Some(pod) = candidate.pod else { return Vec::new() };
        let (Namespace::Named(namespace), Some(device_classes), false) =
            (candidate.namespace, candidate.device_classes, candidate.is_partial)
        else {
            // A trait that is not known rules nothing out.
            return (0..pool_count).collect();
        };
        let resources = pod.spec.requested().flat_map(|name| prefixes(name, &self.resource_prefix_lengths));
        let traits = label_traits(Carrier::Pod, &pod.metadata.labels)
            .chain(candidate.namespace_labels.into_iter().flat_map(|labels| label_traits(Carrier::Namespace, labels)))
            .chain(prefixes(namespace, &self.namespace_prefix_lengths).map(Trait::NamespacePrefix))
            .chain(resources.map(Trait::ResourcePrefix))
            .chain(device_classes.iter().map(|class| Trait::DeviceClass(class)))
            .chain([Trait::ServiceAccount(pod.spec.service_account()), Trait::AnyPod]);
        self.lookup(traits, if candidate.namespace_labels.is_none() { &self.selecting_namespaces } else { &[] })
    }

    /// The pools whose `workloads` might select every pod that this matcher does, in order.
    pub fn for_matcher(&self, matcher: &Matcher) -> Vec<usize> {
        fn starts<'m>(globs: &'m Option<Globs>, lengths: &BTreeSet<usize>) -> impl Iterator<Item = &'m str> {
            globs.iter().flat_map(Globs::patterns).flat_map(|pattern| prefixes(pattern, lengths))
        }
        let selectors = [(Carrier::Pod, &matcher.pod_selector), (Carrier::Namespace, &matcher.namespace_selector)];
        let labels = selectors.into_iter().flat_map(|(carrier, selector)| {
            selector.iter().flat_map(move |wanted| listed_traits(carrier, &wanted.key, &wanted.values))
        });
        let traits = labels
            .chain(starts(&matcher.namespaces, &self.namespace_prefix_lengths).map(Trait::NamespacePrefix))
            .chain(starts(&matcher.resources, &self.resource_prefix_lengths).map(Trait::ResourcePrefix))
            .chain(matcher.service_accounts.iter().flatten().map(|name| Trait::ServiceAccount(name)))
            .chain(matcher.device_classes.iter().flatten().map(|name| Trait::DeviceClass(name)))
            .chain([Trait::NamespacePrefix(""), Trait::AnyPod]);
        self.lookup(traits, &[])
    }

    /// The pools whose nodes might have one of these labels, in order.
    pub fn for_node_labels<'a>(&self, labels: impl Iterator<Item = (&'a str, &'a [String])>) -> Vec<usize> {
        self.lookup(labels.flat_map(|(key, values)| listed_traits(Carrier::Node, key, values)), &[])
    }

    pub fn labelled_by_absence(&self) -> impl Iterator<Item = usize> {
        self.labelled_by_absence.iter().copied()
    }

    fn lookup<'a>(&self, traits: impl Iterator<Item = Trait<'a>>, also: &[usize]) -> Vec<usize> {
        // A pod can repeat a trait, which must not repeat the walk over the pools that are filed under it.
        let mut ids: Vec<_> = traits.map(|found| found.id()).filter(|id| self.by_trait.contains_key(id)).collect();
        ids.sort_unstable();
        ids.dedup();
        let mut pools: Vec<_> = ids.iter().flat_map(|id| &self.by_trait[id]).chain(also).copied().collect();
        pools.sort_unstable();
        pools.dedup();
        pools
    }
}

fn prefix_choice<'g>(globs: &'g Globs, as_trait: fn(&'g str) -> Trait<'g>, lengths: &mut BTreeSet<usize>) -> Choice {
    let prefixes: Vec<_> = globs.patterns().map(Globs::prefix).collect();
    lengths.extend(prefixes.iter().map(|prefix| prefix.len()));
    prefixes.into_iter().map(|prefix| as_trait(prefix).id()).collect()
}

fn prefixes<'a>(name: &'a str, lengths: &BTreeSet<usize>) -> impl Iterator<Item = &'a str> {
    lengths.iter().filter_map(move |length| name.get(..*length))
}

fn label_traits(owner: Carrier, labels: &Labels) -> impl Iterator<Item = Trait<'_>> {
    labels.iter().flat_map(move |(key, value)| [Trait::Label(owner, key, value), Trait::LabelKey(owner, key)])
}

fn listed_traits<'a>(owner: Carrier, key: &'a str, values: &'a [String]) -> impl Iterator<Item = Trait<'a>> {
    values.iter().map(move |value| Trait::Label(owner, key, value)).chain([Trait::LabelKey(owner, key)])
}

fn label_choices(owner: Carrier, requirements: &[Requirement]) -> impl Iterator<Item = Choice> {
    requirements.iter().filter_map(move |Requirement { key, operator, values }| match operator {
        Operator::In => Some(values.iter().map(|value| Trait::Label(owner, key, value).id()).collect()),
        Operator::Exists | Operator::Gt | Operator::Lt => Some(vec![Trait::LabelKey(owner, key).id()]),
        Operator::NotIn | Operator::DoesNotExist => None,
    })
}
