//! Asking the API server what it would do, which changes nothing.

use std::time::Duration;

use serde_json::Value;

use super::{Error, Reader};

const TIMEOUT: Duration = Duration::from_secs(70);

impl Reader {
    /// Sends a pod as a server-side dry run. Gives the message if it is refused, by admission or for want of the right.
    pub async fn refusal_of(&self, namespace: &str, pod: &Value) -> Result<Option<String>, Error> {
        let action = format!("send a dry run of a pod to the namespace {namespace}");
        let request = http::Request::post(format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"))
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(pod.to_string().into_bytes());
        match self.send(request, &action).await? {
            Ok(_) => Ok(None),
            Err(kube::Error::Api(status)) if status.code != 401 => Ok(Some(status.message)),
            Err(error) => Err(Error::during(action, &error)),
        }
    }

    pub async fn may_list_nodes(&self) -> Result<bool, Error> {
        match self.send(http::Request::get("/api/v1/nodes?limit=1").body(Vec::new()), "list nodes").await? {
            Ok(_) => Ok(true),
            Err(kube::Error::Api(status)) if status.code == 403 && !status.message.contains("cannot impersonate") => {
                Ok(false)
            }
            Err(error) => Err(Error::during("list nodes", &error)),
        }
    }

    async fn send(
        &self,
        request: http::Result<http::Request<Vec<u8>>>,
        action: &str,
    ) -> Result<Result<String, kube::Error>, Error> {
        let request = request.map_err(|error| Error::Configuration(error.to_string()))?;
        tokio::time::timeout(TIMEOUT, self.0.request_text(request)).await.map_err(|_| Error::timed_out(action))
    }
}
