//! Reasoning about a pod's node constraints without looking at any node.
//!
//! One pod can be compared with a thousand pools, so each of its terms is digested once, and each comparison then
//! costs only as much as the pool's requirements are long.

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Labels, Operator, PodSpec, Requirement};

/// In a term this short, looking for the very requirement is quicker than digesting the term.
const SHORT_TERM: usize = 8;

static NO_LABELS: Labels = Labels::new();

/// Whether some node could meet all of these.
pub fn can_all_hold(first: &[Requirement], second: &[Requirement]) -> bool {
    !NodeConstraints::of_requirements(first).contradicts(second)
}

/// A pod's `nodeSelector` and required node affinity, taken together.
pub struct NodeConstraints<'a> {
    selector: &'a Labels,
    /// A node must meet the selector and one of these.
    alternatives: Vec<Alternative<'a>>,
}

struct Alternative<'a> {
    requirements: &'a [Requirement],
    by_key: OnceCell<FxHashMap<&'a str, PossibleValues<'a>>>,
}

impl<'a> NodeConstraints<'a> {
    pub fn of(spec: &'a PodSpec) -> Self {
        let Some(terms) = spec.required_terms() else { return Self::of_selector(&spec.node_selector) };
        // An empty term matches no node.
        let terms = terms.iter().filter(|term| !term.is_empty());
        Self::new(&spec.node_selector, terms.map(|term| term.match_expressions.as_slice()))
    }

    pub fn of_selector(selector: &'a Labels) -> Self {
        Self::new(selector, [&[][..]])
    }

    pub fn of_requirements(requirements: &'a [Requirement]) -> Self {
        Self::new(&NO_LABELS, [requirements])
    }

    fn new(selector: &'a Labels, terms: impl IntoIterator<Item = &'a [Requirement]>) -> Self {
        let alternatives = terms.into_iter().map(|requirements| Alternative { requirements, by_key: OnceCell::new() });
        Self { selector, alternatives: alternatives.collect() }
    }

    /// Whether every node that the pod can match also meets `wanted`.
    pub fn implies(&self, wanted: &[Requirement]) -> bool {
        self.alternatives.iter().all(|own| {
            wanted.iter().all(|want| {
                (own.requirements.len() <= SHORT_TERM && own.requirements.contains(want))
                    || self.with_possible(own, &want.key, |possible| possible.implies(want))
            })
        })
    }

    /// Whether the pod can match no node that meets `wanted`.
    pub fn contradicts(&self, wanted: &[Requirement]) -> bool {
        let wanted = PossibleValues::by_key(wanted);
        let excludes = |own| wanted.iter().any(|(key, want)| self.with_possible(own, key, |own| !own.overlaps(want)));
        !self.alternatives.is_empty() && self.alternatives.iter().all(excludes)
    }

    /// Whether the pod says nothing of its own about the labels that `wanted` names. A quick way to rule out a contradiction.
    pub fn is_silent_on(&self, wanted: &[Requirement]) -> bool {
        let is_silent = |own: &Requirement| wanted.contains(own) || wanted.iter().all(|want| want.key != own.key);
        wanted.iter().all(|want| !self.selector.contains_key(&want.key))
            && self.alternatives.iter().flat_map(|own| own.requirements).all(is_silent)
    }

    /// The label keys of the selector and the first alternative, each with the values that it asks for.
    pub fn mentioned(&self) -> impl Iterator<Item = (&'a str, &'a [String])> {
        let selector = self.selector.iter().map(|(key, value)| (key.as_str(), std::slice::from_ref(value)));
        let term = self.alternatives.first().map_or(&[][..], |own| own.requirements);
        selector.chain(term.iter().map(|own| (own.key.as_str(), own.values.as_slice())))
    }

    /// Asks about the values that the selector and one alternative together leave for a label.
    fn with_possible(&self, own: &Alternative<'a>, key: &str, ask: impl Fn(&PossibleValues<'a>) -> bool) -> bool {
        let in_term = own.by_key.get_or_init(|| PossibleValues::by_key(own.requirements)).get(key);
        match (self.selector.get(key), in_term) {
            (None, Some(possible)) => ask(possible),
            (None, None) => ask(&PossibleValues::any()),
            (Some(value), _) => {
                let mut possible = PossibleValues::any();
                let is_left = in_term.is_none_or(|in_term| in_term.allows(value));
                possible.keep_only(if is_left { std::slice::from_ref(value) } else { &[] });
                ask(&possible)
            }
        }
    }
}

/// What one label may be on a matching node.
struct PossibleValues<'a> {
    may_be_absent: bool,
    /// `None` while the values are too many to list.
    only: Option<FxHashSet<&'a str>>,
    except: FxHashSet<&'a str>,
    /// Exclusive bounds. Once set, the value must be a number.
    between: Option<(i128, i128)>,
}

impl<'a> PossibleValues<'a> {
    const EVERY_NUMBER: (i128, i128) = (i64::MIN as i128 - 1, i64::MAX as i128 + 1);

    fn any() -> Self {
        Self { may_be_absent: true, only: None, except: FxHashSet::default(), between: None }
    }

    fn by_key(requirements: &'a [Requirement]) -> FxHashMap<&'a str, Self> {
        let mut by_key = FxHashMap::default();
        for requirement in requirements {
            by_key.entry(requirement.key.as_str()).or_insert_with(Self::any).narrow(requirement);
        }
        by_key.values_mut().for_each(Self::tighten);
        by_key
    }

    fn keep_only(&mut self, values: &'a [String]) {
        let values = values.iter().map(String::as_str);
        self.only = Some(values.filter(|value| self.only.as_ref().is_none_or(|only| only.contains(value))).collect());
        self.may_be_absent = false;
    }

    fn narrow(&mut self, requirement: &'a Requirement) {
        let (low, high) = self.between.unwrap_or(Self::EVERY_NUMBER);
        match (requirement.operator, requirement.bound()) {
            (Operator::In, _) => self.keep_only(&requirement.values),
            (Operator::NotIn, _) => self.except.extend(requirement.values.iter().map(String::as_str)),
            (Operator::Exists, _) => {}
            (Operator::Gt, Some(bound)) => self.between = Some((low.max(bound.into()), high)),
            (Operator::Lt, Some(bound)) => self.between = Some((low, high.min(bound.into()))),
            (Operator::DoesNotExist | Operator::Gt | Operator::Lt, _) => self.only = Some(FxHashSet::default()),
        }
        self.may_be_absent &= requirement.admits(None);
    }

    /// Drops the listed values that other requirements rule out and, if all the rest are numbers, bounds them.
    fn tighten(&mut self) {
        let Some(mut only) = self.only.take() else { return };
        only.retain(|value| self.allows(value));
        let (top, bottom) = Self::EVERY_NUMBER;
        self.between = only.iter().try_fold((bottom, top), |(low, high), value| {
            let number = i128::from(value.parse::<i64>().ok()?);
            Some((low.min(number - 1), high.max(number + 1)))
        });
        self.only = Some(only);
    }

    fn allows(&self, value: &str) -> bool {
        let is_between = |(low, high)| {
            value.parse::<i64>().is_ok_and(|number| low < i128::from(number) && i128::from(number) < high)
        };
        self.only.as_ref().is_none_or(|only| only.contains(value))
            && !self.except.contains(value)
            && self.between.is_none_or(is_between)
    }

    fn overlaps(&self, other: &Self) -> bool {
        if self.may_be_absent && other.may_be_absent {
            return true;
        }
        if let Some(listed) = [&self.only, &other.only].into_iter().flatten().min_by_key(|only| only.len()) {
            return listed.iter().any(|value| self.allows(value) && other.allows(value));
        }
        // `NotIn` cannot empty a range: "07" is 7 too.
        let [ours, theirs] = [self, other].map(|values| values.between.unwrap_or(Self::EVERY_NUMBER));
        ours.1.min(theirs.1) - ours.0.max(theirs.0) >= 2
    }

    fn implies(&self, wanted: &Requirement) -> bool {
        if self.may_be_absent && !wanted.admits(None) {
            return false;
        }
        match (wanted.operator, &self.only, wanted.bound().map(i128::from).zip(self.between)) {
            (Operator::Exists, ..) => true,
            (Operator::NotIn, ..) => wanted.values.iter().all(|value| !self.allows(value)),
            (Operator::Gt, _, Some((bound, (low, _)))) => low >= bound,
            (Operator::Lt, _, Some((bound, (_, high)))) => high <= bound,
            // This stops at the first value that is not wanted.
            (_, Some(only), _) => only.iter().all(|value| wanted.admits(Some(value))),
            (_, None, _) => false,
        }
    }
}
