//! Works out a cluster's pools from the taints and labels of its nodes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Node, Operator, Requirement, Taint};
use crate::policy::catalog::{self, Class, WellKnown};
use crate::policy::spelling::Dictionary;
use crate::policy::{DeclaredTaints, Placement};
use crate::snapshot::Snapshot;

/// Labels with which clouds and autoscalers name a group of nodes.
const GROUP_LABELS: [&str; 7] = [
    "karpenter.sh/nodepool",
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
];
/// Parts of label keys that describe one node or its place, and would not hold for the pool's next node.
const INCIDENTAL: [&str; 8] =
    ["hostname", "topology", "failure-domain", "beta.kubernetes.io/", "version", "-id", "timestamp", "image"];

/// Domains of labels that an agent writes once it runs on the node. A new node lacks them, so an autoscaler cannot know
/// that it would suit a pod that selects them.
const WRITTEN_AFTER_BOOT: [&str; 13] = [
    "nvidia.com",
    "amd.com",
    "intel.com",
    "habana.ai",
    "feature.node.kubernetes.io",
    "nfd.node.kubernetes.io",
    "kubevirt.io",
    "longhorn.io",
    "cilium.io",
    "projectcalico.org",
    "katacontainers.io",
    "openebs.io",
    "run.ai",
];
/// Karpenter writes these as a node comes up, whatever its pool.
const STAGE_LABELS: [&str; 2] = ["karpenter.sh/registered", "karpenter.sh/initialized"];

#[derive(Clone)]
pub(super) struct InferredPool<'a> {
    pub name: String,
    pub taints: Vec<&'a Taint>,
    pub requirements: Vec<Requirement>,
    pub placement: Placement,
    pub nodes: Vec<&'a str>,
    pub node_pools: Vec<&'a str>,
    /// The namespaces whose pods an admission plugin already places here.
    pub placed: BTreeSet<&'a str>,
    /// Those whose annotations ask for that, while their pods show that it is not done.
    pub asking: BTreeSet<&'a str>,
    /// Those whose annotations let them in, in any way.
    pub invited: BTreeSet<&'a str>,
    /// The namespaces that must be allowed here if it is reserved.
    pub users: BTreeSet<&'a str>,
}

impl InferredPool<'_> {
    pub fn bare() -> Self {
        Self {
            name: String::new(),
            taints: Vec::new(),
            requirements: Vec::new(),
            placement: Placement::None,
            nodes: Vec::new(),
            node_pools: Vec::new(),
            placed: BTreeSet::new(),
            asking: BTreeSet::new(),
            invited: BTreeSet::new(),
            users: BTreeSet::new(),
        }
    }

    pub fn has_hard_taints(&self) -> bool {
        self.taints.iter().any(|taint| taint.effect.is_hard())
    }
}

/// A taint that was not adopted.
pub(super) struct Suspect<'a> {
    pub taint: &'a Taint,
    pub meant: String,
    pub nodes: Vec<&'a str>,
}

/// A node, or the labels and taints that all the nodes of a NodePool have.
#[derive(Clone, Copy)]
struct Member<'a> {
    node: &'a Node,
    is_node_pool: bool,
}

/// Whether the taint sets a node apart for good, rather than marking a stage of its life.
pub(super) fn is_lasting(snapshot: &Snapshot, taint: &Taint) -> bool {
    let mut startup = snapshot.node_pools.values().flat_map(|node_pool| &node_pool.startup_taints);
    !catalog::find(&taint.key).is_some_and(WellKnown::is_transient) && startup.all(|own| own.key != taint.key)
}

/// `node_pools` stand for the snapshot's NodePools.
pub(super) fn infer<'a>(
    snapshot: &'a Snapshot,
    node_pools: &'a [Node],
    well_known: &DeclaredTaints,
) -> (Vec<InferredPool<'a>>, Vec<Suspect<'a>>) {
    let is_lasting = |taint: &&Taint| is_lasting(snapshot, taint);
    let nodes = snapshot.nodes.values().map(|whole| Member { node: &whole.node, is_node_pool: false });
    let all: Vec<_> = nodes.chain(node_pools.iter().map(|node| Member { node, is_node_pool: true })).collect();
    let mut carriers = BTreeMap::<&Taint, Vec<&Node>>::new();
    for Member { node, .. } in &all {
        node.taints.iter().filter(is_lasting).for_each(|taint| carriers.entry(taint).or_default().push(node));
    }
    let suspects = suspects(snapshot, &carriers, well_known);
    let is_suspect = |taint: &Taint| suspects.binary_search_by_key(&taint, |suspect| suspect.taint).is_ok();

    // A node with a suspect taint belongs to some pool, so its labels are no evidence either way.
    let mut groups = BTreeMap::<BTreeSet<&Taint>, Vec<Member<'a>>>::new();
    for member in all.into_iter().filter(|Member { node, .. }| !node.taints.iter().any(is_suspect)) {
        groups.entry(member.node.taints.iter().filter(is_lasting).collect()).or_default().push(member);
    }
    let mut groups_by_label = BTreeMap::<(&str, &str), Vec<&BTreeSet<&Taint>>>::new();
    for (taints, members) in &groups {
        let labels: BTreeSet<_> = members.iter().flat_map(|Member { node, .. }| &node.labels).collect();
        labels.into_iter().for_each(|(key, value)| groups_by_label.entry((key, value)).or_default().push(taints));
    }

    let mut names = BTreeSet::new();
    let pool = |(taints, members): (&BTreeSet<&'a Taint>, &Vec<Member<'a>>)| {
        let is_exclusive =
            |key: &str, value: &str| groups_by_label[&(key, value)].iter().all(|theirs| theirs.is_superset(taints));
        let outsiders = || {
            groups
                .iter()
                .filter(|(theirs, _)| !theirs.is_superset(taints))
                .flat_map(|(_, members)| members)
                .map(|Member { node, .. }| *node)
        };
        let requirements = one_label(taints, members, is_exclusive)
            .map(|requirement| vec![requirement])
            .or_else(|| several_labels(members, outsiders().collect()))
            .or_else(|| own_key(members, outsiders().collect()))
            .unwrap_or_default();
        let is_control_plane = taints
            .iter()
            .any(|taint| catalog::find(&taint.key).is_some_and(|known| known.class == Class::ControlPlane));
        let placement =
            match (requirements.is_empty() || is_control_plane, taints.iter().any(|taint| taint.effect.is_hard())) {
                (true, _) => Placement::None,
                (false, true) => Placement::Required,
                (false, false) => Placement::Preferred,
            };
        let named = |is_node_pool| {
            members
                .iter()
                .filter(|member| member.is_node_pool == is_node_pool)
                .map(|Member { node, .. }| node.name.as_str())
                .collect()
        };
        InferredPool {
            name: unique_name(taints.iter().map(|taint| short_name(taint)), &mut names),
            taints: taints.iter().copied().collect(),
            requirements,
            placement,
            nodes: named(false),
            node_pools: named(true),
            ..InferredPool::bare()
        }
    };
    let pools = groups.iter().filter(|(taints, _)| !taints.is_empty()).map(pool).collect();
    (pools, suspects)
}

/// Taints whose key or value is a misspelling of a better attested one, in the order of `carriers`.
fn suspects<'a>(
    snapshot: &Snapshot,
    carriers: &BTreeMap<&'a Taint, Vec<&'a Node>>,
    well_known: &DeclaredTaints,
) -> Vec<Suspect<'a>> {
    let specs = snapshot
        .pods
        .values()
        .map(|pod| &pod.shape.spec)
        .chain(snapshot.workloads.values().map(|workload| &workload.template.spec));
    let tolerated: BTreeSet<&str> = specs
        .flat_map(|spec| &spec.tolerations)
        .flat_map(|toleration| [toleration.key.as_str(), &toleration.value])
        .chain(snapshot.namespaces.values().flat_map(|labels| labels.values().map(String::as_str)))
        .collect();
    // For keys, and for each key's values: on how many nodes a word stands, and whether their labels repeat it.
    let mut evidence = BTreeMap::<Option<&str>, BTreeMap<&str, (usize, bool)>>::new();
    for (taint, nodes) in carriers {
        for (family, word) in [(None, &taint.key), (Some(taint.key.as_str()), &taint.value)] {
            let (count, is_label) = evidence.entry(family).or_default().entry(word).or_default();
            *count += nodes.len();
            *is_label |= nodes.iter().flat_map(|node| &node.labels).any(|(key, value)| key == word || value == word);
        }
    }
    let mut corrections = BTreeMap::new();
    for (family, words) in evidence {
        let mut words: Vec<_> = words.into_iter().collect();
        words.sort_by_key(|(word, (count, is_label))| {
            Reverse((*count, *is_label, tolerated.contains(word), Reverse(word.len())))
        });
        let mut accepted = Dictionary::default();
        for (word, (_, is_label)) in words {
            // Its nodes' labels and some pod or namespace both agree with this spelling: it is meant.
            let is_meant = (family.is_none() && well_known.knows(word)) || (is_label && tolerated.contains(word));
            let of_catalog = || if family.is_none() { well_known.correct(word) } else { None };
            match accepted.suggest(word).or_else(of_catalog) {
                Some(suggestion) if !is_meant => _ = corrections.insert((family, word), suggestion.key),
                _ => accepted.add(word),
            }
        }
    }
    let suspect = |(taint, nodes): (&&'a Taint, &Vec<&'a Node>)| {
        let (key, value) = (
            corrections.get(&(None, taint.key.as_str())),
            corrections.get(&(Some(taint.key.as_str()), taint.value.as_str())),
        );
        key.or(value)?;
        let meant = Taint::new(key.unwrap_or(&taint.key), value.unwrap_or(&taint.value), taint.effect).to_string();
        Some(Suspect { taint, meant, nodes: nodes.iter().map(|node| node.name.as_str()).collect() })
    };
    carriers.iter().filter_map(suspect).collect()
}

/// Whether the members have the label from the moment that they join the cluster, as far as its key tells.
fn is_there_from_boot(key: &str, members: &[Member<'_>]) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_late = |late: &&str| domain.strip_suffix(*late).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    // Whoever made the group chose a label that repeats its taint, or that its NodePool declares.
    let is_chosen =
        |member: &Member<'_>| member.is_node_pool || member.node.taints.iter().any(|taint| taint.key == key);
    !STAGE_LABELS.contains(&key) && (!WRITTEN_AFTER_BOOT.iter().any(is_late) || members.iter().any(is_chosen))
}

/// The label keys that every member has from boot and that the next one will have too, each with their values.
fn shared_keys<'a>(members: &[Member<'a>]) -> impl Iterator<Item = (&'a str, BTreeSet<&'a str>)> {
    let keys = members
        .first()
        .into_iter()
        .flat_map(|Member { node, .. }| node.labels.keys())
        .filter(|key| !INCIDENTAL.iter().any(|part| key.contains(part)) && is_there_from_boot(key, members));
    keys.filter_map(|key| {
        Some((
            key.as_str(),
            members
                .iter()
                .map(|Member { node, .. }| node.labels.get(key).map(String::as_str))
                .collect::<Option<_>>()?,
        ))
    })
}

/// The most telling label that the members have and no node without their taints does.
fn one_label(
    taints: &BTreeSet<&Taint>,
    members: &[Member<'_>],
    is_exclusive: impl Fn(&str, &str) -> bool,
) -> Option<Requirement> {
    let candidates = shared_keys(members).filter(|(key, values)| {
        (values.len() == 1 || GROUP_LABELS.contains(key)) && values.iter().all(|value| is_exclusive(key, value))
    });
    let (key, values) = candidates.min_by_key(|(key, values)| {
        let echoes = |taint: &&Taint| {
            (!taint.value.is_empty() && taint.value != "true" && values.contains(taint.value.as_str()))
                || values.contains(short_name(taint).as_str())
                || key.rsplit('/').next() == Some(&short_name(taint))
        };
        (
            !taints.iter().any(|taint| taint.key == *key),
            !taints.iter().any(echoes),
            values.len(),
            !GROUP_LABELS.contains(key),
            !taints.iter().any(|taint| key.contains(&short_name(taint))),
            key.len(),
        )
    })?;
    Some(Requirement {
        key: key.to_owned(),
        operator: Operator::In,
        values: values.into_iter().map(str::to_owned).collect(),
    })
}

/// Labels that only together set the members apart, the one that excludes most first.
fn several_labels(members: &[Member<'_>], mut outsiders: Vec<&Node>) -> Option<Vec<Requirement>> {
    let shared: Vec<_> = shared_keys(members)
        .filter(|(_, values)| values.len() == 1)
        .filter_map(|(key, values)| Some(Requirement::equals(key, values.first()?)))
        .collect();
    let mut chosen = Vec::new();
    while !outsiders.is_empty() {
        let (left, best) = shared
            .iter()
            .map(|label| (outsiders.iter().filter(|node| label.matches(&node.labels)).count(), label))
            .min_by_key(|(left, _)| *left)?;
        if left == outsiders.len() {
            return None;
        }
        outsiders.retain(|node| best.matches(&node.labels));
        chosen.push(best.clone());
    }
    Some(chosen)
}

/// A label key that the members have, with several values, and that no other node has.
fn own_key(members: &[Member<'_>], outsiders: Vec<&Node>) -> Option<Vec<Requirement>> {
    let (key, _) =
        shared_keys(members).find(|(key, _)| outsiders.iter().all(|node| !node.labels.contains_key(*key)))?;
    Some(vec![Requirement { key: key.to_owned(), operator: Operator::Exists, values: Vec::new() }])
}

/// `gpu` for `workload=gpu` and for `nvidia.com/gpu=present`.
pub(super) fn short_name(taint: &Taint) -> String {
    telling_word(&taint.key, &taint.value)
}

pub(super) fn telling_word(key: &str, value: &str) -> String {
    let is_telling = value.contains(char::is_alphabetic)
        && !["true", "yes", "present", "reserved"].contains(&value.to_lowercase().as_str());
    let word = if is_telling { value } else { key.rsplit('/').next().unwrap_or(key) };
    if word == "CriticalAddonsOnly" { "system".to_owned() } else { word.to_lowercase() }
}

pub(super) fn unique_name(words: impl Iterator<Item = String>, taken: &mut BTreeSet<String>) -> String {
    let words: BTreeSet<_> = words.collect();
    let joined: String = words.into_iter().collect::<Vec<_>>().join("-").chars().take(56).collect();
    let base = joined.trim_end_matches(['-', '_', '.']);
    let mut candidates = (1..).map(|number| if number == 1 { base.to_owned() } else { format!("{base}-{number}") });
    candidates.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

/// The key and value of a requirement that a `nodeSelector` can hold.
pub(super) fn as_label(requirement: &Requirement) -> Option<(&str, &str)> {
    match (requirement.operator, requirement.values.as_slice()) {
        (Operator::In, [value]) => Some((&requirement.key, value)),
        _ => None,
    }
}
