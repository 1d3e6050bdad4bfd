//! Gets the policy's word on a pod: from the webhook by a dry run, or from a policy at hand.

use serde_json::{Value, json};

use crate::cluster::{Collection, Error, Reader};
use crate::engine::{self, KnownObjects};
use crate::model::{Controller, Pod, stored_namespace_labels};
use crate::policy::Policy;
use crate::self_service::{self, Offers, QUERY_LABEL, Query, Reply, Verdict};
use crate::text::{printable, shortened};

#[derive(Clone, Copy)]
pub enum Judge<'a> {
    Webhook,
    Given(&'a Policy),
}

/// Why there is no verdict.
#[derive(Debug, thiserror::Error)]
pub enum Unanswered {
    #[error(
        "no webhook answered a dry run: taintgate is not installed, is down, is too old for this, or ignores the namespace"
    )]
    Admitted,
    #[error("a dry run of a pod was refused before taintgate answered: {}", printable(&shortened(.0, 1000)))]
    Refused(String),
    #[error("the pod cannot be read: {0}")]
    Unreadable(String),
}

impl Judge<'_> {
    /// Asks the webhook which pools are open in a namespace.
    pub async fn offers(reader: &Reader, namespace: &str) -> Result<Result<Offers, Unanswered>, Error> {
        let pod = json!({"spec": {"containers": [{"name": "query", "image": "query"}]}});
        Ok(ask(reader, namespace, &pod, &Query::Pools).await?.and_then(|reply| match reply {
            Reply::Pools(offers) => Ok(offers),
            Reply::Verdict(_) => Err(Unanswered::Admitted),
        }))
    }

    pub(super) async fn verdict(
        self,
        reader: &Reader,
        namespace: &str,
        pod: &Value,
        controller: &Controller,
    ) -> Result<Result<Verdict, Unanswered>, Error> {
        let Self::Given(policy) = self else {
            let reply = ask(reader, namespace, pod, &Query::Verdict(controller.clone())).await?;
            return Ok(reply.and_then(|reply| match reply {
                Reply::Verdict(verdict) => Ok(verdict),
                Reply::Pools(_) => Err(Unanswered::Admitted),
            }));
        };
        let pod: Pod = match serde_json::from_value(as_new(pod)) {
            Ok(pod) => pod,
            Err(error) => return Ok(Err(Unanswered::Unreadable(error.to_string()))),
        };
        let cluster = if policy.reads_namespace_labels {
            own_namespace(reader, namespace).await?
        } else {
            KnownObjects::default()
        };
        Ok(Ok(engine::evaluate(policy, &self_service::request(&pod, controller, namespace, None), &cluster).into()))
    }
}

/// The `edit` role may get its own Namespace. Without it, the verdict says what it lacked.
async fn own_namespace(reader: &Reader, name: &str) -> Result<KnownObjects, Error> {
    let namespaces = Collection { api_version: "v1".to_owned(), resource: "namespaces", namespace: None };
    let text = match reader.get(&namespaces, name).await {
        Err(Error::Forbidden { .. }) => None,
        other => other?,
    };
    let mut cluster = KnownObjects::default();
    if let Some(mut object) = text.and_then(|text| serde_json::from_str::<Value>(&text).ok()) {
        let labels = serde_json::from_value(object["metadata"]["labels"].take()).unwrap_or_default();
        cluster.namespaces.insert(name.to_owned(), stored_namespace_labels(name, labels));
    }
    Ok(cluster)
}

async fn ask(reader: &Reader, namespace: &str, pod: &Value, query: &Query) -> Result<Result<Reply, Unanswered>, Error> {
    let mut pod = as_new(pod);
    pod["metadata"]["labels"][QUERY_LABEL] = json!(query.label_value());
    Ok(match reader.refusal_of(namespace, &pod).await? {
        Some(message) => Reply::from_message(&message).ok_or(Unanswered::Refused(message)),
        None => Err(Unanswered::Admitted),
    })
}

/// A stored pod or a template as a pod to create, without what was added once it existed.
fn as_new(pod: &Value) -> Value {
    let mut spec = pod["spec"].as_object().cloned().unwrap_or_default();
    spec.remove("ephemeralContainers");
    if pod["metadata"]["uid"].is_string() {
        spec.remove("nodeName");
    }
    let labels = pod["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "taintgate-query-", "labels": labels}, "spec": spec})
}
