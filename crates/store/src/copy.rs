//! Whole copies of a store. A backup is a SQLite file with the keys in it, whatever it is of.
//!
//! A copy appears whole or not at all, and never takes the place of anything.

use std::fmt;
use std::path::{Path, PathBuf};

use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use crate::postgres::Database;
use crate::sqlite::{self, Draft, Salvage, Snapshot};
use crate::{DatabaseUrl, OpenError};

/// Where a server keeps its tasks and keys.
#[derive(Clone, Debug)]
pub enum Location {
    /// In SQLite, in this data directory.
    Directory(PathBuf),
    /// In PostgreSQL.
    Database(DatabaseUrl),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(directory) => directory.display().fmt(f),
            Self::Database(url) => url.fmt(f),
        }
    }
}

/// Writes the store, as it is at one moment, to a new `file`, and returns how many tasks it has.
pub async fn backup(from: &Location, file: &Path) -> Result<u64, OpenError> {
    let draft = Draft::new(file)?;
    match from {
        Location::Directory(directory) => {
            let snapshot = Snapshot::of_directory(directory)?;
            finished(spawn_blocking(move || draft.copy_of(&snapshot))).await
        }
        Location::Database(url) => {
            let database = Database::existing(url).await?;
            let (sender, receiver) = mpsc::channel(1);
            let filling = spawn_blocking(move || draft.filled(receiver));
            let exported = database.export(sender).await;
            // If the file could not be written, that is why the export has stopped.
            let (draft, keys) = (finished(filling).await?, exported?);
            finished(spawn_blocking(move || draft.finish(keys.as_deref()))).await
        }
    }
}

/// Writes what is readable of a damaged SQLite store to a new `file`, as a backup like any other.
/// If the store is sound, it writes nothing and returns `None`.
pub async fn salvage(directory: &Path, file: &Path) -> Result<Option<Salvage>, OpenError> {
    let (directory, file) = (directory.to_owned(), file.to_owned());
    finished(spawn_blocking(move || sqlite::salvage(&directory, &file))).await
}

/// Makes a store of a backup, where there is none yet, and returns how many tasks it has.
pub async fn restore(file: &Path, to: &Location) -> Result<u64, OpenError> {
    let snapshot = Snapshot::of_file(file)?;
    match to.clone() {
        Location::Directory(directory) => {
            finished(spawn_blocking(move || sqlite::restore(&snapshot, &directory))).await
        }
        Location::Database(url) => upload(snapshot, &url).await,
    }
}

/// Copies the store in a data directory to an empty database, and returns how many tasks it has.
/// No server may be using either, and none will use the directory's store afterwards.
pub async fn migrate(directory: &Path, to: &DatabaseUrl) -> Result<u64, OpenError> {
    let tasks = upload(Snapshot::of_directory(directory)?.locked(directory)?, to).await?;
    sqlite::retire(directory).map(|()| tasks)
}

async fn upload(snapshot: Snapshot, to: &DatabaseUrl) -> Result<u64, OpenError> {
    let database = Database::open(to).await?;
    let (sender, receiver) = mpsc::channel(1);
    let reading = spawn_blocking(move || {
        snapshot.check().and_then(|()| snapshot.export(&sender)).map(|()| snapshot)
    });
    let import = database.import(receiver).await;
    let snapshot = finished(reading).await?;
    import?.commit(snapshot.keys.as_deref()).await
}

pub(crate) async fn finished<T>(
    work: tokio::task::JoinHandle<Result<T, OpenError>>,
) -> Result<T, OpenError> {
    work.await.map_err(|error| OpenError::of("the copy", error))?
}
