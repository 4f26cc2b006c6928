//! Opening a data directory: its lock, its database, and the format's version.

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use duta_trust::gitignore::{DATA_FILES, create_folder};
use rusqlite::{Connection, OpenFlags};

use super::claims::Unfiled;
use super::copy;
use crate::{FORMAT, OpenError};

pub(super) const DATABASE: &str = "duta.db";
const LOCK: &str = "duta.lock";
/// An empty file, which says that the store lives on in PostgreSQL.
pub(super) const MIGRATED: &str = "migrated";
/// "Duta" in ASCII.
const APPLICATION_ID: i32 = 0x4475_7461;
/// The SQL that takes a database from each format version to the next, starting at an empty one.
const MIGRATIONS: [&str; FORMAT as usize] =
    [include_str!("schema.sql"), include_str!("format_2.sql")];

/// A database that is ready for writing, and the lock that makes this process its one server.
pub(super) struct Opened {
    pub(super) connection: Connection,
    pub(super) path: PathBuf,
    pub(super) lock: Lock,
    pub(super) unfiled: Arc<Unfiled>,
}

pub(super) struct Lock(File);

impl Drop for Lock {
    /// Closing is not enough, while a child that is being started has a copy of the file.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

pub(super) fn open(directory: &Path) -> Result<Opened, OpenError> {
    let lock = lock(directory)?;
    if directory.join(MIGRATED).exists() {
        let reason = format!(
            "its tasks were migrated to PostgreSQL, and this copy could repeat their effects. Set \
             `database`, or to serve the copy all the same, delete {}",
            directory.join(MIGRATED).display()
        );
        return Err(OpenError::of(directory.display(), reason));
    }
    let path = directory.join(DATABASE);
    let failed = |error| OpenError::of(path.display(), error);
    // Private even in a directory that is not. SQLite gives its other files the same mode.
    let _ = File::options().write(true).create_new(true).mode(0o600).open(&path);
    let mut connection = Connection::open(&path).map_err(failed)?;
    // Nothing is written until the file is known to be ours and readable.
    let format = format_of(&connection, &path)?;
    prepare(&connection).and_then(|()| migrate(&mut connection, format)).map_err(failed)?;
    copy::unpack_keys(&connection, directory)?;
    let unfiled = Unfiled::read(&connection).map_err(failed)?.into();
    Ok(Opened { connection, path, lock, unfiled })
}

/// Keeps servers from the store in `directory`, which has been copied to PostgreSQL.
pub(crate) fn retire(directory: &Path) -> Result<(), OpenError> {
    let marked =
        File::create(directory.join(MIGRATED)).and_then(|_| File::open(directory)?.sync_all());
    marked.map_err(|error| {
        OpenError::of(directory.display(), format!("it is copied, but not marked so: {error}"))
    })
}

/// Whether `directory` has a SQLite store that has not been migrated.
pub fn awaits_migration(directory: &Path) -> bool {
    directory.join(DATABASE).exists() && !directory.join(MIGRATED).exists()
}

pub(super) fn open_reader(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(Duration::from_secs(5))?;
    Ok(connection)
}

/// The kernel drops the lock with the process, so a crash leaves nothing to clean up.
pub(super) fn lock(directory: &Path) -> Result<Lock, OpenError> {
    let failed = |error| OpenError::Directory { path: directory.to_owned(), error };
    create_folder(directory, &DATA_FILES).map_err(failed)?;
    let file = File::create(directory.join(LOCK)).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(Lock(file)),
        Err(TryLockError::WouldBlock) => Err(OpenError::InUse(directory.to_owned())),
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}

/// The format of a database that this release can read. That of an empty one is zero.
pub(super) fn format_of(connection: &Connection, path: &Path) -> Result<u32, OpenError> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    let identity = connection.query_row(sql, [], |row| <(i32, u32, u32)>::try_from(row));
    match identity.map_err(|error| OpenError::of(path.display(), error))? {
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
    connection.set_prepared_statement_cache_capacity(64);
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
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", FORMAT)?;
    transaction.commit()
}
