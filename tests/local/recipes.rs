//! Each recipe in `docs/recipes.md` does what the page says. The policies are read from the page.

use serde_json::{Value, json};
use taintgate::engine::KnownObjects;
use taintgate::model::{ClaimName, Node, Pod};

use crate::gate::{Admitted, Gate};
use crate::support::objects::*;
use crate::support::{Folder, project};

fn page() -> String {
    std::fs::read_to_string(project("docs/recipes.md")).unwrap()
}

/// The YAML blocks under a heading. The first is the policy.
fn blocks(heading: &str) -> Vec<String> {
    let page = page();
    let section = page.split("\n## ").find(|section| section.starts_with(&format!("{heading}\n"))).unwrap();
    section.split("```").filter_map(|block| block.strip_prefix("yaml\n")).map(str::to_owned).collect()
}

fn policy(heading: &str) -> String {
    blocks(heading).remove(0)
}

/// A policy in force over some nodes and namespaces.
struct Site {
    gate: Gate,
    nodes: Vec<Node>,
}

impl Site {
    /// Namespaces are given with the insides of their label maps.
    fn new(policy: &str, nodes: &[(&str, &str)], namespaces: &[(&str, &str)]) -> Self {
        let nodes: Vec<Node> =
            nodes.iter().map(|(name, marks)| serde_json::from_value(node(name, marks)).unwrap()).collect();
        let labels = |labels| serde_json::from_value(namespace("n", labels)["metadata"]["labels"].take()).unwrap();
        let claim = ("shop".to_owned(), ClaimName::Template("gpu".to_owned()));
        let objects = KnownObjects {
            nodes: nodes.iter().map(|node| (node.name.clone(), node.clone())).collect(),
            has_every_node: true,
            namespaces: namespaces.iter().map(|(name, own)| ((*name).to_owned(), labels(own))).collect(),
            device_classes: [(claim, vec!["gpu.nvidia.com".to_owned()])].into(),
            ..KnownObjects::default()
        };
        Self { gate: Gate::knowing(policy, objects), nodes }
    }

    fn create(&self, namespace: &str, labels: &str, spec: &str) -> Admitted {
        self.gate.create(in_namespace(namespace, pod("p", labels, spec)))
    }

    /// A pod as a controller of this kind sends it.
    fn create_for(&self, kind: &str, namespace: &str, spec: &str) -> Admitted {
        let mut pod = in_namespace(namespace, pod("p", "", spec));
        pod["metadata"]["ownerReferences"] = json!([{"kind": kind, "controller": true}]);
        self.gate.admit(sent_by("system:kube-controller-manager", &[], review(&pod)))
    }

    /// The nodes that an admitted pod can be scheduled onto.
    #[track_caller]
    fn nodes_for(&self, admitted: Admitted) -> Vec<&str> {
        let Pod { spec, .. } = serde_json::from_value(admitted.assert_clean().object).unwrap();
        let fits = |node: &&Node| spec.selects(node) && spec.blocking(&node.taints).next().is_none();
        self.nodes.iter().filter(fits).map(|node| node.name.as_str()).collect()
    }

    #[track_caller]
    fn place(&self, namespace: &str, labels: &str, spec: &str) -> Vec<&str> {
        self.nodes_for(self.create(namespace, labels, spec))
    }
}

fn validate(policy: &str) -> String {
    Folder::new().write("policy.yaml", policy).run("policy validate policy.yaml").ok().stderr
}

#[test]
fn all_eight_load_without_a_warning() {
    let page = page();
    let headings: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("## ")).collect();
    assert_eq!(headings.len(), 8, "a new recipe needs a test");
    for heading in headings {
        assert_eq!(validate(&policy(heading).replace("2027-", "2999-")), "", "{heading}");
    }
}

#[test]
fn tenants() {
    let nodes = [
        ("acme", "tenant=acme tenant=acme:NoSchedule"),
        ("unsold", "tenant=unsold tenant=unsold:NoSchedule"),
        ("shared", "tenant=shared tenant=shared:NoSchedule"),
        ("plain", ""),
    ];
    let namespaces = [("shop", "example.com/tenant: acme"), ("tools", ""), ("monitoring", "")];
    let (site, to_shared) = (Site::new(&policy("Tenants"), &nodes, &namespaces), "taintgate.dev/pool: shared");
    assert_eq!(site.place("shop", "", ""), ["acme"]);
    assert_eq!(site.place("tools", "", ""), ["plain"]);
    assert_eq!(site.place("tools", to_shared, ""), ["shared"]);
    assert_eq!(site.nodes_for(site.create_for("DaemonSet", "monitoring", WILDCARD)).len(), nodes.len());
    site.create("shop", to_shared, "").assert_denied("pool-access");
    let intruder = site.create("tools", "", "tolerations: [{key: tenant, value: unsold}]");
    assert!(intruder.assert_denied("pool-access").denial.ends_with("Contact: #platform"));

    let unconfined = Site::new(&policy("Tenants").replace("confine: true", "confine: false"), &nodes, &namespaces);
    assert_eq!(unconfined.place("shop", to_shared, ""), ["shared"]);
}

#[test]
fn gpus_of_two_kinds() {
    let nodes = [
        ("h100", "gpu-type=h100 nvidia.com/gpu=true:NoSchedule"),
        ("l4", "gpu-type=l4 nvidia.com/gpu=true:NoSchedule"),
        ("plain", ""),
    ];
    let site = Site::new(&policy("GPUs of two kinds"), &nodes, &[]);
    let slice = REQUESTS_GPU.replace("/gpu", "/mig-1g.5gb");
    for spec in [REQUESTS_GPU, &slice, "resourceClaims: [{name: c, resourceClaimTemplateName: gpu}]"] {
        assert_eq!(site.place("shop", "", spec), ["l4"]);
    }
    assert_eq!(site.place("ml-train", "", REQUESTS_GPU), ["h100"]);
    assert_eq!(site.place("ml-train", "taintgate.dev/pool: small", REQUESTS_GPU), ["l4"]);
    assert_eq!(site.place("ml-train", "", ""), ["plain"]);
    site.create("shop", "taintgate.dev/pool: h100", REQUESTS_GPU).assert_denied("pool-access");
    site.create("shop", "", "tolerations: [{key: nvidia.com/gpu, operator: Exists}]").assert_denied("pool-access");
}

#[test]
fn spot_with_a_fallback() {
    let nodes = [("spot", "karpenter.sh/capacity-type=spot capacity=spot:NoSchedule"), ("on-demand", "")];
    let site = Site::new(&policy("Prefer spot and fall back to on-demand"), &nodes, &[]);
    let spot = json!([{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["spot"]}]);
    for admitted in [site.create_for("Job", "shop", ""), site.create("shop", "interruptible: 'true'", "")] {
        let preferred =
            &admitted.object["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"];
        assert_eq!(preferred[0]["preference"]["matchExpressions"], spot);
        assert_eq!(site.nodes_for(admitted), ["spot", "on-demand"]);
    }
    assert_eq!(site.place("shop", "", ""), ["on-demand"]);
}

#[test]
fn a_default_pool() {
    let nodes = [("general", "pool=general"), ("batch", "pool=batch pool=batch:NoSchedule"), ("other", "")];
    let site = Site::new(&policy("A default pool"), &nodes, &[]);
    assert_eq!(site.place("shop", "", ""), ["general"]);
    assert_eq!(site.nodes_for(site.create_for("Job", "shop", "")), ["batch"]);
    assert_eq!(site.nodes_for(site.create_for("DaemonSet", "shop", "")), ["general", "other"]);
    let warning = validate(&policy("A default pool").replace("priority: -1", "priority: 0"));
    assert!(warning.contains(r#"no pod is ever sent to "batch""#), "{warning}");
}

#[test]
fn a_system_pool() {
    let nodes = [("system", "pool=system CriticalAddonsOnly=true:NoSchedule"), ("plain", "")];
    let site = Site::new(&policy("A system pool"), &nodes, &[]);
    let tolerant = "tolerations: [{key: CriticalAddonsOnly, operator: Exists}]";
    assert_eq!(site.place("ingress", "", ""), ["system"]);
    assert_eq!(site.place("ingress", "", tolerant), ["system"]);
    assert_eq!(site.place("kube-system", "", ""), ["plain"]);
    assert_eq!(site.place("kube-system", "", tolerant), ["system", "plain"]);
    site.create("shop", "", tolerant).assert_denied("pool-access");
}

#[test]
fn renaming_a_taint_leaves_no_gap() {
    let (old, new) = ("tenant=payments:NoSchedule", "example.com/tenant=payments:NoSchedule");
    let during = policy("Renaming a taint with no gap");
    let after = during.split("  - name: payments-next").next().unwrap().replace(&format!("\"{old}\", "), "");
    let tolerating = |keys: &[&str]| {
        let tolerations: Value = keys.iter().map(|key| json!({"key": key, "value": "payments"})).collect();
        format!("tolerations: {tolerations}")
    };
    let both = format!("{old} {new}");
    for (policy, taints) in [(&during, old), (&during, &both), (&during, new), (&after, new)] {
        let site = Site::new(policy, &[("pay", &format!("tenant=payments {taints}")), ("plain", "")], &[]);
        assert_eq!(site.place("payments", "", ""), ["pay"], "{taints}");
        for keys in [&["example.com/tenant"][..], &["example.com/tenant", "tenant"]] {
            assert!(site.create("shop", "", &tolerating(keys)).rules().0.contains(&"pool-access"), "{taints} {keys:?}");
        }
        // Once every node has the new taint, the old one's toleration leads nowhere.
        if taints == old {
            site.create("shop", "", &tolerating(&["tenant"])).assert_denied("pool-access");
        }
    }
}

#[test]
fn a_temporary_grant() {
    let [policy, placement] = blocks("A temporary grant").try_into().unwrap();
    let placement = placement.trim().replace('\n', ", ");
    let nodes = [("gpu", "gpu=true gpu=true:NoSchedule"), ("plain", "")];
    let [granted, ended] = ["2999-", "2001-"].map(|year| Site::new(&policy.replace("2027-", year), &nodes, &[]));
    assert_eq!(granted.place("shop", "", &placement), ["gpu"]);
    granted.create("shop", "taintgate.dev/pool: gpu", "").assert_warned("label-ignored");
    granted.create("shop", "", &placement.replace("gpu", "database")).assert_denied("pool-access");
    granted.create("search", "", &placement).assert_denied("pool-access");
    ended.create("shop", "", &placement).assert_denied("pool-access");
}

#[test]
fn a_rollout_namespace_by_namespace() {
    let namespaces = [
        ("audited", "example.com/tenant: acme"),
        ("warned", "example.com/tenant: acme, example.com/placement: warn"),
        ("enforced", "example.com/tenant: acme, example.com/placement: enforce"),
    ];
    let nodes = [("acme", "tenant=acme tenant=acme:NoSchedule"), ("plain", "")];
    let site = Site::new(&policy("A rollout namespace by namespace"), &nodes, &namespaces);
    let audited = site.create("audited", "", "");
    assert_eq!(audited.object, in_namespace("audited", pod("p", "", "")));
    assert!(audited.warnings.contains("would inject") && audited.warnings.contains("tenant-acme"), "{audited:?}");
    assert_eq!([site.place("warned", "", ""), site.place("enforced", "", "")], [["acme"]; 2]);

    let intrude = |namespace| site.create(namespace, "", "tolerations: [{key: tenant, value: globex}]");
    intrude("audited").assert_warned("pool-access");
    intrude("warned").assert_warned("pool-access");
    intrude("enforced").assert_denied("pool-access");
}
