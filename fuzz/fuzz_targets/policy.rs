//! Any text loads or gets a located error, and a policy that loads injects only what the API server accepts.
#![no_main]

use taintgate::diff::Diff;
use taintgate::engine::{KnownObjects, Origin, Question, Request, Subject, evaluate};
use taintgate::model::Pod;
use taintgate::policy::{Namespace, POOL_LABEL, bundle, warnings};
use taintgate::policy_files::load;
use taintgate::yaml::Source;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let files = [Source::new("policy", text.to_owned())];
    let Ok(policy) = load(&files) else { return };
    warnings(&policy, &files, std::time::SystemTime::UNIX_EPOCH);
    let bundled = load(&[Source::new("bundle", bundle(&files).unwrap())]).unwrap();
    assert_eq!(bundled.pools.len(), policy.pools.len());
    assert!(Diff::between(&policy, &bundled, std::time::SystemTime::UNIX_EPOCH).is_same());
    for pool in &policy.pools {
        let mut pod = Pod::default();
        pod.metadata.labels.insert(POOL_LABEL.to_owned(), pool.name.clone());
        let request = Request::new(Question::Predict, Subject::Pod(&pod), Namespace::Named("default"), Origin::Stated);
        let outcome = evaluate(&policy, &request, &KnownObjects::default());
        assert!(outcome.pod.is_none_or(|pod| !pod.spec.is_invalid()));
    }
});
