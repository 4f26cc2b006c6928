//! Reading a store's entries, beside any server.

use duta_engine::store::{Entry, Leaf};

use crate::postgres::Database;
use crate::sqlite::Snapshot;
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
