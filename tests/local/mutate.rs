use serde_json::Value;
use taintgate::check::{Inputs, Options, mutate};
use taintgate::yaml::{to_block, to_flow};

use crate::check_input::folder;
use crate::gate::{Gate, load};
use crate::injection::{Case, cases};
use crate::support::objects::{node, pod, review, workload};
use crate::support::sample_cluster::Saved;
use crate::support::{Folder, Outcome, column, policy_text, yaml, yaml_documents};

const LABEL: &str = "taintgate.dev/pool: gpu";

#[test]
fn gives_what_the_webhook_gives_in_every_style_and_keeps_the_comments() {
    let folder = Folder::new();
    let inputs = || Inputs::find(Options { paths: vec![folder.path("m.yaml")], ..Options::default() });
    for Case { policy, pod, .. } in cases(150) {
        // Only the webhook keeps a record of what it injected. In a file, all of it is the author's.
        let mut expected = Gate::of(&policy).mutate(&review(&pod));
        if let Some(annotations) = expected.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
            annotations.remove("taintgate.dev/injected");
        }
        let commented: String = to_block(&pod).iter().map(|line| format!("{line} # c\n")).collect();
        let indented = commented.lines().map(|line| format!("  {line}\r\n")).collect();
        for text in [commented, indented, format!("--- {}", to_flow(&pod)), pod.to_string(), format!("{pod:#}")] {
            folder.write("m.yaml", &text);
            let (files, report) = mutate(&load(&policy).unwrap(), inputs(), true);
            let after: &String = &files[0].after().collect();
            assert_eq!((&yaml(after), report.notes), (&expected, vec![]), "{text}\n{after}");
            assert_eq!(
                (after.matches("# c").count(), after.contains('\r') && after.replace("\r\n", "").contains('\n')),
                (text.matches("# c").count(), false),
                "{after}"
            );
            assert_eq!(serde_json::from_str::<Value>(after).is_ok(), text.starts_with('{'), "{after}");
        }
    }
}

#[test]
fn the_diff_shows_only_what_is_added() {
    let manifest = "apiVersion: apps/v1\nkind: DaemonSet\nspec:\n  template:\n    metadata:\n      labels: {taintgate.dev/pool: gpu}\n    spec:\n      containers:\n        - image: a\n          args:\n            - |\n              text\n# end\n";
    let diff = folder().pipe(manifest, "mutate -p policy.yaml --diff -").ok().stdout;
    let changed: Vec<_> = diff.lines().skip(2).filter(|line| line.starts_with(['+', '-'])).collect();
    assert_eq!(
        changed,
        [
            "+      annotations:",
            "+        taintgate.dev/pools: gpu",
            "+      tolerations:",
            "+      - key: gpu",
            "+        operator: Equal",
            "+        value: \"true\"",
            "+        effect: NoSchedule"
        ]
    );
}

#[test]
fn a_list_shared_through_an_anchor_changes_only_for_the_pod_that_asks() {
    for [first, second] in [[LABEL, ""], ["", LABEL]] {
        let item = |labels: &str, list: &str| {
            format!(
                "- apiVersion: v1\n  kind: Pod\n  metadata: {{labels: {{{labels}}}}}\n  spec:\n    tolerations: {list}\n"
            )
        };
        let manifest = format!(
            "apiVersion: v1\nkind: List\nitems:\n{}{}",
            item(first, "&t [{key: example.com/a}]"),
            item(second, "*t")
        );
        let items = yaml(&folder().pipe(&manifest, "mutate -p policy.yaml -").ok().stdout)["items"].take();
        assert_eq!(
            [0, 1].map(|index| items[index]["spec"]["tolerations"].as_array().unwrap().len()),
            [first, second].map(|labels| 1 + usize::from(labels == LABEL))
        );
    }
}

#[test]
fn several_files_become_one_stream_or_nothing() {
    let folder = folder();
    folder
        .write("m/a.json", format!("{0}\n{0}", pod("p", LABEL, "")))
        .write("m/b.yaml", to_block(&workload("CronJob", "c", LABEL, "")).join("\n"))
        .write("m/values.yaml", "a: b");
    let once = folder.run("mutate -p policy.yaml m").ok().stdout;
    assert_eq!((yaml_documents(&once).len(), once.matches("taintgate.dev/pools").count()), (3, 3));
    assert_eq!(folder.pipe(&once, "mutate -p policy.yaml -").ok().stdout, once);
    assert_eq!(folder.write("m/c.yaml", "a: [").run("mutate -p policy.yaml m").exits(2).stdout, "");
}

#[test]
fn keeps_comments_around_block_scalars_and_in_list_items() {
    for ending in ["|+\n      text\n\n", "|\n      text\n         \n", ">-\n      text"] {
        let pod = format!(
            "apiVersion: v1 # kept\nkind: Pod\nmetadata: {{labels: {{{LABEL}}}}}\nspec:\n  containers:\n  - note: {ending}"
        );
        let list = format!("apiVersion: v1\nkind: List\nitems:\n- {}", pod.replace('\n', "\n  "));
        for (manifest, pointer) in [(pod, "/spec"), (list, "/items/0/spec")] {
            let printed = folder().pipe(&manifest, "mutate -p policy.yaml -").ok().says("# kept").says("tolerations");
            assert_eq!(
                yaml(&printed.stdout).pointer(pointer).unwrap()["containers"],
                yaml(&manifest).pointer(pointer).unwrap()["containers"]
            );
        }
    }
}

#[test]
fn keeps_what_stands_for_an_empty_value_at_the_end_of_an_object() {
    for ending in
        ["-", "- a\n  -", "- &a # c", "  &a", "  !!str", "- !!null\n\n  # c", "  |", "  ? a\n    :", "- - a\n    -"]
    {
        let pod = format!("apiVersion: v1\nkind: Pod\nmetadata: {{labels: {{{LABEL}}}}}\nspec:\n  x:\n  {ending}");
        let list = format!("apiVersion: v1\nitems:\n- {}\nkind: List", pod.replace('\n', "\n  "));
        for (manifest, pointer) in [(format!("{pod}\n---\n"), "/spec"), (pod, "/spec"), (list, "/items/0/spec")] {
            let printed = folder().pipe(&manifest, "mutate -p policy.yaml -").ok().stdout;
            let [before, after] = [&manifest, &printed].map(|text| yaml(text).pointer(pointer).unwrap().clone());
            assert_eq!((&after["x"], &after["tolerations"][0]["key"]), (&before["x"], &"gpu".into()), "{printed}");
        }
    }
    let bare = format!("apiVersion: v1\nkind: Pod\nmetadata: {{labels: {{{LABEL}}}}}\nspec:\n &a\n");
    let printed = folder().pipe(&bare, "mutate -p policy.yaml -").ok().stdout;
    assert_eq!(yaml(&printed)["spec"]["tolerations"][0]["key"], "gpu");
}

#[test]
fn says_so_when_a_pod_of_a_pool_is_not_injected() {
    let mutate = |object: Value| folder().pipe(&object.to_string(), "mutate -p policy.yaml -");
    mutate(pod("p", LABEL, "tolerations: [{key: a, value: true}]")).exits(2).says("belongs to a pool but is invalid");
    mutate(workload("Deployment", "d", LABEL, "containers: [{name: a}]")).ok().says("only part of a workload");
}

#[test]
fn a_placeholder_is_never_overwritten() {
    let template = |spec: &str| {
        let objects = [pod("p", LABEL, spec)];
        serde_json::json!({"apiVersion": "template.openshift.io/v1", "kind": "Template", "objects": objects})
            .to_string()
    };
    for field in ["tolerations", "affinity", "nodeSelector"] {
        let refused = folder().pipe(&template(&format!("{field}: '${{{{VALUE}}}}'")), "mutate -p policy.yaml -");
        assert_eq!(refused.exits(2).says(&format!("there is a placeholder in its {field}")).stdout, "");
    }
    let kept = folder().pipe(&template("tolerations: [{key: '${KEY}'}]"), "mutate -p policy.yaml -").ok().json();
    assert_eq!(column(&kept["objects"][0]["spec"]["tolerations"], "/key"), ["${KEY}", "gpu"]);
}

/// `patch` is the oracle for the diff, and mutating each pod alone for the text.
#[test]
fn a_long_list_gains_what_each_of_its_items_would_and_its_diff_applies() {
    let plain = pod("p", "", &format!("padding: {}", "x".repeat(3000)));
    let pods: Vec<_> =
        (0..90).map(|n| if n % 3 == 1 { plain.clone() } else { pod(&format!("p{n}"), LABEL, "") }).collect();
    let alone: String = pods.iter().map(|pod| format!("--- {pod}\n")).collect();
    let expected = yaml_documents(&folder().pipe(&alone, "mutate -p policy.yaml -").ok().stdout);
    let list = serde_json::json!({"apiVersion": "v1", "items": pods, "kind": "List"});
    let items = to_block(&list["items"]).join("\n  ");
    let shared = format!("- &a {}\n  - *a", to_flow(&pods[0]));
    for (text, more) in [
        (to_block(&list).join("\n"), 0),
        (format!("{list:#}\n").replace('\n', "\r\n"), 0),
        (list.to_string(), 0),
        (format!("apiVersion: v1\nitems:\n  {items}\n  {shared}\nkind: List\n"), 2),
        (
            format!(
                "apiVersion: v1\nitems:\n  {items}\n  - &a {}\n  - <<: *a\n    metadata: {{}}\nkind: List\n",
                to_flow(&pods[0])
            ),
            2,
        ),
    ] {
        let folder = folder();
        let after = folder.write("m.yaml", &text).run("mutate -p policy.yaml m.yaml").ok().stdout;
        let items = yaml(&after)["items"].take();
        assert!(items.as_array().unwrap()[..90] == expected && items.as_array().unwrap().len() == 90 + more);
        let diff = folder.run("mutate --diff -p policy.yaml m.yaml").ok().stdout;
        let patched = Outcome::of(&mut folder.command("patch", "--binary --fuzz=0 m.yaml"), &diff).ok();
        assert!(folder.read("m.yaml") == after && !patched.stdout.contains("offset"));
    }
}

#[test]
fn a_guess_about_the_controller_neither_opens_a_pool_nor_closes_one() {
    let mut rollout = workload("Deployment", "d", "taintgate.dev/pool: a", "");
    (rollout["apiVersion"], rollout["kind"]) = ("argoproj.io/v1alpha1".into(), "Rollout".into());
    let pool = "{name: a, taints: ['a:NoSchedule'], nodeSelector: {a: x}, allow: [{namespaces: ['*'], kinds: [Job]}]}";
    let saved = Saved::new(&format!("pools: [{pool}]"), &[node("n", "a=x a:NoSchedule")]);
    let mutated = saved.0.pipe(&rollout.to_string(), "mutate -p policy.yaml -n shop -").ok();
    assert_eq!(yaml(&mutated.says("the pools that depend on that were not injected").stdout), rollout);
    let explained = saved.pipe(&rollout, "explain -f - -n shop").ok();
    explained.says("could not be judged, since what will control the pod is not known");
}

#[test]
fn a_pool_in_audit_is_not_written_and_takes_no_pod() {
    let pool = |name: &str, mode: &str| {
        format!(
            "{{name: {name}, mode: {mode}, taints: ['{name}:NoSchedule'], nodeSelector: {{t: {name}}}, workloads: [{{kinds: [Pod]}}]}}"
        )
    };
    let folder = Folder::new();
    folder.write("policy.yaml", policy_text(&format!("pools: [{}, {}]", pool("next", "audit"), pool("live", "warn"))));
    let mutated = folder.pipe(&pod("p", "", "").to_string(), "mutate -p policy.yaml -").ok().json();
    assert_eq!(mutated["spec"]["tolerations"][0]["key"], "live");
    assert!(!mutated.to_string().contains("next"), "{mutated}");
}
