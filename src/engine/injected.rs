//! The record of what the webhook added to a pod, kept in the annotation `taintgate.dev/injected`.
//!
//! It reads `toleration gpu=true:NoSchedule; required gpu=true; preferred rack=a`. A requirement that the author had
//! already written in some terms names the others: `required gpu=true @0,2`. No verdict rests on it, since anyone can
//! write it. It tells which of a stored pod's own entries to put back after an update, and which advice must leave alone.

use std::borrow::Cow;
use std::fmt::Write;

use rustc_hash::FxHashMap;

use crate::model::{Pod, Preference, Requirement, Toleration};
use crate::policy::Policy;
use crate::scheduler::built_in;

const SEPARATOR: &str = "; ";
const IN_TERMS: &str = " @";
/// Keeps the annotation small for a pod with an absurd number of terms.
const MAX_LISTED_TERMS: usize = 100;

/// A record as it is written.
#[derive(Default)]
pub(super) struct Record(pub String);

impl Record {
    pub fn add_toleration(&mut self, toleration: &Toleration) {
        self.add(format_args!("toleration {toleration}"));
    }

    /// `only_in` is `None` if every term got it.
    pub fn add_requirement(&mut self, requirement: &Requirement, only_in: Option<&[usize]>) {
        self.add(format_args!("required {requirement}"));
        for (position, term) in only_in.unwrap_or_default().iter().take(MAX_LISTED_TERMS).enumerate() {
            let _ = write!(self.0, "{}{term}", if position == 0 { IN_TERMS } else { "," });
        }
    }

    pub fn add_preference(&mut self, preference: &Preference) {
        self.add(format_args!("{}", describe(preference)));
    }

    fn add(&mut self, entry: std::fmt::Arguments<'_>) {
        let separator = if self.0.is_empty() { "" } else { SEPARATOR };
        let _ = write!(self.0, "{separator}{entry}");
    }
}

fn describe(preference: &Preference) -> String {
    let requirements: Vec<_> = preference.preference.match_expressions.iter().map(Requirement::to_string).collect();
    format!("preferred {}", requirements.join(","))
}

/// Which of a stored pod's entries were injected.
pub struct Injected {
    /// Each entry, with the terms that it is limited to.
    entries: FxHashMap<String, Option<Vec<usize>>>,
}

impl Injected {
    /// A pod that names its pools and has no record got its placement from something else, such as `taintgate mutate`
    /// or a built-in policy. What those pools inject today is then the best evidence.
    pub fn of(policy: &Policy, pod: &Pod) -> Self {
        let text =
            pod.metadata.annotations.injected.as_deref().map_or_else(|| from_pools(policy, pod).into(), Cow::from);
        let entry = |text: &str| match text.split_once(IN_TERMS) {
            Some((entry, terms)) => {
                (entry.to_owned(), Some(terms.split(',').take(MAX_LISTED_TERMS).flat_map(str::parse).collect()))
            }
            None => (text.to_owned(), None),
        };
        Self { entries: text.split(SEPARATOR).filter(|text| !text.is_empty()).map(entry).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn has_toleration(&self, toleration: &Toleration) -> bool {
        self.entries.contains_key(&format!("toleration {toleration}"))
    }

    /// `term` is its position among the required terms.
    pub fn has_requirement(&self, term: usize, requirement: &Requirement) -> bool {
        let terms = self.entries.get(&format!("required {requirement}"));
        terms.is_some_and(|terms| terms.as_ref().is_none_or(|terms| terms.contains(&term)))
    }

    pub fn has_preference(&self, preference: &Preference) -> bool {
        self.entries.contains_key(&describe(preference))
    }
}

fn from_pools(policy: &Policy, pod: &Pod) -> String {
    let mut names: Vec<_> = pod.metadata.annotations.pools.iter().flat_map(|names| names.split(',')).collect();
    names.sort_unstable();
    names.dedup();
    // The API server appends its two defaults before any mutator is called, so all before them is the author's.
    let tolerations = &pod.spec.tolerations;
    let first_default = tolerations.iter().position(|toleration| built_in::as_default(toleration).is_some());
    let authors = &tolerations[..first_default.unwrap_or(0)];
    let mut record = Record::default();
    for pool in names.into_iter().filter_map(|name| policy.pool(name, None)) {
        for toleration in pool.tolerations().filter(|toleration| !authors.contains(toleration)) {
            record.add_toleration(toleration);
        }
        if pool.is_required() {
            pool.requirements.iter().for_each(|requirement| record.add_requirement(requirement, None));
        } else if let Some(preference) = pool.preference() {
            record.add_preference(&preference);
        }
    }
    record.0
}
