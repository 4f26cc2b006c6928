//! Reads an OpenAPI document and calls its operations. It knows nothing of A2A.
//!
//! [`Api::load`] reads Swagger 2.0, OpenAPI 3.0 to 3.2, and gives each [`Operation`] one input: a
//! JSON object with a self-contained JSON Schema. [`Operation::call`] turns such an input into the
//! HTTP request that the document describes. The document itself is not kept.

mod api;
mod call;
mod document;
mod error;
mod fields;
mod mapping;
mod operation;
mod paging;
mod reply;
mod schema;
mod text;

pub use api::{Api, Location, Omitted, Options};
pub use call::Context;
#[cfg(feature = "fuzz")]
pub use call::fuzz::fuzz;
pub use error::{CallError, LoadError};
pub use operation::Operation;
pub use paging::{Gathered, Next, Page};
pub use reply::{Content, Event, Events, File, Headers, Reply};
