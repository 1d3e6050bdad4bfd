//! What ties a pod to certain nodes from outside its spec: a bound volume's `nodeAffinity` and zone labels, and the
//! node selector of an allocated device claim. Kubernetes calls these VolumeBinding, VolumeZone and DynamicResources.

use std::fmt;
use std::sync::Arc;

use super::Obstacle;
use crate::model::{Labels, Node, NodeSelector, Operator, Requirement, Term};

/// Each label by which old volumes name their place, with the one that nodes have for it today.
const ZONE_LABELS: [(&str, &str); 4] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
];

#[derive(Clone, Debug)]
pub(crate) struct Attachment {
    pub kind: AttachmentKind,
    pub claim: String,
    pub locality: Arc<Locality>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AttachmentKind {
    Volume,
    Device,
}

/// The nodes from which a volume or a device can be used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Locality {
    /// A node must match one. `None` admits any node.
    pub terms: Option<Vec<Term>>,
    /// From a volume's labels. They do not bind a node that has no such labels at all.
    pub zones: Vec<Requirement>,
}

impl Locality {
    pub fn of_volume(labels: &Labels, required: Option<NodeSelector>) -> Self {
        let zones = ZONE_LABELS.iter().filter_map(|(key, _)| {
            let values: Vec<_> = labels.get(*key)?.split("__").map(|zone| zone.trim().to_owned()).collect();
            let is_valid = values.iter().all(|zone| !zone.is_empty());
            is_valid.then(|| Requirement { key: (*key).to_owned(), operator: Operator::In, values })
        });
        let mut terms = required.map(|required| required.terms);
        // The scheduler matches a volume against a node's labels alone, so a term with only fields admits any node.
        if terms.iter().flatten().any(|term| !term.is_empty() && term.match_expressions.is_empty()) {
            terms = None;
        }
        terms.iter_mut().flatten().for_each(|term| term.match_fields.clear());
        Self { terms, zones: zones.collect() }
    }

    pub fn is_anywhere(&self) -> bool {
        self.terms.is_none() && self.zones.is_empty()
    }

    fn admits(&self, node: &Node) -> bool {
        let is_in_zone = |zone: &Requirement| {
            let current = ZONE_LABELS.iter().find(|(key, _)| *key == zone.key).map(|(_, current)| *current);
            zone.admits(node.labels.get(&zone.key).or_else(|| node.labels.get(current?)).map(String::as_str))
        };
        self.terms.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
            && (self.zones.iter().all(is_in_zone) || ZONE_LABELS.iter().all(|(key, _)| !node.labels.contains_key(*key)))
    }
}

pub(super) fn obstacles<'a>(attachments: &'a [Attachment], node: &'a Node) -> impl Iterator<Item = Obstacle<'a>> {
    attachments.iter().filter(|attachment| !attachment.locality.admits(node)).map(Obstacle::Attachment)
}

impl fmt::Display for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.kind {
            AttachmentKind::Volume => "volume",
            AttachmentKind::Device => "device",
        };
        let Locality { terms, zones } = &*self.locality;
        let term = |term: &Term| {
            let all = term.match_expressions.iter().chain(&term.match_fields);
            all.map(Requirement::to_string).collect::<Vec<_>>().join(",")
        };
        let places: Vec<_> = match terms {
            Some(terms) => terms.iter().map(term).collect(),
            None => vec![term(&Term::of(zones.clone()))],
        };
        write!(f, "out of reach of the {what} of the claim {} ({})", self.claim, places.join(" or "))
    }
}
