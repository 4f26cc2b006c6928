//! Telling a store that is gone, cut short or behind from one that is new, and what to do then.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

use duta_trust::KeyFile;
use duta_trust::audit::Gap;
use rusqlite::{Connection, ErrorCode};

use super::last_commit::Past;
use super::links;
use super::open::{DATABASE, LOCK, WAL};
use crate::OpenError;

/// What a data directory shows before its database is opened.
pub(super) struct Evidence<'a> {
    directory: &'a Path,
    past: Past,
    /// The size of the database's file, if there is one.
    size: Option<u64>,
    has_wal: bool,
}

impl<'a> Evidence<'a> {
    pub(super) fn in_directory(directory: &'a Path) -> Result<Self, OpenError> {
        let gather = || {
            let (past, size) = (Past::read(directory)?, size_of_file(&directory.join(DATABASE))?);
            let has_wal = size_of_file(&directory.join(WAL))?.is_some_and(|size| size > 0);
            Ok(Self { directory, past, size, has_wal })
        };
        gather().map_err(|error| OpenError::Directory { path: directory.to_owned(), error })
    }

    /// Whether no server has ever been started here. `duta card sign` makes keys before any store,
    /// and leaves their lock beside them.
    pub(super) fn is_untouched(&self) -> bool {
        let has = |name| self.directory.join(name).exists();
        let are_keys_new = !KeyFile::exists(self.directory) || has("keys.lock");
        matches!(self.past, Past::Unknown) && self.size.is_none() && !has(LOCK) && are_keys_new
    }

    /// Whether a server has kept tasks here. Earlier releases made the keys after the store.
    pub(super) fn was_used(&self) -> bool {
        match self.past {
            Past::Unknown => KeyFile::exists(self.directory) && !self.is_untouched(),
            Past::Unused => false,
            Past::Used(_) => true,
        }
    }

    /// Whether SQLite would take the file for a new one, and delete the log beside it.
    pub(super) fn is_gone(&self) -> bool {
        self.size.is_none_or(|size| size <= 1) && (self.has_wal || self.was_used())
    }

    pub(super) fn lacks_keys(&self) -> bool {
        matches!(self.past, Past::Used(_)) && !KeyFile::exists(self.directory)
    }

    pub(super) fn has_wal(&self) -> bool {
        self.has_wal
    }

    /// Whether the file is shorter than its header says, as it also is after a kill in the middle of
    /// a checkpoint. Closing the file drops this process's locks on it, so SQLite must not have it open.
    pub(super) fn is_short(&self) -> bool {
        let Some(size) = self.size.filter(|size| *size > 0) else { return false };
        let mut header = [0; 32];
        let file = File::open(self.directory.join(DATABASE));
        if file.and_then(|file| file.read_exact_at(&mut header, 0)).is_err() {
            return true;
        }
        let page = u16::from_be_bytes([header[16], header[17]]);
        let pages = u32::from_be_bytes([header[28], header[29], header[30], header[31]]);
        size < u64::from(page) * u64::from(pages)
    }

    /// The links that the store had at its last commit, and that `db` lacks.
    pub(super) fn gap(&self, db: &Connection) -> rusqlite::Result<Option<Gap>> {
        let Past::Used(Some(end)) = &self.past else { return Ok(None) };
        Ok(end.gap_after(links::nearest(db, end)?))
    }

    pub(super) fn gone(&self) -> OpenError {
        let state = if self.size.is_some() { "empty" } else { "missing" };
        let (what, directory) = (format!("it is {state}"), self.directory.display());
        let mut ways = vec!["If it was moved, put it back.".to_owned()];
        ways.extend(self.has_wal.then(|| self.salvaging()));
        ways.push(self.restoring());
        ways.push(format!(
            "To start afresh with the same keys, run `duta accept-loss --data-dir {directory}`."
        ));
        self.refusal(format!("{what}, though a server has kept tasks there"), &ways)
    }

    pub(super) fn keyless(&self) -> OpenError {
        let directory = self.directory.display();
        let reason = format!(
            "its keys.json is missing. With new keys, partners who pinned the old ones refuse this \
             server, and its audit trail cannot be verified.\n\
             - If the file was moved, put it back.\n\
             - {}\n\
             - To go on with new keys, run `duta accept-loss --data-dir {directory}`.",
            self.restoring()
        );
        OpenError::of(directory, reason)
    }

    pub(super) fn behind(&self, gap: &Gap) -> OpenError {
        let (until, directory) = (gap.until, self.directory.display());
        let after = gap.after.map(|after| format!("after {after} and ")).unwrap_or_default();
        let ways = [
            format!("If {WAL} was moved, or this is an older copy of {DATABASE}, put it back."),
            self.restoring(),
            format!("To go on without them, run `duta accept-loss --data-dir {directory}`."),
        ];
        self.refusal(format!("it has lost commits that were made {after}up to {until}"), &ways)
    }

    pub(super) fn damaged(&self, fault: impl Display) -> OpenError {
        let directory = self.directory.display();
        let afresh = format!(
            "To start afresh with the same keys, move {DATABASE} aside, and run \
             `duta accept-loss --data-dir {directory}`."
        );
        self.refusal(
            format!("it is damaged: {fault}"),
            &[self.salvaging(), self.restoring(), afresh],
        )
    }

    pub(super) fn failure(&self, error: rusqlite::Error) -> OpenError {
        match is_damage(&error) {
            true => self.damaged(error),
            false => OpenError::of(self.directory.join(DATABASE).display(), error),
        }
    }

    fn salvaging(&self) -> String {
        let directory = self.directory.display();
        format!(
            "To save what is readable as a backup, run `duta backup FILE --data-dir {directory}`."
        )
    }

    fn restoring(&self) -> String {
        let directory = self.directory.display();
        format!(
            "To restore a backup, move {directory} aside, and run \
             `duta restore FILE --data-dir {directory}`."
        )
    }

    fn refusal(&self, what: String, ways: &[String]) -> OpenError {
        let risk = "A message whose task is lost could take effect again";
        let reason = format!("{what}. {risk}.\n- {}", ways.join("\n- "));
        OpenError::of(self.directory.join(DATABASE).display(), reason)
    }
}

/// What to tell the operator of an `error` in reading the database at `path`.
pub(super) fn explain(path: &Path, error: rusqlite::Error) -> OpenError {
    let directory = super::copy::folder(path);
    Evidence { directory, past: Past::Unknown, size: None, has_wal: false }.failure(error)
}

/// Reads the whole file, and returns the first fault in its structure. This blocks.
pub(super) fn damage(db: &Connection) -> Option<String> {
    let verdict = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0));
    let verdict: String = verdict.unwrap_or_else(|error| error.to_string());
    // A line that names the database may come first.
    verdict.lines().last().filter(|fault| *fault != "ok").map(str::to_owned)
}

pub(super) fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

fn size_of_file(path: &Path) -> io::Result<Option<u64>> {
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(|file| Some(file.len())),
    }
}
