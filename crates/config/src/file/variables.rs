//! Expands `${NAME}` and `${file:PATH}` in the strings of a file. That happens after parsing, so a
//! value can never add a key.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use duta_trust::text_file;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// What stands before a path, in place of a variable's name.
const FILE: &str = "file:";

/// Where a string cannot be expanded, and why.
type ExpandError = (Range<usize>, String);

/// The values that a configuration has read, each by what stands between its braces.
pub type Variables = BTreeMap<String, String>;

/// Expands each string of `table`. Paths are relative to `directory`.
pub(crate) fn expand(table: &mut DeTable<'_>, directory: &Path) -> Result<Variables, ExpandError> {
    let mut read = Variables::new();
    each_string(table, &mut |text| expand_text(text, directory, &mut read))?;
    Ok(read)
}

/// The files that the configuration `text` names, whether or not they can be read.
pub(crate) fn named_files(text: &str, directory: &Path) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    let mut note = |name: &str| {
        files.extend(name.strip_prefix(FILE).map(|path| directory.join(path)));
        Ok(String::new())
    };
    if let Ok(mut table) = DeTable::parse(text) {
        drop(each_string(table.get_mut(), &mut |text| substitute(text, &mut note)));
    }
    files
}

/// Replaces each `${NAME}` in `text` with that environment variable and each `${file:PATH}` with that
/// file's text, and notes them in `read`.
pub fn expand_text(text: &str, directory: &Path, read: &mut Variables) -> Result<String, String> {
    substitute(text, &mut |name| {
        let value = match name.strip_prefix(FILE) {
            Some(path) => file_text(&directory.join(path))?,
            None => variable(name)?,
        };
        read.insert(name.to_owned(), value.clone());
        Ok(value)
    })
}

type Replacer<'a> = dyn FnMut(&str) -> Result<String, String> + 'a;

fn each_string(table: &mut DeTable<'_>, replace: &mut Replacer<'_>) -> Result<(), ExpandError> {
    table.iter_mut().try_for_each(|(_, value)| replace_in(value, replace))
}

fn replace_in(
    value: &mut Spanned<DeValue<'_>>,
    replace: &mut Replacer<'_>,
) -> Result<(), ExpandError> {
    let span = value.span();
    match value.get_mut() {
        DeValue::String(text) => *text = replace(text).map_err(|why| (span, why))?.into(),
        DeValue::Array(items) => items.iter_mut().try_for_each(|item| replace_in(item, replace))?,
        DeValue::Table(table) => each_string(table, replace)?,
        _ => {}
    }
    Ok(())
}

/// Replaces each `${…}` in `text` with the value that `value_of` gives for what is between the braces.
fn substitute(mut text: &str, value_of: &mut Replacer<'_>) -> Result<String, String> {
    let mut out = String::new();
    while let Some((before, after)) = text.split_once("${") {
        out.push_str(before);
        if before.ends_with('$') {
            out.push('{');
            text = after;
            continue;
        }
        let Some((name, rest)) = after.split_once('}').filter(|(name, _)| is_name(name)) else {
            return Err("`${` must be followed by a variable's name and `}`, or by `file:PATH}`; \
                        write `$${` for the text `${`"
                .to_owned());
        };
        out += &value_of(name)?;
        text = rest;
    }
    Ok(out + text)
}

fn is_name(name: &str) -> bool {
    match name.strip_prefix(FILE) {
        Some(path) => !path.is_empty() && !path.contains("${"),
        None => !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
    }
}

fn variable(name: &str) -> Result<String, String> {
    std::env::var(name).ok().filter(|value| !value.is_empty()).ok_or_else(|| {
        format!("the environment variable {name} is unset or empty; set it, or write `$${{` for the text `${{`")
    })
}

/// The text of a file, without its last line end.
fn file_text(path: &Path) -> Result<String, String> {
    let text =
        text_file::read(path).map_err(|why| format!("cannot read {}: {why}", path.display()))?;
    let line = text.strip_suffix('\n').map(|line| line.strip_suffix('\r').unwrap_or(line));
    match line.unwrap_or(&text) {
        "" => Err(format!("{} is empty", path.display())),
        value => Ok(value.to_owned()),
    }
}
