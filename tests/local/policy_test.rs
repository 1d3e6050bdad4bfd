//! `policy test`, through the binary.

use serde_json::json;

use crate::support::objects::{REQUESTS_GPU, WILDCARD, in_namespace, namespace, pod, workload};
use crate::support::{Folder, Outcome, policy_text, project, yaml};

const POLICY: &str = "
mode: audit
pools:
  - {name: gpu, taints: ['gpu=true:NoSchedule'], nodeSelector: {gpu: 'true'}, workloads: [{resources: [nvidia.com/gpu]}],
     allow: [{namespaceSelector: {matchLabels: {team: ml}}}]}
exemptions: [{reason: debugs, groups: [sre], rules: [wildcard-toleration, pool-access]}]";

fn suite(cases: &str) -> String {
    let cluster = json!([namespace("ml", "team: ml"), namespace("default", "")]);
    format!("apiVersion: taintgate.dev/v1\nkind: PolicyTest\ncluster: {cluster}\ncases:\n{cases}\n")
}

fn run(cases: &str, flags: &str) -> Outcome {
    let folder = Folder::new();
    folder.write("policy.yaml", policy_text(POLICY)).write("t.yaml", suite(cases));
    folder.run(&format!("policy test --policy policy.yaml t.yaml {flags}"))
}

#[test]
fn every_example_has_tests_that_pass_fit_the_schema_and_need_their_policy() {
    let folder = Folder::new();
    let schema = jsonschema::validator_for(&folder.run("policy test --schema").ok().json()).unwrap();
    folder.write("other.yaml", policy_text("rules: {wildcard-toleration: off}"));
    let files = std::fs::read_dir(project("policies")).unwrap().map(|entry| entry.unwrap().path());
    for policy in files.filter(|path| path.is_file()) {
        let tests = project(&format!("policies/tests/{}", policy.file_name().unwrap().display()));
        folder.run(&format!("policy test --policy {} {tests}", policy.display())).ok().says(" 0 failed");
        folder.run(&format!("policy test --policy other.yaml {tests}")).exits(1);
        schema.validate(&yaml(&std::fs::read_to_string(tests).unwrap())).unwrap();
    }
    for case in ["file: f", "file: f, expect: {}", "expect: {deny: []}", "file: f, expect: {deny: [no-such-rule]}"] {
        assert!(!schema.is_valid(&yaml(&suite(&format!("- {{name: n, {case}}}")))), "{case}");
    }
}

#[test]
fn a_failure_has_its_line_what_was_expected_what_came_and_why() {
    let (trainer, stray) = (in_namespace("ml", pod("p", "", REQUESTS_GPU)), pod("p", "taintgate.dev/pool: gpu", ""));
    let cases = format!(
        "- {{name: passes, object: {trainer}, expect: {{pools: [gpu], deny: [], warn: []}}}}
- name: \"<strays>\\e[2J\"
  object: {stray}
  expect:
    pools: [gpu]
    deny:"
    );
    let text = run(&cases, "").exits(1).stdout;
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(
        lines[..4],
        [
            r"FAILED <strays>\u{1b}[2J",
            "  t.yaml:9:5: pools: expected [gpu], got []",
            "  t.yaml:10:5: deny: expected [], got [pool-access]",
            r#"  the pool "gpu" was not applied: it is reserved, and its allow list does not include this pod"#,
        ]
    );
    assert!(lines[4].starts_with("  deny pool-access: metadata.labels"), "{text}");
    assert_eq!(lines.last(), Some(&"2 cases: 1 passed, 1 failed"));

    let xml = run(&cases, "--format junit").exits(1).stdout;
    let document = roxmltree::Document::parse(&xml).unwrap();
    let named = |tag| document.descendants().filter(move |node| node.has_tag_name(tag));
    assert_eq!(named("testcase").count(), 2);
    let messages: Vec<_> = named("failure").map(|node| node.attribute("message").unwrap()).collect();
    assert_eq!(messages, ["t.yaml:9:5: pools: expected [gpu], got []"]);
}

#[test]
fn a_case_that_cannot_fail_or_cannot_be_judged_is_an_error() {
    let (plain, lost) = (pod("p", "", ""), in_namespace("lost", pod("p", "", REQUESTS_GPU)));
    for (case, message) in [
        (format!("object: {plain}"), "t.yaml:5:10: this case expects nothing"),
        (format!("expect: {{}}, object: {plain}"), "t.yaml:5:13: this case expects nothing"),
        (format!("expect: {{pool: []}}, object: {plain}"), "Did you mean \"pools\"?"),
        (format!("expect: {{deny: [pool-acess]}}, object: {plain}"), "Did you mean \"pool-access\"?"),
        (format!("expect: {{deny: [], deny: []}}, object: {plain}"), "is set again"),
        (format!("expect: {{deny: []}}, object: {lost}"), "depends on the namespace \"lost\""),
        (format!("expect: {{deny: []}}, object: {}", pod("p", "", "nodeName: far")), "depends on the node \"far\""),
        (
            format!("expect: {{deny: []}}, object: {}", pod("p", "", "runtimeClassName: box")),
            "depends on the RuntimeClass \"box\"",
        ),
        (
            "expect: {deny: []}, object: {apiVersion: x.io/v1, kind: X, spec: {tolerations: [{key: '${K}'}]}}"
                .to_owned(),
            "cannot be judged until it is rendered",
        ),
        (format!("expect: {{deny: []}}, file: f, object: {plain}"), "either \"object\" or \"file\""),
        ("expect: {deny: []}, file: gone.yaml".to_owned(), "gone.yaml"),
        ("expect: {deny: []}, object: {apiVersion: v1, kind: Service}".to_owned(), "could never fail"),
        ("expect: {deny: []}, object: {spec: {}}".to_owned(), "no Kubernetes object"),
    ] {
        run(&format!("- {{name: n, {case}}}"), "").exits(2).says(message);
    }
    run("  []", "").exits(2).says("this test has no case");
}

#[test]
fn finds_tests_in_a_folder_with_their_files_and_senders() {
    let folder = Folder::new();
    folder.write("p/policy.yaml", policy_text(POLICY));
    folder.run("policy test --policy p p").exits(2).says("no case was found");
    folder.run("policy test p/policy.yaml").exits(2).says("Give the policy with --policy");

    let (debugger, trainer) =
        (pod("p", "", WILDCARD), in_namespace("lab", workload("Deployment", "t", "", REQUESTS_GPU)));
    let cases = format!(
        "- {{name: a, file: ../apps/trainer.yaml, expect: {{pools: [gpu], deny: []}}}}
- {{name: b, object: {debugger}, user: {{name: kim, groups: [sre]}}, expect: {{deny: []}}}}
- {{name: c, object: {debugger}, user: {{name: kim}}, expect: {{deny: [wildcard-toleration]}}}}"
    );
    folder.write("apps/trainer.yaml", format!("---\n{trainer}\n---\n{}\n", namespace("lab", "team: ml")));
    folder.write("p/tests.yaml", suite(&cases)).run("policy test --policy p .").ok().says("3 cases: 3 passed");
    folder.write("more.yaml", suite(&cases).replace("PolicyTest", "PolicyTests"));
    folder.run("policy test --policy p .").exits(2).says("more.yaml:2:7");
}
