//! Tells one content of a file from another, without reading it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A file's inode, size and time of change, or that it is missing.
///
/// Files are polled with this, because editors and Kubernetes swap files and links, which a watch by
/// the system would miss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FileStamp(Option<(u64, u64, i64, i64)>);

impl FileStamp {
    /// The stamp of the file at `path`. This blocks.
    pub fn of(path: &Path) -> Self {
        Self(path.metadata().ok().map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec())))
    }
}
