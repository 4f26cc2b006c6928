//! Starting on a data directory, unless its store has lost tasks and nobody has accepted that.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use duta_trust::audit::LossReason;
use duta_trust::{KeyFile, Keys};
use duta_types::Timestamp;
use rusqlite::Connection;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as NO_CHECKPOINT_ON_CLOSE;

use super::claims::Unfiled;
use super::examine::{self, Evidence};
use super::last_commit::LastCommit;
use super::open::{self, DATABASE, Lock, MIGRATED, Opened, WAL};
use super::{batch, copy, links};
use crate::{Accepted, OpenError};

/// A database that is fit to be used, and that has not been written to yet.
struct Checked<'a> {
    directory: &'a Path,
    evidence: Evidence<'a>,
    connection: Connection,
    format: u32,
    accepted: Accepted,
    // After the connection, which must close first.
    lock: Lock,
}

pub(super) fn start(directory: &Path) -> Result<Opened, OpenError> {
    // Before the lock is made, since from then on keys with no store would look like a loss.
    if Evidence::in_directory(directory)?.is_untouched() {
        let marked = open::make_directory(directory).and_then(|()| LastCommit::create(directory));
        marked.map_err(unusable(directory))?;
    }
    Checked::new(directory, open::lock(directory)?, false)?.into_opened()
}

/// Makes a store in place of one that is gone, or records the commits that one has lost.
pub(crate) fn accept_loss(directory: &Path) -> Result<Accepted, OpenError> {
    let evidence = Evidence::in_directory(directory)?;
    if !evidence.is_gone() && !evidence.was_used() {
        return Ok(Accepted::Nothing);
    }
    let checked = Checked::new(directory, open::stopped(directory)?, true)?;
    match checked.accepted {
        Accepted::Nothing => Ok(Accepted::Nothing),
        accepted => checked.into_opened().map(|_| accepted),
    }
}

impl<'a> Checked<'a> {
    fn new(directory: &'a Path, lock: Lock, accepts_loss: bool) -> Result<Self, OpenError> {
        if open::was_migrated(directory) {
            let reason = format!(
                "its tasks were migrated to PostgreSQL, and this copy could repeat their effects. \
                 Set `database`, or to serve the copy all the same, delete {}",
                directory.join(MIGRATED).display()
            );
            return Err(OpenError::of(directory.display(), reason));
        }
        let (path, evidence) = (directory.join(DATABASE), Evidence::in_directory(directory)?);
        let failed = |error| evidence.failure(error);
        if evidence.is_gone() && !accepts_loss {
            return Err(evidence.gone());
        } else if evidence.is_gone() && evidence.has_wal() {
            // SQLite would delete it, and it may be all that is left of some tasks.
            let aside = directory.join(format!("{WAL}.{}", Timestamp::now().millis()));
            std::fs::rename(directory.join(WAL), aside).map_err(unusable(directory))?;
        }
        let is_suspect = evidence.is_short() || accepts_loss;
        // Private even in a directory that is not. SQLite gives its other files the same mode.
        let _ = File::options().write(true).create_new(true).mode(0o600).open(&path);
        let connection = open::open_writer(&path).map_err(failed)?;
        // Nothing is written until the file is known to be ours and whole, not even on closing it.
        connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, true).map_err(failed)?;
        let format = open::format(open::identity(&connection).map_err(failed)?, &path)?;
        if let Some(fault) = is_suspect.then(|| examine::damage(&connection)).flatten() {
            return Err(evidence.damaged(fault));
        }
        // Only a backup has keys in it, and whoever puts one in place means to go back.
        let is_backup = || copy::keys_in(&connection).map(|keys| keys.is_some()).map_err(failed);
        let accepted = match format {
            0 if !evidence.is_gone() && !evidence.was_used() => Accepted::Nothing,
            0 if accepts_loss => Accepted::EmptyStore,
            0 => return Err(evidence.gone()),
            _ => match evidence.gap(&connection).map_err(failed)? {
                None if !evidence.lacks_keys() || is_backup()? => Accepted::Nothing,
                None if accepts_loss => Accepted::NewKeys,
                None => return Err(evidence.keyless()),
                Some(_) if accepts_loss || is_backup()? => Accepted::LostCommits,
                Some(gap) => return Err(evidence.behind(&gap)),
            },
        };
        Ok(Self { directory, evidence, connection, format, accepted, lock })
    }

    /// Migrates it if need be, and records what it has lost.
    fn into_opened(self) -> Result<Opened, OpenError> {
        let Self { directory, evidence, lock, mut connection, format, .. } = self;
        let failed = |error| evidence.failure(error);
        connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, false).map_err(failed)?;
        open::prepare(&connection).map_err(failed)?;
        open::migrate(&mut connection, format).map_err(failed)?;
        copy::unpack_keys(&connection, directory)?;
        // Before the store counts as used, since from then on missing keys would look like a loss.
        let keys = KeyFile::open(directory)?;
        if let Some(gap) = evidence.gap(&connection).map_err(failed)? {
            let record = gap.record(LossReason::Rollback);
            batch::record(&mut connection, &keys.keyring(), record).map_err(failed)?;
        }
        let tip = links::tip(&connection).map_err(failed)?;
        let last_commit = LastCommit::start(directory, &tip).map_err(unusable(directory))?;
        let unfiled = Unfiled::read(&connection).map_err(failed)?.into();
        Ok(Opened { connection, path: directory.join(DATABASE), lock, unfiled, last_commit })
    }
}

fn unusable(directory: &Path) -> impl Fn(std::io::Error) -> OpenError {
    |error| OpenError::Directory { path: directory.to_owned(), error }
}
