//! Changes a pod in memory and records each change, so the two cannot drift apart.

use std::io::Write;

use json_patch::jsonptr::Token;
use serde::Serialize;

use crate::field_path::{FieldPath, Step};
use crate::model::{NodeAffinity, NodeSelector, POOLS_ANNOTATION, Pod, Preference, Requirement, Term, Toleration};

/// Sets a key, or inserts into a list. The parent always exists, as JSON Patch demands.
#[derive(Clone, Debug, PartialEq)]
pub struct Addition {
    path: FieldPath,
    /// Already JSON: building a tree first would cost a fifth of a review.
    value: Vec<u8>,
}

/// The additions as an RFC 6902 document.
pub fn json_patch(additions: &[Addition]) -> Vec<u8> {
    let mut patch = Vec::with_capacity(1024);
    patch.push(b'[');
    for Addition { path, value } in additions {
        patch.extend_from_slice(if patch.len() == 1 {
            br#"{"op":"add","path":""#
        } else {
            br#",{"op":"add","path":""#
        });
        for step in path.steps() {
            patch.push(b'/');
            match step {
                // These keys are the engine's own constants, so none needs JSON's escapes.
                Step::Key(key) => patch.extend_from_slice(Token::new(key.as_ref()).encoded().as_bytes()),
                Step::Index(index) => _ = write!(patch, "{index}"),
            }
        }
        [br#"","value":"#, &value[..], b"}"].into_iter().for_each(|part| patch.extend_from_slice(part));
    }
    patch.push(b']');
    patch
}

fn json(value: &impl Serialize) -> Vec<u8> {
    // Serialising fails only for maps with non-string keys, and these types have none.
    serde_json::to_vec(value).unwrap_or_default()
}

pub(super) struct Patcher<'a> {
    pub pod: &'a mut Pod,
    pub changes: usize,
    /// `None` when only the changed pod is wanted.
    additions: Option<&'a mut Vec<Addition>>,
}

impl<'a> Patcher<'a> {
    pub fn new(pod: &'a mut Pod, additions: Option<&'a mut Vec<Addition>>) -> Self {
        Self { pod, changes: 0, additions }
    }

    pub fn append_toleration(&mut self, toleration: &Toleration) {
        self.record(|pod| {
            insertion(&pod.spec.tolerations, FieldPath::of(&["spec", "tolerations"]), usize::MAX, toleration)
        });
        self.pod.spec.tolerations.push(toleration.clone());
    }

    /// Inserts into an existing term, at `position` or else at the end.
    pub fn insert_requirement(&mut self, term: usize, position: usize, requirement: &Requirement) {
        self.record(|pod| {
            let written = &pod.spec.required_terms().unwrap_or_default()[term].match_expressions;
            insertion(written, term_path(term).key("matchExpressions"), position, requirement)
        });
        let required = node_affinity(self.pod).required.get_or_insert_default();
        insert(&mut required.terms[term].match_expressions, position, requirement);
    }

    /// Appends to the `matchFields` of the first term, which must exist.
    pub fn append_field_requirement(&mut self, requirement: &Requirement) {
        self.record(|pod| {
            let written = &pod.spec.required_terms().unwrap_or_default()[0].match_fields;
            insertion(written, term_path(0).key("matchFields"), usize::MAX, requirement)
        });
        node_affinity(self.pod).required.get_or_insert_default().terms[0].match_fields.push(requirement.clone());
    }

    /// Gives a pod that has no required affinity its one term.
    pub fn create_term(&mut self, requirements: Vec<Requirement>) {
        let required = NodeSelector { terms: vec![Term::of(requirements)] };
        self.record(|pod| {
            in_node_affinity(
                pod,
                Addition { path: node_affinity_path().key(NodeAffinity::REQUIRED), value: json(&required) },
            )
        });
        node_affinity(self.pod).required = Some(required);
    }

    pub fn insert_preference(&mut self, position: usize, preference: &Preference) {
        self.record(|pod| {
            let path = node_affinity_path().key(NodeAffinity::PREFERRED);
            in_node_affinity(pod, insertion(pod.spec.preferences(), path, position, preference))
        });
        insert(&mut node_affinity(self.pod).preferred, position, preference);
    }

    pub fn annotate(&mut self, pools: String) {
        if self.pod.metadata.annotations.pools.as_ref() == Some(&pools) {
            return;
        }
        self.record(|pod| {
            let path = FieldPath::of(&["metadata", "annotations", POOLS_ANNOTATION]);
            with_parents(Addition { path, value: json(&pools) }, usize::from(!pod.metadata.annotations.has_any))
        });
        let annotations = &mut self.pod.metadata.annotations;
        (annotations.has_any, annotations.pools) = (true, Some(pools));
    }

    pub fn label(&mut self, key: &'static str, value: &str) {
        self.record(|pod| {
            let path = FieldPath::of(&["metadata", "labels", key]);
            with_parents(Addition { path, value: json(&value) }, usize::from(pod.metadata.labels.is_empty()))
        });
        self.pod.metadata.labels.insert(key.to_owned(), value.to_owned());
    }

    /// Notes a change that is about to be made.
    fn record(&mut self, addition: impl FnOnce(&Pod) -> Addition) {
        self.changes += 1;
        if let Some(additions) = &mut self.additions {
            additions.push(addition(self.pod));
        }
    }
}

pub(super) fn node_affinity_path() -> FieldPath {
    FieldPath::of(&["spec", "affinity", "nodeAffinity"])
}

fn term_path(term: usize) -> FieldPath {
    node_affinity_path().key(NodeAffinity::REQUIRED).key("nodeSelectorTerms").index(term)
}

fn node_affinity(pod: &mut Pod) -> &mut NodeAffinity {
    pod.spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default()
}

fn insert<T: Clone>(list: &mut Vec<T>, position: usize, entry: &T) {
    list.insert(position.min(list.len()), entry.clone());
}

/// An empty list is absent or `null` on the wire, so its first entry brings the list along.
fn insertion<T: Serialize>(list: &[T], path: FieldPath, position: usize, entry: &T) -> Addition {
    if list.is_empty() {
        Addition { path, value: json(&[entry]) }
    } else {
        Addition { path: path.index(position.min(list.len())), value: json(entry) }
    }
}

fn in_node_affinity(pod: &Pod, addition: Addition) -> Addition {
    with_parents(addition, usize::from(pod.spec.affinity.is_none()) + usize::from(pod.spec.node_affinity().is_none()))
}

/// The same addition, made together with its `missing` nearest parents.
fn with_parents(addition: Addition, missing: usize) -> Addition {
    if missing == 0 {
        return addition;
    }
    let (kept, created) = addition.path.steps().split_at(addition.path.steps().len() - missing);
    let value = created.iter().rev().fold(addition.value, |value, step| match step {
        Step::Key(key) => [b"{", &json(key)[..], b":", &value, b"}"].concat(),
        Step::Index(_) => [b"[", &value[..], b"]"].concat(),
    });
    Addition { path: kept.iter().cloned().collect(), value }
}
