//! Names for state that outlasts a task.

use sha2::{Digest, Sha256};

/// The SHA-256 of `names` joined by NULs, in lower-case hexadecimal, which is safe as a file name
/// on any system. Only the first name may itself hold a NUL.
pub fn state_key(names: &[&str]) -> String {
    hex::encode(Sha256::digest(names.join("\0")))
}
