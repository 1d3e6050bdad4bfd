//! The device classes that each ResourceClaim and ResourceClaimTemplate requests, and nothing else of them.
//!
//! Nothing is read until a verdict needs a claim, which takes a policy with `deviceClasses`. From then on both kinds are
//! watched, at whichever version of their API the cluster prefers, until a policy without that matcher takes over.

use std::borrow::Cow;
use std::sync::Arc;

use arc_swap::ArcSwap;
use kube::api::{ApiResource, GroupVersionKind, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::{Api, Resource};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::store::Store;
use super::{Error, LiveReader};
use crate::model::{Claim, ClaimName};

pub struct Claims {
    live: LiveReader,
    watched: ArcSwap<OnceCell<Watched>>,
}

struct Watched {
    api_version: String,
    claims: Store<Vec<String>>,
    templates: Store<Vec<String>>,
}

impl Claims {
    pub(super) fn new(live: LiveReader) -> Self {
        Self { live, watched: ArcSwap::default() }
    }

    /// Ends the watches and frees their copies. The next read starts them again.
    pub fn forget(&self) {
        if self.watched.load().initialized() {
            self.watched.store(Arc::default());
        }
    }

    /// Whether the cluster has these kinds.
    pub async fn are_served(&self) -> Result<bool, Error> {
        Ok(self.live.version_of(Claim::GROUP).await?.is_some())
    }

    pub fn cached(&self, namespace: &str, name: &ClaimName) -> Option<Vec<String>> {
        let cell = self.watched.load();
        let watched = cell.get()?;
        let store = if let ClaimName::Claim(_) = name { &watched.claims } else { &watched.templates };
        store.read().current(&format!("{namespace}/{}", name.name())).cloned()
    }

    /// Asks the API server. A claim is often made a moment before its pod.
    pub async fn read(&self, namespace: &str, name: &ClaimName) -> Result<Option<Vec<String>>, Error> {
        let cell = self.watched.load_full();
        let watched = cell.get_or_try_init(|| self.watch()).await?;
        let resource = if let ClaimName::Claim(_) = name { "resourceclaims" } else { "resourceclaimtemplates" };
        let claim: Option<Claim> = self.live.get(&watched.api_version, resource, Some(namespace), name.name()).await?;
        Ok(claim.as_ref().map(Claim::device_classes))
    }

    async fn watch(&self) -> Result<Watched, Error> {
        let api_version = self.live.version_of(Claim::GROUP).await?.ok_or_else(|| Error::Refused {
            action: "read the pod's claims, as deviceClasses requires".to_owned(),
            code: 404,
            message: format!("this cluster does not serve {}", Claim::GROUP),
        })?;
        let start = |kind, what| {
            let version = api_version.rsplit('/').next().unwrap_or_default();
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(Claim::GROUP, version, kind));
            Store::start(
                Api::<WatchedClaim>::all_with(self.live.0.clone(), &resource),
                what,
                WatchedClaim::device_classes,
            )
        };
        let (claims, templates) =
            (start("ResourceClaim", "resourceclaims"), start("ResourceClaimTemplate", "resourceclaimtemplates"));
        Ok(Watched { api_version, claims, templates })
    }
}

#[derive(Clone, Debug, Deserialize)]
struct WatchedClaim {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
}

impl WatchedClaim {
    fn device_classes(self) -> Vec<String> {
        let claim: Claim = serde_json::from_value(serde_json::json!({"spec": self.spec})).unwrap_or_default();
        claim.device_classes()
    }
}

impl Resource for WatchedClaim {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
