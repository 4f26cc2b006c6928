//! Opening a data directory: its lock, its database, and the format's version.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

const DATABASE: &str = "duta.db";
const LOCK: &str = "duta.lock";
/// "Duta" in ASCII.
const APPLICATION_ID: i32 = 0x4475_7461;
/// The SQL that takes a database from each format version to the next, starting at an empty one.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];

/// Why a data directory could not be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// The directory or its lock file could not be made.
    #[error("cannot use {} as the data directory: {error}", path.display())]
    Directory {
        /// The directory.
        path: PathBuf,
        /// The cause.
        error: io::Error,
    },
    /// Another server has it open.
    #[error("another server is using {}; stop it, or choose another data directory", .0.display())]
    InUse(PathBuf),
    /// The file is a database of some other program's.
    #[error("{} is not a Duta database; move it, or choose another data directory", .0.display())]
    Foreign(PathBuf),
    /// A later release wrote it.
    #[error(
        "{} has stored format {found}, and this release reads up to {}; use a newer release",
        path.display(),
        MIGRATIONS.len()
    )]
    Newer {
        /// The database.
        path: PathBuf,
        /// Its version.
        found: usize,
    },
    /// SQLite refused.
    #[error("cannot open {}: {reason}", path.display())]
    Database {
        /// The database.
        path: PathBuf,
        /// The cause.
        reason: String,
    },
}

/// A database that is ready for writing, and the lock that makes this process its one server.
pub(super) struct Opened {
    pub(super) connection: Connection,
    pub(super) path: PathBuf,
    pub(super) lock: File,
}

pub(super) fn open(directory: &Path) -> Result<Opened, OpenError> {
    let lock = lock(directory)?;
    let path = directory.join(DATABASE);
    let failed = |error: rusqlite::Error| OpenError::Database {
        path: path.clone(),
        reason: error.to_string(),
    };
    // Private even in a directory that is not. SQLite gives its other files the same mode.
    let _ = File::options().write(true).create_new(true).mode(0o600).open(&path);
    let mut connection = Connection::open(&path).map_err(failed)?;
    // Nothing is written until the file is known to be ours and readable.
    let (application, version, tables) = identify(&connection).map_err(failed)?;
    if application != APPLICATION_ID && tables > 0 {
        return Err(OpenError::Foreign(path));
    }
    let Some(pending) = MIGRATIONS.get(version as usize..) else {
        return Err(OpenError::Newer { path, found: version as usize });
    };
    prepare(&mut connection, pending).map_err(failed)?;
    Ok(Opened { connection, path, lock })
}

pub(super) fn open_reader(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(Duration::from_secs(5))?;
    Ok(connection)
}

/// The kernel drops the lock with the process, so a crash leaves nothing to clean up.
fn lock(directory: &Path) -> Result<File, OpenError> {
    let failed = |error| OpenError::Directory { path: directory.to_owned(), error };
    DirBuilder::new().mode(0o700).recursive(true).create(directory).map_err(failed)?;
    let file = File::create(directory.join(LOCK)).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(OpenError::InUse(directory.to_owned())),
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}

fn identify(connection: &Connection) -> rusqlite::Result<(i32, u32, u32)> {
    connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )
}

fn prepare(connection: &mut Connection, pending: &[&str]) -> rusqlite::Result<()> {
    connection.busy_timeout(Duration::from_secs(5))?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON;
         PRAGMA cache_size = -8192;
         PRAGMA wal_autocheckpoint = 4096;
         PRAGMA journal_size_limit = 33554432;",
    )?;
    if pending.is_empty() {
        return Ok(());
    }
    let transaction = connection.transaction()?;
    pending.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    transaction.commit()
}
