//! Which files a kustomization uses as patches.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;

use crate::yaml::{Source, documents};

/// The patches named in each folder, read once.
#[derive(Default)]
pub struct Kustomizations(Mutex<FxHashMap<OsString, Vec<PathBuf>>>);

impl Kustomizations {
    /// Whether a kustomization in the file's folder, or in one of the two above, lists it as a patch.
    pub fn lists_as_patch(&self, file: &Path) -> bool {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        file.ancestors().skip(1).take(3).any(|folder| {
            let patches = match known.get(folder.as_os_str()) {
                Some(patches) => patches,
                None => known.entry(folder.into()).or_insert_with(|| patches_in(folder).unwrap_or_default()),
            };
            patches.iter().any(|patch| patch == file)
        })
    }
}

fn patches_in(folder: &Path) -> Option<Vec<PathBuf>> {
    let source = ["kustomization.yaml", "kustomization.yml", "Kustomization"]
        .iter()
        .find_map(|name| Source::open(&folder.join(name), 16).ok())?;
    let root = documents(&source.text).next()?.ok()?;
    let entries = ["patches", "patchesStrategicMerge"].into_iter().filter_map(|key| root.get(key)?.list()).flatten();
    let paths = entries.filter_map(|entry| entry.text().or_else(|| entry.text_at(&["path"])));
    Some(paths.map(|path| folder.join(path.trim_start_matches("./"))).collect())
}
