//! Starts the webhook's parts, and stops them in order.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::app::App;
use super::certificate::Certificates;
use super::connections::Connections;
use super::listener::Listener;
use super::registrar::Registrar;
use super::routes::Routes;
use super::signals;
use super::{Admission, CertificateSource, POLL_INTERVAL, PolicySource, reload};
use crate::cluster::{self, Access, Cache, Endpoint, Purpose};
use crate::guard::GuardSetting;
use crate::policy::Policy;
use crate::tls;
use crate::yaml::Source;

pub struct Settings {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub policy: PolicySource,
    pub certificate: CertificateSource,
    pub client_ca: Option<PathBuf>,
    pub cluster: Option<Access>,
    /// The name of the two webhook configurations to fill in, and the address to give in them.
    pub register: Option<(String, Endpoint)>,
    pub guard: GuardSetting,
    pub shutdown_delay: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Tls(#[from] tls::Error),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error("cannot listen on {address}: {cause}. Choose another address with {flag}")]
    Listen { address: SocketAddr, flag: &'static str, cause: std::io::Error },
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// A running webhook.
pub struct Server {
    pub address: SocketAddr,
    webhook: Listener,
    terminate: signals::Terminate,
    interrupt: signals::Interrupt,
    shutdown_delay: Duration,
}

impl Server {
    /// `policy` is what `source`, the first reading of the policy's file, compiled to.
    pub async fn start(settings: Settings, source: Vec<Source>, policy: Policy) -> Result<Self, StartError> {
        let (terminate, interrupt) = signals::listen()?;
        let (socket, admin_socket) =
            (bind(settings.listen, "--listen")?, bind(settings.admin_listen, "--admin-listen")?);
        let (address, admin_address) = (socket.local_addr()?, admin_socket.local_addr()?);
        let client = match &settings.cluster {
            Some(access) => Some(cluster::connect(access, Purpose::Webhook).await?),
            None => None,
        };
        let app = Arc::new(App::new(
            Admission::new(policy, client.as_ref().map(Cache::start)),
            settings.register.is_some(),
            settings.guard,
        ));
        app.awaits_policy.store(settings.policy.config_map.is_some(), Ordering::Relaxed);
        app.awaits_trust.store(settings.register.is_some(), Ordering::Relaxed);
        let registered_host = settings.register.as_ref().map(|(_, endpoint)| endpoint.host());
        let config_map = client.as_ref().and_then(|client| settings.policy.watch_config_map(client));
        let certificates = Certificates::start(
            settings.certificate,
            settings.client_ca,
            registered_host,
            &app,
            client.as_ref(),
            config_map.clone(),
        )?;
        let registrar = client
            .as_ref()
            .zip(settings.register)
            .map(|(client, (name, endpoint))| Registrar::start(client, &name, endpoint, &app));

        let webhook = Listener {
            routes: Routes::Webhook(app.clone()),
            tls: Some(certificates.config.clone()),
            connections: Connections::new(),
            tasks: TaskTracker::new(),
            stopping: app.stopping.clone(),
            stopped: CancellationToken::new(),
        };
        let admin = Listener {
            routes: Routes::admin(app.clone()),
            tls: None,
            tasks: TaskTracker::new(),
            stopped: CancellationToken::new(),
            ..webhook.clone()
        };
        let policy = app.admission.policy();
        tracing::info!(listen = %address, admin_listen = %admin_address, mode = policy.mode.as_str(), policy = policy.hash, pools = policy.pools.len(), version = env!("CARGO_PKG_VERSION"), "serving");
        tokio::spawn(webhook.clone().run(socket));
        tokio::spawn(admin.run(admin_socket));
        tokio::spawn(reload::follow(settings.policy, source, config_map, app.clone()));
        tokio::spawn(maintain(app, certificates, registrar));
        Ok(Self { address, webhook, terminate, interrupt, shutdown_delay: settings.shutdown_delay })
    }

    /// Serves until SIGTERM and then drains, or until Ctrl-C.
    pub async fn run(mut self) {
        let drain = async {
            self.terminate.recv().await;
            tracing::info!(delay = ?self.shutdown_delay, "shutting down");
            self.webhook.stopping.cancel();
            // The Service goes on sending requests until the endpoint's removal has spread.
            tokio::time::sleep(self.shutdown_delay).await;
            self.webhook.stopped.cancel();
            self.webhook.tasks.close();
            self.webhook.tasks.wait().await;
        };
        tokio::select! {
            () = drain => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

fn bind(address: SocketAddr, flag: &'static str) -> Result<TcpListener, StartError> {
    let bind = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    // `[::]` takes both IP families, and must also work on a node whose kernel has no IPv6.
    let any_v4 =
        (address.ip() == Ipv6Addr::UNSPECIFIED).then(|| SocketAddr::from((Ipv4Addr::UNSPECIFIED, address.port())));
    bind(address).or_else(|error| any_v4.map_or(Err(error), bind)).map_err(|cause| StartError::Listen {
        address,
        flag,
        cause,
    })
}

async fn maintain(app: Arc<App>, mut certificates: Certificates, mut registrar: Option<Registrar>) {
    let mut is_trusted = true;
    loop {
        certificates.refresh(&app, is_trusted).await;
        let mut next_round = std::pin::pin!(tokio::time::sleep(POLL_INTERVAL));
        let Some(registrar) = &mut registrar else {
            next_round.await;
            continue;
        };
        // An emptied configuration must be refilled at once. Certificates keep their pace, which lets each step spread.
        loop {
            is_trusted = registrar.refresh(&app, &certificates.ca_bundle).await;
            tokio::select! {
                biased;
                () = &mut next_round => break,
                () = registrar.changed() => {}
            }
        }
    }
}
