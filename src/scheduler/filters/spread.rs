//! The entries of `spec.topologySpreadConstraints` with `DoNotSchedule`. Kubernetes calls this PodTopologySpread.

use compact_str::CompactString;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use super::Obstacle;
use super::pod_affinity::neighbours;
use crate::model::{Operator, decode};
use crate::scheduler::node_sets::NodeSets;
use crate::scheduler::nodes::NodeId;
use crate::scheduler::selector::Selector;
use crate::scheduler::topology::{Counts, PodFilter, Queries, Query, QueryId};
use crate::scheduler::{NodeSet, WholePod};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spread {
    max_skew: Option<usize>,
    min_domains: Option<usize>,
    #[serde(deserialize_with = "decode::nullable")]
    topology_key: String,
    when_unsatisfiable: Option<CompactString>,
    label_selector: Option<Selector>,
    #[serde(deserialize_with = "decode::list")]
    match_label_keys: Vec<String>,
    node_affinity_policy: Option<CompactString>,
    node_taints_policy: Option<CompactString>,
}

impl Spread {
    pub fn is_hard(&self) -> bool {
        self.when_unsatisfiable.as_deref() != Some("ScheduleAnyway")
    }
}

/// One constraint of one pod, ready to be checked.
pub(in crate::scheduler) struct SkewLimit {
    query: QueryId,
    max_skew: usize,
    /// How many domains the pod is spread over. `None` if that is under `minDomains`, and the emptiest counts as empty.
    domains: Option<usize>,
    counts_itself: bool,
}

/// How many values of a topology key a set of nodes has.
pub(in crate::scheduler) type DomainCounts<'a> = FxHashMap<(NodeSet, &'a str), usize>;

pub(in crate::scheduler) fn register<'a>(
    pod: &'a WholePod<'a>,
    queries: &mut Queries<'a>,
    sets: &mut NodeSets<'a>,
    domain_counts: &mut DomainCounts<'a>,
) -> Vec<SkewLimit> {
    let keys: Vec<_> = pod.demands.spread.iter().map(|spread| spread.topology_key.as_str()).collect();
    let limit = |spread: &'a Spread| {
        let honours_affinity = spread.node_affinity_policy.as_deref() != Some("Ignore");
        let honours_taints = spread.node_taints_policy.as_deref() == Some("Honor");
        let within = sets.spread_over(&pod.spec, &keys, honours_affinity, honours_taints);
        let mut selector = spread.label_selector.clone();
        if let Some(selector) = &mut selector {
            selector.narrow(Operator::In, &spread.match_label_keys, &pod.labels);
        }
        // Here, unlike elsewhere, an empty selector counts no pod.
        let selector = selector.filter(|selector| !selector.0.is_empty());
        let filters = vec![PodFilter { namespaces: vec![pod.namespace], namespace_selector: None, selector }];
        let query =
            queries.register(Query { filters, topology_key: &spread.topology_key, within: Some(within.clone()) });
        let domains = *domain_counts
            .entry((within.clone(), &spread.topology_key))
            .or_insert_with(|| within.iter().map(|node| queries.domain(query, *node)).collect::<FxHashSet<_>>().len());
        SkewLimit {
            query,
            max_skew: spread.max_skew.unwrap_or(1),
            domains: (domains >= spread.min_domains.unwrap_or(1).max(1)).then_some(domains),
            counts_itself: queries.selects(query, pod),
        }
    };
    pod.demands.spread.iter().map(limit).collect()
}

pub(in crate::scheduler) fn obstacles<'q>(
    queries: &'q Queries<'_>,
    limits: &[SkewLimit],
    selected: &Counts,
    node: NodeId,
) -> impl Iterator<Item = Obstacle<'q>> {
    limits.iter().filter_map(move |&SkewLimit { query, max_skew, domains, counts_itself }| {
        let Some(domain) = queries.domain(query, node) else {
            return Some(Obstacle::NoTopology { key: queries.get(query).topology_key, is_for_spread: true });
        };
        let fewest = domains.map_or(0, |domains| selected.minimum(query, domains));
        let is_skewed = selected.get(query, domain) + usize::from(counts_itself) > fewest.saturating_add(max_skew);
        is_skewed.then(|| Obstacle::Spread { neighbours: neighbours(queries, query, 0), max_skew })
    })
}
