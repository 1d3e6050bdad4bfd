//! `check` and `mutate`: the engine, run over manifest files.
//!
//! `scan` reads every input and hands the subjects in each document to a command: `judge` makes findings of them, which
//! `fix` can write back, and `mutate` makes edits. `evaluate` asks the engine, with the objects among the inputs
//! (`inventory`) as its cluster. What could not be known gathers in `doubts`, and becomes the report's notes.

mod doubts;
mod evaluate;
mod fix;
mod inventory;
mod judge;
mod mutate;
mod scan;
mod single;
mod task;

pub use judge::check;
pub use mutate::{Mutated, mutate};
pub(crate) use single::{cluster_of, is_cluster_object, judge_object};

use std::collections::HashSet;
use std::path::PathBuf;

use crate::manifest::{self, Input, Layout, PodForm, PodNamespace, PodSubject};
use crate::policy::Namespace;
use crate::yaml::SourceError;

/// What to read, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub paths: Vec<PathBuf>,
    /// Saved output that tells of the cluster, and is not judged or printed.
    pub cluster_paths: Vec<PathBuf>,
    /// For objects that state none.
    pub namespace: Option<String>,
    /// Treats named files like those in a folder, and accepts input with no object.
    pub skips_non_manifests: bool,
}

impl Options {
    fn namespace_of<'n>(&'n self, subject: &'n PodSubject<'_>) -> Namespace<'n> {
        match subject.form {
            PodForm::Pod | PodForm::Template => self.namespace_of_object(&subject.namespace),
            PodForm::Patch | PodForm::Tolerations => self.namespace_of_fragment(&subject.namespace),
        }
    }

    /// Where a whole object goes. With nothing to tell, that is `default`, as for kubectl.
    fn namespace_of_object<'n>(&'n self, namespace: &'n PodNamespace) -> Namespace<'n> {
        match (self.namespace_of_fragment(namespace), namespace) {
            (Namespace::Unknown, PodNamespace::Unstated) => Namespace::Named("default"),
            (known, _) => known,
        }
    }

    /// Where the pods of a patch or of a bare list go. These seldom state it, and seldom go to `default`.
    fn namespace_of_fragment<'n>(&'n self, namespace: &'n PodNamespace) -> Namespace<'n> {
        match namespace {
            PodNamespace::Stated(name) => Namespace::Named(name),
            PodNamespace::Unstated => self.namespace.as_deref().map_or(Namespace::Unknown, Namespace::Named),
            PodNamespace::Unknown => Namespace::Unknown,
            PodNamespace::ClusterScoped => Namespace::None,
        }
    }
}

/// The files behind the paths. Finding them needs no policy, so one can be loaded meanwhile.
pub struct Inputs {
    options: Options,
    files: Vec<Input>,
    cluster_files: Vec<Input>,
    layout: Layout,
    errors: Vec<SourceError>,
}

impl Inputs {
    pub fn find(options: Options) -> Self {
        let (mut files, mut errors) = manifest::collect(&options.paths);
        let (cluster_files, mut more_errors) = manifest::collect(&options.cluster_paths);
        errors.append(&mut more_errors);
        // Something outside the repository can override its namespaces, and only the user can tell us so.
        let layout = Layout::around(&options.paths, &files, options.namespace.is_none());
        drop_saved_output(&mut files, &options);
        Self { options, files, cluster_files, layout, errors }
    }
}

/// Saved output may lie in a folder that is being checked, or be caught by a shell's glob. A folder of it that also
/// holds what is to be checked is both.
fn drop_saved_output(files: &mut Vec<Input>, options: &Options) {
    if options.cluster_paths.is_empty() {
        return;
    }
    let real = |paths: &[PathBuf]| paths.iter().flat_map(|path| path.canonicalize()).collect::<Vec<_>>();
    let (checked, mut saved) = (real(&options.paths), real(&options.cluster_paths));
    saved.retain(|path| !path.is_dir() || !checked.iter().any(|own| own.starts_with(path)));
    let saved: HashSet<_> = saved.iter().map(PathBuf::as_path).collect();
    files.retain(|input| !input.real_path.iter().flat_map(|path| path.ancestors()).any(|path| saved.contains(path)));
}
