//! Reading whole collections, a page at a time.

use std::time::Duration;

use kube::Client;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Error;
use crate::model::decode;

const PAGE_SIZE: usize = 500;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
const MAX_RESTARTS: usize = 3;

/// The objects of one kind.
#[derive(Clone, Debug)]
pub struct Collection<'a> {
    pub api_version: String,
    pub resource: &'a str,
    pub namespace: Option<&'a str>,
}

impl Collection<'_> {
    fn path(&self) -> String {
        path(&self.api_version, self.resource, self.namespace)
    }

    fn action(&self, verb: &str) -> String {
        format!(
            "{verb} {}{}",
            self.resource,
            self.namespace.map(|name| format!(" in the namespace {name}")).unwrap_or_default()
        )
    }
}

pub(super) fn path(api_version: &str, resource: &str, namespace: Option<&str>) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope = namespace.map(|name| format!("namespaces/{}/", utf8_percent_encode(name, NON_ALPHANUMERIC)));
    format!("/{root}/{api_version}/{}{resource}", scope.unwrap_or_default())
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(default)]
    metadata: PageMetadata,
    #[serde(borrow, deserialize_with = "decode::list")]
    items: Vec<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct PageMetadata {
    #[serde(default, rename = "continue")]
    token: String,
}

/// A read-only view of a cluster.
pub struct Reader(pub Client);

impl Reader {
    pub(super) async fn send(
        &self,
        request: http::Result<http::Request<Vec<u8>>>,
        action: &str,
    ) -> Result<Result<String, kube::Error>, Error> {
        let request = request.map_err(|error| Error::Configuration(error.to_string()))?;
        tokio::time::timeout(REQUEST_TIMEOUT, self.0.request_text(request)).await.map_err(|_| Error::timed_out(action))
    }

    pub(super) async fn fetch(&self, path: String, action: &str) -> Result<Result<String, kube::Error>, Error> {
        self.send(http::Request::get(path).body(Vec::new()), action).await
    }

    async fn fetch_if_present(&self, path: String, action: &str) -> Result<Option<String>, Error> {
        match self.fetch(path, action).await? {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            fetched => fetched.map(Some).map_err(|error| Error::during(action, &error)),
        }
    }

    /// One object as JSON, if it exists.
    pub async fn get(&self, collection: &Collection<'_>, name: &str) -> Result<Option<String>, Error> {
        self.fetch_if_present(
            format!("{}/{}", collection.path(), utf8_percent_encode(name, NON_ALPHANUMERIC)),
            &collection.action("get"),
        )
        .await
    }

    /// The most preferred `group/version` in which the cluster serves a resource, if any does. Anyone may ask this,
    /// whereas listing an absent kind is refused like a forbidden one.
    pub async fn version_serving(&self, group: &str, resource: &str) -> Result<Option<String>, Error> {
        let describe = async |path: &str| -> Result<serde_json::Value, Error> {
            let text =
                self.fetch_if_present(format!("/apis/{path}"), "ask the API server which kinds it serves").await?;
            Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
        };
        let described = describe(group).await?;
        let versions = described["versions"].as_array().into_iter().flatten();
        for version in versions.filter_map(|version| version["groupVersion"].as_str()) {
            if describe(version).await?["resources"].as_array().into_iter().flatten().any(|own| own["name"] == resource)
            {
                return Ok(Some(version.to_owned()));
            }
        }
        Ok(None)
    }

    /// Hands over each page's objects as JSON. If the list expires midway, some may come twice.
    pub async fn list<E: From<Error>>(
        &self,
        collection: &Collection<'_>,
        mut take: impl FnMut(&[&RawValue]) -> Result<(), E>,
    ) -> Result<(), E> {
        let action = collection.action("list");
        let (mut token, mut restarts) = (String::new(), 0..MAX_RESTARTS);
        loop {
            let path = format!(
                "{}?limit={PAGE_SIZE}&continue={}",
                collection.path(),
                utf8_percent_encode(&token, NON_ALPHANUMERIC)
            );
            let text = match self.fetch(path, &action).await? {
                Ok(text) => text,
                // The answer usually holds a token that goes on from the same key at a newer revision.
                Err(kube::Error::Api(status))
                    if status.code == 410
                        && (status.metadata.as_ref().is_some_and(|metadata| metadata.continue_.is_some())
                            || restarts.next().is_some()) =>
                {
                    token = status.metadata.and_then(|metadata| metadata.continue_).unwrap_or_default();
                    continue;
                }
                Err(error) => return Err(Error::during(action, &error).into()),
            };
            let page: Page<'_> = serde_json::from_str(&text).map_err(|error| Error::Unreachable {
                action: action.clone(),
                cause: format!("the answer is not a list: {error}"),
            })?;
            take(&page.items)?;
            token = page.metadata.token;
            if token.is_empty() {
                return Ok(());
            }
        }
    }
}
