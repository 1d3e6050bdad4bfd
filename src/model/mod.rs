//! Kubernetes' own vocabulary: taints, tolerations and node affinity, and how it matches them.

mod affinity;
mod constraint;
pub mod decode;
pub mod names;
mod pod;
mod requirement;
mod selector_syntax;
mod taint;
mod toleration;
mod workload_kind;

pub use affinity::{Affinity, NodeAffinity, NodeSelector, Preference, Term};
pub use constraint::NodeConstraints;
pub use pod::{Annotations, Metadata, Node, Owner, POOLS_ANNOTATION, Pod, PodSpec};
pub use requirement::{LabelSelector, Labels, Operator, Requirement};
pub use selector_syntax::parse_selector;
pub use taint::{Effect, Taint, TaintSpelling};
pub use toleration::{Defect, Toleration};
pub use workload_kind::{WORKLOAD_KINDS, WorkloadKind};

pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
/// Every namespace carries its own name under this label.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The labels that a namespace has once the API server has stored it.
pub fn stored_namespace_labels(name: &str, mut written: Labels) -> Labels {
    written.insert(NAMESPACE_NAME_LABEL.to_owned(), name.to_owned());
    written
}
