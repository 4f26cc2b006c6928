//! A small file that only its owner can read, and that several processes may change.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

/// A file that is replaced whole or not at all, so that readers need no lock. Its methods block.
#[derive(Clone, Debug)]
pub struct PrivateFile(PathBuf);

/// An exclusive lock on a [`PrivateFile`], which lets its holder replace the file.
#[derive(Debug)]
pub struct LockedFile {
    file: PrivateFile,
    _lock: File,
}

impl PrivateFile {
    /// The file at `path`, which need not exist.
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Its content, if it exists.
    pub fn read(&self) -> io::Result<Option<Vec<u8>>> {
        match std::fs::read(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    /// Makes its folder if need be, and waits for other writers.
    pub fn lock(&self) -> io::Result<LockedFile> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.folder())?;
        let path = self.0.with_extension("lock");
        let lock = File::options().append(true).create(true).mode(0o600).open(path)?;
        lock.lock()?;
        Ok(LockedFile { file: self.clone(), _lock: lock })
    }

    /// The folder that it is in.
    pub fn folder(&self) -> &Path {
        self.0.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }
}

impl LockedFile {
    /// Replaces the file's content, durably.
    pub fn replace(&self, content: &[u8]) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(self.file.folder())?;
        // Under sudo, the file must stay readable by the server that owns it.
        if let Ok(old) = std::fs::metadata(&self.file.0) {
            fchown(draft.as_file(), Some(old.uid()), None)?;
        }
        draft.write_all(content)?;
        draft.as_file().sync_all()?;
        draft.persist(&self.file.0)?;
        File::open(self.file.folder())?.sync_all()
    }
}
