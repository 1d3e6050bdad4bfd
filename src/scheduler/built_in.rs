//! The tolerations that Kubernetes adds to pods by itself.

use crate::model::{Effect, NOT_READY, PodSpec, Toleration, UNREACHABLE, UNSCHEDULABLE};

/// Unless the API server's flags say otherwise.
pub const DEFAULT_SECONDS: i64 = 300;
pub const MEMORY_PRESSURE: &str = "node.kubernetes.io/memory-pressure";
const NETWORK_UNAVAILABLE: &str = "node.kubernetes.io/network-unavailable";
/// What the DaemonSet controller has its pods tolerate with `NoSchedule`; the last only with `hostNetwork`.
pub const DAEMON_KEYS: [&str; 5] = [
    "node.kubernetes.io/disk-pressure",
    MEMORY_PRESSURE,
    "node.kubernetes.io/pid-pressure",
    UNSCHEDULABLE,
    NETWORK_UNAVAILABLE,
];

/// What the API server adds for `not-ready` and `unreachable`.
pub fn default_toleration(key: &str) -> Toleration {
    Toleration { toleration_seconds: Some(DEFAULT_SECONDS), ..Toleration::any_value(key, Effect::NoExecute) }
}

/// The keys that the API server gives every pod a timed toleration of, in its order.
pub const DEFAULT_KEYS: [&str; 2] = [NOT_READY, UNREACHABLE];

/// Which of [`DEFAULT_KEYS`] the toleration is for, and its seconds, if it has the shape of the API server's.
pub fn as_default(toleration: &Toleration) -> Option<(usize, i64)> {
    if !toleration.is_exists() || toleration.effect != Effect::NoExecute.as_str() {
        return None;
    }
    DEFAULT_KEYS.iter().position(|key| toleration.key == key).zip(toleration.toleration_seconds)
}

/// The position and seconds of the first two neighbours that look like the API server's pair.
pub fn find_default_pair(tolerations: &[Toleration]) -> Option<(usize, [i64; 2])> {
    tolerations.windows(2).enumerate().find_map(|(index, pair)| match (as_default(&pair[0])?, as_default(&pair[1])?) {
        ((0, not_ready), (1, unreachable)) => Some((index, [not_ready, unreachable])),
        _ => None,
    })
}

/// Whether a controller or an admission plugin could have written this toleration.
pub fn has_shape(toleration: &Toleration, is_daemon: bool, is_extended_resource: impl Fn(&str) -> bool) -> bool {
    let key = toleration.key.as_str();
    toleration.is_exists()
        && match (toleration.effect.as_str(), toleration.toleration_seconds) {
            ("NoExecute", seconds) => {
                [NOT_READY, UNREACHABLE].contains(&key)
                    && (seconds == Some(DEFAULT_SECONDS) || (is_daemon && seconds.is_none()))
            }
            ("NoSchedule", None) => {
                key == MEMORY_PRESSURE || is_extended_resource(key) || (is_daemon && DAEMON_KEYS.contains(&key))
            }
            _ => false,
        }
}

/// Adds what a pod made from this template gets under Kubernetes' default settings.
pub fn add_to(spec: &mut PodSpec, is_daemon: bool) {
    if is_daemon {
        let keys = DAEMON_KEYS.into_iter().filter(|key| spec.host_network || *key != NETWORK_UNAVAILABLE);
        let added: Vec<_> = keys
            .map(|key| (key, Effect::NoSchedule))
            .chain([NOT_READY, UNREACHABLE].map(|key| (key, Effect::NoExecute)))
            .collect();
        spec.tolerations.extend(added.into_iter().map(|(key, effect)| Toleration::any_value(key, effect)));
    }
    for key in [NOT_READY, UNREACHABLE] {
        if !spec.tolerations.iter().any(|own| own.covers_key(key) && own.covers_effect(Effect::NoExecute)) {
            spec.tolerations.push(default_toleration(key));
        }
    }
}
