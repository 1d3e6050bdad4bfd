//! The required terms of `spec.affinity.podAffinity` and `podAntiAffinity`, the pod's own and those of the pods that are
//! already bound. Kubernetes calls this filter InterPodAffinity.

use serde::Deserialize;

use super::{Neighbours, Obstacle};
use crate::model::{Operator, decode};
use crate::scheduler::WholePod;
use crate::scheduler::nodes::NodeId;
use crate::scheduler::selector::Selector;
use crate::scheduler::topology::{Counts, PodFilter, Queries, Query, QueryId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodTerm {
    label_selector: Option<Selector>,
    #[serde(deserialize_with = "decode::list")]
    namespaces: Vec<String>,
    pub namespace_selector: Option<Selector>,
    #[serde(deserialize_with = "decode::nullable")]
    pub topology_key: String,
    #[serde(deserialize_with = "decode::list")]
    match_label_keys: Vec<String>,
    #[serde(deserialize_with = "decode::list")]
    mismatch_label_keys: Vec<String>,
}

impl PodTerm {
    fn filter<'a>(&'a self, owner: &WholePod<'a>) -> PodFilter<'a> {
        let mut selector = self.label_selector.clone();
        if let Some(selector) = &mut selector {
            selector.narrow(Operator::In, &self.match_label_keys, &owner.labels);
            selector.narrow(Operator::NotIn, &self.mismatch_label_keys, &owner.labels);
        }
        let mut namespaces: Vec<_> = self.namespaces.iter().map(String::as_str).collect();
        if namespaces.is_empty() && self.namespace_selector.is_none() {
            namespaces.push(owner.namespace);
        }
        PodFilter { namespaces, namespace_selector: self.namespace_selector.as_ref(), selector }
    }
}

/// A query for each affinity term. A neighbour counts for any of them only if it matches them all.
pub(in crate::scheduler) fn register_affinity<'a>(pod: &'a WholePod<'a>, queries: &mut Queries<'a>) -> Vec<QueryId> {
    let terms = &pod.demands.affinity;
    let filters: Vec<_> = terms.iter().map(|term| term.filter(pod)).collect();
    let query = |term: &'a PodTerm| Query { filters: filters.clone(), topology_key: &term.topology_key, within: None };
    terms.iter().map(|term| queries.register(query(term))).collect()
}

pub(in crate::scheduler) fn register_anti_affinity<'a>(
    pod: &'a WholePod<'a>,
    queries: &mut Queries<'a>,
) -> Vec<QueryId> {
    let query =
        |term: &'a PodTerm| Query { filters: vec![term.filter(pod)], topology_key: &term.topology_key, within: None };
    pod.demands.anti_affinity.iter().map(|term| queries.register(query(term))).collect()
}

pub(super) fn neighbours<'q>(queries: &'q Queries<'_>, id: QueryId, term: usize) -> Neighbours<'q> {
    let query = queries.get(id);
    Neighbours { selector: query.filters[term].selector.as_ref(), topology_key: query.topology_key }
}

/// `own` are the pod's affinity terms, and `counted_by` the queries that select the pod itself.
pub(in crate::scheduler) fn affinity_obstacles<'q>(
    queries: &'q Queries<'_>,
    own: &[QueryId],
    counted_by: &[QueryId],
    selected: &Counts,
    node: NodeId,
) -> impl Iterator<Item = Obstacle<'q>> {
    // The first of a group that wants to be together may go anywhere.
    let is_first = || own.iter().all(|id| selected.is_empty(*id) && counted_by.contains(id));
    own.iter().enumerate().filter_map(move |(term, &id)| match queries.domain(id, node) {
        None => Some(Obstacle::NoTopology { key: queries.get(id).topology_key, is_for_spread: false }),
        Some(domain) if selected.get(id, domain) > 0 || is_first() => None,
        Some(_) => Some(Obstacle::PodAffinity(neighbours(queries, id, term))),
    })
}

/// The terms among `ids` for which `counts` has a pod in the node's domain.
pub(in crate::scheduler) fn conflicts<'q>(
    queries: &'q Queries<'_>,
    ids: impl Iterator<Item = QueryId>,
    counts: &Counts,
    node: NodeId,
) -> impl Iterator<Item = Neighbours<'q>> {
    ids.filter(move |&id| queries.domain(id, node).is_some_and(|domain| counts.get(id, domain) > 0))
        .map(|id| neighbours(queries, id, 0))
}
