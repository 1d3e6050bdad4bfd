//! The scheduler's filters, a file each. A filter yields the [`Obstacle`]s between one pod and one node.
//!
//! They are lazy, so the same code answers "does it fit?" by the first obstacle and "why not?" by all of them.
//! Those in [`fixed_obstacles`] read only the node. The others also read what is bound to it, or near it.

pub(crate) mod attachments;
mod cordon;
pub(crate) mod host_ports;
mod node_affinity;
mod node_name;
pub(crate) mod pod_affinity;
pub(crate) mod resources;
pub(crate) mod spread;
mod taints;

use std::fmt;

use self::attachments::Attachment;
use self::host_ports::HostPort;
use super::WholePod;
use super::nodes::WholeNode;
use super::quantity::Quantity;
use super::selector::Selector;
use crate::model::HOSTNAME;
use crate::model::{Requirement, Taint};
use crate::text::printable;

/// One reason why a pod cannot go to a node.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Obstacle<'a> {
    /// The pod names this other node.
    NodeName(&'a str),
    Cordon,
    Taint(&'a Taint),
    /// An entry of the `nodeSelector`, as key and value.
    NodeSelector(&'a str, &'a str),
    /// A requirement of the term that the node comes nearest to meeting.
    NodeAffinity(&'a Requirement),
    /// The required affinity has only empty terms.
    EmptyAffinity,
    Attachment(&'a Attachment),
    Resource {
        name: &'a str,
        wanted: Quantity,
        free: Quantity,
        allocatable: Quantity,
    },
    HostPort(&'a HostPort),
    /// The node lacks the label that a pod affinity or a spread constraint groups nodes by.
    NoTopology {
        key: &'a str,
        is_for_spread: bool,
    },
    /// No such pod is in the node's domain.
    PodAffinity(Neighbours<'a>),
    /// Such a pod is in the node's domain.
    AntiAffinity(Neighbours<'a>),
    /// A pod in the node's domain has an anti-affinity that selects this one.
    Repelled(Neighbours<'a>),
    Spread {
        neighbours: Neighbours<'a>,
        max_skew: usize,
    },
}

/// The pods that a term selects, and the label that says which nodes are near each other.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Neighbours<'a> {
    pub selector: Option<&'a Selector>,
    pub topology_key: &'a str,
}

/// What keeps the pod off the node whatever else runs there.
pub(crate) fn fixed_obstacles<'a>(pod: &'a WholePod<'_>, whole: &'a WholeNode) -> impl Iterator<Item = Obstacle<'a>> {
    (node_name::obstacle(&pod.spec, &whole.node).into_iter())
        .chain(cordon::obstacle(&pod.spec, whole))
        .chain(taints::obstacles(&pod.spec, whole))
        .chain(node_affinity::obstacles(&pod.spec, &whole.node))
        .chain(attachments::obstacles(&pod.attachments, &whole.node))
}

/// Says what the node is like, in words that are the same for all nodes that are alike.
impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::NodeName(name) => format!("not the nodeName {name}"),
            Self::Cordon => "cordoned".to_owned(),
            Self::Taint(taint) => format!("untolerated taint {taint}"),
            Self::NodeSelector(key, value) => format!("no label {key}={value}"),
            Self::NodeAffinity(requirement) => format!("no match for the affinity {requirement}"),
            Self::EmptyAffinity => "no match for an affinity with only empty terms".to_owned(),
            Self::Attachment(attachment) => attachment.to_string(),
            Self::Resource { name: resources::PODS, .. } => "no room for more pods".to_owned(),
            Self::Resource { name, wanted, allocatable, .. } => {
                let extent = if wanted > allocatable { "in all" } else { "free" };
                format!("less than {} {name} {extent}", wanted.display(name))
            }
            Self::HostPort(port) => format!("host port {port} in use"),
            Self::NoTopology { key, .. } => format!("no label {key}"),
            Self::PodAffinity(neighbours) => format!("no pod with {neighbours}"),
            Self::AntiAffinity(neighbours) => format!("already a pod with {neighbours}"),
            Self::Repelled(neighbours) => format!("a pod whose anti-affinity rules out {neighbours}"),
            Self::Spread { neighbours, max_skew } => format!("over maxSkew {max_skew} for pods with {neighbours}"),
        };
        f.write_str(&printable(&text))
    }
}

impl fmt::Display for Neighbours<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.selector {
            Some(selector) => write!(f, "{selector}")?,
            None => f.write_str("no labelSelector")?,
        }
        match self.topology_key {
            HOSTNAME => f.write_str(" on the node"),
            key => write!(f, " in the same {key}"),
        }
    }
}
