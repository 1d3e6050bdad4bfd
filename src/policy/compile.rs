//! From a file to a [`Policy`], or to every reason why the file cannot be one.

use std::fmt;

use rustc_hash::FxHashMap;

use super::compile_matcher::Role;
use super::file::{Level, PolicyFile};
use super::pool_index::PoolIndex;
use super::{ANY_VALUE, DEFAULT_OWN_NAMESPACE, Declared, DeclaredTaints, Exemption, Matcher, Policy, Severity};
use crate::field_path::FieldPath;
use crate::model::TaintSpelling;
use crate::model::names::is_dns_label;
use crate::text::{quoted, unknown_name};
use crate::yaml::{self, Node, Source, SourceError};

pub const MAX_POLICY_MIB: u64 = 16;
const MAX_REPORTED_ERRORS: usize = 20;

/// Why a policy file was refused: one located error a line.
#[derive(Debug, thiserror::Error)]
pub struct LoadError(pub Vec<SourceError>);

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.0.iter().map(SourceError::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl From<SourceError> for LoadError {
    fn from(error: SourceError) -> Self {
        Self(vec![error])
    }
}

impl Policy {
    /// Loads a policy that may name the rules in `rule_ids`.
    pub fn load(source: &Source, rule_ids: &[&str]) -> Result<Self, LoadError> {
        let root = only_document(source)?;
        let file = refuse_repeated_keys(&root).and_then(|()| root.decode()).map_err(|error| source.locate(error))?;
        let mut compiler = Compiler { root: &root, rule_ids, errors: Vec::new() };
        let policy = compiler.policy(file, source);
        if compiler.errors.is_empty() {
            return Ok(policy);
        }
        compiler.errors.sort_by_key(|error| error.span.as_ref().map(|span| span.start));
        Err(LoadError(compiler.errors.into_iter().map(|error| source.locate(error)).collect()))
    }
}

fn only_document(source: &Source) -> Result<Node<'_>, SourceError> {
    let mut documents = yaml::documents(&source.text).map(|document| document.map_err(|error| source.locate(error)));
    let empty = || {
        SourceError::new(
            &source.name,
            "the policy is empty: it needs at least \"apiVersion: taintgate.dev/v1\" and \"kind: Policy\"",
        )
    };
    let root = documents.next().ok_or_else(empty)??;
    match documents.next().transpose()? {
        Some(second) => Err(source
            .locate(yaml::Error::at(&second.span, "a policy file holds one document: merge this one into the first"))),
        None => Ok(root),
    }
}

/// YAML lets the last of two equal keys win, which would silently drop half a policy.
fn refuse_repeated_keys(node: &Node<'_>) -> Result<(), yaml::Error> {
    if let Some(lost) = node.written_entries().iter().find(|entry| entry.is_overridden && !entry.is_merged) {
        return Err(yaml::Error::at(
            &lost.key_span,
            format!("{} is set again further down, so this one would be lost: keep one", quoted(&lost.key)),
        ));
    }
    node.entries().map(|entry| &entry.value).chain(node.list().unwrap_or_default()).try_for_each(refuse_repeated_keys)
}

pub(super) struct Compiler<'a> {
    root: &'a Node<'a>,
    rule_ids: &'a [&'a str],
    errors: Vec<yaml::Error>,
}

impl Compiler<'_> {
    pub(super) fn refuse(&mut self, path: &FieldPath, message: impl Into<String>) {
        if self.errors.len() < MAX_REPORTED_ERRORS {
            self.errors.push(yaml::Error::at(&self.root.locate(path), message));
        }
    }

    fn policy(&mut self, file: PolicyFile, source: &Source) -> Policy {
        let at = |key| FieldPath::of(&[key]);
        for (index, name) in file.ignore_namespaces.iter().enumerate().filter(|(_, name)| !is_dns_label(name)) {
            self.refuse(
                &at("ignoreNamespaces").index(index),
                format!(
                    "{} is not a namespace name. This list takes exact names, because the API server applies it",
                    quoted(name)
                ),
            );
        }
        if file.max_toleration_seconds.is_some_and(i64::is_negative) {
            self.refuse(&at("maxTolerationSeconds"), "maxTolerationSeconds cannot be negative");
        }
        for id in file.rules.keys().filter(|id| !self.rule_ids.contains(&id.as_str())) {
            let span = self
                .root
                .get("rules")
                .and_then(|rules| rules.entry(id))
                .map_or(&self.root.span, |entry| &entry.key_span);
            self.errors.push(yaml::Error::at(span, unknown_name("rule", id, self.rule_ids)));
        }

        let pools: Vec<_> = file.pools.into_iter().enumerate().map(|(id, entry)| self.pool(id, entry)).collect();
        let mut pool_by_name = FxHashMap::default();
        for pool in pools.iter().filter(|pool| pool_by_name.insert(pool.name.clone(), pool.id).is_some()) {
            self.refuse(&at("pools").index(pool.id).key("name"), format!("two pools are named {}", quoted(&pool.name)));
        }
        let known = file.known_taints.iter().enumerate();
        let known: Vec<_> = known
            .filter_map(|(index, text)| {
                known_taint(text).map_err(|why| self.refuse(&at("knownTaints").index(index), why)).ok()
            })
            .collect();
        let exemptions: Vec<_> = file
            .exemptions
            .into_iter()
            .enumerate()
            .map(|(index, entry)| self.exemption(entry, &at("exemptions").index(index)))
            .collect();

        let pool_matchers = pools.iter().flat_map(|pool| pool.workloads.iter().chain(pool.allow.iter().flatten()));
        let mut matchers = pool_matchers.chain(exemptions.iter().map(|exemption| &exemption.matcher));
        let severity = |level| match level {
            Level::Deny => Some(Severity::Deny),
            Level::Warn => Some(Severity::Warn),
            Level::Off => None,
        };
        let policy = Policy {
            mode: file.mode,
            hash: crate::text::fingerprint(source.text.as_bytes()),
            own_namespace: DEFAULT_OWN_NAMESPACE.to_owned(),
            taints: DeclaredTaints::new(&pools, &known),
            node_agent_namespaces: file
                .node_agent_namespaces
                .map(|patterns| self.namespace_globs(patterns, &at("nodeAgentNamespaces"))),
            max_toleration_seconds: file.max_toleration_seconds,
            reads_namespace_labels: matchers.any(|matcher: &Matcher| !matcher.namespace_selector.is_empty()),
            has_reserved_pools: pools.iter().any(super::Pool::is_reserved),
            pool_names: pools.iter().map(|pool| pool.name.as_str()).collect(),
            ignore_namespaces: file.ignore_namespaces.into_iter().chain(["kube-system".to_owned()]).collect(),
            severities: file.rules.into_iter().map(|(id, level)| (id, severity(level))).collect(),
            index: PoolIndex::new(&pools),
            exemptions,
            pool_by_name,
            pools,
        };
        if policy.has_reserved_pools {
            self.refuse_back_doors(&policy);
        }
        policy
    }

    fn exemption(&mut self, mut entry: super::file::MatcherEntry, path: &FieldPath) -> Exemption {
        if entry.reason.take().is_none_or(|reason| reason.trim().is_empty()) {
            self.refuse(path, "an exemption needs a \"reason\"");
        }
        let rules = entry.rules.take().unwrap_or_default();
        if rules.is_empty() {
            self.refuse(path, "an exemption needs \"rules\": the ids of the rules that it silences");
        }
        let rule_ids = self.rule_ids;
        for (index, id) in rules.iter().enumerate().filter(|(_, id)| !rule_ids.contains(&id.as_str())) {
            self.refuse(&path.clone().key("rules").index(index), unknown_name("rule", id, rule_ids));
        }
        Exemption { matcher: self.matcher(entry, path, Role::Grant), rules }
    }
}

fn known_taint(text: &str) -> Result<(String, Declared), String> {
    let spelling = TaintSpelling::split(text)?;
    let key_without_globs = spelling.key.replace(['*', '?'], "x");
    TaintSpelling { key: &key_without_globs, value: spelling.value.filter(|value| *value != ANY_VALUE), effect: None }
        .check_syntax()?;
    // A bare key says nothing about values. With an effect it is a whole taint, whose value is empty.
    let value = spelling.value.unwrap_or(if spelling.effect.is_some() { "" } else { ANY_VALUE });
    Ok((spelling.key.to_owned(), Declared { value: value.to_owned(), effect: spelling.effect, pool: None }))
}
