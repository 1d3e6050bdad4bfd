//! `taintgate serve` as a child process.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::Value;

use super::http::{Client, Reply, tls_config};
use super::{BINARY, Folder, eventually, wait_until};

/// A child that is killed when the test ends, however it ends.
pub struct Process(pub Child);

impl Process {
    pub fn start(mut command: Command, log: &std::path::Path) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        let started = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        Self(started.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program())))
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.0.id())]).status().unwrap().success()
        );
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the process exits", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A port below the range that outgoing connections draw from, so that it is still free when it is used.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 12_000 + (std::process::id() % 90) as u16 * 200;
    std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed))
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

pub struct Server {
    pub process: Process,
    pub port: u16,
    pub admin_port: u16,
    log: PathBuf,
    development_ca: PathBuf,
}

impl Server {
    pub fn start(folder: &Folder, arguments: &str) -> Self {
        Self::start_on(folder, free_port(), folder.command(BINARY, &format!("serve {arguments}")))
    }

    /// Returns once the server is ready.
    pub fn start_on(folder: &Folder, port: u16, command: Command) -> Self {
        let mut server = Self::spawn(folder, port, command);
        server.wait_until_ready();
        server
    }

    pub fn spawn(folder: &Folder, port: u16, mut command: Command) -> Self {
        let admin_port = free_port();
        command.args([format!("--listen=127.0.0.1:{port}"), format!("--admin-listen=127.0.0.1:{admin_port}")]);
        let log = folder.path(&format!("serve-{admin_port}.log"));
        Self {
            process: Process::start(command, &log),
            port,
            admin_port,
            log,
            development_ca: folder.path("certs/dev-ca.crt"),
        }
    }

    pub fn wait_until_ready(&mut self) {
        wait_until("the server is ready", || {
            assert!(self.process.0.try_wait().unwrap().is_none(), "the server exited:\n{}", self.log());
            self.is_ready()
        });
    }

    pub fn is_ready(&self) -> bool {
        self.admin("/readyz").is_some_and(|reply| reply.status == 200)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn admin(&self, path: &str) -> Option<Reply> {
        Client::plain(self.admin_port).and_then(|mut client| client.request("GET", path, "")).ok()
    }

    pub fn metrics(&self) -> String {
        self.admin("/metrics").unwrap().body
    }

    /// The sum of the series that start with this text.
    pub fn metric(&self, series: &str) -> f64 {
        self.metrics()
            .lines()
            .filter(|line| line.starts_with(series))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    pub fn development_ca(&self) -> String {
        std::fs::read_to_string(&self.development_ca).unwrap()
    }

    pub fn client(&self) -> Client {
        Client::tls(self.port, tls_config(&self.development_ca(), None)).unwrap()
    }

    /// The `response` to a review.
    #[track_caller]
    pub fn ask(&self, path: &str, review: &Value) -> Value {
        let reply = self.client().request("POST", path, &review.to_string()).unwrap();
        assert_eq!(reply.status, 200, "{reply:?}");
        reply.json()["response"].take()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "the server's log ends:\n{}",
                self.log().lines().rev().take(15).map(|line| format!("{line:.400}\n")).collect::<String>()
            );
        }
    }
}
