//! Findings tied to the objects that they are about: what `check` and `audit` hand to the output formats.

use std::fmt;

use serde::Serialize;

use crate::engine::{Finding, Rule};
use crate::policy::Severity;
use crate::text::{printable, shortened};
use crate::yaml::{Position, SourceError, Span};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ObjectName {
    pub kind: String,
    /// Empty for what has none.
    pub namespace: String,
    pub name: String,
}

impl ObjectName {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        // No valid name is longer, and each finding repeats it.
        let [kind, namespace, name] = [kind, namespace, name].map(|text| shortened(text, 253).into_owned());
        Self { kind, namespace, name }
    }
}

/// Prints as `Deployment ml/trainer`.
impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        f.write_str(&printable(format!("{} {}{slash}{}", self.kind, self.namespace, self.name).trim_end()))
    }
}

/// Where in a file a finding is.
#[derive(Clone, Debug, Serialize)]
pub struct Location {
    pub file: String,
    #[serde(flatten)]
    pub start: Position,
    /// Just past the last character.
    #[serde(skip)]
    pub end: Position,
    /// The printable text around the start, and the part of it to underline.
    #[serde(skip)]
    pub excerpt: (String, Span),
}

#[derive(Clone, Debug, Serialize)]
pub struct Record {
    pub rule: Rule,
    pub severity: Severity,
    /// The path, the problem and the fix.
    pub message: String,
    pub suggestion: Option<String>,
    #[serde(flatten)]
    pub object: ObjectName,
    pub path: String,
    #[serde(flatten)]
    pub location: Option<Location>,
    #[serde(skip)]
    fix_length: usize,
}

impl Record {
    /// A denial that its mode holds back becomes a warning, as in the webhook.
    pub fn new(mut finding: Finding, object: ObjectName, location: Option<Location>) -> Self {
        if finding.severity == Severity::Deny && !finding.denies() {
            finding.problem += &format!(" Only the mode {} keeps this from being denied.", finding.mode.as_str());
            finding.severity = Severity::Warn;
        }
        let (message, path, fix_length) = (finding.message(), finding.path.to_string(), finding.fix.len());
        Self {
            rule: finding.rule,
            severity: finding.severity,
            message,
            suggestion: finding.suggestion.map(|suggestion| suggestion.key),
            object,
            path,
            location,
            fix_length,
        }
    }

    pub fn add_to_problem(&mut self, sentence: &str) {
        self.message.insert_str(self.problem_and_fix().0.len(), &format!(" {sentence}"));
    }

    /// The message in two: what is wrong, and how to fix it.
    pub fn problem_and_fix(&self) -> (&str, &str) {
        let (problem, fix) = self.message.split_at(self.message.len() - self.fix_length);
        (problem.trim_end(), fix)
    }
}

/// The outcome of judging a set of objects.
#[derive(Debug, Default)]
pub struct Report {
    pub findings: Vec<Record>,
    pub objects: usize,
    /// The files in which objects were judged.
    pub files: Vec<String>,
    /// The files that hold no manifest.
    pub skipped: Vec<String>,
    /// What could not be read. A report with any is never clean.
    pub errors: Vec<SourceError>,
    /// What was assumed, changed or left unjudged.
    pub notes: Vec<String>,
}

impl Report {
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}
