//! A copy of a document's files, from which its API can be loaded when they cannot be read.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

/// The files of a document, as they were read.
#[derive(Debug, Default)]
pub struct DocumentCopy(BTreeMap<String, (Option<Url>, Bytes)>);

/// One file, in the line that an encoded copy starts with. The files' bytes follow in that order.
#[derive(Serialize, Deserialize)]
struct FileEntry {
    key: String,
    /// Where the file was found, if a redirect led there.
    found_at: Option<String>,
    length: usize,
}

impl DocumentCopy {
    /// The copy as the content of one file.
    pub fn encode(&self) -> Vec<u8> {
        let entries = self.0.iter().map(|(key, (found_at, bytes))| FileEntry {
            key: key.clone(),
            found_at: found_at.as_ref().map(Url::to_string),
            length: bytes.len(),
        });
        let mut encoded =
            serde_json::to_vec(&Vec::from_iter(entries)).expect("strings always serialise");
        encoded.push(b'\n');
        self.0.values().for_each(|(_, bytes)| encoded.extend_from_slice(bytes));
        encoded
    }

    /// Reads what [`Self::encode`] has made, unless it is damaged.
    pub fn decode(encoded: Vec<u8>) -> Option<Self> {
        let mut rest = Bytes::from(encoded);
        let line = rest.split_to(rest.iter().position(|byte| *byte == b'\n')? + 1);
        let entries: Vec<FileEntry> = serde_json::from_slice(&line).ok()?;
        let files = entries.into_iter().map(|FileEntry { key, found_at, length }| {
            let found_at = found_at.map(|url| url.parse()).transpose().ok()?;
            (length <= rest.len()).then(|| (key, (found_at, rest.split_to(length))))
        });
        files.collect::<Option<_>>().map(Self)
    }

    pub(super) fn insert(&mut self, url: &Url, found_at: &Url, bytes: &Bytes) {
        self.0.insert(key(url), ((found_at != url).then(|| found_at.clone()), bytes.clone()));
    }

    /// Where the file of this `url` was found, and its bytes.
    pub(super) fn get(&self, url: &Url) -> Option<(Url, Bytes)> {
        let (found_at, bytes) = self.0.get(&key(url))?;
        Some((found_at.as_ref().unwrap_or(url).clone(), bytes.clone()))
    }
}

/// An address may hold a credential, so only its digest is kept.
fn key(url: &Url) -> String {
    hex::encode(Sha256::digest(url.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_comes_back_whole_holds_no_address_and_is_refused_when_cut_short() {
        let [first, moved, second] =
            ["https://api.test/a?key=secret", "https://api.test/b", "file:///c"]
                .map(|url| Url::parse(url).unwrap());
        let mut copy = DocumentCopy::default();
        copy.insert(&first, &moved, &"one\n".into());
        copy.insert(&second, &second, &"two".into());
        let encoded = copy.encode();
        assert!(!String::from_utf8_lossy(&encoded).contains("secret"));
        assert!(DocumentCopy::decode(encoded[..encoded.len() - 1].to_vec()).is_none());
        let copy = DocumentCopy::decode(encoded).unwrap();
        assert_eq!(copy.get(&first), Some((moved, "one\n".into())));
        assert_eq!(copy.get(&second), Some((second, "two".into())));
    }
}
