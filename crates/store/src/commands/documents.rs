//! Reading and amending a store's documents, while servers may be using it.

use duta_engine::store::{DocumentQuery, StoredDocument};

use super::{StoreLocation, blocking};
#[cfg(feature = "postgres")]
use crate::postgres::Database;
use crate::sqlite::{self, Snapshot};
use crate::{Amendment, OpenError};

/// The document with this key. On SQLite this blocks.
pub async fn document(at: &StoreLocation, key: &str) -> Result<Option<StoredDocument>, OpenError> {
    match at {
        StoreLocation::Directory(directory) => Snapshot::of_directory(directory)?.document(key),
        #[cfg(feature = "postgres")]
        StoreLocation::Database(url) => Database::existing(url).await?.document(key).await,
    }
}

/// A page of documents. On SQLite this blocks.
pub async fn documents(
    at: &StoreLocation,
    query: &DocumentQuery,
) -> Result<Vec<StoredDocument>, OpenError> {
    match at {
        StoreLocation::Directory(directory) => Snapshot::of_directory(directory)?.documents(query),
        #[cfg(feature = "postgres")]
        StoreLocation::Database(url) => Database::existing(url).await?.documents(query).await,
    }
}

/// Applies `amendment`. Returns false if one of its documents has changed since it was read.
pub async fn amend(at: &StoreLocation, amendment: Amendment) -> Result<bool, OpenError> {
    match at.clone() {
        StoreLocation::Directory(directory) => {
            blocking(move || sqlite::amend(&directory, &amendment)).await
        }
        #[cfg(feature = "postgres")]
        StoreLocation::Database(url) => Database::existing(&url).await?.amend(&amendment).await,
    }
}
