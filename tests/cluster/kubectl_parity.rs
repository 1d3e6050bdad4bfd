//! What we read from a file is what the real kubectl reads, and what we call invalid the API server refuses.

use serde_json::Value;
use taintgate::yaml::{Source, documents};

use crate::control_plane::Cluster;
use crate::support::objects::pod;
use crate::support::{Folder, Outcome};

const HEAD: &str = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: t, labels: {a: b}}\n";

fn ours(bytes: &[u8]) -> Option<Vec<Value>> {
    let source = Source::decode("m", bytes.to_vec());
    let mut objects = Vec::new();
    for document in documents(&source.text) {
        for manifest in taintgate::manifest::manifests(&document.ok()?) {
            objects.push(manifest.ok()?.node.decode().ok()?);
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
    let (cluster, mut random) = (Cluster::api_only(""), crate::support::random::Random::new(3));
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
