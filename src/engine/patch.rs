//! Changes a pod in memory and records each change, so the two cannot drift apart.

use json_patch::jsonptr::{PointerBuf, Token};
use json_patch::{AddOperation, Patch, PatchOperation};
use serde::Serialize;
use serde_json::{Value, json};

use crate::field_path::{FieldPath, Step};
use crate::scheduling::{
    NodeAffinity, NodeSelector, Object, POOLS_ANNOTATION, Preference, Requirement, Term, Toleration,
};

/// Sets a key, or inserts into a list. The parent always exists, as JSON Patch demands.
#[derive(Clone, Debug, PartialEq)]
pub struct Addition {
    pub path: FieldPath,
    pub value: Value,
}

/// The additions as RFC 6902 operations.
pub fn json_patch(additions: Vec<Addition>) -> Patch {
    let operation = |Addition { path, value }| {
        let tokens = path.steps().iter().map(|step| match step {
            Step::Key(key) => Token::new(key.as_ref()),
            Step::Index(index) => Token::from(*index),
        });
        PatchOperation::Add(AddOperation { path: PointerBuf::from_tokens(tokens), value })
    };
    Patch(additions.into_iter().map(operation).collect())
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
            value: json!(required),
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
            Addition { path: FieldPath::of(&["metadata", "annotations", POOLS_ANNOTATION]), value: json!(pools) };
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
        Addition { path, value: json!(list) }
    } else {
        Addition { path: path.index(position), value: json!(entry) }
    }
}

/// The same addition, made together with its `missing` nearest parents.
fn with_parents(addition: Addition, missing: usize) -> Addition {
    if missing == 0 {
        return addition;
    }
    let (kept, created) = addition.path.steps().split_at(addition.path.steps().len() - missing);
    let value = created.iter().rev().fold(addition.value, |value, step| match step {
        Step::Key(key) => Value::Object([(key.to_string(), value)].into_iter().collect()),
        Step::Index(_) => Value::Array(vec![value]),
    });
    Addition { path: kept.iter().cloned().collect(), value }
}
