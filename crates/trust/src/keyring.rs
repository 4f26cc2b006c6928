//! A server's own keys, in `keys.json` in its data directory. That file is part of the stored format.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::{JwkSet, SigningKey};

const FILE_NAME: &str = "keys.json";

/// The keys that a server signs with. Each purpose has its own, so that a signature made for one is
/// worth nothing for another.
#[derive(Debug)]
pub struct Keyring {
    webhook: Arc<SigningKey>,
}

/// Why a server's keys cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the keys in {}: {reason}", path.display())]
pub struct KeyringError {
    path: PathBuf,
    reason: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    /// PKCS #8, in base64.
    webhook: String,
}

impl Keyring {
    /// Reads the keys in `directory`, and makes them if there are none. This blocks.
    pub fn open(directory: &Path) -> Result<Self, KeyringError> {
        let path = directory.join(FILE_NAME);
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => create(directory, &path),
            read => read,
        };
        let damaged = || "the file is damaged; restore it, or delete it to get new keys".to_owned();
        bytes
            .map_err(|error| error.to_string())
            .and_then(|bytes| Self::decode(&bytes).ok_or_else(damaged))
            .map_err(|reason| KeyringError { path, reason })
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let Stored { webhook } = serde_json::from_slice(bytes).ok()?;
        let webhook = SigningKey::from_pkcs8(&BASE64_STANDARD.decode(webhook).ok()?)?;
        Some(Self { webhook: Arc::new(webhook) })
    }

    /// The key that signs webhooks.
    pub fn webhook(&self) -> &Arc<SigningKey> {
        &self.webhook
    }

    /// The public keys.
    pub fn published(&self) -> JwkSet {
        JwkSet { keys: vec![self.webhook.public().clone()] }
    }
}

/// The file appears whole or not at all, and only its owner can read it.
fn create(directory: &Path, path: &Path) -> io::Result<Vec<u8>> {
    let stored = Stored { webhook: BASE64_STANDARD.encode(SigningKey::generate()) };
    let bytes = serde_json::to_vec_pretty(&stored)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(&bytes)?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    std::fs::File::open(directory)?.sync_all()?;
    Ok(bytes)
}
