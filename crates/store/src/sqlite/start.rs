//! Starting on a data directory, unless its store has lost tasks and nobody has accepted that.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use duta_trust::audit::LossReason;
use duta_trust::{KeyFile, KeyringSource};
use duta_types::Timestamp;
use rusqlite::Connection;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as NO_CHECKPOINT_ON_CLOSE;

use super::diagnose::{self, DirectoryState};
use super::idempotency_keys::UnindexedKeys;
use super::last_commit::LastCommit;
use super::open::{self, DATABASE, DirectoryLock, MIGRATED, WAL};
use super::writer::StoreFiles;
use super::{batch, copy, links, objects};
use crate::{AcceptedLoss, OpenError};

/// A database that is ready for writing.
pub(super) struct OpenedDatabase {
    pub(super) connection: Connection,
    pub(super) unindexed: UnindexedKeys,
    pub(super) next_object: i64,
    // The files hold the lock, so they are dropped after the connection has closed.
    pub(super) files: StoreFiles,
}

/// A database that is fit to be used, and that has not been written to yet.
struct CheckedDatabase<'a> {
    directory: &'a Path,
    state: DirectoryState<'a>,
    connection: Connection,
    format: u32,
    accepted: AcceptedLoss,
    // The lock is dropped last, since the connection must close first.
    lock: DirectoryLock,
}

pub(super) fn start(directory: &Path) -> Result<OpenedDatabase, OpenError> {
    // The directory is marked as new before the lock file is made. After that, keys with no store
    // would look like a loss.
    if DirectoryState::in_directory(directory)?.is_untouched() {
        let marked = open::make_directory(directory).and_then(|()| LastCommit::create(directory));
        marked.map_err(OpenError::of_directory(directory))?;
    }
    CheckedDatabase::new(directory, open::lock(directory)?, false)?.into_opened()
}

/// Makes a store in place of one that is gone, or records the commits that one has lost.
pub(super) fn accept_loss(directory: &Path) -> Result<AcceptedLoss, OpenError> {
    let state = DirectoryState::in_directory(directory)?;
    if !state.is_gone() && !state.was_used() {
        return Ok(AcceptedLoss::Nothing);
    }
    let checked = CheckedDatabase::new(directory, open::lock_without_server(directory)?, true)?;
    match checked.accepted {
        AcceptedLoss::Nothing => Ok(AcceptedLoss::Nothing),
        accepted => checked.into_opened().map(|_| accepted),
    }
}

impl<'a> CheckedDatabase<'a> {
    fn new(
        directory: &'a Path,
        lock: DirectoryLock,
        accepts_loss: bool,
    ) -> Result<Self, OpenError> {
        if open::was_migrated(directory) {
            let reason = format!(
                "its tasks were migrated to PostgreSQL, and this copy could repeat their effects. \
                 Set `database`, or to serve the copy all the same, delete {}",
                directory.join(MIGRATED).display()
            );
            return Err(OpenError::at(directory, reason));
        }
        let (path, state) = (directory.join(DATABASE), DirectoryState::in_directory(directory)?);
        let failed = |error| state.failure(error);
        if state.is_gone() && !accepts_loss {
            return Err(state.gone_error());
        } else if state.is_gone() && state.has_wal() {
            // SQLite would delete the write-ahead log, which may be all that is left of some tasks.
            let aside = directory.join(format!("{WAL}.{}", Timestamp::now().millis()));
            std::fs::rename(directory.join(WAL), aside)
                .map_err(OpenError::of_directory(directory))?;
        }
        let is_suspect = state.is_short() || accepts_loss;
        // The file is private even if its directory is not. SQLite's other files inherit its mode.
        let _ = File::options().write(true).create_new(true).mode(0o600).open(&path);
        let connection = open::open_writer(&path).map_err(failed)?;
        // Nothing is written until the file is known to be ours and whole, not even on closing it.
        connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, true).map_err(failed)?;
        let format = open::format(open::identity(&connection).map_err(failed)?, &path)?;
        if let Some(problem) = is_suspect.then(|| diagnose::damage(&connection)).flatten() {
            return Err(state.damaged_error(problem));
        }
        // Only a backup contains keys, and an operator who puts a backup in place means to go back
        // to it.
        let is_backup = || copy::keys_in(&connection).map(|keys| keys.is_some()).map_err(failed);
        let accepted = match format {
            0 if !state.is_gone() && !state.was_used() => AcceptedLoss::Nothing,
            0 if accepts_loss => AcceptedLoss::EmptyStore,
            0 => return Err(state.gone_error()),
            _ => match state.gap(&connection).map_err(failed)? {
                None if !state.lacks_keys() || is_backup()? => AcceptedLoss::Nothing,
                None if accepts_loss => AcceptedLoss::NewKeys,
                None => return Err(state.missing_keys_error()),
                Some(_) if accepts_loss || is_backup()? => AcceptedLoss::LostCommits,
                Some(gap) => return Err(state.behind_error(&gap)),
            },
        };
        Ok(Self { directory, state, connection, format, accepted, lock })
    }

    /// Migrates the database if need be, and records any commits that it has lost.
    fn into_opened(self) -> Result<OpenedDatabase, OpenError> {
        let Self { directory, state, lock, mut connection, format, .. } = self;
        let failed = |error| state.failure(error);
        connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, false).map_err(failed)?;
        open::prepare(&connection).map_err(failed)?;
        open::migrate(&mut connection, format).map_err(failed)?;
        copy::unpack_keys(&connection, directory)?;
        // Before the store counts as used, since from then on missing keys would look like a loss.
        let keys = KeyFile::open(directory)?;
        if let Some(gap) = state.gap(&connection).map_err(failed)? {
            tracing::warn!(
                "{} lacks the commits {}. Their messages take effect again if they are repeated",
                directory.join(DATABASE).display(),
                diagnose::period(&gap)
            );
            let record = gap.record(LossReason::Rollback);
            batch::record(&mut connection, &keys.keyring(), record).map_err(failed)?;
        }
        let tip = links::tip(&connection).map_err(failed)?;
        let last_commit = sync_log(directory)
            .and_then(|()| LastCommit::start(directory, &tip))
            .map_err(OpenError::of_directory(directory))?;
        let unindexed = UnindexedKeys::read(&connection).map_err(failed)?;
        let next_object = objects::next(&connection).map_err(failed)?;
        let path = directory.join(DATABASE);
        let file = File::open(&path).map_err(OpenError::of_directory(directory))?.into();
        let files = StoreFiles { path, file, last_commit, _lock: lock };
        Ok(OpenedDatabase { connection, unindexed, next_object, files })
    }
}

/// A server that was killed may have written a commit and not synced it. SQLite now reads that commit
/// like any other, so it must be made durable before `last-commit` names it or a caller sees it.
fn sync_log(directory: &Path) -> io::Result<()> {
    match File::open(directory.join(WAL)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        log => log?.sync_all(),
    }
}
