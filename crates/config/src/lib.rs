//! Reads `duta.toml`, makes a server of it, and reloads it.
//!
//! | Folder | Job |
//! | --- | --- |
//! | `file` | The keys, their values, and errors that point at a line |
//! | `serving` | Turns those keys into sources, publishing settings and a server |
//! | `reload` | Applies a changed file to the running server |
//!
//! [`ConfigFile`] does all three for a Rust program. The `duta` command uses the parts, so that it can
//! apply its flags and print between the steps.

mod config_file;
mod digest;
mod error;
pub mod file;
mod last_good;
pub mod read;
mod reload;
mod serving;

pub use config_file::ConfigFile;
pub use digest::ConfigDigest;
pub use error::ConfigError;
pub use reload::Reloader;
pub use serving::{
    Assembly, AssemblyOptions, HOW_TO_ALLOW_WRITES, NOT_FOR_MCP, NOT_FOR_OPENAPI, ServedAgents,
    SignInSummary, locate, warnings,
};
