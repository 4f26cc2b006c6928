//! The text that a configuration was read from, and errors that point into it.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use duta_skills::nearest;
use toml::de::DeTable;

use super::Variables;
use crate::ConfigError;

/// The path and text of a configuration file. The default is for a configuration made of flags alone.
#[derive(Clone, Default)]
pub struct ConfigText {
    path: PathBuf,
    text: String,
}

impl ConfigText {
    /// The span of a value that a flag gave.
    pub const FLAG: Range<usize> = 0..0;

    pub(crate) fn new(path: &Path, text: &str) -> Self {
        // Otherwise a multi-line string, such as a script, would keep its carriage returns.
        Self { path: path.to_owned(), text: text.replace("\r\n", "\n") }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// What paths in the file are relative to.
    pub(crate) fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Where the file sets `key` in the top-level `table`, if it does.
    pub fn span_of(&self, table: &str, key: &str) -> Option<Range<usize>> {
        let file = DeTable::parse(&self.text).ok()?;
        Some(file.get_ref().get(table)?.get_ref().as_table()?.get(key)?.span())
    }

    /// An error about what is written at `span`.
    pub fn at(&self, span: Range<usize>, why: impl Display) -> ConfigError {
        if span == Self::FLAG {
            return why.to_string().into();
        }
        self.on_line(span.start, why)
    }

    /// Rewords an error of the parser. `places_of` says where a key that is unknown here belongs.
    /// No piece of the `variables` that the file has read is quoted.
    pub(crate) fn invalid(
        &self,
        error: &toml::de::Error,
        places_of: fn(&str) -> Vec<String>,
        variables: &Variables,
    ) -> ConfigError {
        let start = error.span().map_or(0, |span| span.start);
        if self.text.get(start..).is_some_and(|rest| rest.starts_with(['“', '”', '„', '‘', '’']))
        {
            return self
                .on_line(start, "these quotes are curly; TOML takes only straight ones, \"");
        }
        let why = unknown_key(error.message(), places_of)
            .unwrap_or_else(|| without_pieces(&without_value(error.message()), variables));
        self.on_line(start, why)
    }

    fn on_line(&self, offset: usize, why: impl Display) -> ConfigError {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let number = before.matches('\n').count() + 1;
        let line = self.text.lines().nth(number - 1).unwrap_or_default().trim_matches([' ', '\t']);
        let why = match line.starts_with("duta_") && !line.contains('=') {
            true => {
                "this is an API key, which is for its caller; keep only the table here".to_owned()
            }
            false => why.to_string(),
        };
        let shown = without_values(line);
        format!("{}, line {number}: {why}\n  {number} | {shown}", self.path.display()).into()
    }
}

/// A line's key or table name alone. No list of keys could say which values are secret, since the
/// mistake may be that the key is misspelt.
fn without_values(line: &str) -> String {
    let is_name = |text: &str| {
        text.len() <= 200 && text.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
    };
    match line.split_once('=') {
        // Base64 in a multi-line string has `=` too, at its end.
        Some((key, value)) if is_name(key.trim_end()) && value.contains(char::is_alphanumeric) => {
            format!("{key}= …")
        }
        None if line.starts_with('[') && is_name(line.trim_matches(['[', ']'])) => line.to_owned(),
        _ => "…".to_owned(),
    }
}

/// Rewords serde's "unknown field `x`, expected one of `a`, `b`".
fn unknown_key(message: &str, places_of: fn(&str) -> Vec<String>) -> Option<String> {
    let (wrong, expected) = message.strip_prefix("unknown field `")?.split_once("`, ")?;
    let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    let places = places_of(wrong);
    if !places.is_empty() {
        return Some(format!("unknown key `{wrong}` here; it goes {}", places.join(", or ")));
    }
    Some(match nearest(wrong, known.iter().copied()) {
        Some(right) => format!("unknown key `{wrong}`; did you mean `{right}`?"),
        None => format!("unknown key `{wrong}`; the keys here are {}", known.join(", ")),
    })
}

/// Drops the value from serde's "invalid type: string "x", expected a map". It may be a misplaced secret.
fn without_value(message: &str) -> String {
    match message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((_, wanted)) if wanted == "a map" || wanted.starts_with("struct") => {
            "this must be a table, like { name = \"value\" }".to_owned()
        }
        Some((_, "a sequence")) => {
            "this must be a list: in [brackets], or as [[tables]]".to_owned()
        }
        Some((_, wanted)) => format!("this must be {wanted}"),
        None => message.to_owned(),
    }
}

/// Hides each longer word of `message` that a variable has, since a parser quotes what it cannot read.
fn without_pieces(message: &str, variables: &Variables) -> String {
    let words = message.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let is_secret = |word: &&str| {
        let is_word = word.len() < 20 && word.bytes().all(|byte| byte.is_ascii_lowercase());
        word.len() >= 6 && !is_word && variables.values().any(|value| value.contains(word))
    };
    words.filter(is_secret).fold(message.to_owned(), |text, word| text.replace(word, "[hidden]"))
}
