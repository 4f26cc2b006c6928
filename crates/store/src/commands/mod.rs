//! An operator's commands on a store. Each one picks the code for the store's kind of database.

#[cfg(feature = "postgres")]
pub(crate) mod accept_loss;
pub(crate) mod audit_export;
pub(crate) mod backup;
pub(crate) mod documents;
pub(crate) mod erase;

use std::fmt;
use std::path::PathBuf;

#[cfg(feature = "postgres")]
use crate::DatabaseUrl;
use crate::OpenError;

/// Where a server keeps its tasks and keys.
#[derive(Clone, Debug)]
pub enum StoreLocation {
    /// In SQLite, in this data directory.
    Directory(PathBuf),
    /// In PostgreSQL.
    #[cfg(feature = "postgres")]
    Database(DatabaseUrl),
}

impl fmt::Display for StoreLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(directory) => directory.display().fmt(f),
            #[cfg(feature = "postgres")]
            Self::Database(url) => url.fmt(f),
        }
    }
}

/// Starts `work` on a blocking thread at once, and returns the future of its result.
fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, OpenError> + Send + 'static,
) -> impl Future<Output = Result<T, OpenError>> {
    let running = tokio::task::spawn_blocking(work);
    async { running.await.map_err(|error| OpenError::database("the copy", error))? }
}
