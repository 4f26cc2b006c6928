//! x402: a price on a skill, paid with a signed transfer of a token that follows EIP-3009.

mod chain;
mod facilitator;
mod node;
mod payer;
mod payload;
mod priced;
mod sale;
mod terms;
mod till;
mod wallet;

pub use chain::{Address, Network};
pub use duta_types::x402::EXTENSIONS;
pub use payer::Payer;
pub use priced::Priced;
pub use till::Till;
pub use wallet::Wallet;
