//! Reads the files that a key or a flag names.

use std::fs::File;
use std::io;
use std::path::Path;

use duta_pay::ap2::Es256Key;
use duta_trust::{Jwk, JwkExt, text_file};

/// Opens a text file, or stdin if `path` is `-`.
pub fn open_text(path: &Path) -> io::Result<impl io::Read> {
    let bytes: Box<dyn io::Read> = match path == Path::new("-") {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path)?),
    };
    Ok(text_file::decode(bytes))
}

/// Reads all of [`open_text`].
pub fn read_text(path: &Path) -> Result<String, String> {
    let text = open_text(path).and_then(io::read_to_string);
    text.map_err(|why| format!("cannot read {}: {why}", path.display()))
}

/// Reads a private key that signs mandates, checkouts or receipts.
pub fn read_mandate_key(path: &Path) -> Result<Es256Key, String> {
    let wrong = || {
        format!("{} is no P-256 private key in PEM; `duta mandate key` makes one", path.display())
    };
    Es256Key::from_pem(read_text(path)?.as_bytes()).ok_or_else(wrong)
}

/// Returns `key` if it is a thumbprint, and otherwise the content of the file of that name.
pub fn key_text(key: &str, directory: &Path) -> Result<String, String> {
    if Jwk::is_thumbprint(key) {
        return Ok(key.to_owned());
    }
    read_text(&directory.join(key))
        .map_err(|why| format!("is neither a key's thumbprint nor a file: {why}"))
}
