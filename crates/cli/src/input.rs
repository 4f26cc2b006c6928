//! What several commands are given: files of text, and times.

use std::fs::File;
use std::io;
use std::path::Path;

use duta_types::Timestamp;
use serde::de::DeserializeOwned;

/// `-` is stdin.
pub(crate) fn open_text(path: &Path) -> io::Result<impl io::Read> {
    let bytes: Box<dyn io::Read> = match path == Path::new("-") {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path)?),
    };
    Ok(encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes))
}

pub(crate) fn read_text(path: &Path) -> Result<String, String> {
    let text = open_text(path).and_then(io::read_to_string);
    text.map_err(|why| format!("cannot read {}: {why}", path.display()))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, String> {
    serde_json::from_str(&read_text(path)?).map_err(|why| format!("{}: {why}", path.display()))
}

/// A moment, as `--since` takes it.
pub(crate) fn time(text: &str) -> Result<Timestamp, &'static str> {
    let age = || humantime::parse_duration(text).map(|age| Timestamp::now().before(age));
    (text
        .parse()
        .or_else(|_| format!("{text}T00:00:00Z").parse())
        .or_else(|_: duta_types::Error| age()))
    .map_err(|_| "write it as 2026-01-31T09:30:00Z, as 2026-01-31, or as an age such as 2h")
}
