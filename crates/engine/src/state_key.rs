//! Names for state that outlasts a task.

use sha2::{Digest, Sha256};

/// The SHA-256 of `names` joined by NULs, in lower-case hexadecimal, which is safe as a file name
/// on any system. Only the first name may itself hold a NUL.
pub fn state_key(names: &[&str]) -> String {
    hex::encode(Sha256::digest(names.join("\0")))
}

/// The prefix of an id that stands for a context and a set of scopes. A context id that a caller
/// gives with this prefix is replaced too, so no caller can name the state of another credential.
pub const CONTEXT_ALIAS_PREFIX: &str = "scoped-";
