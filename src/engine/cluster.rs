//! The engine's one view of a cluster. The webhook's cache, a snapshot and the objects among `check`'s inputs each give one.

use std::borrow::Cow;
use std::fmt;

use crate::model::{ClaimName, Labels, Node, Requirement, Resource, Taint};
use crate::scheduler::admission::RuntimeClass;
use crate::scheduler::karpenter::NodePool;
use crate::text::quoted;

/// Unknown is never taken for absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup<T> {
    Found(T),
    /// Looked for, and not there.
    Absent,
    /// Not looked for, or there was nowhere to look.
    Unknown,
}

impl<T> Lookup<T> {
    /// `is_complete` says that whatever is not found does not exist.
    pub fn of(found: Option<T>, is_complete: bool) -> Self {
        match found {
            Some(found) => Self::Found(found),
            None if is_complete => Self::Absent,
            None => Self::Unknown,
        }
    }

    pub fn found(self) -> Option<T> {
        if let Self::Found(found) = self { Some(found) } else { None }
    }

    /// This answer, unless it is unknown.
    #[must_use]
    pub fn or_else(self, other: impl FnOnce() -> Self) -> Self {
        if let Self::Unknown = self { other() } else { self }
    }
}

/// What a view does not implement is unknown. For a list, `None` means that.
pub trait Cluster {
    fn namespace_labels(&self, name: &str) -> Lookup<Cow<'_, Labels>>;

    fn node(&self, name: &str) -> Lookup<Cow<'_, Node>>;

    fn nodes(&self, search: &NodeSearch<'_>) -> Option<Vec<Cow<'_, Node>>>;

    fn node_pools(&self) -> Option<Vec<&NodePool>> {
        None
    }

    fn runtime_class(&self, _name: &str) -> Lookup<&RuntimeClass> {
        Lookup::Unknown
    }

    /// What the namespace's LimitRanges give to a container that does not name it.
    fn default_resources(&self, _namespace: &str) -> Option<Vec<Resource>> {
        None
    }

    /// The device classes that a claim or a claim template requests.
    fn device_classes(&self, _namespace: &str, _claim: &ClaimName) -> Lookup<Vec<String>> {
        Lookup::Unknown
    }

    fn admission_defaults(&self) -> AdmissionDefaults {
        AdmissionDefaults::default()
    }
}

/// Which nodes are wanted. The two parts are apart so that a view can try the cheap one first.
pub struct NodeSearch<'a> {
    pub has_taints: &'a dyn Fn(&[Taint]) -> bool,
    pub has_labels: &'a [Requirement],
}

impl NodeSearch<'_> {
    pub fn matches(&self, node: &Node) -> bool {
        (self.has_taints)(&node.taints) && self.has_labels.iter().all(|wanted| wanted.matches(&node.labels))
    }
}

/// Settings of the API server that no API tells, as far as the pods that it has admitted show them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AdmissionDefaults {
    /// For `not-ready` and for `unreachable`.
    pub toleration_seconds: Option<[i64; 2]>,
    /// Whether ExtendedResourceToleration is on.
    pub tolerates_extended_resources: Option<bool>,
}

/// Something that the engine asked a [`Cluster`] for, needed, and did not get.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Missing {
    NamespaceLabels(String),
    Node(String),
    Nodes,
    NodePools,
    RuntimeClass(String),
    LimitRanges { namespace: String },
    Claim { namespace: String, name: ClaimName },
}

impl Missing {
    /// Whether there is no verdict without it. The rest only sharpens one.
    pub fn decides_verdict(&self) -> bool {
        matches!(self, Self::NamespaceLabels(_) | Self::Node(_) | Self::Claim { .. })
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NamespaceLabels(name) => write!(f, "the namespace {}", quoted(name)),
            Self::Node(name) => write!(f, "the node {}", quoted(name)),
            Self::Nodes => f.write_str("the nodes"),
            Self::NodePools => f.write_str("the NodePools"),
            Self::RuntimeClass(name) => write!(f, "the RuntimeClass {}", quoted(name)),
            Self::LimitRanges { namespace } => write!(f, "the LimitRanges of the namespace {}", quoted(namespace)),
            Self::Claim { namespace, name } => write!(f, "the {name} in the namespace {}", quoted(namespace)),
        }
    }
}
