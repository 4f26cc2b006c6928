//! Notices when a configuration, or a file that it names, has changed and come to rest.

use std::path::{Path, PathBuf};

use duta_trust::{FileStamp, text_file};

use crate::file::{Config, Variables, expand_text, named_files};
use crate::serving::key_files;

pub(super) struct ConfigWatch {
    path: PathBuf,
    /// The file's text at the last look, or why it could not be read.
    text: Result<String, String>,
    /// The files that this text names, as they were at the last look.
    named: Vec<(PathBuf, FileStamp)>,
    /// The keys and certificates that the last version which could be read names, likewise.
    key_files: Vec<(PathBuf, FileStamp)>,
    /// Whether anything has changed since a version was last offered.
    is_changed: bool,
    /// The text and the values that the server was started with, until the first version is offered.
    first: Option<(String, Variables)>,
}

impl ConfigWatch {
    /// Watches the file at `path`, from which `config` was read.
    pub(super) fn new(path: PathBuf, config: &Config) -> Self {
        let first = Some((config.text.as_str().to_owned(), config.variables.clone()));
        let (text, named, key_files) = (Err(String::new()), Vec::new(), stamped(key_files(config)));
        Self { path, text, named, key_files, is_changed: false, first }
    }

    /// Watches the keys and certificates at these `paths`, in place of the earlier ones.
    pub(super) fn set_key_files(&mut self, paths: Vec<PathBuf>) {
        if !self.key_files.iter().map(|(path, _)| path).eq(&paths) {
            self.key_files = stamped(paths);
        }
    }

    /// Whether nothing has changed since the last version was offered.
    pub(super) fn is_at_rest(&self) -> bool {
        !self.is_changed
    }

    /// The file's text at the last look, or why it could not be read.
    pub(super) fn text(&self) -> Result<String, String> {
        self.text.clone()
    }

    /// Looks at the files, which blocks. Returns whether there is a new version to try, which there
    /// always is if a reload `is_asked` for.
    pub(super) fn look(&mut self, is_asked: bool) -> bool {
        let directory = self.path.parent().unwrap_or(Path::new(""));
        let text = text_file::read(&self.path).map(|text| text.replace("\r\n", "\n"));
        let text = text.map_err(|error| format!("cannot read {}: {error}", self.path.display()));
        let mut is_settled = text == self.text;
        if !is_settled {
            let named = named_files(text.as_deref().unwrap_or_default(), directory);
            (self.named, self.text) =
                (named.into_iter().map(|path| (path, FileStamp::default())).collect(), text);
        }
        is_settled &= restamp(&mut self.named);
        if !restamp(&mut self.key_files) {
            (is_settled, self.first) = (false, None);
        }
        self.is_changed |= !is_settled;
        // A file that is half written may be valid, and lack a rule. So it must first stay the same
        // from one look to the next.
        if !(is_asked || (is_settled && self.is_changed)) {
            return false;
        }
        self.is_changed = false;
        let is_as_at_start = self.first.take().is_some_and(|(text, variables)| {
            let has_value = |(name, value): (&String, &String)| {
                expand_text(&format!("${{{name}}}"), directory, &mut Variables::new()).as_ref()
                    == Ok(value)
            };
            self.text == Ok(text) && variables.iter().all(has_value)
        });
        is_asked || !is_as_at_start
    }
}

fn stamped(paths: Vec<PathBuf>) -> Vec<(PathBuf, FileStamp)> {
    paths.into_iter().map(|path| (path.clone(), FileStamp::of(&path))).collect()
}

/// Brings the stamps up to date, and returns whether all were so already.
fn restamp(files: &mut [(PathBuf, FileStamp)]) -> bool {
    let changed = files
        .iter_mut()
        .map(|(path, stamp)| std::mem::replace(stamp, FileStamp::of(path)) != *stamp);
    changed.filter(|has_changed| *has_changed).count() == 0
}
