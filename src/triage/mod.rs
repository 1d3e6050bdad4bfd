//! `explain` and `audit -n` for someone who may not list nodes, such as a developer with the `edit` role.
//!
//! Nothing can be predicted without nodes, so this gathers what others have already said. `objects` reads the
//! namespace's pods, workloads and events, `judge` gets a verdict from the webhook or from a given policy, and `account`
//! puts the two together for one workload.

mod account;
mod judge;
mod objects;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

pub use self::account::{Account, Finding};
pub use self::judge::{Judge, Unanswered};
use self::objects::Objects;
use crate::cluster::{self, Reader};
use crate::manifest::manifests;
use crate::model::WorkloadKind;
use crate::text::quoted;
use crate::yaml::{self, Source, SourceError};

/// Dry runs under way at once.
const CONCURRENCY: usize = 8;

pub const MORE_WITH_RIGHTS: &str = "you may not list nodes, so no node was judged. With the right to list nodes, this says \
    what keeps each pod off each node. With that and the right to list pods in all namespaces, it also says where there is room";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error(transparent)]
    File(#[from] SourceError),
    #[error("there is no {kind} {} in the namespace {namespace}. Check the name, and give the namespace with -n", quoted(.name))]
    NotFound { kind: &'static str, namespace: String, name: String },
}

pub struct Triage<'a> {
    pub reader: &'a Reader,
    pub judge: Judge<'a>,
    pub namespace: &'a str,
}

impl Triage<'_> {
    /// One stored pod or workload.
    pub async fn explain(&self, kind: WorkloadKind, name: &str) -> Result<Account, Error> {
        let objects = Objects::read(self.reader, self.namespace, Some(kind)).await?;
        let missing =
            || Error::NotFound { kind: kind.name(), namespace: self.namespace.to_owned(), name: name.to_owned() };
        self.account(&objects, kind, objects.find(kind, name).ok_or_else(missing)?).await
    }

    /// The pods and built-in workloads of a manifest.
    pub async fn explain_written(&self, source: &Source) -> Result<Vec<Account>, Error> {
        let mut written = Vec::new();
        let mut gather = || -> Result<(), yaml::Error> {
            for document in yaml::documents(&source.text) {
                for manifest in manifests(&document?) {
                    let manifest = manifest?;
                    if let Some(kind) = WorkloadKind::find(manifest.group, manifest.kind) {
                        written.push((kind, manifest.element.decode_object::<Value>()?));
                    }
                }
            }
            Ok(())
        };
        gather().map_err(|error| source.locate(error))?;
        if written.is_empty() {
            return Err(SourceError::new(&source.name, "holds no pod and no built-in workload").into());
        }
        let mut accounts = Vec::new();
        for (kind, object) in &written {
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or(self.namespace);
            if !crate::model::names::is_dns_label(namespace) {
                return Err(
                    SourceError::new(&source.name, format!("{} is no namespace name", quoted(namespace))).into()
                );
            }
            accounts.push(Triage { namespace, ..*self }.account(&Objects::default(), *kind, object).await?);
        }
        Ok(accounts)
    }

    /// Everything that people deployed to the namespace.
    pub async fn survey(&self) -> Result<Vec<Account>, Error> {
        let objects = Objects::read(self.reader, self.namespace, None).await?;
        let accounts = objects.top_level().into_iter().map(|(kind, object)| self.account(&objects, kind, object));
        stream::iter(accounts).buffered(CONCURRENCY).try_collect().await
    }

    async fn account(&self, objects: &Objects, kind: WorkloadKind, object: &Value) -> Result<Account, Error> {
        let owned = objects.family_of(kind, object);
        let verdict = self.judge.verdict(self.reader, self.namespace, owned.pod, &owned.controller).await?;
        Ok(Account::new(self.namespace, &owned, verdict))
    }
}
