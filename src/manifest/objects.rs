//! The Kubernetes objects in a document.

use super::kinds::{KindTrait, facts_about};
use crate::field_path::FieldPath;
use crate::model::WorkloadKind;
use crate::yaml::{Element, Error};

/// Files in these groups configure tools and never reach a cluster.
const TOOL_GROUPS: [&str; 2] = ["kustomize.config.k8s.io", "taintgate.dev"];

/// One object, as written.
#[derive(Clone, Debug)]
pub struct Manifest<'d, 'a> {
    pub element: &'d Element<'a>,
    /// From the document's root. Empty unless the object is in a List.
    pub path: FieldPath,
    pub api_version: &'d str,
    pub group: &'d str,
    pub kind: &'d str,
    /// Set by a kustomization, over what is written.
    pub imposed_namespace: Option<&'d str>,
}

impl<'d, 'a> Manifest<'d, 'a> {
    /// The element as an object, if it says what it is.
    pub(super) fn of(element: &'d Element<'a>, path: FieldPath) -> Option<Self> {
        Some(Self::typed(element, path, (element.text_at(&["apiVersion"])?, element.text_at(&["kind"])?)))
    }

    fn typed(element: &'d Element<'a>, path: FieldPath, (api_version, kind): ItemType<'d>) -> Self {
        Self { element, path, api_version, group: WorkloadKind::group_of(api_version), kind, imposed_namespace: None }
    }

    pub fn name(&self) -> &'d str {
        // Kustomize renames a Namespace along with what it holds.
        let imposed = if self.is_core("Namespace") { self.imposed_namespace } else { None };
        imposed
            .or_else(|| self.element.text_at(&["metadata", "name"]))
            .or_else(|| self.element.text_at(&["metadata", "generateName"]))
            .unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&'d str> {
        let written = || self.element.text_at(&["metadata", "namespace"]).filter(|namespace| !namespace.is_empty());
        self.imposed_namespace.or_else(written)
    }

    /// As far as `kinds` knows.
    pub(crate) fn is_cluster_scoped(&self) -> bool {
        facts_about(self.group, self.kind, self.name()).contains(&KindTrait::ClusterScoped)
    }

    fn is_core(&self, kind: &str) -> bool {
        self.group.is_empty() && self.kind == kind
    }
}

/// What a List says of itself. The items of a `PodList` need not repeat their type.
#[derive(Clone, Debug, Default)]
pub(super) struct ListType {
    pub api_version: Option<String>,
    pub kind: Option<String>,
}

impl ListType {
    /// This, with whatever `root` states in its place.
    pub fn overridden_by(&self, root: &Element<'_>) -> Self {
        let stated = |key| root.text_at(&[key]).map(str::to_owned);
        Self {
            api_version: stated("apiVersion").or_else(|| self.api_version.clone()),
            kind: stated("kind").or_else(|| self.kind.clone()),
        }
    }

    pub fn is_known(&self) -> bool {
        self.api_version.is_some() && self.kind.is_some()
    }

    /// The `apiVersion` and `kind` of an item that states none.
    pub fn of_items(&self) -> Option<ItemType<'_>> {
        item_type(self.api_version.as_deref()?, self.kind.as_deref()?)
    }
}

/// An `apiVersion` and a `kind`.
pub type ItemType<'d> = (&'d str, &'d str);

fn item_type<'d>(api_version: &'d str, list_kind: &'d str) -> Option<ItemType<'d>> {
    Some((api_version, list_kind.strip_suffix("List").filter(|kind| !kind.is_empty())?))
}

pub(super) fn states_its_type(element: &Element<'_>) -> bool {
    element.text_at(&["apiVersion"]).is_some() && element.text_at(&["kind"]).is_some()
}

type Found<'d, 'a> = Vec<Result<Manifest<'d, 'a>, Error>>;

const NEEDS_TYPE: &str = "this object needs both \"apiVersion\" and \"kind\"";

/// The document itself or, of a List, its items. None if it is no manifest.
pub fn manifests<'d, 'a>(document: &'d Element<'a>) -> Found<'d, 'a> {
    let mut found = Vec::new();
    match Manifest::of(document, FieldPath::default()) {
        Some(manifest) => gather(manifest, &mut found),
        None if lacks_its_type(document) => found.push(Err(untyped(document))),
        None => {}
    }
    found
}

/// The objects among some items that were cut from a List.
pub(super) fn in_items<'d, 'a>(frame: &'d Element<'a>, list: &'d ListType) -> Found<'d, 'a> {
    let mut found = Vec::new();
    gather_items(frame, &FieldPath::default(), list.of_items(), &mut found);
    found
}

/// The same for the last items, which the List's own type may follow.
pub(super) fn in_end_of_list<'d, 'a>(frame: &'d Element<'a>, head: &'d ListType) -> Found<'d, 'a> {
    if let Some(earlier) = frame.written_entries().first().filter(|items| items.is_overridden) {
        return vec![Err(Error::at(&earlier.value.span, "a later \"items\" replaces these: remove one of the two"))];
    }
    let api_version = frame.text_at(&["apiVersion"]).or(head.api_version.as_deref());
    let Some((api_version, kind)) = api_version.zip(frame.text_at(&["kind"]).or(head.kind.as_deref())) else {
        let is_meant = api_version.is_some() || frame.text_at(&["kind"]).or(head.kind.as_deref()) == Some("List");
        return if is_meant && has_objects_as_items(frame) { vec![Err(untyped(frame))] } else { Vec::new() };
    };
    let mut found = Vec::new();
    gather_items(frame, &FieldPath::default(), item_type(api_version, kind), &mut found);
    found
}

/// Whether a document with no `apiVersion` or no `kind` was plainly meant for a cluster.
fn lacks_its_type(element: &Element<'_>) -> bool {
    let is_workload = element
        .text_at(&["kind"])
        .is_some_and(|kind| kind == "List" || WorkloadKind::ALL.iter().any(|known| known.name() == kind));
    let has_body = element.get("metadata").is_some() && element.get("spec").is_some();
    let items = element.get("items").and_then(Element::list);
    (is_workload && (has_body || items.is_some()))
        || (has_body && element.entries().any(|entry| entry.key.eq_ignore_ascii_case("apiVersion")))
        || (element.get("apiVersion").is_some() && has_objects_as_items(element))
}

fn has_objects_as_items(list: &Element<'_>) -> bool {
    list.items_of("items").iter().any(|item| item.get("apiVersion").or(item.get("metadata")).is_some())
}

fn untyped(element: &Element<'_>) -> Error {
    match element.items_of("items").last() {
        // kubectl writes a List's kind last.
        Some(last) => Error::at(
            &last.span,
            "the List that ends here needs both \"apiVersion\" and \"kind\". Was the command that wrote it interrupted?",
        ),
        None => Error::at(&element.span, NEEDS_TYPE),
    }
}

fn gather<'d, 'a>(manifest: Manifest<'d, 'a>, found: &mut Found<'d, 'a>) {
    // kubectl takes anything with `items` for a list.
    if manifest.element.get("items").and_then(Element::list).is_some() {
        gather_items(manifest.element, &manifest.path, item_type(manifest.api_version, manifest.kind), found);
    } else if !TOOL_GROUPS.contains(&manifest.group) && manifest.kind != "List" {
        found.push(Ok(manifest));
    }
}

fn gather_items<'d, 'a>(
    list: &'d Element<'a>,
    path: &FieldPath,
    implied: Option<ItemType<'d>>,
    found: &mut Found<'d, 'a>,
) {
    for (index, item) in list.items_of("items").iter().enumerate() {
        let api_version = item.text_at(&["apiVersion"]).or(implied.map(|(api_version, _)| api_version));
        match api_version.zip(item.text_at(&["kind"]).or(implied.map(|(_, kind)| kind))) {
            Some(of_type) => gather(Manifest::typed(item, path.clone().key("items").index(index), of_type), found),
            None => found.push(Err(Error::at(&item.span, NEEDS_TYPE))),
        }
    }
}
