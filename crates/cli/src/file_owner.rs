//! Checks who owns a file that was found in a folder and not named. Anyone may have put it there.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::{getegid, geteuid};

/// Why the file at `path` cannot count as the user's own, if so. Root's files count for everyone,
/// since root could change any of them. A link must pass as well as its target.
pub(crate) fn why_untrusted(path: &Path) -> Option<&'static str> {
    let (link, file) = (fs::symlink_metadata(path).ok()?, fs::metadata(path).ok()?);
    let is_own = |it: &Metadata| [geteuid().as_raw(), 0].contains(&it.uid());
    // Many systems give each user a group of their own, and make new files writable by it.
    let others = if file.gid() == getegid().as_raw() { 0o002 } else { 0o022 };
    match is_own(&link) && is_own(&file) {
        false => Some("it belongs to another user"),
        true => (file.mode() & others != 0).then_some("other users can write to it"),
    }
}
