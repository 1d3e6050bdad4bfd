//! Matchers as data, and the one expression that evaluates them.
//!
//! A pod is described by *facts* such as `namespace shop`, `label app` and `label app=web`. A matcher is written as
//! clauses joined by ` & `, which must all hold. A clause lists facts joined by `|`, of which the pod must have one, or
//! after `!` none. A fact that starts with `~` is a regular expression, for a glob.

use std::collections::{BTreeMap, BTreeSet};

use super::cel::{self, Variables};
use crate::model::{Controller, Operator, Requirement};
use crate::policy::each::{self, EACH};
use crate::policy::{Globs, Matcher, Policy};

/// Up to this many label keys, it is quicker to look each up than to go through a pod's labels.
const FEW_KEYS: usize = 16;
/// Users and groups may be named anything, so the signs that structure a matcher are escaped in their names.
const ESCAPES: [(&str, &str); 3] = [("%", "%25"), ("&", "%26"), ("|", "%7C")];

const NAMESPACE_LABEL: &str = "namespace-label";

type SelectorOf = fn(&Matcher) -> &[Requirement];

struct Clause {
    is_negated: bool,
    facts: Vec<String>,
    /// What the index must hold for this clause to be found by it, unless some pod could meet it with none of that.
    index_keys: Option<Vec<String>>,
}

impl Clause {
    fn any_of<T: AsRef<str>>(kind: &str, names: impl IntoIterator<Item = T>) -> Self {
        let escape = |name: &str| ESCAPES.iter().fold(name.to_owned(), |name, (sign, code)| name.replace(sign, code));
        let facts: Vec<_> = names.into_iter().map(|name| format!("{kind} {}", escape(name.as_ref()))).collect();
        Self { is_negated: false, index_keys: Some(facts.clone()), facts }
    }

    fn of_globs(kind: &str, globs: &Globs) -> Self {
        let (mut facts, mut keys) = (Vec::new(), Vec::new());
        for pattern in globs.patterns() {
            let fact = format!("{kind} {pattern}");
            if Globs::has_wildcard(pattern) {
                facts.push(format!("~{}", cel::glob_regex(&fact, EACH)));
                keys.push(format!("{}*", Globs::prefix(&fact)));
            } else {
                facts.push(fact.clone());
                keys.push(fact);
            }
        }
        Self { is_negated: false, facts, index_keys: Some(keys) }
    }

    fn of_requirement(kind: &str, Requirement { key, operator, values }: &Requirement) -> Self {
        let clause = match operator {
            Operator::In | Operator::NotIn => Self::any_of(kind, values.iter().map(|value| format!("{key}={value}"))),
            // Loading refuses `Gt` and `Lt` in a label selector, as Kubernetes does.
            Operator::Exists | Operator::DoesNotExist | Operator::Gt | Operator::Lt => Self::any_of(kind, [key]),
        };
        if matches!(operator, Operator::NotIn | Operator::DoesNotExist) {
            return Self { is_negated: true, index_keys: None, ..clause };
        }
        clause
    }
}

fn clauses(matcher: &Matcher) -> Vec<Clause> {
    // Naming every field makes a new one a compile error here.
    let Matcher {
        namespaces,
        namespace_selector,
        pod_selector,
        service_accounts,
        resources,
        device_classes,
        kinds,
        users,
        groups,
    } = matcher;
    let mut clauses = Vec::new();
    clauses.extend(namespace_selector.iter().map(|wanted| Clause::of_requirement(NAMESPACE_LABEL, wanted)));
    clauses.extend(pod_selector.iter().map(|wanted| Clause::of_requirement("label", wanted)));
    clauses.extend(namespaces.iter().map(|globs| Clause::of_globs("namespace", globs)));
    clauses.extend(resources.iter().map(|globs| Clause::of_globs("resource", globs)));
    clauses.extend(service_accounts.iter().map(|names| Clause::any_of("account", names)));
    clauses.extend(kinds.iter().map(|kinds| Clause::any_of("kind", kinds.iter().map(Controller::name))));
    clauses.extend(users.iter().map(|names| Clause::any_of("user", names)));
    clauses.extend(groups.iter().map(|names| Clause::any_of("group", names)));
    // No pod has such a fact. The guard refuses those with claims, as ones that it cannot tell.
    clauses.extend(device_classes.iter().map(|names| Clause::any_of("device-class", names)));
    clauses
}

/// Such as `namespace ml|namespace ai & !label spot`.
pub(super) fn written(matcher: &Matcher) -> String {
    let write = |clause: Clause| format!("{}{}", if clause.is_negated { "!" } else { "" }, clause.facts.join("|"));
    clauses(matcher).into_iter().map(write).collect::<Vec<_>>().join(" & ")
}

/// Whether one of a list of written matchers holds. `value` is an expression to put in place of `$(each)`.
pub(super) fn any_holds(matchers: &str, value: Option<&str>) -> String {
    let fill = |value: String| format!(".replace({}, {value})", cel::text(EACH));
    let as_text = value.map(|value| fill(value.to_owned())).unwrap_or_default();
    let as_regex = value.map(|value| fill(format!("{value}.replace('.', '[.]')"))).unwrap_or_default();
    format!(
        "{matchers}.exists(matcher, matcher == '' || matcher.split(' & ').all(clause,
    clause.startsWith('!') != clause.substring(clause.startsWith('!') ? 1 : 0).split('|').exists(fact,
      fact.startsWith('~') ? variables.names.exists(name, name.matches(fact.substring(1){as_regex}))
      : fact{as_text} in variables.facts)))"
    )
}

fn every_matcher(policy: &Policy) -> impl Iterator<Item = &Matcher> {
    let pools = policy.pools_and_templates();
    let of_pools = pools.flat_map(|pool| pool.workloads.iter().chain(pool.allow.iter().flatten()));
    let of_modes = policy.modes.iter().map(|entry| &entry.matcher);
    of_pools.chain(of_modes).chain(policy.exemptions.iter().map(|exemption| &exemption.matcher))
}

/// Defines `facts`, with only those that some matcher asks about, and `names`, those among them that globs can match.
pub(super) fn define_facts(policy: &Policy, variables: &mut Variables) {
    let is_asked = |asks: fn(&Matcher) -> bool| every_matcher(policy).any(asks);
    let escaped = |name: &str| {
        ESCAPES.iter().fold(name.to_owned(), |name, (sign, code)| format!("{name}.replace('{sign}', '{code}')"))
    };

    let mut names = vec!["['namespace ' + request.namespace]".to_owned()];
    if is_asked(|matcher| matcher.resources.is_some()) {
        names.push("variables.requested.map(name, 'resource ' + name)".to_owned());
    }
    variables.define("names", cel::concat(names));

    let mut facts = vec!["variables.names".to_owned()];
    let selectors: [(_, _, SelectorOf); 2] = [
        ("label", "variables.labels", |matcher| &matcher.pod_selector),
        (NAMESPACE_LABEL, "variables.namespaceLabels", |matcher| &matcher.namespace_selector),
    ];
    for (kind, labels, selector) in selectors {
        let requirements: Vec<_> = every_matcher(policy).flat_map(selector).collect();
        for by_value in [true, false] {
            let asked = requirements.iter().filter(|wanted| wanted.values.is_empty() != by_value);
            let keys: BTreeSet<_> = asked.map(|wanted| wanted.key.as_str()).collect();
            let fact =
                if by_value { format!("'{kind} ' + key + '=' + {labels}[key]") } else { format!("'{kind} ' + key") };
            if keys.len() > FEW_KEYS || keys.iter().any(|key| each::is_template(key)) {
                facts.push(format!("{labels}.map(key, {fact})"));
            } else if !keys.is_empty() {
                facts.push(format!("{}.map(key, key in {labels}, {fact})", cel::texts(keys)));
            }
        }
    }
    if is_asked(|matcher| matcher.service_accounts.is_some()) {
        facts.push("['account ' + variables.account]".to_owned());
    }
    if is_asked(|matcher| matcher.kinds.is_some()) {
        facts.push("['kind ' + variables.controller]".to_owned());
    }
    if is_asked(|matcher| matcher.users.is_some() || matcher.groups.is_some()) {
        facts.push(format!(
            "(variables.isFromController ? [] : ['user ' + {}]\n  + request.userInfo.?groups.orValue([]).map(group, 'group ' + {}))",
            escaped("request.userInfo.username"),
            escaped("group"),
        ));
    }
    variables.define("facts", cel::concat(facts));
}

/// Files each named matcher under the rarest thing that its pods must have. Returns an expression for the names of
/// those that might hold, so that a pod costs the same with 1,000 of them as with 3.
pub(super) fn index<'m>(
    table: &str,
    matchers: impl Iterator<Item = (&'m str, &'m Matcher)>,
    variables: &mut Variables,
) -> String {
    let choices_of = |matcher| clauses(matcher).into_iter().filter_map(|clause| clause.index_keys).collect::<Vec<_>>();
    let entries: Vec<_> = matchers.map(|(name, matcher)| (name, choices_of(matcher))).collect();
    let mut popularity = BTreeMap::<&str, usize>::new();
    for key in entries.iter().flat_map(|(_, choices)| choices.iter().flatten()) {
        *popularity.entry(key).or_default() += 1;
    }
    let (mut filed, mut always) = (BTreeMap::<&str, BTreeSet<&str>>::new(), BTreeSet::new());
    for (name, choices) in &entries {
        match choices.iter().min_by_key(|keys| keys.iter().map(|key| popularity[key.as_str()]).max()) {
            Some(keys) => keys.iter().for_each(|key| _ = filed.entry(key).or_default().insert(name)),
            None => _ = always.insert(*name),
        }
    }

    let keys = keys_of_pod(filed.keys().copied());
    let table =
        variables.table(table, &filed.into_iter().map(|(key, names)| (key.to_owned(), cel::texts(names))).collect());
    if table.is_empty() {
        return cel::texts(always);
    }
    let found = format!("{keys}.map(key, {}, {})", table.has("key"), table.get("key", "[]"));
    cel::concat([cel::flattened(&found), cel::texts(always)])
}

/// A condition that holds for every pod that one of the matchers selects, and whether it reads the namespace's labels.
pub(super) fn might_hold<'m>(
    table: &str,
    matchers: impl Iterator<Item = &'m Matcher>,
    variables: &mut Variables,
) -> (String, bool) {
    let reads_namespace = |key: &String| key.starts_with(NAMESPACE_LABEL);
    let mut filed = BTreeSet::new();
    for matcher in matchers {
        let choices = clauses(matcher).into_iter().filter_map(|clause| clause.index_keys);
        match choices.min_by_key(|keys| keys.iter().any(reads_namespace)) {
            Some(keys) => filed.extend(keys),
            None => return ("true".to_owned(), false),
        }
    }
    let keys = || filed.iter().map(String::as_str);
    let table = variables.set(table, keys());
    (format!("{}.exists(key, {})", keys_of_pod(keys()), table.has("key")), filed.iter().any(reads_namespace))
}

/// What to look up among these keys of an index: the pod's facts, and the starts of its names that a glob may ask for.
fn keys_of_pod<'k>(filed: impl Iterator<Item = &'k str>) -> String {
    let prefixes = filed.filter(|key| !key.starts_with("user ") && !key.starts_with("group "));
    let lengths: BTreeSet<_> = prefixes.filter_map(|key| Some(key.strip_suffix('*')?.len())).collect();
    let start =
        |length| format!("variables.names.map(name, name.size() >= {length}, name.substring(0, {length}) + '*')");
    cel::concat(["variables.facts".to_owned()].into_iter().chain(lengths.into_iter().map(start)))
}
