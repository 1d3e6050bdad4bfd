//! Who an entry of `workloads`, `allow`, `exemptions` or `modes` applies to.

use compact_str::CompactString;
use serde::Deserialize;

use super::{Answer, Gap, Globs, each};
use crate::model::{Controller, Labels, NodeConstraints, Pod, Requirement, can_all_hold, decode};

/// The author of a request.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: CompactString,
    #[serde(deserialize_with = "decode::list")]
    pub groups: Vec<CompactString>,
}

/// The namespace of whatever is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Namespace<'a> {
    Named(&'a str),
    /// It will have one, but its file does not say which.
    Unknown,
    /// It belongs to the whole cluster.
    None,
}

impl<'a> Namespace<'a> {
    pub fn name(self) -> Option<&'a str> {
        if let Self::Named(name) = self { Some(name) } else { None }
    }

    pub fn is_among(self, globs: &Globs) -> Answer {
        match self {
            Self::Named(name) => globs.matches(name).into(),
            Self::Unknown if globs.covers_pattern("*") => Answer::Yes,
            Self::Unknown => Answer::Unknown(Gap::Namespace),
            Self::None => Answer::No,
        }
    }
}

/// Everything that a matcher can ask about.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub namespace: Namespace<'a>,
    /// `None` when they are not known, which is not the same as having none.
    pub namespace_labels: Option<&'a Labels>,
    /// `None` for what is no pod.
    pub pod: Option<&'a Pod>,
    /// Whether the pod may have more than is shown, as with a patch.
    pub is_partial: bool,
    pub controller: &'a Controller,
    pub is_controller_guessed: bool,
    /// What the pod's claims request, or `None` when one of the claims is not at hand.
    pub device_classes: Option<&'a [String]>,
    /// Set only when a user sends the object itself.
    pub sender: Option<&'a User>,
}

impl Candidate<'_> {
    pub fn matches_any<'m>(&self, matchers: impl IntoIterator<Item = &'m Matcher>) -> Answer {
        Answer::any(matchers.into_iter().map(|matcher| matcher.matches(self)))
    }
}

/// Conditions that must all hold. An absent one always does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matcher {
    pub namespaces: Option<Globs>,
    pub namespace_selector: Vec<Requirement>,
    pub pod_selector: Vec<Requirement>,
    pub service_accounts: Option<Vec<String>>,
    pub resources: Option<Globs>,
    pub device_classes: Option<Vec<String>>,
    pub kinds: Option<Vec<Controller>>,
    pub users: Option<Vec<String>>,
    pub groups: Option<Vec<String>>,
}

impl Matcher {
    pub fn matches(&self, candidate: &Candidate<'_>) -> Answer {
        self.matches_origin(candidate).and(|| self.matches_controller(candidate)).and(|| self.matches_pod(candidate))
    }

    /// Only the sender and the namespace, which a pod's author cannot choose.
    pub fn matches_origin(&self, candidate: &Candidate<'_>) -> Answer {
        self.matches_sender(candidate.sender).and(|| self.matches_namespace(candidate))
    }

    fn matches_sender(&self, sender: Option<&User>) -> Answer {
        let is_user = |name: &String| sender.is_some_and(|user| user.username == name);
        let is_member = |group: &String| sender.is_some_and(|user| user.groups.iter().any(|own| own == group));
        (is_absent_or_any(&self.users, is_user) && is_absent_or_any(&self.groups, is_member)).into()
    }

    fn matches_namespace(&self, candidate: &Candidate<'_>) -> Answer {
        let by_name = self.namespaces.as_ref().map_or(Answer::Yes, |globs| candidate.namespace.is_among(globs));
        by_name.and(|| match (candidate.namespace, candidate.namespace_labels) {
            _ if self.namespace_selector.is_empty() => Answer::Yes,
            (Namespace::None, _) => Answer::No,
            (Namespace::Unknown, _) => Answer::Unknown(Gap::Namespace),
            (_, None) => Answer::Unknown(Gap::NamespaceLabels),
            (_, Some(labels)) => self.namespace_selector.iter().all(|wanted| wanted.matches(labels)).into(),
        })
    }

    fn matches_controller(&self, candidate: &Candidate<'_>) -> Answer {
        let is_listed = is_absent_or_any(&self.kinds, |kind| kind == candidate.controller);
        Answer::unless_hidden(is_listed, candidate.is_controller_guessed.then_some(Gap::Controller))
    }

    fn matches_pod(&self, candidate: &Candidate<'_>) -> Answer {
        let Some(pod) = candidate.pod else {
            let asks_nothing = self.service_accounts.is_none() && self.resources.is_none();
            return (asks_nothing && self.device_classes.is_none() && self.pod_selector.is_empty()).into();
        };
        let hidden_part = candidate.is_partial.then_some(Gap::RestOfPod);
        let holds = self.pod_selector.iter().all(|wanted| wanted.matches(&pod.metadata.labels))
            && is_absent_or_any(&self.service_accounts, |name| pod.spec.service_account() == name)
            && self.resources.as_ref().is_none_or(|globs| pod.spec.requested().any(|name| globs.matches(name)));
        Answer::unless_hidden(holds, hidden_part).and(|| match (&self.device_classes, candidate.device_classes) {
            (None, _) => Answer::Yes,
            (Some(_), None) => Answer::Unknown(Gap::Claims),
            (Some(wanted), Some(own)) => {
                Answer::unless_hidden(own.iter().any(|class| wanted.contains(class)), hidden_part)
            }
        })
    }

    /// Whether this is sure to match every pod that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        fn covers_list<T: PartialEq>(ours: &Option<Vec<T>>, theirs: &Option<Vec<T>>) -> bool {
            let Some(ours) = ours else { return true };
            theirs.as_ref().is_some_and(|theirs| theirs.iter().all(|entry| ours.contains(entry)))
        }
        let covers_namespaces =
            |ours: &Globs| other.namespaces.as_ref().map_or(ours.covers_pattern("*"), |theirs| ours.covers(theirs));
        let implies =
            |theirs, ours: &[Requirement]| ours.is_empty() || NodeConstraints::of_requirements(theirs).implies(ours);
        self.namespaces.as_ref().is_none_or(covers_namespaces)
            && self
                .resources
                .as_ref()
                .is_none_or(|ours| other.resources.as_ref().is_some_and(|theirs| ours.covers(theirs)))
            && covers_list(&self.service_accounts, &other.service_accounts)
            && covers_list(&self.device_classes, &other.device_classes)
            && covers_list(&self.kinds, &other.kinds)
            && covers_list(&self.users, &other.users)
            && covers_list(&self.groups, &other.groups)
            && implies(&other.namespace_selector, &self.namespace_selector)
            && implies(&other.pod_selector, &self.pod_selector)
    }

    /// Whether some pod might match both. One pod can have several resources, device classes and groups.
    pub fn may_overlap(&self, other: &Self) -> bool {
        fn share<T: PartialEq>(ours: &Option<Vec<T>>, theirs: &Option<Vec<T>>) -> bool {
            ours.iter().zip(theirs).all(|(ours, theirs)| ours.iter().any(|entry| theirs.contains(entry)))
        }
        let can_both_hold = |ours: &[Requirement], theirs: &[Requirement]| {
            // A family's value could be anything.
            ours.is_empty() || ours.iter().chain(theirs).any(each::is_in) || can_all_hold(ours, theirs)
        };
        let may_meet = |(ours, theirs): (&Globs, &Globs)| {
            ours.patterns().chain(theirs.patterns()).any(each::is_template) || ours.may_overlap(theirs)
        };
        let has_template =
            self.service_accounts.iter().chain(&other.service_accounts).flatten().any(|name| each::is_template(name));
        self.namespaces.iter().zip(&other.namespaces).all(may_meet)
            && (has_template || share(&self.service_accounts, &other.service_accounts))
            && share(&self.kinds, &other.kinds)
            && can_both_hold(&self.namespace_selector, &other.namespace_selector)
            && can_both_hold(&self.pod_selector, &other.pod_selector)
    }

    /// What it asks of a pod besides its namespace, in words that read on from "pods". `None` if it asks nothing.
    pub fn describe_pods(&self) -> Option<String> {
        fn any_of<'t>(lead: &str, names: Option<impl IntoIterator<Item = &'t str>>) -> Option<String> {
            Some(format!("{lead} {}", names?.into_iter().collect::<Vec<_>>().join(" or ")))
        }
        fn texts(list: &Option<Vec<String>>) -> Option<impl Iterator<Item = &str>> {
            list.as_ref().map(|list| list.iter().map(String::as_str))
        }
        let labels: Vec<_> = self.pod_selector.iter().map(ToString::to_string).collect();
        let conditions = [
            any_of("of kind", self.kinds.as_ref().map(|kinds| kinds.iter().map(Controller::name))),
            (!labels.is_empty()).then(|| format!("labelled {}", labels.join(", "))),
            any_of("with the service account", texts(&self.service_accounts)),
            any_of("that request", self.resources.as_ref().map(Globs::patterns)),
            any_of("that claim a device of class", texts(&self.device_classes)),
            any_of("sent by the user", texts(&self.users)),
            any_of("sent by the group", texts(&self.groups)),
        ];
        conditions.into_iter().flatten().reduce(|all, next| format!("{all}, {next}"))
    }

    /// This matcher with a value in place of `$(each)`.
    pub(super) fn filled(&self, value: &str) -> Self {
        let fill_list = |list: &Option<Vec<String>>| list.as_deref().map(|list| each::fill_all(list, value));
        let fill_globs =
            |globs: &Globs| Globs::new(globs.patterns().map(|pattern| each::fill(pattern, value)).collect());
        Self {
            namespaces: self.namespaces.as_ref().map(fill_globs),
            namespace_selector: each::fill_requirements(&self.namespace_selector, value),
            pod_selector: each::fill_requirements(&self.pod_selector, value),
            service_accounts: fill_list(&self.service_accounts),
            resources: self.resources.as_ref().map(fill_globs),
            device_classes: fill_list(&self.device_classes),
            kinds: self.kinds.clone(),
            users: fill_list(&self.users),
            groups: fill_list(&self.groups),
        }
    }
}

fn is_absent_or_any<T>(list: &Option<Vec<T>>, holds: impl FnMut(&T) -> bool) -> bool {
    list.as_ref().is_none_or(|list| list.iter().any(holds))
}
