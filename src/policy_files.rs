//! Finds a policy's text in a file or a folder, and loads it for the engine's rules.

use std::path::Path;

use crate::engine::Rule;
pub use crate::manifest::yaml_files;
use crate::policy::{DEFAULT_POLICY, LoadError, Policy};
use crate::text::listed;
use crate::yaml::{self, Source, SourceError};

/// For all of a policy's files together.
const MAX_POLICY_MIB: u64 = 16;

/// Loads what [`read`] gives.
pub fn load(files: &[Source]) -> Result<Policy, LoadError> {
    Policy::load(files, &Rule::ids())
}

/// The text of a file, of the default policy, or of a folder: its `Policy`, then its parts in the order of their paths.
pub fn read(path: Option<&Path>) -> Result<Vec<Source>, SourceError> {
    match path {
        None => Ok(vec![Source::new("the default policy", DEFAULT_POLICY.to_owned())]),
        Some(folder) if folder.is_dir() => read_folder(folder),
        Some(file) => Ok(vec![Source::open(file, MAX_POLICY_MIB)?]),
    }
}

fn read_folder(folder: &Path) -> Result<Vec<Source>, SourceError> {
    let name = folder.to_string_lossy();
    // A mounted ConfigMap changes by swapping this link. Reading behind it gives the files of one version.
    let mounted = folder.join("..data").canonicalize();
    let root = mounted.as_deref().unwrap_or(folder);
    let (mut policies, mut parts, mut size) = (Vec::new(), Vec::new(), 0);
    for path in yaml_files(root)? {
        let mut source = Source::open(&path, MAX_POLICY_MIB)?;
        source.name = folder.join(path.strip_prefix(root).unwrap_or(&path)).to_string_lossy().into_owned();
        size += source.text.len() as u64;
        if size > MAX_POLICY_MIB << 20 {
            return Err(SourceError::new(&name, format!("larger than the limit of {MAX_POLICY_MIB} MiB")));
        }
        match kind_of(&source)?.as_str() {
            "Policy" => policies.push(source),
            "PolicyTest" => {}
            // Loading says what is wrong with any other file. To skip a misspelt part would open its pools.
            _ => parts.push(source),
        }
    }
    match policies.len() {
        1 => Ok(policies.into_iter().chain(parts).collect()),
        0 => Err(SourceError::new(&name, "this folder has no file with \"kind: Policy\", and needs exactly one")),
        _ => {
            let names = listed(policies.iter().map(|policy| &policy.name));
            Err(SourceError::new(
                &name,
                format!("{names} each have \"kind: Policy\": keep one, and make the others \"kind: PolicyPart\""),
            ))
        }
    }
}

/// The `kind` of a file's first document, or nothing.
pub fn kind_of(source: &Source) -> Result<String, SourceError> {
    let first = yaml::documents(&source.text).next().transpose().map_err(|error| source.locate(error))?;
    Ok(first.as_ref().and_then(|root| root.text_at(&["kind"])).unwrap_or_default().to_owned())
}
