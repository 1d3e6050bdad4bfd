//! What one kustomization lists. `layout` follows these from the outermost overlays down.

use std::path::{Path, PathBuf};

use super::targets::Selector;
use crate::model::names::is_dns_label;
use crate::yaml::{Element, Source, SourceError, documents};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const MAX_MIB: u64 = 16;
/// Overlays of overlays that are followed.
pub(super) const MAX_LAYERS: usize = 200;

pub fn is_kustomization(file: &Path) -> bool {
    file.file_name().is_some_and(|name| FILE_NAMES.iter().any(|known| name == *known))
}

/// Its paths are resolved. A remote base counts as a resource, since its namespace is not known.
pub(super) struct Kustomization {
    pub file: PathBuf,
    pub namespace: Option<String>,
    pub resources: Vec<PathBuf>,
    pub bases: Vec<PathBuf>,
    pub components: Vec<PathBuf>,
    /// Files, each with its `target` if it has one.
    pub patches: Vec<(PathBuf, Option<Selector>)>,
    /// The files of Helm values under `helmCharts`, each with its chart's namespace.
    pub values_files: Vec<(PathBuf, Option<String>)>,
    /// The files that it makes ConfigMaps and Secrets of, each with that object's name.
    pub packed_files: Vec<(PathBuf, String)>,
    /// Whether it makes objects that are in no file, from a chart or with a plugin.
    pub has_generators: bool,
}

impl Kustomization {
    pub fn read(folder: &Path) -> Result<Option<Self>, SourceError> {
        let Some(file) = FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file()) else {
            return Ok(None);
        };
        let source = Source::open(&file, MAX_MIB)?;
        // The parser can give a whole value and only then stumble.
        let roots: Vec<_> = documents(&source.text).collect::<Result<_, _>>().map_err(|error| source.locate(error))?;
        Ok(roots.first().map(|root| Self::of(root, folder, file.canonicalize().unwrap_or(file))))
    }

    fn of(root: &Element<'_>, folder: &Path, file: PathBuf) -> Self {
        let resolve = |path: &str| folder.join(path).canonicalize().unwrap_or_else(|_| folder.join(path));
        let entries = |keys: &'static [&str]| keys.iter().flat_map(|key| root.items_of(key));
        let paths = |keys| entries(keys).filter_map(Element::text).map(resolve);
        // A placeholder such as `${NAMESPACE}` tells nothing.
        let namespace =
            |map: &Element<'_>| map.text_at(&["namespace"]).filter(|name| is_dns_label(name)).map(str::to_owned);
        let patches = entries(&["patches", "patchesStrategicMerge", "patchesJson6902"]).filter_map(|entry| {
            let path = entry.text().or_else(|| entry.text_at(&["path"]))?;
            Some((resolve(path), entry.get("target").map(Selector::of_target)))
        });
        let values_of = |chart: &Element<'_>| -> Vec<_> {
            let files = chart.get("valuesFile").into_iter().chain(chart.items_of("additionalValuesFiles"));
            files.filter_map(Element::text).map(|path| (resolve(path), namespace(chart))).collect()
        };
        let mut values_files: Vec<_> = entries(&["helmCharts"]).flat_map(values_of).collect();
        // A HelmChartInflationGenerator is the same entry in a file of its own.
        for generator in
            paths(&["generators"]).filter(|path| path.is_file()).flat_map(|path| Source::open(&path, MAX_MIB))
        {
            values_files.extend(documents(&generator.text).flatten().flat_map(|root| values_of(&root)));
        }
        let packed_files = entries(&["configMapGenerator", "secretGenerator"]).flat_map(|generator| {
            let name = generator.text_at(&["name"]).unwrap_or_default();
            let files = generator.items_of("files").iter().filter_map(Element::text);
            files.map(|file| (resolve(file.split_once('=').map_or(file, |(_, path)| path)), name.to_owned()))
        });
        let (bases, resources) = paths(&["resources", "bases"]).partition(|path| path.is_dir());
        Self {
            file,
            namespace: namespace(root),
            resources,
            bases,
            components: paths(&["components"]).collect(),
            patches: patches.collect(),
            values_files,
            packed_files: packed_files.collect(),
            has_generators: entries(&["helmCharts", "generators"]).next().is_some(),
        }
    }

    pub fn included(&self) -> impl Iterator<Item = &PathBuf> {
        self.bases.iter().chain(&self.components)
    }
}
