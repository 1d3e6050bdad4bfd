//! The few fields of a Kubernetes object that bear on placement. Decoding skips all others.

use std::fmt;

use compact_str::CompactString;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

use super::decode::{self, FromEntries};
use super::{Affinity, Labels, NodeAffinity, Preference, Requirement, Taint, Term, Toleration};

/// Names the pools that were applied to a pod.
pub const POOLS_ANNOTATION: &str = "taintgate.dev/pools";
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// A pod, a pod template, a workload or a node. One shape serves all, so a review is read in one pass.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Pod {
    #[serde(deserialize_with = "decode::nullable")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "decode::nullable")]
    pub spec: PodSpec,
    /// Only a `PodTemplate` has this.
    pub template: Option<Box<Pod>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub generate_name: String,
    pub namespace: String,
    #[serde(deserialize_with = "decode::entries")]
    pub labels: Labels,
    #[serde(deserialize_with = "decode::entries")]
    pub annotations: Annotations,
    #[serde(deserialize_with = "decode::list")]
    pub owner_references: Vec<Owner>,
    pub deletion_timestamp: Option<String>,
}

impl Metadata {
    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    /// The name, or its prefix while the API server has yet to choose one.
    pub fn display_name(&self) -> &str {
        if self.name.is_empty() { &self.generate_name } else { &self.name }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: Option<String>,
    pub controller: Option<bool>,
}

/// What the engine reads of the annotations, which can be far larger than the rest of a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Annotations {
    pub has_any: bool,
    pub claims_mirror: bool,
    pub pools: Option<String>,
}

impl FromEntries for Annotations {
    fn read_value<'de, A: MapAccess<'de>>(&mut self, key: CompactString, map: &mut A) -> Result<(), A::Error> {
        self.has_any = true;
        self.claims_mirror |= key == MIRROR_ANNOTATION;
        if key == POOLS_ANNOTATION {
            self.pools = map.next_value()?;
        } else {
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    #[serde(deserialize_with = "decode::tolerations")]
    pub tolerations: Vec<Toleration>,
    pub affinity: Option<Affinity>,
    #[serde(deserialize_with = "decode::entries")]
    pub node_selector: Labels,
    pub node_name: String,
    pub service_account_name: CompactString,
    /// The old name of `serviceAccountName`, which manifests may still use.
    pub service_account: CompactString,
    pub host_network: bool,
    #[serde(deserialize_with = "decode::list")]
    pub scheduling_gates: Vec<Gate>,
    /// `None` when the field is left out, as in a patch.
    #[serde(deserialize_with = "containers")]
    pub containers: Option<Vec<Container>>,
    #[serde(deserialize_with = "decode::list")]
    pub init_containers: Vec<Container>,
    pub template: Option<Box<Pod>>,
    pub job_template: Option<Box<Pod>>,
    #[serde(deserialize_with = "decode::list")]
    pub taints: Vec<Taint>,
    /// Set on a cordoned node.
    pub unschedulable: bool,
}

fn containers<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<Container>>, D::Error> {
    decode::list(input).map(Some)
}

impl PodSpec {
    pub fn node_affinity(&self) -> Option<&NodeAffinity> {
        self.affinity.as_ref()?.node_affinity.as_ref()
    }

    pub fn required_terms(&self) -> Option<&[Term]> {
        Some(&self.node_affinity()?.required.as_ref()?.terms)
    }

    pub fn preferences(&self) -> &[Preference] {
        self.node_affinity().map_or(&[], |affinity| &affinity.preferred)
    }

    pub fn service_account(&self) -> &str {
        [&self.service_account_name, &self.service_account]
            .into_iter()
            .find(|name| !name.is_empty())
            .map_or("default", |name| name)
    }

    /// Every resource that a container names. A limit implies a request.
    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        let containers = self.containers.iter().flatten().chain(&self.init_containers);
        containers.flat_map(|container| container.resources.requests.iter().chain(&container.resources.limits))
    }

    /// Whether a container asks for more than none of the resource.
    pub fn requests(&self, name: &str) -> bool {
        self.resources().any(|resource| resource.name == name && !resource.is_zero)
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// Whether the `nodeSelector` and the required affinity admit the node.
    pub fn selects(&self, node: &Node) -> bool {
        self.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && self.required_terms().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
    }

    /// Whether taints, the selector and the affinity all let the scheduler put the pod on the node.
    pub fn fits(&self, node: &Node) -> bool {
        self.blocking(&node.taints).next().is_none() && self.selects(node)
    }

    /// The taints that keep the scheduler from placing this pod.
    pub fn blocking<'t>(&self, taints: &'t [Taint]) -> impl Iterator<Item = &'t Taint> {
        taints.iter().filter(|taint| taint.effect.is_hard() && !self.tolerates(taint))
    }

    /// Whether the API server is sure to refuse this pod for a field that we read.
    pub fn is_invalid(&self) -> bool {
        let is_valid_term =
            |term: &Term| term.match_expressions.iter().chain(&term.match_fields).all(Requirement::has_valid_arity);
        self.containers.as_ref().is_some_and(Vec::is_empty)
            || self.tolerations.iter().any(|toleration| toleration.defect().is_some())
            || self.required_terms().is_some_and(|terms| terms.is_empty() || !terms.iter().all(is_valid_term))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Gate {
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Container {
    #[serde(deserialize_with = "decode::nullable")]
    resources: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Resources {
    #[serde(deserialize_with = "decode::entries")]
    requests: Vec<Resource>,
    #[serde(deserialize_with = "decode::entries")]
    limits: Vec<Resource>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub name: CompactString,
    /// Charts switch GPUs off with `nvidia.com/gpu: 0`.
    pub is_zero: bool,
}

impl FromEntries for Vec<Resource> {
    fn read_value<'de, A: MapAccess<'de>>(&mut self, name: CompactString, map: &mut A) -> Result<(), A::Error> {
        decode::count_entry()?;
        self.push(Resource { name, is_zero: map.next_value::<IsZero>()?.0 });
        Ok(())
    }
}

/// Whether a quantity, written as a string or a number, is zero.
struct IsZero(bool);

impl<'de> Deserialize<'de> for IsZero {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self(true))
    }
}

impl Visitor<'_> for IsZero {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        let digits = text.split(char::is_alphabetic).next().unwrap_or_default();
        Ok(Self(digits.parse() == Ok(0.0)))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self, E> {
        Ok(Self(number == 0))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self, E> {
        Ok(Self(number == 0))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self, E> {
        Ok(Self(number == 0.0))
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }
}

/// A node, as placement sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
}

impl From<Pod> for Node {
    fn from(object: Pod) -> Self {
        Self { name: object.metadata.name, labels: object.metadata.labels, taints: object.spec.taints }
    }
}
