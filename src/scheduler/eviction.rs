//! Whether a pod may stay on a node that has `NoExecute` taints.

use crate::model::{Effect, PodSpec, Taint};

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
