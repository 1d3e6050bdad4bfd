//! Single reads that a review waits for.

use std::time::Duration;

use kube::Client;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Error;
use super::list::path;
use crate::model::decode;

/// A review may wait for two of these in turn, within the five seconds that the API server gives it.
const TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Clone)]
pub struct LiveReader(pub(super) Client);

impl LiveReader {
    /// `None` if there is no such object, or no such kind.
    pub async fn get<T: DeserializeOwned>(
        &self,
        api_version: &str,
        resource: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<T>, Error> {
        // The name comes from a pod, and becomes part of a URL.
        if !crate::model::names::is_dns_subdomain(name) {
            return Ok(None);
        }
        self.read(format!("{}/{name}", path(api_version, resource, namespace)), format!("get {resource}/{name}")).await
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        api_version: &str,
        resource: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<T>, Error> {
        #[derive(Deserialize)]
        #[serde(bound = "T: DeserializeOwned")]
        struct List<T> {
            #[serde(deserialize_with = "decode::list")]
            items: Vec<T>,
        }
        // Version 0 lets the API server answer from its own cache.
        let list: Option<List<T>> = self
            .read(path(api_version, resource, namespace) + "?resourceVersion=0", format!("list {resource}"))
            .await?;
        Ok(list.map(|list| list.items).unwrap_or_default())
    }

    /// The `apiVersion` that the cluster prefers for a group, if it serves it.
    pub async fn version_of(&self, group: &str) -> Result<Option<String>, Error> {
        if group.is_empty() {
            return Ok(Some("v1".to_owned()));
        }
        let found: Option<serde_json::Value> =
            self.read(format!("/apis/{group}"), format!("ask whether {group} is served")).await?;
        Ok(found.and_then(|group| Some(group["preferredVersion"]["groupVersion"].as_str()?.to_owned())))
    }

    async fn read<T: DeserializeOwned>(&self, path: String, action: String) -> Result<Option<T>, Error> {
        let request =
            http::Request::get(path).body(Vec::new()).map_err(|error| Error::Configuration(error.to_string()))?;
        match tokio::time::timeout(TIMEOUT, self.0.request(request)).await.map_err(|_| Error::timed_out(&action))? {
            Ok(found) => Ok(Some(found)),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(error) => Err(Error::during(action, &error)),
        }
    }
}
