//! Reading and amending a store's entries, beside any server.

use duta_engine::store::{Entry, Leaf};
use tokio::task::spawn_blocking;

use crate::copy::finished;
use crate::postgres::Database;
use crate::sqlite::{self, Snapshot};
use crate::{Location, OpenError};

/// The entry with this key. On SQLite this blocks.
pub async fn entry(at: &Location, key: &str) -> Result<Option<Entry>, OpenError> {
    match at {
        Location::Directory(directory) => Snapshot::of_directory(directory)?.entry(key),
        Location::Database(url) => Database::existing(url).await?.entry(key).await,
    }
}

/// A page of entries. On SQLite this blocks.
pub async fn entries(at: &Location, leaf: &Leaf) -> Result<Vec<Entry>, OpenError> {
    match at {
        Location::Directory(directory) => Snapshot::of_directory(directory)?.entries(leaf),
        Location::Database(url) => Database::existing(url).await?.entries(leaf).await,
    }
}

/// An operator's change to entries, which is applied whole or not at all.
#[derive(Debug, Default)]
pub struct Amendment {
    /// Each is the next version of one that is stored.
    pub replaced: Vec<Entry>,
    /// The keys of those to delete.
    pub deleted: Vec<String>,
    /// Its audit records.
    pub audit: Vec<u8>,
}

/// Applies `amendment`. False if an entry has changed since it was read.
pub async fn amend(at: &Location, amendment: Amendment) -> Result<bool, OpenError> {
    match at.clone() {
        Location::Directory(directory) => {
            finished(spawn_blocking(move || sqlite::amend(&directory, &amendment))).await
        }
        Location::Database(url) => Database::existing(&url).await?.amend(&amendment).await,
    }
}
