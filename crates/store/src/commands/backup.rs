//! Whole copies of a store. A backup of either kind of store is a SQLite file with the keys.
//!
//! A copy appears whole or not at all, and never overwrites anything.

use std::path::Path;

#[cfg(feature = "postgres")]
use tokio::sync::mpsc;

use super::{StoreLocation, blocking};
use crate::OpenError;
#[cfg(feature = "postgres")]
use crate::postgres::{Database, DatabaseUrl};
use crate::sqlite::{self, PartialFile, SalvageReport, Snapshot};

/// Writes the store, as it is at one moment, to a new `file`, and returns how many tasks it has.
pub async fn backup(from: &StoreLocation, file: &Path) -> Result<u64, OpenError> {
    let partial = PartialFile::new(file)?;
    match from {
        StoreLocation::Directory(directory) => {
            let snapshot = Snapshot::of_directory(directory)?;
            blocking(move || partial.copy_of(&snapshot)).await
        }
        #[cfg(feature = "postgres")]
        StoreLocation::Database(url) => {
            let database = Database::existing(url).await?;
            let (sender, receiver) = mpsc::channel(1);
            let filling = blocking(move || partial.filled(receiver));
            let exported = database.export(sender).await;
            // If the file could not be written, that is why the export has stopped.
            let (partial, keys) = (filling.await?, exported?);
            blocking(move || partial.finish(keys.as_deref())).await
        }
    }
}

/// Writes what is readable of a damaged SQLite store to a new `file`, as a backup like any other.
/// If the store is sound, it writes nothing and returns `None`.
pub async fn salvage(directory: &Path, file: &Path) -> Result<Option<SalvageReport>, OpenError> {
    let (directory, file) = (directory.to_owned(), file.to_owned());
    blocking(move || sqlite::salvage(&directory, &file)).await
}

/// Restores a backup where there is no store yet, and returns how many tasks it has.
pub async fn restore(file: &Path, to: &StoreLocation) -> Result<u64, OpenError> {
    let snapshot = Snapshot::of_file(file)?;
    match to.clone() {
        StoreLocation::Directory(directory) => {
            blocking(move || sqlite::restore(&snapshot, &directory)).await
        }
        #[cfg(feature = "postgres")]
        StoreLocation::Database(url) => upload(snapshot, &url).await,
    }
}

/// Copies the store in a data directory to an empty database, and returns how many tasks it has.
/// No server may be using either, and none will use the directory's store afterwards.
#[cfg(feature = "postgres")]
pub async fn migrate(directory: &Path, to: &DatabaseUrl) -> Result<u64, OpenError> {
    let tasks = upload(Snapshot::of_directory(directory)?.locked(directory)?, to).await?;
    sqlite::mark_migrated(directory).map(|()| tasks)
}

#[cfg(feature = "postgres")]
async fn upload(snapshot: Snapshot, to: &DatabaseUrl) -> Result<u64, OpenError> {
    let database = Database::open(to).await?;
    let (sender, receiver) = mpsc::channel(1);
    let reading = blocking(move || {
        snapshot.check().and_then(|()| snapshot.export(&sender)).map(|()| snapshot)
    });
    let import = database.import(receiver).await;
    let snapshot = reading.await?;
    import?.commit(snapshot.keys.as_deref()).await
}
