//! Expands `${NAME}` in the strings of a file. That happens after parsing, so a value can never add a key.

use std::collections::BTreeMap;
use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// Where a string cannot be expanded, and why.
type ExpandError = (Range<usize>, String);

/// The variables that a file has read, by name.
pub type Variables = BTreeMap<String, String>;

pub(crate) fn expand(table: &mut DeTable<'_>, read: &mut Variables) -> Result<(), ExpandError> {
    table.iter_mut().try_for_each(|(_, value)| expand_value(value, read))
}

fn expand_value(value: &mut Spanned<DeValue<'_>>, read: &mut Variables) -> Result<(), ExpandError> {
    let span = value.span();
    match value.get_mut() {
        DeValue::String(text) => *text = expand_text(text, read).map_err(|why| (span, why))?.into(),
        DeValue::Array(items) => items.iter_mut().try_for_each(|item| expand_value(item, read))?,
        DeValue::Table(table) => expand(table, read)?,
        _ => {}
    }
    Ok(())
}

/// Replaces each `${NAME}` in `text` with that environment variable, and notes the variable in `read`.
pub fn expand_text(mut text: &str, read: &mut Variables) -> Result<String, String> {
    let mut out = String::new();
    while let Some((before, after)) = text.split_once("${") {
        out.push_str(before);
        if before.ends_with('$') {
            out.push('{');
            text = after;
            continue;
        }
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let Some((name, rest)) = after.split_once('}').filter(|(name, _)| is_name(name)) else {
            return Err(
                "`${` must be followed by a variable's name and `}`; write `$${` for the text `${`"
                    .to_owned(),
            );
        };
        let value = std::env::var(name).ok().filter(|value| !value.is_empty());
        let value = value.ok_or_else(|| format!("the environment variable {name} is unset or empty; set it, or write `$${{` for the text `${{`"))?;
        out += &value;
        read.insert(name.to_owned(), value);
        text = rest;
    }
    Ok(out + text)
}
