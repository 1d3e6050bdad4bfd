//! One policy for many tenants: onboarding by label, isolation, folders, a staged rollout and grants that end.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::control_plane::Cluster;
use crate::release::Release;
use crate::support::http::Reply;
use crate::support::objects::*;
use crate::support::{policy_text, project, wait_until, yaml};

const TENANTS: usize = 40;
const TENANT_LABEL: &str = "example.com/tenant";

fn part(body: &str) -> String {
    format!("apiVersion: taintgate.dev/v1\nkind: PolicyPart\n{body}\n")
}

fn dry_run(cluster: &Cluster, namespace: &str, pod: &Value) -> Reply {
    cluster.api("POST", &format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), pod)
}

fn pools_of(reply: &Reply) -> String {
    assert_eq!(reply.status, 201, "{}", reply.body);
    reply.json()["metadata"]["annotations"]["taintgate.dev/pools"].as_str().unwrap_or_default().to_owned()
}

fn add_tenant_node(cluster: &Cluster, tenant: &str) {
    cluster.add_nodes(&[(tenant, &format!("tenant={tenant} tenant={tenant}:NoSchedule"))]);
}

#[test]
fn forty_tenants_join_by_label_and_keep_to_their_own_nodes() {
    let policy = std::fs::read_to_string(project("policies/tenants.yaml")).unwrap();
    assert!(policy.lines().count() < 40);
    let cluster = Cluster::start();
    cluster.add_nodes(&[
        ("plain", ""),
        ("system", "dedicated=system dedicated=system:NoSchedule"),
        ("l4", "gpu-type=l4 nvidia.com/gpu=true:NoSchedule"),
        ("h100", "gpu-type=h100 nvidia.com/gpu=true:NoSchedule"),
        ("t1-spot", "tenant=t1 tenant=t1:NoSchedule capacity=spot capacity=spot:NoSchedule"),
    ]);
    (0..TENANTS).for_each(|number| add_tenant_node(&cluster, &format!("t{number}")));
    // No namespace has this value.
    add_tenant_node(&cluster, "unsold");
    cluster.folder.write("policy/main.yaml", policy);
    let server = cluster.serve_from("policy");

    onboard_every_tenant(&cluster);
    for (pod, node) in cluster.placements("first-", TENANTS) {
        assert_eq!(pod, format!("first-{node}"));
    }
    the_other_pools_take_their_pods(&cluster);
    an_editor_reaches_no_other_nodes(&cluster);
    a_label_that_makes_no_pool_harms_only_its_namespace(&cluster);
    assert!(!server.log().contains("policy reloaded"));
    let metrics = server.metrics();
    assert!(metrics.contains(r#"pool="tenant-$(each)""#) && !metrics.contains("tenant-t"), "{metrics}");

    // A part that is added, broken and removed is followed like a file that is edited.
    let asks_for_shared = || dry_run(&cluster, "default", &pod("p", "taintgate.dev/pool: shared", ""));
    let shared = "pools: [{name: shared, taints: ['tenant=shared:NoSchedule'], nodeSelector: {tenant: shared}}]";
    assert!(asks_for_shared().body.contains("unknown-pool"));
    cluster.folder.write("policy/teams/shared.yaml", part(shared));
    wait_until("the new part is in force", || asks_for_shared().body.contains(r#""value":"shared""#));
    cluster.folder.write("policy/teams/shared.yaml", part(&shared.replace("taints", "tiants")));
    wait_until("the error names its file", || server.log().contains("policy/teams/shared.yaml:3:"));
    assert_eq!(pools_of(&asks_for_shared()), "shared");
    std::fs::remove_file(cluster.folder.path("policy/teams/shared.yaml")).unwrap();
    wait_until("the part is gone", || asks_for_shared().body.contains("unknown-pool"));
}

/// Each tenant's first pod follows its namespace's label at once, on the same connection.
fn onboard_every_tenant(cluster: &Cluster) {
    let mut client = cluster.client().unwrap();
    let mut send = |method, path: &str, body: Value| {
        let reply = client.request(method, path, &body.to_string()).unwrap();
        assert!(reply.status < 300, "{}", reply.body);
        reply
    };
    for number in 0..TENANTS {
        let tenant = format!("t{number}");
        let (labelled, path) =
            (namespace(&tenant, &format!("{TENANT_LABEL}: {tenant}")), format!("/api/v1/namespaces/{tenant}"));
        // A third are born with the label, a third gain it, and a third gain it after the webhook has seen them without.
        if number % 3 == 0 {
            send("POST", "/api/v1/namespaces", labelled);
        } else {
            send("POST", "/api/v1/namespaces", namespace(&tenant, ""));
            if number % 3 == 2 {
                send("POST", &format!("{path}/pods?dryRun=All"), pod("early", "", ""));
            }
            send("PUT", &path, labelled);
        }
        let first = send("POST", &format!("{path}/pods"), pod(&format!("first-{tenant}"), "", ""));
        assert_eq!(pools_of(&first), format!("tenant-{tenant}"));
    }
}

fn the_other_pools_take_their_pods(cluster: &Cluster) {
    cluster.add_namespace("ingress");
    cluster.create(&namespace("lab", &format!("{TENANT_LABEL}: research")));
    for (namespace, object, node) in [
        ("default", pod("tool", "", ""), "plain"),
        ("ingress", workload("Deployment", "proxy", "", ""), "system"),
        ("t1", workload("Job", "report", "", ""), "t1-spot"),
        ("t2", workload("Job", "backup", "", ""), "t2"),
        ("t2", workload("Deployment", "infer", "", REQUESTS_GPU), "l4"),
        ("lab", workload("Job", "train", "taintgate.dev/pool: h100", REQUESTS_GPU), "h100"),
    ] {
        cluster.create(&in_namespace(namespace, object.clone()));
        assert_eq!(cluster.nodes_of(object["metadata"]["name"].as_str().unwrap(), 1), [node]);
    }
}

fn an_editor_reaches_no_other_nodes(cluster: &Cluster) {
    cluster.kubectl("create rolebinding eve --clusterrole edit --user eve -n t0").ok();
    wait_until("the edit role is aggregated", || cluster.kubectl("auth can-i create pods -n t0 --as eve").code == 0);
    let create = |object: Value| cluster.apply_with("-n t0 --as eve", &object);
    let patch = |name: &str, path: &str, value: &str| {
        let patch = json!([{"op": "add", "path": path, "value": yaml(value)}]);
        cluster.kubectl(&format!("patch pod {name} -n t0 --as eve --type json -p {patch}"))
    };
    cluster.kubectl(&format!("label namespace t0 {TENANT_LABEL}=t3 --overwrite --as eve")).exits(1).says("Forbidden");

    let only =
        |key: &str, value: &str| format!("{{matchExpressions: [{{key: {key}, operator: In, values: [{value}]}}]}}");
    for (node, pool, (key, value), label) in [
        ("t3", "tenant-t3", ("tenant", "t3"), "tenant"),
        ("unsold", "tenant-unsold", ("tenant", "unsold"), "tenant"),
        ("h100", "h100", ("nvidia.com/gpu", "true"), "gpu-type"),
    ] {
        let exact = format!("{{key: {key}, value: '{value}', effect: NoSchedule}}");
        let any_value = format!("{{key: {key}, operator: Exists}}");
        let rule_for_exists = if key == "tenant" { "broad-toleration" } else { "pool-access" };
        for (labels, spec) in [
            (format!("taintgate.dev/pool: {pool}"), String::new()),
            (format!("taintgate.dev/pool: {pool}"), REQUESTS_GPU.to_owned()),
            (String::new(), format!("tolerations: [{exact}]")),
            (String::new(), format!("nodeName: {node}")),
            (String::new(), format!("nodeName: {node}, {REQUESTS_GPU}")),
        ] {
            create(pod("refused", &labels, &spec)).exits(1).says("pool-access").says("Contact: #platform");
        }
        create(pod("refused", "", &format!("tolerations: [{any_value}]"))).exits(1).says(rule_for_exists);
        let agent = workload("DaemonSet", "refused", "", &format!("tolerations: [{exact}]"));
        create(agent).exits(1).says("pool-access");
        for (toleration, rule) in [(exact, "pool-access"), (any_value, rule_for_exists)] {
            patch("first-t0", "/spec/tolerations/-", &toleration).exits(1).says(rule);
        }

        // A second term is narrowed like the first. The first matches no node, so the pod stays Pending.
        let terms = required(&format!("{}, {}", only("kubernetes.io/hostname", "gone"), only(label, node)));
        create(pod(&format!("second-term-{node}"), "", &terms)).ok();
        create(pod(&format!("second-term-{node}-gpu"), "", &format!("{terms}, {REQUESTS_GPU}"))).ok();
    }
    assert_eq!(cluster.nodes_of("second-term-", 6), [""; 6]);
    create(pod("refused", "", WILDCARD)).exits(1).says("wildcard-toleration");
    create(pod("refused", "", "nodeName: not-yet")).exits(1).says("pool-access");
    create(pod("refused", "taintgate.dev/pool: gpu", "")).exits(1).says(r#"confined to the "tenant-t0" pool"#);

    // A GPU pod already tolerates the large cards' taint, so only its affinity keeps it off them.
    create(pod("refused", "", &format!("nodeSelector: {{gpu-type: h100}}, {REQUESTS_GPU}")))
        .exits(1)
        .says("placement-conflict");
    create(pod("gated", "", &format!("schedulingGates: [{{name: wait}}], {REQUESTS_GPU}"))).ok();
    let terms = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
    patch("gated", &format!("{terms}/-"), &only("gpu-type", "h100")).exits(1);
    patch("gated", &format!("{terms}/0/matchExpressions/0/values/-"), "h100").ok();
    let term = cluster.get("pod gated -n t0").pointer(&format!("{terms}/0")).unwrap().clone();
    assert_eq!(term["matchExpressions"][0]["values"], json!(["a10g", "l4"]), "what was injected is put back");
    patch("gated", "/spec/schedulingGates", "[]").ok();
    assert_eq!(cluster.nodes_of("gated", 1), ["l4"]);
}

fn a_label_that_makes_no_pool_harms_only_its_namespace(cluster: &Cluster) {
    cluster.create(&namespace("verbose", &format!("{TENANT_LABEL}: {}", "x".repeat(63))));
    let refusal = dry_run(cluster, "verbose", &pod("p", "", "")).body;
    assert!(refusal.contains("invalid-family-member") && refusal.contains("not a valid pool name"), "{refusal}");
    let refusal = cluster.apply_with("-n verbose", &workload("Deployment", "d", "", "")).exits(1);
    refusal.says(r#"invalid-family-member: metadata.namespace "verbose""#);
    assert_eq!(pools_of(&dry_run(cluster, "t0", &pod("p", "", ""))), "tenant-t0");
}

const STAGED: &str = r#"
mode: audit
modes: [{mode: enforce, namespaceSelector: {matchLabels: {rollout: done}}}]
pools:
  - name: tenant-$(each)
    each: {namespaceLabel: example.com/tenant}
    taints: ["tenant=$(each):NoSchedule"]
    nodeSelector: {tenant: $(each)}
"#;
const ON_TRIAL: &str = "pools: [{name: db, mode: audit, taints: ['db:NoSchedule'], nodeSelector: {db: 'true'}, allow: [{namespaces: [db]}]}]";

#[test]
fn the_chart_rolls_a_folder_out_by_namespace_and_a_grant_ends_on_time() {
    let (release, _) = Release::install(Cluster::api_only(""), "");
    let cluster = &release.cluster;
    cluster.create(&namespace("early", &format!("{TENANT_LABEL}: red, rollout: done")));
    cluster.create(&namespace("late", &format!("{TENANT_LABEL}: green")));
    cluster.folder.write("policy/main.yaml", policy_text(STAGED)).write("policy/db.yaml", part(ON_TRIAL));
    let upgrade = |flags: &str| {
        cluster.folder.write("policy.yaml", cluster.folder.run("policy bundle policy").ok().stdout);
        release.helm(&format!("upgrade taintgate chart --reuse-values --set-file policy=policy.yaml {flags}")).ok()
    };
    let tolerating = |namespace, toleration: &str| {
        dry_run(cluster, namespace, &pod("p", "", &format!("tolerations: [{toleration}]")))
    };
    let intrude = |namespace| tolerating(namespace, "{key: tenant, value: blue}");
    let is_denied = |reply: Reply| reply.status == 403 && reply.body.contains("pool-access");
    let is_warned = |reply: Reply| reply.status == 201 && reply.headers.contains("would deny: pool-access");

    upgrade("").says("the mode that the policy's `modes` give each namespace, and elsewhere in audit mode");
    let _replica = release.start_replica("a");
    wait_until("one namespace is enforced", || is_denied(intrude("early")) && is_warned(intrude("late")));
    let plain = |namespace| dry_run(cluster, namespace, &pod("p", "", ""));
    wait_until("it is injected", || plain("early").body.contains("tenant-red"));
    let (untouched, ignored) = (plain("late"), plain("kube-system").json());
    assert!(untouched.headers.contains("would inject") && untouched.headers.contains("tenant-green"));
    for field in ["/spec", "/metadata/labels", "/metadata/annotations"] {
        assert_eq!(untouched.json().pointer(field), ignored.pointer(field));
    }
    assert!(is_warned(tolerating("early", "{key: db}")), "a pool's own mode softens its namespace's");

    upgrade("--set mode=enforce").says(r#"--set mode="""#);
    wait_until("the chart's mode overrides both", || {
        is_denied(intrude("late")) && is_denied(tolerating("early", "{key: db}"))
    });
    wait_until("every pod is injected", || plain("late").body.contains("tenant-green"));
    onboard_every_tenant(cluster);
    upgrade("--set mode=");
    wait_until("the policy's modes apply again", || is_warned(intrude("late")) && is_denied(intrude("early")));
    cluster.kubectl("label namespace late rollout=done").ok();
    wait_until("the next namespace is enforced", || is_denied(intrude("late")));

    // A grant that has ended before a slow machine has loaded it shows nothing, so it is made again for longer.
    for seconds in [5, 15, 45, 100] {
        let end = SystemTime::now() + Duration::from_secs(seconds);
        let expires = OffsetDateTime::from(end).format(&Rfc3339).unwrap();
        let grant = format!(
            "reason: launch, namespaces: [early], rules: [pool-access], pools: [tenant-blue], expires: '{expires}'"
        );
        cluster.folder.write("policy/grant.yaml", part(&format!("exemptions: [{{{grant}}}]")));
        upgrade("");
        let mut was_granted = false;
        wait_until("the grant applies, or is over", || {
            was_granted = intrude("early").status == 201;
            was_granted || SystemTime::now() >= end
        });
        if !was_granted {
            continue;
        }
        assert!(is_denied(tolerating("early", "{key: tenant, value: green}")) && is_denied(intrude("late")));
        wait_until("the grant ends", || {
            let (sent, is_admitted) = (SystemTime::now(), intrude("early").status == 201);
            assert!(if is_admitted { sent < end } else { SystemTime::now() >= end });
            !is_admitted
        });
        return;
    }
    panic!("the grant never applied");
}
