//! A watched copy of every object of one kind, each cut down to what the engine reads.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::task::AbortHandle;

use super::watch::watch;

/// A node can be 20 KB of status, and a page is held whole.
const PAGE_SIZE: u32 = 200;

/// Dropping it ends its watch.
pub(super) struct Store<E> {
    contents: Arc<RwLock<Contents<E>>>,
    watch: AbortHandle,
}

pub(super) struct Contents<E> {
    /// By `name` or `namespace/name`, each with the list that last had it.
    entries: HashMap<Box<str>, (E, u64)>,
    /// Counts the lists, so that each can overwrite the last in place and then sweep.
    listing: u64,
    /// Whether the list has been read once.
    pub has_synced: bool,
    /// Whether the watch is running.
    pub is_current: bool,
}

impl<E: Send + Sync + 'static> Store<E> {
    pub fn start<K>(api: Api<K>, what: &'static str, cut_down: fn(K) -> E) -> Self
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
        K::DynamicType: Send,
    {
        let contents = Contents { entries: HashMap::new(), listing: 0, has_synced: false, is_current: false };
        let contents = Arc::new(RwLock::new(contents));
        let writer = contents.clone();
        let report = move |event| writer.write().unwrap_or_else(PoisonError::into_inner).apply(event, cut_down);
        let task = tokio::spawn(watch(api, watcher::Config::default().page_size(PAGE_SIZE), what, report));
        Self { contents, watch: task.abort_handle() }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Contents<E>> {
        self.contents.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<E> Drop for Store<E> {
    fn drop(&mut self) {
        self.watch.abort();
    }
}

impl<E> Contents<E> {
    /// The copy, however old.
    pub fn last_seen(&self, key: &str) -> Option<&E> {
        self.entries.get(key).map(|(entry, _)| entry)
    }

    /// The copy, while the watch vouches for it.
    pub fn current(&self, key: &str) -> Option<&E> {
        if self.is_current { self.last_seen(key) } else { None }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &E)> {
        self.entries.iter().map(|(key, (entry, _))| (&**key, entry))
    }

    /// `None` says that the watch has failed.
    fn apply<K: Resource>(&mut self, event: Option<Event<K>>, cut_down: fn(K) -> E) {
        match event {
            Some(Event::Init) => (self.listing, self.is_current) = (self.listing + 1, false),
            Some(Event::InitApply(object) | Event::Apply(object)) => {
                self.entries.insert(key_of(&object).into(), (cut_down(object), self.listing));
            }
            Some(Event::InitDone) => {
                self.entries.retain(|_, (_, listing)| *listing == self.listing);
                (self.has_synced, self.is_current) = (true, true);
            }
            Some(Event::Delete(object)) => _ = self.entries.remove(key_of(&object).as_str()),
            None => self.is_current = false,
        }
    }
}

fn key_of(object: &impl Resource) -> String {
    let name = object.meta().name.as_deref().unwrap_or_default();
    object.meta().namespace.as_ref().map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"))
}
