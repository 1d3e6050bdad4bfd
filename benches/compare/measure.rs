//! Reading costs off other processes.

use std::time::Instant;

use crate::support::server::Process;
use crate::support::{Folder, Outcome};

/// User and system time so far, in seconds. Linux reports them in hundredths.
pub fn cpu_seconds(process: &Process) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.0.id())).unwrap();
    stat.rsplit(") ")
        .next()
        .unwrap()
        .split(' ')
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum::<f64>()
        / 100.0
}

/// `VmHWM` is the peak and `VmRSS` the present.
pub fn mebibytes(process: &Process, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.0.id())).unwrap();
    status
        .lines()
        .find(|line| line.starts_with(field))
        .unwrap()
        .split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

pub fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

/// Takes the measurements in turn, `rounds` times over, and gives each one's median.
pub fn in_turn<const N: usize>(rounds: usize, mut measure: impl FnMut(usize) -> f64) -> [f64; N] {
    let samples: Vec<[f64; N]> = (0..rounds).map(|_| std::array::from_fn(&mut measure)).collect();
    std::array::from_fn(|which| quantile(samples.iter().map(|round| round[which]).collect(), 0.5))
}

/// One endpoint of one server.
pub struct Target<'a> {
    pub process: &'a Process,
    pub url: String,
}

impl Target<'_> {
    fn load(&self, folder: &Folder, body: &str, flags: &str) -> f64 {
        let outcome = Outcome::of(
            folder
                .write("body.json", body)
                .command("h2load", &format!("--h1 -d body.json {flags} {}", self.url))
                .args(["-H", "Content-Type: application/json"]),
            "",
        )
        .ok();
        let succeeded = outcome.says(" 0 failed, 0 errored").says(" 0 4xx, 0 5xx").stdout;
        succeeded.split(" succeeded").next().unwrap().rsplit(' ').next().unwrap().parse().unwrap()
    }

    /// Microseconds of server CPU for each review, over TLS and HTTP/1.1 with 8 connections.
    pub fn cpu_per_review(&self, folder: &Folder, body: &str) -> f64 {
        let before = cpu_seconds(self.process);
        let reviews = self.load(folder, body, "-c 8 -D 1");
        (cpu_seconds(self.process) - before) * 1e6 / reviews
    }

    /// In milliseconds, with 32 connections.
    pub fn p99(&self, folder: &Folder, body: &str) -> f64 {
        self.load(folder.write("latency.tsv", ""), body, "-c 32 -n 16000 --log-file latency.tsv");
        quantile(
            folder
                .read("latency.tsv")
                .lines()
                .map(|line| line.rsplit('\t').next().unwrap().parse::<f64>().unwrap() / 1000.0)
                .collect(),
            0.99,
        )
    }
}

pub struct Run {
    pub seconds: f64,
    pub mebibytes: f64,
}

/// Runs a command with its output in the file `out`. It may have findings, but must not fail.
pub fn seconds(folder: &Folder, program: &str, arguments: &str) -> f64 {
    let mut command = folder.command(program, arguments);
    let [out, err] = ["out", "err"].map(|name| std::fs::File::create(folder.path(name)).unwrap());
    let started = Instant::now();
    let status = command.stdout(out).stderr(err).status().unwrap();
    let seconds = started.elapsed().as_secs_f64();
    std::assert_matches!(status.code(), Some(0 | 1), "{arguments}: {}", folder.read("err"));
    seconds
}

/// The same with its peak memory, which takes a wrapper that adds a millisecond or two.
pub fn timed(folder: &Folder, program: &str, arguments: &str) -> Run {
    let seconds = seconds(folder, "/usr/bin/time", &format!("-q -f %M -o peak {program} {arguments}"));
    Run { seconds, mebibytes: folder.read("peak").trim().parse::<f64>().unwrap() / 1024.0 }
}

pub fn table(columns: &str) {
    println!("\n| {columns} |\n|{}", "---|".repeat(columns.split('|').count()));
}

/// A row for a peer's cost, ours, and their ratio.
pub fn peer_row(case: &str, unit: &str, [peer, ours]: [f64; 2]) {
    println!("| {case} | {peer:.0} {unit} | {ours:.1} {unit} | {:.1}x |", peer / ours);
}

/// A row for one job at a usual size and at ten times that.
pub fn scaling_row(job: &str, [usual, large]: [Run; 2]) {
    println!(
        "| {job} | {:.2} s | {:.2} s | {:.1}x | {:.0} MiB |",
        usual.seconds,
        large.seconds,
        large.seconds / usual.seconds,
        large.mebibytes
    );
}
