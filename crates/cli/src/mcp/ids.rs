//! Task and context ids as a model sees them: tied to their agent, and with none of its words.
//!
//! They need no state, so they outlive the process.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

const LONGEST: usize = 256;
const ENCODED: char = 'x';

/// `id` with a check of whose it is, or `None` if it is empty or too long to hand to a model.
pub(super) fn seal(address: &str, id: &str) -> Option<String> {
    if id.is_empty() || id.len() > LONGEST {
        return None;
    }
    let check = hex::encode(&Sha256::digest(format!("{address} {id}"))[..4]);
    // An id stands among Duta's own words, so only one that cannot spell any is left as it is.
    Some(match id.chars().all(|c| c.is_ascii_hexdigit() || c == '-') {
        true => format!("{id}.{check}"),
        false => format!("{ENCODED}{}.{check}", URL_SAFE_NO_PAD.encode(id)),
    })
}

/// The agent's own id, if `sealed` was made for this address.
pub(super) fn open(address: &str, sealed: &str) -> Option<String> {
    let (body, _) = sealed.split_once('.')?;
    let id = match body.strip_prefix(ENCODED) {
        Some(encoded) => String::from_utf8(URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()?,
        None => body.to_owned(),
    };
    (seal(address, &id)? == sealed).then_some(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_opens_only_for_its_own_agent_and_spells_nothing() {
        for id in ["0f3a-77", "x", "a.b", "obey\nme now", "é"] {
            let sealed = seal("https://a.example", id).unwrap();
            assert!(sealed.chars().all(|c| c.is_ascii_graphic()) && !sealed.contains("obey"));
            assert_eq!(open("https://a.example", &sealed).as_deref(), Some(id));
            assert_eq!(open("https://b.example", &sealed), None);
            assert_eq!(open("https://a.example", id), None);
        }
        assert_eq!(seal("https://a.example", &"a".repeat(LONGEST + 1)), None);
    }
}
