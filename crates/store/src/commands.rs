//! An operator's commands on a store. Each one picks the code for the store's kind of database.
//!
//! Servers may be using the store meanwhile, unless a command says otherwise. A backup of either
//! kind of store is a SQLite file with the keys. A copy appears whole or not at all, and never
//! overwrites anything.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use duta_engine::ERASED;
use duta_engine::store::{DocumentQuery, StoredDocument};
use duta_trust::Keyring;
use duta_trust::audit::{AuditFilter, AuditRecord, ExportWriter};
use duta_types::Timestamp;
#[cfg(feature = "postgres")]
use tokio::sync::mpsc;

use crate::maintenance::CallerErasure;
#[cfg(feature = "postgres")]
use crate::postgres::{self, Database, DatabaseUrl};
use crate::sqlite::{self, PartialFile, SalvageReport, Snapshot};
#[cfg(feature = "postgres")]
use crate::{AcceptedLoss, Sqlite};
use crate::{Amendment, OpenError};

/// Where a server keeps its tasks and keys.
#[derive(Clone, Debug)]
pub enum StoreLocation {
    /// In SQLite, in this data directory.
    Directory(PathBuf),
    /// In PostgreSQL.
    #[cfg(feature = "postgres")]
    Database(DatabaseUrl),
}

#[cfg(feature = "postgres")]
impl StoreLocation {
    /// Where a server with these settings keeps its store. Beside a database, the data directory says
    /// which of its servers are old primaries.
    pub fn new(data_dir: PathBuf, database: Option<DatabaseUrl>) -> Self {
        match database {
            Some(url) => Self::Database(url.with_data_dir(data_dir)),
            None => Self::Directory(data_dir),
        }
    }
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

/// Lets a server with this data directory start on its own store, or on `database`, as that store
/// now is. The loss is recorded in the audit trail.
#[cfg(feature = "postgres")]
pub async fn accept_loss(
    directory: &Path,
    database: Option<&DatabaseUrl>,
) -> Result<AcceptedLoss, OpenError> {
    if let Some(url) = database {
        return postgres::accept_loss(url, directory).await;
    }
    let directory = directory.to_owned();
    blocking(move || Sqlite::accept_loss(&directory)).await
}

/// Exports the trail as it is at one moment, passing each line to `out`. Returns how many records
/// the export has. On SQLite this blocks.
pub async fn export_audit(
    from: &StoreLocation,
    filter: AuditFilter,
    out: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<u64, OpenError> {
    let unwritten = |error| OpenError::database("the export", error);
    let begin = |keys: Option<&[u8]>| {
        let keys = keys.and_then(Keyring::decode).filter(|(_, is_lacking)| !is_lacking);
        let (keys, _) = keys.ok_or_else(|| OpenError::database(from, "its keys are missing"))?;
        ExportWriter::begin(&keys, filter, out).map_err(unwritten)
    };
    let add = |export: &mut ExportWriter<_>, link| export.add(link).map_err(unwritten);
    let export = match from {
        StoreLocation::Directory(directory) => {
            Snapshot::of_directory(directory)?.read_links(begin, add)
        }
        #[cfg(feature = "postgres")]
        StoreLocation::Database(url) => Database::existing(url).await?.read_links(begin, add).await,
    };
    export?.finish().map_err(unwritten)
}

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

/// Deletes the tasks of the caller with this name, and returns how many there were. Each task that
/// had not ended leaves an [`ErasedTask`](duta_engine::ErasedTask), for a server to act on.
pub async fn erase(at: &StoreLocation, caller: &str) -> Result<u64, OpenError> {
    let erasure = CallerErasure(caller.to_owned());
    match at.clone() {
        StoreLocation::Directory(directory) => {
            blocking(move || sqlite::erase(&directory, &erasure)).await
        }
        #[cfg(feature = "postgres")]
        StoreLocation::Database(url) => Database::existing(&url).await?.erase(&erasure).await,
    }
}

/// Erases the audit records and the spending of the caller with this name, and returns how many
/// records were erased.
pub async fn erase_name(at: &StoreLocation, caller: &str) -> Result<u64, OpenError> {
    let name = caller.to_owned();
    let count = match at.clone() {
        StoreLocation::Directory(directory) => {
            blocking(move || sqlite::erase_name(&directory, &name)).await?
        }
        #[cfg(feature = "postgres")]
        StoreLocation::Database(url) => Database::existing(&url).await?.erase_name(caller).await?,
    };
    let record = AuditRecord {
        time: Timestamp::now(),
        caller: ERASED,
        operation: "EraseRecords",
        outcome: "erased",
        count: Some(count),
        ..AuditRecord::default()
    };
    amend(at, Amendment { audit: record.line(), ..Amendment::default() }).await.map(|_| count)
}

/// Rewrites the store's files, so that no deleted data is left in them.
pub async fn scrub(at: &StoreLocation) -> Result<(), OpenError> {
    match at.clone() {
        StoreLocation::Directory(directory) => blocking(move || sqlite::scrub(&directory)).await,
        #[cfg(feature = "postgres")]
        StoreLocation::Database(url) => Database::existing(&url).await?.scrub().await,
    }
}

/// Starts `work` on a blocking thread at once, and returns the future of its result.
fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, OpenError> + Send + 'static,
) -> impl Future<Output = Result<T, OpenError>> {
    let running = tokio::task::spawn_blocking(work);
    async { running.await.map_err(|error| OpenError::database("the copy", error))? }
}
