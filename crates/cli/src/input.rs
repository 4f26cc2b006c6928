//! The text of a file that a command is given.

use std::fs::File;
use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;

/// `-` is stdin.
pub(crate) fn read_text(path: &Path) -> Result<String, String> {
    let read = |from: &mut dyn io::Read| {
        io::read_to_string(
            encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(from),
        )
    };
    let text = match path == Path::new("-") {
        true => read(&mut io::stdin()),
        false => File::open(path).and_then(|mut file| read(&mut file)),
    };
    text.map_err(|why| format!("cannot read {}: {why}", path.display()))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, String> {
    serde_json::from_str(&read_text(path)?).map_err(|why| format!("{}: {why}", path.display()))
}
