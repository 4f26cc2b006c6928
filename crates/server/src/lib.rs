//! Admission, the A2A bindings and the agent card. It knows no concrete store.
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
mod card;
mod cors;
mod dispatch;
mod extension;
mod metrics;
mod reloads;
mod reply;
mod route;
mod service;
mod settings;
mod site;
mod transport;

pub use admin::{AdminAccess, AdminSettings, serve_admin};
pub use admission::{ApiKey, Auth, Issuer, Rate, RateError, Signer};
pub use extension::Extension;
pub use reply::Body;
pub use service::Service;
pub use settings::{RequestLimits, Settings, SettingsError};
pub use site::Site;
pub use transport::{Tls, bind, serve};
