//! Taints and selectors as people type them, and the spelling comparison.
#![no_main]

use taintgate::model::parse_selector;
use taintgate::policy::spelling::Dictionary;
use taintgate::simulate::Change;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(Change::Add(taint)) = text.parse() {
        assert_eq!(taint.to_string().parse(), Ok(Change::Add(taint)));
    }
    let _ = parse_selector(text);
    if let Some((known, typed)) = text.split_once(' ') {
        let _ = Dictionary::from_iter([known]).suggest(typed);
    }
});
