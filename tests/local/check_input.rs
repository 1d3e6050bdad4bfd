//! What `check` reads, and what it makes of it.

use serde_json::{Value, json};

use crate::support::every_rule::{self, POLICY};
use crate::support::objects::*;
use crate::support::{Folder, column, policy_text};

pub const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n";
const BAD_POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  tolerations:\n  - key: gpuu\n";

pub fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("policy.yaml", policy_text(POLICY));
    folder
}

/// Each finding as `severity rule line:column`.
fn findings(report: &Value) -> Vec<String> {
    let describe = |finding: &Value| {
        format!(
            "{} {} {}:{}",
            finding["severity"].as_str().unwrap(),
            finding["rule"].as_str().unwrap(),
            finding["line"],
            finding["column"]
        )
    };
    report["findings"].as_array().unwrap().iter().map(describe).collect()
}

#[track_caller]
fn check(content: impl AsRef<[u8]>) -> Vec<String> {
    let report = folder().write("m.yaml", content).run("check -p policy.yaml -o json m.yaml").json();
    assert_eq!(report["errors"], json!([]));
    findings(&report)
}

fn custom(group: &str, spec: &str) -> String {
    format!("apiVersion: {group}/v1\nkind: Thing\nmetadata: {{name: t}}\nspec: {spec}\n")
}

#[test]
fn gives_each_rule_as_the_webhook_does() {
    let (rules, pods): (Vec<_>, Vec<_>) = every_rule::pods().into_iter().unzip();
    assert_eq!(
        column(
            &folder().pipe(&list(&pods).to_string(), "check -p policy.yaml -o json -").exits(1).json()["findings"],
            "/rule"
        ),
        rules
    );
}

#[test]
fn reads_a_file_however_it_was_saved() {
    let utf16: Vec<u8> =
        format!("\u{feff}{}", BAD_POD.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = [BAD_POD.as_bytes(), b"# caf\xe9\n"].concat();
    for content in [
        BAD_POD.into(),
        BAD_POD.replace('\n', "\r\n").into(),
        BAD_POD.replace('\n', "\r").into(),
        format!("\u{feff}{BAD_POD}").into(),
        utf16,
        latin1,
    ] {
        assert_eq!(check(content), ["deny taint-key-typo 6:10"]);
    }
    assert_eq!(
        check(format!("---\n# empty\n---\n{BAD_POD}---\n---\n{BAD_POD}")),
        ["deny taint-key-typo 9:10", "deny taint-key-typo 17:10"]
    );
    let json = "{\"apiVersion\":\"v1\",\"kind\":\"Pod\",\"é\":\"\\ud83d\\ude00\\/\",\n\t\"spec\":{\"tolerations\":[{\"key\":\"gpuu\"}]}}";
    assert_eq!(check(format!("{json}{json}")), ["deny taint-key-typo 2:32", "deny taint-key-typo 3:32"]);
    assert_eq!(
        check("apiVersion: v1\nkind: PodList\nitems:\n- spec: {tolerations: [{key: gpuu}]}\n"),
        ["deny taint-key-typo 4:30"]
    );
}

#[test]
fn a_toleration_cannot_hide_behind_yaml() {
    for spec in [
        "  x: &t [{operator: Exists}]\n  tolerations: *t",
        "  tolerations: []\n  <<: {tolerations: [{operator: Exists}]}",
        "  tolerations: []\n  tolerations: [{operator: Exists}]",
        "  !!binary dG9sZXJhdGlvbnM=: [{operator: Exists}]",
        "  tolerations: [{key: ~, operator: \"\\x45xists\"}]",
    ] {
        assert!(
            check(format!("{POD}{spec}\n")).iter().any(|finding| finding.starts_with("deny wildcard-toleration")),
            "{spec}"
        );
    }
    folder()
        .pipe(&format!("{POD}  # a\u{2028}  tolerations: [{{operator: Exists}}]\n"), "check -")
        .exits(2)
        .says("<stdin>:5:6")
        .says("U+2028");
}

#[test]
fn names_each_invalid_toleration_once() {
    for (toleration, column, message) in [
        ("{key: gpu, effect: NoScheduler}", 36, r#"Did you mean "NoSchedule"?"#),
        ("{key: gpu, operator: exists}", 38, r#"Did you mean "Exists"?"#),
        ("{key: gpu, value: true}", 35, r#"Put it in quotes: "true""#),
        ("{key: gpu, value: yes}", 35, "a boolean"),
        ("{key: gpu, value: 0x1F}", 35, "a number"),
        ("{key: gpu, operator: Exists, value: a}", 53, "cannot go with operator Exists"),
        ("{key: gpu, tolerationSeconds: 5}", 47, "without the effect NoExecute"),
        ("{key: gpu, effect: NoExecute, tolerationSeconds: '5'}", 66, "without quotes"),
        ("{key: 'gpu=true:NoSchedule'}", 23, r#"{key: gpu, value: "true", effect: NoSchedule}"#),
        ("{keyy: gpu, operator: Exists}", 18, r#"Did you mean "key"?"#),
        ("{name: gpu, operator: Exists}", 18, "not a field of a toleration"),
        ("{}", 17, "has no key"),
        ("gpu", 17, "not a toleration"),
    ] {
        let manifest = format!("{POD}  tolerations: [{toleration}]\n");
        assert_eq!(check(&manifest), [format!("deny invalid-toleration 5:{column}")], "{toleration}");
        folder().pipe(&manifest, "check -").says(message);
    }
    assert_eq!(
        check(format!(
            "{POD}  tolerations: [{{key: example.com/a, operator: Gt, value: '5'}}, {{key: example.com/b, value: 1-2}}]\n"
        )),
        ["warn invalid-toleration 5:48"]
    );
}

#[test]
fn finds_misspelt_and_misplaced_lists() {
    assert_eq!(check(format!("{POD}  tollerations: []\n")), ["deny invalid-toleration 5:3"]);
    assert_eq!(check(format!("{POD}  tolerations: {{key: gpu}}\n")), ["deny invalid-toleration 5:16"]);
    assert_eq!(
        check(format!("{POD}  containers:\n  - tolerations: [{{key: gpu}}]\n")),
        ["deny invalid-toleration 6:5"]
    );
    let mut deployment = workload("Deployment", "d", "tolerations: a-label", "");
    deployment["spec"]["tolerations"] = json!([{"key": "gpu"}]);
    folder()
        .pipe(&deployment.to_string(), "check -")
        .exits(1)
        .says("Move it to spec.template.spec.tolerations")
        .says("1 denial");
}

#[test]
fn judges_custom_resources_as_far_as_they_show_their_pods() {
    let severities = |text: String| check(text).iter().map(|finding| finding[..4].to_owned()).collect::<Vec<_>>();
    let template = format!("{{spec: {{containers: [{{name: a}}], {WILDCARD}}}}}");
    assert_eq!(severities(custom("ray.io", &format!("{{workers: [{{template: {template}}}]}}"))), ["warn"]);
    assert_eq!(severities(custom("a.io", &format!("{{driver: {{{WILDCARD}}}}}"))), ["warn"]);
    assert_eq!(severities(custom("a.io", "{tolerations: [{key: gpuu}]}")), ["deny"]);
    assert_eq!(severities(custom("a.io", "{tolerations: [{key: vault, operator: Exists}]}")), ["warn"]);
    assert_eq!(
        severities(custom("a.io", &format!("{{template: {template}}}")).replace("Thing", "DaemonSet")),
        ["deny"],
        "the webhook takes no other controller of that name for a node agent"
    );
    let agent = in_namespace("sec-a", workload("DaemonSet", "d", "", WILDCARD));
    for silent in [
        custom("a.io", &format!("{{objects: [{agent}]}}")),
        custom("apiextensions.k8s.io", &format!("{{default: {{{WILDCARD}}}}}")),
        custom("resource.k8s.io", &format!("{{requests: [{{{WILDCARD}}}]}}")),
        custom("a.io", &format!("{{script: '{WILDCARD}', tolerations: [a, b]}}")),
        custom("a.io", "{tolerations: [{key: example.com/a, values: [x]}]}"),
        custom("argoproj.io", "{tolerations: [{key: '{{inputs.key}}', tolerationSeconds: '{{inputs.s}}'}]}"),
    ] {
        assert_eq!(severities(silent.clone()), [""; 0], "{silent}");
    }
    let maker = "apiVersion: karpenter.sh/v1\nkind: NodePool\nspec:\n  template:\n    spec:\n      taints: [{key: gpuu, effect: NoSchedule}]\n";
    assert_eq!(check(maker), ["deny taint-key-typo 6:22"]);
}

#[test]
fn a_folder_is_searched_whole_and_what_is_no_manifest_is_counted() {
    let folder = folder();
    folder
        .write("r/.gitignore", "out\n")
        .write("r/out/POD.YML", BAD_POD)
        .write("r/tsconfig.json", "{ // note\n \"a\": [1,,] }")
        .write("r/notes.txt", "{");
    folder
        .write("r/chart/Chart.yaml", "apiVersion: v2\nname: c")
        .write("r/chart/values.yaml", "replicas: 1")
        .write("r/chart/templates/p.yaml", BAD_POD.replace("gpuu", "'{{ .Values.key }}'"));
    std::os::unix::fs::symlink("..", folder.path("r/out/loop")).unwrap();
    folder
        .run("check -p policy.yaml r r/out/POD.YML")
        .exits(1)
        .says("1 object in 1 file, 4 files skipped")
        .says("helm template");
    folder.run("check r/chart/values.yaml").exits(2).says("no Kubernetes object");
    folder.run("check --skip-non-manifests r/chart/values.yaml r/chart/templates/p.yaml").ok();
}

#[test]
fn bad_input_never_passes_and_does_not_stop_the_rest() {
    let folder = folder();
    folder.write("r/a.yaml", "kind: Pod\n  bad: [\n").write("r/b.yaml", BAD_POD);
    folder.run("check -p policy.yaml r").exits(2).says("r/a.yaml:2:").says("taint-key-typo");
    folder.run("check r/b.yaml missing.yaml").exits(2).says("missing.yaml: No such file");
    for (input, reason) in [
        (String::new(), "no Kubernetes object"),
        ("Error: chart not found\n".to_owned(), "no Kubernetes object"),
        (BAD_POD.replace("gpuu", "{{ .Values.key }}"), "unrendered template"),
        (format!("{{% if on %}}\n{BAD_POD}{{% endif %}}\n"), "unrendered template"),
        (format!("{POD}---\n{}", BAD_POD.replace("apiVersion", "apiversion")), "needs both"),
        (BAD_POD.replace("apiVersion", "apiversion").replace("kind", "Kind"), "needs both"),
        (format!("{POD}  nodeName: [a]\n"), "<stdin>:5:13"),
        (format!("{POD}  a: {}{}", "[".repeat(201), "]".repeat(201)), "200 levels"),
        (
            (1..30).fold("a0: &a0 [x, x]\n".to_owned(), |text, n| format!("{text}a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)),
            "aliases expand",
        ),
        (POD.replace("kind: ", "kind:\u{a0}"), "no-break space"),
        ("{\n// note\n\"kind\": \"Pod\"}".to_owned(), "JSON has no comments"),
        ("a: &a [*a]".to_owned(), "contains it"),
    ] {
        folder.pipe(&input, "check -").exits(2).says(reason);
    }
    std::fs::File::create(folder.path("huge.yaml")).unwrap().set_len((256 << 20) + 1).unwrap();
    folder.run("check huge.yaml").exits(2).says("limit of 256 MiB");
}

#[test]
fn says_what_it_cannot_judge_and_judges_it_once_the_input_tells() {
    let folder = Folder::new();
    folder.write("p.yaml", policy_text("pools: [{name: a, taints: ['a:NoSchedule'], placement: none, allow: [{namespaceSelector: {matchLabels: {vip: 'true'}}}]}]"));
    folder.write("m/a.yaml", pod("p", "taintgate.dev/pool: a", "").to_string());
    folder.run("check -p p.yaml -n shop m").ok().says("could not judge the policy's namespaceSelector for \"shop\"");
    folder.run("mutate -p p.yaml -n shop m").exits(2).says("give its Namespace object with --from");
    folder
        .write("m/z.yaml", namespace("shop", "").to_string())
        .run("check -p p.yaml -n shop m")
        .exits(1)
        .says("pool-access");
    folder
        .write("m/a.yaml", pod("p", "", "nodeName: one").to_string())
        .run("check -p p.yaml -n shop m")
        .ok()
        .says("could not be looked up");
    folder.write("m/n.yaml", node("one", "a:NoSchedule").to_string()).run("check -p p.yaml -n shop m").exits(1);
    folder.write("m/n.yaml", node("one", "").to_string()).run("check -p p.yaml -n shop --fail-on warn m").ok();
    folder.pipe(BAD_POD, "check -").ok().says("the policy declares no taints");
}

#[test]
fn only_a_whole_template_is_skipped_and_never_by_mutate() {
    let beside_a_good_file = |content: &str, command: &str| {
        folder().write("r/good.yaml", POD).write("r/other.yaml", content).run(&format!("{command} r"))
    };
    let template =
        format!("{{{{- if .Values.on }}}}\n{}{{{{- end }}}}\n", BAD_POD.replace("gpuu", "{{ .Values.key }}"));
    beside_a_good_file(&template, "check").ok().says("skipped 1 unrendered template");
    beside_a_good_file(&template, "mutate -p policy.yaml").exits(2).says("missing from the output");
    beside_a_good_file(&format!("{POD}---\n{template}"), "check").exits(2).says("unrendered template");
    beside_a_good_file(&format!("{POD}  args:\n  - --format={{{{.x}}}}\n bad: indent\n"), "check")
        .exits(2)
        .says("not valid YAML");
}

#[test]
fn a_blank_block_scalar_is_found_at_its_key_whatever_follows() {
    for (scalar, rest) in ["|\n", "|+\n\n", ">\n  \n"].into_iter().flat_map(|scalar| [(scalar, ""), (scalar, POD)]) {
        let separator = if rest.is_empty() { "" } else { "---\n" };
        let text = format!("{POD}  tolerations:\n  - key: gpu\n    value: {scalar}{separator}{rest}");
        let found = findings(&folder().pipe(&text, "check -p policy.yaml -o json -").json());
        std::assert_matches!(&found[..], [only] if only.ends_with(" 7:5"), "{text}");
    }
}

#[test]
fn names_each_invalid_placement_once() {
    let required = |terms: &str| {
        format!(
            "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: {terms}}}}}}}"
        )
    };
    let expression = |fields: &str| required(&format!("[{{matchExpressions: [{{{fields}}}]}}]"));
    let mut dedented = workload("Deployment", "d", "affinity: a-label", "");
    dedented["spec"]["nodeSelector"] = json!({"a": "b"});
    let mut annotated = pod("p", "", "");
    annotated["metadata"]["annotations"] = json!({"scheduler.alpha.kubernetes.io/tolerations": "[]"});
    let in_pod = |spec: &str| pod("p", "", spec);
    for (object, message) in [
        (
            dedented,
            "spec.nodeSelector is not where nodeSelector goes, so the API server would refuse or drop it. Move it to spec.template.spec.nodeSelector.",
        ),
        (
            annotated,
            "is obsolete, and the scheduler ignores it. Move its content to the pod's spec.tolerations, or remove it.",
        ),
        (in_pod("containers: [{name: c, affinity: {}}]"), "spec.containers[0].affinity is not where affinity goes"),
        (in_pod("nodeAffinity: {}"), "Move it to spec.affinity.nodeAffinity."),
        (in_pod("nodeSelectors: {a: b}"), r#"Did you mean "nodeSelector"?"#),
        (
            in_pod("nodeSelector: {a: true}"),
            r#"spec.nodeSelector.a is read as a boolean and not as a string, so the API server would refuse it. Put it in quotes: "true"."#,
        ),
        (in_pod("nodeSelector: {a: 'b c'}"), r#"spec.nodeSelector.a "b c" is not a valid label value"#),
        (in_pod("affinity: {nodeAffinity: {nodeSelectorTerms: []}}"), "is not a field here"),
        (in_pod(&required("[]")), "nodeSelectorTerms has no term, so the API server would refuse this pod."),
        (in_pod(&expression("key: a, operator: in, values: [b]")), r#"Did you mean "In"?"#),
        (in_pod(&expression("key: a, operator: In")), "values is missing or empty"),
        (in_pod(&expression("key: a, values: [b]")), "matchExpressions[0] has no operator"),
    ] {
        let found =
            folder().pipe(&object.to_string(), "check -p policy.yaml -o json -").exits(1).json()["findings"].take();
        assert_eq!(column(&found, "/rule"), ["invalid-placement"], "{object}");
        assert!(column(&found, "/message")[0].contains(message), "{found}");
    }
    let misspelt =
        format!("{POD}  {}\n", expression("key: a, operator: in, value: [b]").replace("affinity", "afinity"));
    let folder = folder();
    folder.write("m.yaml", misspelt).run("check --fix m.yaml").ok().says("fixed 3 misspellings");
    assert_eq!(folder.read("m.yaml"), format!("{POD}  {}\n", expression("key: a, operator: In, values: [b]")));
}

#[test]
fn objects_among_the_inputs_stand_for_the_cluster() {
    let pool = "{name: gpu, taints: ['gpu=true:NoSchedule'], nodeSelector: {gpu: 'true'}, workloads: [{resources: [a.io/gpu]}, {deviceClasses: [gpu.a.io]}]}";
    let folder = Folder::new();
    folder.write("policy.yaml", policy_text(&format!("pools: [{pool}]")));
    let rules = |paths: &str| {
        let report = folder.run(&format!("check -p policy.yaml -o json {paths}")).json();
        column(&report["findings"], "/rule").join(" ")
    };
    let is_injected =
        |paths: &str| folder.run(&format!("mutate -p policy.yaml {paths}")).ok().stdout.contains("NoSchedule");

    folder.write("claims.yaml", pod("p", "", "resourceClaims: [{name: a, resourceClaimTemplateName: t}]").to_string());
    folder.run("check -p policy.yaml claims.yaml").ok().says("without ResourceClaimTemplate default/t");
    folder.run("mutate -p policy.yaml claims.yaml").exits(2).says("depends on the ResourceClaimTemplate default/t");
    let request = "{name: r, exactly: {deviceClassName: gpu.a.io, tolerations: [{operator: Exists}]}}";
    let template = "apiVersion: resource.k8s.io/v1\nkind: ResourceClaimTemplate\nmetadata: {name: t}";
    folder.write("template.yaml", format!("{template}\nspec: {{spec: {{devices: {{requests: [{request}]}}}}}}"));
    assert!(is_injected("claims.yaml template.yaml"));
    assert_eq!(rules("claims.yaml template.yaml"), "wildcard-device-toleration");

    folder.write("plain.yaml", pod("p", "", "").to_string());
    folder.write(
        "range.yaml",
        "{apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container, default: {a.io/gpu: 1}}]}}",
    );
    assert_eq!([is_injected("plain.yaml"), is_injected("plain.yaml range.yaml")], [false, true]);

    folder.write("runtime.yaml", pod("p", "", "runtimeClassName: c").to_string());
    folder.run("check -p policy.yaml runtime.yaml").ok().says("could not judge what the RuntimeClass \"c\" adds");
    let class = "apiVersion: node.k8s.io/v1\nkind: RuntimeClass\nmetadata: {name: c}";
    folder.write("class.yaml", format!("{class}\nscheduling: {{tolerations: [{{key: gpu, value: 'true'}}]}}"));
    assert_eq!([rules("class.yaml"), rules("runtime.yaml class.yaml")], ["", "missing-affinity"]);

    let maker = |taints: &str| {
        let template = format!("{{metadata: {{labels: {{gpu: 'true'}}}}, spec: {{taints: [{taints}]}}}}");
        folder.write(
            "maker.yaml",
            format!("apiVersion: karpenter.sh/v1\nkind: NodePool\nspec: {{template: {template}}}"),
        );
        rules("maker.yaml")
    };
    assert_eq!([maker(""), maker("{key: gpu, value: 'true', effect: NoSchedule}")], ["nodepool-mismatch", ""]);
    assert_eq!(maker("{key: gpu, value: treu, effect: NoSchedule}").split(' ').count(), 1);
    assert_eq!(maker("{key: gpu, value: '${GPU}', effect: NoSchedule}"), "");
}

#[test]
fn saved_output_tells_of_the_cluster_and_is_neither_judged_nor_printed() {
    let folder = Folder::new();
    let family = "pools: [{name: 't-$(each)', each: {namespaceLabel: t}, taints: ['tenant=$(each):NoSchedule'], nodeSelector: {t: '$(each)'}}]";
    let saved = list(&[namespace("default", "t: games"), node("bad", "tennant=games:NoSchedule")]);
    folder.write("policy.yaml", policy_text(family)).write("saved.json", saved.to_string()).write("empty.json", "");
    let run = |object: Value, command: &str| folder.pipe(&object.to_string(), &format!("{command} -p policy.yaml -"));

    let misspelt = || pod("p", "", "tolerations: [{key: tenant, value: game}]");
    run(misspelt(), "check").ok().says("Give the Namespace objects with --from");
    let denied = run(misspelt(), "check --from saved.json").exits(1);
    denied.says("1 denial, 0 warnings").says("Did you mean \"games\", the value of its own pool?");
    run(misspelt(), "check --from empty.json").exits(2).says("empty.json: holds no Kubernetes object");
    let mutated = run(pod("p", "", ""), "mutate --from saved.json").ok().json();
    assert_eq!(column(&mutated["spec"]["tolerations"], "/value"), ["games"]);
    folder.write("m/saved.json", saved.to_string()).write("m/p.json", pod("p", "", "").to_string());
    folder.run("check -p policy.yaml --from m/saved.json m").ok().says("0 denials, 0 warnings");
    assert_eq!(folder.run("mutate -p policy.yaml --from m/saved.json m").ok().json(), mutated);
    folder.write("m/p.json", misspelt().to_string()).run("check -p policy.yaml --from m m").exits(1).says("m/p.json");
    folder.pipe(&misspelt().to_string(), "mutate -").exits(2).says("nothing to inject: give --policy");
}
