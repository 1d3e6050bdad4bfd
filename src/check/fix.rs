//! Writes corrections back to their files.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rayon::prelude::*;

use super::judge::{Check, Checked};
use super::scan::{Scanned, Scanner};
use crate::text::counted;
use crate::yaml::{self, Source, SourceError};

/// Correcting `tollerations` uncovers the fields in it, and correcting those uncovers their values.
const MAX_ROUNDS: usize = 5;

/// Corrects each file and replaces its outcome with the corrected text's. Returns a note for each file changed.
pub(super) fn fix_all<'a>(scanner: &Scanner<'a>, task: &Check, files: &mut [Scanned<'a, Checked>]) -> Vec<String> {
    let fixable = files
        .par_iter_mut()
        .filter(|file| !file.content.output.corrections.is_empty() && file.content.errors.is_empty());
    fixable
        .filter_map(|file| {
            fix(scanner, task, file)
                .map_err(|error| {
                    file.content.errors.push(SourceError::new(&file.input.name(), format!("not fixed: {error}")))
                })
                .ok()
        })
        .collect()
}

fn fix<'a>(scanner: &Scanner<'a>, task: &Check, file: &mut Scanned<'a, Checked>) -> io::Result<String> {
    let (Some(original), Some(path)) = (file.source.take(), file.input.path.clone()) else {
        return Err(io::Error::other("only files can be rewritten"));
    };
    if file.input.is_outside {
        return Err(io::Error::other("a link leads to it from the paths named, but it lies outside them. Name it too"));
    }
    if !original.is_lossless {
        return Err(io::Error::other(
            "it is not valid UTF-8 or UTF-16, so rewriting it would change other bytes. Save it as UTF-8",
        ));
    }
    let (mut text, mut corrections, mut count) = (original.text.clone(), file.content.output.corrections.clone(), 0);
    let mut rounds = 1..MAX_ROUNDS;
    let reread = loop {
        // Aliases lead several findings to one place.
        corrections.sort_by_key(|edit| edit.span.start);
        corrections.dedup_by_key(|edit| edit.span.start);
        count += corrections.len();
        text = yaml::apply(&text, corrections);
        let reread = scanner.scan(task, Ok(Source::new(&original.name, text.clone())), file.input);
        if !reread.content.errors.is_empty() || reread.content.objects != file.content.objects {
            return Err(io::Error::other("the corrected text could not be read back"));
        }
        if reread.content.output.corrections.is_empty() || rounds.next().is_none() {
            break reread;
        }
        corrections = reread.content.output.corrections;
    };
    replace(&path, &original.encode(&original.text), &original.encode(&text))?;
    *file = reread;
    Ok(format!("fixed {} in {}", counted(count, "misspelling"), original.name))
}

/// Swaps the file in one step, behind any symlink, keeping its mode and owner.
fn replace(path: &Path, expected: &[u8], content: &[u8]) -> io::Result<()> {
    let path = path.canonicalize()?;
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.permissions().readonly() {
        return Err(io::Error::other("it is not a writable file"));
    }
    let mut temporary = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    temporary.write_all(content)?;
    // Only root may give a file away. For anyone else it stays theirs, as after any editor's save.
    let _ = std::os::unix::fs::fchown(temporary.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    temporary.as_file().set_permissions(metadata.permissions())?;
    temporary.as_file().sync_data()?;
    if std::fs::read(&path)? != expected {
        return Err(io::Error::other("it changed while it was being checked. Run again"));
    }
    temporary.persist(&path).map(drop).map_err(|failure| failure.error)
}
