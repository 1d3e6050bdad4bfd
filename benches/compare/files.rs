//! `check` and `mutate`.

use serde_json::json;
use taintgate::yaml::to_block;

use crate::inputs::{POOL_LABEL, configure, pool_name};
use crate::measure::{in_turn, peer_row, scaling_row, seconds, table, timed};
use crate::support::objects::workload;
use crate::support::{BINARY, Folder};

/// About 800 bytes. One in 50 has a wildcard and one in 50 a typo.
fn manifest(number: usize) -> String {
    let toleration = [("{operator: Exists}", 0), ("{key: pool.example.com/gpuu, operator: Exists}", 25)]
        .into_iter()
        .find(|(_, at)| number % 50 == *at);
    let toleration = toleration.map_or("{key: nvidia.com/gpu, operator: Exists}", |(text, _)| text);
    let mut object = workload(
        ["Deployment", "StatefulSet", "Job", "CronJob"][number % 4],
        &format!("app-{number}"),
        &format!("{POOL_LABEL}: {}", pool_name(number % 300)),
        &format!("tolerations: [{toleration}]"),
    );
    let path = if number % 4 == 3 {
        "/spec/jobTemplate/spec/template/spec/containers/0"
    } else {
        "/spec/template/spec/containers/0"
    };
    let env: Vec<_> =
        (0..4).map(|setting| json!({"name": format!("SETTING_{setting}"), "value": "a-typical-value"})).collect();
    *object.pointer_mut(path).unwrap() = json!({"name": "app", "image": "registry.example.com/app:1.2.3", "env": env, "resources": {"requests": {"cpu": "250m", "memory": "256Mi"}}});
    to_block(&object).join("\n") + "\n"
}

fn add_two_overlays(folder: &Folder, count: usize) {
    for team in 0..count / 20 {
        let files: Vec<_> = (team * 20..(team + 1) * 20).map(|number| format!("app-{number}.yaml")).collect();
        folder.write(&format!("tree-{count}/team-{team}/kustomization.yaml"), json!({"resources": files}).to_string());
        for stage in ["dev", "prod"] {
            let overlay = format!("namespace: {stage}-{team}\nresources: [../../team-{team}]");
            folder.write(&format!("tree-{count}/{stage}/team-{team}/kustomization.yaml"), overlay);
        }
    }
}

pub fn run() {
    let folder = Folder::new();
    configure(&folder, 300);
    let write_tree = |count: usize| {
        (0..count).for_each(|number| {
            _ = folder.write(&format!("tree-{count}/team-{}/app-{number}.yaml", number / 20), manifest(number))
        })
    };
    write_tree(5000);

    table("check | conftest | taintgate | ratio");
    for (case, path, rounds, denials) in
        [("5,000 files", "tree-5000", 11, 200), ("one file", "tree-5000/team-0/app-0.yaml", 21, 1)]
    {
        let commands = [
            ("conftest", "test --no-color -p placement.rego -p ci.rego -d data.json", "FAIL"),
            (BINARY, "check -p policy.yaml", "deny["),
        ];
        let memory = commands.map(|(program, arguments, mark)| {
            let run = timed(&folder, program, &format!("{arguments} {path}"));
            assert_eq!(folder.read("out").matches(mark).count(), denials, "{program}");
            run.mebibytes
        });
        let time = in_turn(rounds, |which| {
            seconds(&folder, commands[which].0, &format!("{} {path}", commands[which].1)) * 1000.0
        });
        peer_row(&format!("time, {case}"), "ms", time);
        peer_row(&format!("peak memory, {case}"), "MiB", memory);
    }

    write_tree(50_000);
    table("job | 5,000 files | 50,000 files | ratio | peak memory");
    for job in [
        "check -o text",
        "check -o json",
        "check -o sarif",
        "check -o github",
        "check -o junit",
        "mutate",
        "mutate --diff",
        "check --fix",
    ] {
        scaling_row(
            job,
            [5000, 50_000].map(|count| timed(&folder, BINARY, &format!("{job} -p policy.yaml tree-{count}"))),
        );
    }
    let with_overlays = |count: usize| {
        add_two_overlays(&folder, count);
        timed(&folder, BINARY, &format!("check -p policy.yaml tree-{count}"))
    };
    scaling_row("check, as bases of two Kustomize overlays", [5000, 50_000].map(with_overlays));
    for megabytes in [10, 100] {
        let bundle: String =
            (0..megabytes * 1_000_000 / manifest(1).len()).map(|number| format!("---\n{}", manifest(number))).collect();
        let items = bundle
            .replace("---\n", "-\n")
            .lines()
            .map(|line| format!("{}{line}\n", if line == "-" { "" } else { "  " }))
            .collect::<String>();
        folder
            .write(&format!("bundle-{megabytes}.yaml"), bundle)
            .write(&format!("list-{megabytes}.yaml"), format!("apiVersion: v1\nkind: List\nitems:\n{items}"));
    }
    table("job | 10 MB file | 100 MB file | ratio | peak memory");
    for (job, file) in [
        ("check", "bundle"),
        ("check", "list"),
        ("mutate", "bundle"),
        ("mutate", "list"),
        ("mutate --diff", "bundle"),
        ("check --fix", "bundle"),
    ] {
        scaling_row(
            &format!("{job}, one {file}"),
            [10, 100].map(|megabytes| timed(&folder, BINARY, &format!("{job} -p policy.yaml {file}-{megabytes}.yaml"))),
        );
    }
}
