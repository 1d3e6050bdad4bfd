//! What kustomizations do with a file: whether it is a patch, and which namespaces it goes to.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Input;
use crate::model::names::is_dns_label;
use crate::yaml::{Node, Source, SourceError, documents};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// Overlays of overlays that are followed.
const MAX_LAYERS: usize = 200;

pub fn is_kustomization(file: &Path) -> bool {
    file.file_name().is_some_and(|name| FILE_NAMES.iter().any(|known| name == *known))
}

/// How a file is used.
pub struct Role {
    pub is_patch: bool,
    /// `None` stands for the namespace that each object states.
    namespaces: BTreeSet<Option<String>>,
}

static UNLISTED: Role = Role { is_patch: false, namespaces: BTreeSet::new() };

impl Role {
    /// One for each place that the file is deployed to, and never none.
    pub fn namespaces(&self) -> impl Iterator<Item = Option<&str>> {
        self.namespaces.iter().map(Option::as_deref).chain(self.namespaces.is_empty().then_some(None))
    }
}

pub struct Roles {
    /// Spares most files the resolving of their path.
    names: HashSet<OsString>,
    by_file: HashMap<PathBuf, Role>,
    /// Kustomizations that are no input and could not be read. An input answers for itself.
    pub unreadable: Vec<SourceError>,
    /// The first kustomization that lies under too many others.
    pub too_deep: Option<SourceError>,
}

impl Roles {
    /// From the kustomizations among the inputs or in a folder above the given paths, and those that they include.
    pub fn around(paths: &[PathBuf], inputs: &[Input], reads_namespaces: bool) -> Self {
        let named = folders_of(paths.iter().filter(|path| *path != Path::new("-")));
        let above: BTreeSet<_> = named.iter().flat_map(|folder| folder.ancestors()).collect();
        let among = inputs.iter().filter_map(|input| input.path.as_ref()).filter(|path| is_kustomization(path));
        let among = folders_of(among);
        let mut unread: Vec<_> = above.into_iter().map(Path::to_owned).chain(among.iter().cloned()).collect();

        let (mut by_folder, mut unreadable) = (HashMap::new(), BTreeMap::new());
        while let Some(folder) = unread.pop() {
            if by_folder.contains_key(&folder) || unreadable.contains_key(&folder) {
                continue;
            }
            match Kustomization::read(&folder, reads_namespaces) {
                Ok(Some(kustomization)) => {
                    unread.extend(kustomization.included().cloned());
                    by_folder.insert(folder, kustomization);
                }
                Ok(None) => {}
                Err(error) => _ = unreadable.insert(folder, error),
            }
        }
        among.iter().for_each(|folder| _ = unreadable.remove(folder));
        let included: HashSet<_> = by_folder.values().flat_map(Kustomization::included).collect();
        let mut walk = Walk { by_folder: &by_folder, visited: HashMap::new(), by_file: HashMap::new(), too_deep: None };
        for outermost in by_folder.keys().filter(|folder| !included.contains(folder)).collect::<BTreeSet<_>>() {
            walk.visit(outermost, None, 0);
        }
        let as_listed = by_folder.values().flat_map(|kustomization| kustomization.file_names.iter().cloned());
        let names = as_listed.chain(walk.by_file.keys().filter_map(|file| file.file_name()).map(OsString::from));
        let too_deep = walk.too_deep.map(|folder| {
            let message =
                format!("lies past the limit of {MAX_LAYERS} Kustomize layers. Pipe in kustomize build instead");
            SourceError::new(&folder.to_string_lossy(), message)
        });
        Self { names: names.collect(), by_file: walk.by_file, unreadable: unreadable.into_values().collect(), too_deep }
    }

    pub fn of(&self, input: &Input) -> &Role {
        let listed = input.path.as_ref().filter(|file| file.file_name().is_some_and(|name| self.names.contains(name)));
        listed.and_then(|file| self.by_file.get(&file.canonicalize().ok()?)).unwrap_or(&UNLISTED)
    }
}

/// Each folder itself or the one that holds the file. Many files share one, so it is resolved only once.
fn folders_of<'p>(paths: impl Iterator<Item = &'p PathBuf>) -> Vec<PathBuf> {
    let folders: BTreeSet<_> =
        paths.filter_map(|path| if path.is_dir() { Some(&**path) } else { path.parent() }).collect();
    // The parent of a bare file name is empty.
    folders.into_iter().flat_map(|folder| Path::new(".").join(folder).canonicalize()).collect()
}

/// Its paths are resolved. A remote base counts as a resource, since its namespace is not known.
struct Kustomization {
    namespace: Option<String>,
    resources: Vec<PathBuf>,
    bases: Vec<PathBuf>,
    components: Vec<PathBuf>,
    patches: Vec<PathBuf>,
    file_names: Vec<OsString>,
}

impl Kustomization {
    fn read(folder: &Path, reads_namespace: bool) -> Result<Option<Self>, SourceError> {
        let Some(file) = FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file()) else {
            return Ok(None);
        };
        let source = Source::open(&file, 16)?;
        // The parser can give a whole value and only then stumble.
        let roots: Vec<_> = documents(&source.text).collect::<Result<_, _>>().map_err(|error| source.locate(error))?;
        Ok(roots.first().map(|root| Self::of(root, folder, reads_namespace)))
    }

    fn of(root: &Node<'_>, folder: &Path, reads_namespace: bool) -> Self {
        let mut file_names = Vec::new();
        let mut listed_under = |keys: &[&str]| -> Vec<_> {
            let entries = keys.iter().filter_map(|key| root.get(key)?.list()).flatten();
            let paths = entries.filter_map(|entry| entry.text().or_else(|| entry.text_at(&["path"])));
            let paths = paths.map(|path| folder.join(path));
            let paths = paths.inspect(|path| file_names.extend(path.file_name().map(OsString::from)));
            paths.map(|path| path.canonicalize().unwrap_or(path)).collect()
        };
        let (bases, resources) = listed_under(&["resources", "bases"]).into_iter().partition(|path| path.is_dir());
        Self {
            // A placeholder such as `${NAMESPACE}` tells nothing.
            namespace: root
                .text_at(&["namespace"])
                .filter(|name| reads_namespace && is_dns_label(name))
                .map(str::to_owned),
            resources,
            bases,
            components: listed_under(&["components"]),
            patches: listed_under(&["patches", "patchesStrategicMerge"]),
            file_names,
        }
    }

    fn included(&self) -> impl Iterator<Item = &PathBuf> {
        self.bases.iter().chain(&self.components)
    }
}

/// Carries namespaces down from the outermost kustomizations.
struct Walk<'k> {
    by_folder: &'k HashMap<PathBuf, Kustomization>,
    visited: HashMap<(&'k Path, Option<&'k str>), Option<&'k str>>,
    by_file: HashMap<PathBuf, Role>,
    too_deep: Option<&'k Path>,
}

/// What a kustomization and its components hold between them.
#[derive(Default)]
struct Contents<'k> {
    components: HashSet<&'k Path>,
    namespaces: BTreeSet<Option<&'k str>>,
    patches: Vec<&'k PathBuf>,
}

impl<'k> Walk<'k> {
    /// Returns the namespace that all its objects end in, if there is one.
    fn visit(&mut self, folder: &'k Path, outer: Option<&'k str>, layer: usize) -> Option<&'k str> {
        if let Some(known) = self.visited.get(&(folder, outer)) {
            return *known;
        }
        // This ends a cycle.
        self.visited.insert((folder, outer), outer);
        let mut contents = Contents::default();
        let imposed = self.gather(folder, outer, layer, &mut contents);
        let only = contents.namespaces.first().filter(|_| contents.namespaces.len() == 1);
        let shared = imposed.or(only.copied().flatten());
        contents.patches.iter().for_each(|file| self.note(file, true, shared));
        self.visited.insert((folder, outer), shared);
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
        let Some(kustomization) = self.by_folder.get(folder) else { return outer };
        if layer == MAX_LAYERS {
            self.too_deep.get_or_insert(folder);
            return outer;
        }
        let mut imposed = outer.or(kustomization.namespace.as_deref());
        for component in kustomization.components.iter().rev() {
            if contents.components.insert(component) {
                imposed = self.gather(component, imposed, layer + 1, contents);
            }
        }
        for base in &kustomization.bases {
            contents.namespaces.insert(self.visit(base, imposed, layer + 1));
        }
        for file in &kustomization.resources {
            contents.namespaces.insert(imposed);
            self.note(file, false, imposed);
        }
        contents.patches.extend(&kustomization.patches);
        imposed
    }

    fn note(&mut self, file: &Path, is_patch: bool, namespace: Option<&str>) {
        let role = self.by_file.entry(file.to_owned()).or_insert(Role { is_patch, namespaces: BTreeSet::new() });
        // What one kustomization deploys is a whole object, whatever another does with it.
        role.is_patch &= is_patch;
        role.namespaces.insert(namespace.map(str::to_owned));
    }
}
