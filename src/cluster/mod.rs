//! All that talks to the API server.

mod cache;
mod claims;
mod connect;
mod error;
mod kubeconfig;
mod list;
mod live;
mod proxy;
mod registration;
mod store;
mod watch;

pub use cache::Cache;
pub use claims::Claims;
pub use connect::{Access, Purpose, connect};
pub use error::Error;
pub use list::{Collection, Reader};
pub use live::LiveReader;
pub use registration::{Configuration, Endpoint, Registration, Stored};
pub use watch::{Followed, Seen};
