//! Keys and signatures. The cryptography itself is `aws-lc-rs`'s.

pub mod http_signature;
mod jwk;
mod key;
mod keyring;
mod rule;
pub mod webhook;

pub use jwk::{Jwk, JwkSet};
pub use key::SigningKey;
pub use keyring::{Keyring, KeyringError};
pub use rule::{Facts, Rule, RuleError};
