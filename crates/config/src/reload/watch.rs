//! Notices when a configuration, or a file that it names, has changed and come to rest.
//!
//! Files are polled, because editors and Kubernetes swap files and links, which a watch would miss.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use duta_trust::text_file;

use crate::file::{Config, Variables, expand_text, named_files};

/// Tells one content of a file from another, without reading it: its inode, size and time of change.
type FileStamp = Option<(u64, u64, i64, i64)>;

pub(super) struct ConfigWatch {
    path: PathBuf,
    /// The file's text at the last look, or why it could not be read.
    text: Result<String, String>,
    /// The files that this text names, as they were at the last look.
    named: Vec<(PathBuf, FileStamp)>,
    /// Whether anything has changed since a version was last offered.
    is_changed: bool,
    /// The text and the values that the server was started with, until the first version is offered.
    first: Option<(String, Variables)>,
}

impl ConfigWatch {
    /// Watches the file at `path`, from which `config` was read.
    pub(super) fn new(path: PathBuf, config: &Config) -> Self {
        let first = Some((config.text.as_str().to_owned(), config.variables.clone()));
        Self { path, text: Err(String::new()), named: Vec::new(), is_changed: false, first }
    }

    /// Looks at the files, which blocks. Returns the file's text if there is a new version to try, or
    /// if a reload `is_asked` for.
    pub(super) fn look(&mut self, is_asked: bool) -> Option<Result<String, String>> {
        let directory = self.path.parent().unwrap_or(Path::new(""));
        let text = text_file::read(&self.path).map(|text| text.replace("\r\n", "\n"));
        let text = text.map_err(|error| format!("cannot read {}: {error}", self.path.display()));
        let mut is_settled = text == self.text;
        if !is_settled {
            let named = named_files(text.as_deref().unwrap_or_default(), directory);
            (self.named, self.text) = (named.into_iter().map(|path| (path, None)).collect(), text);
        }
        for (path, stamp) in &mut self.named {
            let now =
                path.metadata().ok().map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()));
            is_settled &= std::mem::replace(stamp, now) == now;
        }
        self.is_changed |= !is_settled;
        // A file that is half written may be valid, and lack a rule. So it must first stay the same
        // from one look to the next.
        if !(is_asked || (is_settled && self.is_changed)) {
            return None;
        }
        self.is_changed = false;
        let is_as_at_start = self.first.take().is_some_and(|(text, variables)| {
            let has_value = |(name, value): (&String, &String)| {
                expand_text(&format!("${{{name}}}"), directory, &mut Variables::new()).as_ref()
                    == Ok(value)
            };
            self.text == Ok(text) && variables.iter().all(has_value)
        });
        (is_asked || !is_as_at_start).then(|| self.text.clone())
    }
}
