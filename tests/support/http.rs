//! An HTTP/1.1 client that hides nothing: no retry, no pool, and any bytes can be sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;

pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub struct Client {
    pub stream: BufReader<Box<dyn Stream>>,
    pub token: Option<String>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub headers: String,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

/// Trusts `ca`, and presents `identity`, a PEM certificate and key, if there is one.
pub fn tls_config(ca: &str, identity: Option<(&str, &str)>) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca.as_bytes()).flatten());
    let builder = ClientConfig::builder_with_provider(taintgate::tls::provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots);
    match identity {
        None => builder.with_no_client_auth(),
        Some((certificate, key)) => builder
            .with_client_auth_cert(
                vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()],
                PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap(),
            )
            .unwrap(),
    }
}

fn socket(port: u16) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(("127.0.0.1", port))?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(Duration::from_secs(150)))?;
    Ok(socket)
}

impl Client {
    pub fn plain(port: u16) -> io::Result<Self> {
        Ok(Self { stream: BufReader::new(Box::new(socket(port)?)), token: None })
    }

    pub fn tls(port: u16, config: ClientConfig) -> io::Result<Self> {
        let session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
        Ok(Self { stream: BufReader::new(Box::new(StreamOwned::new(session, socket(port)?))), token: None })
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes)?;
        self.stream.get_mut().flush()
    }

    pub fn send_head(&mut self, method: &str, path: &str, length: usize) -> io::Result<()> {
        let authorization =
            self.token.as_ref().map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
        let content_type = if method == "PATCH" { "merge-patch+json" } else { "json" };
        self.send(format!("{method} {path} HTTP/1.1\r\nHost: localhost\r\n{authorization}Content-Type: application/{content_type}\r\nContent-Length: {length}\r\n\r\n").as_bytes())
    }

    pub fn request(&mut self, method: &str, path: &str, body: &str) -> io::Result<Reply> {
        self.send_head(method, path, body.len())?;
        self.send(body.as_bytes())?;
        self.reply()
    }

    pub fn reply(&mut self) -> io::Result<Reply> {
        let mut headers = String::new();
        while !headers.ends_with("\r\n\r\n") {
            headers += &self.line()?.to_lowercase();
        }
        let mut body = Vec::new();
        match headers.lines().find_map(|line| line.strip_prefix("content-length: ")) {
            Some(length) => _ = (&mut self.stream).take(length.parse().unwrap()).read_to_end(&mut body)?,
            None => loop {
                let length = u64::from_str_radix(self.line()?.trim(), 16).unwrap();
                (&mut self.stream).take(length).read_to_end(&mut body)?;
                self.line()?;
                if length == 0 {
                    break;
                }
            },
        }
        Ok(Reply { status: headers[9..12].parse().unwrap(), headers, body: String::from_utf8(body).unwrap() })
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        if self.stream.read_line(&mut line)? == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(line) }
    }
}
