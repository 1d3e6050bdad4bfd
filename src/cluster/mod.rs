//! All that talks to the API server.

mod cache;
mod connect;
mod error;
mod list;
mod registration;
mod watch;

pub use cache::Cache;
pub use connect::{Access, connect};
pub use error::Error;
pub use list::{Collection, Reader};
pub use registration::{Configuration, Endpoint, Registration, Stored};
pub use watch::{Followed, Seen};
