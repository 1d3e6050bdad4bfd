//! The server's stated limits.

use std::io::Read;
use std::net::TcpStream;

use crate::support::http::Client;
use crate::support::objects::{WILDCARD, pod, review};
use crate::support::server::{Server, free_port};
use crate::support::{BINARY, Folder, wait_until};

const MAX_BODY: usize = 32 << 20;

fn denied_review() -> String {
    review(&pod("p", "", WILDCARD)).to_string()
}

#[test]
fn accepts_32_mib_and_refuses_more_before_it_arrives() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let padded = denied_review() + &" ".repeat(MAX_BODY - denied_review().len());
    assert_eq!(server.client().request("POST", "/validate", &padded).unwrap().json()["response"]["allowed"], false);
    let mut client = server.client();
    client.send_head("POST", "/validate", MAX_BODY + 1).unwrap();
    assert_eq!(client.reply().unwrap().status, 413);

    let mut client = server.client();
    let chunked = |body: &str| {
        format!(
            "POST /validate HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n",
            body.len()
        )
    };
    client.send(chunked(&padded[..3 << 20]).as_bytes()).unwrap();
    assert_eq!(client.reply().unwrap().status, 200);
    let _ = client.send(chunked(&format!("{padded} ")).as_bytes());
    assert!(client.reply().map_or(true, |reply| reply.status == 413));
}

#[test]
fn sheds_giants_with_retry_after_and_times_out_silence_while_ordinary_reviews_go_on() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let mut silent = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    let mut stalled = server.client();
    stalled.send_head("POST", "/validate", MAX_BODY).unwrap();
    let giant =
        || server.client().request("POST", "/validate", &(denied_review() + &" ".repeat(MAX_BODY * 3 / 4))).unwrap();
    assert_eq!(giant().status, 200, "announcing a body holds no memory");
    stalled.send(&vec![b' '; MAX_BODY - 1]).unwrap();
    assert_eq!(server.client().request("POST", "/validate", &denied_review()).unwrap().status, 200);
    let shed = giant();
    assert!(shed.status == 429 && shed.headers.contains("retry-after: 1"), "{shed:?}");
    assert_eq!((stalled.reply().unwrap().status, silent.read(&mut [0]).unwrap()), (408, 0));
}

#[test]
fn strangers_who_use_up_the_descriptors_push_out_only_each_other() {
    let folder = Folder::new();
    let mut limited = folder.command("sh", "-c");
    limited.args(["ulimit -n 80 && exec \"$@\"", "sh", BINARY, "serve"]);
    let server = Server::start_on(&folder, free_port(), limited);
    let mut established = server.client();
    assert_eq!(established.request("POST", "/validate", &denied_review()).unwrap().status, 200);
    let _silent: Vec<_> = (0..300).map(|_| TcpStream::connect(("127.0.0.1", server.port)).unwrap()).collect();
    for client in [&mut server.client(), &mut established] {
        assert_eq!(client.request("POST", "/validate", &denied_review()).unwrap().status, 200);
    }
    assert_eq!(server.admin("/healthz").unwrap().status, 200);

    // Nor do newcomers push each other out of a table that is full of idle connections.
    let ask = |mut client: Client| (client.request("POST", "/validate", &denied_review()).unwrap().status, client);
    let _idle: Vec<_> = (0..40).map(|_| ask(server.client())).collect();
    assert_eq!([(); 4].map(|()| server.client()).map(|client| ask(client).0), [200; 4]);
}

#[test]
fn the_connection_after_the_1024th_closes_the_oldest_stranger() {
    rlimit::increase_nofile_limit(4096).unwrap();
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    // On the admin port no handshake timeout can close them first.
    let mut strangers: Vec<_> = (0..1024).map(|_| Client::plain(server.admin_port).unwrap()).collect();
    let is_served = |client: &mut Client| client.request("GET", "/healthz", "").is_ok();
    assert!(is_served(&mut strangers[1023]));
    assert_eq!(server.client().request("POST", "/validate", &denied_review()).unwrap().status, 200);
    assert_eq!([0, 1].map(|age| is_served(&mut strangers[age])), [false, true]);
}

#[test]
fn reviews_whose_callers_hang_up_are_dropped_and_counted() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let mut slow = review(&pod("p", "", ""));
    slow["request"]["object"]["spec"]["tolerations"] =
        (0..45_000).map(|number| serde_json::json!({"key": format!("nvidia.com/gpu{number}")})).collect();
    let body = slow.to_string();
    for _ in 0..40 {
        let mut client = server.client();
        client.send_head("POST", "/validate", body.len()).unwrap();
        client.send(body.as_bytes()).unwrap();
    }
    // It takes its turn behind whatever is still queued.
    wait_until("a caller who waits is answered", || {
        server.client().request("POST", "/validate", &body).unwrap().status == 200
    });
    let count = |outcome| server.metric(&format!("taintgate_reviews_total{{phase=\"validate\",outcome=\"{outcome}\""));
    wait_until("all are accounted for", || count("abandoned") + count("shed") >= 40.0);
    let decided = count("allowed") + count("warned") + count("denied");
    assert!(decided < 30.0, "{decided} were decided for nobody");
}
