//! Kubernetes' own types, decoded no further than placement needs, and how Kubernetes matches them.
//!
//! [`Pod`], [`Workload`], [`Node`] and [`Claim`] decode from whole objects, whether those come from a review, a file or
//! the API server. [`NodeConstraints`] reasons about a pod's selector and affinity without looking at any node.

mod affinity;
mod claim;
mod constraint;
pub mod decode;
mod metadata;
pub mod names;
mod node;
mod pod;
mod requirement;
mod selector_syntax;
mod taint;
mod toleration;
mod workload;

pub use affinity::{Affinity, NodeAffinity, NodeSelector, Preference, Term};
pub use claim::{Claim, ClaimName, DeviceRequest};
pub use constraint::{NodeConstraints, can_all_hold};
pub use metadata::{Annotations, INJECTED_ANNOTATION, Metadata, Owner, POOLS_ANNOTATION};
pub use node::Node;
pub use pod::{Pod, PodClaim, PodSpec, Resource};
pub use requirement::{Labels, Operator, Requirement};
pub use selector_syntax::parse_selector;
pub use taint::{Effect, Taint, TaintSpelling};
pub use toleration::{Defect, Toleration};
pub use workload::{Controller, Workload, WorkloadKind};

/// The label with which a pod asks for a pool.
pub const POOL_LABEL: &str = "taintgate.dev/pool";
pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// Every namespace carries its own name under this label.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The labels that a namespace has once the API server has stored it.
pub fn stored_namespace_labels(name: &str, mut written: Labels) -> Labels {
    written.insert(NAMESPACE_NAME_LABEL.to_owned(), name.to_owned());
    written
}
