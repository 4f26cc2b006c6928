//! The ids that a source's peer is sent in place of a caller's own.

use sha2::{Digest, Sha256};

/// An id that stands for `names` and shows none of them. It is a UUID, which some peers insist on.
pub(crate) fn derived_id<const N: usize>(names: [&str; N]) -> String {
    let framed = |hash: Sha256, name: &str| {
        hash.chain_update((name.len() as u64).to_be_bytes()).chain_update(name)
    };
    let mut bytes = names.into_iter().fold(Sha256::new(), framed).finalize();
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    let hex = hex::encode(&bytes[..16]);
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
