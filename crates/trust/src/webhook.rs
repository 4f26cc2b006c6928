//! What the sender of a webhook and its receiver agree on.

use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::http_signature::SignatureProfile;

/// What the signature of a webhook covers. Callers choose the URL, so this must never be the profile of a sign-in.
pub const SIGNATURE: SignatureProfile = SignatureProfile {
    tag: "a2a-webhook",
    components: &["@method", "@target-uri", "content-type", "content-digest", IDEMPOTENCY_KEY],
    max_age: Duration::from_secs(5 * 60),
};

/// The header that is the same on every try of one event.
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";

/// The header that carries a webhook's `token`.
pub const TOKEN: &str = "x-a2a-notification-token";

/// The key of the event numbered `number`, sent to the webhook `id` of a task. Headers get logged,
/// and a task's id can be a secret, so it is hashed.
pub fn idempotency_key(task_id: &str, id: &str, number: u64) -> String {
    let digest = Sha256::new().chain_update(task_id).chain_update([0]).chain_update(id).finalize();
    let series = digest[..16].iter().fold(0, |high, byte| high << 8 | u128::from(*byte));
    format!("{series:032x}-{number}")
}

/// Splits a key into what is the same for all of a webhook's events, and the event's number.
pub fn split_idempotency_key(key: &str) -> Option<(&str, u64)> {
    let (series, number) = key.rsplit_once('-')?;
    Some((series, number.parse().ok()?))
}
