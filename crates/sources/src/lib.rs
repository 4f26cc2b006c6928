//! The sources of skills. Each adapter is behind the feature of its name.
//!
//! Each implements [`duta_skills::Source`], and only describes what it has: `duta-skills` decides what
//! is published. An `Upstream` chooses its own skill for each message, so it yields a whole agent in
//! place of single skills.

#[cfg(any(feature = "exec", feature = "openapi", feature = "upstream"))]
#[macro_use]
mod setters;

#[cfg(any(feature = "exec", feature = "openapi", feature = "upstream"))]
mod call_limits;
#[cfg(any(feature = "exec", feature = "openapi", feature = "upstream"))]
#[cfg_attr(
    not(all(feature = "mcp", feature = "openapi", feature = "upstream")),
    allow(dead_code, unused_imports, reason = "each kind of source uses a part of it")
)]
mod credentials;
pub mod echo;
#[cfg(feature = "exec")]
mod exec;
#[cfg(any(feature = "mcp", feature = "openapi", feature = "upstream"))]
mod http_source;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "openapi")]
pub mod openapi;
#[cfg(any(feature = "exec", feature = "openapi", feature = "upstream"))]
mod secrets;
#[cfg(feature = "ucp")]
mod ucp;
#[cfg(feature = "upstream")]
pub mod upstream;
#[cfg(any(feature = "ucp", feature = "upstream"))]
mod uuid;

#[cfg(any(feature = "exec", feature = "openapi", feature = "upstream"))]
pub use credentials::{CallerCredential, ClientCredential, SourceOAuth};
#[cfg(feature = "exec")]
pub use exec::Exec;
#[cfg(feature = "mcp")]
pub use mcp::Mcp;
#[cfg(feature = "openapi")]
pub use openapi::OpenApi;
#[cfg(feature = "ucp")]
pub use ucp::Ucp;
#[cfg(feature = "upstream")]
pub use upstream::Upstream;
