//! The server's own cost for each review.

use serde_json::{Value, json};

use crate::inputs::{captured, configure, peer_reviews, policy, tolerating, with_object};
use crate::measure::{Target, in_turn, mebibytes, peer_row, table};
use crate::support::http::{Client, tls_config};
use crate::support::objects::{patched, update};
use crate::support::server::{Process, Server, free_port};
use crate::support::{Folder, wait_until};

pub fn target<'a>(server: &'a Server, phase: &str) -> Target<'a> {
    Target { process: &server.process, url: format!("https://127.0.0.1:{}/{phase}", server.port) }
}

/// The review that validation gets after this one has been mutated.
pub fn mutated(server: &Server, review: &Value) -> Value {
    with_object(review, patched(&review["request"]["object"], &server.ask("/mutate", review)))
}

pub fn beside_opa() {
    let (folder, port) = (Folder::new(), free_port());
    configure(&folder, 300);
    let ours = Server::start(&folder, "--policy policy.yaml");
    let flags = format!(
        "run -s --skip-version-check -l error --optimize-store-for-read-speed -a 127.0.0.1:{port} --tls-cert-file certs/dev.crt --tls-private-key-file certs/dev.key placement.rego webhook.rego data.json"
    );
    let opa = Process::start(folder.command("opa", &flags), &folder.path("opa.log"));
    let ask_opa = |phase: &str, review: &Value| {
        Client::tls(port, tls_config(&ours.development_ca(), None))?
            .request("POST", &format!("/v0/data/webhook/{phase}"), &review.to_string())
            .map(|reply| reply.json()["response"].take())
    };
    wait_until("OPA answers", || ask_opa("validate", &peer_reviews()[0].1).is_ok());

    table("review | OPA | taintgate | ratio");
    for (size, review) in peer_reviews() {
        let after = mutated(&ours, &review);
        assert_eq!(
            after["request"]["object"]["spec"],
            patched(&review["request"]["object"], &ask_opa("mutate", &review).unwrap())["spec"]
        );
        for (review, is_allowed) in [(after.clone(), true), (tolerating(&after, "pool.example.com/gpuu"), false)] {
            assert_eq!(
                [&ours.ask("/validate", &review)["allowed"], &ask_opa("validate", &review).unwrap()["allowed"]],
                [is_allowed; 2]
            );
        }
        for (phase, body) in [("mutate", review.to_string()), ("validate", after.to_string())] {
            let targets = [
                Target { process: &opa, url: format!("https://127.0.0.1:{port}/v0/data/webhook/{phase}") },
                target(&ours, phase),
            ];
            let cpu = in_turn(7, |which| targets[which].cpu_per_review(&folder, &body));
            peer_row(&format!("CPU, /{phase}, {size}"), "µs", cpu);
            if size == "3 KB" {
                let p99 = in_turn(3, |which| targets[which].p99(&folder, &body));
                peer_row(&format!("p99 with 32 connections, /{phase}"), "ms", p99);
            }
        }
    }
    peer_row("peak memory", "MiB", [&opa, &ours.process].map(|process| mebibytes(process, "VmHWM")));
}

pub fn many_pools() {
    let folder = Folder::new();
    let servers = [3, 1000].map(|pools| {
        Server::start(folder.write(&format!("{pools}.yaml"), policy(pools, "")), &format!("--policy {pools}.yaml"))
    });
    let [(_, review), _] = peer_reviews();
    let after = mutated(&servers[0], &review);
    table("CPU | 3 pools | 1,000 pools | ratio");
    for (case, phase, review, answer) in [
        ("injection", "mutate", review, "patch"),
        ("allowed pod", "validate", after.clone(), "\"allowed\":true"),
        ("denial with a suggestion", "validate", tolerating(&after, "pool.example.com/taem-2"), "Did you mean"),
    ] {
        assert!(servers.iter().all(|server| server.ask(&format!("/{phase}"), &review).to_string().contains(answer)));
        let [few, many] =
            in_turn(3, |which| target(&servers[which], phase).cpu_per_review(&folder, &review.to_string()));
        println!("| {case} | {few:.1} µs | {many:.1} µs | {:.2}x |", many / few);
    }
}

/// The same review with each object padded to `factor` times its size, by more containers or labels.
fn enlarged(review: &Value, factor: usize) -> String {
    let mut review = review.clone();
    for side in ["object", "oldObject"].map(|side| format!("/request/{side}")) {
        let Some(object) = review.pointer_mut(&side).filter(|object| object.is_object()) else { continue };
        let goal = object.to_string().len() * factor;
        for number in 0.. {
            if object.to_string().len() >= goal {
                break;
            }
            match ["/spec/containers", "/spec/template/spec/containers"]
                .into_iter()
                .find(|path| object.pointer(path).is_some())
            {
                Some(path) => {
                    let containers = object.pointer_mut(path).unwrap().as_array_mut().unwrap();
                    containers.push(containers[0].clone());
                }
                None => object["metadata"]["labels"][format!("cloud.example.com/property-{number}")] = json!("value"),
            }
        }
    }
    review.to_string()
}

pub fn row(folder: &Folder, case: &str, server: &Server, review: &Value) {
    let [usual, large] =
        [1, 10].map(|factor| target(server, "validate").cpu_per_review(folder, &enlarged(review, factor)));
    println!("| {case} | {usual:.0} µs | {large:.0} µs | {:.1}x |", large / usual);
}

pub const ROW_COLUMNS: &str = "CPU of /validate | usual | ten times the size | ratio";

pub fn other_reviews() {
    let folder = Folder::new();
    configure(&folder, 300);
    let [enforcing, auditing] =
        ["enforce", "audit"].map(|mode| Server::start(&folder, &format!("--policy policy.yaml --mode {mode}")));
    let [(_, review), _] = peer_reviews();
    let stored = mutated(&enforcing, &review);
    table(ROW_COLUMNS);
    row(
        &folder,
        "pod update",
        &enforcing,
        &update(&stored["request"]["object"], &tolerating(&stored, "amd.com/gpu")["request"]["object"]),
    );
    row(&folder, "Deployment", &enforcing, &captured("tests/data/reviews/deployment-create.json"));
    row(&folder, "Node update", &enforcing, &captured("tests/data/reviews/node-update-add-taint.json"));
    row(&folder, "audit mode, logged", &auditing, &review);
    row(&folder, "denial, logged", &enforcing, &review);

    table("time to answer | 2,000 entries | 20,000 entries | ratio | size of the answer");
    let term = |number: usize| json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": [number.to_string()]}]});
    let toleration = |number: usize| json!({"key": format!("pool.example.com/taem-{number}")});
    let terms = "affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
    for (case, phase, path, entry) in [
        ("misspelt tolerations", "/validate", "tolerations", &toleration as &dyn Fn(usize) -> Value),
        ("affinity terms", "/validate", terms, &term),
        ("affinity terms", "/mutate", terms, &term),
    ] {
        let mut size = 0;
        let [few, many] = in_turn(5, |which| {
            let mut review = review.clone();
            *review.pointer_mut(&format!("/request/object/spec/{path}")).unwrap() =
                (0..[2000, 20_000][which]).map(entry).collect();
            let (body, mut client) = (review.to_string(), enforcing.client());
            let started = std::time::Instant::now();
            size = client.request("POST", phase, &body).unwrap().body.len();
            started.elapsed().as_secs_f64() * 1000.0
        });
        println!("| {case}, {phase} | {few:.0} ms | {many:.0} ms | {:.1}x | {} KB |", many / few, size / 1000);
    }
}
