//! AP2 0.2: a merchant that takes an order only inside what a user has signed, and can prove it later.

mod buyer;
mod chain;
mod checkout;
mod constraint;
mod error;
pub(crate) mod evidence;
#[cfg(feature = "fuzz")]
mod fuzz;
mod items;
mod mandates;
mod purchase;
mod quota;
mod receipt;
mod sd_jwt;
pub(crate) mod shop;
#[cfg(test)]
mod tests;
mod trusted;
pub(crate) mod ucp;
mod verify;

pub use buyer::{Constraints, Offer};
pub use checkout::Party;
pub(crate) use checkout::money;
pub use duta_trust::{Es256Key, Jwk};
#[cfg(feature = "fuzz")]
pub use fuzz::fuzz;
pub use mandates::Mandates;
pub use shop::{Merchant, Shop};
pub use trusted::Trusted;

/// The extension's URI, as the specification's samples have it.
pub const EXTENSION: &str = "https://github.com/google-agentic-commerce/ap2/v1";

/// The keys of data parts.
const CHECKOUT: &str = "ap2.checkout";
const CHECKOUT_RECEIPT: &str = "ap2.CheckoutReceipt";
const PAYMENT_RECEIPT: &str = "ap2.PaymentReceipt";

type ClaimMap = serde_json::Map<String, serde_json::Value>;
