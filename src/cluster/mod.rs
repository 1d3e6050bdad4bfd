//! All that talks to the API server.

mod cache;
mod claims;
mod connect;
mod dry_run;
mod error;
mod installed;
mod kubeconfig;
mod list;
mod live;
mod proxy;
mod registration;
mod route;
mod store;
mod stored_configuration;
mod watch;

pub use cache::Cache;
pub use claims::Claims;
pub use connect::{Access, Impersonation, Purpose, connect, connect_as};
pub use error::Error;
pub use installed::Installed;
pub use list::{Collection, Reader};
pub use live::LiveReader;
pub use registration::{ADMISSION_GROUP, Configuration, Endpoint, Registration, STAMP_ANNOTATION, Stage, Stamp};
pub use route::{GuardId, REVIEW_LABEL, REVIEW_NEEDED, REVIEW_REFUSED, Route};
pub use stored_configuration::{AddedSelectors, Stored};
pub use watch::{Followed, Seen};
