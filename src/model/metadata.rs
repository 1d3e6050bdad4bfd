//! The part of any object's metadata that the engine reads.

use compact_str::CompactString;
use serde::Deserialize;
use serde::de::{IgnoredAny, MapAccess};

use super::Labels;
use super::decode::{self, FromEntries};

/// Names the pools that were applied to a pod.
pub const POOLS_ANNOTATION: &str = "taintgate.dev/pools";
/// Lists what the webhook added to a pod, which nothing else tells apart from what its author wrote.
pub const INJECTED_ANNOTATION: &str = "taintgate.dev/injected";
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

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
    pub injected: Option<String>,
}

impl FromEntries for Annotations {
    fn read_value<'de, A: MapAccess<'de>>(&mut self, key: CompactString, map: &mut A) -> Result<(), A::Error> {
        self.has_any = true;
        self.claims_mirror |= key == MIRROR_ANNOTATION;
        match key.as_str() {
            POOLS_ANNOTATION => self.pools = map.next_value()?,
            INJECTED_ANNOTATION => self.injected = map.next_value()?,
            _ => _ = map.next_value::<IgnoredAny>()?,
        }
        Ok(())
    }
}
