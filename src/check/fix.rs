//! `check --fix`: writes corrections back to their files.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Write};
use std::path::Path;

use rayon::prelude::*;

use super::judge::{Judge, Judged};
use super::scan::{Scanned, Scanner};
use crate::text::{counted, listed, quoted};
use crate::yaml::{self, Edit, Element, Source, SourceError};

/// Correcting `tollerations` uncovers the fields in it, and correcting those uncovers their values.
const MAX_ROUNDS: usize = 5;

/// A key and a value.
type Label = (String, String);

pub(super) struct Correction {
    pub edit: Edit,
    /// The label as written, if that is what it corrects.
    pub label: Option<Label>,
}

/// The labels that some selector among the inputs names. Correcting one would cut its pods off from their workload or
/// Service, and a workload's selector cannot be changed once it is applied.
#[derive(Default)]
pub(super) struct SelectedLabels(HashSet<Label>);

impl SelectedLabels {
    pub fn gather(&mut self, element: &Element<'_>) {
        for entry in element.entries() {
            if (entry.key.ends_with("Selector") || entry.key == "selector") && entry.key != "nodeSelector" {
                self.add_selector(&entry.value);
            } else {
                self.gather(&entry.value);
            }
        }
        element.list().unwrap_or_default().iter().for_each(|item| self.gather(item));
    }

    fn add_selector(&mut self, selector: &Element<'_>) {
        let pairs = selector.get("matchLabels").unwrap_or(selector).entries();
        self.0.extend(pairs.filter_map(|pair| Some((pair.key.to_string(), pair.value.text()?.to_owned()))));
        for expression in selector.items_of("matchExpressions") {
            let key = expression.text_at(&["key"]).unwrap_or_default();
            let values = expression.items_of("values").iter().filter_map(Element::text);
            self.0.extend(values.map(|value| (key.to_owned(), value.to_owned())));
        }
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    fn holds(&self, correction: &Correction) -> bool {
        correction.label.as_ref().is_some_and(|label| self.0.contains(label))
    }
}

/// Corrects each file and replaces its outcome with the corrected text's. Returns a note for each file changed.
pub(super) fn fix_all<'a>(scanner: &Scanner<'a>, task: &Judge, files: &mut [Scanned<'a, Judged>]) -> Vec<String> {
    let mut selected = SelectedLabels::default();
    files.iter_mut().for_each(|file| selected.append(std::mem::take(&mut file.content.output.selected_labels)));
    let corrections = files.iter().flat_map(|file| &file.content.output.corrections);
    let held = corrections.filter(|correction| selected.holds(correction)).filter_map(|held| held.label.as_ref());
    let held: BTreeSet<_> = held.map(|(key, value)| quoted(&format!("{key}={value}"))).collect();

    let fix_one = |file: &mut Scanned<'a, Judged>| {
        let edits = sure_edits(&mut file.content.output, &selected);
        if edits.is_empty() || !file.content.errors.is_empty() {
            return None;
        }
        let fixed = fix(scanner, task, file, edits, &selected);
        let failure = |error| SourceError::new(&file.input.name(), format!("not fixed: {error}"));
        fixed.map_err(failure).map_err(|error| file.content.errors.push(error)).ok()
    };
    let mut notes: Vec<_> = files.par_iter_mut().filter_map(fix_one).collect();
    if !held.is_empty() {
        notes.push(format!("did not fix the label {}: a selector names it too, so change both by hand", listed(held)));
    }
    notes
}

fn sure_edits(output: &mut Judged, selected: &SelectedLabels) -> Vec<Edit> {
    let sure = output.corrections.drain(..).filter(|correction| !selected.holds(correction));
    let mut edits: Vec<_> = sure.map(|correction| correction.edit).collect();
    // Aliases lead several findings to one place.
    edits.sort_by_key(|edit| edit.span.start);
    edits.dedup_by_key(|edit| edit.span.start);
    edits
}

fn fix<'a>(
    scanner: &Scanner<'a>,
    task: &Judge,
    file: &mut Scanned<'a, Judged>,
    mut edits: Vec<Edit>,
    selected: &SelectedLabels,
) -> io::Result<String> {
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
    let (mut text, mut count, mut round) = (original.text.clone(), 0, 1);
    let reread = loop {
        count += edits.len();
        text = yaml::apply(&text, edits);
        let mut reread = scanner.scan(task, Ok(Source::new(&original.name, text.clone())), file.input);
        // A string that holds YAML must still do so, too.
        let has_broken_string = reread.content.doubts.unreadable_strings() > file.content.doubts.unreadable_strings();
        if !reread.content.errors.is_empty() || reread.content.objects != file.content.objects || has_broken_string {
            return Err(io::Error::other("the corrected text could not be read back"));
        }
        reread.source = None;
        edits = sure_edits(&mut reread.content.output, selected);
        if edits.is_empty() || round == MAX_ROUNDS {
            break reread;
        }
        round += 1;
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
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(temporary.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    }
    temporary.as_file().set_permissions(metadata.permissions())?;
    temporary.as_file().sync_data()?;
    if std::fs::read(&path)? != expected {
        return Err(io::Error::other("it changed while it was being checked. Run again"));
    }
    temporary.persist(&path).map(drop).map_err(|failure| failure.error)
}
