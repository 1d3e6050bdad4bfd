//! `explain` on saved output: the cause, and a fix that its reader can carry out.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::random_fleet::*;
use crate::support::sample_cluster::{Saved, app, running};
use crate::support::yaml;

fn waiting(spec: &str) -> Value {
    running("shop", "", "", pod("p", "", spec))
}

fn answer(saved: &Saved, code: i32) -> (String, String) {
    let explanation = saved.run("explain p -o json").exits(code).json();
    ["cause", "smallestFix"].map(|field| explanation[field].as_str().unwrap_or_default().to_owned()).into()
}

#[test]
fn leads_with_the_cause_and_the_schedulers_own_words() {
    let mut pod = waiting(&requesting("cpu: 3"));
    pod["status"] = yaml(
        "{phase: Pending, conditions: [{type: PodScheduled, status: 'False', message: '0/2 nodes: Insufficient cpu.'}]}",
    );
    let nodes = vec![small_node("a", "", 4), small_node("b", "", 4), pod];
    let others = [app("x", "big", &requesting("cpu: 3"), &["a"]), app("x", "small", &requesting("cpu: 1500m"), &["b"])];
    let outcome = Saved::new("", &[nodes, others.concat()].concat()).run("explain p").exits(1);
    let expected = [
        "Pod shop/p fits none of 2 nodes. Nearest, a and b: less than 3 cpu free",
        "The scheduler says: 0/2 nodes: Insufficient cpu.",
        "Smallest fix: Request at most 2500m cpu in all.",
    ];
    assert_eq!(outcome.stdout.lines().take(3).collect::<Vec<_>>(), expected);
}

#[test]
fn never_advises_a_closed_pool_or_an_edit_of_what_was_injected() {
    let policy = "pools:\n  - {name: gpu, taints: ['gpu:NoSchedule'], nodeSelector: {gpu: 'yes'}, allow: []}\n  - {name: shop, taints: ['shop:NoSchedule'], nodeSelector: {shop: 'yes'}, confine: true, workloads: [{namespaces: [home]}]}";
    let nodes = vec![
        node("open", ""),
        node("gpu", "gpu=yes gpu:NoSchedule"),
        small_node("shop", "shop=yes shop:NoSchedule", 1),
    ];
    let saved = Saved::new(policy, &[nodes, vec![waiting("nodeSelector: {gpu: 'yes'}")]].concat());
    let (cause, fix) = answer(&saved, 1);
    assert!(cause.contains("in the pool \"gpu\", which is closed to it"), "{cause}");
    assert_eq!(fix, "Remove gpu=yes from the nodeSelector.");
    let large = in_namespace("home", pod("large", "", &requesting("cpu: 2")));
    let outcome = saved
        .pipe(&large, "explain -f -")
        .exits(1)
        .says("Smallest fix: Request at most 1 cpu")
        .says("The policy keeps it in the pool \"shop\".");
    assert!(!outcome.stdout.contains("Remove"), "{}", outcome.stdout);
}

#[test]
fn knows_what_karpenter_can_make() {
    let spark = yaml(
        "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: spark}, spec: {template: {metadata: {labels: {role: spark}}, spec: {taints: [{key: batch, effect: NoSchedule}], startupTaints: [{key: warming, effect: NoSchedule}], requirements: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]}}}}",
    );
    let with = |spec: &str| {
        let [volume, claim] = bound_volume("shop", "disk", "topology.ebs.csi.aws.com/zone", "b");
        Saved::new(
            "",
            &[
                node("system", ""),
                spark.clone(),
                volume,
                claim,
                waiting(&format!("nodeSelector: {{role: spark}}, {spec}")),
            ],
        )
    };
    let (cause, fix) = answer(&with(""), 1);
    assert_eq!(
        cause,
        "Pod shop/p fits none of 1 node. Nearest, the NodePool spark: the untolerated taint batch:NoSchedule"
    );
    assert_eq!(fix, "Add the toleration {key: batch, operator: Equal, effect: NoSchedule}.");
    let (cause, fix) = answer(&with("tolerations: [{key: batch}]"), 0);
    assert!(cause.ends_with("the Karpenter NodePool \"spark\" can make one for it") && fix.is_empty(), "{cause} {fix}");
    assert!(
        answer(&with(&format!("tolerations: [{{key: batch}}], {}", mounting("disk"))), 1)
            .0
            .contains("selectors and volumes")
    );
}

#[test]
fn merges_a_templates_runtime_class_and_gives_no_advice_for_fargate() {
    let class = yaml(
        "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: kata}, scheduling: {nodeSelector: {runtime: kata}, tolerations: [{key: runtime, value: kata}]}}",
    );
    let fargate =
        node("fargate", "eks.amazonaws.com/compute-type=fargate eks.amazonaws.com/compute-type=fargate:NoSchedule");
    let boxed = workload("Deployment", "boxed", "", "runtimeClassName: kata");
    let saved = Saved::new(
        "knownTaints: [runtime]",
        &[node("open", ""), node("kata", "runtime=kata runtime=kata:NoSchedule"), fargate, class, boxed],
    );
    let outcome = saved
        .run("explain deploy/boxed")
        .ok()
        .says("fits 1 of 3 nodes: kata")
        .says("Choose another RuntimeClass")
        .says("virtual node");
    assert!(!outcome.stdout.contains("Add the toleration"), "{}", outcome.stdout);
}

#[test]
fn explains_a_workload_by_its_waiting_pod_or_else_by_a_replacement() {
    let with = |nodes| Saved::new("", &[vec![node("a", "")], app("shop", "db", &apart("db", HOST), nodes)].concat());
    with(&["a"]).run("explain sts/db").ok().says("Explained as the replacement of db-0");
    with(&["a", ""]).run("explain sts/db").exits(1).says("a: already a pod with app=db on the node");
}

#[test]
fn names_a_gate_and_a_claim_and_says_what_it_could_not_read() {
    let with = |objects: &[Value]| Saved::new("", &[&[node("a", "")], objects].concat());
    assert!(
        answer(&with(&[waiting("schedulingGates: [{name: quota}]")]), 1).0.ends_with("gates to be removed: \"quota\"")
    );
    let [_, other] = bound_volume("shop", "other", ZONE, "a");
    assert!(
        answer(&with(&[waiting(&mounting("disk")), other]), 1)
            .0
            .ends_with("the PersistentVolumeClaim \"disk\" does not exist")
    );
    let mut unread = waiting(&mounting("disk"));
    with(&[unread.clone()]).run("explain p").ok().says("since the input has no PersistentVolumeClaim objects");
    unread["status"] =
        yaml("{conditions: [{type: PodScheduled, status: 'False', message: volume node affinity conflict}]}");
    assert!(answer(&with(&[unread]), 1).0.starts_with("Pod shop/p is Pending, although it fits"));
}

#[test]
fn names_a_device_claim_that_is_missing_or_cannot_be_allocated_in_each_version() {
    for (version, rule_version) in [("v1", "v1alpha3"), ("v1beta2", "v1beta2"), ("v1beta1", "v1")] {
        let object = |version: &str, kind: &str, spec: Value| json!({"apiVersion": format!("resource.k8s.io/{version}"), "kind": kind, "metadata": {"namespace": "shop", "name": "gpu"}, "spec": spec});
        let nested = |under: &str, mut fields: Value| {
            if (version == "v1beta1") == (under == "basic") {
                fields = json!({under: fields});
            }
            fields["name"] = json!("first");
            json!([fields])
        };
        let slice = |taints| {
            object(
                version,
                "ResourceSlice",
                json!({"driver": "gpu.example.com", "pool": {"name": "b"}, "nodeName": "b", "devices": nested("basic", json!({"taints": yaml(taints)}))}),
            )
        };
        let claim = |tolerations| {
            object(
                version,
                "ResourceClaim",
                json!({"devices": {"requests": nested("exactly", json!({"deviceClassName": "gpu.example.com", "tolerations": yaml(tolerations)}))}}),
            )
        };
        let rule = object(
            rule_version,
            "DeviceTaintRule",
            yaml("{deviceSelector: {driver: gpu.example.com}, taint: {key: repair, effect: NoExecute}}"),
        );
        let with = |name: &str, objects: &[Value]| {
            let pod = waiting(&format!("resourceClaims: [{{name: gpu, resourceClaimName: {name}}}]"));
            Saved::new("knownDeviceTaints: [repair]", &[&[node("a", ""), node("b", ""), pod], objects].concat())
        };
        let tainted = "[{key: repair, effect: NoSchedule}]";
        assert!(answer(&with("other", &[claim("[]")]), 1).0.ends_with("the ResourceClaim \"other\" does not exist"));
        for (objects, effect) in [(vec![slice(tainted)], "NoSchedule"), (vec![slice("[]"), rule], "NoExecute")] {
            let cause = answer(&with("gpu", &[objects, vec![claim("[]")]].concat()), 1).0;
            assert!(
                cause.ends_with(&format!(
                    "is not allocated: its request \"first\" does not tolerate the device taint repair:{effect}"
                )),
                "{cause}"
            );
        }
        for objects in [
            [slice(tainted), claim("[{key: repair, operator: Exists}]")],
            [slice("[{key: repair, effect: None}]"), claim("[]")],
        ] {
            with("gpu", &objects)
                .run("explain p")
                .ok()
                .says("fits 1 of 2 nodes: b")
                .says("The ResourceClaim \"gpu\" is not allocated");
        }
        assert_eq!(with("gpu", &[claim("[{operator: Exists}]")]).findings(), ["deny wildcard-device-toleration gpu"]);
    }
}
