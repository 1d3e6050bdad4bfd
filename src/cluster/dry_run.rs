//! Asking the API server what it would do, which changes nothing.

use serde_json::Value;

use super::list::path;
use super::{Error, Reader};

impl Reader {
    /// Sends a pod as a server-side dry run. Gives the message if it is refused, by admission or for want of the right.
    pub async fn refusal_of(&self, namespace: &str, pod: &Value) -> Result<Option<String>, Error> {
        let action = format!("send a dry run of a pod to the namespace {namespace}");
        let request = http::Request::post(path("v1", "pods", Some(namespace)) + "?dryRun=All")
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(pod.to_string().into_bytes());
        match self.send(request, &action).await? {
            Ok(_) => Ok(None),
            Err(kube::Error::Api(status)) if status.code != 401 => Ok(Some(status.message)),
            Err(error) => Err(Error::during(action, &error)),
        }
    }

    pub async fn may_list_nodes(&self) -> Result<bool, Error> {
        match self.fetch("/api/v1/nodes?limit=1".to_owned(), "list nodes").await? {
            Ok(_) => Ok(true),
            Err(kube::Error::Api(status)) if status.code == 403 && !status.message.contains("cannot impersonate") => {
                Ok(false)
            }
            Err(error) => Err(Error::during("list nodes", &error)),
        }
    }
}
