//! Saves files in one folder, under names that a peer suggested.
//!
//! Each file is written under a temporary name and then renamed. So a download that fails leaves
//! nothing behind, and a link that is already in the folder is never followed.

use std::collections::{HashMap, HashSet};
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use super::failure::ClientFailure;
use crate::terminal::is_unsafe;

/// File systems allow 255 bytes, and a number may have to be added.
const MAX_STEM_BYTES: usize = 200;
const MAX_EXTENSION_BYTES: usize = 16;

pub(super) struct DownloadFolder<'a> {
    path: &'a Path,
    replaces: bool,
    /// The names that are taken, in lower case, because some file systems ignore case.
    taken: HashSet<String>,
    /// The last number that each name was given.
    numbers: HashMap<String, usize>,
}

/// A file that is not yet under its name.
pub(super) struct StagedFile<F> {
    file: F,
    target: PathBuf,
}

impl<'a> DownloadFolder<'a> {
    pub(super) fn new(path: &'a Path, replaces: bool) -> Self {
        Self { path, replaces, taken: HashSet::new(), numbers: HashMap::new() }
    }

    /// A path in the folder that no other file of this download has.
    pub(super) fn reserve(&mut self, suggested: &str) -> Result<PathBuf, ClientFailure> {
        let (stem, extension) = safe_name(suggested);
        let mut name = format!("{stem}{extension}");
        let number = self.numbers.entry(name.to_lowercase()).or_insert(1);
        while !self.taken.insert(name.to_lowercase()) {
            *number += 1;
            name = format!("{stem}-{number}{extension}");
        }
        let path = self.path.join(name);
        if !self.replaces && path.symlink_metadata().is_ok() {
            return Err(ClientFailure::FileExists(path));
        }
        Ok(path)
    }

    pub(super) fn stage(
        &self,
        target: PathBuf,
    ) -> Result<StagedFile<NamedTempFile>, ClientFailure> {
        let mut builder = tempfile::Builder::new();
        // These are the permissions of any new file, before the umask is applied.
        builder.permissions(Permissions::from_mode(0o666));
        match std::fs::create_dir_all(self.path).and_then(|()| builder.tempfile_in(self.path)) {
            Ok(file) => Ok(StagedFile { file, target }),
            Err(why) => Err(ClientFailure::Save(target, why)),
        }
    }

    pub(super) fn commit(&self, staged: StagedFile<TempPath>) -> Result<PathBuf, ClientFailure> {
        let StagedFile { file, target } = staged;
        let renamed =
            if self.replaces { file.persist(&target) } else { file.persist_noclobber(&target) };
        match renamed.map_err(|failed| failed.error) {
            Ok(()) => Ok(target),
            Err(why) if why.kind() == io::ErrorKind::AlreadyExists => {
                Err(ClientFailure::FileExists(target))
            }
            Err(why) => Err(ClientFailure::Save(target, why)),
        }
    }
}

impl StagedFile<NamedTempFile> {
    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<(), ClientFailure> {
        self.file.write_all(bytes).map_err(|why| ClientFailure::Save(self.target.clone(), why))
    }

    /// Closes the file, because a task may have more files than a process may keep open.
    pub(super) fn close(self) -> StagedFile<TempPath> {
        StagedFile { file: self.file.into_temp_path(), target: self.target }
    }
}

/// The stem and the extension of a name that is safe to save under. It has no path, is not hidden
/// like the `.env` that the next command would read, and cannot be taken for a flag.
fn safe_name(suggested: &str) -> (String, String) {
    let last = suggested.rsplit(['/', '\\']).next().unwrap_or_default();
    let plain = last.replace(|it| is_unsafe(it) || r#"<>:"|?*"#.contains(it), "_");
    let plain = plain.trim_start_matches(['.', '-', ' ']).trim_end_matches(['.', ' ']);
    let dot = plain.rfind('.').filter(|dot| plain.len() - dot <= MAX_EXTENSION_BYTES);
    let (stem, extension) = plain.split_at(dot.unwrap_or(plain.len()));
    let stem = &stem[..stem.floor_char_boundary(MAX_STEM_BYTES)];
    (if stem.is_empty() { "file" } else { stem }.to_owned(), extension.to_owned())
}
