//! Duta's A2A client.
//!
//! It reads an agent's card, picks an interface that both sides speak, and gives every binding and
//! version one API and one set of errors.
//!
//! ```no_run
//! # async fn example() -> Result<(), duta_client::ClientError> {
//! let client = duta_client::Client::connect("http://127.0.0.1:9000").await?;
//! println!("{}", client.send("hello").await?.text());
//! # Ok(())
//! # }
//! ```

mod ans;
mod builder;
mod cache;
mod card;
mod channel;
mod client;
mod connect;
mod contacts;
mod credentials;
mod error;
mod events;
mod ext;
mod extensions;
mod failover;
mod file;
mod follow;
mod generations;
mod id;
mod inspect;
mod interface;
mod login;
mod pin;
pub mod raw;
mod receiver;
mod reference;
mod retry;
mod signing;
mod state;
mod stream_error;
mod turn_audit;
mod wire;

pub use ans::{AnsEnforcer, AnsRequirement, AnsTier};
pub use builder::ClientBuilder;
pub use client::Client;
pub use contacts::{Contact, Contacts};
pub use duta_oauth::OAuth;
pub use duta_trust::wimse::WorkloadProof;
pub use error::{ClientError, ClientErrorExt, ClientErrorKind, invalid_option};
pub use events::Events;
pub use ext::{ClientBuilderExt, ClientExt};
pub use id::fresh_id;
pub use inspect::Inspection;
pub use login::{Login, LoginOptions};
pub use receiver::{Notification, WebhookError, WebhookReceiver};
pub use reference::card_urls;
