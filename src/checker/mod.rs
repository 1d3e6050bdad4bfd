//! `check` and `mutate`: the engine, run over manifest files.

mod check;
mod fix;
mod mutate;
mod scan;

pub use check::check;
pub use mutate::{Mutated, mutate};

use std::path::PathBuf;

/// What to read, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub paths: Vec<PathBuf>,
    /// For objects that state none.
    pub namespace: Option<String>,
    /// Treats named files like those in a folder, and accepts input with no object.
    pub skips_non_manifests: bool,
}
