//! Which files a kustomization uses as patches.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::yaml::{Source, documents};

/// The patches named in each folder, read once.
#[derive(Default)]
pub struct Kustomizations(Mutex<HashMap<PathBuf, HashSet<PathBuf>>>);

impl Kustomizations {
    /// Whether a kustomization in the file's folder, or in one of the two above, lists it as a patch.
    pub fn lists_as_patch(&self, file: &Path) -> bool {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        file.ancestors().skip(1).take(3).any(|folder| {
            known.entry(folder.to_owned()).or_insert_with(|| patches_in(folder).unwrap_or_default()).contains(file)
        })
    }
}

fn patches_in(folder: &Path) -> Option<HashSet<PathBuf>> {
    let source = ["kustomization.yaml", "kustomization.yml", "Kustomization"]
        .iter()
        .find_map(|name| Source::open(&folder.join(name), 16).ok())?;
    let root = documents(&source.text).next()?.ok()?;
    let entries = ["patches", "patchesStrategicMerge"].into_iter().filter_map(|key| root.get(key)?.list()).flatten();
    let paths = entries.filter_map(|entry| entry.text().or_else(|| entry.text_at(&["path"])));
    Some(paths.map(|path| folder.join(path.trim_start_matches("./"))).collect())
}
