//! Getting OAuth access tokens, and keeping them fresh. Nothing here knows about A2A.
//!
//! A [`TokenSource`] holds the token in use, and asks its [`TokenGrant`] for the next one. To add a
//! way of getting tokens, implement that trait.
//!
//! A client secret goes only to an issuer that the operator or the user named, and a refresh token
//! only to the endpoint that issued it. A client follows no redirect from an issuer.

mod account;
mod assertion;
mod client_credentials;
mod delegation;
mod endpoint;
mod error;
mod interactive;
mod issuer;
pub mod metadata;
mod source;
mod token;

pub use account::{IssuerAccount, IssuerAddress, StatedEndpoints};
pub use assertion::AssertionKey;
pub use client_credentials::OAuth;
pub use delegation::Delegation;
pub use endpoint::{ClientIdentity, IssuerEndpoint, TokenParams};
pub use error::OAuthError;
pub use interactive::{CodeRequest, DeviceCode, InteractiveClient, query_value};
pub use issuer::{DiscoveredIssuer, NamedBy};
pub use source::{TokenGrant, TokenSource};
pub use token::{IssuedToken, SerializableSecret};
