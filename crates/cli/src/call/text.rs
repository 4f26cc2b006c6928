//! The text format: `Label: value` lines and indented blocks, with nothing that a terminal obeys.

use std::fmt::Display;
use std::io::{self, Write};

use crate::terminal::{escape, one_line};

/// Writes fields and blocks to stdout.
#[derive(Default)]
pub(super) struct TextWriter {
    block: Option<OpenBlock>,
}

/// A block that more text may be added to.
struct OpenBlock {
    label: &'static str,
    mid_line: bool,
}

impl TextWriter {
    /// Writes a field, unless its value is empty.
    pub(super) fn field(&mut self, label: &str, value: impl Display) -> io::Result<()> {
        let value = value.to_string();
        if value.is_empty() {
            return Ok(());
        }
        self.close()?;
        writeln!(io::stdout(), "{label}: {}", one_line(&value))
    }

    /// Writes prose as a field, or as a block if it has several lines.
    pub(super) fn prose(&mut self, label: &'static str, text: &str) -> io::Result<()> {
        let text = text.trim();
        if text.contains('\n') { self.block(label, text) } else { self.field(label, text) }
    }

    /// Writes a block of its own.
    pub(super) fn block(&mut self, label: &'static str, content: &str) -> io::Result<()> {
        self.close()?;
        self.extend(label, content)?;
        self.close()
    }

    /// Adds to the open block if it has this label, and otherwise opens one.
    ///
    /// Every line is indented, an empty one too, so content can neither pose as a field nor close
    /// its block.
    pub(super) fn extend(&mut self, label: &'static str, content: &str) -> io::Result<()> {
        let mut out = String::new();
        if self.block.as_ref().is_none_or(|open| open.label != label) {
            self.close()?;
            out = format!("{label}:\n");
        }
        let block = self.block.get_or_insert(OpenBlock { label, mid_line: false });
        for line in content.split_inclusive('\n') {
            if !block.mid_line {
                out.push_str("  ");
            }
            block.mid_line = !line.ends_with('\n');
            escape(line.trim_end_matches(['\r', '\n']), &mut out, |it| it == '\t');
            out.extend((!block.mid_line).then_some('\n'));
        }
        let mut stdout = io::stdout().lock();
        stdout.write_all(out.as_bytes())?;
        stdout.flush()
    }

    /// Ends the open block, if there is one.
    pub(super) fn close(&mut self) -> io::Result<()> {
        match self.block.take() {
            Some(OpenBlock { mid_line: true, .. }) => io::stdout().write_all(b"\n\n"),
            Some(_) => io::stdout().write_all(b"\n"),
            None => Ok(()),
        }
    }

    /// Leaves one empty line after what came before.
    pub(super) fn gap(&mut self) -> io::Result<()> {
        if self.block.is_some() { self.close() } else { writeln!(io::stdout()) }
    }
}

/// Quotes `word` so that the user can safely paste it into a shell, even if a peer has chosen it.
pub(super) fn quoted(word: &str) -> String {
    shlex::try_quote(&one_line(word)).unwrap_or_default().into_owned()
}

/// Cuts the query off an address, because it may hold a credential.
pub(crate) fn without_query(address: &str) -> &str {
    address.split_once('?').map_or(address, |(place, _)| place)
}

pub(super) fn without_password(reference: &str) -> String {
    let url = url::Url::parse(reference).ok().filter(|url| url.password().is_some());
    let bare = url.and_then(|mut url| url.set_password(None).ok().map(|()| url.into()));
    bare.unwrap_or_else(|| reference.to_owned())
}
