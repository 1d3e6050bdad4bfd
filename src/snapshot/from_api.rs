//! Fills a snapshot from a live cluster.
//!
//! Nodes and the objects that a command is about must be readable. Any other kind that is forbidden is recorded as
//! unread, and the command says what that leaves open.

use rayon::prelude::*;

use super::item::{Item, TypeName};
use super::{Error, Kind, Snapshot};
use crate::cluster::{self, Collection, Reader};
use crate::manifest::Undecoded;
use crate::model::WorkloadKind;

/// What a command is about.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    /// Every pod and workload.
    Workloads,
    /// Those, and their PodDisruptionBudgets.
    Disruption,
    /// One pod or workload.
    Object(WorkloadKind, &'a str),
    /// Pods that are given in a file.
    Manifest,
}

/// `progress` hears how many more objects have been read. Every missing permission is reported at once.
pub async fn read_cluster(
    reader: &Reader,
    scope: Scope<'_>,
    namespace: Option<&str>,
    progress: &(dyn Fn(usize) + Sync),
) -> Result<Snapshot, Error> {
    let mut loader = Loader { reader, progress, snapshot: Snapshot::limited_to(namespace), refusals: Vec::new() };
    let names = |kind: WorkloadKind| [kind.group(), kind.name(), kind.resource()];
    let is_survey = matches!(scope, Scope::Workloads | Scope::Disruption);

    loader.require(["", "Node", "nodes"], None, None).await?;
    // Pods of every namespace take up room.
    if let Some(refusal) = loader.read(Kind::Pods.names(), None, None).await? {
        loader.snapshot.forbidden.insert(Kind::Pods);
        let refusal = match namespace {
            Some(_) => loader.read(Kind::Pods.names(), namespace, None).await?,
            None => Some(refusal),
        };
        if is_survey {
            loader.refusals.extend(refusal);
        }
    }
    if is_survey {
        for kind in WorkloadKind::ALL
            .into_iter()
            .filter(|kind| !kind.pod_path().is_empty() && *kind != WorkloadKind::PodTemplate)
        {
            loader.require(names(kind), namespace, None).await?;
        }
    }
    match scope {
        Scope::Disruption => loader.require(Kind::Budgets.names(), namespace, None).await?,
        Scope::Object(kind, name) => {
            loader.require(names(kind), namespace, Some(name)).await?;
            // These lead from a workload to its pods.
            match kind {
                WorkloadKind::Deployment => _ = loader.read(names(WorkloadKind::ReplicaSet), namespace, None).await?,
                WorkloadKind::CronJob => _ = loader.read(names(WorkloadKind::Job), namespace, None).await?,
                _ => {}
            }
        }
        Scope::Workloads | Scope::Manifest => {}
    }
    if !loader.refusals.is_empty() {
        return Err(Error::Other(loader.refusals.join("\n")));
    }

    loader.optional(&[Kind::Namespaces, Kind::RuntimeClasses, Kind::NodePools], None).await?;
    if namespace.is_some() && !loader.snapshot.has_read(Kind::Namespaces) {
        loader.read(Kind::Namespaces.names(), None, namespace).await?;
    }
    for kind in [Kind::LimitRanges, Kind::VolumeClaims, Kind::DeviceClaims, Kind::DeviceClaimTemplates] {
        // A manifest may name any namespace.
        if !matches!(scope, Scope::Manifest) || loader.read(kind.names(), None, None).await?.is_some() {
            loader.optional(&[kind], namespace).await?;
        }
    }
    if !loader.snapshot.volume_claims.is_empty() {
        loader.optional(&[Kind::Volumes], None).await?;
    }
    if !loader.snapshot.device_claims.is_empty() {
        loader.optional(&[Kind::DeviceSlices, Kind::DeviceClasses, Kind::DeviceTaintRules], None).await?;
    }
    Ok(loader.snapshot)
}

struct Loader<'a> {
    reader: &'a Reader,
    progress: &'a (dyn Fn(usize) + Sync),
    snapshot: Snapshot,
    refusals: Vec<String>,
}

impl Loader<'_> {
    async fn require(&mut self, names: [&str; 3], namespace: Option<&str>, name: Option<&str>) -> Result<(), Error> {
        let refusal = self.read(names, namespace, name).await?;
        self.refusals.extend(refusal);
        Ok(())
    }

    async fn optional(&mut self, kinds: &[Kind], namespace: Option<&str>) -> Result<(), Error> {
        for kind in kinds {
            if self.read(kind.names(), namespace, None).await?.is_some() {
                self.snapshot.forbidden.insert(*kind);
            }
        }
        Ok(())
    }

    /// Reads one object or all, and returns the refusal if that is forbidden. A kind that is not served has no objects.
    async fn read(
        &mut self,
        [group, kind, resource]: [&str; 3],
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<Option<String>, Error> {
        let api_version = match group {
            "" => "v1".to_owned(),
            "apps" | "batch" | "policy" | "node.k8s.io" => format!("{group}/v1"),
            _ => match self.reader.version_serving(group, resource).await? {
                Some(version) => version,
                None => {
                    self.snapshot.lacks_claim_api |= [group, kind, resource] == Kind::DeviceClaims.names();
                    return Ok(None);
                }
            },
        };
        let collection = Collection { api_version, resource, namespace };
        let mut take = |objects: &[&str]| {
            let implied = || TypeName { api_version: collection.api_version.clone(), kind: kind.to_owned() };
            let items: Result<Vec<_>, _> =
                objects.par_iter().map(|json| Item::decode(Undecoded::Json(json), implied)).collect();
            let items = items.map_err(|reason| Error::Other(format!("cannot read one of the {resource}: {reason}")))?;
            items.into_iter().flatten().for_each(|item| self.snapshot.add(item));
            (self.progress)(objects.len());
            Ok(())
        };
        let read = match name {
            Some(name) => match self.reader.get(&collection, name).await {
                Ok(found) => take(found.as_deref().as_slice()),
                Err(error) => Err(error.into()),
            },
            None => {
                self.reader.list(&collection, |page| take(&page.iter().map(|raw| raw.get()).collect::<Vec<_>>())).await
            }
        };
        match read {
            Err(error @ Error::Cluster(cluster::Error::Forbidden { .. })) => Ok(Some(error.to_string())),
            read => read.map(|()| None),
        }
    }
}
