//! Failures of the client, put into words.

use crate::text::printable;

/// Why the cluster could not be read or written, in words that say what to do.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot load the cluster's address and credentials: {0}")]
    Configuration(String),
    #[error("not permitted to {action}: {message}. Ask an administrator for that right")]
    Forbidden { action: String, message: String },
    #[error("cannot {action}: the API server answered {code}: {message}")]
    Refused { action: String, code: u16, message: String },
    #[error("cannot {action}: {cause}. Check the context and the credentials, as with: kubectl cluster-info")]
    Unreachable { action: String, cause: String },
}

impl Error {
    /// `action` completes "cannot ...".
    pub fn during(action: impl Into<String>, error: &kube::Error) -> Self {
        let action = action.into();
        match error {
            kube::Error::Api(status) if status.code == 403 => {
                Self::Forbidden { action, message: printable(&status.message).into() }
            }
            kube::Error::Api(status) => {
                Self::Refused { action, code: status.code, message: printable(&status.message).into() }
            }
            _ => Self::Unreachable { action, cause: root_cause(error) },
        }
    }

    /// Only the first line is kept: a parser's later lines quote the file, which holds credentials.
    pub(super) fn configuration(error: &dyn std::error::Error) -> Self {
        let message = error.to_string();
        // rustls reports this as a fault of the private key.
        if message.contains("UnsupportedCertVersion") {
            return Self::Configuration(
                "the client certificate is X.509 version 1, which kubectl accepts and taintgate cannot. \
                 Have it issued again with an extension, such as extendedKeyUsage=clientAuth, or use a token"
                    .into(),
            );
        }
        Self::Configuration(printable(message.lines().next().unwrap_or_default()).into())
    }

    /// Names the file or field that a configuration error is about.
    pub(super) fn within(self, place: &str) -> Self {
        match self {
            Self::Configuration(cause) if !cause.contains(place) => {
                Self::Configuration(format!("{}: {cause}", printable(place)))
            }
            other => other,
        }
    }

    /// Whether the same request may well succeed in a moment.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Refused { code: 429 | 500.., .. })
    }

    pub(super) fn timed_out(action: impl Into<String>) -> Self {
        Self::Unreachable { action: action.into(), cause: "no answer in time".to_owned() }
    }
}

/// The innermost error, which is the only one that says what happened.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let chain: Vec<_> = std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    let root = chain.last().map_or("", String::as_str);
    let cause = if root.contains("UnsupportedCertVersion") {
        "the API server's certificate is X.509 version 1, which kubectl accepts and taintgate cannot"
    } else if root.contains("CaUsedAsEndEntity") {
        "the API server presents a CA certificate as its own, which kubectl accepts and taintgate cannot"
    } else {
        root
    };
    if chain.iter().any(|message| message.starts_with("tunnel error") || message.starts_with("SOCKS error")) {
        return format!("the proxy that HTTPS_PROXY or the kubeconfig names failed: {}", printable(cause));
    }
    printable(cause).into()
}
