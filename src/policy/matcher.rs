//! Who an entry of `workloads`, `allow` or `exemptions` applies to.

use std::cell::Cell;

use compact_str::CompactString;
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::model::{Labels, Pod, Requirement, decode};

/// The author of a request.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: CompactString,
    #[serde(deserialize_with = "decode::list")]
    pub groups: Vec<CompactString>,
}

/// Everything that a matcher can ask about a pod or a node.
pub struct Candidate<'a> {
    /// Empty for a node.
    pub namespace: &'a str,
    /// `None` when they are not known, which is not the same as having none.
    pub namespace_labels: Option<&'a Labels>,
    /// `None` for a node.
    pub pod: Option<&'a Pod>,
    /// What controls the pod.
    pub kind: &'a str,
    /// Set only when a user sends the object itself.
    pub sender: Option<&'a User>,
    /// Set once an answer has hinged on namespace labels that are not known.
    pub lacked_namespace_labels: &'a Cell<bool>,
}

/// A list of names, in which `*` and `?` are wildcards.
#[derive(Clone, Debug, Default)]
pub struct Globs(Vec<(String, WildMatch)>);

impl Globs {
    pub fn new(mut patterns: Vec<String>) -> Self {
        patterns.sort();
        Self(
            patterns
                .into_iter()
                .map(|pattern| (WildMatch::new(&pattern), pattern))
                .map(|(glob, pattern)| (pattern, glob))
                .collect(),
        )
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|(_, glob)| glob.matches(name))
    }

    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(pattern, _)| pattern.as_str())
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.patterns().eq(other.patterns())
    }
}

/// Conditions that must all hold. An absent one always does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matcher {
    pub namespaces: Option<Globs>,
    pub namespace_selector: Vec<Requirement>,
    pub pod_selector: Vec<Requirement>,
    pub service_accounts: Option<Vec<String>>,
    pub resources: Option<Vec<String>>,
    pub kinds: Option<Vec<String>>,
    pub users: Option<Vec<String>>,
    pub groups: Option<Vec<String>>,
}

impl Matcher {
    /// `None` when only the namespace's labels could tell, and they are not known.
    fn matches(&self, candidate: &Candidate<'_>) -> Option<bool> {
        fn any(names: Option<&Vec<String>>, holds: impl Fn(&String) -> bool) -> bool {
            names.is_none_or(|names| names.iter().any(holds))
        }
        let Candidate { pod, sender, .. } = *candidate;
        let all_else_holds = self
            .namespaces
            .as_ref()
            .is_none_or(|globs| pod.is_some() && globs.matches(candidate.namespace))
            && self
                .pod_selector
                .iter()
                .all(|requirement| pod.is_some_and(|pod| requirement.matches(&pod.metadata.labels)))
            && any(self.service_accounts.as_ref(), |name| pod.is_some_and(|pod| pod.spec.service_account() == name))
            && any(self.resources.as_ref(), |name| pod.is_some_and(|pod| pod.spec.requests(name)))
            && any(self.kinds.as_ref(), |kind| kind == candidate.kind)
            && any(self.users.as_ref(), |name| sender.is_some_and(|user| user.username == *name))
            && any(self.groups.as_ref(), |group| sender.is_some_and(|user| user.groups.iter().any(|own| own == group)));
        if !all_else_holds || self.namespace_selector.is_empty() || pod.is_none() {
            return Some(all_else_holds && self.namespace_selector.is_empty());
        }
        candidate
            .namespace_labels
            .map(|labels| self.namespace_selector.iter().all(|requirement| requirement.matches(labels)))
    }
}

impl Candidate<'_> {
    /// Whether any of the matchers applies. When that cannot be told, this is noted and the answer is `in_doubt`.
    pub(super) fn matches_any<'m>(&self, matchers: impl IntoIterator<Item = &'m Matcher>, in_doubt: bool) -> bool {
        let mut is_in_doubt = false;
        for matcher in matchers {
            match matcher.matches(self) {
                Some(true) => return true,
                Some(false) => {}
                None => is_in_doubt = true,
            }
        }
        if is_in_doubt {
            self.lacked_namespace_labels.set(true);
        }
        is_in_doubt && in_doubt
    }
}
