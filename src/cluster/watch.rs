//! Keeping up with objects in the cluster.

use std::fmt::Debug;
use std::time::Duration;

use futures_util::StreamExt;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, WatchEvent, WatchParams};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Error;

const FIELD_MANAGER: &str = "taintgate";
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(8);
/// The API server is asked to end each watch after this many seconds, so a healthy connection is never silent for longer.
const WATCH_SECONDS: u32 = 18;
/// A connection that is silent for this long has failed. It is less than the five seconds past the end of a watch
/// after which kube would reconnect without a word.
pub(super) const SILENCE_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 4);
/// The API server takes several seconds to compile a guard of a thousand pools.
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);

/// Watches for ever, reporting `None` on each failure. It then lists afresh, because only the end of
/// a list tells that the view is current again.
pub(super) async fn watch<K>(api: Api<K>, config: watcher::Config, what: &str, mut report: impl FnMut(Option<Event<K>>))
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let config = config.timeout(WATCH_SECONDS);
    let mut delay = FIRST_RETRY;
    'listing: loop {
        let started = std::time::Instant::now();
        let mut events = watcher::watcher(api.clone(), config.clone()).boxed();
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => report(Some(event)),
                // Kubernetes 1.30 leaves `items` out of an empty list of admission policies, which kube cannot read.
                Err(error) if error.to_string().contains("missing field `items`") => {
                    report(Some(Event::InitDone));
                    if first_object(&api, &config).await.is_ok() {
                        continue 'listing;
                    }
                    break;
                }
                Err(error) => {
                    tracing::warn!(what, %error, "watch failed; retrying");
                    break;
                }
            }
        }
        report(None);
        delay = if started.elapsed() > 4 * LAST_RETRY { FIRST_RETRY } else { LAST_RETRY.min(delay * 2) };
        tokio::time::sleep(delay).await;
    }
}

/// Returns once there is something to list.
async fn first_object<K>(api: &Api<K>, config: &watcher::Config) -> kube::Result<()>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let params = WatchParams {
        field_selector: config.field_selector.clone(),
        timeout: config.timeout,
        ..WatchParams::default()
    };
    loop {
        let mut events = api.watch(&params, "0").await?.boxed();
        while let Some(event) = events.next().await {
            match event? {
                WatchEvent::Bookmark(_) => {}
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
                WatchEvent::Added(_) | WatchEvent::Modified(_) | WatchEvent::Deleted(_) => return Ok(()),
            }
        }
    }
}

/// What is known of one object.
#[derive(Clone, Debug)]
pub enum Seen<K> {
    NotYet,
    Absent,
    Present(K),
}

/// One named object, kept current. RBAC can grant this for just that name.
#[derive(Clone)]
pub struct Followed<K> {
    api: Api<K>,
    name: String,
    what: String,
    latest: tokio::sync::watch::Receiver<Seen<K>>,
}

impl<K> Followed<K>
where
    K: Resource + Clone + Serialize + DeserializeOwned + Debug + Send + Sync + 'static,
{
    pub fn start(api: Api<K>, kind: &str, name: &str) -> Self {
        let (sender, latest) = tokio::sync::watch::channel(Seen::NotYet);
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let followed = Self { api: api.clone(), name: name.to_owned(), what: format!("the {kind} {name}"), latest };
        let mut listed = Seen::Absent;
        let report = move |event| match event {
            Some(Event::Init) => listed = Seen::Absent,
            Some(Event::InitApply(object)) => listed = Seen::Present(object),
            Some(Event::InitDone) => _ = sender.send_replace(std::mem::replace(&mut listed, Seen::Absent)),
            Some(Event::Apply(object)) => _ = sender.send_replace(Seen::Present(object)),
            Some(Event::Delete(_)) => _ = sender.send_replace(Seen::Absent),
            None => {}
        };
        let what = followed.what.clone();
        tokio::spawn(async move { watch(api, config, &what, report).await });
        followed
    }

    pub fn latest(&self) -> Seen<K> {
        self.latest.borrow().clone()
    }

    /// Looks at the object without copying it.
    pub fn inspect<T>(&self, look: impl FnOnce(&Seen<K>) -> T) -> T {
        look(&self.latest.borrow())
    }

    /// Returns when the watch has delivered something since the last call.
    pub async fn changed(&mut self) {
        if self.latest.changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// The object, if the watch has delivered it since the last call.
    pub fn take_news(&mut self) -> Option<Seen<K>> {
        self.latest.has_changed().is_ok_and(|has_changed| has_changed).then(|| self.latest.borrow_and_update().clone())
    }

    /// Replaces the version that the object was read at. `Ok(None)` means that someone else wrote first.
    pub async fn replace(&self, object: &K) -> Result<Option<K>, Error> {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
        self.write(self.api.replace(&self.name, &params, object)).await
    }

    /// Creates or updates the object. RBAC can limit an apply to one name, which it cannot do for a POST.
    pub async fn apply(&self, mut object: K) -> Result<Option<K>, Error> {
        object.meta_mut().name = Some(self.name.clone());
        self.write(self.api.patch(&self.name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(object))).await
    }

    /// Asks whether the API server would take this version.
    pub async fn try_replace(&self, object: &K) -> Result<Option<K>, Error> {
        let params = PostParams { dry_run: true, ..PostParams::default() };
        self.write(self.api.replace(&self.name, &params, object)).await
    }

    /// Deletes the object, if it still exists.
    pub async fn delete(&self) -> Result<(), Error> {
        let params = DeleteParams::default();
        match self.write(self.api.delete(&self.name, &params)).await {
            Ok(_) | Err(Error::Refused { code: 404, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Gives up the ownership of the fields that taintgate wrote. A server-side apply, such as Helm's when it
    /// takes over the registration, is refused if it changes a field that another writer owns.
    pub async fn disown(&self, mut object: K) -> Result<(), Error> {
        let owners = object.meta_mut().managed_fields.get_or_insert_default();
        let count = owners.len();
        owners.retain(|owner| owner.manager.as_deref() != Some(FIELD_MANAGER));
        // The API server takes an empty list to mean "as before".
        if owners.len() < count && !owners.is_empty() {
            self.replace(&object).await?;
        }
        Ok(())
    }

    async fn write<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<Option<T>, Error> {
        let action = || format!("write {}", self.what);
        match tokio::time::timeout(WRITE_TIMEOUT, request).await.map_err(|_| Error::timed_out(action()))? {
            Ok(written) => Ok(Some(written)),
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(None),
            Err(error) => Err(Error::during(action(), &error)),
        }
    }
}
