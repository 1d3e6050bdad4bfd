//! What is known of other projects' kinds, a line for each fact. Any kind not named here is only searched for pod
//! templates and lists of tolerations.

use self::KindTrait::{
    ChartEntry, ClusterScoped, ForAnyNamespace, NamedConfig, NothingOnNodes, Patch, PodsRunIn, PodsRunInOwnOr, Taints,
    ValuesByKey, YamlText,
};

/// A place is the last keys on the way to a value, joined by dots. Positions in lists do not count.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum KindTrait {
    /// A list of taints that nodes will get is at this place.
    Taints(&'static str),
    /// It has no namespace, and its tolerations are for the pods of any.
    ClusterScoped,
    /// It has a namespace, but its tolerations are for the pods of any.
    ForAnyNamespace,
    /// This field, from the object's root, names the namespace of its pods.
    PodsRunIn(&'static str),
    /// The same, but without the field they run in the object's own namespace.
    PodsRunInOwnOr(&'static str),
    /// A string at this place holds Helm values, or other YAML with lists of tolerations.
    YamlText(&'static str),
    /// The object of this name has such YAML under this key, for pods in its own namespace.
    NamedConfig(&'static str, &'static str),
    /// The map at this place holds Helm values, in strings under keys such as `values.yaml`.
    ValuesByKey(&'static str),
    /// A map at this place installs a chart in its `namespace`.
    ChartEntry(&'static str),
    /// At this place is a patch, or a map with one under `patch` and perhaps a `target`. The root's place is empty.
    Patch(&'static str),
    /// A list named `tolerations` in it is a schema or a pattern, or is about devices or whole clusters.
    NothingOnNodes,
}

pub(super) const KUSTOMIZE: &str = "kustomize.config.k8s.io";
pub(super) const FLUX_KUSTOMIZE: &str = "kustomize.toolkit.fluxcd.io";
pub(super) const ARGO: &str = "argoproj.io";
const FLUX_HELM: &str = "helm.toolkit.fluxcd.io";
const ANY: &str = "*";

/// A group also stands for those under it, as `cluster.x-k8s.io` does for `bootstrap.cluster.x-k8s.io`.
const FACTS: &[(&str, &str, KindTrait)] = &[
    ("", "Node", Taints("spec.taints")),
    ("karpenter.sh", "NodeClaim", Taints("spec.taints")),
    ("karpenter.sh", "Provisioner", Taints("spec.taints")),
    ("karpenter.sh", "NodePool", Taints("spec.taints")),
    ("karpenter.sh", ANY, Taints("spec.startupTaints")),
    ("kueue.x-k8s.io", "ResourceFlavor", Taints("spec.nodeTaints")),
    ("cluster.x-k8s.io", ANY, Taints("taints")),
    ("cluster.x-k8s.io", ANY, Taints("spec.kubernetesTaints")),
    ("machine.openshift.io", ANY, Taints("spec.taints")),
    ("hive.openshift.io", "MachinePool", Taints("spec.taints")),
    ("eksctl.io", "ClusterConfig", Taints("taints")),
    //
    ("", "Node", ClusterScoped),
    ("karpenter.sh", ANY, ClusterScoped),
    ("kueue.x-k8s.io", "ResourceFlavor", ClusterScoped),
    ("node.k8s.io", "RuntimeClass", ClusterScoped),
    ("nvidia.com", "ClusterPolicy", ClusterScoped),
    ("nvidia.com", "NVIDIADriver", ClusterScoped),
    ("operator.tekton.dev", "TektonConfig", ClusterScoped),
    ("operator.tigera.io", "Installation", ClusterScoped),
    ("pkg.crossplane.io", ANY, ClusterScoped),
    (ARGO, "ClusterWorkflowTemplate", ClusterScoped),
    ("opendatahub.io", "AcceleratorProfile", ForAnyNamespace),
    ("opendatahub.io", "HardwareProfile", ForAnyNamespace),
    ("org.eclipse.che", "CheCluster", ForAnyNamespace),
    //
    (ARGO, "Application", PodsRunIn("spec.destination.namespace")),
    (ARGO, "ApplicationSet", PodsRunIn("spec.template.spec.destination.namespace")),
    (ARGO, ANY, YamlText("helm.values")),
    (ARGO, ANY, Patch("kustomize.patches")),
    (ARGO, "ApplicationSet", YamlText("spec.templatePatch")),
    (FLUX_HELM, "HelmRelease", PodsRunInOwnOr("spec.targetNamespace")),
    (FLUX_HELM, "HelmRelease", Patch("kustomize.patches")),
    (FLUX_HELM, "HelmRelease", Patch("kustomize.patchesJson6902")),
    (FLUX_HELM, "HelmRelease", Patch("kustomize.patchesStrategicMerge")),
    (FLUX_KUSTOMIZE, "Kustomization", PodsRunIn("spec.targetNamespace")),
    (FLUX_KUSTOMIZE, "Kustomization", Patch("spec.patches")),
    (FLUX_KUSTOMIZE, "Kustomization", Patch("spec.patchesJson6902")),
    (FLUX_KUSTOMIZE, "Kustomization", Patch("spec.patchesStrategicMerge")),
    ("fluxcd.controlplane.io", "FluxInstance", Patch("kustomize.patches")),
    (KUSTOMIZE, ANY, Patch("patches")),
    (KUSTOMIZE, ANY, Patch("patchesJson6902")),
    (KUSTOMIZE, ANY, Patch("patchesStrategicMerge")),
    (KUSTOMIZE, ANY, ChartEntry("helmCharts")),
    ("", "PatchTransformer", Patch("")),
    ("", "HelmChartInflationGenerator", PodsRunIn("namespace")),
    ("helm.cattle.io", ANY, PodsRunIn("spec.targetNamespace")),
    ("helm.cattle.io", ANY, YamlText("spec.valuesContent")),
    ("addons.cluster.x-k8s.io", "HelmChartProxy", PodsRunIn("spec.namespace")),
    ("addons.cluster.x-k8s.io", "HelmChartProxy", YamlText("spec.valuesTemplate")),
    ("helm.crossplane.io", "Release", PodsRunIn("spec.forProvider.namespace")),
    ("operator.tekton.dev", ANY, YamlText("default-pod-template")),
    ("operator.tekton.dev", ANY, YamlText("default-affinity-assistant-pod-template")),
    ("", "ConfigMap", YamlText("data.default-pod-template")),
    ("", "ConfigMap", YamlText("data.default-affinity-assistant-pod-template")),
    ("", "ConfigMap", NamedConfig("cluster-monitoring-config", "config.yaml")),
    ("", "ConfigMap", NamedConfig("user-workload-monitoring-config", "config.yaml")),
    ("", "ConfigMap", NamedConfig("istio-sidecar-injector", "values")),
    ("", "ConfigMap", ValuesByKey("data")),
    ("", "Secret", ValuesByKey("stringData")),
    //
    ("apiextensions.k8s.io", ANY, NothingOnNodes),
    ("resource.k8s.io", ANY, NothingOnNodes),
    ("kyverno.io", ANY, NothingOnNodes),
    ("gatekeeper.sh", ANY, NothingOnNodes),
    ("cluster.open-cluster-management.io", ANY, NothingOnNodes),
    ("placement.kubernetes-fleet.io", ANY, NothingOnNodes),
    ("policy.karmada.io", ANY, NothingOnNodes),
];

/// Those that hold of an object of this name.
pub(super) fn facts_about(group: &str, kind: &str, name: &str) -> Vec<KindTrait> {
    let is_under = |known: &str| {
        group.strip_suffix(known).is_some_and(|rest| rest.is_empty() || (!known.is_empty() && rest.ends_with('.')))
    };
    let lines = FACTS.iter().filter(|(known, of_kind, _)| (*of_kind == kind || *of_kind == ANY) && is_under(known));
    lines.map(|(_, _, fact)| *fact).filter(|fact| !matches!(fact, NamedConfig(only, _) if *only != name)).collect()
}

/// The group of a kind that a patch's `target` names without one.
pub(super) fn group_of(kind: &str) -> Option<&'static str> {
    FACTS.iter().find(|(_, known, _)| *known == kind).map(|(group, ..)| *group)
}

impl KindTrait {
    /// Whether an object's pods may run outside its namespace.
    pub fn moves_pods(self) -> bool {
        matches!(self, PodsRunIn(_) | PodsRunInOwnOr(_) | ValuesByKey(_))
    }
}
