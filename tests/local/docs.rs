//! The manual says what the program does. `UPDATE_DOCS=1` rewrites the generated parts.

use std::path::Path;

use taintgate::engine::Rule;

use crate::gate::load;
use crate::support::objects::list;
use crate::support::server::Server;
use crate::support::{BINARY, Folder, Outcome, project, sample_cluster};

fn read(page: &str) -> String {
    std::fs::read_to_string(project(page)).unwrap()
}

fn pages() -> Vec<String> {
    let docs =
        std::fs::read_dir(project("docs")).unwrap().map(|page| format!("docs/{}", page.unwrap().file_name().display()));
    docs.filter(|page| page.ends_with(".md")).chain(["README.md".to_owned()]).collect()
}

fn policies(text: &str) -> impl Iterator<Item = &str> {
    text.split("```").filter_map(|block| block.strip_prefix("yaml\n")).filter(|block| block.contains("kind: Policy\n"))
}

#[track_caller]
fn assert_page_is(page: &str, expected: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(project(page), expected).unwrap();
    }
    assert!(read(page) == expected, "{page} is out of date: run UPDATE_DOCS=1 cargo test docs");
}

#[test]
fn every_documented_policy_loads() {
    let all: String = pages().iter().map(|page| read(page)).collect();
    assert!(policies(&all).inspect(|policy| _ = load(policy).unwrap()).count() >= 4);
}

#[test]
fn the_rule_reference_is_the_rules_own_text() {
    let page = read("docs/rules.md");
    let introduction = page.split_inclusive("## Reference\n").next().unwrap();
    let entries = Rule::ALL.iter().map(|rule| {
        format!(
            "\n### {}\n\n**{}.** {}.\n\n{}\n",
            rule.id(),
            rule.default_severity().as_str(),
            rule.summary(),
            rule.help()
        )
    });
    assert_page_is("docs/rules.md", &format!("{introduction}{}", entries.collect::<String>()));
}

/// Follows a page from the top: saves each file whose first line names it, and runs each command for its real output.
/// Returns the exit codes.
#[track_caller]
fn replay(page: &str, folder: &Folder, more_arguments: &str) -> Vec<i32> {
    let mut codes = Vec::new();
    let follow = |block: &str| {
        if let Some((name, _)) = block.strip_prefix("yaml\n# ").and_then(|rest| rest.split_once('\n')) {
            folder.write(name, &block["yaml\n".len()..]);
        }
        let Some(arguments) = block.strip_prefix("console\n$ taintgate ").and_then(|rest| rest.lines().next()) else {
            return block.to_owned();
        };
        let mut command = folder.command(BINARY, &format!("{arguments} {more_arguments}"));
        let outcome = Outcome::of(command.env("COLUMNS", "110"), "");
        codes.push(outcome.code);
        format!("console\n$ taintgate {arguments}\n{}{}", outcome.stdout, outcome.stderr)
    };
    assert_page_is(page, &read(page).split("```").map(follow).collect::<Vec<_>>().join("```"));
    codes
}

#[test]
fn the_walkthrough_shows_real_output() {
    let folder = Folder::new();
    folder
        .write("policy.yaml", policies(&read("docs/cluster.md")).next().unwrap())
        .write("cluster.json", list(&sample_cluster::objects()).to_string());
    replay("docs/cluster.md", &folder, "--from cluster.json");
}

#[test]
fn the_tutorial_shows_real_output() {
    assert_eq!(replay("docs/tutorial.md", &Folder::new(), ""), [0, 1, 0, 1, 1, 1]);
}

#[test]
fn every_link_leads_somewhere() {
    for page in pages() {
        for link in read(&page).split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { project(&page).into() } else { Path::new(&project(&page)).with_file_name(file) };
            let has_heading = || {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .to_lowercase()
                    .replace(' ', "-")
                    .contains(&format!("#-{heading}\n"))
            };
            assert!(target.exists() && (heading.is_empty() || has_heading()), "{page}: {link}");
        }
    }
}

#[test]
fn every_metric_is_documented() {
    let folder = Folder::new();
    let metrics = Server::start(&folder, "").metrics();
    let names: Vec<_> = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    assert!(
        names.len() > 5 && names.iter().all(|name| read("docs/operations.md").contains(&format!("`{name}`"))),
        "{names:?}"
    );
}

#[test]
fn every_command_has_an_example_and_completions() {
    let folder = Folder::new();
    for command in [
        "",
        "serve",
        "check",
        "mutate",
        "init",
        "audit",
        "explain",
        "simulate",
        "simulate taint",
        "simulate drain",
        "policy",
        "policy validate",
        "policy schema",
        "policy diff",
        "policy test",
        "pools",
        "policy registration",
        "rules",
        "completions",
    ] {
        folder.run(&format!("{command} --help")).ok().says("Example");
    }
    for shell in ["bash", "zsh", "fish"] {
        folder.run(&format!("completions {shell}")).ok().says("fail-on");
    }
}

#[test]
fn imports_run_only_down_the_documented_layers() {
    let architecture = read("docs/architecture.md");
    let layers = architecture
        .lines()
        .take_while(|line| !line.starts_with("## "))
        .filter_map(|row| row.split('|').nth(2))
        .filter(|cell| cell.contains('`'));
    let layers: Vec<_> = layers.collect();
    let layer_of = |module: &str| {
        layers
            .iter()
            .position(|cell| cell.contains(&format!("`{module}`")))
            .unwrap_or_else(|| panic!("{module} is in no layer"))
    };
    let files = walkdir::WalkDir::new(project("src")).into_iter().map(|entry| entry.unwrap().into_path());
    for file in files.filter(|file| {
        file.extension().is_some_and(|extension| extension == "rs")
            && !file.ends_with("lib.rs")
            && !file.ends_with("main.rs")
    }) {
        let own =
            file.strip_prefix(project("src")).unwrap().iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        for used in std::fs::read_to_string(&file)
            .unwrap()
            .split("crate::")
            .skip(1)
            .filter_map(|rest| rest.split(|c: char| !c.is_alphabetic() && c != '_').next())
        {
            assert!(
                used == own || layer_of(used) > layer_of(own) || (own, used) == ("field_path", "text"),
                "{} imports {used}",
                file.display()
            );
        }
    }
}

#[test]
fn the_engine_and_the_policy_touch_nothing_outside() {
    let outside =
        ["std::fs", "std::io", "std::env", "std::net", "tokio", "kube::", "clap", "crate::manifest", "crate::cluster"];
    let mut files = 0;
    for (module, also) in
        [("engine", "crate::yaml"), ("policy", "Source::open"), ("scheduler", "crate::yaml"), ("model", "crate::yaml")]
    {
        for entry in walkdir::WalkDir::new(project(&format!("src/{module}"))) {
            let Ok(text) = std::fs::read_to_string(entry.as_ref().unwrap().path()) else { continue };
            let code = text.split("#[cfg(test)]").next().unwrap();
            let leaks: Vec<_> = outside.iter().chain([&also]).filter(|name| code.contains(**name)).collect();
            assert!(leaks.is_empty(), "{} uses {leaks:?}", entry.unwrap().path().display());
            files += 1;
        }
    }
    assert!(files > 50, "only {files} files were read");
}
