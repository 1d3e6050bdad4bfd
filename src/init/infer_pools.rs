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

pub(crate) struct InferredPool<'a> {
    pub name: String,
    pub taints: Vec<&'a Taint>,
    pub requirements: Vec<Requirement>,
    pub placement: Placement,
    pub nodes: Vec<&'a str>,
    pub node_pools: Vec<&'a str>,
}

/// A taint that was not adopted.
pub(crate) struct Suspect<'a> {
    pub taint: &'a Taint,
    pub meant: String,
    pub nodes: Vec<&'a str>,
}

type Member<'a> = (&'a Node, bool);

pub(crate) fn infer<'a>(
    snapshot: &'a Snapshot,
    samples: &'a [Node],
    well_known: &DeclaredTaints,
) -> (Vec<InferredPool<'a>>, Vec<Suspect<'a>>) {
    let startup: BTreeSet<_> =
        snapshot.node_pools.values().flat_map(|maker| &maker.startup_taints).map(|taint| &taint.key).collect();
    let is_lasting = |taint: &&Taint| {
        !startup.contains(&taint.key) && !catalog::find(&taint.key).is_some_and(WellKnown::is_transient)
    };
    let all: Vec<Member<'a>> =
        snapshot.nodes.values().map(|node| (node, false)).chain(samples.iter().map(|node| (node, true))).collect();
    let mut carriers = BTreeMap::<&Taint, Vec<&Node>>::new();
    for (node, _) in &all {
        node.taints.iter().filter(is_lasting).for_each(|taint| carriers.entry(taint).or_default().push(node));
    }
    let suspects = suspects(snapshot, &carriers, well_known);
    let is_suspect = |taint: &Taint| suspects.binary_search_by_key(&taint, |suspect| suspect.taint).is_ok();

    // A node with a suspect taint belongs to some pool, so its labels are no evidence either way.
    let mut groups = BTreeMap::<BTreeSet<&Taint>, Vec<Member<'a>>>::new();
    for member in all.into_iter().filter(|(node, _)| !node.taints.iter().any(is_suspect)) {
        groups.entry(member.0.taints.iter().filter(is_lasting).collect()).or_default().push(member);
    }
    let mut groups_by_label = BTreeMap::<(&str, &str), Vec<&BTreeSet<&Taint>>>::new();
    for (taints, members) in &groups {
        let labels: BTreeSet<_> = members.iter().flat_map(|(node, _)| &node.labels).collect();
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
                .map(|(node, _)| *node)
        };
        let requirements = one_label(taints, members, is_exclusive)
            .map(|requirement| vec![requirement])
            .or_else(|| several_labels(members, outsiders().collect()))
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
        let named = |is_maker| {
            members.iter().filter(|member| member.1 == is_maker).map(|(node, _)| node.name.as_str()).collect()
        };
        InferredPool {
            name: unique_name(taints, &mut names),
            taints: taints.iter().copied().collect(),
            requirements,
            placement,
            nodes: named(false),
            node_pools: named(true),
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
            // Its nodes' labels and some pod both agree with this spelling: it is meant.
            let is_meant = (family.is_none() && well_known.knows(word)) || (is_label && tolerated.contains(word));
            match accepted
                .suggest(word)
                .or_else(|| well_known.correct(word).filter(|_| family.is_none()))
                .filter(|_| !is_meant)
            {
                Some(suggestion) => _ = corrections.insert((family, word), suggestion.key),
                None => accepted.add(word),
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

/// The lasting label keys that every member has, each with their values.
fn shared_keys<'a>(members: &[Member<'a>]) -> impl Iterator<Item = (&'a str, BTreeSet<&'a str>)> {
    let keys = members
        .first()
        .into_iter()
        .flat_map(|(node, _)| node.labels.keys())
        .filter(|key| !INCIDENTAL.iter().any(|part| key.contains(part)));
    keys.filter_map(|key| {
        Some((
            key.as_str(),
            members.iter().map(|(node, _)| node.labels.get(key).map(String::as_str)).collect::<Option<_>>()?,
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
            values.contains(taint.value.as_str())
                || values.contains(short_name(taint).as_str())
                || key.contains(&short_name(taint))
        };
        (
            !taints.iter().any(|taint| taint.key == *key),
            !taints.iter().any(echoes),
            values.len(),
            !GROUP_LABELS.contains(key),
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

/// `gpu` for `workload=gpu` and for `nvidia.com/gpu=present`.
fn short_name(taint: &Taint) -> String {
    let is_telling = taint.value.contains(char::is_alphabetic)
        && !["true", "yes", "present", "reserved"].contains(&taint.value.to_lowercase().as_str());
    let word = if is_telling { &taint.value } else { taint.key.rsplit('/').next().unwrap_or(&taint.key) };
    word.to_lowercase()
}

fn unique_name(taints: &BTreeSet<&Taint>, taken: &mut BTreeSet<String>) -> String {
    let words: BTreeSet<_> = taints.iter().map(|taint| short_name(taint)).collect();
    let joined: String = words.into_iter().collect::<Vec<_>>().join("-").chars().take(56).collect();
    let base = joined.trim_end_matches(['-', '_', '.']);
    let mut candidates = (1..).map(|number| if number == 1 { base.to_owned() } else { format!("{base}-{number}") });
    candidates.find(|name| taken.insert(name.clone())).unwrap_or_default()
}
