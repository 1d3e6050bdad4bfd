//! Fills a snapshot from saved `kubectl get` output, or from any other manifests.

use std::ops::ControlFlow;
use std::path::PathBuf;

use super::item::{Item, TypeName};
use super::{Error, Snapshot};
use crate::manifest::{self, Input, ItemType, Undecoded};
use crate::yaml::SourceError;

/// Bulky lists that no [`Item`] reads, at any depth. They may be missing from the objects that reach [`Item::decode`].
const UNREAD_LISTS: [&str; 11] = [
    "managedFields",
    "env",
    "envFrom",
    "command",
    "args",
    "volumeMounts",
    "sources",
    "containerStatuses",
    "initContainerStatuses",
    "images",
    "addresses",
];

/// Reads files, folders or standard input. Memory follows the number of objects, not the size of the files.
pub fn read_files(
    paths: &[PathBuf],
    namespace: Option<&str>,
    progress: &(dyn Fn(usize) + Sync),
) -> Result<Snapshot, Error> {
    let (inputs, errors) = manifest::collect(paths);
    if let Some(error) = errors.into_iter().next() {
        return Err(error.into());
    }
    let mut snapshot = Snapshot::limited_to(namespace);
    snapshot.is_saved = true;
    for input in &inputs {
        add_input(&mut snapshot, input, progress)?;
    }
    Ok(snapshot)
}

fn add_input(snapshot: &mut Snapshot, input: &Input, progress: &(dyn Fn(usize) + Sync)) -> Result<(), SourceError> {
    let (name, mut has_manifest, mut failure) = (input.name(), false, None);
    let visit = |piece: &_| manifest::decode_objects(piece, &UNREAD_LISTS, decode);
    manifest::read(&name, input.stream()?, visit, |decoded| match decoded {
        Ok(decoded) => {
            has_manifest |= decoded.has_manifest;
            progress(decoded.objects.len());
            decoded.objects.into_iter().for_each(|item| snapshot.add(item));
            ControlFlow::Continue(())
        }
        Err(error) => {
            failure = Some(error);
            ControlFlow::Break(())
        }
    })?;
    if let Some(failure) = failure {
        return Err(failure);
    }
    let is_blank = || input.path.as_ref().and_then(|path| path.metadata().ok()).is_none_or(|file| file.len() == 0);
    if !has_manifest && (!input.is_incidental || is_blank()) {
        return Err(SourceError::new(&name, "holds no Kubernetes object. Did the command that wrote it fail?"));
    }
    Ok(())
}

fn decode(object: Undecoded<'_>, implied: Option<ItemType<'_>>) -> Result<Option<Item>, String> {
    let (api_version, kind) = implied.unwrap_or_default();
    Item::decode(object, || TypeName { api_version: api_version.to_owned(), kind: kind.to_owned() })
}
