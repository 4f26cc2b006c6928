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

mod builder;
mod cache;
mod card;
mod client;
mod connect;
mod connector;
mod contacts;
mod credentials;
mod error;
mod events;
mod exchange;
mod extensions;
mod file;
mod follow;
mod inspect;
mod interface;
mod link;
#[doc(hidden)]
pub mod oauth;
mod peer;
mod pin;
mod receiver;
mod reference;
mod retry;
mod signing;
mod stream_error;
mod trace;
#[doc(hidden)]
pub mod visit;
mod wire;
mod witness;

pub use builder::ClientBuilder;
pub use client::Client;
pub use contacts::{Contact, Contacts};
pub use error::{ClientError, ClientErrorKind};
pub use events::Events;
pub use inspect::Inspection;
pub use oauth::OAuth;
pub use receiver::{Notification, WebhookError, WebhookReceiver};
