//! A field's path: names with dots between, which pass through lists and through envelopes.

use duta_types::clip;

const MAX_PATH_BYTES: usize = 256;
/// Stands before a hidden path that starts at any depth.
pub(super) const ANYWHERE: &str = "**.";

/// The members in which APIs and tools commonly wrap what was asked for.
const WRAPPERS: [&str; 15] = [
    "items",
    "data",
    "results",
    "result",
    "value",
    "values",
    "records",
    "content",
    "hits",
    "entries",
    "rows",
    "nodes",
    "output",
    "response",
    "_embedded",
];

/// Refuses what is not a path. The syntax of other tools would match nothing, without a word.
pub(crate) fn check_path(path: &str) -> Result<(), String> {
    let is_name = |name: &str| !name.is_empty() && name.trim() == name && name != "$";
    if path.len() <= MAX_PATH_BYTES
        && !path.contains(['*', '[', ','])
        && path.split('.').all(is_name)
    {
        return Ok(());
    }
    Err(format!(
        "{:?} is not a field's path; write names with dots between, such as `user.login`, and \
         nothing for the rows of a list",
        clip(path, 60)
    ))
}

/// What is left of `path` inside the member `name`, which may itself have dots. It is empty if the
/// path ends at that member.
pub(super) fn inside<'a>(path: &'a str, name: &str) -> Option<&'a str> {
    match path.strip_prefix(name)? {
        "" => Some(""),
        rest => rest.strip_prefix('.'),
    }
}

/// Whether a member of an object with so many `members` is taken to wrap the result, whatever else
/// the object has.
pub(super) fn is_wrapper(name: &str, members: usize) -> bool {
    members == 1 || is_wrapper_name(name)
}

pub(super) fn is_wrapper_name(name: &str) -> bool {
    WRAPPERS.iter().any(|wrapper| wrapper.eq_ignore_ascii_case(name))
}
