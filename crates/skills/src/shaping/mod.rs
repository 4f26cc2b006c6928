//! The settings that change what callers send to a skill and what they get back.
//!
//! `id` renames a skill. `set` fills in fields of its input ([`PresetFields`]), which the router does
//! before rules see the call. `hide` and `fields` make up its [`ResultFilter`], through which its source
//! passes all that it shows of a reply.

mod address;
mod declared;
mod error;
mod filter;
mod input_schema;
mod output_schema;
mod path;
mod preset;
mod prune;
mod settings;

pub use address::InternalAddress;
pub use error::{MissingField, ShapingError};
pub use filter::{Filtered, ResultFilter, UnreadableReply};
pub(crate) use path::check_path;
pub use preset::PresetFields;
