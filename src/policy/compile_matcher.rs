//! Matchers and label requirements, refusing those that match nobody or trust the wrong thing.

use super::compile::Compiler;
use super::file::{MatcherEntry, RequirementEntry, SelectorEntry};
use super::{Globs, Matcher};
use crate::field_path::FieldPath;
use crate::model::names::{KEY_SYNTAX, VALUE_SYNTAX, is_dns_label, is_dns_subdomain, is_label_key, is_label_value};
use crate::model::{Labels, Operator, Requirement, WORKLOAD_KINDS};
use crate::text::{nearest, quoted};

const GROUPS_OF_EVERYONE: [&str; 3] = ["system:authenticated", "system:unauthenticated", "system:serviceaccounts"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// An entry of `workloads`.
    Selection,
    /// An entry of `allow` or `exemptions`.
    Grant,
}

impl Compiler<'_> {
    pub(super) fn matcher(&mut self, entry: MatcherEntry, path: &FieldPath, role: Role) -> Matcher {
        let at = |key| path.clone().key(key);
        if entry.reason.is_some() || entry.rules.is_some() {
            self.refuse(path, "\"reason\" and \"rules\" belong only in an exemption");
        }
        let names_senders = entry.users.is_some() || entry.groups.is_some();
        let has_selector = entry.pod_selector.is_some() || entry.namespace_selector.is_some();
        let matcher = Matcher {
            namespaces: self
                .names(entry.namespaces, &at("namespaces"), |_| None)
                .map(|patterns| self.namespace_globs(patterns, &at("namespaces"))),
            namespace_selector: self.selector(entry.namespace_selector, &at("namespaceSelector")),
            pod_selector: self.selector(entry.pod_selector, &at("podSelector")),
            service_accounts: self.names(entry.service_accounts, &at("serviceAccounts"), |name| {
                (!is_dns_subdomain(name))
                    .then(|| "is not a service account's name. Give its namespace under \"namespaces\"".to_owned())
            }),
            resources: self.names(entry.resources, &at("resources"), |name| {
                (!is_label_key(name)).then(|| "is not a resource name, such as nvidia.com/gpu".to_owned())
            }),
            kinds: self.names(entry.kinds, &at("kinds"), kind_fault),
            users: self.names(entry.users, &at("users"), sender_fault),
            groups: self.names(entry.groups, &at("groups"), sender_fault),
        };
        match role {
            Role::Selection if names_senders => self.refuse(path, "users and groups cannot select workloads: a controller's pods carry no trace of their author. Use them under allow"),
            Role::Selection if matcher == Matcher::default() && !has_selector => self.refuse(path, "this entry is empty. To select every pod, write namespaces: [\"*\"]"),
            Role::Grant if !names_senders && matcher.namespaces.is_none() && matcher.namespace_selector.is_empty() => {
                self.refuse(path, "any pod's author could meet this entry: add namespaces, namespaceSelector, users or groups");
            }
            _ => {}
        }
        matcher
    }

    fn names(
        &mut self,
        names: Option<Vec<String>>,
        path: &FieldPath,
        fault: impl Fn(&str) -> Option<String>,
    ) -> Option<Vec<String>> {
        let names = names?;
        if names.is_empty() {
            self.refuse(path, "an empty list matches nothing: fill it in or remove it");
        }
        for (index, name) in names.iter().enumerate() {
            if let Some(fault) = fault(name) {
                self.refuse(&path.clone().index(index), format!("{} {fault}", quoted(name)));
            }
        }
        Some(names)
    }

    pub(super) fn namespace_globs(&mut self, patterns: Vec<String>, path: &FieldPath) -> Globs {
        for (index, pattern) in
            patterns.iter().enumerate().filter(|(_, pattern)| !is_dns_label(&pattern.replace(['*', '?'], "x")))
        {
            self.refuse(
                &path.clone().index(index),
                format!(
                    "{} matches no namespace: use lower-case letters, digits and \"-\", with * and ? as wildcards",
                    quoted(pattern)
                ),
            );
        }
        Globs::new(patterns)
    }

    fn selector(&mut self, entry: Option<SelectorEntry>, path: &FieldPath) -> Vec<Requirement> {
        let Some(entry) = entry else { return Vec::new() };
        let expressions = path.clone().key("matchExpressions");
        if let Some(index) =
            entry.match_expressions.iter().position(|entry| matches!(entry.operator, Operator::Gt | Operator::Lt))
        {
            self.refuse(&expressions.clone().index(index).key("operator"), "Gt and Lt are only for nodeRequirements");
        }
        let mut requirements = self.label_requirements(&entry.match_labels, &path.clone().key("matchLabels"));
        requirements.extend(self.requirements(entry.match_expressions, &expressions));
        requirements
    }

    pub(super) fn label_requirements(&mut self, labels: &Labels, path: &FieldPath) -> Vec<Requirement> {
        let mut requirements = Vec::with_capacity(labels.len());
        for requirement in Requirement::from_labels(labels) {
            self.check_requirement(&requirement, &path.clone().key(requirement.key.clone()));
            requirements.push(requirement);
        }
        requirements
    }

    pub(super) fn requirements(&mut self, entries: Vec<RequirementEntry>, path: &FieldPath) -> Vec<Requirement> {
        let requirements =
            entries.into_iter().map(|RequirementEntry { key, operator, values }| Requirement { key, operator, values });
        requirements
            .enumerate()
            .inspect(|(index, requirement)| self.check_requirement(requirement, &path.clone().index(*index)))
            .map(|(_, requirement)| requirement)
            .collect()
    }

    /// An invalid requirement, once injected, would have the API server refuse every pod of the pool.
    fn check_requirement(&mut self, requirement: &Requirement, path: &FieldPath) {
        let is_comparison = matches!(requirement.operator, Operator::Gt | Operator::Lt);
        if !is_label_key(&requirement.key) {
            self.refuse(path, format!("{} is not a valid label key: use {KEY_SYNTAX}", quoted(&requirement.key)));
        } else if !requirement.has_valid_arity() || (is_comparison && requirement.bound().is_none()) {
            self.refuse(
                path,
                "In and NotIn need values, Exists and DoesNotExist take none, and Gt and Lt take one whole number",
            );
        } else if let Some(value) = requirement.values.iter().find(|value| !is_label_value(value)) {
            self.refuse(path, format!("{} is not a valid label value: use {VALUE_SYNTAX}", quoted(value)));
        }
    }
}

/// Whether `kinds` accepts this name.
pub fn is_valid_kind(kind: &str) -> bool {
    kind_fault(kind).is_none()
}

fn kind_fault(kind: &str) -> Option<String> {
    let (near, edits) = nearest(kind, WORKLOAD_KINDS.iter().map(|known| known.kind))?;
    let controller = WORKLOAD_KINDS.iter().find(|known| known.kind == near)?.controller;
    // Other owners' kinds are free-form, so only near misses of the built-in ones are refused.
    (kind != controller && (edits <= 1 || !kind.starts_with(char::is_uppercase)))
        .then(|| format!("matches no pod. Did you mean \"{controller}\"?"))
}

fn sender_fault(name: &str) -> Option<String> {
    if GROUPS_OF_EVERYONE.contains(&name) {
        Some("holds everyone, so it would grant this to anyone: name a narrower group".to_owned())
    } else {
        (name.is_empty() || name.contains('*')).then(|| "matches nobody: users and groups are exact names".to_owned())
    }
}
