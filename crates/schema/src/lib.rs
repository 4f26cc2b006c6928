//! Reads JSON Schemas as authors really write them: in any draft, and with the usual mistakes.
//!
//! The router and the OpenAPI reader both need this, and neither depends on the other. [`tool`]
//! writes a schema in the form that every MCP host takes.

mod fields;
mod references;
pub mod spelling;
pub mod tool;
mod upgrade;
mod walk;

pub use fields::{FieldGraph, FieldNames, SchemaCursor, local_pointer};
pub use upgrade::{for_callers, upgrade};
pub use walk::{each_mut, pointer_token};
