//! What we read from a file is what the real kubectl reads, and what we call invalid the API server refuses.

use serde_json::Value;
use taintgate::yaml::{Source, documents};

use crate::control_plane::Cluster;
use crate::support::objects::{list, pod};
use crate::support::random::Random;
use crate::support::{Folder, Outcome};

const HEAD: &str = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: t, labels: {a: b}}\n";

fn ours(bytes: &[u8]) -> Option<Vec<Value>> {
    let source = Source::decode("m", bytes.to_vec());
    let mut objects = Vec::new();
    for document in documents(&source.text) {
        for manifest in taintgate::manifest::manifests(&document.ok()?) {
            objects.push(manifest.ok()?.element.decode().ok()?);
        }
    }
    Some(objects)
}

fn kubectls(bytes: &[u8]) -> Option<Vec<Value>> {
    let folder = Folder::new();
    let outcome = Outcome::of(
        &mut folder.write("m.yaml", bytes).command("kubectl", "label --local --overwrite -f m.yaml a=b -o json"),
        "",
    );
    (outcome.code == 0)
        .then(|| serde_json::Deserializer::from_str(&outcome.stdout).into_iter().map(Result::unwrap).collect())
}

#[test]
fn reads_what_kubectl_reads() {
    let specs = [
        "[yes, No, on, OFF, y, n, True, 'yes', tRue, ~, null, Null, nULL, '']",
        "[1, -1, +1, 010, 0o10, 0x1F, 0b11, 1_000, 08, 1.5, 1e3, .5, 1., 1.2.3, 1-2, 0x, 12:30, 2001-01-01, 1e, _1, 1e999, -0x1]",
        "[!!str 5, !!int '5', !!bool yes, !!binary aGk=, !custom 5, \"a\\x41\\u00e9\", 'it''s']",
        "{yes: 1, 2: 3, 'no': 4}",
        "{a: 1, a: 2}",
        "\n  base: &b {a: 1, b: 1}\n  other: &o {b: 2, c: 2}\n  after: {a: 0, <<: *b}\n  before: {<<: *b, a: 0}\n  both: {<<: [*b, *o]}\n  quoted: {'<<': *b}",
        "\n  a: &x 1\n  b: &x 2\n  c: *x",
        "\n  literal: |\n    a\n     b\n  folded: >-\n    a\n    b\n\n  plain: a\n    b\n  last: |\n    text",
        "\n  list:\n  - a\n  -\n  - - b\n  flow: [a,\n  b, ]\n  url: http://a#b # c\n  tab:\tb",
        "{a: b, }",
        "{{ .Values.a }}",
        "\n  a: b\n c: d",
        "\n\ta: b",
        "*nowhere",
        "{<<: 5}",
    ];
    let mut files: Vec<Vec<u8>> = specs.iter().map(|spec| format!("{HEAD}spec: {spec}").into()).collect();
    let json = r#"{"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "t", "labels": {"a": "b"}}, "spec": ["\u00e9", 1.5, "yes"]}"#;
    let stream = format!("# c\n---\n---\n{HEAD}--- # c\n\n{HEAD}...\n---\n");
    files.extend(
        [
            format!("{json}\n{json}{json}"),
            format!("---\n{json}"),
            format!("apiVersion: v1\nkind: List\nitems: [{json}, {json}]"),
            stream.replace('\n', "\r\n"),
            format!("\u{feff}{stream}"),
        ]
        .map(String::into_bytes),
    );
    files.push(format!("\u{feff}{stream}").encode_utf16().flat_map(u16::to_le_bytes).collect());
    let differences: Vec<_> = files
        .iter()
        .map(|file| (String::from_utf8_lossy(file), ours(file), kubectls(file)))
        .filter(|(_, ours, theirs)| ours != theirs)
        .collect();
    assert!(
        differences.is_empty(),
        "{}",
        differences
            .iter()
            .map(|(file, ours, theirs)| format!(
                "{file}\nours:    {}\nkubectl: {}\n\n",
                serde_json::json!(ours),
                serde_json::json!(theirs)
            ))
            .collect::<String>()
    );
}

#[test]
fn calls_invalid_exactly_the_tolerations_that_the_api_server_refuses() {
    let (cluster, mut random) = (Cluster::api_only(""), Random::new(3));
    let mut refused = 0;
    for _ in 0..300 {
        let fields: [&[&str]; 5] = [
            &["", "key: a", "key: a", "key: example.com/A_b", "key: Example.com/a", "key: '*'", "key: 5"],
            &["", "", "operator: Equal", "operator: Exists", "operator: Exists", "operator: exists"],
            &["", "", "", "value: b", "value: ''", "value: '-1'", "value: true"],
            &["", "effect: NoExecute", "effect: NoExecute", "effect: NoSchedule", "effect: noschedule"],
            &["", "", "", "tolerationSeconds: 5", "tolerationSeconds: -5", "tolerationSeconds: '5'"],
        ];
        let toleration = fields
            .map(|choices| random.pick(choices))
            .into_iter()
            .filter(|field| !field.is_empty())
            .collect::<Vec<_>>()
            .join(", ");
        let pod = pod("p", "", &format!("tolerations: [{{{toleration}}}]"));
        let is_refused = cluster.api("POST", "/api/v1/namespaces/default/pods?dryRun=All", &pod).status != 201;
        assert_eq!(
            cluster.folder.pipe(&pod.to_string(), "check -").stdout.contains("invalid-toleration"),
            is_refused,
            "{toleration}"
        );
        refused += usize::from(is_refused);
    }
    assert!((30..270).contains(&refused), "{refused}");
}

/// Each part is nearly always right, so that most pods have one mistake or none.
fn random_placement(random: &mut Random) -> String {
    let mut part = |right: &[&str], wrong: &[&str]| {
        let is_wrong =
            random.pick(&[true, false, false, false, false, false, false, false, false, false, false, false]);
        random.pick(if is_wrong { wrong } else { right }).to_owned()
    };
    let expression = format!(
        "{{{}, {}}}",
        part(&["key: a", "key: example.com/A"], &["key: 'a b'", "key: 5", "keys: a", "key: null"]),
        part(
            &[
                "operator: In, values: [a, '']",
                "operator: NotIn, values: [a]",
                "operator: Exists",
                "operator: Gt, values: ['1']",
                "operator: Lt, values: [a]",
                "operator: DoesNotExist, values: []"
            ],
            &[
                "operator: In",
                "operator: in, values: [a]",
                "operator: Equal, values: [a]",
                "operator: Exists, values: [a]",
                "operator: Gt, values: ['1', '2']",
                "operator: Gt, values: [1]",
                "operator: In, values: a",
                "operator: In, value: a",
                "operator: In, values: ['-1']",
                "values: [a]"
            ]
        )
    );
    let field = part(
        &["{key: metadata.name, operator: In, values: [n1]}", "{key: metadata.name, operator: NotIn, values: [a.b]}"],
        &[
            "{key: a, operator: In, values: [n1]}",
            "{key: metadata.name, operator: Exists}",
            "{key: metadata.name, operator: In, values: [a, b]}",
            "{key: metadata.name, operator: In, values: [A_]}",
        ],
    );
    let term = part(
        &[
            "{matchExpressions: [E]}",
            "{matchExpressions: [E]}",
            "{matchExpressions: [E], matchFields: [F]}",
            "{matchFields: [F]}",
            "{}",
        ],
        &["{matchExpression: [E]}", "{matchExpressions: E}", "{matchLabels: {a: b}}", "E"],
    );
    let term = term.replace("[E]", &format!("[{expression}]")).replace("[F]", &format!("[{field}]"));
    let term = term.replace(": E}", &format!(": {expression}}}"));
    let required = part(
        &["{nodeSelectorTerms: [T]}"],
        &["{nodeSelectorTerms: []}", "{}", "[T]", "{nodeSelectorTerms: null}", "{nodeSelectorTerm: [T]}"],
    );
    let weight =
        part(&["weight: 1", "weight: 100"], &["weight: 0", "weight: 101", "weight: '5'", "weight: null", "wieght: 5"]);
    let (required, preferred) =
        (required.replace("[T]", &format!("[{term}]")), format!("[{{{weight}, preference: {term}}}]"));
    let node_affinity = part(
        &[
            "{requiredDuringSchedulingIgnoredDuringExecution: #1}",
            "{preferredDuringSchedulingIgnoredDuringExecution: #2}",
            "{}",
        ],
        &[
            "{requiredDuringSchedulingRequiredDuringExecution: #1}",
            "{preferredDuringSchedulingIgnoredDuringExecution: #1}",
            "#1",
            "[]",
        ],
    );
    let affinity = part(
        &["affinity: {nodeAffinity: #}", "affinity: {nodeAffinity: #, podAffinity: {}}"],
        &[
            "affinity: #",
            "nodeAffinity: #",
            "afinity: {nodeAffinity: #}",
            "affinity: {nodeaffinity: #}",
            "affinity: [#]",
        ],
    );
    let selector = part(
        &["nodeSelector: {a: b, example.com/c: ''}", "nodeSelector: null", "nodeSelector: {a: null}"],
        &[
            "nodeSelector: {a: true}",
            "nodeSelector: {a: 1}",
            "nodeSelector: {a: 'b c'}",
            "nodeSelector: {'/a': b}",
            "nodeSelector: a=b",
            "nodeSelector: [a]",
            "nodeSelector: {matchLabels: {a: b}}",
            "nodeselector: {a: b}",
            "containers: [{name: c, image: i, nodeSelector: {a: b}}]",
        ],
    );
    format!("{selector}, {}", affinity.replace('#', &node_affinity.replace("#1", &required).replace("#2", &preferred)))
}

#[test]
fn calls_invalid_exactly_the_placement_that_a_strict_dry_run_refuses() {
    let (cluster, mut random) = (Cluster::api_only(""), Random::new(5));
    let specs: Vec<_> = (0..800).map(|_| random_placement(&mut random)).collect();
    let pods: Vec<_> = specs.iter().enumerate().map(|(number, spec)| pod(&format!("p{number}"), "", spec)).collect();
    let report = cluster.folder.pipe(&list(&pods).to_string(), "check -o json -").exits(1).json();
    let findings = report["findings"].as_array().unwrap();
    let mut refused = 0;
    for (pod, spec) in pods.iter().zip(&specs) {
        let answer = cluster.api("POST", "/api/v1/namespaces/default/pods?dryRun=All&fieldValidation=Strict", pod);
        let is_ours =
            |finding: &&Value| finding["name"] == pod["metadata"]["name"] && finding["rule"] == "invalid-placement";
        let found = findings.iter().find(is_ours);
        std::assert_matches!(answer.status, 201 | 400 | 422, "{spec}");
        assert_eq!(found.is_some(), answer.status != 201, "{spec}\n{found:?}");
        refused += usize::from(found.is_some());
    }
    assert!((200..600).contains(&refused), "{refused}");
}
