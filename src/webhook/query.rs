//! Answers a dry run that asks a question. `self_service` has the protocol, and why the answer is a refusal.

use super::Rejection;
use super::lookups::Lookups;
use super::metrics::Ending;
use super::review::{Change, Request, Response, Status};
use crate::engine::Cluster;
use crate::model::{Controller, Pod};
use crate::policy::Policy;
use crate::self_service::{self, QUERY_LABEL, Query, Reply};

/// On a pod that is really created the label means nothing.
pub(super) fn in_review(request: &Request, pod: &Change<Pod>) -> Option<Query> {
    if request.dry_run && pod.old.is_none() { Query::of(&pod.new) } else { None }
}

pub(super) async fn answer<'r>(
    policy: &Policy,
    mut lookups: Lookups<'_>,
    request: &'r Request,
    (query, pod): (Query, &Pod),
) -> Result<(Response<'r>, Ending), Rejection> {
    let mut pod = pod.clone();
    pod.metadata.labels.remove(QUERY_LABEL);
    let (namespace, asker) = (request.namespace.as_str(), Some(&request.user_info));
    let reply = match &query {
        Query::Verdict(controller) => {
            Reply::Verdict(lookups.evaluate(&self_service::request(&pod, controller, namespace, asker)).await?.into())
        }
        Query::Pools => {
            // This fetches the namespace if the cache has yet to see it.
            lookups.evaluate(&self_service::request(&pod, &Controller::Nothing, namespace, asker)).await?;
            let labels = lookups.namespace_labels(namespace).found();
            Reply::Pools(self_service::offers(policy, namespace, labels.as_deref(), asker))
        }
    };
    let status = Some(Status::forbidden(reply.to_message()));
    // No pod was meant to run, so this must not count towards the alerts on denials.
    Ok((Response { allowed: false, status, ..Response::allowing(&request.uid) }, Ending::Allowed))
}
