//! Every command that reads saved cluster output or a policy's tests, on any file.
#![no_main]

const COMMANDS: [&str; 7] = [
    "audit --format html --from",
    "init --from",
    "explain deployment/web -n shop --from",
    "simulate drain a --from",
    "simulate taint --all repair:NoExecute --from",
    "pools -n shop --from",
    "policy test",
];

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    let path = std::env::temp_dir().join(format!("taintgate-fuzz-{}.yaml", std::process::id()));
    std::fs::write(&path, content).unwrap();
    let policy = concat!(env!("CARGO_MANIFEST_DIR"), "/policy.yaml");
    for command in COMMANDS {
        let words = ["taintgate", "--policy", policy].into_iter().chain(command.split(' ')).map(Into::into);
        _ = taintgate::cli::run(words.chain([path.clone().into()]).collect());
    }
});
