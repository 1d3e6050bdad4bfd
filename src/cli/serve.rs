use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};

use super::args::Installation;
use super::{Exit, output, try_it};
use crate::cluster::Access;
use crate::guard::GuardSetting;
use crate::tls::{DevelopmentPair, Rotation};
use crate::webhook::{CertificateSource, PolicySource, Server, Settings};

/// Run the admission webhook
#[derive(clap::Args)]
#[command(
    args_override_self = true,
    after_help = "\
Examples:
  taintgate serve --policy policy.yaml
  taintgate serve --policy policy.yaml --kubeconfig ~/.kube/config --tls-cert tls.crt --tls-key tls.key

With no certificate, a development pair is made under certs/."
)]
pub(super) struct Args {
    /// The address of /mutate and /validate, over TLS
    #[arg(long, env = "TAINTGATE_LISTEN", default_value = "127.0.0.1:8443", value_name = "ADDRESS")]
    listen: SocketAddr,
    /// The address of /healthz, /readyz and /metrics
    #[arg(long, env = "TAINTGATE_ADMIN_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDRESS")]
    admin_listen: SocketAddr,
    /// How long to go on serving after SIGTERM
    #[arg(long, env = "TAINTGATE_SHUTDOWN_DELAY", default_value = "5s", value_name = "DURATION", value_parser = duration)]
    shutdown_delay: Duration,

    /// The PEM certificate chain, reloaded when it changes
    #[arg(long, env = "TAINTGATE_TLS_CERT", requires = "tls_key", value_name = "FILE", help_heading = "Certificates")]
    tls_cert: Option<PathBuf>,
    /// Its PEM key
    #[arg(long, env = "TAINTGATE_TLS_KEY", requires = "tls_cert", value_name = "FILE", help_heading = "Certificates")]
    tls_key: Option<PathBuf>,
    /// The CA that signed it, for --register to publish
    #[arg(long, env = "TAINTGATE_TLS_CA", requires = "tls_cert", value_name = "FILE", help_heading = "Certificates")]
    tls_ca: Option<PathBuf>,
    /// Issue and rotate certificates in this Secret, shared by all replicas
    #[arg(
        long,
        env = "TAINTGATE_TLS_SECRET",
        conflicts_with = "tls_cert",
        requires = "register",
        value_name = "NAME",
        help_heading = "Certificates"
    )]
    tls_secret: Option<String>,
    /// The life of a certificate in that Secret
    #[arg(long, env = "TAINTGATE_CERT_VALIDITY", default_value = "365d", value_name = "DURATION", value_parser = validity, help_heading = "Certificates")]
    cert_validity: time::Duration,
    /// The life of the CA in that Secret
    #[arg(long, env = "TAINTGATE_CA_VALIDITY", default_value = "3650d", value_name = "DURATION", value_parser = validity, help_heading = "Certificates")]
    ca_validity: time::Duration,
    /// Accept only clients with a certificate that this CA signed
    #[arg(long, env = "TAINTGATE_CLIENT_CA", value_name = "FILE", help_heading = "Certificates")]
    client_ca: Option<PathBuf>,

    /// Watch namespaces and nodes in the cluster that this file names
    #[arg(long, env = "TAINTGATE_KUBECONFIG", value_name = "FILE", help_heading = "Cluster")]
    kubeconfig: Option<PathBuf>,
    /// Watch them with the pod's own service account, unless --kubeconfig is given
    #[arg(long, env = "TAINTGATE_IN_CLUSTER", value_parser = clap::builder::BoolishValueParser::new(), help_heading = "Cluster")]
    in_cluster: bool,
    /// Fill in the two webhook configurations of this name once serving
    #[arg(long, env = "TAINTGATE_REGISTER", value_name = "NAME", help_heading = "Cluster")]
    register: Option<String>,
    /// With --register: compile the policy into the API server, so that it holds while no replica answers
    #[arg(long, env = "TAINTGATE_GUARD", default_value = "on", help_heading = "Cluster")]
    guard: GuardSetting,
    /// Also follow the keys policy.yaml and mode of this ConfigMap, so that all replicas change together
    #[arg(long, env = "TAINTGATE_POLICY_CONFIGMAP", value_name = "NAME", help_heading = "Cluster")]
    policy_configmap: Option<String>,
    #[command(flatten, next_help_heading = "Installation")]
    installation: Installation,
}

/// Bare numbers are seconds.
fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text))
}

fn validity(text: &str) -> Result<time::Duration, String> {
    let seconds = duration(text).map_err(|error| error.to_string())?.as_secs();
    (10..=100 * 365 * 86_400)
        .contains(&seconds)
        .then(|| time::Duration::seconds(seconds as i64))
        .ok_or_else(|| "use from 10s to 36500d".to_owned())
}

pub(super) fn run(args: Args, policy_file: Option<&Path>) -> anyhow::Result<Exit> {
    let cluster = match args.kubeconfig {
        Some(file) => Some(Access::Kubeconfig { file: Some(file), context: None }),
        None => args.in_cluster.then_some(Access::InCluster),
    };
    ensure!(
        cluster.is_some() || (args.register.is_none() && args.policy_configmap.is_none()),
        "--register and --policy-configmap need a cluster: give --kubeconfig FILE or --in-cluster"
    );
    let source = PolicySource {
        config_map: args.policy_configmap,
        has_cluster: cluster.is_some(),
        ..args.installation.policy_source(policy_file)
    };
    let text = source.read()?;
    let policy = source.compile(&text)?;
    let endpoint = args.installation.endpoint();

    let mut demonstration = None;
    let certificate = match (args.tls_cert.zip(args.tls_key), args.tls_secret) {
        (Some((certificate, key)), _) => CertificateSource::Files { certificate, key, ca: args.tls_ca },
        (None, Some(name)) => {
            let rotation = Rotation {
                names: vec![endpoint.host()],
                certificate_validity: args.cert_validity,
                ca_validity: args.ca_validity,
            };
            CertificateSource::Secret { namespace: args.installation.namespace, name, rotation }
        }
        (None, None) => {
            let pair = DevelopmentPair::ensure(Path::new("certs"))
                .context("cannot make a development certificate; give --tls-cert and --tls-key")?;
            demonstration = Some((try_it::Demonstration::of(&policy), pair.ca.clone()));
            CertificateSource::Files { certificate: pair.certificate, key: pair.key, ca: Some(pair.ca) }
        }
    };
    let settings = Settings {
        listen: args.listen,
        admin_listen: args.admin_listen,
        policy: source,
        certificate,
        client_ca: args.client_ca,
        cluster,
        register: args.register.map(|name| (name, endpoint)),
        guard: args.guard,
        shutdown_delay: args.shutdown_delay,
    };

    // Lines are dropped rather than waited for: a stuck log collector must not stop pod creation.
    let (log, _flush_on_exit) = tracing_appender::non_blocking::NonBlockingBuilder::default()
        .buffered_lines_limit(2048)
        .finish(std::io::stderr());
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_max_level(tracing::Level::INFO)
        .with_writer(log)
        .init();
    // One thread answers tens of thousands of reviews a second, and spends nothing on waking others.
    // Of the blocking threads, large reviews take at most one, so a reload or a name lookup never waits behind them.
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(4).enable_all().build()?;
    let served = runtime.block_on(async {
        let server = Server::start(settings, text, policy).await?;
        if let Some((demonstration, ca)) = demonstration {
            output::print(|out| demonstration.write(out, server.address, &ca))?;
        }
        server.run().await;
        Ok(Exit::Clean)
    });
    runtime.shutdown_background();
    served
}
