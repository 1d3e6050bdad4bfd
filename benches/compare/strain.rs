//! The server under loads that it must survive. Each is bounded in count, and fails on a wrong answer.

use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::measure::{mebibytes, quantile, table};
use crate::support::http::Client;
use crate::support::objects::{node, pod, review, rule_ids, update};
use crate::support::server::Server;
use crate::support::{Folder, every_rule, policy_text};

pub fn run() {
    rlimit::increase_nofile_limit(16_384).unwrap();
    let folder = Folder::new();
    let server = Server::start(folder.write("p.yaml", policy_text(every_rule::POLICY)), "--policy p.yaml");
    let ordinary = review(&pod("p", "", "")).to_string();
    let (mut idle, idle_since) = (server.client(), Instant::now());
    idle.request("POST", "/validate", &ordinary).unwrap();

    mixed_reviews(&server);
    table("beside | ordinary reviews, each on a new connection | their p99 | the load got | peak memory");
    beside(&server, "64 bodies of 32 MiB at once", || {
        giants(&server, &(ordinary.clone() + &" ".repeat((32 << 20) - ordinary.len())))
    });
    let mut dense = pod("p", "", "");
    dense["spec"]["tolerations"] = (0..49_000).map(|number| json!({"key": format!("unknown-{number}")})).collect();
    beside(&server, "64 pods of 49,000 tolerations at once", || giants(&server, &review(&dense).to_string()));
    beside(&server, "4,000 silent and 2,000 dripping connections", || strangers(&server));

    std::thread::sleep(Duration::from_secs(100).saturating_sub(idle_since.elapsed()));
    assert_eq!(idle.request("POST", "/validate", &ordinary).unwrap().status, 200);
    println!(
        "\nA connection that had been idle through all this, for {} s, was still served.",
        idle_since.elapsed().as_secs()
    );
}

fn mixed_reviews(server: &Server) {
    let mut cases: Vec<_> = every_rule::pods()
        .into_iter()
        .map(|(rule, pod)| ("/validate", crate::webhook::mutated(server, &review(&pod)), vec![rule]))
        .collect();
    cases.push(("/mutate", review(&pod("p", "taintgate.dev/pool: red", "")), vec![]));
    cases.push(("/validate", update(&pod("p", "", ""), &pod("p", "a: b", "")), vec![]));
    cases.push(("/validate", review(&node("n", "gpuu:NoSchedule")), vec!["taint-key-typo"]));
    let expect = |(path, review, rules): (&'static str, serde_json::Value, Vec<&str>)| {
        let answer = server.client().request("POST", path, &review.to_string()).unwrap().body;
        let mut named = rule_ids(&answer);
        named.dedup();
        assert_eq!(named, rules);
        (path, review.to_string(), answer)
    };
    let cases: Vec<_> = cases.into_iter().map(expect).collect();
    let send = |count: usize| {
        let mut client = server.client();
        cases
            .iter()
            .cycle()
            .take(count)
            .for_each(|(path, body, answer)| assert_eq!(client.request("POST", path, body).unwrap().body, *answer));
    };
    let memory_after = |count: usize| {
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| send(count / 4))));
        mebibytes(&server.process, "VmRSS")
    };
    println!(
        "\nA million mixed reviews, each answered rightly: {:.1} MiB after the first 100,000 and {:.1} MiB at the end.",
        memory_after(100_000),
        memory_after(900_000)
    );
}

fn beside(server: &Server, case: &str, load: impl FnOnce() -> String) {
    let (stop, body) = (AtomicBool::new(false), review(&pod("p", "", "")).to_string());
    let ask = |_| {
        std::thread::sleep(Duration::from_millis(20));
        let started = Instant::now();
        assert_eq!(server.client().request("POST", "/validate", &body).unwrap().status, 200);
        started.elapsed().as_secs_f64() * 1000.0
    };
    let (outcome, latencies) = std::thread::scope(|scope| {
        let asking =
            scope.spawn(|| (0..5000).take_while(|_| !stop.load(Ordering::Relaxed)).map(ask).collect::<Vec<_>>());
        let outcome = load();
        stop.store(true, Ordering::Relaxed);
        (outcome, asking.join().unwrap())
    });
    println!(
        "| {case} | {} of {0} answered | {:.0} ms | {outcome} | {:.0} MiB |",
        latencies.len(),
        quantile(latencies.clone(), 0.99),
        mebibytes(&server.process, "VmHWM")
    );
}

fn giants(server: &Server, body: &str) -> String {
    let replies = std::thread::scope(|scope| {
        [(); 64]
            .map(|()| scope.spawn(|| server.client().request("POST", "/validate", body).unwrap()))
            .map(|sent| sent.join().unwrap())
    });
    let answered = replies.iter().filter(|reply| reply.status == 200).count();
    assert!(
        replies
            .iter()
            .all(|reply| reply.status == 200 || (reply.status == 429 && reply.headers.contains("retry-after")))
    );
    format!("{answered} answers, {} times 429", 64 - answered)
}

fn strangers(server: &Server) -> String {
    let _silent: Vec<_> = (0..4000).map(|_| TcpStream::connect(("127.0.0.1", server.port)).unwrap()).collect();
    let start = |mut client: Client| {
        client.send_head("POST", "/validate", 60_000).and_then(|()| client.send(&[b' '; 59_000])).ok().map(|()| client)
    };
    let mut dripping: Vec<_> = (0..2000).filter_map(|_| start(server.client())).collect();
    for _ in 0..14 {
        dripping.retain_mut(|client| client.send(b" ").is_ok());
        std::thread::sleep(Duration::from_secs(1));
    }
    assert!(dripping.is_empty(), "{} are still open", dripping.len());
    "closed".to_owned()
}
