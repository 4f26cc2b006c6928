//! Keys and signatures. The cryptography itself is `aws-lc-rs`'s.

pub mod audit;
pub mod card;
pub mod endpoint_proof;
mod es256;
pub mod gitignore;
pub mod http_signature;
mod jwk;
mod key;
mod key_file;
mod keyring;
mod private_file;
#[cfg(feature = "rules")]
mod rule;
#[cfg(feature = "secrets")]
pub mod secrets;
pub mod token;
pub mod web_bot_auth;
pub mod webhook;

pub use es256::{Es256Key, Jws};
pub use jwk::{Jwk, JwkSet};
pub use key::SigningKey;
pub use key_file::{KeyFile, KeyringError};
pub use keyring::{Keyring, Keys, Purpose};
pub use private_file::{Locked, PrivateFile};
#[cfg(feature = "rules")]
pub use rule::{
    AmbiguousKey, Declared, Expression, Facts, ReplyFacts, Rule, RuleError, check_spelling,
};
