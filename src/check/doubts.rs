//! What a run assumed or could not judge. Each kind is said once, as a note, however often it was met.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::findings::ObjectName;
use crate::manifest::Unjudged;
use crate::text::{counted, listed, quoted};

#[derive(Clone, Default)]
pub(super) struct Doubts {
    /// Namespaces whose labels were needed and not known.
    pub unlabelled_namespaces: BTreeSet<String>,
    /// The claims that pods name and that are not among the inputs.
    pub missing_claims: BTreeSet<ObjectName>,
    /// The RuntimeClasses likewise.
    pub missing_classes: BTreeSet<String>,
    /// Objects that a pod was judged by, and that the inputs disagree on.
    pub disputed: BTreeSet<ObjectName>,
    /// Whether a verdict rests on taking an object to be in `default`.
    pub has_assumed_namespace: bool,
    /// The files and lines, for each reason.
    pub unjudged: BTreeMap<Unjudged, BTreeSet<(String, usize)>>,
    /// The folders of the builds that would settle a patch, where they are known.
    pub unsettled_builds: BTreeSet<PathBuf>,
}

impl Doubts {
    pub fn append(&mut self, other: Self) {
        self.unlabelled_namespaces.extend(other.unlabelled_namespaces);
        self.missing_claims.extend(other.missing_claims);
        self.missing_classes.extend(other.missing_classes);
        self.disputed.extend(other.disputed);
        self.has_assumed_namespace |= other.has_assumed_namespace;
        for (reason, places) in other.unjudged {
            self.unjudged.entry(reason).or_default().extend(places);
        }
        self.unsettled_builds.extend(other.unsettled_builds);
    }

    pub fn unreadable_strings(&self) -> usize {
        self.unjudged.get(&Unjudged::UnreadableString).map_or(0, BTreeSet::len)
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.unlabelled_namespaces.is_empty() {
            let names = listed(self.unlabelled_namespaces.iter().map(|name| quoted(name)));
            notes.push(format!("could not judge the policy's namespaceSelector for {names}: the labels are not known. Give the Namespace objects with --from"));
        }
        if !self.missing_claims.is_empty() {
            let claims = listed(&self.missing_claims);
            notes.push(format!("could not judge the policy's deviceClasses without {claims}. Add the claims and claim templates to the input"));
        }
        if !self.missing_classes.is_empty() {
            let names = listed(self.missing_classes.iter().map(|name| quoted(name)));
            notes.push(format!("could not judge what the RuntimeClass {names} adds to its pods. Add it to the input"));
        }
        if !self.disputed.is_empty() {
            notes.push(format!("the inputs disagree on {}, and the last one was used. If they are for different clusters, take each cluster's files by themselves", listed(&self.disputed)));
        }
        if self.has_assumed_namespace {
            notes.push("objects that state no namespace were judged as in \"default\". Give another with --namespace, or add what deploys them to the input: their Kustomize overlay, Flux Kustomization or Argo CD Application".to_owned());
        }
        for (reason, places) in &self.unjudged {
            let at = listed(places.iter().map(|(file, line)| format!("{file}:{line}")));
            notes.push(match reason {
                Unjudged::Placeholder => {
                    format!(
                        "did not judge {}, at {at}. Check the rendered output too",
                        counted(places.len(), "placeholder")
                    )
                }
                Unjudged::UnreadableString => {
                    format!("did not judge the tolerations in the string at {at}: it could not be read as YAML")
                }
                Unjudged::PatchResult => {
                    format!("could not tell the result of the patch at {at}. {}", self.how_to_settle())
                }
            });
        }
        notes
    }

    fn how_to_settle(&self) -> String {
        let mut builds = self.unsettled_builds.iter().map(|folder| as_argument(folder));
        let first = builds.next().unwrap_or_else(|| "OVERLAY".to_owned());
        let others = if builds.len() == 0 { String::new() } else { format!(", and likewise for {}", listed(builds)) };
        format!(
            "For the exact verdict, run this with the same options{others}: kustomize build {first} | taintgate check -"
        )
    }
}

/// From the current folder if it lies under that, and in quotes if a shell would need them.
fn as_argument(folder: &Path) -> String {
    let current = Path::new(".").canonicalize().unwrap_or_default();
    let path = folder.strip_prefix(current).unwrap_or(folder).to_string_lossy();
    if path.is_empty() {
        ".".to_owned()
    } else if !path.starts_with('-') && path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        path.into_owned()
    } else {
        format!("'{}'", Path::new(".").join(&*path).to_string_lossy().replace('\'', r"'\''"))
    }
}
