//! Counts of pods by topology domain, for pod affinity and spread.
//!
//! Each distinct question that some pod asks ("how many pods with `app=db` are in each zone?") is registered once as a
//! [`Query`]. Each pod is then matched against the queries once, and binding it only adds one to their [`Counts`].

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::nodes::{NodeId, NodeIndex};
use super::selector::{Selector, SelectorIndex};
use super::{NodeSet, WholePod};
use crate::model::{Labels, stored_namespace_labels};

pub(super) type QueryId = usize;
/// A number for each value of a topology key.
pub(super) type Domain = u32;

/// Which pods a term selects.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct PodFilter<'a> {
    pub namespaces: Vec<&'a str>,
    /// Namespaces besides those listed.
    pub namespace_selector: Option<&'a Selector>,
    /// `None` selects no pod.
    pub selector: Option<Selector>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Query<'a> {
    /// A pod counts if it passes them all.
    pub filters: Vec<PodFilter<'a>>,
    pub topology_key: &'a str,
    /// For spread, which counts only the pods on these nodes, and none that is terminating.
    pub within: Option<NodeSet>,
}

pub(super) struct Queries<'a> {
    nodes: &'a NodeIndex<'a>,
    namespaces: &'a BTreeMap<String, Labels>,
    ids: FxHashMap<Query<'a>, QueryId>,
    /// Each query, with the domain of each node.
    all: Vec<(Query<'a>, Rc<[Option<Domain>]>)>,
    domains_by_key: FxHashMap<&'a str, Rc<[Option<Domain>]>>,
}

impl<'a> Queries<'a> {
    pub fn new(nodes: &'a NodeIndex<'a>, namespaces: &'a BTreeMap<String, Labels>) -> Self {
        Self { nodes, namespaces, ids: FxHashMap::default(), all: Vec::new(), domains_by_key: FxHashMap::default() }
    }

    pub fn register(&mut self, query: Query<'a>) -> QueryId {
        if let Some(id) = self.ids.get(&query) {
            return *id;
        }
        let domains = self.domains_by_key.entry(query.topology_key).or_insert_with(|| {
            let mut numbers = FxHashMap::default();
            let mut number = |value| {
                let next = numbers.len() as Domain;
                *numbers.entry(value).or_insert(next)
            };
            self.nodes.all.iter().map(|whole| whole.node.labels.get(query.topology_key).map(&mut number)).collect()
        });
        self.ids.insert(query.clone(), self.all.len());
        self.all.push((query, domains.clone()));
        self.all.len() - 1
    }

    pub fn get(&self, id: QueryId) -> &Query<'a> {
        &self.all[id].0
    }

    /// `None` if the node lacks the query's topology key.
    pub fn domain(&self, id: QueryId, node: NodeId) -> Option<Domain> {
        self.all[id].1[node]
    }

    /// The domain in which a pod on this node is counted, if it is.
    pub fn counted_domain(&self, id: QueryId, node: NodeId) -> Option<Domain> {
        match &self.get(id).within {
            Some(nodes) if !nodes.contains(node) => None,
            _ => self.domain(id, node),
        }
    }

    pub fn selects(&self, id: QueryId, pod: &WholePod<'_>) -> bool {
        let query = self.get(id);
        let is_in_namespace = |filter: &PodFilter<'_>| {
            filter.namespaces.contains(&pod.namespace)
                || filter.namespace_selector.is_some_and(|selector| match self.namespaces.get(pod.namespace) {
                    Some(labels) => selector.matches(labels),
                    None => selector.matches(&stored_namespace_labels(pod.namespace, Labels::new())),
                })
        };
        let passes = |filter: &PodFilter<'_>| {
            filter.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels)) && is_in_namespace(filter)
        };
        !(pod.is_terminating && query.within.is_some()) && query.filters.iter().all(passes)
    }

    /// Once all are registered: a function that gives the queries that count a pod.
    pub fn matcher(&self) -> impl Fn(&WholePod<'_>) -> Vec<QueryId> {
        let mut entries = Vec::new();
        for (id, (query, _)) in self.all.iter().enumerate() {
            let Some(filter @ PodFilter { selector: Some(selector), .. }) = query.filters.first() else { continue };
            match filter.namespace_selector {
                Some(_) => entries.push((id, None, selector)),
                None => entries.extend(filter.namespaces.iter().map(|namespace| (id, Some(*namespace), selector))),
            }
        }
        let index = SelectorIndex::new(&entries);
        move |pod| {
            let mut ids = index.candidates(pod.namespace, &pod.labels);
            ids.retain(|id| self.selects(*id, pod));
            ids
        }
    }

    pub fn empty_counts(&self) -> Counts {
        Counts { by_domain: FxHashMap::default(), domains_above: vec![Vec::new(); self.all.len()] }
    }
}

#[derive(Clone)]
pub(super) struct Counts {
    by_domain: FxHashMap<(u32, Domain), u32>,
    /// For each query, at position `n`: how many domains hold more than `n` pods. This gives the minimum with no scan.
    domains_above: Vec<Vec<usize>>,
}

impl Counts {
    pub fn get(&self, query: QueryId, domain: Domain) -> usize {
        if self.is_empty(query) {
            return 0;
        }
        self.by_domain.get(&(query as u32, domain)).map_or(0, |count| *count as usize)
    }

    pub fn is_empty(&self, query: QueryId) -> bool {
        self.domains_above[query].first().is_none_or(|domains| *domains == 0)
    }

    /// The count in the emptiest of the query's `domains` domains.
    pub fn minimum(&self, query: QueryId, domains: usize) -> usize {
        self.domains_above[query].partition_point(|above| *above >= domains)
    }

    pub fn add(&mut self, query: QueryId, domain: Domain) {
        let count = self.by_domain.entry((query as u32, domain)).or_default();
        match self.domains_above[query].get_mut(*count as usize) {
            Some(above) => *above += 1,
            None => self.domains_above[query].push(1),
        }
        *count += 1;
    }

    pub fn remove(&mut self, query: QueryId, domain: Domain) {
        if let Some(count @ 1..) = self.by_domain.get_mut(&(query as u32, domain)) {
            *count -= 1;
            self.domains_above[query][*count as usize] -= 1;
        }
    }
}
