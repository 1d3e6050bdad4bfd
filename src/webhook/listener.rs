//! Accepting connections and seeing each one to its end.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use arc_swap::ArcSwap;
use http::header::CONNECTION;
use http::{HeaderValue, Version};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connections::{Connection, Connections};
use super::routes::Routes;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The API server closes idle connections after 90 s, and does not retry a request that crosses our close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// Longer than the API server waits for any answer.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BUFFER: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Listener {
    pub routes: Routes,
    pub tls: Option<Arc<ArcSwap<rustls::ServerConfig>>>,
    pub connections: Arc<Connections>,
    pub tasks: TaskTracker,
    /// From here on, each answer asks the client to reconnect.
    pub stopping: CancellationToken,
    /// From here on, nothing is accepted and connections are drained.
    pub stopped: CancellationToken,
}

impl Listener {
    pub async fn run(self, socket: TcpListener) {
        while let Some(accepted) = self.stopped.run_until_cancelled(socket.accept()).await {
            match accepted {
                Ok((stream, _)) => _ = self.tasks.spawn(self.clone().greet(stream, self.connections.admit())),
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                // Out of descriptors, most likely.
                Err(_) => {
                    self.connections.evict();
                    sleep(Duration::from_millis(1)).await;
                }
            }
            // An evicted connection frees its descriptor only when its task runs.
            tokio::task::yield_now().await;
        }
    }

    async fn greet(self, stream: TcpStream, connection: Connection) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else { return self.serve(stream, connection).await };
        // Left to itself, rustls makes a system call for every 4 KiB.
        let handshake = self.stopped.run_until_cancelled(timeout(
            HANDSHAKE_TIMEOUT,
            TlsAcceptor::from(tls.load_full()).accept(BufReader::with_capacity(MAX_BUFFER / 4, stream)),
        ));
        match connection.evicted.run_until_cancelled(handshake).await.flatten() {
            Some(Ok(Ok(stream))) => self.serve(stream, connection).await,
            Some(Ok(Err(error))) if error.kind() == std::io::ErrorKind::InvalidData => {
                tracing::warn!(%error, "TLS handshake failed")
            }
            _ => {}
        }
    }

    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, connection: Connection) {
        let connection = Arc::new(connection);
        let (routes, tracked, stopping) = (self.routes.clone(), connection.clone(), self.stopping.clone());
        let service = service_fn(move |request: http::Request<hyper::body::Incoming>| {
            tracked.requests.fetch_add(1, Ordering::Relaxed);
            let is_last = request.version() == Version::HTTP_11 && stopping.is_cancelled();
            let (routes, tracked) = (routes.clone(), tracked.clone());
            async move {
                let mut response = routes.respond(request).await;
                if response.status().is_success() {
                    tracked.prove();
                }
                if is_last {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, !>(response)
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().max_buf_size(MAX_BUFFER).auto_date_header(false);
        builder.http2().max_concurrent_streams(250).auto_date_header(false);
        let mut serving = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));

        // In a task of its own, so that a request does not pay for polling its timers.
        let mut ending = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(should_end(
            connection.clone(),
            self.stopped.clone(),
        )));
        tokio::select! {
            biased;
            _ = &mut serving => return,
            _ = &mut ending => {}
        }
        if connection.is_proven() || self.stopped.is_cancelled() {
            serving.as_mut().graceful_shutdown();
            let _ = timeout(DRAIN_TIMEOUT, serving).await;
        }
    }
}

async fn should_end(connection: Arc<Connection>, stopped: CancellationToken) {
    let idle = async {
        let mut seen = u64::MAX;
        while std::mem::replace(&mut seen, connection.requests.load(Ordering::Relaxed)) != seen {
            sleep(IDLE_TIMEOUT).await;
        }
    };
    tokio::select! {
        () = idle => {}
        () = connection.evicted.cancelled() => {}
        () = stopped.cancelled() => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_connection_ends_once_it_has_been_idle_for_two_minutes_and_no_sooner() {
        let connection = Arc::new(Connections::new().admit());
        let mut ending = std::pin::pin!(should_end(connection.clone(), CancellationToken::new()));
        for _ in 0..5 {
            assert!(timeout(Duration::from_secs(119), &mut ending).await.is_err());
            connection.requests.fetch_add(1, Ordering::Relaxed);
        }
        assert!(timeout(Duration::from_secs(241), ending).await.is_ok());
    }
}
