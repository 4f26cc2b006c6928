//! WIMSE: a workload's identity token, and the two ways to prove that a request's sender has its key.
//!
//! This follows draft-ietf-wimse-http-signature-08 and draft-ietf-wimse-wpt-02.

mod identity;
mod proof;
mod token;

use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use sha2::{Digest, Sha256};

pub use identity::{TokenObserver, WorkloadIdentity, WorkloadProof};
pub use proof::{MAX_LIFETIME, verify_proof};
pub use token::{UnverifiedToken, WorkloadToken, trust_domain};

use crate::http_signature::{DIGEST, SignatureError, SignatureProfile};

/// The header of the identity token.
pub const TOKEN_HEADER: &str = "workload-identity-token";
/// The scheme of `Authorization` that carries a proof token.
pub const PROOF_SCHEME: &str = "WPT";

const TRANSACTION_HEADER: &str = "txn-token";
/// The headers that a signature must cover if the request has them.
const SIGNED_HEADERS: [&str; 5] =
    ["content-type", DIGEST, "authorization", TRANSACTION_HEADER, TOKEN_HEADER];
const PROFILE: SignatureProfile = SignatureProfile {
    tag: "wimse-workload-to-workload",
    components: &["@method", "@path", "@query"],
    max_age: Duration::from_secs(5 * 60),
};

/// Why a workload is not signed in. None of these quotes a token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WimseError {
    /// Something is wrong with the identity token.
    #[error("the workload identity token {0}")]
    Token(&'static str),
    /// Something is wrong with the proof token.
    #[error("the workload proof token {0}")]
    ProofToken(&'static str),
    /// The signature breaks a rule of WIMSE's.
    #[error("the signature {0}")]
    Profile(&'static str),
    /// The signature is not good by RFC 9421.
    #[error(transparent)]
    Signature(#[from] SignatureError),
}

/// The proof token of a request, if its `Authorization` has that scheme.
pub fn proof_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case(PROOF_SCHEME).then(|| token.trim())
}

/// How a proof token refers to another token.
fn token_hash(token: &[u8]) -> String {
    BASE64.encode(Sha256::digest(token.trim_ascii()))
}
