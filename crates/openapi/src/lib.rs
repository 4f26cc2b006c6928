//! Reads an OpenAPI document and calls its operations. It knows nothing of A2A.
//!
//! [`Api::load`] reads Swagger 2.0 and OpenAPI 3.0 to 3.2, and gives each [`ApiOperation`] one
//! input: a JSON object with a self-contained JSON Schema. [`ApiOperation::call`] turns such an
//! input into the HTTP request that the document describes. The document itself is not kept.

mod api;
mod call;
mod document;
mod error;
mod fields;
mod mapping;
mod operation;
mod options;
mod paging;
mod reply;
mod schema;
mod text;

pub use api::{Api, OmittedOperation};
pub use call::ApiCallContext;
#[cfg(feature = "fuzz")]
pub use call::fuzz::fuzz;
pub use document::{DocumentCopy, DocumentWatch};
pub use error::{CallError, LoadError};
pub use operation::ApiOperation;
pub use options::{ApiOptions, DocumentLocation, DocumentReading};
pub use paging::{ListPage, MergedPages, NextPage};
pub use reply::{ApiReply, ReplyContent, ReplyEvent, ReplyEvents, ReplyFile, ReplyHeaders};
