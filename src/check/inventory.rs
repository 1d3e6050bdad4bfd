//! What the inputs tell of the cluster that they are meant for.
//!
//! Each file's [`ClusterObjects`] are gathered in the order of the inputs, and then become one [`Inventory`].

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::{KnownObjects, Missing};
use crate::findings::ObjectName;
use crate::manifest::{Manifest, find_placeholder};
use crate::model::{Claim, ClaimName, Labels, Metadata, Node, Pod, Resource, stored_namespace_labels};
use crate::policy::Policy;
use crate::scheduler::admission::{LimitRange, RuntimeClass};
use crate::scheduler::karpenter::NodePool;
use crate::yaml::{Element, Error};

/// An object that bears on how other objects' pods are judged.
#[derive(PartialEq)]
pub(super) enum ClusterObject {
    Namespace(Labels),
    Node(Node),
    NodePool(NodePool),
    RuntimeClass(RuntimeClass),
    /// What it gives to a container that does not name it.
    LimitRange(Vec<Resource>),
    Claim(ClaimName, Claim),
}

impl ClusterObject {
    /// `None` for any other kind, and for an object whose placeholders hide what it will be.
    pub fn decode(manifest: &Manifest<'_, '_>) -> Result<Option<Self>, Error> {
        let (object, name) = (manifest.element, manifest.name());
        let has_placeholder_at = |path: &[&str]| object.at(path).and_then(find_placeholder).is_some();
        let decoded = match (manifest.group, manifest.kind) {
            ("", "Namespace") => (object.get("metadata").map(Element::decode_object::<Metadata>).transpose())
                .map(|metadata| Self::Namespace(stored_namespace_labels(name, metadata.unwrap_or_default().labels))),
            ("", "Node") => object.decode_object().map(Self::Node),
            ("", "LimitRange") => {
                object.decode_object().map(|range: LimitRange| Self::LimitRange(range.defaults().cloned().collect()))
            }
            ("node.k8s.io", "RuntimeClass") if has_placeholder_at(&["scheduling"]) => return Ok(None),
            ("node.k8s.io", "RuntimeClass") => object.decode_object().map(Self::RuntimeClass),
            ("karpenter.sh", "NodePool")
                if ["taints", "startupTaints"]
                    .iter()
                    .any(|list| has_placeholder_at(&["spec", "template", "spec", list])) =>
            {
                return Ok(None);
            }
            ("karpenter.sh", "NodePool") => object.decode_object().map(Self::NodePool),
            (group, kind) => match ClaimName::of(group, kind, name) {
                Some(name) => object.decode_object().map(|claim| Self::Claim(name, claim)),
                None => return Ok(None),
            },
        };
        match decoded {
            Err(_) if has_placeholder_at(&[]) => Ok(None),
            decoded => decoded.map(Some),
        }
    }
}

/// Those in some documents, in their order.
#[derive(Default)]
pub(super) struct ClusterObjects {
    whole: Vec<(ObjectName, ClusterObject)>,
    /// Labels that patches give to namespaces.
    relabellings: Vec<(ObjectName, Labels)>,
}

impl ClusterObjects {
    pub fn append(&mut self, mut later: Self) {
        self.whole.append(&mut later.whole);
        self.relabellings.append(&mut later.relabellings);
    }

    /// Returns whether the manifest is such an object.
    pub fn add(&mut self, manifest: &Manifest<'_, '_>, namespace: Option<&str>, is_patch: bool) -> Result<bool, Error> {
        let object = match ClusterObject::decode(manifest) {
            Ok(Some(object)) => object,
            Err(error) if !is_patch => return Err(error),
            _ => return Ok(false),
        };
        let name_in = |namespace| ObjectName::new(manifest.kind, namespace, manifest.name());
        match object {
            ClusterObject::Namespace(labels) if is_patch => self.relabellings.push((name_in(""), labels)),
            _ if is_patch => {}
            ClusterObject::LimitRange(_) | ClusterObject::Claim(..) => {
                self.whole.extend(namespace.map(|namespace| (name_in(namespace), object)))
            }
            _ => self.whole.push((name_in(""), object)),
        }
        Ok(true)
    }
}

/// One object for each name. As with `kubectl apply`, the last one counts.
#[derive(Default)]
pub(super) struct Inventory {
    pub objects: KnownObjects,
    /// Those on which the inputs disagree.
    disputed: BTreeSet<ObjectName>,
}

impl Inventory {
    pub fn has(&self, missing: &Missing) -> bool {
        let known = &self.objects;
        match missing {
            Missing::NamespaceLabels(name) => known.namespaces.contains_key(name),
            Missing::Node(_) | Missing::Nodes => known.has_every_node,
            Missing::NodePools => known.node_pools.is_some(),
            Missing::RuntimeClass(name) => known.runtime_classes.contains_key(name),
            Missing::LimitRanges { namespace } => known.default_resources.contains_key(namespace),
            Missing::Claim { namespace, name } => known.device_classes.contains_key(&(namespace.clone(), name.clone())),
        }
    }

    /// The disputed objects that the pod is judged by.
    pub fn disputes_about(&self, policy: &Policy, pod: &Pod, namespace: Option<&str>) -> Vec<ObjectName> {
        if self.disputed.is_empty() {
            return Vec::new();
        }
        let namespace = namespace.unwrap_or_default();
        let mut used = vec![
            ObjectName::new("Node", "", &pod.spec.node_name),
            ObjectName::new("RuntimeClass", "", &pod.spec.runtime_class_name),
        ];
        if policy.reads_namespace_labels {
            used.push(ObjectName::new("Namespace", "", namespace));
        }
        if policy.reads_device_classes {
            used.extend(pod.spec.claims().map(|claim| ObjectName::new(claim.kind(), namespace, claim.name())));
        }
        used.retain(|name| self.disputed.contains(name));
        used
    }
}

impl From<ClusterObjects> for Inventory {
    fn from(ClusterObjects { whole, relabellings }: ClusterObjects) -> Self {
        let (mut by_name, mut disputed) = (BTreeMap::new(), BTreeSet::new());
        for (name, object) in whole {
            if by_name.get(&name).is_some_and(|earlier| *earlier != object) {
                disputed.insert(name.clone());
            }
            by_name.insert(name, object);
        }
        let mut patched = BTreeMap::new();
        for (name, labels) in &relabellings {
            let Some(ClusterObject::Namespace(known)) = by_name.get_mut(name) else { continue };
            for (key, value) in labels {
                if patched.insert((name, key), value).is_some_and(|earlier| earlier != value) {
                    disputed.insert(name.clone());
                }
                known.insert(key.clone(), value.clone());
            }
        }
        let mut objects = KnownObjects::default();
        for (ObjectName { namespace, name, .. }, object) in by_name {
            match object {
                ClusterObject::Namespace(labels) => _ = objects.namespaces.insert(name, labels),
                ClusterObject::Node(node) => _ = objects.nodes.insert(name, node),
                ClusterObject::NodePool(pool) => objects.node_pools.get_or_insert_default().push(pool),
                ClusterObject::RuntimeClass(class) => _ = objects.runtime_classes.insert(name, class),
                ClusterObject::LimitRange(defaults) if defaults.is_empty() => {}
                ClusterObject::LimitRange(defaults) => {
                    objects.default_resources.entry(namespace).or_default().extend(defaults)
                }
                ClusterObject::Claim(name, claim) => {
                    _ = objects.device_classes.insert((namespace, name), claim.device_classes())
                }
            }
        }
        objects.has_every_node = !objects.nodes.is_empty();
        Self { objects, disputed }
    }
}
