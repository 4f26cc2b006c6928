//! Puts agents, a store and a listener together.
//!
//! [`Server`] is what both the `duta` crate and `duta-config` start. [`testing`] runs one agent with
//! neither a listener nor a file.

mod error;
mod server;
mod storage;
pub mod testing;
mod update;

pub use error::ServerError;
pub use server::{BoundServer, Server};
pub use update::ServerUpdate;
