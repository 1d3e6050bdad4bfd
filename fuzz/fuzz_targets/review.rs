//! Any body gets an answer or a rejection, and every answer is one that the API server takes.
#![no_main]

use std::sync::LazyLock;

use futures_util::FutureExt;
use taintgate::webhook::{Admission, Phase};
use taintgate::yaml::Source;

static GATES: LazyLock<[Admission; 2]> = LazyLock::new(|| {
    ["enforce", "audit"].map(|mode| {
        let text = format!("{}mode: {mode}\n", include_str!("../policy.yaml"));
        Admission::new(taintgate::policy_files::load(&[Source::new("policy", text)]).unwrap(), None)
    })
});

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for (gate, phase) in [(&GATES[0], Phase::Mutate), (&GATES[0], Phase::Validate), (&GATES[1], Phase::Validate)] {
        if let Ok(answer) = gate.review(phase, body).now_or_never().unwrap() {
            let answer: serde_json::Value = serde_json::from_slice(&answer).unwrap();
            let mut warnings = answer["response"]["warnings"].as_array().into_iter().flatten();
            assert!(warnings.all(|warning| !warning.as_str().unwrap().contains(char::is_control)));
        }
    }
});
