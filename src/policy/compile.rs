//! From files to a [`Policy`], or to every reason why they cannot be one.
//!
//! A policy is one `kind: Policy` and any number of `kind: PolicyPart`. Each file is checked by itself, then the pools of
//! all are ranked and indexed, and last come the checks that concern several pools.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::compile_matcher::MatcherUse;
use super::compile_pool::Compiled;
use super::each::{self, EACH};
use super::exemption::parse_expiry;
use super::file::{Level, MatcherEntry, ModeEntry, PartFile, PolicyFile};
use super::pool_index::PoolIndex;
use super::{
    ANY_VALUE, DEFAULT_OWN_NAMESPACE, Declared, DeclaredTaints, Exemption, Family, Globs, Matcher, NamespaceMode,
    Policy, Pool, PoolId, Severity,
};
use crate::field_path::FieldPath;
use crate::model::TaintSpelling;
use crate::model::names::{is_dns_label, is_label_value};
use crate::text::{likely_meant, quoted, unknown_name};
use crate::yaml::{self, Element, Source, SourceError, Span};

const MAX_REPORTED_ERRORS: usize = 20;

/// Why a policy was refused: one located error a line.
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

/// Where a pool or an exemption is written: in which file, and at which place in its list there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct EntryPosition {
    pub file: usize,
    pub index: usize,
}

impl Policy {
    /// Loads a policy that may name the rules in `rule_ids`. The first file is the `Policy`, and the rest are its parts.
    pub fn load(files: &[Source], rule_ids: &[&str]) -> Result<Self, LoadError> {
        let roots = files.iter().map(only_document).collect::<Result<Vec<_>, _>>()?;
        let Some(main) = roots.first() else { return Err(SourceError::new("the policy", "has no file").into()) };
        let mut main: PolicyFile = main.decode().map_err(|error| files[0].locate(error))?;
        let mut parts = vec![main.take_part()];
        for (root, source) in roots.iter().zip(files).skip(1) {
            parts.push(root.decode().map_err(|error| source.locate(error))?);
        }

        let mut compiler = Compiler { roots: &roots, file: 0, rule_ids, each_value: None, errors: Vec::new() };
        let policy = compiler.policy(main, parts, files);
        if compiler.errors.is_empty() {
            return Ok(policy);
        }
        compiler.errors.sort_by_key(|(file, span, _)| (*file, span.start));
        let located = compiler.errors.iter().map(|(file, span, why)| files[*file].locate(yaml::Error::at(span, why)));
        Err(LoadError(located.collect()))
    }
}

pub(super) fn only_document(source: &Source) -> Result<Element<'_>, SourceError> {
    let mut documents = yaml::documents(&source.text).map(|document| document.map_err(|error| source.locate(error)));
    let empty = || {
        SourceError::new(
            &source.name,
            "the policy is empty: it needs at least \"apiVersion: taintgate.dev/v1\" and \"kind: Policy\"",
        )
    };
    let root = documents.next().ok_or_else(empty)??;
    if let Some(second) = documents.next().transpose()? {
        let message = "a policy file holds one document: merge this one into the first, or give it a file of its own";
        return Err(source.locate(yaml::Error::at(&second.span, message)));
    }
    refuse_repeated_keys(&root).map_err(|error| source.locate(error))?;
    Ok(root)
}

/// YAML lets the last of two equal keys win, which would silently drop half a policy.
pub(crate) fn refuse_repeated_keys(node: &Element<'_>) -> Result<(), yaml::Error> {
    if let Some(lost) = node.written_entries().iter().find(|entry| entry.is_overridden && !entry.is_merged) {
        return Err(yaml::Error::at(
            &lost.key_span,
            format!("{} is set again further down, so this one would be lost: keep one", quoted(&lost.key)),
        ));
    }
    node.entries().map(|entry| &entry.value).chain(node.list().unwrap_or_default()).try_for_each(refuse_repeated_keys)
}

pub(super) struct Compiler<'a> {
    roots: &'a [Element<'a>],
    /// The file that paths now refer to.
    pub file: usize,
    rule_ids: &'a [&'a str],
    /// While a family is checked, the value that `$(each)` is taken to have.
    pub each_value: Option<String>,
    errors: Vec<(usize, Span, String)>,
}

/// The lists of all the files together.
#[derive(Default)]
struct Lists {
    pools: Vec<Compiled>,
    known_taints: Vec<(String, Declared)>,
    known_device_taints: Vec<(String, Declared)>,
    exemptions: Vec<Exemption>,
}

impl Compiler<'_> {
    pub(super) fn refuse(&mut self, path: &FieldPath, message: impl Into<String>) {
        self.refuse_at(self.roots[self.file].locate(path), message.into());
    }

    pub(super) fn refuse_in_pool(&mut self, pool: &Pool, field: &'static str, message: impl Into<String>) {
        self.file = pool.position.file;
        self.refuse(&FieldPath::of(&["pools"]).index(pool.position.index).key(field), message);
    }

    /// One place gets one error, although a family's entry is checked once for each value.
    fn refuse_at(&mut self, span: Span, message: String) {
        let is_repeat = |(file, earlier, said): &(usize, Span, String)| {
            (*file, earlier) == (self.file, &span)
                && (*said == message || self.each_value.is_some() || said.contains(EACH))
        };
        if !self.is_full() && !self.errors.iter().any(is_repeat) {
            self.errors.push((self.file, span, message));
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.errors.len() >= MAX_REPORTED_ERRORS
    }

    pub(super) fn node_at(&self, path: &FieldPath) -> Option<&Element<'_>> {
        path.steps().iter().try_fold(&self.roots[self.file], Element::child)
    }

    /// The text as its syntax is to be checked: in a family, with a value filled in.
    pub(super) fn filled<'t>(&self, text: &'t str) -> Cow<'t, str> {
        match &self.each_value {
            Some(value) if each::is_template(text) => each::fill(text, value).into(),
            _ => text.into(),
        }
    }

    fn policy(&mut self, main: PolicyFile, parts: Vec<PartFile>, files: &[Source]) -> Policy {
        let mut lists = Lists::default();
        for (file, part) in parts.into_iter().enumerate() {
            self.file = file;
            if files[file].text.contains(EACH) {
                self.refuse_each_outside_families();
            }
            self.add_part(part, &mut lists);
        }
        self.file = 0;
        self.check_settings(&main);
        let at = |key| FieldPath::of(&[key]);
        let modes = main.modes.into_iter().enumerate();
        let modes: Vec<_> = modes.map(|(index, entry)| self.namespace_mode(entry, &at("modes").index(index))).collect();
        let node_agent_namespaces =
            main.node_agent_namespaces.map(|patterns| self.namespace_globs(&patterns, &at("nodeAgentNamespaces")));

        let (pools, families) = rank(lists.pools);
        let every_pool: Vec<_> = pools.iter().chain(families.iter().map(|family| &family.template)).cloned().collect();
        let mut matchers: Vec<&Matcher> = modes.iter().map(|entry| &entry.matcher).collect();
        matchers.extend(every_pool.iter().flat_map(|pool| pool.workloads.iter().chain(pool.allow.iter().flatten())));
        matchers.extend(lists.exemptions.iter().map(|exemption| &exemption.matcher));
        let severity = |level| match level {
            Level::Deny => Some(Severity::Deny),
            Level::Warn => Some(Severity::Warn),
            Level::Off => None,
        };
        let policy = Policy {
            mode: main.mode,
            is_mode_forced: false,
            hash: Policy::hash_of(files),
            own_namespace: DEFAULT_OWN_NAMESPACE.to_owned(),
            taints: DeclaredTaints::of_nodes(&every_pool, &lists.known_taints),
            device_taints: DeclaredTaints::of_devices(&lists.known_device_taints),
            node_agent_namespaces,
            max_toleration_seconds: main.max_toleration_seconds,
            reads_namespace_labels: !families.is_empty()
                || matchers.iter().any(|own| !own.namespace_selector.is_empty()),
            reads_resources: matchers.iter().any(|matcher| matcher.resources.is_some()),
            reads_device_classes: matchers.iter().any(|matcher| matcher.device_classes.is_some()),
            has_reserved_pools: every_pool.iter().any(|pool| pool.is_reserved()),
            pool_names: pools.iter().map(|pool| pool.name.as_str()).collect(),
            ignore_namespaces: main.ignore_namespaces.into_iter().chain(["kube-system".to_owned()]).collect(),
            severities: main.rules.into_iter().map(|(id, level)| (id, severity(level))).collect(),
            index: PoolIndex::new(&pools),
            pool_by_name: self.by_name(&every_pool, files),
            exemptions: lists.exemptions,
            modes,
            families,
            pools,
        };
        self.check_exempted_pools(&policy);
        if policy.has_reserved_pools {
            self.refuse_back_doors(&policy, &every_pool);
        }
        policy
    }

    fn check_settings(&mut self, main: &PolicyFile) {
        for (index, name) in main.ignore_namespaces.iter().enumerate() {
            if !is_dns_label(name) {
                let why = "is not a namespace name. This list takes exact names, because the API server applies it";
                self.refuse(&FieldPath::of(&["ignoreNamespaces"]).index(index), format!("{} {why}", quoted(name)));
            }
        }
        if main.max_toleration_seconds.is_some_and(i64::is_negative) {
            self.refuse(&FieldPath::of(&["maxTolerationSeconds"]), "maxTolerationSeconds cannot be negative");
        }
        for entry in self.roots[0].get("rules").into_iter().flat_map(Element::entries) {
            if !self.rule_ids.contains(&&*entry.key) {
                self.refuse_at(entry.key_span.clone(), unknown_name("rule", &entry.key, self.rule_ids));
            }
        }
    }

    fn add_part(&mut self, part: PartFile, lists: &mut Lists) {
        for (index, entry) in part.pools.iter().enumerate() {
            self.add_pools(entry, index, &mut lists.pools);
        }
        for (field, texts, known) in [
            ("knownTaints", &part.known_taints, &mut lists.known_taints),
            ("knownDeviceTaints", &part.known_device_taints, &mut lists.known_device_taints),
        ] {
            for (index, text) in texts.iter().enumerate() {
                // Only a device's taint can have this effect. It keeps nothing off, so the key is all that matters.
                let text = if field == "knownDeviceTaints" { text.trim_end_matches(":None") } else { text };
                match known_taint(text) {
                    Ok(taint) => known.push(taint),
                    Err(why) => self.refuse(&FieldPath::of(&[field]).index(index), why),
                }
            }
        }
        for (index, entry) in part.exemptions.iter().enumerate() {
            lists.exemptions.push(self.exemption(entry, index));
        }
    }

    fn refuse_each_outside_families(&mut self) {
        fn find_each(node: &Element<'_>, found: &mut Vec<Span>) {
            if node.text().is_some_and(each::is_template) {
                found.push(node.written());
            }
            for entry in node.entries() {
                if each::is_template(&entry.key) {
                    found.push(entry.key_span.clone());
                }
                find_each(&entry.value, found);
            }
            node.list().unwrap_or_default().iter().for_each(|item| find_each(item, found));
        }
        let mut found = Vec::new();
        for entry in self.roots[self.file].entries() {
            if entry.key != "pools" {
                find_each(&entry.value, &mut found);
                continue;
            }
            for pool in entry.value.list().unwrap_or_default() {
                find_each(pool.get("each").unwrap_or(pool), &mut found);
            }
        }
        for span in found {
            self.refuse_at(
                span,
                format!("{EACH} stands for a value only in the other fields of a pool that has \"each\""),
            );
        }
    }

    fn namespace_mode(&mut self, entry: ModeEntry, path: &FieldPath) -> NamespaceMode {
        let ModeEntry { mode, namespaces, namespace_selector } = entry;
        let entry = MatcherEntry { namespaces, namespace_selector, ..MatcherEntry::default() };
        NamespaceMode { matcher: self.matcher(&entry, path, MatcherUse::Modes), mode }
    }

    fn exemption(&mut self, entry: &MatcherEntry, index: usize) -> Exemption {
        let path = FieldPath::of(&["exemptions"]).index(index);
        let reason = entry.reason.clone().unwrap_or_default();
        if reason.trim().is_empty() {
            self.refuse(&path, "an exemption needs a \"reason\"");
        }
        let rules = entry.rules.clone().unwrap_or_default();
        if rules.is_empty() {
            self.refuse(&path, "an exemption needs \"rules\": the ids of the rules that it silences");
        }
        for (index, id) in rules.iter().enumerate() {
            if !self.rule_ids.contains(&id.as_str()) {
                self.refuse(&path.clone().key("rules").index(index), unknown_name("rule", id, self.rule_ids));
            }
        }
        let expires = entry.expires.as_deref().and_then(parse_expiry);
        if let (Some(text), None) = (&entry.expires, expires) {
            let forms = "use a date such as 2027-03-01, or a time such as 2027-03-01T18:00:00Z";
            self.refuse(&path.clone().key("expires"), format!("{} is not a date: {forms}", quoted(text)));
        }
        Exemption {
            matcher: self.matcher(entry, &path, MatcherUse::Exemptions),
            pools: self.names(&entry.pools, &path.key("pools"), |_| None).map(Globs::new),
            position: EntryPosition { file: self.file, index },
            reason,
            rules,
            expires,
        }
    }

    fn by_name(&mut self, pools: &[Arc<Pool>], files: &[Source]) -> FxHashMap<String, Arc<Pool>> {
        let mut by_name = FxHashMap::default();
        for pool in pools {
            if let Some(first) = by_name.insert(pool.name.clone(), pool.clone()) {
                let mut message = format!("two pools are named {}", quoted(&pool.name));
                if first.position.file != pool.position.file {
                    message += &format!(". The other is in {}", files[first.position.file].name);
                }
                self.refuse_in_pool(pool, "name", message);
            }
        }
        by_name.retain(|_, pool| !pool.is_template());
        by_name
    }

    /// An exemption for a misspelt pool would silently cover nothing.
    fn check_exempted_pools(&mut self, policy: &Policy) {
        for exemption in &policy.exemptions {
            self.file = exemption.position.file;
            let path = FieldPath::of(&["exemptions"]).index(exemption.position.index).key("pools");
            let written = self.node_at(&path).and_then(Element::list).unwrap_or_default();
            let patterns: Vec<_> = written.iter().map(|name| name.text().unwrap_or_default().to_owned()).collect();
            for (index, pattern) in patterns.iter().enumerate() {
                if !names_a_pool(policy, pattern) {
                    let meant = likely_meant(pattern, policy.pools.iter().map(|pool| pool.name.as_str()));
                    let hint = meant.map(|name| format!(" Did you mean \"{name}\"?")).unwrap_or_default();
                    self.refuse(&path.clone().index(index), format!("unknown pool {}.{hint}", quoted(pattern)));
                }
            }
        }
    }
}

impl Policy {
    /// Identifies the text of a policy's files.
    pub fn hash_of(files: &[Source]) -> String {
        let texts: Vec<_> = files.iter().map(|file| file.text.as_str()).collect();
        crate::text::fingerprint(texts.join("\0").as_bytes())
    }
}

fn names_a_pool(policy: &Policy, pattern: &str) -> bool {
    if !Globs::has_wildcard(pattern) {
        return policy.pool(pattern, None).is_some();
    }
    let globs = Globs::new(vec![pattern.to_owned()]);
    let has_member = |family: &Family| globs.may_overlap(&Globs::new(vec![each::fill(&family.template.name, "*")]));
    is_label_value(&Globs::example(pattern))
        && (policy.pools.iter().any(|pool| globs.matches(&pool.name)) || policy.families.iter().any(has_member))
}

/// Puts the pools in the order in which they are tried, and sets the families apart.
fn rank(mut all: Vec<Compiled>) -> (Vec<Arc<Pool>>, Vec<Family>) {
    // A pool that is written out replaces the one that `each.values` would make with its taints.
    let taints_of = |pool: &Pool| pool.hard_taints().map(|own| own.taint.clone()).collect::<BTreeSet<_>>();
    if all.iter().any(|compiled| matches!(compiled, Compiled::Listed { gives_way: true, .. })) {
        let written = all.iter().filter(|compiled| matches!(compiled, Compiled::Written(_)));
        let written: BTreeSet<_> = written.map(|compiled| taints_of(compiled.pool())).collect();
        all.retain(
            |own| !matches!(own, Compiled::Listed { pool, gives_way: true } if written.contains(&taints_of(pool))),
        );
    }

    all.sort_by_key(|compiled| std::cmp::Reverse(compiled.pool().priority));
    let (mut pools, mut templates) = (Vec::new(), Vec::new());
    for (rank, compiled) in all.into_iter().enumerate() {
        let ranked = |pool: Pool| Pool { id: PoolId { rank, ..pool.id }, ..pool };
        match compiled {
            Compiled::Written(pool) | Compiled::Listed { pool, .. } => pools.push(Arc::new(ranked(pool))),
            Compiled::Template { pool, namespace_label } => templates.push((namespace_label, ranked(pool))),
        }
    }
    let families = templates.into_iter().map(|(label, template)| Family::new(label, template, &pools)).collect();
    (pools, families)
}

fn known_taint(text: &str) -> Result<(String, Declared), String> {
    let spelling = TaintSpelling::split(text)?;
    let value = spelling.value.filter(|value| *value != ANY_VALUE);
    TaintSpelling { key: &Globs::example(spelling.key), value, effect: None }.check_syntax()?;
    // A bare key says nothing about values. With an effect it is a whole taint, whose value is empty.
    let value = spelling.value.unwrap_or(if spelling.effect.is_some() { "" } else { ANY_VALUE });
    Ok((spelling.key.to_owned(), Declared { value: value.to_owned(), effect: spelling.effect, pool: None }))
}
