//! The labels of every namespace, and the labels and taints of every node.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use kube::api::ObjectMeta;
use kube::core::ClusterResourceScope;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde::Deserialize;

use super::Error;
use super::watch::watch;
use crate::model::{Labels, Node, Taint, decode};

/// Well inside the five seconds that the API server gives a review.
const LIVE_READ_TIMEOUT: Duration = Duration::from_millis(1500);
/// A node can be 20 KB of status, and a page is held whole.
const PAGE_SIZE: u32 = 200;

/// Watched copies, with a live read for what they lack.
#[derive(Clone)]
pub struct Cache {
    namespaces: Arc<Store<false>>,
    nodes: Arc<Store<true>>,
}

impl Cache {
    pub fn start(client: &Client) -> Self {
        Self { namespaces: Store::start(client), nodes: Store::start(client) }
    }

    /// Whether both lists have been read once.
    pub fn has_synced(&self) -> bool {
        self.namespaces.read().has_synced && self.nodes.read().has_synced
    }

    /// Whether both watches are running.
    pub fn is_current(&self) -> bool {
        self.namespaces.read().is_current && self.nodes.read().is_current
    }

    pub async fn namespace_labels(&self, name: &str) -> Result<Option<Labels>, Error> {
        Ok(self.namespaces.get(name).await?.map(|namespace| namespace.labels))
    }

    pub async fn node(&self, name: &str) -> Result<Option<Node>, Error> {
        self.nodes.get(name).await
    }
}

struct Store<const IS_NODE: bool> {
    api: Api<Slim<IS_NODE>>,
    state: RwLock<State>,
}

#[derive(Default)]
struct State {
    entries: HashMap<Box<str>, Entry>,
    /// Counts the lists, so that each can overwrite the last in place and then sweep.
    listing: u64,
    has_synced: bool,
    is_current: bool,
}

/// Labels are packed as `key=value,`, which takes a fifth of a map's memory. No valid label holds either sign.
struct Entry {
    labels: Box<str>,
    taints: Box<[Taint]>,
    listing: u64,
}

impl<const IS_NODE: bool> Store<IS_NODE> {
    fn start(client: &Client) -> Arc<Self> {
        let store = Arc::new(Self { api: Api::all(client.clone()), state: RwLock::default() });
        let (api, writer) = (store.api.clone(), store.clone());
        let report = move |event| writer.state.write().unwrap_or_else(PoisonError::into_inner).apply(event);
        tokio::spawn(watch(api, watcher::Config::default().page_size(PAGE_SIZE), Slim::<IS_NODE>::PLURAL, report));
        store
    }

    fn read(&self) -> std::sync::RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// While the watch is down the API server is asked first, and the copy answers only if it cannot.
    async fn get(&self, name: &str) -> Result<Option<Node>, Error> {
        let (cached, is_current) = {
            let state = self.read();
            (state.entries.get(name).map(|entry| entry.unpack(name)), state.is_current)
        };
        if cached.is_some() && is_current {
            return Ok(cached);
        }
        // Boxed, so that every review does not carry the state of a request that few of them make.
        Box::pin(self.read_live(name)).await.or_else(|error| cached.map(Some).ok_or(error))
    }

    async fn read_live(&self, name: &str) -> Result<Option<Node>, Error> {
        // The name becomes part of a URL.
        if !crate::model::names::is_dns_subdomain(name) {
            return Ok(None);
        }
        let action = || format!("get {}/{name}", Slim::<IS_NODE>::PLURAL);
        let found = tokio::time::timeout(LIVE_READ_TIMEOUT, self.api.get_opt(name))
            .await
            .map_err(|_| Error::timed_out(action()))?;
        let found = found.map_err(|error| Error::during(action(), &error))?;
        Ok(found.map(|object| Node {
            name: name.to_owned(),
            labels: object.metadata.labels.unwrap_or_default(),
            taints: object.taints,
        }))
    }
}

impl State {
    fn apply<const IS_NODE: bool>(&mut self, event: Option<Event<Slim<IS_NODE>>>) {
        match event {
            Some(Event::Init) => (self.listing, self.is_current) = (self.listing + 1, false),
            Some(Event::InitApply(Slim { metadata, taints }) | Event::Apply(Slim { metadata, taints })) => {
                let labels: String =
                    metadata.labels.iter().flatten().flat_map(|(key, value)| [key, "=", value, ","]).collect();
                self.entries.insert(
                    metadata.name.unwrap_or_default().into(),
                    Entry { labels: labels.into(), taints: taints.into(), listing: self.listing },
                );
            }
            Some(Event::InitDone) => {
                self.entries.retain(|_, entry| entry.listing == self.listing);
                (self.has_synced, self.is_current) = (true, true);
            }
            Some(Event::Delete(object)) => _ = self.entries.remove(object.metadata.name.as_deref().unwrap_or_default()),
            None => self.is_current = false,
        }
    }
}

impl Entry {
    fn unpack(&self, name: &str) -> Node {
        let labels = self
            .labels
            .split(',')
            .filter_map(|label| label.split_once('='))
            .map(|(key, value)| (key.to_owned(), value.to_owned()));
        Node { name: name.to_owned(), labels: labels.collect(), taints: self.taints.to_vec() }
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

impl<const IS_NODE: bool> Slim<IS_NODE> {
    const PLURAL: &str = if IS_NODE { "nodes" } else { "namespaces" };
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
        Self::PLURAL.into()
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
