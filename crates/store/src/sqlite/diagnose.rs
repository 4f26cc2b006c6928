//! Telling a store that is gone, cut short or behind from a new one, and advising the operator.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

use duta_trust::KeyFile;
use duta_trust::audit::Gap;
use rusqlite::{Connection, ErrorCode};

use super::last_commit::LastCommitState;
use super::links;
use super::open::{DATABASE, LOCK, WAL};
use crate::OpenError;

/// What a data directory shows before its database is opened.
pub(super) struct DirectoryState<'a> {
    directory: &'a Path,
    last_commit: LastCommitState,
    /// The size of the database's file, if there is one.
    size: Option<u64>,
    has_wal: bool,
}

impl<'a> DirectoryState<'a> {
    pub(super) fn in_directory(directory: &'a Path) -> Result<Self, OpenError> {
        let gather = || {
            let last_commit = LastCommitState::read(directory)?;
            let size = size_of_file(&directory.join(DATABASE))?;
            let has_wal = size_of_file(&directory.join(WAL))?.is_some_and(|size| size > 0);
            Ok(Self { directory, last_commit, size, has_wal })
        };
        gather().map_err(OpenError::of_directory(directory))
    }

    /// Whether no server has ever been started here. Keys alone do not show a start, because `duta
    /// card sign` makes them before any store. That command leaves `keys.lock` beside them.
    pub(super) fn is_untouched(&self) -> bool {
        let has = |name| self.directory.join(name).exists();
        let are_keys_new = !KeyFile::exists(self.directory) || has("keys.lock");
        matches!(self.last_commit, LastCommitState::Unknown)
            && self.size.is_none()
            && !has(LOCK)
            && are_keys_new
    }

    /// Whether a server has kept tasks here. Earlier releases made the keys after the store.
    pub(super) fn was_used(&self) -> bool {
        match self.last_commit {
            LastCommitState::Unknown => KeyFile::exists(self.directory) && !self.is_untouched(),
            LastCommitState::Unused => false,
            LastCommitState::Used(_) => true,
        }
    }

    /// Whether a store was here and its file is now missing or empty. SQLite would take that for a
    /// new database, and delete the write-ahead log beside it.
    pub(super) fn is_gone(&self) -> bool {
        self.size.is_none_or(|size| size <= 1) && (self.has_wal || self.was_used())
    }

    pub(super) fn lacks_keys(&self) -> bool {
        matches!(self.last_commit, LastCommitState::Used(_)) && !KeyFile::exists(self.directory)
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
        let LastCommitState::Used(Some(end)) = &self.last_commit else { return Ok(None) };
        Ok(end.gap_after(links::nearest(db, end)?))
    }

    pub(super) fn gone_error(&self) -> OpenError {
        let state = if self.size.is_some() { "empty" } else { "missing" };
        let (what, directory) = (format!("it is {state}"), self.directory.display());
        let mut remedies = vec!["If it was moved, put it back.".to_owned()];
        remedies.extend(self.has_wal.then(|| self.salvage_advice()));
        remedies.push(self.restore_advice());
        remedies.push(format!(
            "To start afresh with the same keys, run `duta accept-loss --data-dir {directory}`."
        ));
        self.error_with_remedies(format!("{what}, though a server has kept tasks there"), &remedies)
    }

    pub(super) fn missing_keys_error(&self) -> OpenError {
        let directory = self.directory.display();
        let reason = format!(
            "its keys.json is missing. With new keys, partners who pinned the old ones refuse this \
             server, and its audit trail cannot be verified.\n\
             - If the file was moved, put it back.\n\
             - {}\n\
             - To go on with new keys, run `duta accept-loss --data-dir {directory}`.",
            self.restore_advice()
        );
        OpenError::database(directory, reason)
    }

    pub(super) fn behind_error(&self, gap: &Gap) -> OpenError {
        let directory = self.directory.display();
        let remedies = [
            format!("If {WAL} was moved, or this is an older copy of {DATABASE}, put it back."),
            self.restore_advice(),
            format!("To go on without them, run `duta accept-loss --data-dir {directory}`."),
        ];
        let what = format!("it has lost commits {}", period(gap));
        self.error_with_remedies(what, &remedies)
    }

    pub(super) fn damaged_error(&self, problem: impl Display) -> OpenError {
        let directory = self.directory.display();
        let afresh = format!(
            "To start afresh with the same keys, move {DATABASE} aside, and run \
             `duta accept-loss --data-dir {directory}`."
        );
        let remedies = [self.salvage_advice(), self.restore_advice(), afresh];
        self.error_with_remedies(format!("it is damaged: {problem}"), &remedies)
    }

    pub(super) fn failure(&self, error: rusqlite::Error) -> OpenError {
        match is_damage(&error) {
            true => self.damaged_error(error),
            false => OpenError::at(&self.directory.join(DATABASE), error),
        }
    }

    fn salvage_advice(&self) -> String {
        let directory = self.directory.display();
        format!(
            "To save what is readable as a backup, run `duta backup FILE --data-dir {directory}`."
        )
    }

    fn restore_advice(&self) -> String {
        let directory = self.directory.display();
        format!(
            "To restore a backup, move {directory} aside, and run \
             `duta restore FILE --data-dir {directory}`."
        )
    }

    fn error_with_remedies(&self, what: String, remedies: &[String]) -> OpenError {
        let risk = "A message whose task is lost could take effect again";
        let reason = format!("{what}. {risk}.\n- {}", remedies.join("\n- "));
        OpenError::at(&self.directory.join(DATABASE), reason)
    }
}

/// When the commits of `gap` were made, as the end of a sentence.
pub(super) fn period(gap: &Gap) -> String {
    let after = gap.after.map(|after| format!("after {after} and ")).unwrap_or_default();
    format!("that were made {after}up to {}", gap.until)
}

/// What to tell the operator of an `error` in reading the database at `path`.
pub(super) fn explain(path: &Path, error: rusqlite::Error) -> OpenError {
    let directory = super::copy::folder(path);
    DirectoryState { directory, last_commit: LastCommitState::Unknown, size: None, has_wal: false }
        .failure(error)
}

/// Checks the whole file, and returns the first problem in its structure. This blocks.
pub(super) fn damage(db: &Connection) -> Option<String> {
    let result = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0));
    let result: String = result.unwrap_or_else(|error| error.to_string());
    // A line that names the database may come first.
    result.lines().last().filter(|problem| *problem != "ok").map(str::to_owned)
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
