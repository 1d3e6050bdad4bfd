//! A Karpenter NodePool, as the set of nodes that it can make.
//!
//! A NodePool bounds each label of its nodes. A label that it does not mention is absent from them, unless it is
//! *well known*: those come from the instance type or the zone, so a pod may ask for any value. Which instance types
//! the cloud offers is not in the cluster, so every combination of well-known values is taken to exist.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::quantity::Quantity;
use crate::model::{
    Affinity, HOSTNAME, Labels, Metadata, Node, NodeAffinity, NodeConstraints, NodeSelector, Operator, PodSpec,
    Requirement, Taint, Term, decode,
};

/// Every node that Karpenter makes names its NodePool under this label.
pub const NODE_POOL_LABEL: &str = "karpenter.sh/nodepool";

/// Well-known labels that every node has.
const ALWAYS_SET: [&str; 6] = [
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "node.kubernetes.io/instance-type",
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "karpenter.sh/capacity-type",
];

/// Beginnings of the well-known labels that only some instance types have, for AWS, EKS Auto Mode and Azure.
const SOMETIMES_SET: [&str; 17] = [
    "node.kubernetes.io/windows-build",
    "nvidia.com/gpu.present",
    "topology.k8s.aws/zone-id",
    "karpenter.k8s.aws/instance-",
    "karpenter.k8s.aws/capacity-reservation-",
    "karpenter.k8s.aws/placement-group-",
    "eks.amazonaws.com/instance-",
    "eks.amazonaws.com/capacity-reservation-",
    "karpenter.azure.com/sku-",
    "karpenter.azure.com/placement-scope",
    "kubernetes.azure.com/sku-",
    "kubernetes.azure.com/cluster",
    "kubernetes.azure.com/mode",
    "kubernetes.azure.com/scalesetpriority",
    "kubernetes.azure.com/priority",
    "kubernetes.azure.com/os-sku",
    "kubernetes.azure.com/fips_enabled",
];

/// Karpenter reads the old names of these labels, and those that disks use, as the usual ones.
fn current_name(key: &str) -> &str {
    match key {
        "failure-domain.beta.kubernetes.io/zone"
        | "topology.ebs.csi.aws.com/zone"
        | "topology.disk.csi.azure.com/zone" => "topology.kubernetes.io/zone",
        "failure-domain.beta.kubernetes.io/region" => "topology.kubernetes.io/region",
        "beta.kubernetes.io/instance-type" => "node.kubernetes.io/instance-type",
        "beta.kubernetes.io/arch" => "kubernetes.io/arch",
        "beta.kubernetes.io/os" => "kubernetes.io/os",
        _ => key,
    }
}

/// Whether Karpenter sets the label from the instance, without the NodePool naming it.
pub fn is_well_known(key: &str) -> bool {
    let key = current_name(key);
    ALWAYS_SET.contains(&key) || SOMETIMES_SET.iter().any(|beginning| key.starts_with(beginning))
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Stored")]
pub struct NodePool {
    pub name: String,
    pub taints: Vec<Taint>,
    /// Removed once the node is ready, so pods need not tolerate them.
    pub startup_taints: Vec<Taint>,
    /// Why Karpenter makes no node of it for a waiting pod, if so.
    pub halt: Option<Halt>,
    /// The template's labels and requirements, and the labels that Karpenter adds, by key.
    bounds: BTreeMap<String, Vec<Requirement>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// It has `replicas`, and keeps that many nodes whatever waits.
    Static,
    NotReady,
    Deleted,
    /// Its nodes already add up to one of its `limits`.
    AtLimit,
}

impl NodePool {
    /// Whether some node of it meets all of `wanted`.
    pub fn can_make(&self, wanted: &[Requirement]) -> bool {
        let wanted = with_current_names(wanted);
        // A new node's name is nobody's choice.
        let names_host = wanted.iter().any(|want| want.key == HOSTNAME && want.operator == Operator::In);
        !names_host && !NodeConstraints::of(&self.bounds_on(&wanted)).contradicts(&wanted)
    }

    /// Whether every node of it meets all of `wanted`.
    pub fn always_makes(&self, wanted: &[Requirement]) -> bool {
        let mut wanted = with_current_names(wanted);
        wanted.retain(|want| want.key != HOSTNAME || want.operator != Operator::NotIn);
        NodeConstraints::of(&self.bounds_on(&wanted)).implies(&wanted)
    }

    /// Whether its labels or requirements mention the key.
    pub fn names_label(&self, key: &str) -> bool {
        self.bounds.contains_key(current_name(key))
    }

    /// Whether the pod tolerates its taints and selects some node of it. See also [`Self::halt`].
    pub fn can_run(&self, spec: &PodSpec) -> bool {
        spec.node_name.is_empty() && spec.blocking(&self.taints).next().is_none() && self.is_selected_by(spec, &[])
    }

    /// Whether some node of it meets the pod's `nodeSelector` and required affinity, and `also`.
    pub fn is_selected_by(&self, spec: &PodSpec, also: &[Requirement]) -> bool {
        let common: Vec<_> = Requirement::from_labels(&spec.node_selector).chain(also.iter().cloned()).collect();
        let Some(terms) = spec.required_terms() else { return self.can_make(&common) };
        // Karpenter ignores a pod with `matchFields` in any term.
        terms.iter().all(|term| term.match_fields.is_empty())
            && terms.iter().any(|term| !term.is_empty() && self.can_make(&[&common, &*term.match_expressions].concat()))
    }

    /// What all its nodes have in common.
    pub fn sample_node(&self) -> Node {
        Node { name: self.name.clone(), labels: self.fixed_labels(), taints: self.taints.clone() }
    }

    /// The labels that have one value on all its nodes.
    pub fn fixed_labels(&self) -> Labels {
        let only_value = |own: &Requirement| match (own.operator, own.values.as_slice()) {
            (Operator::In, [value]) => Some((own.key.clone(), value.clone())),
            _ => None,
        };
        self.bounds.values().flatten().filter_map(only_value).collect()
    }

    /// What its nodes have under the keys of `wanted`, in the form of a pod that selects exactly those nodes.
    fn bounds_on(&self, wanted: &[Requirement]) -> PodSpec {
        let mut keys: Vec<_> = wanted.iter().map(|want| want.key.as_str()).collect();
        keys.sort_unstable();
        keys.dedup();
        let mut bounds = vec![bare(NODE_POOL_LABEL, Operator::Exists)];
        for key in keys {
            let own = self.bounds.get(key).map_or(&[][..], Vec::as_slice);
            bounds.extend_from_slice(own);
            if ALWAYS_SET.contains(&key) || key == HOSTNAME {
                bounds.push(bare(key, Operator::Exists));
            } else if !is_well_known(key) && own.is_empty() {
                bounds.push(bare(key, Operator::DoesNotExist));
            }
        }
        let required = Some(NodeSelector { terms: vec![Term::of(bounds)] });
        let node_affinity = Some(NodeAffinity { required, preferred: Vec::new() });
        PodSpec { affinity: Some(Affinity { node_affinity }), ..PodSpec::default() }
    }
}

fn bare(key: &str, operator: Operator) -> Requirement {
    Requirement { key: key.to_owned(), operator, values: Vec::new() }
}

fn with_current_names(wanted: &[Requirement]) -> Vec<Requirement> {
    wanted.iter().map(|want| Requirement { key: current_name(&want.key).to_owned(), ..want.clone() }).collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    #[serde(deserialize_with = "decode::nullable")]
    metadata: Metadata,
    #[serde(deserialize_with = "decode::nullable")]
    spec: StoredSpec,
    #[serde(deserialize_with = "decode::nullable")]
    status: StoredStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredSpec {
    #[serde(deserialize_with = "decode::nullable")]
    template: StoredTemplate,
    replicas: Option<i64>,
    /// Kept as written, since a template's placeholder here must not hide the taints.
    #[serde(deserialize_with = "decode::nullable")]
    limits: BTreeMap<String, serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredStatus {
    #[serde(deserialize_with = "decode::nullable")]
    resources: BTreeMap<String, Quantity>,
    #[serde(deserialize_with = "decode::list")]
    conditions: Vec<StoredCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredCondition {
    r#type: String,
    status: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredTemplate {
    #[serde(deserialize_with = "decode::nullable")]
    metadata: Metadata,
    #[serde(deserialize_with = "decode::nullable")]
    spec: StoredNodeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredNodeSpec {
    #[serde(deserialize_with = "decode::list")]
    taints: Vec<Taint>,
    #[serde(deserialize_with = "decode::list")]
    startup_taints: Vec<Taint>,
    #[serde(deserialize_with = "decode::list")]
    requirements: Vec<StoredRequirement>,
    node_class_ref: Option<NodeClassRef>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeClassRef {
    group: Option<String>,
    kind: Option<String>,
    name: Option<String>,
}

/// Karpenter has operators that Kubernetes lacks.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredRequirement {
    key: String,
    operator: String,
    #[serde(deserialize_with = "decode::list")]
    values: Vec<String>,
}

impl From<StoredRequirement> for Requirement {
    fn from(StoredRequirement { key, operator, values }: StoredRequirement) -> Self {
        let moved = |step| values.first()?.parse::<i64>().ok()?.checked_add(step).map(|bound| vec![bound.to_string()]);
        let (operator, values) = match operator.as_str() {
            "In" => (Operator::In, Some(values)),
            "NotIn" => (Operator::NotIn, Some(values)),
            "DoesNotExist" => (Operator::DoesNotExist, Some(Vec::new())),
            "Gt" => (Operator::Gt, moved(0)),
            "Gte" => (Operator::Gt, moved(-1)),
            "Lt" => (Operator::Lt, moved(0)),
            "Lte" => (Operator::Lt, moved(1)),
            _ => (Operator::Exists, None),
        };
        match values {
            Some(values) => Self { key, operator, values },
            None => bare(&key, Operator::Exists),
        }
    }
}

impl Stored {
    fn halt(&self) -> Option<Halt> {
        let Self { metadata, spec, status } = self;
        let is_reached = |(resource, limit): (&String, &serde_json::Value)| {
            let used = status.resources.get(resource).copied().unwrap_or_default();
            // A limit on GPUs still leaves the instance types that have none.
            matches!(resource.as_str(), "cpu" | "memory" | "nodes")
                && Quantity::deserialize(limit).is_ok_and(|amount| !limit.is_null() && used >= amount)
        };
        if metadata.deletion_timestamp.is_some() {
            Some(Halt::Deleted)
        } else if spec.replicas.is_some() {
            Some(Halt::Static)
        } else if status.conditions.iter().any(|condition| condition.r#type == "Ready" && condition.status != "True") {
            Some(Halt::NotReady)
        } else if spec.limits.iter().any(is_reached) {
            Some(Halt::AtLimit)
        } else {
            None
        }
    }
}

impl From<Stored> for NodePool {
    fn from(stored: Stored) -> Self {
        let (halt, name) = (stored.halt(), stored.metadata.name);
        let StoredTemplate { metadata: Metadata { mut labels, .. }, spec } = stored.spec.template;
        labels.insert(NODE_POOL_LABEL.to_owned(), name.clone());
        for stage in ["karpenter.sh/registered", "karpenter.sh/initialized"] {
            labels.insert(stage.to_owned(), "true".to_owned());
        }
        if let Some(NodeClassRef { group: Some(group), kind: Some(kind), name: Some(class) }) = spec.node_class_ref {
            if group == "eks.amazonaws.com" {
                labels.insert("eks.amazonaws.com/compute-type".to_owned(), "auto".to_owned());
            }
            labels.insert(format!("{group}/{}", kind.to_lowercase()), class);
        }
        let mut bounds = BTreeMap::<_, Vec<_>>::new();
        for own in Requirement::from_labels(&labels).chain(spec.requirements.into_iter().map(Requirement::from)) {
            let key = current_name(&own.key).to_owned();
            bounds.entry(key.clone()).or_default().push(Requirement { key, ..own });
        }
        Self { name, taints: spec.taints, startup_taints: spec.startup_taints, halt, bounds }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::model::parse_selector;

    fn node_pool() -> NodePool {
        from_value(json!({"metadata": {"name": "gpu"}, "spec": {"template": {
            "metadata": {"labels": {"team": "ml"}},
            "spec": {
                "taints": [{"key": "gpu", "effect": "NoSchedule"}],
                "startupTaints": [{"key": "warming", "effect": "NoSchedule"}],
                "requirements": [
                    {"key": "beta.kubernetes.io/arch", "operator": "In", "values": ["amd64"]},
                    {"key": "tier", "operator": "In", "values": ["a", "b"]},
                    {"key": "karpenter.k8s.aws/instance-cpu", "operator": "Gte", "values": ["4"]},
                    {"key": "karpenter.k8s.aws/instance-cpu", "operator": "Lte", "values": ["8"]}]}}}}))
        .unwrap()
    }

    #[test]
    fn bounds_labels_as_karpenter_does() {
        for (selector, some, every) in [
            ("team=ml,karpenter.sh/nodepool=gpu", true, true),
            ("team=web", false, false),
            ("tier=a", true, false),
            ("tier in (a,b,c)", true, true),
            ("tier=a,tier=b", false, false),
            ("custom=x", false, false),
            ("custom", false, false),
            ("custom!=x,!other", true, true),
            ("kubernetes.io/arch=amd64", true, true),
            ("beta.kubernetes.io/arch=arm64", false, false),
            ("topology.kubernetes.io/zone", true, true),
            ("karpenter.k8s.aws/instance-gpu-manufacturer=nvidia", true, false),
            ("karpenter.k8s.aws/instance-cpu=3", false, false),
            ("karpenter.k8s.aws/instance-cpu=4", true, false),
            ("karpenter.k8s.aws/instance-cpu=8", true, false),
            ("karpenter.k8s.aws/instance-cpu=9", false, false),
            ("kubernetes.io/hostname=a", false, false),
            ("kubernetes.io/hostname!=a", true, true),
            ("!karpenter.sh/nodepool", false, false),
        ] {
            let wanted = parse_selector(selector).unwrap();
            assert_eq!((node_pool().can_make(&wanted), node_pool().always_makes(&wanted)), (some, every), "{selector}");
        }
        assert!(node_pool().names_label("kubernetes.io/arch") && !node_pool().names_label("kubernetes.io/os"));
    }

    #[test]
    fn runs_a_pod_that_tolerates_its_lasting_taints_and_meets_one_term() {
        let runs = |tolerated: &str, terms: Value| {
            node_pool().can_run(
                &from_value(json!({
                "tolerations": [{"key": tolerated, "operator": "Exists"}],
                "affinity": {"nodeAffinity": {NodeAffinity::REQUIRED: {"nodeSelectorTerms": terms}}}}))
                .unwrap(),
            )
        };
        let tier = |value| json!({"matchExpressions": [{"key": "tier", "operator": "In", "values": [value]}]});
        assert!(runs("gpu", json!([tier("c"), tier("b")])));
        assert!(!runs("warming", json!([tier("b")])));
        assert!(!runs("gpu", json!([tier("c"), {}])));
        assert!(!runs("gpu", json!([tier("b"), {"matchFields": [Requirement::not_on_node("a")]}])));
    }

    #[test]
    fn knows_when_it_makes_no_more_nodes() {
        for (object, halt) in [
            (json!({"spec": null}), None),
            (json!({"spec": {"replicas": 2}}), Some(Halt::Static)),
            (json!({"spec": {"limits": {"cpu": 0}}}), Some(Halt::AtLimit)),
            (json!({"spec": {"limits": {"cpu": "8"}}, "status": {"resources": {"cpu": "4"}}}), None),
            (json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}), Some(Halt::NotReady)),
        ] {
            assert_eq!(from_value::<NodePool>(object).unwrap().halt, halt);
        }
    }
}
