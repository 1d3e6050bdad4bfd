//! Flux Kustomizations and Argo CD Applications, which send a folder of the repository to a namespace.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::input::has_manifest_name;
use super::kinds::{ARGO, FLUX_KUSTOMIZE};
use super::{Manifest, PodNamespace, manifests};
use crate::yaml::{self, Element, Source};

/// No larger file is read only to look for deployers.
const MAX_NEIGHBOUR_MIB: u64 = 1;

/// Where a file's objects go.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Destination {
    /// Replaces the namespace that an object states.
    pub imposed: Option<String>,
    /// For an object that states none.
    pub fallback: PodNamespace,
}

impl Destination {
    pub fn namespace_of(&self, written: Option<&str>) -> PodNamespace {
        self.imposed.as_deref().or(written).map_or_else(|| self.fallback.clone(), PodNamespace::written)
    }
}

/// One source of one such object. Its paths are resolved.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deployer {
    pub(super) folder: Option<PathBuf>,
    /// Whether a folder with no kustomization is deployed with its subfolders.
    pub(super) is_recursive: bool,
    pub(super) values_files: Vec<PathBuf>,
    pub(super) destination: Destination,
}

impl Deployer {
    /// Those of the object's sources that are in the same repository as `file`, which holds it.
    pub fn all_of(manifest: &Manifest<'_, '_>, file: &Path) -> Vec<Self> {
        let spec = match (manifest.group, manifest.kind) {
            (FLUX_KUSTOMIZE, "Kustomization") => return Self::of_flux(manifest.element, file).into_iter().collect(),
            (ARGO, "Application") => manifest.element.get("spec"),
            (ARGO, "ApplicationSet") => manifest.element.at(&["spec", "template", "spec"]),
            _ => None,
        };
        let Some(spec) = spec else { return Vec::new() };
        let sources = spec.get("source").into_iter().chain(spec.items_of("sources"));
        sources.filter_map(|source| Self::of_argo(spec, source, file)).collect()
    }

    fn of_flux(object: &Element<'_>, file: &Path) -> Option<Self> {
        let namespace = object.text_at(&["spec", "targetNamespace"]).filter(|name| !name.is_empty());
        Some(Self {
            folder: Some(deployed_folder(object.text_at(&["spec", "path"])?, file)?),
            is_recursive: true,
            values_files: Vec::new(),
            destination: Destination { imposed: namespace.map(str::to_owned), fallback: PodNamespace::Unknown },
        })
    }

    fn of_argo(spec: &Element<'_>, source: &Element<'_>, file: &Path) -> Option<Self> {
        let folder = source.text_at(&["path"]).and_then(|path| deployed_folder(path, file));
        let listed = source.get("helm").into_iter().flat_map(|helm| helm.items_of("valueFiles"));
        let values_files = listed.filter_map(Element::text).filter_map(|path| {
            // `$name/` stands for the root of another source.
            match path.strip_prefix(['$', '/']) {
                Some(_) => in_repository(path.split_once('/')?.1, file),
                None => folder.as_ref()?.join(path).canonicalize().ok(),
            }
        });
        let values_files: Vec<_> = values_files.collect();
        let destination = Destination {
            imposed: source.text_at(&["kustomize", "namespace"]).map(str::to_owned),
            fallback: PodNamespace::written(spec.text_at(&["destination", "namespace"]).unwrap_or_default()),
        };
        let is_recursive = source.at(&["directory", "recurse"]).is_some_and(|flag| flag.decode().unwrap_or(false));
        (folder.is_some() || !values_files.is_empty()).then_some(Self {
            folder,
            is_recursive,
            values_files,
            destination,
        })
    }

    /// Those in the files that lie directly in a folder above one of `folders`, in the same repository.
    pub(super) fn above(folders: &[PathBuf]) -> BTreeSet<Self> {
        let current = Path::new(".").canonicalize().unwrap_or_default();
        let mut searched = BTreeSet::new();
        for folder in folders {
            let top = repository_root(folder).unwrap_or(&current);
            searched.extend(folder.ancestors().skip(1).filter(|above| above.starts_with(top)));
        }
        let files = searched.into_iter().flat_map(Path::read_dir).flatten().flatten().map(|entry| entry.path());
        files.filter(|file| has_manifest_name(file) && file.is_file()).flat_map(|file| Self::in_file(&file)).collect()
    }

    /// The file is no input, so whatever is wrong with it is not this run's concern.
    fn in_file(file: &Path) -> Vec<Self> {
        let Ok(source) = Source::open(file, MAX_NEIGHBOUR_MIB) else { return Vec::new() };
        let mut deployers = Vec::new();
        if source.text.contains(FLUX_KUSTOMIZE) || source.text.contains(ARGO) {
            for root in yaml::documents(&source.text).flatten() {
                deployers.extend(manifests(&root).iter().flatten().flat_map(|manifest| Self::all_of(manifest, file)));
            }
        }
        deployers
    }
}

fn repository_root(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// A source's root is usually the repository's, but an artifact can be made of any folder.
fn in_repository(path: &str, file: &Path) -> Option<PathBuf> {
    let root = repository_root(file);
    let nearest_first = file.ancestors().skip(1).filter(|folder| root.is_none_or(|root| folder.starts_with(root)));
    let mut candidates = root.into_iter().chain(nearest_first).filter(|folder| folder.parent().is_some());
    candidates.find_map(|folder| folder.join(path.trim_start_matches('/')).canonicalize().ok())
}

/// A path that would hold the object itself, as `./` does, is taken to mean another repository.
fn deployed_folder(path: &str, file: &Path) -> Option<PathBuf> {
    in_repository(path, file).filter(|folder| folder.is_dir() && !file.starts_with(folder))
}
