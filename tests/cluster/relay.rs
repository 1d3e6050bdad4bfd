//! A TCP relay on loopback, which stands in for a Service or for a network that can go silent.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::server::free_port;

/// Sends each new connection to the next endpoint.
pub struct Relay {
    pub port: u16,
    pub endpoints: Arc<Mutex<Vec<u16>>>,
    /// While set, bytes are dropped and no connection is closed.
    pub is_silent: Arc<AtomicBool>,
}

impl Relay {
    pub fn start(endpoints: &[u16]) -> Self {
        let relay =
            Self { port: free_port(), endpoints: Arc::new(endpoints.to_vec().into()), is_silent: Arc::default() };
        let listener = TcpListener::bind(("127.0.0.1", relay.port)).unwrap();
        let (endpoints, is_silent) = (relay.endpoints.clone(), relay.is_silent.clone());
        std::thread::spawn(move || {
            for (turn, client) in listener.incoming().flatten().enumerate() {
                let endpoints = endpoints.lock().unwrap().clone();
                let port = endpoints.get(turn % endpoints.len().max(1));
                if let Some(Ok(server)) = port.map(|port| TcpStream::connect(("127.0.0.1", *port))) {
                    join(client, server, &is_silent);
                }
            }
        });
        relay
    }
}

pub fn join(client: TcpStream, server: TcpStream, is_silent: &Arc<AtomicBool>) {
    for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
        let is_silent = is_silent.clone();
        let _ = to.set_nodelay(true);
        std::thread::spawn(move || {
            let mut buffer = [0; 16 << 10];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                if !is_silent.load(Ordering::Relaxed) && to.write_all(&buffer[..length]).is_err() {
                    break;
                }
            }
            if !is_silent.load(Ordering::Relaxed) {
                let _ = to.shutdown(Shutdown::Write);
            }
        });
    }
}
