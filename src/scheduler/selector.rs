//! Label selectors, and an index that finds which of many select a pod without trying each.

use std::fmt;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::model::{Labels, Operator, Requirement, decode};

/// Requirements that must all hold. With none, it selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "LabelSelector")]
pub struct Selector(pub Vec<Requirement>);

/// As it is written.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LabelSelector {
    #[serde(deserialize_with = "decode::entries")]
    match_labels: Labels,
    #[serde(deserialize_with = "decode::list")]
    match_expressions: Vec<Requirement>,
}

impl From<LabelSelector> for Selector {
    fn from(selector: LabelSelector) -> Self {
        Self(Requirement::from_labels(&selector.match_labels).chain(selector.match_expressions).collect())
    }
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }

    /// Adds a requirement for each of `keys` that the pod has, as `matchLabelKeys` and `mismatchLabelKeys` do.
    pub(super) fn narrow(&mut self, operator: Operator, keys: &[String], own: &Labels) {
        for (key, value) in keys.iter().filter_map(|key| own.get_key_value(key)) {
            let requirement = Requirement { operator, ..Requirement::equals(key, value) };
            if !self.0.contains(&requirement) {
                self.0.push(requirement);
            }
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("any labels");
        }
        f.write_str(&self.0.iter().map(Requirement::to_string).collect::<Vec<_>>().join(","))
    }
}

/// What a pod must have for a selector to be worth trying: a namespace, a label's key, its value.
type Anchor<'a> = (Option<&'a str>, Option<&'a str>, Option<&'a str>);

/// Each selector is filed under the one of its labels that the fewest others ask for.
pub(crate) struct SelectorIndex<'a>(FxHashMap<Anchor<'a>, Vec<usize>>);

impl<'a> SelectorIndex<'a> {
    /// Each entry is an id, the namespace that it looks at (`None` for any) and its selector.
    pub fn new(entries: &[(usize, Option<&'a str>, &'a Selector)]) -> Self {
        let anchors = |namespace, requirement: &'a Requirement| -> Option<Vec<Anchor<'a>>> {
            let key = Some(requirement.key.as_str());
            match requirement.operator {
                Operator::In => Some(requirement.values.iter().map(|value| (namespace, key, Some(&**value))).collect()),
                Operator::Exists => Some(vec![(namespace, key, None)]),
                _ => None,
            }
        };
        let choices =
            |namespace, selector: &'a Selector| selector.0.iter().filter_map(move |own| anchors(namespace, own));
        let mut demand = FxHashMap::<Anchor<'a>, usize>::default();
        for anchor in entries.iter().flat_map(|(_, namespace, selector)| choices(*namespace, selector)).flatten() {
            *demand.entry(anchor).or_default() += 1;
        }
        let mut index = FxHashMap::<_, Vec<_>>::default();
        for &(id, namespace, selector) in entries {
            let rarest = choices(namespace, selector)
                .min_by_key(|anchors| anchors.iter().map(|anchor| demand[anchor]).sum::<usize>());
            for anchor in rarest.unwrap_or_else(|| vec![(namespace, None, None)]) {
                index.entry(anchor).or_default().push(id);
            }
        }
        Self(index)
    }

    /// The ids of the selectors that may select the pod, in order. The caller tries each.
    pub fn candidates(&self, namespace: &str, labels: &Labels) -> Vec<usize> {
        let mut ids = Vec::new();
        if self.0.is_empty() {
            return ids;
        }
        for namespace in [Some(namespace), None] {
            let by_label = labels.iter().flat_map(|(key, value)| {
                [Some(value.as_str()), None].map(|value| (namespace, Some(key.as_str()), value))
            });
            for anchor in by_label.chain([(namespace, None, None)]) {
                ids.extend(self.0.get(&anchor).into_iter().flatten());
            }
        }
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}
