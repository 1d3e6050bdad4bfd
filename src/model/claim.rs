//! ResourceClaims and ResourceClaimTemplates, through which pods ask for devices, in every version of their API.

use std::fmt;

use serde::Deserialize;

use super::{Metadata, Toleration, decode};
use crate::field_path::FieldPath;
use crate::text::quoted;

/// A claim or a claim template in a pod's own namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ClaimName {
    Claim(String),
    Template(String),
}

impl ClaimName {
    /// `None` for an object of any other kind.
    pub fn of(group: &str, kind: &str, name: &str) -> Option<Self> {
        match (group, kind) {
            (Claim::GROUP, "ResourceClaim") => Some(Self::Claim(name.to_owned())),
            (Claim::GROUP, "ResourceClaimTemplate") => Some(Self::Template(name.to_owned())),
            _ => None,
        }
    }

    pub fn name(&self) -> &str {
        let (Self::Claim(name) | Self::Template(name)) = self;
        name
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Claim(_) => "ResourceClaim",
            Self::Template(_) => "ResourceClaimTemplate",
        }
    }
}

/// Prints as `ResourceClaim "gpu"`.
impl fmt::Display for ClaimName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), quoted(self.name()))
    }
}

/// Decodes from a whole ResourceClaim or ResourceClaimTemplate.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "ClaimObject")]
pub struct Claim {
    pub metadata: Metadata,
    pub is_template: bool,
    /// Every request, and every alternative under `firstAvailable`.
    pub requests: Vec<DeviceRequest>,
}

/// A request for devices of one class.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceRequest {
    /// `request`, or `request/alternative`.
    pub name: String,
    /// From the object's root.
    pub path: FieldPath,
    pub device_class: String,
    pub tolerations: Vec<Toleration>,
}

impl Claim {
    pub const GROUP: &str = "resource.k8s.io";
    /// For a policy that needs claims on a cluster that has none.
    pub const NOT_SERVED: &str = "the policy uses deviceClasses, but this cluster does not serve resource.k8s.io, so they match no pod. Resource claims are on by default from Kubernetes 1.34";

    pub fn device_classes(&self) -> Vec<String> {
        self.requests.iter().map(|request| request.device_class.clone()).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimObject {
    #[serde(deserialize_with = "decode::nullable")]
    metadata: Metadata,
    #[serde(deserialize_with = "decode::nullable")]
    spec: ClaimSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimSpec {
    #[serde(deserialize_with = "decode::nullable")]
    devices: Devices,
    /// A template holds its claim's spec here.
    spec: Option<Box<ClaimSpec>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Devices {
    #[serde(deserialize_with = "decode::list")]
    requests: Vec<RequestEntry>,
}

/// Up to `v1beta1` a request has its class and tolerations itself. Later versions moved them under `exactly`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RequestEntry {
    #[serde(deserialize_with = "decode::nullable")]
    name: String,
    #[serde(deserialize_with = "decode::nullable")]
    device_class_name: String,
    #[serde(deserialize_with = "decode::tolerations")]
    tolerations: Vec<Toleration>,
    exactly: Option<Box<RequestEntry>>,
    #[serde(deserialize_with = "decode::list")]
    first_available: Vec<RequestEntry>,
}

impl From<ClaimObject> for Claim {
    fn from(ClaimObject { metadata, spec }: ClaimObject) -> Self {
        let is_template = spec.spec.is_some();
        let (list, devices) = match spec.spec {
            Some(inner) => (FieldPath::of(&["spec", "spec", "devices", "requests"]), inner.devices),
            None => (FieldPath::of(&["spec", "devices", "requests"]), spec.devices),
        };
        let mut requests = Vec::new();
        for (index, mut entry) in devices.requests.into_iter().enumerate() {
            let (name, path) = (entry.name.clone(), list.clone().index(index));
            let mut add = |name: String, path: FieldPath, entry: RequestEntry| {
                let RequestEntry { device_class_name: device_class, tolerations, .. } = entry;
                requests.push(DeviceRequest { name, path, device_class, tolerations });
            };
            if let Some(exactly) = entry.exactly.take() {
                add(name, path.key("exactly"), *exactly);
            } else if entry.first_available.is_empty() {
                add(name, path, entry);
            } else {
                for (index, choice) in entry.first_available.into_iter().enumerate() {
                    add(format!("{name}/{}", choice.name), path.clone().key("firstAvailable").index(index), choice);
                }
            }
        }
        Self { metadata, is_template, requests }
    }
}
