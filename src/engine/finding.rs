//! One thing that a rule objects to.

use std::fmt;
use std::sync::Arc;

use super::Rule;
use crate::field_path::FieldPath;
use crate::model::Toleration;
use crate::policy::spelling::Suggestion;
use crate::policy::{Mode, Pool, PoolId, Severity};
use crate::text::quoted;

/// What a finding is about, by content. An update is judged by the facts that it adds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Fact {
    /// A toleration is written so.
    Written(Toleration),
    /// The pod tolerates this much. An old toleration that took in more makes it no news.
    Tolerates(Toleration),
    Pool(PoolId, Tie),
    Text(String),
}

/// How a pod is tied to a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Tie {
    Label,
    Workloads,
    Toleration,
    Selector,
    Affinity,
    Node,
}

/// The mistake behind a finding. Of several findings with one cause, only the gravest is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    Toleration(usize),
    Taint(usize),
    PoolLabel,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    /// A finding of severity `deny` refuses the object only in `enforce`.
    pub mode: Mode,
    /// From the object's root.
    pub path: FieldPath,
    /// What is wrong and what will come of it. It reads on from the path.
    pub problem: String,
    pub fix: String,
    /// The text that should stand at the path.
    pub suggestion: Option<Suggestion>,
    /// The pools that it is about.
    pub pools: Vec<Arc<Pool>>,
    /// Its position among the request's observations, if it is one.
    pub observation: Option<usize>,
    /// Whether the same object could fare differently in another namespace.
    pub hinges_on_namespace: bool,
    /// What it gets unless the policy says otherwise.
    pub(super) default_severity: Severity,
    pub(super) cause: Option<Cause>,
    /// Never empty.
    pub(super) facts: Vec<Fact>,
}

impl Finding {
    /// `verdict` then lowers the severity and the mode to what the policy says.
    pub(super) fn new(
        rule: Rule,
        fact: Fact,
        path: FieldPath,
        problem: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            rule,
            severity: Severity::Deny,
            mode: Mode::Enforce,
            path,
            problem: problem.into(),
            fix: fix.into(),
            suggestion: None,
            pools: Vec::new(),
            observation: None,
            hinges_on_namespace: false,
            default_severity: rule.default_severity(),
            cause: None,
            facts: vec![fact],
        }
    }

    /// A finding about how the pod is tied to one pool or more.
    pub(super) fn of_pools(
        rule: Rule,
        pools: &[Arc<Pool>],
        tie: Tie,
        path: FieldPath,
        problem: String,
        fix: impl Into<String>,
    ) -> Self {
        let fact = |pool: &Arc<Pool>| Fact::Pool(pool.id.clone(), tie);
        Self::new(rule, fact(&pools[0]), path, problem, fix).and_facts(pools[1..].iter().map(fact)).about(pools)
    }

    /// Makes one replacement the fix.
    pub(super) fn suggesting(self, suggestion: Suggestion) -> Self {
        Self { fix: format!("Did you mean {}?", quoted(&suggestion.key)), suggestion: Some(suggestion), ..self }
    }

    pub(super) fn and_facts(mut self, facts: impl IntoIterator<Item = Fact>) -> Self {
        self.facts.extend(facts);
        self
    }

    pub(super) fn about(self, pools: &[Arc<Pool>]) -> Self {
        Self { pools: pools.to_vec(), ..self }
    }

    pub(super) fn caused_by(self, cause: Option<Cause>) -> Self {
        Self { cause, ..self }
    }

    /// No more than a warning, whatever the policy says, if `is_uncertain`.
    pub(super) fn only_warning_if(self, is_uncertain: bool) -> Self {
        if is_uncertain { Self { severity: Severity::Warn, ..self } } else { self }
    }

    pub fn denies(&self) -> bool {
        self.severity == Severity::Deny && self.mode == Mode::Enforce
    }

    /// The path, the problem and the fix as one sentence or two.
    pub fn message(&self) -> String {
        let path = self.path.to_string();
        format!("{path}{}{} {}", if path.is_empty() { "" } else { " " }, self.problem, self.fix)
    }

    /// Whether the two say the same of one workload, as its template and each of its pods do.
    fn is_covered_by(&self, other: &Self) -> bool {
        let has_pool = |pool: &Arc<Pool>| other.pools.iter().any(|theirs| theirs.id == pool.id);
        let is_graver = other.severity > self.severity && !self.pools.is_empty();
        self.rule == other.rule
            && self.severity <= other.severity
            && (self.path == other.path || is_graver)
            && self.pools.iter().all(has_pool)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.rule.id(), self.message())
    }
}

/// The findings of several evaluations about one workload, with each thing said once.
pub fn distinct(findings: impl IntoIterator<Item = Finding>) -> Vec<Finding> {
    let mut kept: Vec<Finding> = Vec::new();
    for finding in findings {
        if !kept.iter().any(|earlier| finding.is_covered_by(earlier)) {
            kept.retain(|earlier| !earlier.is_covered_by(&finding));
            kept.push(finding);
        }
    }
    kept
}
