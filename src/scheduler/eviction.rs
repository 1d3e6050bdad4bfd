//! Whether a pod may stay on a node, and whether any node would have it.

use std::collections::{BTreeMap, HashMap};

use crate::model::{Effect, Node, PodSpec, Taint};

/// When the taint eviction controller deletes a pod.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    Stays,
    After(i64),
    /// Some taint is not tolerated at all, which overrides a timer that is already running.
    AtOnce,
}

pub(crate) fn fate(spec: &PodSpec, taints: &[Taint]) -> Fate {
    // The first toleration that matches a taint decides, even if a later one is more generous.
    let used = taints
        .iter()
        .filter(|taint| taint.effect == Effect::NoExecute)
        .map(|taint| spec.tolerations.iter().find(|toleration| toleration.tolerates(taint)));
    match used.collect::<Option<Vec<_>>>() {
        None => Fate::AtOnce,
        Some(used) => used
            .iter()
            .filter_map(|toleration| toleration.toleration_seconds)
            .min()
            .map_or(Fate::Stays, |seconds| Fate::After(seconds.max(0))),
    }
}

/// A set of nodes that can be asked whether a pod can go to one and stay.
pub(crate) struct Fleet<'a> {
    by_taints: BTreeMap<&'a [Taint], Vec<&'a Node>>,
    answers: HashMap<PodSpec, bool>,
}

impl<'a> Fleet<'a> {
    pub fn new(nodes: impl Iterator<Item = &'a Node>) -> Self {
        let mut by_taints = BTreeMap::<_, Vec<_>>::new();
        nodes.for_each(|node| by_taints.entry(node.taints.as_slice()).or_default().push(node));
        Self { by_taints, answers: HashMap::new() }
    }

    pub fn has_room_for(&mut self, spec: &PodSpec) -> bool {
        // Only these decide, and far fewer pods differ in them than in all they hold.
        let placement = PodSpec {
            tolerations: spec.tolerations.clone(),
            node_selector: spec.node_selector.clone(),
            affinity: spec.affinity.clone(),
            ..PodSpec::default()
        };
        let open = self
            .by_taints
            .iter()
            .filter(|(taints, _)| spec.blocking(taints).next().is_none() && fate(spec, taints) == Fate::Stays);
        *self
            .answers
            .entry(placement)
            .or_insert_with(|| open.flat_map(|(_, nodes)| nodes).any(|node| spec.selects(node)))
    }
}
