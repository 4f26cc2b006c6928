//! The folder in the data directory that has what was last served: a copy of each OpenAPI document,
//! and a digest of the configuration. A server can do without it. All that is here blocks.

use std::io;
use std::path::PathBuf;

use duta_engine::state_key;
use duta_openapi::DocumentCopy;
use duta_trust::PrivateFile;

use crate::ConfigDigest;
use crate::file::Config;

const FOLDER: &str = "last-good";
const DIGEST: &str = "digest.json";
const DOCUMENT: &str = "document";

#[derive(Clone)]
pub(crate) struct LastGood(PathBuf);

/// Names the copy of one agent's document at one address.
#[derive(Clone, PartialEq)]
pub(crate) struct DocumentKey(String);

impl DocumentKey {
    pub(crate) fn new(agent: &str, address: &str) -> Self {
        Self(state_key(&[agent, address]))
    }
}

impl LastGood {
    pub(crate) fn of(config: &Config) -> Self {
        Self(config.data_dir().join(FOLDER))
    }

    pub(crate) fn digest(&self) -> Option<ConfigDigest> {
        serde_json::from_slice(&PrivateFile::new(self.0.join(DIGEST)).read().ok()??).ok()
    }

    pub(crate) fn save_digest(&self, digest: &ConfigDigest) {
        save(
            &PrivateFile::new(self.0.join(DIGEST)),
            &serde_json::to_vec(digest).unwrap_or_default(),
        );
    }

    pub(crate) fn has_document(&self, key: &DocumentKey) -> bool {
        self.file_of(key).path().exists()
    }

    pub(crate) fn document(&self, key: &DocumentKey) -> Option<DocumentCopy> {
        DocumentCopy::decode(self.file_of(key).read().ok()??)
    }

    pub(crate) fn save_document(&self, key: &DocumentKey, copy: &DocumentCopy) {
        save(&self.file_of(key), &copy.encode());
    }

    /// Deletes the copies of all other documents than `kept`.
    pub(crate) fn keep_only(&self, kept: &[&DocumentKey]) {
        for path in self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
            if path.extension().is_some_and(|it| it == DOCUMENT)
                && kept.iter().all(|key| self.file_of(key).path() != path)
            {
                let _ = std::fs::remove_file(path.with_extension("lock"));
                let _ = std::fs::remove_file(path);
            }
        }
    }

    fn file_of(&self, DocumentKey(name): &DocumentKey) -> PrivateFile {
        PrivateFile::new(self.0.join(name).with_extension(DOCUMENT))
    }
}

fn save(file: &PrivateFile, content: &[u8]) {
    let write = || -> io::Result<()> {
        match file.read()?.is_some_and(|saved| saved == content) {
            true => Ok(()),
            false => file.lock()?.replace(content),
        }
    };
    if let Err(error) = write() {
        tracing::warn!("cannot keep what is served in {}: {error}", file.path().display());
    }
}
