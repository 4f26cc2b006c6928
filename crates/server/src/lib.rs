//! The HTTP server: admission, the A2A bindings and the agent card. It depends on no concrete
//! store.
//!
//! A request is routed, admitted, decoded by its binding to the one request type, and handed to the
//! engine. [`Service`] is the place to start reading.
#![cfg_attr(
    not(feature = "mcp"),
    allow(dead_code, unused_imports, reason = "only the MCP binding uses some shared items")
)]

mod admin;
mod admission;
mod binding;
mod body;
mod card;
mod compression;
mod config_status;
mod connect;
mod cors;
mod dispatch;
mod error;
mod extension;
mod headers;
mod limits;
mod listing;
mod metrics;
mod name;
mod reply;
mod route;
mod service;
mod settings;
mod state;
mod transport;

pub use admin::{
    AdminAccess, AdminSettings, Operator, ServerReport, SourceReport, SourceState, serve_admin,
};
pub use admission::{
    ApiKey, Auth, AuthExt, CertificateCheck, HostCaller, Issuer, LONG_KEY_BYTES, Rate, RateError,
    Signer, TrustDomain, check_api_key, check_issuer,
};
pub use body::Body;
pub use config_status::{ConfigStatus, SourceStatus};
pub use error::SettingsError;
pub use extension::Extension;
pub use limits::RequestLimits;
pub use service::{Service, ServiceExt};
pub use settings::Settings;
pub use state::{NextState, ServerState};
pub use transport::{Listener, Tls, serve};
