//! `admin.json`: where the admin listener is, and the token for it. Whoever can read the data
//! directory is an operator.

use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::ApiKey;

const FILE_NAME: &str = "admin.json";

/// The way in to an admin listener.
#[derive(Clone, Serialize, Deserialize)]
pub struct AdminAccess {
    /// Where it was last started.
    pub url: String,
    /// Its bearer token.
    pub token: String,
}

impl AdminAccess {
    /// Reads what a server has left in `directory`. This blocks.
    pub fn read(directory: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&std::fs::read(directory.join(FILE_NAME))?)?)
    }

    /// Notes `url` in `directory`, beside the token that is there or a new one. This blocks.
    pub fn publish(directory: &Path, url: String) -> io::Result<Self> {
        let kept = Self::read(directory).ok().map(|access| access.token);
        let token = kept.filter(|token| !token.is_empty()).unwrap_or_else(ApiKey::generate);
        let access = Self { url, token };
        // Only its owner can read such a file.
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(&serde_json::to_vec_pretty(&access)?)?;
        file.persist(directory.join(FILE_NAME))?;
        Ok(access)
    }

    /// By digest, so that the time which this takes tells nothing of the token.
    pub(super) fn is(&self, token: &[u8]) -> bool {
        Sha256::digest(token) == Sha256::digest(&self.token)
    }
}
