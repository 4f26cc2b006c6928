//! Keys, signatures, access tokens, rules, redaction and the audit trail's format. The cryptography
//! itself is `aws-lc-rs`'s.

mod ans_name;
pub mod audit;
pub mod card;
pub mod endpoint_proof;
mod es256;
mod file_stamp;
pub mod gitignore;
pub mod http_signature;
mod jwk;
mod jws;
mod key;
mod key_file;
mod keyring;
mod private_file;
#[cfg(feature = "rules")]
mod rule;
#[cfg(feature = "secrets")]
pub mod secrets;
pub mod text_file;
pub mod token;
pub mod web_bot_auth;
pub mod webhook;
pub mod wimse;

pub use ans_name::{ans_host, certificate_host};
pub use es256::{Es256Key, Es256KeyExt};
pub use file_stamp::FileStamp;
pub use jwk::{Jwk, JwkExt, JwkSet};
pub use jws::Jws;
pub use key::SigningKey;
pub use key_file::{KeyFile, KeyringError};
pub use keyring::{KeyPurpose, Keyring, KeyringSource};
pub use private_file::{LockedFile, PrivateFile};
#[cfg(feature = "rules")]
pub use rule::{
    AmbiguousKey, CallExpression, CallExpressionExt, DeclaredFields, Expression, ReplyVariables,
    Rule, RuleError, RuleExt, RuleVariables, check_spelling,
};
