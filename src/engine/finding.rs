use std::fmt;

use super::rules::Rule;
use crate::field_path::FieldPath;
use crate::model::Toleration;
use crate::policy::spelling::Suggestion;
use crate::policy::{PoolId, Severity};

/// What a finding is about, by content. An update is judged by the facts that it adds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Fact {
    Toleration(Toleration),
    /// A pool, and how the pod is tied to it.
    Pool(PoolId, &'static str),
    Text(String),
}

/// One thing that a rule objects to.
#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    /// From the pod or the node, not from the object that holds it.
    pub path: FieldPath,
    /// What is wrong and what will come of it. It reads on from the path.
    pub problem: String,
    pub fix: String,
    /// The text that should stand at the path.
    pub suggestion: Option<Suggestion>,
    /// The toleration at fault. Of several findings about one, only the gravest is reported.
    pub(super) cause: Option<usize>,
    pub(super) facts: Vec<Fact>,
}

impl Finding {
    /// A finding whose rule and severity the judge fills in.
    pub(super) fn new(path: FieldPath, problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            rule: "",
            severity: Severity::Deny,
            path,
            problem: problem.into(),
            fix: fix.into(),
            suggestion: None,
            cause: None,
            facts: Vec::new(),
        }
    }

    /// A finding whose fix is one replacement.
    pub(super) fn misspelt(path: FieldPath, problem: impl Into<String>, suggestion: Suggestion) -> Self {
        let fix = format!("Did you mean {}?", crate::text::quoted(&suggestion.key));
        Self { suggestion: Some(suggestion), ..Self::new(path, problem, fix) }
    }

    pub(super) fn about(mut self, facts: impl IntoIterator<Item = Fact>) -> Self {
        self.facts.extend(facts);
        self.facts.shrink_to_fit();
        self
    }

    pub(super) fn caused_by(self, cause: Option<usize>) -> Self {
        Self { cause, ..self }
    }

    /// No more than a warning, whatever the policy says, if `is_uncertain`.
    pub(super) fn only_warning_if(self, is_uncertain: bool) -> Self {
        if is_uncertain { Self { severity: Severity::Warn, ..self } } else { self }
    }

    pub(super) fn of_rule(self, rule: &Rule, severity: Severity) -> Self {
        Self { rule: rule.id, severity: self.severity.min(severity), ..self }
    }

    pub fn is_of(&self, rule: &Rule) -> bool {
        self.rule == rule.id
    }

    /// The path, the problem and the fix as one sentence or two.
    pub fn message(&self) -> String {
        let path = self.path.to_string();
        format!("{path}{}{} {}", if path.is_empty() { "" } else { " " }, self.problem, self.fix)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.rule, self.message())
    }
}

/// The findings about one object.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub findings: Vec<Finding>,
}

impl Verdict {
    /// The same findings, with paths from the object that holds the pod or the taints at `prefix`.
    #[must_use]
    pub fn within(mut self, prefix: &FieldPath) -> Self {
        self.findings.iter_mut().for_each(|finding| finding.path = prefix.join(&finding.path));
        self
    }

    pub fn has(&self, rule: &Rule) -> bool {
        self.findings.iter().any(|finding| finding.is_of(rule))
    }

    pub fn denies(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Deny)
    }
}
