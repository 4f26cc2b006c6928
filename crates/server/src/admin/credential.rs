//! `admin.json`: where the admin listener is, and the token for it. Whoever can read the data
//! directory is an operator.

use std::path::Path;
use std::{fmt, io};

use duta_trust::PrivateFile;
use duta_trust::gitignore::{DATA_FILES, create_folder};
use serde::{Deserialize, Serialize};

use crate::ApiKey;

const FILE_NAME: &str = "admin.json";
const MAX_OTHERS: usize = 15;

/// The address and the token of an admin listener.
#[derive(Clone, Serialize, Deserialize)]
pub struct AdminAccess {
    /// The URL at which a listener was last started.
    pub url: String,
    /// Where the replicas that share the directory were started, the latest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    others: Vec<String>,
    /// The listener's bearer token.
    pub token: String,
}

impl AdminAccess {
    /// Reads what a server has left in `directory`. This blocks.
    pub fn read(directory: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&std::fs::read(directory.join(FILE_NAME))?)?)
    }

    /// Writes `url` to the file in `directory`. The file's token is kept, or made if there is none.
    /// This blocks.
    pub fn publish(directory: &Path, url: String, is_replica: bool) -> io::Result<Self> {
        create_folder(directory, &DATA_FILES)?;
        let file = PrivateFile::new(directory.join(FILE_NAME));
        let locked = file.lock()?;
        let kept = Self::read(directory).ok().filter(|kept| !kept.token.is_empty());
        let others = kept.iter().flat_map(Self::urls).filter(|other| is_replica && **other != url);
        let others = others.take(MAX_OTHERS).cloned().collect();
        let token = kept.map_or_else(ApiKey::generate, |kept| kept.token);
        let access = Self { url, others, token };
        locked.replace(&serde_json::to_vec_pretty(&access)?).map(|()| access)
    }

    /// Every listener that may be running, the likeliest first.
    pub fn urls(&self) -> impl Iterator<Item = &String> {
        [&self.url].into_iter().chain(&self.others)
    }
}

impl fmt::Debug for AdminAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AdminAccess").field("url", &self.url).finish_non_exhaustive()
    }
}
