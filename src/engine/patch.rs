//! Changes a pod in memory and records each change, so the two cannot drift apart.

use std::borrow::Cow;
use std::fmt;

use json_patch::jsonptr::Token;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::field_path::{FieldPath, Step};
use crate::model::{
    INJECTED_ANNOTATION, NodeAffinity, NodeSelector, POOLS_ANNOTATION, Pod, Preference, Requirement, Term, Toleration,
};

/// Additions to a pod. It serialises as an RFC 6902 document.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Patch(Vec<Addition>);

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn append(&mut self, mut later: Self) {
        self.0.append(&mut later.0);
    }

    /// `has_labels` says whether the pod has any, after the additions so far.
    pub fn add_label(&mut self, key: &'static str, value: &str, has_labels: bool) {
        self.0.push(entry("labels", key, value, !has_labels));
    }

    /// For applying to a tree. The webhook serialises the patch itself, since a tree would cost a fifth of a review.
    pub fn to_json_patch(&self) -> json_patch::Patch {
        // Every addition serialises as a valid `add`.
        serde_json::to_value(self).and_then(serde_json::from_value).unwrap_or_default()
    }
}

/// Sets a key, or inserts into a list.
#[derive(Clone, Debug, PartialEq)]
struct Addition {
    path: FieldPath,
    /// How many of the nearest parents do not exist yet. JSON Patch makes none, so the value must bring them along.
    missing_parents: usize,
    value: Value,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(untagged)]
enum Value {
    Toleration(Toleration),
    Requirement(Requirement),
    Required(NodeSelector),
    Preference(Preference),
    Text(String),
}

impl Serialize for Addition {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let steps = self.path.steps();
        let (existing, created) = steps.split_at(steps.len() - self.missing_parents);
        let mut operation = out.serialize_map(Some(3))?;
        operation.serialize_entry("op", "add")?;
        operation.serialize_entry("path", &format_args!("{}", Pointer(existing)))?;
        operation.serialize_entry("value", &Nested(created, &self.value))?;
        operation.end()
    }
}

struct Pointer<'a>(&'a [Step]);

impl fmt::Display for Pointer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|step| match step {
            Step::Key(key) => f.write_str("/").and_then(|()| f.write_str(Token::new(key.as_ref()).encoded())),
            Step::Index(index) => write!(f, "/{index}"),
        })
    }
}

/// A value inside the maps and lists that some steps lead through.
struct Nested<'a>(&'a [Step], &'a Value);

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            [] => self.1.serialize(out),
            [Step::Key(key), rest @ ..] => out.collect_map([(key, Nested(rest, self.1))]),
            [Step::Index(_), rest @ ..] => out.collect_seq([Nested(rest, self.1)]),
        }
    }
}

/// The pod is copied when it is first changed.
pub(super) struct Patcher<'a> {
    pod: Cow<'a, Pod>,
    /// `None` when only the changed pod is wanted.
    patch: Option<Patch>,
}

impl<'a> Patcher<'a> {
    pub fn recording(pod: &'a Pod) -> Self {
        Self { pod: Cow::Borrowed(pod), patch: Some(Patch::default()) }
    }

    pub fn in_memory(pod: &'a Pod) -> Self {
        Self { pod: Cow::Borrowed(pod), patch: None }
    }

    pub fn pod(&self) -> &Pod {
        &self.pod
    }

    pub fn is_changed(&self) -> bool {
        matches!(self.pod, Cow::Owned(_))
    }

    pub fn finish(self) -> (Cow<'a, Pod>, Patch) {
        (self.pod, self.patch.unwrap_or_default())
    }

    pub fn append_toleration(&mut self, toleration: &Toleration) {
        let length = self.pod.spec.tolerations.len();
        self.record(|_| {
            insertion(FieldPath::of(&["spec", "tolerations"]), length, length, Value::Toleration(toleration.clone()))
        });
        self.pod.to_mut().spec.tolerations.push(toleration.clone());
    }

    /// Inserts into an existing term, at `position` or else at the end.
    pub fn insert_requirement(&mut self, term: usize, position: Option<usize>, requirement: &Requirement) {
        let length = self.pod.spec.required_terms().unwrap_or_default()[term].match_expressions.len();
        let position = position.map_or(length, |position| position.min(length));
        self.record(|_| {
            insertion(
                term_path(term).key("matchExpressions"),
                length,
                position,
                Value::Requirement(requirement.clone()),
            )
        });
        self.terms()[term].match_expressions.insert(position, requirement.clone());
    }

    /// Appends to the `matchFields` of the first term, which must exist.
    pub fn append_field_requirement(&mut self, requirement: &Requirement) {
        let length = self.pod.spec.required_terms().unwrap_or_default()[0].match_fields.len();
        self.record(|_| {
            insertion(term_path(0).key("matchFields"), length, length, Value::Requirement(requirement.clone()))
        });
        self.terms()[0].match_fields.push(requirement.clone());
    }

    /// Gives a pod that has no required affinity its one term.
    pub fn create_term(&mut self, requirements: Vec<Requirement>) {
        let required = NodeSelector { terms: vec![Term::of(requirements)] };
        self.record(|pod| Addition {
            path: node_affinity_path().key(NodeAffinity::REQUIRED),
            missing_parents: missing_affinity_parents(pod),
            value: Value::Required(required.clone()),
        });
        self.node_affinity().required = Some(required);
    }

    /// Inserts at `position` or else at the end.
    pub fn insert_preference(&mut self, position: Option<usize>, preference: &Preference) {
        let length = self.pod.spec.preferences().len();
        let position = position.map_or(length, |position| position.min(length));
        self.record(|pod| {
            let path = node_affinity_path().key(NodeAffinity::PREFERRED);
            let mut addition = insertion(path, length, position, Value::Preference(preference.clone()));
            addition.missing_parents += missing_affinity_parents(pod);
            addition
        });
        self.node_affinity().preferred.insert(position, preference.clone());
    }

    pub fn annotate_pools(&mut self, pools: String) {
        if self.pod.metadata.annotations.pools.as_ref() != Some(&pools) {
            self.record_annotation(POOLS_ANNOTATION, &pools);
            self.pod.to_mut().metadata.annotations.pools = Some(pools);
        }
    }

    pub fn annotate_injected(&mut self, record: String) {
        if self.pod.metadata.annotations.injected.as_ref() != Some(&record) {
            self.record_annotation(INJECTED_ANNOTATION, &record);
            self.pod.to_mut().metadata.annotations.injected = Some(record);
        }
    }

    pub fn label(&mut self, key: &'static str, value: &str) {
        self.record(|pod| entry("labels", key, value, pod.metadata.labels.is_empty()));
        self.pod.to_mut().metadata.labels.insert(key.to_owned(), value.to_owned());
    }

    fn record_annotation(&mut self, key: &'static str, value: &str) {
        self.record(|pod| entry("annotations", key, value, !pod.metadata.annotations.has_any));
        self.pod.to_mut().metadata.annotations.has_any = true;
    }

    /// Notes a change that is about to be made.
    fn record(&mut self, addition: impl FnOnce(&Pod) -> Addition) {
        if let Some(Patch(additions)) = &mut self.patch {
            additions.push(addition(&self.pod));
        }
    }

    fn node_affinity(&mut self) -> &mut NodeAffinity {
        self.pod.to_mut().spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default()
    }

    fn terms(&mut self) -> &mut Vec<Term> {
        &mut self.node_affinity().required.get_or_insert_default().terms
    }
}

pub(super) fn node_affinity_path() -> FieldPath {
    FieldPath::of(&["spec", "affinity", "nodeAffinity"])
}

fn term_path(term: usize) -> FieldPath {
    node_affinity_path().key(NodeAffinity::REQUIRED).key("nodeSelectorTerms").index(term)
}

fn missing_affinity_parents(pod: &Pod) -> usize {
    usize::from(pod.spec.affinity.is_none()) + usize::from(pod.spec.node_affinity().is_none())
}

/// An empty list is absent or `null` on the wire, so its first entry brings the list along.
fn insertion(list: FieldPath, length: usize, position: usize, value: Value) -> Addition {
    Addition { path: list.index(position), missing_parents: usize::from(length == 0), value }
}

fn entry(map: &'static str, key: &'static str, value: &str, is_first: bool) -> Addition {
    let path = FieldPath::of(&["metadata", map, key]);
    Addition { path, missing_parents: usize::from(is_first), value: Value::Text(value.to_owned()) }
}
