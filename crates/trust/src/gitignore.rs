//! Keeping the files that hold secrets out of Git, by a `.gitignore` beside them. These functions block.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

const FILE_NAME: &str = ".gitignore";
const HEADING: &str = "# Duta keeps secrets here, which must not be committed.";
/// The name of a file while it is being written.
const DRAFT: &str = ".tmp??????";

/// The names of all that a server keeps in its data directory.
pub const DATA_FILES: [&str; 12] = [
    "duta.db",
    "duta.db-*",
    "duta.lock",
    "keys.json",
    "keys.lock",
    "admin.json",
    "admin.lock",
    "migrated",
    "last-commit",
    "last-good",
    "postgres.json",
    "postgres.lock",
];

/// Makes `folder` if need be, for its owner alone, and has Git ignore Duta's files in it.
///
/// `own` are their names, with Git's `?` or a last `*`. A folder that holds nothing else is ignored
/// whole, and in any other only those names are.
pub fn create_folder(folder: &Path, own: &[&str]) -> io::Result<()> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let own = [own, &[DRAFT]].concat();
    let lines = match is_dedicated(folder, &own) {
        true => vec!["*".to_owned()],
        false => own.iter().map(|name| format!("/{name}")).collect(),
    };
    ignore(folder, lines);
    Ok(())
}

/// Has Git ignore one file that the user has named, if that is within a repository.
pub fn ignore_file(file: &Path) {
    let Ok(file) = file.canonicalize() else { return };
    if let (Some(folder), Some(name)) = (file.parent(), file.file_name().and_then(|it| it.to_str()))
        && folder.ancestors().any(|above| above.join(".git").exists())
    {
        let escaped = name.chars().map(|c| match c {
            '\\' | '*' | '?' | '[' | ' ' => format!("\\{c}"),
            _ if c.is_control() => "?".to_owned(),
            _ => c.to_string(),
        });
        ignore(folder, vec![format!("/{}", String::from_iter(escaped))]);
    }
}

/// The working directory is the user's even while it is empty, and so is one with its own rules.
fn is_dedicated(folder: &Path, own: &[&str]) -> bool {
    let is_own = |entry: io::Result<fs::DirEntry>| {
        let name = entry.ok().and_then(|entry| entry.file_name().into_string().ok());
        name.is_some_and(|name| own.iter().any(|pattern| matches(pattern, &name)))
    };
    folder.canonicalize().ok() != std::env::current_dir().ok()
        && fs::read_dir(folder).is_ok_and(|mut entries| entries.all(is_own))
}

fn matches(pattern: &str, name: &str) -> bool {
    let start = pattern.trim_end_matches('*');
    let fits = if start == pattern { name.len() == start.len() } else { name.len() >= start.len() };
    fits && start.bytes().zip(name.bytes()).all(|(wanted, byte)| wanted == b'?' || wanted == byte)
}

/// A folder that cannot be marked can still be used, so a failure is only logged.
fn ignore(folder: &Path, lines: Vec<String>) {
    let path = folder.join(FILE_NAME);
    if let Err(error) = append_missing(&path, lines) {
        tracing::warn!("cannot write {}, so Git may commit secrets: {error}", path.display());
    }
}

fn append_missing(path: &Path, mut lines: Vec<String>) -> io::Result<()> {
    let old = match fs::symlink_metadata(path) {
        Ok(found) if found.is_file() => String::from_utf8_lossy(&fs::read(path)?).into_owned(),
        // Git does not follow a symbolic link here, and such a link may lead to any file.
        Ok(_) => return Err(io::Error::other("it is not a plain file")),
        Err(_) => String::new(),
    };
    lines.retain(|line| !old.lines().any(|present| present == "*" || present == line));
    if lines.is_empty() {
        return Ok(());
    }
    let gap = if old.is_empty() { "" } else { "\n" };
    let text = format!("{gap}{HEADING}\n{}\n", lines.join("\n"));
    File::options().append(true).create(true).open(path)?.write_all(text.as_bytes())
}
