//! The few fields of a pod that the engine reads. Decoding skips all others, which keeps a review cheap.

use std::fmt;

use compact_str::CompactString;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};

use super::decode::{self, FromEntries};
use super::{
    Affinity, ClaimName, Labels, Metadata, Node, NodeAffinity, Preference, Requirement, Taint, Term, Toleration,
};

/// A pod or a pod template.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Pod {
    #[serde(deserialize_with = "decode::nullable")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "decode::nullable")]
    pub spec: PodSpec,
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
    #[serde(deserialize_with = "decode::nullable")]
    pub runtime_class_name: CompactString,
    #[serde(deserialize_with = "decode::list")]
    pub resource_claims: Vec<PodClaim>,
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

    /// The resources of which a container asks for more than none.
    pub fn requested(&self) -> impl Iterator<Item = &str> {
        self.resources().filter(|resource| !resource.is_zero).map(|resource| resource.name.as_str())
    }

    /// Gives each container a limit for those of the resources that it does not name, as a LimitRange does.
    pub fn default_resources(&mut self, defaults: &[Resource]) {
        for container in self.containers.iter_mut().flatten().chain(&mut self.init_containers) {
            let limits = &mut container.resources.limits;
            for default in defaults {
                if limits.iter().all(|own| own.name != default.name) {
                    limits.push(default.clone());
                }
            }
        }
    }

    /// The claims and claim templates through which the pod asks for devices.
    pub fn claims(&self) -> impl Iterator<Item = ClaimName> {
        self.resource_claims.iter().filter_map(|claim| match claim {
            PodClaim { resource_claim_name: Some(name), .. } => Some(ClaimName::Claim(name.clone())),
            PodClaim { resource_claim_template_name: Some(name), .. } => Some(ClaimName::Template(name.clone())),
            _ => None,
        })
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

/// An entry of `resourceClaims`, which names a claim or a template for one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodClaim {
    pub name: String,
    pub resource_claim_name: Option<String>,
    pub resource_claim_template_name: Option<String>,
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
