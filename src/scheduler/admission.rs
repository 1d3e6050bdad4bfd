//! What the API server's admission plugins add to a pod before any webhook sees it.

use serde::Deserialize;

use crate::model::names::is_extended_resource;
use crate::model::{Effect, Labels, PodSpec, Resource, Toleration, decode};

/// The part of a RuntimeClass that is merged into its pods' placement. Decodes from the whole object.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct RuntimeClass {
    #[serde(deserialize_with = "decode::nullable")]
    pub scheduling: RuntimeScheduling,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RuntimeScheduling {
    #[serde(deserialize_with = "decode::entries")]
    pub node_selector: Labels,
    #[serde(deserialize_with = "decode::list")]
    pub tolerations: Vec<Toleration>,
}

impl RuntimeClass {
    /// The pod's own tolerations keep their positions, so that findings can point at them.
    pub fn merge_into(&self, spec: &mut PodSpec) {
        for (key, value) in &self.scheduling.node_selector {
            spec.node_selector.entry(key.clone()).or_insert_with(|| value.clone());
        }
        for toleration in &self.scheduling.tolerations {
            if !spec.tolerations.contains(toleration) {
                spec.tolerations.push(toleration.clone());
            }
        }
    }
}

/// Decodes from a whole LimitRange.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct LimitRange {
    #[serde(deserialize_with = "decode::nullable")]
    spec: LimitRangeSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct LimitRangeSpec {
    #[serde(deserialize_with = "decode::list")]
    limits: Vec<Limit>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limit {
    #[serde(rename = "type", deserialize_with = "decode::nullable")]
    applies_to: String,
    #[serde(deserialize_with = "decode::entries")]
    default: Vec<Resource>,
    #[serde(deserialize_with = "decode::entries")]
    default_request: Vec<Resource>,
    #[serde(deserialize_with = "decode::entries")]
    max: Vec<Resource>,
    #[serde(deserialize_with = "decode::entries")]
    min: Vec<Resource>,
}

impl LimitRange {
    /// The resources that it gives to a container that does not name them, the deciding entry first.
    /// The API server takes a missing `default` from `max`, and a missing `defaultRequest` from that or from `min`.
    pub fn defaults(&self) -> impl Iterator<Item = &Resource> {
        let limits = self.spec.limits.iter().filter(|limit| limit.applies_to == "Container");
        limits.flat_map(|limit| [&limit.default, &limit.max, &limit.default_request, &limit.min]).flatten()
    }
}

/// What ExtendedResourceToleration adds where it is on: a toleration for each such resource that is named, even at zero.
pub fn extended_resource_tolerations(spec: &PodSpec) -> Vec<Toleration> {
    let mut names: Vec<_> = spec.resources().map(|resource| resource.name.as_str()).collect();
    names.retain(|name| is_extended_resource(name));
    names.sort_unstable();
    names.dedup();
    names.into_iter().map(|name| Toleration::any_value(name, Effect::NoSchedule)).collect()
}
