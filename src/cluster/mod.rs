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
mod store;
mod watch;

pub use cache::Cache;
pub use claims::Claims;
pub use connect::{Access, Impersonation, Purpose, connect, connect_as};
pub use error::Error;
pub use installed::Installed;
pub use list::{Collection, Reader};
pub use live::LiveReader;
pub use registration::{Configuration, Endpoint, Registration, Stored};
pub use watch::{Followed, Seen};
