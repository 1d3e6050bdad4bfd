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

    pub(super) fn timed_out(action: impl Into<String>) -> Self {
        Self::Unreachable { action: action.into(), cause: "no answer in time".to_owned() }
    }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    printable(&root.to_string()).into()
}
