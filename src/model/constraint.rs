//! Reasoning about a pod's node constraints without looking at any node.

use std::collections::BTreeSet;

use super::{Labels, Operator, PodSpec, Requirement, Term};

/// A pod's `nodeSelector` and required node affinity, taken together.
#[derive(Clone, Copy)]
pub struct NodeConstraints<'a> {
    selector: &'a Labels,
    terms: Option<&'a [Term]>,
}

impl<'a> NodeConstraints<'a> {
    pub fn of(spec: &'a PodSpec) -> Self {
        Self { selector: &spec.node_selector, terms: spec.required_terms() }
    }

    /// The `nodeSelector` alone.
    #[must_use]
    pub fn without_affinity(self) -> Self {
        Self { terms: None, ..self }
    }

    /// Whether every node that the pod can match also meets `wanted`.
    pub fn implies(&self, wanted: &[Requirement]) -> bool {
        self.alternatives()
            .all(|own| wanted.iter().all(|want| own.contains(want) || self.possible(own, &want.key).implies(want)))
    }

    /// Whether the pod can match no node that meets `wanted`.
    pub fn contradicts(&self, wanted: &[Requirement]) -> bool {
        let excludes = |own: &'a [Requirement], key: &str| {
            let mut possible = self.possible(own, key);
            wanted.iter().filter(|want| want.key == key).for_each(|want| possible.narrow(want));
            possible.is_empty()
        };
        let mut alternatives = self.alternatives().peekable();
        alternatives.peek().is_some() && alternatives.all(|own| wanted.iter().any(|want| excludes(own, &want.key)))
    }

    /// Whether the pod says nothing of its own about the labels that `wanted` names. A quick way to rule out a contradiction.
    pub fn is_silent_on(&self, wanted: &[Requirement]) -> bool {
        let is_silent = |own: &Requirement| wanted.contains(own) || wanted.iter().all(|want| want.key != own.key);
        wanted.iter().all(|want| !self.selector.contains_key(&want.key)) && self.alternatives().flatten().all(is_silent)
    }

    /// The label keys of the first alternative, each with the values that it asks for.
    pub fn mentioned(&self) -> impl Iterator<Item = (&'a str, &'a [String])> {
        let selector = self.selector.iter().map(|(key, value)| (key.as_str(), std::slice::from_ref(value)));
        let term = self.alternatives().next().unwrap_or_default();
        selector.chain(term.iter().map(|own| (own.key.as_str(), own.values.as_slice())))
    }

    fn alternatives(&self) -> impl Iterator<Item = &'a [Requirement]> + use<'a> {
        let terms = self.terms.into_iter().flatten().filter(|term| !term.is_empty());
        terms.map(|term| term.match_expressions.as_slice()).chain(self.terms.is_none().then_some(&[][..]))
    }

    fn possible(&self, own: &'a [Requirement], key: &str) -> PossibleValues<'a> {
        let mut possible = PossibleValues::any();
        if let Some(value) = self.selector.get(key) {
            possible.keep_only(std::slice::from_ref(value));
        }
        own.iter().filter(|requirement| requirement.key == key).for_each(|requirement| possible.narrow(requirement));
        possible
    }
}

/// What one label may be on a matching node.
struct PossibleValues<'a> {
    may_be_absent: bool,
    only: Option<BTreeSet<&'a str>>,
    except: BTreeSet<&'a str>,
    /// Exclusive bounds. Once set, the value must be a number.
    between: Option<(i128, i128)>,
}

impl<'a> PossibleValues<'a> {
    fn any() -> Self {
        Self { may_be_absent: true, only: None, except: BTreeSet::new(), between: None }
    }

    fn keep_only(&mut self, values: &'a [String]) {
        let values = values.iter().map(String::as_str);
        self.only = Some(values.filter(|value| self.only.as_ref().is_none_or(|only| only.contains(value))).collect());
        self.may_be_absent = false;
    }

    fn narrow(&mut self, requirement: &'a Requirement) {
        let (low, high) = self.between.unwrap_or((i128::from(i64::MIN) - 1, i128::from(i64::MAX) + 1));
        match (requirement.operator, requirement.bound()) {
            (Operator::In, _) => self.keep_only(&requirement.values),
            (Operator::NotIn, _) => self.except.extend(requirement.values.iter().map(String::as_str)),
            (Operator::Exists, _) => {}
            (Operator::Gt, Some(bound)) => self.between = Some((low.max(bound.into()), high)),
            (Operator::Lt, Some(bound)) => self.between = Some((low, high.min(bound.into()))),
            (Operator::DoesNotExist | Operator::Gt | Operator::Lt, _) => self.only = Some(BTreeSet::new()),
        }
        self.may_be_absent &= requirement.admits(None);
    }

    fn allows(&self, value: &str) -> bool {
        let is_between = |(low, high)| {
            value.parse::<i64>().is_ok_and(|number| low < i128::from(number) && i128::from(number) < high)
        };
        !self.except.contains(value) && self.between.is_none_or(is_between)
    }

    /// The values left, unless they are too many to list.
    fn listed(&self) -> Option<impl Iterator<Item = &'a str>> {
        self.only.as_ref().map(|only| only.iter().copied().filter(|value| self.allows(value)))
    }

    fn is_empty(&self) -> bool {
        !self.may_be_absent
            && match self.listed() {
                Some(mut values) => values.next().is_none(),
                // `NotIn` cannot empty a range: "07" is 7 too.
                None => self.between.is_some_and(|(low, high)| high - low < 2),
            }
    }

    fn implies(&self, wanted: &Requirement) -> bool {
        if self.may_be_absent && !wanted.admits(None) {
            return false;
        }
        if let Some(mut values) = self.listed() {
            return values.all(|value| wanted.admits(Some(value)));
        }
        match (wanted.operator, wanted.bound().map(i128::from).zip(self.between)) {
            (Operator::Exists, _) => true,
            (Operator::NotIn, _) => wanted.values.iter().all(|value| !self.allows(value)),
            (Operator::Gt, Some((bound, (low, _)))) => low >= bound,
            (Operator::Lt, Some((bound, (_, high)))) => high <= bound,
            _ => false,
        }
    }
}
