//! Any text loads or gets a located error, and a policy that loads injects only what the API server accepts.
#![no_main]

use taintgate::engine::{Context, Form, load_policy, predict};
use taintgate::policy::POOL_LABEL;
use taintgate::model::Pod;
use taintgate::yaml::Source;

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    let Ok(policy) = load_policy(&Source::decode("policy", content.to_vec())) else { return };
    for pool in &policy.pools {
        let mut pod = Pod::default();
        pod.metadata.labels.insert(POOL_LABEL.to_owned(), pool.name.clone());
        let (_, verdict) = predict(&policy, &mut pod, &Context::new(Form::Pod, "default", "Pod"));
        assert!(!pod.spec.is_invalid());
        assert!(pool.is_reserved() || !verdict.denies(), "{verdict:?}");
    }
});
