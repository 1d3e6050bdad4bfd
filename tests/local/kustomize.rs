//! Files are judged as their kustomizations use them.

use crate::check_input::folder;
use crate::support::objects::*;
use crate::support::{Folder, column, policy_text};

const IN_VAULT: &str = "nodeSelector: {vault: 'true'}, tolerations: [{key: vault, value: 'true'}]";

/// A base with one object, and an overlay for each namespace.
fn overlaid(object: &serde_json::Value, namespaces: &[&str]) -> Folder {
    let folder = folder();
    folder.write("k/base/app.yaml", object.to_string()).write("k/base/kustomization.yaml", "resources: [app.yaml]");
    for name in namespaces {
        folder.write(&format!("k/{name}/kustomization.yaml"), format!("namespace: {name}\nresources: [../base]"));
    }
    folder
}

#[test]
fn a_kustomize_patch_is_not_blamed_for_what_it_leaves_out() {
    let tolerant = workload("Deployment", "d", "", "tolerations: [{key: color, value: red}, {$patch: replace}]");
    let folder = folder();
    folder.write("k/patches/p.yaml", tolerant.to_string()).run("check -p policy.yaml k").ok().says("1 warning");
    folder.write("k/kustomization.yaml", "patches:\n- path: ./patches/p.yaml\n");
    folder.write(
        "k/bare.yaml",
        "apiVersion: apps/v1\nkind: Deployment\nspec: {template: {spec: {nodeSelector: {color: red}, affinity: null}}}",
    );
    folder.run("check -p policy.yaml --fail-on warn k").ok().says("2 objects");

    for (kustomization, listed, patch) in [
        ("far/kustomization.yml", "a/b/c/d/p.yaml", "far/a/b/c/d/p.yaml"),
        ("beside/overlay/Kustomization", "../shared/p.yaml", "beside/shared/p.yaml"),
    ] {
        let tree = patch.split('/').next().unwrap();
        folder.write(kustomization, format!("patchesStrategicMerge: [{listed}]")).write(patch, tolerant.to_string());
        folder.run(&format!("check -p policy.yaml --fail-on warn {tree}")).ok();
        folder.write(&format!("{tree}/p.yaml"), tolerant.to_string());
        folder.run(&format!("check -p policy.yaml {tree}")).says("1 warning");
    }
    folder.run("check -p policy.yaml --fail-on warn far/a/b/c/d/p.yaml").ok();
    folder
        .write("beside/shared/kustomization.yaml", "resources: [p.yaml]")
        .run("check -p policy.yaml beside")
        .says("2 warnings");
}

#[test]
fn an_object_is_judged_in_the_namespace_that_its_overlay_gives() {
    let folder = overlaid(&in_namespace("shop", workload("Deployment", "d", "", IN_VAULT)), &["sec-a", "sec-b"]);
    folder.run("check -p policy.yaml --fail-on warn k").ok().says("1 object");
    for without_overlays in ["k/base", "k/sec-a/../base", "--namespace other k"] {
        folder.run(&format!("check -p policy.yaml {without_overlays}")).exits(1).says("pool-access");
    }
    folder.run("check -p policy.yaml k/sec-a").exits(2).says("kustomize build OVERLAY");

    for name in ["dev", "test"] {
        folder.write(&format!("k/{name}/kustomization.yaml"), format!("namespace: {name}\nbases: [../sec-a]"));
    }
    let report = folder.run("check -p policy.yaml -o json k").exits(1).json();
    assert_eq!(column(&report["findings"], "/namespace"), ["dev", "test"]);
}

#[test]
fn a_mistake_in_a_base_is_reported_and_fixed_once() {
    let misspelt = pod("p", "", "nodeSelector: {gpu: 'true'}, tolerations: [{key: gpuu, operator: Exists}]");
    let folder = overlaid(&misspelt, &["a", "b", "c"]);
    let report = folder.run("check -p policy.yaml -o json k").exits(1).json();
    assert_eq!(column(&report["findings"], "/rule"), ["taint-key-typo"]);
    folder.run("check -p policy.yaml --fix k").ok();
    assert_eq!(folder.read("k/base/app.yaml"), misspelt.to_string().replace("gpuu", "gpu"));
}

#[test]
fn a_patch_is_judged_where_its_target_is() {
    let folder = folder();
    folder
        .write("k/base/kustomization.yaml", "namespace: kube-system")
        .write("k/prod/kustomization.yaml", "resources: [../base]\npatches: [{path: p.yaml}]")
        .write("k/prod/p.yaml", workload("Deployment", "d", "", WILDCARD).to_string());
    folder.run("check -p policy.yaml --fail-on warn k/prod/p.yaml").ok();
    folder
        .write("k/part/kustomization.yaml", "patches: [{path: ../prod/p.yaml}]")
        .write("k/prod/kustomization.yaml", "resources: [../base]\ncomponents: [../part]");
    folder.run("check -p policy.yaml --fail-on warn k").ok();

    // Its target may now be elsewhere.
    for other in ["app.yaml", "https://example.com/repo//path"] {
        folder.write("k/prod/kustomization.yaml", format!("resources: [../base, '{other}']\ncomponents: [../part]"));
        folder.run("check -p policy.yaml k").exits(1).says("wildcard-toleration");
    }
}

#[test]
fn a_patch_adds_to_the_labels_of_a_namespace_whichever_file_comes_first() {
    let pool = "{name: vault, taints: ['vault=true:NoSchedule'], nodeSelector: {vault: 'true'}, allow: [{namespaceSelector: {matchLabels: {tier: gold}}}]}";
    for (overlay, labels, code) in [("a", "x: z", 0), ("z", "x: z", 0), ("a", "tier: tin", 1), ("z", "tier: tin", 1)] {
        let folder = overlaid(&list(&[namespace("app", "tier: gold"), pod("p", "", IN_VAULT)]), &[]);
        let kustomization = "namespace: shop\nresources: [../base]\npatches: [{path: p.yaml}]";
        folder
            .write("policy.yaml", policy_text(&format!("pools: [{pool}]")))
            .write(&format!("k/{overlay}/kustomization.yaml"), kustomization)
            .write(&format!("k/{overlay}/p.yaml"), namespace("app", labels).to_string());
        assert_eq!(folder.run("check -p policy.yaml -o json k").exits(code).json()["notes"], serde_json::json!([]));
    }
}

#[test]
fn a_link_shares_the_namespace_of_its_file_and_a_placeholder_gives_none() {
    let folder = overlaid(&pod("p", "", IN_VAULT), &["sec-a"]);
    std::os::unix::fs::symlink("app.yaml", folder.path("k/base/link.yaml")).unwrap();
    folder.write("k/base/kustomization.yaml", "resources: [link.yaml]");
    folder.write("k/top/kustomization.yaml", "namespace: ${NAMESPACE}\nresources: [../sec-a]");
    folder.run("check -p policy.yaml --fail-on warn k").ok();
}

#[test]
fn mutate_injects_into_a_base_only_what_all_its_namespaces_get() {
    let folder = overlaid(&workload("Deployment", "d", "", ""), &["ml-a", "ml-b"]);
    let pool = "{name: ml, taints: ['ml:NoSchedule'], nodeSelector: {ml: 'true'}, workloads: [{namespaces: ['ml-*']}]}";
    folder.write("policy.yaml", policy_text(&format!("pools: [{pool}]")));
    assert_eq!(folder.run("mutate -p policy.yaml k").ok().stdout.matches("NoSchedule").count(), 1);

    folder.write("k/shop/kustomization.yaml", "namespace: shop\nresources: [../base]");
    let refused = folder.run("mutate -p policy.yaml k").exits(2).says(r#"to "ml-a" and to "shop""#);
    assert_eq!(refused.stdout, "");
}

#[test]
fn cycles_and_missing_entries_hide_nothing() {
    let folder = overlaid(&pod("p", "", WILDCARD), &["a"]);
    let resources = "resources: [app.yaml, ., ../loop, gone.yaml, 'https://example.com/repo//path?ref=v1']";
    folder.write("k/base/kustomization.yaml", resources).write("k/loop/kustomization.yaml", "components: [../base]");
    let report = folder.run("check -p policy.yaml -o json k").exits(1).json();
    assert_eq!(column(&report["findings"], "/namespace"), ["a"]);
}

#[test]
fn overlays_are_followed_for_200_layers() {
    let folder = overlaid(&pod("p", "", IN_VAULT), &[]);
    for (layers, code) in [(200, 0), (201, 2)] {
        for layer in 2..=layers {
            let below = if layer == 2 { "base".to_owned() } else { format!("{}", layer - 1) };
            let text = format!("namespace: sec-a\nresources: ['../{below}']");
            folder.write(&format!("k/{layer}/kustomization.yaml"), text);
        }
        let outcome = folder.run("check -p policy.yaml k").exits(code);
        assert_eq!(outcome.stderr.contains("base: lies past the limit of 200 Kustomize layers"), code == 2);
    }
}

#[test]
fn a_broken_kustomization_is_named_once_whether_or_not_it_is_an_input() {
    let folder = overlaid(&pod("p", "", ""), &["a"]);
    let (unclosed, no_break) = ("resources: [app.yaml\n", "namespace:\u{a0}sec-a\nresources: [app.yaml]\n");
    for (command, text) in [("check", unclosed), ("check", no_break), ("check --fix", unclosed), ("mutate", no_break)] {
        folder.write("k/base/kustomization.yaml", text);
        for (paths, code) in [("k/base/app.yaml", 0), ("k", 2)] {
            let outcome = folder.run(&format!("{command} -p policy.yaml {paths}")).exits(code);
            assert_eq!(outcome.stderr.matches("base/kustomization.yaml:").count(), 1, "{outcome:?}");
        }
    }
}

#[test]
fn inputs_that_disagree_on_what_a_pod_is_judged_by_get_a_note() {
    let pool = "{name: vault, taints: ['vault=true:NoSchedule'], nodeSelector: {vault: 'true'}, allow: [{namespaceSelector: {matchLabels: {tier: gold}}}]}";
    let (gold, tin) = (namespace("default", "tier: gold"), namespace("default", "tier: tin"));
    let (open, closed) = (node("n", ""), node("n", "vault=true:NoSchedule"));
    let (tolerant, pinned) = (pod("p", "", IN_VAULT), pod("p", "", "nodeName: 'n'"));
    for (objects, code, disputed) in [
        (vec![&gold, &gold, &tolerant], 0, None),
        (vec![&tin, &gold, &tolerant], 0, Some("Namespace default")),
        (vec![&gold, &tin, &tolerant], 1, Some("Namespace default")),
        (vec![&gold, &open, &closed, &tolerant], 0, None),
        (vec![&tin, &open, &closed, &pinned], 1, Some("Node n")),
    ] {
        let folder = folder();
        folder.write("policy.yaml", policy_text(&format!("pools: [{pool}]")));
        objects.iter().zip(0..).for_each(|(object, n)| _ = folder.write(&format!("m/{n}.json"), object.to_string()));
        let said = folder.run("check -p policy.yaml m").exits(code).stderr;
        assert_eq!(said.split_once("disagree on ").and_then(|(_, rest)| rest.split(',').next()), disputed);
    }

    let folder = overlaid(&list(&[gold.clone(), tolerant]), &[]);
    folder.write("policy.yaml", policy_text(&format!("pools: [{pool}]")));
    for (overlay, patch) in [("a", tin), ("b", gold)] {
        folder.write(&format!("k/{overlay}/kustomization.yaml"), "resources: [../base]\npatches: [{path: p.yaml}]");
        folder.write(&format!("k/{overlay}/p.yaml"), patch.to_string());
    }
    folder.run("check -p policy.yaml k").ok().says("disagree on Namespace default");
}

#[test]
fn a_patch_reaches_for_a_pool_by_label_or_by_node_whether_inline_or_in_a_file() {
    let folder = overlaid(&workload("Deployment", "d", "", ""), &[]);
    folder.write("node.json", node("safe", "vault=true vault=true:NoSchedule").to_string());
    for (pointer, value, template) in [
        ("metadata/labels/taintgate.dev~1pool", "vault", "metadata: {labels: {taintgate.dev/pool: vault}}"),
        ("spec/nodeName", "safe", "spec: {nodeName: safe}"),
    ] {
        let merged = format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: d}}, spec: {{template: {{{template}}}}}}}"
        );
        for patch in [merged, format!("[{{op: add, path: /spec/template/{pointer}, value: {value}}}]")] {
            folder.write("k/shop/p.yaml", &patch);
            for entry in ["path: p.yaml".to_owned(), format!("patch: '{patch}'")] {
                let patches = format!("patches: [{{target: {{kind: Deployment, name: d}}, {entry}}}]");
                folder.write("k/shop/kustomization.yaml", format!("namespace: shop\nresources: [../base]\n{patches}"));
                folder.run("check -p policy.yaml k node.json").exits(1).says("deny[pool-access]");
                folder.write("k/shop/p.yaml", "");
            }
        }
    }
}

#[test]
fn a_json_patch_into_an_affinity_is_read_as_an_affinity() {
    let folder = overlaid(&workload("Deployment", "d", "", ""), &[]);
    let check = |pointer: &str, value: &str| {
        let patch = format!("[{{op: add, path: /spec/template/spec/affinity/nodeAffinity/{pointer}, value: {value}}}]");
        let patches = format!("patches: [{{target: {{kind: Deployment}}, patch: '{patch}'}}]");
        folder.write("k/shop/kustomization.yaml", format!("resources: [../base]\n{patches}"));
        folder.run("check -p policy.yaml k")
    };
    let [required, preferred] =
        ["required", "preferred"].map(|kind| format!("{kind}DuringSchedulingIgnoredDuringExecution"));
    for wrong in ["operator: in, values: [a]", "operator: In, values: []"] {
        let terms = format!("{{nodeSelectorTerms: [{{matchExpressions: [{{key: zone, {wrong}}}]}}]}}");
        check(&required, &terms).exits(1).says("deny[invalid-placement]");
    }
    let weighing =
        |weight| format!("{{weight: {weight}, preference: {{matchExpressions: [{{key: a, operator: Exists}}]}}}}");
    check(&format!("{preferred}/-"), &weighing(500)).exits(1).says("deny[invalid-placement]");
    check(&format!("{preferred}/-"), &weighing(50)).ok().says("0 denials, 0 warnings");
    // A label's key is no typo of a taint's.
    let part = check(&format!("{required}/nodeSelectorTerms/0/matchExpressions/0/key"), "gpuu").ok();
    part.says("0 denials, 0 warnings").says("with the same options: kustomize build");
    check(&format!("{required}/nodeSelectorTerms"), "[]").says("could not tell the result of the patch");
}

#[test]
fn a_patch_is_judged_with_the_pool_label_of_its_target() {
    let pools =
        "pools: [{name: a, nodeSelector: {t: a}, workloads: [{namespaces: [shop]}]}, {name: b, nodeSelector: {t: b}}]";
    let check = |label: &str, patch: &str| {
        let folder = overlaid(&workload("Deployment", "d", label, ""), &[]);
        let patches = format!("patches: [{{target: {{kind: Deployment, name: d}}, patch: '{patch}'}}]");
        for overlay in ["k/one", "k/two"] {
            let kustomization = format!("namespace: shop\nresources: [../base]\n{patches}");
            folder.write(&format!("{overlay}/kustomization.yaml"), kustomization);
        }
        folder.write("policy.yaml", policy_text(pools)).run("check -p policy.yaml k")
    };
    let selecting = |value: &str| format!("{{op: add, path: /spec/template/spec/nodeSelector, value: {{t: {value}}}}}");
    let (in_b, to_a, to_b) = ("taintgate.dev/pool: b", selecting("a"), selecting("b"));
    check(in_b, &format!("[{to_b}]")).ok().says("0 denials, 0 warnings");
    // Another patch may yet change the label.
    let own_labels = "{op: add, path: /metadata/labels, value: {x: y}}";
    let strategic = "{spec: {template: {spec: {nodeSelector: {t: a}, containers: [{name: old, $patch: delete}]}}}}";
    for patch in [&format!("[{to_a}]"), &format!("[{own_labels}, {to_a}]"), strategic] {
        check(in_b, patch)
            .ok()
            .says("warn[placement-conflict]")
            .says("contradicts the \"b\" pool")
            .says("kustomize build");
    }
    let unlabel = "{op: remove, path: /spec/template/metadata/labels/taintgate.dev~1pool}";
    check(in_b, &format!("[{unlabel}, {to_a}]")).ok().says("0 denials, 0 warnings");
    check("", &format!("[{to_b}]"))
        .ok()
        .says("warn[placement-conflict]")
        .says("likewise for k/two: kustomize build k/one");
    check("taintgate.dev/pool: c", &format!("[{to_a}]")).exits(1).says("1 denial");
}

#[test]
fn a_patch_against_a_confining_pool_is_denied_unless_another_pool_may_come_first() {
    let home = "{name: home, nodeSelector: {t: home}, workloads: [{namespaces: [shop]}], confine: true}";
    let gpu = "{name: gpu, nodeSelector: {t: gpu}, workloads: [{resources: [nvidia.com/gpu]}], allow: [{namespaces: [shop]}], taints: ['gpu:NoSchedule']}";
    let patch = "[{op: add, path: /spec/template/spec/nodeSelector, value: {t: gpu}}]";
    let check = |pools: &str, label: &str| {
        let folder = overlaid(&workload("Deployment", "d", label, REQUESTS_GPU), &[]);
        let patches = format!("patches: [{{target: {{kind: Deployment, name: d}}, patch: '{patch}'}}]");
        folder.write("k/one/kustomization.yaml", format!("namespace: shop\nresources: [../base]\n{patches}"));
        folder.write("policy.yaml", policy_text(&format!("pools: [{pools}]"))).run("check -p policy.yaml k")
    };
    check(home, "").exits(1).says("deny[placement-conflict]");
    for label in ["", "taintgate.dev/pool: gpu"] {
        check(&format!("{gpu}, {home}"), label).ok().says("warn[placement-conflict]");
    }
}

#[test]
fn saved_output_is_not_judged_however_it_is_reached() {
    let folder = folder();
    folder
        .write("m/app.yaml", pod("app", "", "").to_string())
        .write("m/saved/all.yaml", pod("old", "", WILDCARD).to_string());
    for arguments in
        ["--from m/saved/all.yaml m", "--from m/saved/all.yaml m/app.yaml m/saved/all.yaml", "--from m/saved m"]
    {
        folder.run(&format!("check -p policy.yaml {arguments}")).ok().says("1 object");
    }
    for arguments in ["--from m m", "--from m m/saved/all.yaml"] {
        folder.run(&format!("check -p policy.yaml {arguments}")).exits(1).says("wildcard-toleration");
    }
}
