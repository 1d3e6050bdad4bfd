//! How a repository uses each of its files: as objects, as a patch or as Helm values, and in which namespaces.
//!
//! Kustomizations are read from around the inputs. Namespaces are then carried down from each [`Deployer`], and from each
//! kustomization that nothing includes, to the files that they list. No patch or transformer is applied.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::kustomize::{Kustomization, MAX_LAYERS, is_kustomization};
use super::targets::{Build, Selector, Targets};
use super::{Deployer, Destination, Input, PodNamespace};
use crate::yaml::SourceError;

/// How one file is used. All are empty for a file that nothing lists.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// Where its objects are deployed.
    pub(super) destinations: BTreeSet<Destination>,
    /// The builds that apply it as a patch, each with its `target`. A kustomization counts as a patch of its own builds.
    pub(super) patched: BTreeSet<(Build, Option<Selector>)>,
    /// The namespaces of the releases that take it as values.
    pub(super) releases: BTreeSet<PodNamespace>,
    /// The builds that make a ConfigMap or a Secret of it, and that object's name. A HelmRelease may read it as values.
    pub(super) packed: BTreeSet<(Build, String)>,
}

pub(super) static UNLISTED: Usage = Usage {
    destinations: BTreeSet::new(),
    patched: BTreeSet::new(),
    releases: BTreeSet::new(),
    packed: BTreeSet::new(),
};

impl Usage {
    /// What one kustomization deploys is a whole object, whatever another does with it.
    pub fn is_patch(&self) -> bool {
        !self.patched.is_empty() && self.destinations.is_empty()
    }

    /// Whether Kustomize, Flux or Argo CD handles the file, and may fill in placeholders.
    pub(super) fn is_listed(&self) -> bool {
        !self.destinations.is_empty() || !self.patched.is_empty()
    }

    /// One for each place that the file goes to, and never none.
    pub fn destinations(&self) -> Vec<&Destination> {
        static AS_WRITTEN: Destination = Destination { imposed: None, fallback: PodNamespace::Unstated };
        if self.is_patch() {
            let of_builds: BTreeSet<_> = self.patched.iter().map(|(build, _)| &build.destination).collect();
            return of_builds.into_iter().collect();
        }
        if self.destinations.is_empty() { vec![&AS_WRITTEN] } else { self.destinations.iter().collect() }
    }
}

pub struct Layout {
    kustomizations: HashMap<PathBuf, Kustomization>,
    deployers: BTreeSet<Deployer>,
    /// Off when the user has given the namespace.
    sets_namespaces: bool,
    by_file: HashMap<PathBuf, Usage>,
    /// Folders that are deployed with no kustomization: how the files in each are used, and those further down.
    by_folder: HashMap<PathBuf, [Usage; 2]>,
    pub(super) targets: Targets,
    /// Kustomizations that could not be read, by folder. Those among the inputs answer for themselves.
    unreadable: BTreeMap<PathBuf, Option<SourceError>>,
    /// The first kustomization that lies under too many others.
    pub too_deep: Option<SourceError>,
}

impl Layout {
    /// From the kustomizations among the inputs or in a folder above the given paths, those that they include, and the
    /// deployers in the folders above.
    pub fn around(paths: &[PathBuf], inputs: &[Input], sets_namespaces: bool) -> Self {
        let named = folders_of(paths.iter().filter(|path| *path != Path::new("-")));
        let among = inputs.iter().filter_map(|input| input.path.as_ref()).filter(|path| is_kustomization(path));
        let among = folders_of(among);
        let mut layout = Self {
            kustomizations: HashMap::new(),
            deployers: BTreeSet::new(),
            sets_namespaces,
            by_file: HashMap::new(),
            by_folder: HashMap::new(),
            targets: Targets::new(sets_namespaces),
            unreadable: BTreeMap::new(),
            too_deep: None,
        };
        let above: BTreeSet<_> = named.iter().flat_map(|folder| folder.ancestors()).collect();
        layout.load(above.into_iter().map(Path::to_owned).chain(among.iter().cloned()).collect());
        for folder in &among {
            layout.unreadable.entry(folder.clone()).and_modify(|error| *error = None);
        }
        if !layout.add_deployers(Deployer::above(&named)) {
            layout.trace();
        }
        layout
    }

    /// Returns whether any was new, in which case files may now be used differently.
    pub fn add_deployers(&mut self, deployers: BTreeSet<Deployer>) -> bool {
        if !self.sets_namespaces || deployers.is_subset(&self.deployers) {
            return false;
        }
        self.load(deployers.iter().filter_map(|deployer| deployer.folder.clone()).collect());
        self.deployers.extend(deployers);
        self.trace();
        true
    }

    pub fn usage_of(&self, input: &Input) -> &Usage {
        let Some(file) = &input.real_path else { return &UNLISTED };
        if let Some(usage) = self.by_file.get(file) {
            return usage;
        }
        if self.by_folder.is_empty() {
            return &UNLISTED;
        }
        self.usage_in(file.parent().unwrap_or(file)).unwrap_or(&UNLISTED)
    }

    /// How the nearest deployer of a plain folder uses the files in this one.
    fn usage_in(&self, folder: &Path) -> Option<&Usage> {
        let mut above = folder.ancestors().enumerate();
        above.find_map(|(depth, above)| {
            Some(&self.by_folder.get(above)?[depth.min(1)]).filter(|usage| usage.is_listed())
        })
    }

    /// Kustomizations that are no input and could not be read.
    pub fn unreadable(&self) -> impl Iterator<Item = &SourceError> {
        self.unreadable.values().flatten()
    }

    fn load(&mut self, mut folders: Vec<PathBuf>) {
        while let Some(folder) = folders.pop() {
            if self.kustomizations.contains_key(&folder) || self.unreadable.contains_key(&folder) {
                continue;
            }
            match Kustomization::read(&folder) {
                Ok(Some(kustomization)) => {
                    folders.extend(kustomization.included().cloned());
                    self.kustomizations.insert(folder, kustomization);
                }
                Ok(None) => {}
                Err(error) => _ = self.unreadable.insert(folder, Some(error)),
            }
        }
    }

    fn trace(&mut self) {
        let mut by_file: HashMap<_, Usage> = HashMap::new();
        let mut roots = BTreeSet::new();
        self.by_folder.clear();
        for Deployer { folder, is_recursive, values_files, destination } in &self.deployers {
            let mut values_files = values_files.clone();
            match folder {
                Some(folder) if self.kustomizations.contains_key(folder) => _ = roots.insert((folder, destination)),
                Some(folder) if folder.join("Chart.yaml").is_file() => values_files.push(folder.join("values.yaml")),
                Some(folder) => {
                    let usages = self.by_folder.entry(folder.clone()).or_default();
                    for usage in usages.iter_mut().take(if *is_recursive { 2 } else { 1 }) {
                        usage.destinations.insert(destination.clone());
                    }
                }
                None => {}
            }
            for file in values_files {
                by_file.entry(file).or_default().releases.insert(destination.namespace_of(None));
            }
        }
        let mut reached: HashSet<_> = self.kustomizations.values().flat_map(Kustomization::included).collect();
        reached.extend(roots.iter().map(|(folder, _)| *folder));
        for outermost in self.kustomizations.keys().filter(|folder| !reached.contains(folder)) {
            let usage = self.usage_in(outermost).unwrap_or(&UNLISTED);
            roots.extend(usage.destinations().into_iter().map(|destination| (outermost, destination)));
        }
        let mut walk = Walk { layout: self, visited: HashMap::new(), by_file, too_deep: None };
        for (folder, Destination { imposed, fallback }) in roots {
            walk.visit(folder, imposed.as_deref(), fallback, 0);
        }
        let message = format!("lies past the limit of {MAX_LAYERS} Kustomize layers. Pipe in kustomize build instead");
        let too_deep = walk.too_deep.map(|folder| SourceError::new(&folder.to_string_lossy(), message));
        (self.by_file, self.too_deep) = (walk.by_file, too_deep);
    }
}

/// Each folder itself or the one that holds the file. Many files share one, so it is resolved only once.
fn folders_of<'p>(paths: impl Iterator<Item = &'p PathBuf>) -> Vec<PathBuf> {
    let folders: BTreeSet<_> =
        paths.filter_map(|path| if path.is_dir() { Some(&**path) } else { path.parent() }).collect();
    // The parent of a bare file name is empty.
    folders.into_iter().flat_map(|folder| Path::new(".").join(folder).canonicalize()).collect()
}

/// Carries namespaces down from the outermost kustomizations.
struct Walk<'k> {
    layout: &'k Layout,
    visited: HashMap<(&'k Path, Option<&'k str>, &'k PodNamespace), Option<&'k str>>,
    by_file: HashMap<PathBuf, Usage>,
    too_deep: Option<&'k Path>,
}

/// What a kustomization and its components hold between them.
struct Contents<'k> {
    fallback: &'k PodNamespace,
    components: HashSet<&'k Path>,
    namespaces: BTreeSet<Option<&'k str>>,
    kustomizations: Vec<&'k Kustomization>,
}

impl<'k> Walk<'k> {
    /// Returns the namespace that all its objects end in, if there is one.
    fn visit(
        &mut self,
        folder: &'k Path,
        outer: Option<&'k str>,
        fallback: &'k PodNamespace,
        layer: usize,
    ) -> Option<&'k str> {
        if let Some(known) = self.visited.get(&(folder, outer, fallback)) {
            return *known;
        }
        // This ends a cycle.
        self.visited.insert((folder, outer, fallback), outer);
        let mut contents =
            Contents { fallback, components: HashSet::new(), namespaces: BTreeSet::new(), kustomizations: Vec::new() };
        let imposed = self.gather(folder, outer, layer, &mut contents);
        let only = if contents.namespaces.len() == 1 { contents.namespaces.first().copied().flatten() } else { None };
        let shared = imposed.or(only);
        let destination = Destination { imposed: shared.map(str::to_owned), fallback: fallback.clone() };
        let build = Build { folder: Some(folder.to_owned()), destination };
        for kustomization in contents.kustomizations {
            self.usage(&kustomization.file).patched.insert((build.clone(), None));
            for (file, target) in &kustomization.patches {
                self.usage(file).patched.insert((build.clone(), target.clone()));
            }
            for (file, name) in &kustomization.packed_files {
                self.usage(file).packed.insert((build.clone(), name.clone()));
            }
        }
        self.visited.insert((folder, outer, fallback), shared);
        shared
    }

    /// Returns the namespace that Kustomize sets last: an overlay's, else the kustomization's, else its components'.
    fn gather(
        &mut self,
        folder: &'k Path,
        outer: Option<&'k str>,
        layer: usize,
        contents: &mut Contents<'k>,
    ) -> Option<&'k str> {
        let Some(kustomization) = self.layout.kustomizations.get(folder) else { return outer };
        if layer == MAX_LAYERS {
            self.too_deep.get_or_insert(folder);
            return outer;
        }
        let own = if self.layout.sets_namespaces { kustomization.namespace.as_deref() } else { None };
        let mut imposed = outer.or(own);
        for component in kustomization.components.iter().rev() {
            if contents.components.insert(component) {
                imposed = self.gather(component, imposed, layer + 1, contents);
            }
        }
        for base in &kustomization.bases {
            contents.namespaces.insert(self.visit(base, imposed, contents.fallback, layer + 1));
        }
        let destination = Destination { imposed: imposed.map(str::to_owned), fallback: contents.fallback.clone() };
        for file in &kustomization.resources {
            contents.namespaces.insert(imposed);
            self.usage(file).destinations.insert(destination.clone());
        }
        if kustomization.has_generators {
            contents.namespaces.insert(imposed);
        }
        for (file, namespace) in &kustomization.values_files {
            self.usage(file).releases.insert(destination.namespace_of(namespace.as_deref()));
        }
        contents.kustomizations.push(kustomization);
        imposed
    }

    fn usage(&mut self, file: &Path) -> &mut Usage {
        self.by_file.entry(file.to_owned()).or_default()
    }
}
