//! `check` and `mutate`.

use serde_json::{Value, json};
use taintgate::yaml::to_block;

use crate::inputs::{POOL_LABEL, configure, pool_name};
use crate::measure::{in_turn, peer_row, scaling_row, seconds, table, timed};
use crate::support::objects::workload;
use crate::support::{BINARY, Folder};

/// One in 50 has a wildcard and one in 50 a typo.
fn generated(number: usize, kind: &str, pools: usize, variables: usize) -> Value {
    let toleration = match number % 50 {
        0 => "{operator: Exists}",
        25 => "{key: pool.example.com/gpuu, operator: Exists}",
        _ => "{key: nvidia.com/gpu, operator: Exists}",
    };
    let labels = format!("{POOL_LABEL}: {}", pool_name(number % pools));
    let mut object = workload(kind, &format!("app-{number}"), &labels, &format!("tolerations: [{toleration}]"));
    let job = if kind == "CronJob" { "/spec/jobTemplate" } else { "" };
    let env: Vec<_> = (0..variables)
        .map(|setting| json!({"name": format!("SETTING_{setting}"), "value": "a-typical-value"}))
        .collect();
    *object.pointer_mut(&format!("{job}/spec/template/spec/containers/0")).unwrap() = json!({"name": "app", "image": "registry.example.com/app:1.2.3", "env": env, "resources": {"requests": {"cpu": "250m", "memory": "256Mi"}}});
    object
}

fn block(object: &Value) -> String {
    to_block(object).join("\n") + "\n"
}

/// About 800 bytes.
fn manifest(number: usize) -> String {
    block(&generated(number, ["Deployment", "StatefulSet", "Job", "CronJob"][number % 4], 300, 4))
}

fn deployment(number: usize) -> Value {
    generated(number, "Deployment", 3, 12)
}

/// Three documents with comments, the usual labels, probes and a long string.
fn chart_output(number: usize) -> String {
    let labels = json!({"app.kubernetes.io/name": "app", "app.kubernetes.io/instance": format!("app-{number}"), "app.kubernetes.io/managed-by": "Helm", "helm.sh/chart": "app-1.2.3"});
    let metadata = json!({"name": format!("app-{number}"), "labels": labels});
    let probe = json!({"httpGet": {"path": "/healthz", "port": "http"}, "periodSeconds": 10});
    let mut deployment = generated(number, "Deployment", 3, 3);
    deployment["metadata"] = metadata.clone();
    json_patch::merge(
        &mut deployment["spec"]["template"]["spec"]["containers"][0],
        &json!({"ports": [{"name": "http", "containerPort": 8080}], "livenessProbe": probe, "readinessProbe": probe}),
    );
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 80, "targetPort": "http"}], "selector": labels}});
    let settings = block(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))
        + "data:\n  app.conf: |\n"
        + &"    a.setting = a typical value\n".repeat(20);
    let documents = [("configmap", settings), ("service", block(&service)), ("deployment", block(&deployment))];
    documents.map(|(name, text)| format!("---\n# Source: app/templates/{name}.yaml\n{text}")).concat()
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

/// One way in which people keep 5,000 workloads.
struct Shape {
    name: &'static str,
    pools: usize,
    extension: &'static str,
    file: fn(usize) -> String,
}

const SHAPES: [Shape; 4] = [
    Shape { name: "four kinds, 300 pools", pools: 300, extension: "yaml", file: manifest },
    Shape {
        name: "Deployments of twelve variables",
        pools: 3,
        extension: "yaml",
        file: |number| block(&deployment(number)),
    },
    Shape { name: "the same as JSON", pools: 3, extension: "json", file: |number| format!("{:#}", deployment(number)) },
    Shape { name: "a chart's output, with a Service and a ConfigMap", pools: 3, extension: "yaml", file: chart_output },
];

/// Both must deny the same number of objects.
fn beside_conftest(folder: &Folder, case: &str, path: &str, rounds: usize, denials: usize) {
    let commands = [
        ("conftest", "test --no-color -p placement.rego -p ci.rego -d data.json", "FAIL"),
        (BINARY, "check -p policy.yaml", "deny["),
    ];
    let memory = commands.map(|(program, arguments, mark)| {
        let run = timed(folder, program, &format!("{arguments} {path}"));
        assert_eq!(folder.read("out").matches(mark).count(), denials, "{program}, {case}");
        run.mebibytes
    });
    let time =
        in_turn(rounds, |which| seconds(folder, commands[which].0, &format!("{} {path}", commands[which].1)) * 1000.0);
    peer_row(&format!("time, {case}"), "ms", time);
    peer_row(&format!("peak memory, {case}"), "MiB", memory);
}

pub fn run() {
    table("check of 5,000 files | conftest | taintgate | ratio");
    for Shape { name, pools, extension, file } in SHAPES {
        let folder = Folder::new();
        configure(&folder, pools);
        for number in 0..5000 {
            folder.write(&format!("tree/team-{}/app-{number}.{extension}", number / 20), file(number));
        }
        beside_conftest(&folder, name, "tree", 5, 200);
    }

    let folder = Folder::new();
    configure(&folder, 300);
    let write_tree = |count: usize| {
        for number in 0..count {
            folder.write(&format!("tree-{count}/team-{}/app-{number}.yaml", number / 20), manifest(number));
        }
    };
    write_tree(5000);
    beside_conftest(&folder, "one file", "tree-5000/team-0/app-0.yaml", 21, 1);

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
    long_files(&folder);
}

fn long_files(folder: &Folder) {
    for megabytes in [10, 100] {
        let write = |name: &str, [start, separator, end]: [&str; 3], part: &dyn Fn(usize) -> String| {
            let parts: Vec<_> = (0..megabytes * 1_000_000 / part(1).len()).map(part).collect();
            folder.write(&format!("{megabytes}-{name}"), format!("{start}{}{end}", parts.join(separator)));
        };
        write("stream.yaml", ["", "---\n", ""], &manifest);
        let item = |number| format!("- {}\n", manifest(number).trim_end().replace('\n', "\n  "));
        write("list.yaml", ["apiVersion: v1\nitems:\n", "", "kind: List\n"], &item);
        let item = |number| format!("{:#}", generated(number, "Deployment", 300, 4));
        write("list.json", ["{\"apiVersion\": \"v1\", \"items\": [", ",\n", "], \"kind\": \"List\"}"], &item);
    }
    table("job | 10 MB file | 100 MB file | ratio | peak memory");
    for (job, file) in [
        ("check", "stream.yaml"),
        ("mutate", "stream.yaml"),
        ("check", "list.yaml"),
        ("mutate", "list.yaml"),
        ("mutate --diff", "list.yaml"),
        ("check", "list.json"),
        ("mutate", "list.json"),
        ("check --fix", "stream.yaml"),
    ] {
        scaling_row(
            &format!("{job} {file}"),
            [10, 100].map(|megabytes| timed(folder, BINARY, &format!("{job} -p policy.yaml {megabytes}-{file}"))),
        );
    }
}
