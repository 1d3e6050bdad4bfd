//! From the paths on a command line to the files behind them, each once.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::MAX_MANIFEST_MIB;
use super::kustomize::is_kustomization;
use crate::yaml::{Source, SourceError};

/// What messages call it.
pub const STANDARD_INPUT: &str = "<stdin>";

/// A file, or standard input.
#[derive(Clone, Debug)]
pub struct Input {
    /// As the user would write it. `None` for standard input.
    pub path: Option<PathBuf>,
    /// The absolute path with every link resolved, if there is one.
    pub real_path: Option<PathBuf>,
    /// Found in a folder, where not every file is meant to be a manifest.
    pub is_incidental: bool,
    /// Reached through a link that leads out of all the paths named.
    pub is_outside: bool,
}

impl Input {
    /// A path from the command line, where `-` is standard input.
    pub fn named(path: &Path) -> Self {
        let path = (path != Path::new("-")).then(|| without_leading_dot(path));
        let real_path = path.as_ref().and_then(|path| path.canonicalize().ok());
        Self { path, real_path, is_incidental: false, is_outside: false }
    }

    pub fn name(&self) -> String {
        self.path.as_ref().map_or(STANDARD_INPUT.into(), |path| path.to_string_lossy().into_owned())
    }

    /// The whole text, for a command that may have to go over it again.
    pub fn read(&self) -> Result<Source, SourceError> {
        match &self.path {
            Some(path) => Source::open(path, MAX_MANIFEST_MIB),
            None => Source::read(STANDARD_INPUT, io::stdin().lock(), 0, MAX_MANIFEST_MIB),
        }
    }

    /// A pipe cannot, even if it has a name.
    pub fn can_be_read_again(&self) -> bool {
        self.is_incidental || self.real_path.as_deref().is_some_and(Path::is_file)
    }

    /// The text as it arrives, in UTF-8.
    pub fn stream(&self) -> Result<impl Read + Send + use<>, SourceError> {
        let bytes: Box<dyn Read + Send> = match &self.path {
            Some(path) => Box::new(std::fs::File::open(path).map_err(|error| SourceError::new(&self.name(), error))?),
            None => Box::new(io::stdin()),
        };
        Ok(DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(bytes))
    }

    /// Whether the file lies in the `templates` folder of a Helm chart.
    pub fn is_in_chart(&self) -> bool {
        let folders = self.path.iter().flat_map(|path| path.ancestors());
        folders
            .filter(|folder| folder.file_name() == Some(OsStr::new("templates")))
            .any(|folder| folder.with_file_name("Chart.yaml").is_file())
    }
}

/// GitHub and SARIF viewers want paths without a leading `./`.
fn without_leading_dot(path: &Path) -> PathBuf {
    path.strip_prefix(".").unwrap_or(path).to_owned()
}

/// Each file once, in a fixed order, and the paths that could not be listed. Ignore files are not
/// consulted: rendered manifests are usually git-ignored.
pub fn collect(paths: &[PathBuf]) -> (Vec<Input>, Vec<SourceError>) {
    let mut walk = Walk::default();
    let mut inputs = Vec::new();
    for path in paths {
        if path != Path::new("-") && path.is_dir() {
            inputs.extend(walk.folder(path));
        } else {
            inputs.push(Input::named(path));
        }
    }
    if paths.len() > 1 || walk.has_followed_link {
        // A pipe has no real path, and is told apart by its name.
        let identity = |input: &Input| input.real_path.clone().or_else(|| input.path.clone());
        let named: HashSet<_> = inputs.iter().filter(|input| !input.is_incidental).map(identity).collect();
        let mut seen = HashSet::new();
        inputs.retain(|input| seen.insert(identity(input)));
        for input in &mut inputs {
            let is_named = named.contains(&identity(input));
            let mut folders = input.real_path.iter().flat_map(|path| path.ancestors());
            input.is_outside = !is_named && !folders.any(|folder| walk.roots.contains(folder));
        }
    }
    (inputs, walk.errors)
}

/// The YAML and JSON files under a folder, each once, in the order of their paths. Hidden ones are left out.
/// Any broken link is an error, since it may have led to a folder of them.
pub fn yaml_files(folder: &Path) -> Result<Vec<PathBuf>, SourceError> {
    let mut walk = Walk { skips_hidden: true, needs_every_link: true, ..Walk::default() };
    let mut files: Vec<_> = walk.folder(folder).into_iter().filter_map(|input| input.path).collect();
    files.retain(|file| file.extension().is_some());
    files.sort_unstable();
    walk.errors.into_iter().next().map_or(Ok(files), Err)
}

/// A path as it was reached, and as it really is.
type Reached = (PathBuf, PathBuf);

/// Lists each real folder once, however many links lead to it.
#[derive(Default)]
struct Walk {
    skips_hidden: bool,
    needs_every_link: bool,
    /// The real paths of the folders named.
    roots: HashSet<PathBuf>,
    listed: HashSet<PathBuf>,
    has_followed_link: bool,
    errors: Vec<SourceError>,
}

impl Walk {
    /// Links are followed last, so that a file which is also reached without one goes by its own name.
    fn folder(&mut self, root: &Path) -> Vec<Input> {
        let Some(real_root) = self.checked(root, root.canonicalize()) else { return Vec::new() };
        self.roots.insert(real_root.clone());
        let (mut files, mut links) = (Vec::new(), Vec::new());
        self.descend((root.to_owned(), real_root), &mut files, &mut links);
        while !links.is_empty() {
            self.has_followed_link = true;
            links.sort_unstable();
            for link in std::mem::take(&mut links) {
                match link.canonicalize() {
                    Ok(real) if real.is_dir() => self.descend((link, real), &mut files, &mut links),
                    Ok(real) if real.is_file() && has_manifest_name(&link) => files.push((link, real)),
                    Err(error) if self.needs_every_link || has_manifest_name(&link) => {
                        _ = self.checked::<()>(&link, Err(error))
                    }
                    _ => {}
                }
            }
        }
        if self.has_followed_link {
            let mut seen = HashSet::new();
            files.retain(|(_, real)| seen.insert(real.clone()));
        }
        files.sort_unstable_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
        let input = |(path, real): Reached| Input {
            path: Some(without_leading_dot(&path)),
            real_path: Some(real),
            is_incidental: true,
            is_outside: false,
        };
        files.into_iter().map(input).collect()
    }

    fn descend(&mut self, top: Reached, files: &mut Vec<Reached>, links: &mut Vec<PathBuf>) {
        let mut folders = vec![top];
        while let Some((folder, real)) = folders.pop() {
            if !self.listed.insert(real.clone()) {
                continue;
            }
            for entry in self.checked(&folder, folder.read_dir()).into_iter().flatten() {
                let typed = entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?)));
                let Some((name, file_type)) = self.checked(&folder, typed) else { continue };
                // A mounted ConfigMap repeats its files under `..data`.
                if name == ".git" || name.as_encoded_bytes().starts_with(if self.skips_hidden { b"." } else { b".." }) {
                    continue;
                }
                if file_type.is_symlink() {
                    links.push(folder.join(name));
                } else if file_type.is_dir() {
                    folders.push((folder.join(&name), real.join(name)));
                } else if file_type.is_file() && has_manifest_name(Path::new(&name)) {
                    files.push((folder.join(&name), real.join(name)));
                }
            }
        }
    }

    fn checked<T>(&mut self, path: &Path, result: io::Result<T>) -> Option<T> {
        result.map_err(|error| self.errors.push(SourceError::new(&path.to_string_lossy(), error))).ok()
    }
}

pub(super) fn has_manifest_name(file: &Path) -> bool {
    let is_known =
        |extension: &OsStr| ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known));
    file.extension().is_some_and(is_known) || is_kustomization(file)
}
