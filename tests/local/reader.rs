//! The reader cuts long input into pieces. Wherever it cuts, it finds what parsing the whole text finds.

use std::ops::ControlFlow;

use fastrand::Rng;
use serde_json::{Value, json};
use taintgate::manifest::{self, Manifest, Piece};
use taintgate::yaml::{self, Cursor, Position, Source, to_block, to_flow};

use crate::support::objects::{WILDCARD, list, node, pod, workload};
use crate::support::{Folder, column};

/// An object's kind, place and content, or the line of an error.
type Seen = Result<(String, Position, Value), usize>;

fn seen(found: Result<Manifest<'_, '_>, yaml::Error>, cursor: &Cursor<'_>) -> Seen {
    let found = found.map_err(|error| cursor.locate(error).position.unwrap().line)?;
    Ok((found.kind.to_owned(), cursor.position(found.element.span.start), found.element.decode().unwrap()))
}

fn whole(text: &str) -> Vec<Seen> {
    let source = Source::new("m", text.to_owned());
    let cursor = source.cursor();
    let objects = yaml::documents(text).flat_map(|root| match root {
        Ok(root) => manifest::manifests(&root).into_iter().map(|found| seen(found, &cursor)).collect(),
        Err(error) => vec![seen(Err(error), &cursor)],
    });
    objects.collect()
}

/// Also gives the length of the longest piece.
fn in_pieces(text: &str) -> (Vec<Seen>, usize) {
    let visit = |piece: &Piece| {
        let cursor = piece.source.cursor();
        let objects = piece.documents()?.flat_map(|root| match root {
            Ok(root) => {
                let manifests = piece.manifests(&root);
                for span in manifests.iter().flatten().map(|found| &found.element.span) {
                    assert_eq!(text[piece.in_input(span)], piece.source.text[span.clone()]);
                }
                manifests.into_iter().map(|found| seen(found, &cursor)).collect()
            }
            Err(error) => vec![seen(Err(error), &cursor)],
        });
        Ok((objects.collect::<Vec<_>>(), piece.source.text.len()))
    };
    let (mut all, mut longest) = (Vec::new(), 0);
    let take = |(objects, length): (Vec<Seen>, usize)| {
        all.extend(objects);
        longest = longest.max(length);
        ControlFlow::Continue(())
    };
    manifest::read("m", text.as_bytes(), visit, take).unwrap();
    (all, longest)
}

/// About 300 KB of pods, with text that looks like the places to cut.
fn pods(random: &mut Rng) -> Vec<Value> {
    let pod = |number| {
        let padding = format!("é\n---\nitems:\n- a \"}}], && *b {}", "x".repeat(random.usize(..6000)));
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("p{number}")}, "spec": {"n": -1.5e-7, "x": padding}})
    };
    (0..100).map(pod).collect()
}

fn block(value: &Value) -> String {
    to_block(value).join("\n") + "\n"
}

fn untyped(pods: &[Value]) -> Value {
    pods.iter().map(|pod| json!({"metadata": pod["metadata"], "spec": pod["spec"]})).collect()
}

#[test]
fn long_lists_and_streams_are_read_in_small_pieces() {
    for seed in 0..4 {
        let pods = pods(&mut Rng::with_seed(seed));
        let kind_last = json!({"apiVersion": "v1", "items": pods, "kind": "List", "metadata": {"x": ["a"]}});
        let typed_last = json!({"apiVersion": "v1", "items": untyped(&pods), "kind": "PodList"});
        let typed_first = json!({"kind": "PodList", "apiVersion": "v1", "items": untyped(&pods)});
        let each = |write: fn(&Value) -> String, separator| pods.iter().map(write).collect::<Vec<_>>().join(separator);
        let indented: String = block(&json!(pods)).lines().map(|line| format!("    {line}\r\n")).collect();
        let small = pod("small", "", "");
        let mut texts = vec![
            each(block, "---\n"),
            each(block, "...\n%YAML 1.1\n---\n# c\n---\n"),
            each(Value::to_string, ""),
            each(Value::to_string, " # c\n---\n"),
            each(to_flow, "\n--- "),
            format!("# c\r\n---\r\napiVersion: v1\r\nkind: List\r\nitems: # c\r\n\r\n{indented}"),
            format!("{small}\n---\n{0}---\n{0}---\n{small}", block(&kind_last)),
            format!("{small}{kind_last:#}\n{typed_last}{small}"),
            format!("{kind_last}\n---\n{}", block(&small)),
        ];
        for list in [kind_last, typed_last, typed_first] {
            texts.extend([block(&list), list.to_string(), format!("{list:#}")]);
        }
        for (number, text) in texts.iter().enumerate() {
            let (objects, longest) = in_pieces(text);
            assert!(objects.len() >= 100 && objects == whole(text), "seed {seed}, text {number}");
            assert!(longest < 140_000, "seed {seed}, text {number}: {longest}");
        }
    }
}

#[test]
fn items_that_depend_on_each_other_are_read_together() {
    let random = &mut Rng::with_seed(5);
    let items = block(&json!(pods(random)));
    let item = |spec: &str| format!("- apiVersion: v1\n  kind: Pod\n  spec: {spec}\n");
    let dashes = "- a\n".repeat(30_000);
    let json = list(&pods(random)).to_string();
    for (number, text) in [
        format!("apiVersion: v1\nitems:\n{items}{}{items}{}kind: List\n", item("&a {b: c}"), item("*a")),
        format!("apiVersion: v1\nx: &a {{b: c}}\nitems:\n{items}{}kind: List\n", item("*a")),
        format!("apiVersion: &a v1\nitems:\n{items}{}kind: List\n", item("*a")),
        format!("apiVersion: v1\nitems:\n{items}{}kind: List\n", item(&format!("\"a\n{dashes}  \""))),
        format!("apiVersion: v1\nitems:\n{items}kind: List\nother:\n{dashes}"),
        format!("apiVersion: v1\nkind: Thing\nnote: \"a\nitems:\n{dashes} \"\n"),
        format!("apiVersion: v1\nitems:\n{items}- a\n{items}kind: List\n"),
        json.replace("\"p70\"", "'p70' # }\n"),
    ]
    .iter()
    .enumerate()
    {
        let expected = whole(text);
        let objects = in_pieces(text).0;
        // Those before a syntax error are lost with their document when it is parsed whole.
        let is_refused = matches!(expected[..], [Err(_)]) && objects.last() == expected.last();
        assert!(objects == expected || is_refused, "text {number}");
    }
}

#[test]
fn a_long_list_that_is_broken_or_cut_short_is_refused_at_the_right_line() {
    let mut objects = pods(&mut Rng::with_seed(6));
    objects.push(node("n", ""));
    let list = json!({"apiVersion": "v1", "items": objects, "kind": "List"});
    let (yaml, json) = (block(&list), format!("{list:#}"));
    let line_of = |text: &str| text.lines().position(|line| line.contains("p70")).unwrap() + 1;
    for (text, reason) in [
        (yaml.replace("p70", "@"), format!("<stdin>:{}:", line_of(&yaml))),
        (json.replace("\"p70\"", "@"), format!("<stdin>:{}:", line_of(&json))),
        (yaml.replace("kind: List\n", ""), "interrupted".to_owned()),
        (json[..json.find("p70").unwrap()].to_owned(), "ends midway".to_owned()),
    ] {
        for command in ["audit --from -", "check -", "mutate -p policy.yaml -"] {
            crate::check_input::folder().pipe(&text, command).exits(2).says(&reason);
        }
    }
}

#[test]
fn one_object_may_not_be_endless() {
    let outcome = manifest::read("m", std::io::repeat(b'a'), |_| Ok(()), ControlFlow::Continue);
    assert!(outcome.is_err_and(|error| error.message.contains("limit of 256 MiB")));
}

#[test]
fn audit_and_check_find_the_same_objects() {
    let (node, good) = (node("n", ""), pod("good", "", ""));
    let bad = "metadata: {name: bad}\n  spec:\n    serviceAccountName:\n    hostNetwork:\n    containers: [{name: c, image: i}]\n    tolerations: [{operator: Exists, key: null}]";
    for text in [
        format!("{node}\n---\napiVersion: v1\nitems:\n- {bad}\nkind: PodList\n"),
        format!("apiVersion: v1\nkind: List\nitems:\n- &n {node}\n- *n\n- apiVersion: v1\n  kind: Pod\n  {bad}\n"),
        format!("{}\n---\n{}--- {good}", to_flow(&node), block(&workload("Deployment", "bad", "", WILDCARD))),
        list(&[node.clone(), list(&[pod("bad", "", WILDCARD)])]).to_string(),
    ] {
        for command in ["audit --from -", "check -"] {
            let report = Folder::new().pipe(&text, &format!("{command} -o json")).exits(1).json();
            assert_eq!(column(&report["findings"], "/name"), ["bad"], "{command}: {text}");
        }
    }
}
