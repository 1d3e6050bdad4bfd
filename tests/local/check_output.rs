use serde_json::json;

use crate::check_input::{POD, folder};
use crate::support::objects::{WILDCARD, pod};
use crate::support::{BINARY, Folder, Outcome};

const FILE: &str = "a,b:%.yaml";

fn with_typo(name: &str) -> Folder {
    let folder = folder();
    folder.write(
        FILE,
        format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: \"{name}\"}}\nspec:\n  tolerations:\n  - key: 'gpuu'\n"),
    );
    folder
}

fn check(folder: &Folder, format: &str) -> Outcome {
    folder.run(&format!("check -p policy.yaml --format {format} {FILE}")).exits(1)
}

#[test]
fn text_underlines_the_value() {
    let expected = r#"deny[taint-key-typo]: Pod default/web: spec.tolerations[0].key "gpuu" matches no taint, so this pod would stay off the "gpu" pool.
 --> a,b:%.yaml:6:10
  |
6 |   - key: 'gpuu'
  |          ^^^^^^
  |
  = help: Did you mean "gpu"?

1 object in 1 file: 1 denial, 0 warnings
"#;
    assert_eq!(check(&with_typo("web"), "text").stdout, expected);
}

#[test]
fn text_gives_the_true_column_of_a_minified_file_without_printing_all_of_it() {
    let manifest = pod("p", "", &format!("padding: {}, {WILDCARD}", "x".repeat(5000))).to_string();
    let column = manifest.find("{\"operator").unwrap() + 1;
    assert!(folder().pipe(&manifest, "check -").says(&format!("<stdin>:1:{column}\n")).stdout.len() < 1000);
}

#[test]
fn json_has_the_documented_fields() {
    let report = check(&with_typo("web"), "json").json();
    let message = r#"spec.tolerations[0].key "gpuu" matches no taint, so this pod would stay off the "gpu" pool. Did you mean "gpu"?"#;
    let finding = json!({"rule": "taint-key-typo", "severity": "deny", "message": message, "suggestion": "gpu", "kind": "Pod", "namespace": "default", "name": "web", "path": "spec.tolerations[0].key", "file": FILE, "line": 6, "column": 10});
    assert_eq!(
        report,
        json!({"version": 1, "findings": [finding], "summary": {"objects": 1, "deny": 1, "warn": 0}, "errors": [], "notes": [], "skipped": []})
    );
}

#[test]
fn sarif_has_true_regions_and_its_rules() {
    let log = check(&with_typo("web"), "sarif").json();
    let (run, result) = (&log["runs"][0], &log["runs"][0]["results"][0]);
    assert_eq!(
        (&log["version"], &result["level"], &run["invocations"][0]["executionSuccessful"]),
        (&json!("2.1.0"), &json!("error"), &json!(true))
    );
    assert_eq!(run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"], result["ruleId"]);
    let region = json!({"startLine": 6, "startColumn": 10, "endLine": 6, "endColumn": 16});
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "a%2Cb%3A%25.yaml"}, "region": region})
    );
}

#[test]
fn names_from_manifests_stay_text_in_every_format() {
    check(&with_typo("a\u{2400}b"), "text").says("a\u{2400}b: spec.tolerations[0]").says(&format!("--> {FILE}:6:10"));
    let folder = with_typo(r"x\n::error::%0A\e[2J]]><b>\0\uffff");
    for format in ["text", "github", "junit", "sarif", "json"] {
        let output = check(&folder, format).stdout;
        assert!(!output.contains(['\u{1b}', '\0']) && !output.contains("\n::error::"), "{format}: {output}");
    }
    let github = check(&folder, "github").stdout;
    assert!(github.starts_with("::error file=a%2Cb%3A%25.yaml,line=6,endLine=6,col=10,endColumn=15,title=taint-key-typo::Pod default/x\\n::error::%250A") && github.lines().count() == 1, "{github}");
    let junit = check(&folder, "junit").stdout;
    let document = roxmltree::Document::parse(&junit).unwrap();
    assert_eq!(document.root_element().attribute("failures"), Some("1"));
    assert!(document.descendants().any(|node| node.attribute("name").is_some_and(|name| name.contains("]]><b>"))));
}

#[test]
fn fail_on_sets_the_exit_code_and_a_closed_pipe_does_not() {
    let folder = folder();
    folder.write("m.yaml", format!("{POD}  tolerations: [{}]", "{key: other}, ".repeat(3000)));
    assert_eq!(
        ["deny", "warn"].map(|level| folder.run(&format!("check -p policy.yaml --fail-on {level} m.yaml")).code),
        [0, 1]
    );
    let piped = Outcome::of(
        folder
            .command("bash", "-o pipefail -c")
            .arg(format!("'{BINARY}' check -p policy.yaml --fail-on warn m.yaml | head -1")),
        "",
    )
    .exits(1);
    assert_eq!(piped.stderr, "");
}

#[test]
fn colour_follows_the_usual_variables() {
    let folder = with_typo("web");
    let is_coloured = |variables: &[&str]| {
        Outcome::of(
            folder
                .command(BINARY, &format!("check -p policy.yaml {FILE}"))
                .env_remove("NO_COLOR")
                .envs(variables.iter().map(|name| (name, "1"))),
            "",
        )
        .stdout
        .contains('\u{1b}')
    };
    assert_eq!(
        [is_coloured(&[]), is_coloured(&["CLICOLOR_FORCE"]), is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"])],
        [false, true, false]
    );
}

#[test]
fn sarif_doubles_braces_and_gives_piped_input_a_relative_path() {
    let log = folder().pipe(&format!("{POD}  tolerations: [gpu]\n"), "check -o sarif -").exits(1).json();
    let result = &log["runs"][0]["results"][0];
    let message = result["message"]["text"].as_str().unwrap();
    assert!(message.ends_with("Write it as {{key: ..., operator: ..., value: ..., effect: ...}}."), "{message}");
    assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"], json!({"uri": "stdin"}));
}
