//! Why a store cannot be opened or copied.

use std::io;
use std::path::{Path, PathBuf};

use duta_trust::KeyringError;

use crate::FORMAT;

/// Why a store could not be opened. No message shows a password.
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
        "{store} has stored format {found}, and this release reads up to {FORMAT}; use a newer release"
    )]
    Newer {
        /// The file, or the database's address.
        store: String,
        /// Its version.
        found: u32,
    },
    /// Its keys cannot be used.
    #[error(transparent)]
    Keys(#[from] KeyringError),
    /// The database refused, or cannot be reached.
    #[error("cannot use {store}: {reason}")]
    Database {
        /// The file, or the database's address.
        store: String,
        /// The cause.
        reason: String,
    },
}

impl OpenError {
    pub(crate) fn database(store: impl ToString, reason: impl ToString) -> Self {
        Self::Database { store: store.to_string(), reason: reason.to_string() }
    }

    /// The store or the backup at `path` cannot be used.
    pub(crate) fn at(path: &Path, reason: impl ToString) -> Self {
        Self::database(path.display(), reason)
    }

    pub(crate) fn of_directory(directory: &Path) -> impl Fn(io::Error) -> Self {
        |error| Self::Directory { path: directory.to_owned(), error }
    }
}
