//! What both suites use: the real binary, an HTTP client, and objects to send.
#![allow(dead_code, reason = "each suite uses a part")]

pub mod every_rule;
pub mod http;
pub mod objects;
pub mod random;
pub mod random_fleet;
pub mod sample_cluster;
pub mod server;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

/// The variable puts another build under test, such as `release/build`'s.
pub const BINARY: &str = match option_env!("BINARY_UNDER_TEST") {
    Some(path) => path,
    None => env!("CARGO_BIN_EXE_taintgate"),
};

pub fn project(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// A whole policy file from what follows its header.
pub fn policy_text(body: &str) -> String {
    format!("apiVersion: taintgate.dev/v1\nkind: Policy\n{body}\n")
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command, input: &str) -> Self {
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = started.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input.as_bytes()));
            child.wait_with_output().unwrap()
        });
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }
}

/// A scratch folder to run the binary in.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Updates files as the kubelet updates a mounted volume: in a new folder, then by swapping one symlink.
    pub fn mount(&self, volume: &str, files: &[(&str, &str)]) {
        let version = format!("..{}", fastrand::u64(..));
        for (name, content) in files {
            self.write(&format!("{volume}/{version}/{name}"), content);
            let _ = std::os::unix::fs::symlink(format!("..data/{name}"), self.path(volume).join(name));
        }
        std::os::unix::fs::symlink(version, self.path(volume).join("..data_tmp")).unwrap();
        std::fs::rename(self.path(volume).join("..data_tmp"), self.path(volume).join("..data")).unwrap();
    }

    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments.split_whitespace())
            .current_dir(self.root())
            .env_remove("TAINTGATE_POLICY")
            .env_remove("CLICOLOR_FORCE")
            .env_remove("COLUMNS");
        command.env("KUBECONFIG", self.path("kubeconfig")).env("HOME", self.root());
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        self.pipe("", arguments)
    }

    pub fn pipe(&self, input: &str, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(BINARY, arguments), input)
    }
}

/// Waits for something that happens in another process. The deadline only ends a test that has failed.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// One text field of each entry of a JSON list.
pub fn column<'v>(list: &'v Value, pointer: &str) -> Vec<&'v str> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|entry| entry.pointer(pointer).and_then(Value::as_str).unwrap_or_default())
        .collect()
}

pub fn yaml(text: &str) -> Value {
    yaml_documents(text).remove(0)
}

pub fn yaml_documents(text: &str) -> Vec<Value> {
    taintgate::yaml::documents(text)
        .map(|document| document.unwrap_or_else(|error| panic!("{error} in:\n{text}")).decode().unwrap())
        .collect()
}
