//! The YAML tree, its edits, and the reports, on any file.
#![no_main]

use std::sync::LazyLock;

use serde_json::Value;
use taintgate::check::{Inputs, Options, check, mutate};
use taintgate::model::POOLS_ANNOTATION;
use taintgate::policy::Policy;
use taintgate::report::{Terminal, github, text};
use taintgate::yaml::{Source, documents};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    taintgate::policy_files::load(&[Source::new("policy", include_str!("../policy.yaml").to_owned())]).unwrap()
});

/// Injection only adds.
fn is_kept(before: &Value, after: &Value) -> bool {
    match (before, after) {
        (Value::Null, _) => true,
        (Value::Array(before), Value::Array(after)) => {
            before.len() <= after.len() && before.iter().zip(after).all(|(before, after)| is_kept(before, after))
        }
        (Value::Object(before), Value::Object(after)) => before
            .iter()
            .all(|(key, value)| key == POOLS_ANNOTATION || after.get(key).is_some_and(|after| is_kept(value, after))),
        _ => before == after,
    }
}

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    let path = std::env::temp_dir().join(format!("taintgate-fuzz-{}.yaml", std::process::id()));
    std::fs::write(&path, content).unwrap();
    let inputs = || Inputs::find(Options { paths: vec![path.clone()], ..Options::default() });

    let (files, report) = mutate(&POLICY, inputs(), true);
    for file in files.iter().filter(|_| report.errors.is_empty()) {
        let text: String = file.after().collect();
        let read = |text| documents(text).map(|root| root.unwrap().decode().unwrap_or(Value::Null)).collect::<Vec<_>>();
        let (before, after) = (read(&file.before), read(&text));
        assert_eq!(before.len(), after.len());
        assert!(before.iter().zip(&after).all(|(before, after)| is_kept(before, after)), "{text}");
    }
    let report = check(&POLICY, inputs(), true);
    let mut printed = Vec::new();
    text::write(&mut printed, &report, Terminal::default())
        .and_then(|()| github::write(&mut printed, &report))
        .unwrap();
    assert!(!String::from_utf8(printed).unwrap().contains(|c: char| c.is_control() && c != '\n'));
});
