//! All that talks to the API server.

mod cache;
mod connect;
mod error;
mod kubeconfig;
mod list;
mod proxy;
mod registration;
mod watch;

pub use cache::Cache;
pub use connect::{Access, Purpose, connect};
pub use error::Error;
pub use list::{Collection, Reader};
pub use registration::{Configuration, Endpoint, Registration, Stored};
pub use watch::{Followed, Seen};
