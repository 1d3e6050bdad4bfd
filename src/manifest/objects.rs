//! The Kubernetes objects in a document.

use crate::field_path::FieldPath;
use crate::model::{WORKLOAD_KINDS, WorkloadKind};
use crate::yaml::{Error, Node};

/// Files in these groups configure tools and never reach a cluster.
const TOOL_GROUPS: [&str; 2] = ["kustomize.config.k8s.io", "taintgate.dev"];

/// One object, as written.
#[derive(Clone, Debug)]
pub struct Manifest<'d, 'a> {
    pub node: &'d Node<'a>,
    /// From the document's root. Empty unless the object is in a List.
    pub path: FieldPath,
    pub group: &'d str,
    pub kind: &'d str,
    /// Set by a kustomization, over what is written.
    pub imposed_namespace: Option<&'d str>,
}

impl<'d, 'a> Manifest<'d, 'a> {
    /// The node as an object, if it says what it is.
    pub(super) fn of(node: &'d Node<'a>, path: FieldPath) -> Option<Self> {
        Some(Self {
            node,
            path,
            kind: node.text_at(&["kind"])?,
            group: WorkloadKind::group_of(node.text_at(&["apiVersion"])?),
            imposed_namespace: None,
        })
    }

    pub fn name(&self) -> &'d str {
        // Kustomize renames a Namespace along with what it holds.
        self.imposed_namespace
            .filter(|_| self.is_core("Namespace"))
            .or_else(|| self.node.text_at(&["metadata", "name"]))
            .or_else(|| self.node.text_at(&["metadata", "generateName"]))
            .unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&'d str> {
        let written = || self.node.text_at(&["metadata", "namespace"]).filter(|namespace| !namespace.is_empty());
        self.imposed_namespace.or_else(written)
    }

    pub fn is_core(&self, kind: &str) -> bool {
        self.group.is_empty() && self.kind == kind
    }
}

/// The document itself or, of a List, its items. None if it is no manifest.
pub fn manifests<'d, 'a>(document: &'d Node<'a>) -> Vec<Result<Manifest<'d, 'a>, Error>> {
    let mut found = Vec::new();
    gather(document, FieldPath::default(), None, &mut found);
    found
}

fn gather<'d, 'a>(
    node: &'d Node<'a>,
    path: FieldPath,
    list: Option<&Manifest<'d, 'a>>,
    found: &mut Vec<Result<Manifest<'d, 'a>, Error>>,
) {
    // The items of a PodList need not repeat their kind.
    let inherited = || {
        list.and_then(|list| {
            Some(Manifest {
                node,
                path: path.clone(),
                group: list.group,
                kind: list.kind.strip_suffix("List").filter(|kind| !kind.is_empty())?,
                imposed_namespace: None,
            })
        })
    };
    let Some(manifest) = Manifest::of(node, path.clone()).or_else(inherited) else {
        let is_workload = node
            .text_at(&["kind"])
            .is_some_and(|kind| kind == "List" || WORKLOAD_KINDS.iter().any(|known| known.kind == kind));
        let has_body = node.get("metadata").is_some() && node.get("spec").is_some();
        if list.is_some()
            || (is_workload && (has_body || node.get("items").is_some()))
            || (has_body && node.entries().any(|entry| entry.key.eq_ignore_ascii_case("apiVersion")))
        {
            found.push(Err(Error::at(&node.span, "this object needs both \"apiVersion\" and \"kind\"")));
        }
        return;
    };
    // kubectl takes anything with `items` for a list.
    match node.get("items").and_then(Node::list) {
        Some(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| gather(item, path.clone().key("items").index(index), Some(&manifest), found)),
        None if TOOL_GROUPS.contains(&manifest.group) || manifest.kind == "List" => {}
        None => found.push(Ok(manifest)),
    }
}
