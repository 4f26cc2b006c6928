//! Signatures on agent cards (§8.4). No I/O: the caller says which keys are trusted.

mod dialect;
mod python;
mod sign;
mod strict;
mod verify;

use duta_types::AgentCard;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use dialect::{Dialect, prune};
pub use sign::sign;
pub use verify::{SignedCard, VerifiedCard};

/// Names a card's content: the SHA-256 of its 1.0 form, canonical (RFC 8785) and with no signatures.
pub fn fingerprint(card: &AgentCard) -> String {
    let mut card = serde_json::to_value(card).unwrap_or_default();
    card.as_object_mut().map(|fields| fields.remove("signatures"));
    let canonical = serde_json_canonicalizer::to_vec(&card).unwrap_or_default();
    format!("sha256:{}", hex::encode(Sha256::digest(canonical)))
}

/// Why a card cannot be signed, or is not verified. It may quote the card.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CardError {
    /// The card is not a JSON object, or has a duplicate key.
    #[error("the card has no canonical form: {0}")]
    Malformed(String),
    /// It has no signature.
    #[error("the card is not signed")]
    Unsigned,
    /// None of its signatures is of a kind that proves anything.
    #[error("the card's signature is refused: {0}")]
    Refused(String),
    /// None of its signatures names a trusted key.
    #[error("the card is signed by no key that is trusted")]
    UnknownKey,
    /// None of its signatures fits.
    #[error("the signature does not fit: the card was changed, or another key signed it")]
    Mismatch,
}

/// A signature's protected header.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct CardSignatureHeader {
    alg: String,
    typ: Option<String>,
    kid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    jku: Option<String>,
    /// The thumbprint of the key that replaces this one. Anyone can add a signature to a card, so
    /// two signatures side by side would not show that one key vouches for the other.
    #[serde(rename = "dutaNext", skip_serializing_if = "Option::is_none")]
    next: Option<String>,
    #[serde(skip_serializing)]
    crit: Option<serde::de::IgnoredAny>,
}
