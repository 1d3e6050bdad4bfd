//! `check` and `mutate`: the engine, run over manifest files.

mod fix;
mod inventory;
mod judge;
mod mutate;
mod scan;
mod section;

pub use judge::check;
pub use mutate::{Mutated, mutate};

use std::path::PathBuf;

use crate::findings::Report;
use crate::manifest::{self, Input, Roles};
use crate::yaml::SourceError;

/// What to read, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub paths: Vec<PathBuf>,
    /// For objects that state none.
    pub namespace: Option<String>,
    /// Treats named files like those in a folder, and accepts input with no object.
    pub skips_non_manifests: bool,
}

/// The files behind the paths. Finding them needs no policy, so one can be loaded meanwhile.
pub struct Inputs {
    options: Options,
    files: Vec<Input>,
    roles: Roles,
    errors: Vec<SourceError>,
}

impl Inputs {
    pub fn find(options: Options) -> Self {
        let (files, errors) = manifest::collect(&options.paths);
        // Flux and Argo CD can override a kustomization's namespace, and only the user can tell us so.
        let roles = Roles::around(&options.paths, &files, options.namespace.is_none());
        Self { roles, options, files, errors }
    }

    /// A report that so far has what went wrong in finding the files and their roles.
    fn report(&self) -> Report {
        let errors = self.errors.iter().chain(&self.roles.too_deep).cloned().collect();
        // It may have nothing to do with the inputs, so it does not fail the run.
        let ignored =
            |error| format!("ignored a kustomization's namespace and patches, since it cannot be read: {error}");
        Report { errors, notes: self.roles.unreadable.iter().map(ignored).collect(), ..Report::default() }
    }
}
