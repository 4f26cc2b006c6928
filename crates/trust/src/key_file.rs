//! The keyring, kept as `keys.json` in a data directory.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use crate::gitignore::{DATA_FILES, create_folder};
use crate::{Keyring, KeyringSource, LockedFile, PrivateFile};

/// Two changes of a file that are nearer than this may leave it the same time.
const TIME_GRAIN: Duration = Duration::from_secs(2);

/// A keyring that follows its file, which an operator's command may replace at any time.
pub struct KeyFile {
    file: PrivateFile,
    known: Mutex<KnownKeys>,
}

struct KnownKeys {
    keyring: Arc<Keyring>,
    /// The file's content when it was last read.
    content: Vec<u8>,
    /// The file's inode and time of change then, if any later change must show in them.
    version: Option<(u64, SystemTime)>,
}

/// Why a server's keys cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the keys in {}: {reason}", path.display())]
pub struct KeyringError {
    path: PathBuf,
    reason: io::Error,
}

impl KeyFile {
    /// Whether `directory` has keys.
    pub fn exists(directory: &Path) -> bool {
        locate(directory).path().try_exists().unwrap_or(true)
    }

    /// Reads the keys in `directory`, and makes those that it lacks. This blocks.
    pub fn open(directory: &Path) -> Result<Self, KeyringError> {
        let file = locate(directory);
        let keyring = match file.read().ok().flatten().and_then(|bytes| Keyring::decode(&bytes)) {
            Some((keyring, false)) => keyring,
            _ => update(&file, |_| {})?,
        };
        let known = KnownKeys { content: keyring.encode(), keyring: keyring.into(), version: None };
        Ok(Self { file, known: Mutex::new(known) })
    }

    /// Replaces every key in `directory`, as [`Keyring::rotate`] does. This blocks.
    pub fn rotate(directory: &Path, overlap: Duration) -> Result<Keyring, KeyringError> {
        update(&locate(directory), |keyring| keyring.rotate(SystemTime::now(), overlap))
    }

    /// The keys in `directory`, if it has any. Nothing is written. This blocks.
    pub fn read(directory: &Path) -> Result<Option<Keyring>, KeyringError> {
        let file = locate(directory);
        let read = file.read().and_then(|found| found.as_deref().map(decode).transpose());
        read.map_err(|reason| KeyringError { path: file.path().to_owned(), reason })
    }

    /// Gives `directory` the keys of this document, unless it has some. This blocks.
    pub fn seed(directory: &Path, document: &[u8]) -> Result<(), KeyringError> {
        let file = locate(directory);
        let seeded = lock(&file).and_then(|locked| match file.read()? {
            Some(_) => Ok(()),
            None => locked.replace(document),
        });
        seeded.map_err(|reason| KeyringError { path: file.path().to_owned(), reason })
    }
}

impl KeyringSource for KeyFile {
    /// The file is looked at each time, so that a withdrawn key never signs again.
    fn keyring(&self) -> Arc<Keyring> {
        let (KnownKeys { keyring, content, version }, now) =
            (&mut *self.known.lock(), SystemTime::now());
        let current = self.file.path().metadata().ok().and_then(|file| {
            let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
            Some((file.ino(), UNIX_EPOCH + changed))
                .filter(|(_, changed)| *changed + TIME_GRAIN < now)
        });
        let may_differ = std::mem::replace(version, current) != current || current.is_none();
        let read = may_differ.then(|| self.file.read().ok().flatten().unwrap_or_default());
        if let Some(read) = read.filter(|read| read != content) {
            match Keyring::decode(&read) {
                Some((changed, false)) => *keyring = changed.into(),
                _ => tracing::error!(
                    "{} is missing, unreadable or damaged; the last good keys stay in use",
                    self.file.path().display()
                ),
            }
            *content = read;
        }
        // A read may have failed for a reason that passes, such as a lack of descriptors.
        version.take_if(|_| content.is_empty());
        if let Some(later) = keyring.at(now) {
            *keyring = later.into();
        }
        Arc::clone(keyring)
    }
}

impl std::fmt::Debug for KeyFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "KeyFile({})", self.file.path().display())
    }
}

fn locate(directory: &Path) -> PrivateFile {
    PrivateFile::new(directory.join("keys.json"))
}

fn lock(file: &PrivateFile) -> io::Result<LockedFile> {
    create_folder(file.folder(), &DATA_FILES)?;
    file.lock()
}

fn update(file: &PrivateFile, change: impl FnOnce(&mut Keyring)) -> Result<Keyring, KeyringError> {
    let updated = lock(file).and_then(|locked| {
        let mut keyring = match file.read()? {
            Some(document) => decode(&document)?,
            None => Keyring::generate(),
        };
        change(&mut keyring);
        locked.replace(&keyring.encode())?;
        Ok(keyring)
    });
    updated.map_err(|reason| KeyringError { path: file.path().to_owned(), reason })
}

fn decode(document: &[u8]) -> io::Result<Keyring> {
    let damaged =
        "the file is damaged; restore it, or for new keys, delete it and run `duta accept-loss`";
    Keyring::decode(document).map(|(keyring, _)| keyring).ok_or_else(|| io::Error::other(damaged))
}
