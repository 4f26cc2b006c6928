//! Reads a dotenv file.

use std::path::Path;

use super::failure::{ClientFailure, usage};

pub(super) const PREFIX: &str = "A2ACLI_";
/// Stands for `$` while the parser reads a file whose variables must not be expanded. No variable can
/// hold this character.
const DOLLAR: char = '\0';

/// How a file came to be read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DotenvKind {
    /// The user named it, or keeps it among their settings.
    Chosen,
    /// It was found in a folder. Anyone may have written it, perhaps for a tool with another syntax.
    Found,
}

/// The file's `A2ACLI_` variables, in its order.
pub(super) fn read(path: &Path, kind: DotenvKind) -> Result<Vec<(String, String)>, ClientFailure> {
    let file = path.display();
    if path.extension().is_some_and(|it| it == "toml") {
        return Err(usage(format!(
            "this command's --config is a dotenv file, and {file} is a server's; name the agent with -a"
        )));
    }
    let text = duta_config::read::read_text(path).map_err(usage)?;
    let text = if kind == DotenvKind::Found { without_expansions(&text) } else { text };
    let mut entries = Vec::new();
    for entry in dotenvy::from_read_iter(text.as_bytes()) {
        match entry {
            Ok((name, value)) if name.starts_with(PREFIX) => {
                entries.push((name, value.replace(DOLLAR, "$")));
            }
            Ok(_) => {}
            Err(dotenvy::Error::LineParse(piece, _)) => {
                // The piece may be a secret, so the error gives only its line number.
                let (number, line) = line_of(&text, &piece);
                if kind == DotenvKind::Chosen || line.contains(PREFIX) || piece.contains(PREFIX) {
                    return Err(usage(format!(
                        "{file}:{number}: write NAME=value, with a value that has spaces or \
                         quotes inside single quotes"
                    )));
                }
            }
            Err(why) => return Err(usage(format!("cannot read {file}: {why}"))),
        }
    }
    Ok(entries)
}

/// Masks each unescaped `$`, because the parser cannot be told to leave `$NAME` alone.
fn without_expansions(text: &str) -> String {
    let mut is_escaped = false;
    let mask = |c| {
        let masked = if c == '$' && !is_escaped { DOLLAR } else { c };
        is_escaped = c == '\\' && !is_escaped;
        masked
    };
    text.chars().map(mask).collect()
}

/// The line on which `piece` starts, and its number.
fn line_of<'a>(text: &'a str, piece: &str) -> (usize, &'a str) {
    let start = piece.lines().next().unwrap_or_default();
    let holds = |line: &str| line.contains(start) && !line.trim_start().starts_with('#');
    (1..).zip(text.lines()).find(|(_, line)| holds(line)).unwrap_or((1, ""))
}
