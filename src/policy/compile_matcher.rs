//! Matchers and label requirements, refusing those that match nobody or trust the wrong thing.

use super::compile::Compiler;
use super::each::{self, EACH};
use super::file::{MatcherEntry, RequirementEntry, SelectorEntry};
use super::{Globs, Matcher};
use crate::field_path::FieldPath;
use crate::model::names::{KEY_SYNTAX, VALUE_SYNTAX, is_dns_label, is_dns_subdomain, is_label_key, is_label_value};
use crate::model::{Controller, Labels, Operator, Requirement, WorkloadKind};
use crate::text::{likely_meant, nearest, quoted};
use crate::yaml::Element;

const GROUPS_OF_EVERYONE: [&str; 3] = ["system:authenticated", "system:unauthenticated", "system:serviceaccounts"];

/// The list that a matcher stands in, which decides the fields that it may have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MatcherUse {
    Workloads,
    Allow,
    Exemptions,
    Modes,
}

impl Compiler<'_> {
    pub(super) fn matcher(&mut self, entry: &MatcherEntry, path: &FieldPath, purpose: MatcherUse) -> Matcher {
        let at = |key| path.clone().key(key);
        let has_exemption_fields =
            entry.reason.is_some() || entry.rules.is_some() || entry.pools.is_some() || entry.expires.is_some();
        if has_exemption_fields && purpose != MatcherUse::Exemptions {
            self.refuse(path, "\"reason\", \"rules\", \"pools\" and \"expires\" belong only in an exemption");
        }
        let namespaces = self.names(&entry.namespaces, &at("namespaces"), |_| None);
        let kinds = self.names(&entry.kinds, &at("kinds"), kind_fault);
        let matcher = Matcher {
            namespaces: namespaces.map(|patterns| self.namespace_globs(&patterns, &at("namespaces"))),
            namespace_selector: self.selector(&entry.namespace_selector, &at("namespaceSelector")),
            pod_selector: self.selector(&entry.pod_selector, &at("podSelector")),
            service_accounts: self.names(&entry.service_accounts, &at("serviceAccounts"), |name| {
                (!is_dns_subdomain(name))
                    .then(|| "is not a service account's name. Give its namespace under \"namespaces\"".to_owned())
            }),
            resources: self.names(&entry.resources, &at("resources"), resource_fault).map(Globs::new),
            device_classes: self.names(&entry.device_classes, &at("deviceClasses"), |name| {
                (!is_dns_subdomain(name)).then(|| "is not the name of a DeviceClass, such as gpu.nvidia.com".to_owned())
            }),
            kinds: kinds.map(|kinds| kinds.iter().map(|kind| Controller::named(kind)).collect()),
            users: self.names(&entry.users, &at("users"), sender_fault),
            groups: self.names(&entry.groups, &at("groups"), sender_fault),
        };
        if entry.kinds.iter().flatten().any(|kind| each::is_template(kind)) {
            self.refuse(&at("kinds"), format!("{EACH} cannot stand in a kind"));
        }

        let names_senders = entry.users.is_some() || entry.groups.is_some();
        let names_namespaces = matcher.namespaces.is_some() || !matcher.namespace_selector.is_empty();
        let is_empty =
            matcher == Matcher::default() && entry.pod_selector.is_none() && entry.namespace_selector.is_none();
        match purpose {
            MatcherUse::Workloads if names_senders => self.refuse(path, "users and groups cannot select workloads: a controller's pods carry no trace of their author. Use them under allow"),
            MatcherUse::Workloads if is_empty => self.refuse(path, "this entry is empty. To select every pod, write namespaces: [\"*\"]"),
            MatcherUse::Modes if is_empty => self.refuse(path, "this entry names no namespace: add namespaces or namespaceSelector"),
            MatcherUse::Allow | MatcherUse::Exemptions if !names_senders && !names_namespaces => {
                self.refuse(path, "any pod's author could meet this entry: add namespaces, namespaceSelector, users or groups");
            }
            _ => {}
        }
        matcher
    }

    pub(super) fn names(
        &mut self,
        names: &Option<Vec<String>>,
        path: &FieldPath,
        fault: impl Fn(&str) -> Option<String>,
    ) -> Option<Vec<String>> {
        let names = names.as_ref()?;
        if names.is_empty() {
            self.refuse(path, "an empty list matches nothing: fill it in or remove it");
        }
        for (index, name) in names.iter().enumerate() {
            let name = self.filled(name);
            if let Some(fault) = fault(&name) {
                self.refuse(&path.clone().index(index), format!("{} {fault}", quoted(&name)));
            }
        }
        Some(names.clone())
    }

    pub(super) fn namespace_globs(&mut self, patterns: &[String], path: &FieldPath) -> Globs {
        for (index, pattern) in patterns.iter().enumerate() {
            let pattern = self.filled(pattern);
            if !is_dns_label(&Globs::example(&pattern)) {
                let syntax = "use lower-case letters, digits and \"-\", with * and ? as wildcards";
                self.refuse(&path.clone().index(index), format!("{} matches no namespace: {syntax}", quoted(&pattern)));
            }
        }
        Globs::new(patterns.to_vec())
    }

    fn selector(&mut self, entry: &Option<SelectorEntry>, path: &FieldPath) -> Vec<Requirement> {
        let Some(entry) = entry else { return Vec::new() };
        let expressions = path.clone().key("matchExpressions");
        if let Some(index) =
            entry.match_expressions.iter().position(|entry| matches!(entry.operator, Operator::Gt | Operator::Lt))
        {
            self.refuse(&expressions.clone().index(index).key("operator"), "Gt and Lt are only for nodeRequirements");
        }
        let mut requirements = self.label_requirements(&entry.match_labels, &path.clone().key("matchLabels"));
        requirements.extend(self.requirements(&entry.match_expressions, &expressions));
        // Commenting out the last line of a selector must not turn it into one that selects everything.
        let is_blank = |node: &Element<'_>| node.is_null() || node.entries().any(|field| field.value.is_null());
        if requirements.is_empty() && self.node_at(path).is_some_and(is_blank) {
            self.refuse(path, "this selector is blank, so it would select everything: fill it in or remove it. If that is meant, write {}");
        }
        requirements
    }

    pub(super) fn label_requirements(&mut self, labels: &Labels, path: &FieldPath) -> Vec<Requirement> {
        let requirements: Vec<_> = Requirement::from_labels(labels).collect();
        for requirement in &requirements {
            self.check_requirement(requirement, || path.clone().key(requirement.key.clone()));
        }
        requirements
    }

    pub(super) fn requirements(&mut self, entries: &[RequirementEntry], path: &FieldPath) -> Vec<Requirement> {
        let mut requirements = Vec::new();
        for (index, RequirementEntry { key, operator, values }) in entries.iter().enumerate() {
            let requirement = Requirement { key: key.clone(), operator: *operator, values: values.clone() };
            self.check_requirement(&requirement, || path.clone().index(index));
            requirements.push(requirement);
        }
        requirements
    }

    /// An invalid requirement, once injected, would have the API server refuse every pod of the pool.
    fn check_requirement(&mut self, requirement: &Requirement, path: impl FnOnce() -> FieldPath) {
        let fault = match &self.each_value {
            Some(value) => requirement_fault(&each::fill_requirements(std::slice::from_ref(requirement), value)[0]),
            None => requirement_fault(requirement),
        };
        if let Some(fault) = fault {
            self.refuse(&path(), fault);
        }
    }
}

fn requirement_fault(requirement: &Requirement) -> Option<String> {
    let is_comparison = matches!(requirement.operator, Operator::Gt | Operator::Lt);
    if !is_label_key(&requirement.key) {
        return Some(format!("{} is not a valid label key: use {KEY_SYNTAX}", quoted(&requirement.key)));
    }
    if !requirement.has_valid_arity() || (is_comparison && requirement.bound().is_none()) {
        let arities =
            "In and NotIn need values, Exists and DoesNotExist take none, and Gt and Lt take one whole number";
        return Some(arities.to_owned());
    }
    let value = requirement.values.iter().find(|value| !is_label_value(value))?;
    Some(format!("{} is not a valid label value: use {VALUE_SYNTAX}", quoted(value)))
}

fn resource_fault(pattern: &str) -> Option<String> {
    let is_valid = is_label_key(&Globs::example(pattern));
    (!is_valid)
        .then(|| "is not a resource name or a glob of some, such as nvidia.com/gpu or nvidia.com/mig-*".to_owned())
}

/// Whether `kinds` accepts this name.
pub fn is_valid_kind(kind: &str) -> bool {
    kind_fault(kind).is_none()
}

fn kind_fault(kind: &str) -> Option<String> {
    let (near, edits) = nearest(kind, WorkloadKind::ALL.map(WorkloadKind::name))?;
    let controller = WorkloadKind::named(near)?.controller();
    // Other owners' kinds are free-form, so only near misses of the built-in ones are refused.
    if kind == controller.name() || (edits > 1 && kind.starts_with(char::is_uppercase)) {
        return None;
    }
    Some(match likely_meant(kind, [near]) {
        Some(_) => format!("matches no pod. Did you mean \"{}\"?", controller.name()),
        None => "matches no pod: a kind starts with a capital, as Deployment and Job do".to_owned(),
    })
}

fn sender_fault(name: &str) -> Option<String> {
    if GROUPS_OF_EVERYONE.contains(&name) {
        Some("holds everyone, so it would grant this to anyone: name a narrower group".to_owned())
    } else {
        (name.is_empty() || name.contains('*')).then(|| "matches nobody: users and groups are exact names".to_owned())
    }
}
