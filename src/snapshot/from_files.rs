//! Fills a snapshot from saved `kubectl get` output.

use std::io::Read;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::item::{Item, Raw, TypeName};
use super::{Error, Snapshot};
use crate::manifest::{self, Chunk, Dump, Input};
use crate::text::shortened;
use crate::yaml::{self, Position, Source, SourceError};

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
    let snapshot = Mutex::new(Snapshot::limited_to(namespace));
    for input in inputs {
        let (name, has_objects) = (input.name(), AtomicBool::new(false));
        let mut chunks = Dump::new(open(&input).map_err(|error| SourceError::new(&name, error))?);
        let batches =
            std::iter::from_fn(|| Some(chunks.by_ref().take(64).collect::<Vec<_>>()).filter(|batch| !batch.is_empty()));
        batches.par_bridge().try_for_each(|batch| {
            let mut items = Vec::new();
            for chunk in batch {
                let chunk = chunk.map_err(|error| SourceError::new(&name, error))?;
                has_objects.fetch_or(decode_chunk(&name, chunk, &mut items)?, Ordering::Relaxed);
            }
            progress(items.len());
            let mut snapshot = snapshot.lock().unwrap_or_else(PoisonError::into_inner);
            items.into_iter().for_each(|item| snapshot.add(item));
            Ok::<_, SourceError>(())
        })?;
        let is_blank = || input.path.as_ref().and_then(|path| path.metadata().ok()).is_none_or(|file| file.len() == 0);
        if !has_objects.into_inner() && (!input.is_incidental || is_blank()) {
            return Err(
                SourceError::new(&name, "holds no Kubernetes object. Did the command that wrote it fail?").into()
            );
        }
    }
    let mut snapshot = snapshot.into_inner().unwrap_or_else(PoisonError::into_inner);
    snapshot.is_saved = true;
    Ok(snapshot)
}

fn open(input: &Input) -> std::io::Result<Box<dyn Read + Send>> {
    Ok(match &input.path {
        Some(path) => Box::new(std::fs::File::open(path)?),
        None => Box::new(std::io::stdin()),
    })
}

/// Returns whether the chunk is an object or a List, even an empty one.
fn decode_chunk(file: &str, chunk: Chunk, items: &mut Vec<Item>) -> Result<bool, SourceError> {
    let Chunk { text, is_json, lines_before, list_header } = chunk;
    let failure = |at: Position, message: &str| SourceError {
        position: Some(Position { line: lines_before + at.line, ..at }),
        ..SourceError::new(file, shortened(message, 400))
    };
    let implied = || {
        let header = String::from_utf8_lossy(list_header.as_deref().unwrap_or_default());
        let list: TypeName =
            yaml::documents(&header).next().and_then(|list| list.ok()?.decode().ok()).unwrap_or_default();
        TypeName { kind: list.kind.trim_end_matches("List").to_owned(), ..list }
    };
    // What this cannot read is read again below, where an error gets its line.
    if is_json
        && list_header.is_some()
        && let Ok(item) = Item::decode(Raw::Json(&text), implied)
    {
        items.extend(item);
        return Ok(true);
    }
    let mut has_objects = list_header.is_some();
    let source = Source::decode(file, text);
    let locate =
        |error: yaml::Error| failure(source.cursor().position(error.span.map_or(0, |span| span.start)), &error.message);
    let mut add = |node: &yaml::Node<'_>, implied: &dyn Fn() -> TypeName| {
        Item::decode(Raw::Yaml(node), implied)
            .map(|item| items.extend(item))
            .map_err(|reason| locate(yaml::Error::at(&node.span, reason)))
    };
    for document in yaml::documents(&source.text) {
        let document = document.map_err(locate)?;
        if list_header.is_some() {
            document
                .list()
                .unwrap_or(std::slice::from_ref(&document))
                .iter()
                .try_for_each(|item| add(item, &implied))?;
            continue;
        }
        has_objects |= document.get("kind").is_some();
        for found in manifest::manifests(&document) {
            let found = found.map_err(locate)?;
            add(found.node, &|| TypeName { api_version: format!("{}/v1", found.group), kind: found.kind.to_owned() })?;
        }
    }
    Ok(has_objects)
}
