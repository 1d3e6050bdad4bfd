//! Changes a pod in memory and records each change, so the two cannot drift apart.

use std::io::Write;

use json_patch::jsonptr::Token;
use serde::Serialize;

use crate::field_path::{FieldPath, Step};
use crate::scheduling::{
    NodeAffinity, NodeSelector, Object, POOLS_ANNOTATION, Preference, Requirement, Term, Toleration,
};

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
                // These keys are this file's own constants, so none needs JSON's escapes.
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
    pub pod: &'a mut Object,
    pub additions: Vec<Addition>,
}

impl<'a> Patcher<'a> {
    pub fn new(pod: &'a mut Object) -> Self {
        Self { pod, additions: Vec::new() }
    }

    pub fn append_toleration(&mut self, toleration: &Toleration) {
        let path = FieldPath::of(&["spec", "tolerations"]);
        self.additions.push(insert(&mut self.pod.spec.tolerations, path, usize::MAX, toleration));
    }

    /// Inserts into an existing term, at `position` or else at the end.
    pub fn insert_requirement(&mut self, term: usize, position: usize, requirement: &Requirement) {
        let path = node_affinity_path()
            .key(NodeAffinity::REQUIRED)
            .key("nodeSelectorTerms")
            .index(term)
            .key("matchExpressions");
        if let Some(term) = node_affinity(self.pod).required.as_mut().and_then(|required| required.terms.get_mut(term))
        {
            self.additions.push(insert(&mut term.match_expressions, path, position, requirement));
        }
    }

    /// Gives a pod that has no required affinity its one term.
    pub fn create_term(&mut self, requirements: Vec<Requirement>) {
        let required = NodeSelector { terms: vec![Term::of(requirements)] };
        self.add_to_node_affinity(Addition {
            path: node_affinity_path().key(NodeAffinity::REQUIRED),
            value: json(&required),
        });
        node_affinity(self.pod).required = Some(required);
    }

    pub fn insert_preference(&mut self, position: usize, preference: &Preference) {
        let mut preferences = self.pod.spec.preferences().to_vec();
        self.add_to_node_affinity(insert(
            &mut preferences,
            node_affinity_path().key(NodeAffinity::PREFERRED),
            position,
            preference,
        ));
        node_affinity(self.pod).preferred = preferences;
    }

    pub fn annotate(&mut self, pools: String) {
        let annotations = &mut self.pod.metadata.annotations;
        if annotations.pools.as_ref() == Some(&pools) {
            return;
        }
        let addition =
            Addition { path: FieldPath::of(&["metadata", "annotations", POOLS_ANNOTATION]), value: json(&pools) };
        self.additions.push(with_parents(addition, usize::from(!annotations.has_any)));
        (annotations.has_any, annotations.pools) = (true, Some(pools));
    }

    fn add_to_node_affinity(&mut self, addition: Addition) {
        let missing =
            usize::from(self.pod.spec.affinity.is_none()) + usize::from(self.pod.spec.node_affinity().is_none());
        self.additions.push(with_parents(addition, missing));
    }
}

pub(super) fn node_affinity_path() -> FieldPath {
    FieldPath::of(&["spec", "affinity", "nodeAffinity"])
}

fn node_affinity(pod: &mut Object) -> &mut NodeAffinity {
    pod.spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default()
}

/// An empty list is absent or `null` on the wire, so its first entry brings the list along.
fn insert<T: Clone + Serialize>(list: &mut Vec<T>, path: FieldPath, position: usize, entry: &T) -> Addition {
    let position = position.min(list.len());
    list.insert(position, entry.clone());
    if list.len() == 1 {
        Addition { path, value: json(list) }
    } else {
        Addition { path: path.index(position), value: json(entry) }
    }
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
