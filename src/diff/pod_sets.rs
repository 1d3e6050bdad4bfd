//! Subtracts the pods that some matchers select from those that others do.
//!
//! A matcher that no single one of the others covers is cut in two, and each half is tried again. Lists are cut between
//! their entries, and selectors along a requirement of one of the others. That is exact but for globs, where several may
//! together cover one: a remainder is certain only if a name can be found that shows it.

use std::collections::BTreeMap;
use std::slice;

use super::joined;
use crate::model::{NAMESPACE_NAME_LABEL, NodeConstraints, Operator, Requirement, can_all_hold};
use crate::policy::{Globs, Matcher};

/// Selectors can be written so that the cuts grow exponentially. Past this many, the rest is reported as uncertain.
const MAX_SELECTOR_CUTS: usize = 256;

/// Some of the pods that remain.
pub(super) struct Pods {
    pub matcher: Matcher,
    pub words: String,
    pub is_certain: bool,
}

impl Pods {
    pub fn everyone() -> [Self; 1] {
        [Self { matcher: Matcher::default(), words: describe(&Matcher::default()), is_certain: true }]
    }

    pub fn possibly_everyone() -> [Self; 1] {
        Self::everyone().map(|pods| Self { is_certain: false, ..pods })
    }
}

/// The pods that one of `whole` matches and none of `taken` does.
pub(super) fn minus(whole: &[Matcher], taken: &[Matcher]) -> Vec<Pods> {
    if whole == taken {
        return Vec::new();
    }
    let taken: Vec<_> = taken.iter().map(by_names).collect();
    let mut subtraction = Subtraction { cuts_left: MAX_SELECTOR_CUTS, remainders: Vec::new() };
    for matcher in whole.iter().map(by_names).filter(|matcher| !taken.contains(matcher)) {
        subtraction.subtract(matcher, &taken.iter().collect::<Vec<_>>());
    }
    // What was cut apart only by namespace is said in one line.
    let mut merged = BTreeMap::<_, (Matcher, Vec<String>)>::new();
    for (mut matcher, is_certain) in subtraction.remainders {
        let names = matcher.namespaces.take().map_or_else(|| vec!["*".to_owned()], |globs| patterns(&globs));
        merged.entry((describe(&matcher), is_certain)).or_insert((matcher, Vec::new())).1.extend(names);
    }
    let to_pods = |((_, is_certain), (matcher, names)): ((String, bool), (Matcher, Vec<String>))| {
        let matcher = Matcher { namespaces: Some(Globs::new(names)), ..matcher };
        Pods { words: describe(&matcher), matcher, is_certain }
    };
    merged.into_iter().map(to_pods).collect()
}

/// The namespaces that both matchers select and none of `taken` does. The matchers have only namespace fields.
pub(super) fn both_minus(first: &Matcher, second: &Matcher, taken: &[Matcher]) -> Vec<Pods> {
    let (first, second) = (by_names(first), by_names(second));
    let namespace_selector = [first.namespace_selector, second.namespace_selector].concat();
    let within = |pattern: &str| {
        let namespaces = Some(Globs::new(vec![pattern.to_owned()]));
        Matcher { namespaces, namespace_selector: namespace_selector.clone(), ..Matcher::default() }
    };
    let [ours, theirs] = [first.namespaces, second.namespaces].map(|own| own.unwrap_or_else(|| one_glob("*")));
    let (mut exact, mut unsure) = (Vec::new(), Vec::new());
    for pattern in ours.patterns() {
        if theirs.covers_pattern(pattern) {
            exact.push(within(pattern));
            continue;
        }
        let own = one_glob(pattern);
        for other in theirs.patterns().filter(|other| own.may_overlap(&one_glob(other))) {
            if own.covers_pattern(other) {
                exact.push(within(other));
            } else if !minus(&[within(other)], taken).is_empty() {
                // No one pattern spells what two such patterns share.
                unsure.extend(
                    minus(&[within(pattern)], taken).into_iter().map(|pods| Pods { is_certain: false, ..pods }),
                );
            }
        }
    }
    minus(&exact, taken).into_iter().chain(unsure).collect()
}

struct Subtraction {
    cuts_left: usize,
    /// Each with whether it is certain to hold a pod that nothing takes.
    remainders: Vec<(Matcher, bool)>,
}

impl Subtraction {
    fn subtract(&mut self, matcher: Matcher, taken: &[&Matcher]) {
        let known = with_name_label(&matcher);
        let is_empty = known.namespaces.as_ref().is_some_and(|globs| globs.patterns().next().is_none())
            || !can_all_hold(&[], &known.namespace_selector)
            || !can_all_hold(&[], &known.pod_selector);
        if is_empty || taken.iter().any(|own| own.covers(&known)) {
            return;
        }
        let near: Vec<_> = taken.iter().copied().filter(|own| own.may_overlap(&known)).collect();
        if near.is_empty() {
            return self.remainders.push((matcher, true));
        }
        if let Some(halves) = cut_a_list(&matcher) {
            return halves.into_iter().for_each(|half| self.subtract(half, &near));
        }
        // Each list is now down to one entry or absent, and only a matcher whose lists cover those can take it all.
        let covers_lists = |own: &&&Matcher| without_selectors(own).covers(&known);
        let halves = near.iter().filter(covers_lists).find_map(|own| cut_a_selector(&matcher, &known, own));
        match halves {
            Some(halves) if self.cuts_left > 0 => {
                self.cuts_left -= 1;
                halves.into_iter().for_each(|half| self.subtract(half, &near));
            }
            Some(_) => self.remainders.push((matcher, false)),
            None => {
                let is_certain = has_free_name(&matcher, &near, |own| &own.namespaces)
                    && has_free_name(&matcher, &near, |own| &own.resources);
                self.remainders.push((matcher, is_certain));
            }
        }
    }
}

/// Whether the matcher's glob has a name that none of the globs has which only overlap it.
fn has_free_name(matcher: &Matcher, near: &[&Matcher], field: fn(&Matcher) -> &Option<Globs>) -> bool {
    let pattern = field(matcher).as_ref().and_then(|globs| globs.patterns().next()).unwrap_or("*");
    let overlapping = || near.iter().filter_map(|own| field(own).as_ref()).filter(|own| !own.covers_pattern(pattern));
    let mut names = ["q7z3q7z", "q", ""].into_iter().map(|filler| pattern.replace('*', filler).replace('?', "q"));
    names.any(|name| !name.is_empty() && !overlapping().any(|globs| globs.matches(&name)))
}

fn cut_a_list(matcher: &Matcher) -> Option<[Matcher; 2]> {
    fn halves<T: Clone>(list: Option<&[T]>) -> Option<[Option<Vec<T>>; 2]> {
        let list = list.filter(|list| list.len() > 1)?;
        let (first, second) = list.split_at(list.len() / 2);
        Some([Some(first.to_vec()), Some(second.to_vec())])
    }
    let glob_halves =
        |globs: &Option<Globs>| Some(halves(globs.as_ref().map(patterns).as_deref())?.map(|half| half.map(Globs::new)));
    let rest = || matcher.clone();
    if let Some(halves) = glob_halves(&matcher.namespaces) {
        Some(halves.map(|namespaces| Matcher { namespaces, ..rest() }))
    } else if let Some(halves) = glob_halves(&matcher.resources) {
        Some(halves.map(|resources| Matcher { resources, ..rest() }))
    } else if let Some(halves) = halves(matcher.service_accounts.as_deref()) {
        Some(halves.map(|service_accounts| Matcher { service_accounts, ..rest() }))
    } else if let Some(halves) = halves(matcher.device_classes.as_deref()) {
        Some(halves.map(|device_classes| Matcher { device_classes, ..rest() }))
    } else if let Some(halves) = halves(matcher.kinds.as_deref()) {
        Some(halves.map(|kinds| Matcher { kinds, ..rest() }))
    } else if let Some(halves) = halves(matcher.users.as_deref()) {
        Some(halves.map(|users| Matcher { users, ..rest() }))
    } else {
        Some(halves(matcher.groups.as_deref())?.map(|groups| Matcher { groups, ..rest() }))
    }
}

/// Cuts along the first requirement of `other` that `known`, which is all that holds of the matcher, leaves open.
fn cut_a_selector(matcher: &Matcher, known: &Matcher, other: &Matcher) -> Option<[Matcher; 2]> {
    let cut = |own: &[Requirement], known: &[Requirement], theirs: &[Requirement]| {
        let constraints = NodeConstraints::of_requirements(known);
        let open = theirs.iter().find(|wanted| !constraints.implies(slice::from_ref(wanted)))?;
        Some([open.clone(), negated(open)].map(|added| narrowed(own, added)))
    };
    if let Some(halves) = cut(&matcher.namespace_selector, &known.namespace_selector, &other.namespace_selector) {
        return Some(halves.map(|namespace_selector| by_names(&Matcher { namespace_selector, ..matcher.clone() })));
    }
    let halves = cut(&matcher.pod_selector, &known.pod_selector, &other.pod_selector)?;
    Some(halves.map(|pod_selector| Matcher { pod_selector, ..matcher.clone() }))
}

/// A matcher's selectors have neither `Gt` nor `Lt`.
fn negated(requirement: &Requirement) -> Requirement {
    let operator = match requirement.operator {
        Operator::In => Operator::NotIn,
        Operator::NotIn => Operator::In,
        Operator::DoesNotExist => Operator::Exists,
        Operator::Exists | Operator::Gt | Operator::Lt => Operator::DoesNotExist,
    };
    Requirement { operator, ..requirement.clone() }
}

/// The selector with one more requirement. Where it lists values they are struck out, which reads better.
fn narrowed(selector: &[Requirement], added: Requirement) -> Vec<Requirement> {
    let mut selector = selector.to_vec();
    match selector.iter_mut().find(|own| own.key == added.key && own.operator == Operator::In) {
        Some(listing) => listing.values.retain(|value| added.admits(Some(value))),
        None => selector.push(added),
    }
    selector
}

/// Namespaces that are listed under their name label move to `namespaces`, so that the two spellings compare.
fn by_names(matcher: &Matcher) -> Matcher {
    let mut matcher = matcher.clone();
    matcher.namespace_selector.retain(|own| match own.operator {
        _ if own.key != NAMESPACE_NAME_LABEL => true,
        Operator::In => {
            let mut names = own.values.clone();
            names.retain(|name| matcher.namespaces.as_ref().is_none_or(|globs| globs.matches(name)));
            matcher.namespaces = Some(Globs::new(names));
            false
        }
        Operator::Exists => false,
        _ => true,
    });
    matcher
}

/// The matcher with what its list of namespaces says about their name label.
fn with_name_label(matcher: &Matcher) -> Matcher {
    let mut known = matcher.clone();
    let (operator, values) = match &matcher.namespaces {
        Some(globs) if !globs.patterns().any(Globs::has_wildcard) => (Operator::In, patterns(globs)),
        _ => (Operator::Exists, Vec::new()),
    };
    known.namespace_selector.push(Requirement { key: NAMESPACE_NAME_LABEL.to_owned(), operator, values });
    known
}

fn without_selectors(matcher: &Matcher) -> Matcher {
    Matcher { namespace_selector: Vec::new(), pod_selector: Vec::new(), ..matcher.clone() }
}

fn patterns(globs: &Globs) -> Vec<String> {
    globs.patterns().map(str::to_owned).collect()
}

fn one_glob(pattern: &str) -> Globs {
    Globs::new(vec![pattern.to_owned()])
}

/// For example `the namespace ml: pods with the service account trainer`.
fn describe(matcher: &Matcher) -> String {
    let mut place = match &matcher.namespaces {
        Some(globs) if !globs.covers_pattern("*") => {
            let is_one = globs.patterns().count() == 1 && !globs.patterns().any(Globs::has_wildcard);
            format!("{} {}", if is_one { "the namespace" } else { "namespaces" }, joined(globs.patterns()))
        }
        _ => "every namespace".to_owned(),
    };
    if !matcher.namespace_selector.is_empty() {
        place += &format!(" labelled {}", joined(&matcher.namespace_selector));
    }
    match matcher.describe_pods() {
        Some(pods) => format!("{place}: pods {pods}"),
        None => place,
    }
}
