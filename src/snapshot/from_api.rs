//! Fills a snapshot from a live cluster, listing only the kinds that the command needs.

use rayon::prelude::*;

use super::item::{Item, Raw, TypeName};
use super::{Error, Snapshot};
use crate::cluster::{Collection, Reader};
use crate::model::WorkloadKind;

/// What a command needs besides the nodes, so that it asks for no other permission.
#[derive(Clone, Debug, Default)]
pub struct Scope<'a> {
    pub namespace: Option<&'a str>,
    /// Workload kinds to list.
    pub kinds: &'a [&'a str],
    /// One pod or workload to get.
    pub object: Option<(WorkloadKind, &'a str)>,
    pub needs_namespace_labels: bool,
    pub needs_node_pools: bool,
    pub needs_budgets: bool,
}

impl Scope<'_> {
    /// Pods, and every kind that makes them.
    pub const ALL_KINDS: &'static [&'static str] =
        &["Pod", "ReplicationController", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"];
}

/// `progress` hears how many more objects have been read. Every missing permission is reported at once.
pub async fn read_cluster(
    reader: &Reader,
    scope: &Scope<'_>,
    progress: &(dyn Fn(usize) + Sync),
) -> Result<Snapshot, Error> {
    let collection = |api_version: &str, resource, namespace| Collection {
        api_version: api_version.to_owned(),
        resource,
        namespace,
    };
    let workloads = |kind: WorkloadKind| {
        (
            kind.name(),
            collection(format!("{}/v1", kind.group()).trim_start_matches('/'), kind.resource(), scope.namespace),
        )
    };
    let mut wanted = vec![(("Node", collection("v1", "nodes", None)), None)];
    wanted.extend(
        scope.needs_namespace_labels.then(|| (("Namespace", collection("v1", "namespaces", None)), scope.namespace)),
    );
    wanted.extend(
        WorkloadKind::ALL
            .into_iter()
            .filter(|kind| scope.kinds.contains(&kind.name()))
            .map(|kind| (workloads(kind), None)),
    );
    wanted.extend(scope.object.map(|(kind, name)| (workloads(kind), Some(name))));
    wanted.extend(
        scope
            .needs_budgets
            .then(|| (("PodDisruptionBudget", collection("policy/v1", "poddisruptionbudgets", scope.namespace)), None)),
    );
    if scope.needs_node_pools
        && let Some(version) = reader.preferred_version("karpenter.sh").await?
    {
        wanted.push((("NodePool", collection(&version, "nodepools", None)), None));
    }

    let (mut snapshot, mut forbidden) = (Snapshot::limited_to(scope.namespace), Vec::new());
    for ((kind, collection), name) in wanted {
        let mut take = |objects: &[&str]| {
            let decode = |json: &&str| {
                Item::decode(Raw::Json(json.as_bytes()), || TypeName {
                    api_version: collection.api_version.clone(),
                    kind: kind.to_owned(),
                })
            };
            let items: Result<Vec<_>, _> = objects.par_iter().map(decode).collect();
            items
                .map_err(|reason| Error::Other(format!("cannot read one of the {}: {reason}", collection.resource)))?
                .into_iter()
                .flatten()
                .for_each(|item| snapshot.add(item));
            progress(objects.len());
            Ok(())
        };
        let read = match name {
            Some(name) => reader
                .get(&collection, name)
                .await
                .map_err(Error::from)
                .and_then(|found| take(found.as_deref().as_slice())),
            None => reader.list(&collection, |page| take(&page.iter().map(|raw| raw.get()).collect::<Vec<_>>())).await,
        };
        match read {
            Err(error @ Error::Cluster(crate::cluster::Error::Forbidden { .. })) => forbidden.push(error.to_string()),
            read => read?,
        }
    }
    if forbidden.is_empty() { Ok(snapshot) } else { Err(Error::Other(forbidden.join("\n"))) }
}
