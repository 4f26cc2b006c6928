//! Opening a data directory: its lock, its database, and the format's version.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use duta_trust::audit::LossReason;
use duta_trust::{KeyFile, Keys};
use duta_types::Timestamp;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as NO_CHECKPOINT_ON_CLOSE;
use rusqlite::{Connection, OpenFlags};

use super::claims::Unfiled;
use super::examine::{self, Evidence};
use super::last_commit::LastCommit;
use super::{batch, copy, links};
use crate::{Accepted, FORMAT, OpenError};

pub(super) const DATABASE: &str = "duta.db";
pub(super) const WAL: &str = "duta.db-wal";
pub(super) const LOCK: &str = "duta.lock";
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
    pub(super) last_commit: LastCommit,
}

pub(super) struct Lock(File);

impl Drop for Lock {
    /// Closing is not enough, while a child that is being started has a copy of the file.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

pub(super) fn open(directory: &Path) -> Result<Opened, OpenError> {
    let unusable = |error| OpenError::Directory { path: directory.to_owned(), error };
    // Before the lock is made, since from then on keys with no store would look like a loss.
    if Evidence::in_directory(directory)?.is_untouched() {
        make_directory(directory).and_then(|()| LastCommit::create(directory)).map_err(unusable)?;
    }
    open_locked(directory, lock(directory)?, false).map(|(opened, _)| opened)
}

/// Makes a store in place of one that is gone, or records the commits that one has lost.
pub(crate) fn accept_loss(directory: &Path) -> Result<Accepted, OpenError> {
    let evidence = Evidence::in_directory(directory)?;
    if !evidence.is_gone() && !evidence.was_used() {
        return Ok(Accepted::Nothing);
    }
    open_locked(directory, stopped(directory)?, true).map(|(_, accepted)| accepted)
}

fn open_locked(
    directory: &Path,
    lock: Lock,
    accepts_loss: bool,
) -> Result<(Opened, Accepted), OpenError> {
    if was_migrated(directory) {
        let reason = format!(
            "its tasks were migrated to PostgreSQL, and this copy could repeat their effects. Set \
             `database`, or to serve the copy all the same, delete {}",
            directory.join(MIGRATED).display()
        );
        return Err(OpenError::of(directory.display(), reason));
    }
    let (path, evidence) = (directory.join(DATABASE), Evidence::in_directory(directory)?);
    let failed = |error| evidence.failure(error);
    let unusable = |error| OpenError::Directory { path: directory.to_owned(), error };
    if evidence.is_gone() && !accepts_loss {
        return Err(evidence.gone());
    } else if evidence.is_gone() && evidence.has_wal() {
        // SQLite would delete it, and it may be all that is left of some tasks.
        let aside = directory.join(format!("{WAL}.{}", Timestamp::now().millis()));
        std::fs::rename(directory.join(WAL), aside).map_err(unusable)?;
    }
    let is_suspect = evidence.is_short() || accepts_loss;
    // Private even in a directory that is not. SQLite gives its other files the same mode.
    let _ = File::options().write(true).create_new(true).mode(0o600).open(&path);
    let mut connection = open_writer(&path).map_err(failed)?;
    // Nothing is written until the file is known to be ours and whole, not even on closing it.
    connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, true).map_err(failed)?;
    let format = format(identity(&connection).map_err(failed)?, &path)?;
    if let Some(fault) = is_suspect.then(|| examine::damage(&connection)).flatten() {
        return Err(evidence.damaged(fault));
    }
    let accepted = match format {
        0 if !evidence.is_gone() && !evidence.was_used() => Accepted::Nothing,
        0 if accepts_loss => Accepted::EmptyStore,
        0 => return Err(evidence.gone()),
        _ => match evidence.gap(&connection).map_err(failed)? {
            None => Accepted::Nothing,
            // Only a backup has keys in it, and whoever puts one in place means to go back.
            Some(_) if accepts_loss || copy::keys_in(&connection).map_err(failed)?.is_some() => {
                Accepted::LostCommits
            }
            Some(gap) => return Err(evidence.behind(&gap)),
        },
    };
    connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, false).map_err(failed)?;
    prepare(&connection).and_then(|()| migrate(&mut connection, format)).map_err(failed)?;
    copy::unpack_keys(&connection, directory)?;
    if let Some(gap) = evidence.gap(&connection).map_err(failed)? {
        let (keys, record) = (KeyFile::open(directory)?, gap.record(LossReason::Rollback));
        batch::record(&mut connection, &keys.keyring(), record).map_err(failed)?;
    }
    let tip = links::tip(&connection).map_err(failed)?;
    let last_commit = LastCommit::start(directory, &tip).map_err(unusable)?;
    let unfiled = Unfiled::read(&connection).map_err(failed)?.into();
    Ok((Opened { connection, path, lock, unfiled, last_commit }, accepted))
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
    directory.join(DATABASE).exists() && !was_migrated(directory)
}

pub(crate) fn was_migrated(directory: &Path) -> bool {
    directory.join(MIGRATED).exists()
}

/// It never makes the file, which would hide that it is gone.
pub(super) fn open_writer(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)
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
    make_directory(directory).map_err(failed)?;
    let file = File::create(directory.join(LOCK)).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(Lock(file)),
        Err(TryLockError::WouldBlock) => Err(OpenError::InUse(directory.to_owned())),
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}

/// The lock, for a command that must not run beside a server.
pub(super) fn stopped(directory: &Path) -> Result<Lock, OpenError> {
    lock(directory).map_err(|error| match error {
        OpenError::InUse(_) => OpenError::of(directory.display(), "stop its server first"),
        other => other,
    })
}

fn make_directory(directory: &Path) -> std::io::Result<()> {
    DirBuilder::new().mode(0o700).recursive(true).create(directory)
}

/// A database's application id, its version, and how many tables and indexes it has.
pub(super) fn identity(connection: &Connection) -> rusqlite::Result<(i32, u32, u32)> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    connection.query_row(sql, [], |row| row.try_into())
}

/// The format of a database that this release can read. That of an empty one is zero.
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
