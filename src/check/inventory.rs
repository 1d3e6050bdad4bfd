//! What the inputs tell of the cluster that they are meant for.

use std::collections::{BTreeSet, HashMap};

use crate::engine::KnownObjects;
use crate::manifest::Manifest;
use crate::model::{Labels, Node, Pod, stored_namespace_labels};
use crate::yaml;

/// The Namespaces and Nodes in some documents, in their order.
#[derive(Default)]
pub(super) struct Sightings {
    namespaces: Vec<(String, Labels)>,
    /// Labels that patches give to namespaces.
    relabellings: Vec<(String, Labels)>,
    nodes: Vec<Node>,
}

impl Sightings {
    pub fn append(&mut self, later: Self) {
        self.namespaces.extend(later.namespaces);
        self.relabellings.extend(later.relabellings);
        self.nodes.extend(later.nodes);
    }

    pub fn note(&mut self, manifest: &Manifest<'_, '_>, is_patch: bool) -> Result<(), yaml::Error> {
        if manifest.is_core("Namespace") {
            let labels = stored_namespace_labels(manifest.name(), manifest.node.decode::<Pod>()?.metadata.labels);
            let list = if is_patch { &mut self.relabellings } else { &mut self.namespaces };
            list.push((manifest.name().to_owned(), labels));
        } else if manifest.is_core("Node") && !is_patch {
            self.nodes.push(manifest.node.decode()?);
        }
        Ok(())
    }
}

/// One Namespace or Node for each name. As with `kubectl apply`, the last one counts.
#[derive(Default)]
pub(super) struct Inventory {
    pub known: KnownObjects,
    /// The names on which the inputs disagree.
    pub disputed_namespaces: BTreeSet<String>,
    pub disputed_nodes: BTreeSet<String>,
}

impl Inventory {
    pub fn is_empty(&self) -> bool {
        self.known.namespaces.is_empty() && self.known.nodes.is_empty()
    }
}

impl From<Sightings> for Inventory {
    fn from(Sightings { namespaces, relabellings, nodes }: Sightings) -> Self {
        let mut inventory = Self::default();
        for (name, labels) in namespaces {
            if inventory.known.namespaces.get(&name).is_some_and(|earlier| *earlier != labels) {
                inventory.disputed_namespaces.insert(name.clone());
            }
            inventory.known.namespaces.insert(name, labels);
        }
        let mut patched = HashMap::new();
        for (name, labels) in &relabellings {
            let Some(known) = inventory.known.namespaces.get_mut(name) else { continue };
            for (key, value) in labels {
                if patched.insert((name, key), value).is_some_and(|earlier| earlier != value) {
                    inventory.disputed_namespaces.insert(name.clone());
                }
                known.insert(key.clone(), value.clone());
            }
        }
        for node in nodes {
            if inventory.known.nodes.get(&node.name).is_some_and(|earlier| *earlier != node) {
                inventory.disputed_nodes.insert(node.name.clone());
            }
            inventory.known.nodes.insert(node.name.clone(), node);
        }
        inventory.known.has_every_node = !inventory.known.nodes.is_empty();
        inventory
    }
}
