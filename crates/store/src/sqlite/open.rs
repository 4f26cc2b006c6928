//! The parts of a data directory: its lock, its database, and the format's version.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use duta_trust::gitignore::{DATA_FILES, create_folder};
use rusqlite::{Connection, OpenFlags};

use super::usage;
use crate::{FORMAT, OpenError};

pub(super) const DATABASE: &str = "duta.db";
pub(super) const WAL: &str = "duta.db-wal";
pub(super) const LOCK: &str = "duta.lock";
/// An empty file, which shows that the store has moved to PostgreSQL.
pub(super) const MIGRATED: &str = "migrated";
/// "Duta" in ASCII.
const APPLICATION_ID: i32 = 0x4475_7461;
const CACHED_STATEMENTS: usize = 96;
/// The SQL that takes a database from each format version to the next, starting at an empty one.
const MIGRATIONS: [&str; FORMAT as usize] =
    [include_str!("schema.sql"), include_str!("format_2.sql")];

/// The lock that makes this process the only server of a data directory.
pub(super) struct DirectoryLock(File);

impl Drop for DirectoryLock {
    /// Closing would not release the lock while a child process that is starting has a copy of the
    /// file descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Keeps servers from the store in `directory`, which has been copied to PostgreSQL.
#[cfg(feature = "postgres")]
pub(crate) fn mark_migrated(directory: &Path) -> Result<(), OpenError> {
    let marked =
        File::create(directory.join(MIGRATED)).and_then(|_| File::open(directory)?.sync_all());
    marked
        .map_err(|why| OpenError::at(directory, format!("it is copied, but not marked so: {why}")))
}

/// Whether `directory` has a SQLite store that has not been migrated.
pub fn awaits_migration(directory: &Path) -> bool {
    directory.join(DATABASE).exists() && !was_migrated(directory)
}

pub(crate) fn was_migrated(directory: &Path) -> bool {
    directory.join(MIGRATED).exists()
}

/// Never creates the file, since that would hide that the store is gone.
pub(super) fn open_writer(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)
}

pub(super) fn open_reader(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(Duration::from_secs(5))?;
    Ok(connection)
}

/// An empty database in the current format, which keeps even its temporary tables off the disk.
pub(super) fn in_memory() -> rusqlite::Result<Connection> {
    let mut connection = Connection::open_in_memory()?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    migrate(&mut connection, 0).map(|()| connection)
}

/// The kernel drops the lock with the process, so a crash leaves nothing to clean up.
pub(super) fn lock(directory: &Path) -> Result<DirectoryLock, OpenError> {
    let failed = &OpenError::of_directory(directory);
    make_directory(directory).map_err(failed)?;
    let file = File::create(directory.join(LOCK)).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(DirectoryLock(file)),
        Err(TryLockError::WouldBlock) => Err(OpenError::InUse(directory.to_owned())),
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}

/// Takes the lock for a command that must not run beside a server.
pub(super) fn lock_without_server(directory: &Path) -> Result<DirectoryLock, OpenError> {
    lock(directory).map_err(|error| match error {
        OpenError::InUse(_) => OpenError::at(directory, "stop its server first"),
        other => other,
    })
}

pub(super) fn make_directory(directory: &Path) -> std::io::Result<()> {
    create_folder(directory, &DATA_FILES)
}

/// A database's application id, its version, and how many tables and indexes it has.
pub(super) fn identity(connection: &Connection) -> rusqlite::Result<(i32, u32, u32)> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    connection.query_row(sql, [], |row| row.try_into())
}

/// The format of a database, if this release can read it. An empty database has format zero.
pub(super) fn format(identity: (i32, u32, u32), path: &Path) -> Result<u32, OpenError> {
    match identity {
        (application, _, 1..) if application != APPLICATION_ID => {
            Err(OpenError::Foreign(path.to_owned()))
        }
        (_, found, _) if found > FORMAT => {
            Err(OpenError::Newer { store: path.display().to_string(), found })
        }
        (_, found, _) => Ok(found),
    }
}

pub(super) fn prepare(connection: &Connection) -> rusqlite::Result<()> {
    connection.busy_timeout(Duration::from_secs(5))?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON;
         PRAGMA cache_size = -8192;
         PRAGMA wal_autocheckpoint = 4096;
         PRAGMA journal_size_limit = 33554432;",
    )
}

pub(super) fn migrate(connection: &mut Connection, from: u32) -> rusqlite::Result<()> {
    let pending = &MIGRATIONS[from as usize..];
    if pending.is_empty() {
        return Ok(());
    }
    let transaction = connection.transaction()?;
    pending.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
    usage::recount(&transaction)?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", FORMAT)?;
    transaction.commit()
}
