//! `check` finds tolerations where GitOps repositories keep them, and judges them where their pods will run.

use serde_json::{Value, json};

use crate::support::objects::{in_namespace, workload};
use crate::support::{Folder, column, policy_text};

const POLICY: &str = "
pools:
  - {name: payments, taints: ['tenant=payments:NoSchedule'], nodeSelector: {tenant: payments}, allow: [{namespaces: [payments]}]}
knownTaints: [batch]";
const TYPO: &str = "tolerations: [{key: tennant, value: payments}]";
const RESERVED: &str = "tolerations: [{key: tenant, value: payments, effect: NoSchedule}]";
const ARGO: &str = "argoproj.io/v1alpha1 Application";
const FLUX: &str = "kustomize.toolkit.fluxcd.io/v1 Kustomization";
const RELEASE: &str = "helm.toolkit.fluxcd.io/v2 HelmRelease";

fn repository(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    folder.write("policy.yaml", policy_text(POLICY));
    files.iter().for_each(|(name, text)| _ = folder.write(name, text));
    folder
}

/// An object in the namespace `tools`, of the type `apiVersion kind`.
fn object(of_type: &str, rest: &str) -> String {
    let (api_version, kind) = of_type.split_once(' ').unwrap();
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: app, namespace: tools}}\n{rest}\n")
}

fn report(folder: &Folder, paths: &str) -> Value {
    let report = folder.run(&format!("check -p policy.yaml -o json {paths}")).json();
    assert_eq!(report["errors"], json!([]));
    report
}

/// Each finding as `severity rule file:line`.
fn findings(folder: &Folder, paths: &str) -> Vec<String> {
    let describe = |finding: &Value| {
        let [severity, rule, file] = ["severity", "rule", "file"].map(|field| finding[field].as_str().unwrap());
        format!("{severity} {rule} {file}:{}", finding["line"])
    };
    report(folder, paths)["findings"].as_array().unwrap().iter().map(describe).collect()
}

/// The messages about reserved pools.
fn closed(folder: &Folder, paths: &str) -> Vec<String> {
    let report = report(folder, paths);
    let of_access = report["findings"].as_array().unwrap().iter().filter(|finding| finding["rule"] == "pool-access");
    of_access
        .map(|finding| format!("{}: {}", finding["severity"].as_str().unwrap(), finding["message"].as_str().unwrap()))
        .collect()
}

#[track_caller]
fn assert_blamed_in(folder: &Folder, paths: &str, namespaces: &[&str]) {
    let messages = closed(folder, paths);
    let is_named = |(message, namespace): (&String, &&str)| message.contains(&format!("namespace \"{namespace}\""));
    assert!(messages.len() == namespaces.len() && messages.iter().zip(namespaces).all(is_named), "{messages:#?}");
}

#[test]
fn a_typo_is_found_at_its_own_line_and_fixed_there_wherever_it_is_kept() {
    let add = |pointer: &str, value: &str| {
        format!("- op: add\n        path: /spec/template/spec{pointer}\n        value: {value}")
    };
    let flux_patch = |patch: &str| {
        object(FLUX, &format!("spec:\n  patches:\n  - target: {{kind: Deployment}}\n    patch: |\n      {patch}"))
    };
    let strategic = format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: d}}, spec: {{template: {{spec: {{{TYPO}}}}}}}}}"
    );
    let quoted = json!("é: \"a\"\ntolerations:\n- key: \"tennant\"\n  value: payments");
    for (name, text, path) in [
        ("values.yaml", format!("worker:\n  {TYPO}"), "worker.tolerations[0].key"),
        ("prod.yml", format!("kind: Deployment\na: [{{extraT{}}}]", &TYPO[1..]), "a[0].extraTolerations[0].key"),
        (
            "values.yaml",
            "server:\n  tolerations: |\n    - key: tennant\n      value: payments".to_owned(),
            "server.tolerations[0].key",
        ),
        (
            "m.yaml",
            object(ARGO, &format!("spec:\n  source:\n    helm:\n      values: |\n        # é\n        {TYPO}")),
            "spec.source.helm.values.tolerations[0].key",
        ),
        (
            "m.yaml",
            object(ARGO, &format!("spec: {{sources: [{{helm: {{values: {quoted}}}}}]}}")),
            "spec.sources[0].helm.values.tolerations[0].key",
        ),
        (
            "m.yaml",
            object(ARGO, "spec: {source: {helm: {values: 'tolerations: [{key: ''tennant'', value: payments}]'}}}"),
            "spec.source.helm.values.tolerations[0].key",
        ),
        (
            "m.yaml",
            object(
                &format!("{ARGO}Set"),
                &format!(
                    "spec:\n template:\n  spec:\n   source:\n    helm:\n     values: |\n      {{{{- if .on }}}}\n      a: {{{{ .a }}}}-b\n      {TYPO}"
                ),
            ),
            "spec.template.spec.source.helm.values.tolerations[0].key",
        ),
        (
            "m.yaml",
            flux_patch(&add("/tolerations", "[{key: tennant, value: payments}]")),
            "spec.patches[0].patch[0].value[0].key",
        ),
        (
            "m.yaml",
            flux_patch(&add("/tolerations/-", "{key: tennant, value: payments}")),
            "spec.patches[0].patch[0].value.key",
        ),
        ("m.yaml", flux_patch(&add("/tolerations/3/key", "tennant")), "spec.patches[0].patch[0].value"),
        ("m.yaml", flux_patch(&add("", &format!("{{{TYPO}}}"))), "spec.patches[0].patch[0].value.tolerations[0].key"),
        ("m.yaml", flux_patch(&strategic), "spec.patches[0].patch.spec.template.spec.tolerations[0].key"),
        (
            "m.yaml",
            object(
                RELEASE,
                &format!(
                    "spec:\n  postRenderers:\n  - kustomize:\n      patches:\n      - patch: >-\n          {strategic}"
                ),
            ),
            "spec.postRenderers[0].kustomize.patches[0].patch.spec.template.spec.tolerations[0].key",
        ),
        (
            "kustomization.yaml",
            format!("patchesStrategicMerge:\n- |-\n  {strategic}"),
            "patchesStrategicMerge[0].spec.template.spec.tolerations[0].key",
        ),
        (
            "kustomization.yaml",
            format!("helmCharts:\n- valuesInline: {{{TYPO}}}"),
            "helmCharts[0].valuesInline.tolerations[0].key",
        ),
        (
            "patch.json",
            r#"[{"op": "add", "path": "/spec/tolerations/0", "value": {"key": "tennant", "value": "payments"}}]"#
                .to_owned(),
            "[0].value.key",
        ),
        (
            "m.yaml",
            object("helm.cattle.io/v1 HelmChart", &format!("spec:\n  valuesContent: |\n    {TYPO}")),
            "spec.valuesContent.tolerations[0].key",
        ),
        (
            "m.yaml",
            object("v1 ConfigMap", &format!("data:\n  values.yaml: |\n    {TYPO}")),
            "data[\"values.yaml\"].tolerations[0].key",
        ),
        (
            "m.yaml",
            object("v1 ConfigMap", &format!("data:\n  default-pod-template: |\n    {TYPO}")),
            "data.default-pod-template.tolerations[0].key",
        ),
        (
            "m.yaml",
            object("kueue.x-k8s.io/v1beta1 ResourceFlavor", "spec: {nodeTaints: [{key: tennant, value: payments}]}"),
            "spec.nodeTaints[0].key",
        ),
        (
            "m.yaml",
            object(
                "bootstrap.cluster.x-k8s.io/v1beta1 KubeadmConfig",
                "spec: {joinConfiguration: {nodeRegistration: {taints: [{key: batch}, {key: tennant, value: payments}]}}}",
            ),
            "spec.joinConfiguration.nodeRegistration.taints[1].key",
        ),
    ] {
        for text in [text.clone(), text.replace('\n', "\r\n")] {
            let folder = repository(&[(&format!("r/{name}"), &text)]);
            let found = report(&folder, "r")["findings"].take();
            let (line, written) = text.lines().enumerate().find(|(_, line)| line.contains("tennant")).unwrap();
            assert_eq!(
                (column(&found, "/rule"), column(&found, "/path")),
                (vec!["taint-key-typo"], vec![path]),
                "{text}"
            );
            assert_eq!((&found[0]["severity"], &found[0]["line"]), (&json!("deny"), &json!(line + 1)), "{text}");
            let marked: String = written.chars().skip(found[0]["column"].as_u64().unwrap() as usize - 1).collect();
            assert!(marked.trim_start_matches(['\\', '"', '\'']).starts_with("tennant"), "{text}: {marked}");

            folder.run(&format!("check -p policy.yaml --fix r/{name}")).says("fixed 1 misspelling");
            assert_eq!(folder.read(&format!("r/{name}")), text.replace("tennant", "tenant"));
        }
    }
}

#[test]
fn other_strings_and_made_up_values_are_left_alone() {
    let prose = object("v1 ConfigMap", &format!("data:\n  README.md: |\n    {TYPO}\n  config.yaml: |\n    {TYPO}"));
    let tested =
        object(FLUX, "spec: {patches: [{patch: '[{op: test, path: /spec/tolerations, value: [{key: tennant}]}]'}]}");
    let suite = format!("suite: s\ntests: [{{set: {{{TYPO}}}}}]");
    let folder =
        repository(&[("r/a.yaml", &prose), ("r/b.yaml", &tested), ("r/c_test.yaml", &suite), ("values.yaml", "a: b")]);
    assert_eq!(findings(&folder, "r"), [""; 0]);
    folder.run("check values.yaml").exits(2).says("no Kubernetes object");
    folder.write("values.yaml", "tolerations: []").run("check values.yaml").ok();
}

#[test]
fn what_cannot_be_known_of_values_only_warns_or_is_noted() {
    let values = format!(
        "a: {{{RESERVED}}}\nb: {{tolerations: [{{operator: Exists}}]}}\nc: {{tolerations: [{{key: '{{{{ .key }}}}'}}]}}"
    );
    let broken = object(ARGO, "spec: {source: {helm: {values: 'tolerations: ['}}}");
    let folder = repository(&[("values.yaml", &values), ("app.yaml", &broken)]);
    assert_eq!(
        findings(&folder, "values.yaml"),
        ["warn pool-access values.yaml:1", "warn wildcard-toleration values.yaml:2"]
    );
    assert!(!closed(&folder, "values.yaml")[0].contains("default"));
    assert_blamed_in(&folder, "-n payments values.yaml", &[]);
    assert_eq!(
        column(&report(&folder, "values.yaml app.yaml")["notes"], ""),
        [
            "did not judge 1 placeholder, at values.yaml:3. Check the rendered output too",
            "did not judge the tolerations in the string at app.yaml:4: it could not be read as YAML"
        ]
    );
}

#[test]
fn an_application_or_a_release_is_judged_where_it_sends_its_pods() {
    for (of_type, spec) in [
        (ARGO, "{destination: {namespace: NS}, source: {helm: {valuesObject: {LIST}}}}"),
        (&format!("{ARGO}Set"), "{template: {spec: {destination: {namespace: NS}, source: {helm: {values: 'LIST'}}}}}"),
        (RELEASE, "{targetNamespace: NS, values: {LIST}}"),
        (FLUX, "{targetNamespace: NS, patches: [{target: {kind: Pod, namespace: x}, patch: 'spec: {LIST}'}]}"),
    ] {
        for (namespace, blamed) in [("payments", &[][..]), ("shop", &["shop"])] {
            let text = object(of_type, &format!("spec: {}", spec.replace("NS", namespace).replace("LIST", RESERVED)));
            assert_blamed_in(&repository(&[("m.yaml", &text)]), "m.yaml", blamed);
        }
    }
    let at_home = object(RELEASE, &format!("spec: {{values: {{{RESERVED}}}}}"));
    assert_blamed_in(&repository(&[("m.yaml", &at_home)]), "m.yaml", &["tools"]);
}

#[test]
fn a_cluster_scoped_object_has_no_namespace_even_under_a_kustomization() {
    let flavor = object(
        "kueue.x-k8s.io/v1beta1 ResourceFlavor",
        &format!("spec:\n  {RESERVED}\n  nodeTaints: [{{key: tenant, value: paymnets}}]"),
    );
    let folder = repository(&[("r/m.yaml", &flavor), ("r/kustomization.yaml", "namespace: shop\nresources: [m.yaml]")]);
    let found = report(&folder, "r")["findings"].take();
    assert_eq!((column(&found, "/path"), column(&found, "/namespace")), (vec!["spec.nodeTaints[0].value"], vec![""]));
    assert_eq!(found[0]["suggestion"], "payments");
}

#[test]
fn a_folder_is_judged_where_flux_or_argo_deploys_it() {
    let app = workload("Deployment", "d", "", &format!("nodeSelector: {{tenant: payments}}, {RESERVED}"));
    let flux = |namespace| object(FLUX, &format!("spec: {{path: ./apps/web/app, targetNamespace: {namespace}}}"));
    let argo = |namespace| {
        object(ARGO, &format!("spec: {{destination: {{namespace: {namespace}}}, source: {{path: apps/web/app}}}}"))
    };
    for has_kustomization in [false, true] {
        let folder = repository(&[("apps/web/app/d.yaml", &app.to_string())]);
        if has_kustomization {
            folder.write("apps/web/app/kustomization.yaml", "resources: [d.yaml]");
        }
        for deployer in [&flux as &dyn Fn(&'static str) -> String, &argo] {
            assert_blamed_in(folder.write("clusters/a.yaml", deployer("payments")), "apps clusters", &[]);
            assert_blamed_in(folder.write("clusters/a.yaml", deployer("shop")), "apps clusters", &["shop"]);
        }
        // One in a folder above counts without being named.
        assert_blamed_in(folder.write("apps/web/ks.yaml", flux("payments")), "apps/web/app/d.yaml", &[]);

        // Flux replaces an object's own namespace, and Argo CD only fills one in.
        folder.write("apps/web/app/d.yaml", in_namespace("mail", app.clone()).to_string());
        assert_blamed_in(&folder, "apps", &[]);
        assert_blamed_in(folder.write("apps/web/ks.yaml", argo("payments")), "apps", &["mail"]);
    }
    let of_another_repository = object(FLUX, "spec: {path: ./, targetNamespace: shop}");
    let folder =
        repository(&[("r/ks.yaml", &of_another_repository), ("r/d.yaml", &in_namespace("payments", app).to_string())]);
    assert_blamed_in(&folder, "r", &[]);
}

#[test]
fn a_values_file_is_judged_where_its_release_is() {
    for (namespace, blamed) in [("payments", &[][..]), ("shop", &["shop"])] {
        let argo = format!(
            "spec: {{destination: {{namespace: {namespace}}}, sources: [{{helm: {{valueFiles: [$repo/r/v.yaml]}}}}]}}"
        );
        let release = format!("spec: {{targetNamespace: {namespace}, valuesFrom: [{{kind: ConfigMap, name: v}}]}}");
        let generator =
            "namespace: tools\nresources: [m.yaml]\nconfigMapGenerator: [{name: v, files: [values.yaml=v.yaml]}]";
        let chart = format!("helmCharts: [{{namespace: {namespace}, valuesFile: v.yaml}}]");
        for files in [
            &[("r/m.yaml", &*object(ARGO, &argo))][..],
            &[("r/m.yaml", &object(RELEASE, &release)), ("r/kustomization.yaml", generator)],
            &[("r/kustomization.yaml", &chart)],
            &[
                ("r/kustomization.yaml", "generators: [g.yaml]"),
                ("r/g.yaml", &format!("{{namespace: {namespace}, valuesFile: v.yaml}}")),
            ],
        ] {
            assert_blamed_in(repository(files).write("r/v.yaml", RESERVED), "r", blamed);
        }
    }
}

#[test]
fn a_patch_is_denied_the_pools_that_it_opens_in_its_targets_namespace() {
    let operation = "[{op: add, path: /spec/template/spec/tolerations/-, value: {key: tenant, value: payments}}]";
    let strategic = format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}},\n spec: {{template: {{spec: {{{RESERVED}}}}}}}}}"
    );
    for (namespace, is_denied) in [("payments", false), ("shop", true)] {
        for (patches, place) in [
            ("patches: [{path: strategic.yaml}]".to_owned(), "strategic.yaml:2"),
            ("patches: [{path: operations.yaml, target: {name: web}}]".to_owned(), "operations.yaml:1"),
            (
                format!("patches: [{{target: {{kind: Deployment, name: web}},\n  patch: '{operation}'}}]"),
                "kustomization.yaml:4",
            ),
        ] {
            // The namespace is the kustomization's, or else the target's own.
            for (imposed, written) in [(namespace, "mail"), ("null", namespace)] {
                let [web, other] = [("web", written), ("other", "mail")]
                    .map(|(name, namespace)| in_namespace(namespace, workload("Deployment", name, "", "")));
                let file = place.split_once(':').unwrap().0;
                let folder = repository(&[
                    ("base/all.yaml", &format!("{web}{other}")),
                    ("base/kustomization.yaml", "resources: [all.yaml]"),
                    (&format!("r/{file}"), if file == "strategic.yaml" { &strategic } else { operation }),
                    ("r/kustomization.yaml", &format!("namespace: {imposed}\nresources: [../base]\n{patches}")),
                ]);
                let expected = if is_denied { vec![format!("deny pool-access r/{place}")] } else { vec![] };
                assert_eq!(findings(&folder, "r"), expected, "{patches} in {imposed}, {written}");
                assert_eq!(report(&folder, "r")["notes"], json!([]));
            }
        }
    }
}

#[test]
fn where_a_patch_cannot_be_told_the_command_that_can_is_given_once() {
    let patch = |pointer: &str, value: &str| {
        format!(
            "- target: {{kind: Deployment}}\n  patch: '[{{op: add, path: /spec/template/spec/tolerations/{pointer}, value: {value}}}]'\n"
        )
    };
    let patches = patch("-", "{key: tenant, value: payments}") + &patch("0/value", "payments");
    let folder = repository(&[(
        "my app/kustomization.yaml",
        &format!("resources: ['https://example.com/base']\npatches:\n{patches}"),
    )]);
    assert_eq!(findings(&folder, "."), ["warn pool-access my app/kustomization.yaml:4"]);
    assert_eq!(
        column(&report(&folder, ".")["notes"], ""),
        [
            "could not tell the result of the patch at my app/kustomization.yaml:4 and my app/kustomization.yaml:6. For the exact verdict, run this with the same options: kustomize build './my app' | taintgate check -"
        ]
    );
}

#[test]
fn a_patch_of_a_release_goes_where_the_release_does() {
    let folder = repository(&[
        ("r/kustomization.yaml", "namespace: tools\nresources: [release.yaml]\npatches: [{path: p.yaml}]"),
        ("r/p.yaml", &object(RELEASE, &format!("spec: {{values: {{{RESERVED}}}}}"))),
    ]);
    for (namespace, blamed) in [("payments", &[][..]), ("shop", &["shop"])] {
        folder.write("r/release.yaml", object(RELEASE, &format!("spec: {{targetNamespace: {namespace}}}")));
        assert_blamed_in(&folder, "r", blamed);
    }
}

#[test]
fn a_placeholder_is_excused_only_where_a_tool_fills_it_in() {
    let app = workload("Deployment", "d", "", "nodeSelector: {zone: '${ZONE}'}, tolerations: [{key: '${KEY}'}]");
    let folder = repository(&[("r/app/d.yaml", &app.to_string())]);
    assert_eq!(findings(&folder, "r").len(), 2);
    folder.write("r/ks.yaml", object(FLUX, "spec: {path: ./r/app}"));
    folder.run("check -p policy.yaml --fail-on warn r").ok().says("placeholder");
    let app =
        workload("Deployment", "d", "taintgate.dev/pool: '${POOL}'", "nodeName: '${NODE}', hostNetwork: '${HOST}'");
    folder.write("r/app/d.yaml", app.to_string()).run("check -p policy.yaml --fail-on warn r").ok().says("placeholder");
    folder.run("mutate -p policy.yaml r").exits(2).says("a placeholder in its taintgate.dev/pool");
}
