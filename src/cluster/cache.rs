//! What the webhook keeps of a cluster: the labels of every namespace, and the labels and taints of every node.
//!
//! The plain getters answer only while the watch runs. The `read_` ones ask the API server, and fall back on the last copy
//! if it does not answer either.

use std::borrow::Cow;

use kube::api::ObjectMeta;
use kube::core::ClusterResourceScope;
use kube::{Api, Client, Resource};
use serde::Deserialize;

use super::store::Store;
use super::{Claims, Error, LiveReader};
use crate::model::{Labels, Node, Requirement, Taint, decode};

pub struct Cache {
    namespaces: Store<Entry>,
    nodes: Store<Entry>,
    pub claims: Claims,
    pub live: LiveReader,
}

impl Cache {
    pub fn start(client: &Client) -> Self {
        let live = LiveReader(client.clone());
        Self {
            namespaces: Store::start(Api::<Slim<false>>::all(client.clone()), "namespaces", Entry::pack),
            nodes: Store::start(Api::<Slim<true>>::all(client.clone()), "nodes", Entry::pack),
            claims: Claims::new(live.clone()),
            live,
        }
    }

    /// Whether both lists have been read once.
    pub fn has_synced(&self) -> bool {
        self.namespaces.read().has_synced && self.nodes.read().has_synced
    }

    /// Whether both watches are running.
    pub fn is_current(&self) -> bool {
        self.namespaces.read().is_current && self.nodes.read().is_current
    }

    pub fn namespace(&self, name: &str) -> Option<Labels> {
        self.namespaces.read().current(name).map(Entry::labels)
    }

    pub fn node(&self, name: &str) -> Option<Node> {
        self.nodes.read().current(name).map(|entry| entry.node(name))
    }

    /// The nodes with such taints and labels, as last seen. `None` until they have been listed.
    pub fn nodes(&self, has_taints: &dyn Fn(&[Taint]) -> bool, has_labels: &[Requirement]) -> Option<Vec<Node>> {
        let nodes = self.nodes.read();
        let found = nodes
            .iter()
            .filter(|(_, entry)| has_taints(&entry.taints) && has_labels.iter().all(|wanted| entry.meets(wanted)));
        nodes.has_synced.then(|| found.map(|(name, entry)| entry.node(name)).collect())
    }

    pub async fn read_namespace(&self, name: &str) -> Result<Option<Labels>, Error> {
        let read = self.live.get::<Slim<false>>("v1", "namespaces", None, name).await;
        read.map(|found| found.map(|found| found.metadata.labels.unwrap_or_default()))
            .or_else(|error| self.namespaces.read().last_seen(name).map(|entry| Some(entry.labels())).ok_or(error))
    }

    pub async fn read_node(&self, name: &str) -> Result<Option<Node>, Error> {
        let read = self.live.get("v1", "nodes", None, name).await;
        read.or_else(|error| self.nodes.read().last_seen(name).map(|entry| Some(entry.node(name))).ok_or(error))
    }
}

/// Labels are packed as `key=value,`, which takes a fifth of a map's memory. No valid label holds either sign.
struct Entry {
    labels: Box<str>,
    taints: Box<[Taint]>,
}

impl Entry {
    fn pack<const IS_NODE: bool>(Slim { metadata, taints }: Slim<IS_NODE>) -> Self {
        let labels: String = metadata.labels.iter().flatten().flat_map(|(key, value)| [key, "=", value, ","]).collect();
        Self { labels: labels.into(), taints: taints.into() }
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.split(',').filter_map(|label| label.split_once('='))
    }

    fn meets(&self, wanted: &Requirement) -> bool {
        wanted.admits(self.pairs().find(|(key, _)| *key == wanted.key).map(|(_, value)| value))
    }

    fn labels(&self) -> Labels {
        self.pairs().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    fn node(&self, name: &str) -> Node {
        Node { name: name.to_owned(), labels: self.labels(), taints: self.taints.to_vec() }
    }
}

/// A Node or a Namespace, decoded no further than the cache needs.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Wire")]
struct Slim<const IS_NODE: bool> {
    metadata: ObjectMeta,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: WireMetadata,
    spec: WireSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMetadata {
    name: Option<String>,
    resource_version: Option<String>,
    labels: Option<Labels>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    #[serde(deserialize_with = "decode::list")]
    taints: Vec<Taint>,
}

impl<const IS_NODE: bool> From<Wire> for Slim<IS_NODE> {
    fn from(Wire { metadata: WireMetadata { name, resource_version, labels }, spec }: Wire) -> Self {
        Self { metadata: ObjectMeta { name, resource_version, labels, ..ObjectMeta::default() }, taints: spec.taints }
    }
}

impl<const IS_NODE: bool> Resource for Slim<IS_NODE> {
    type DynamicType = ();
    type Scope = ClusterResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        if IS_NODE { "Node" } else { "Namespace" }.into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        if IS_NODE { "nodes" } else { "namespaces" }.into()
    }

    fn metadata_api() -> bool {
        !IS_NODE
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
