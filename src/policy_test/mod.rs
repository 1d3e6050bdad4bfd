//! `policy test`: runs the cases of `kind: PolicyTest` files against a policy.
//!
//! `file` is the format, and `suite` runs one document. Each object is judged as `check` judges it, so every mode counts
//! as `enforce`. A case that cannot fail, or whose answer rests on something unknown, is an error and never a pass.

mod file;
mod suite;

use std::path::{Path, PathBuf};

use rayon::prelude::*;

pub use self::file::schema;
use self::suite::Suite;
use crate::findings::Location;
use crate::manifest::{self, Input};
use crate::policy::Policy;
use crate::text::listed;
use crate::yaml::{self, Element, SourceError};

#[derive(Default)]
pub struct TestRun {
    pub cases: Vec<CaseResult>,
    /// Files and cases that could not be run.
    pub errors: Vec<SourceError>,
}

pub struct CaseResult {
    pub file: String,
    pub name: String,
    /// Empty if it passed.
    pub mismatches: Vec<Mismatch>,
    /// For a case that failed, what the policy said of its object.
    pub evidence: Vec<String>,
}

/// One list of `expect` that did not hold.
pub struct Mismatch {
    pub location: Location,
    pub list: &'static str,
    pub expected: Vec<String>,
    pub got: Vec<String>,
}

impl TestRun {
    pub fn failures(&self) -> impl Iterator<Item = &CaseResult> {
        self.cases.iter().filter(|case| !case.mismatches.is_empty())
    }
}

/// Runs the test files among the paths. In a folder, other files are passed over.
pub fn run(policy: &Policy, paths: &[PathBuf]) -> TestRun {
    let (inputs, errors) = manifest::collect(paths);
    let mut run = TestRun { cases: Vec::new(), errors };
    for mut later in inputs.par_iter().map(|input| run_file(policy, input)).collect::<Vec<_>>() {
        run.cases.append(&mut later.cases);
        run.errors.append(&mut later.errors);
    }
    if run.cases.is_empty() && run.errors.is_empty() {
        let names = listed(paths.iter().map(|path| path.to_string_lossy()));
        run.errors.push(SourceError::new(&names, "no case was found: name a file with \"kind: PolicyTest\""));
    }
    run
}

fn run_file(policy: &Policy, input: &Input) -> TestRun {
    let mut run = TestRun::default();
    let source = match input.read() {
        Ok(source) => source,
        Err(error) => return TestRun { errors: vec![error], ..run },
    };
    let folder = input.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
    for document in yaml::documents(&source.text) {
        let outcome = match document {
            Ok(root) if input.is_incidental && !is_meant_as_test(&root) => Ok(()),
            Ok(root) => Suite::run(policy, &source, folder, &root, &mut run),
            // A template beside the tests is no YAML, and no test either.
            Err(_) if input.is_incidental && !source.text.contains("PolicyTest") => break,
            Err(error) => Err(error),
        };
        run.errors.extend(outcome.err().map(|error| source.locate(error)));
    }
    run
}

/// A misspelt `kind` or `apiVersion` must not make a file's cases vanish.
fn is_meant_as_test(root: &Element<'_>) -> bool {
    let kind = root.text_at(&["kind"]).unwrap_or_default();
    let is_ours = root.text_at(&["apiVersion"]).is_some_and(|version| version.starts_with("taintgate"));
    kind == "PolicyTest" || (is_ours && (root.get("cases").is_some() || !["Policy", "PolicyPart"].contains(&kind)))
}
