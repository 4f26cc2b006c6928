//! Finds the configuration for a command that names none.

use std::path::Path;

use duta_config::file::Config;

use crate::error::CommandError;
use crate::file_owner::why_untrusted;

pub(crate) const FILE_NAME: &str = "duta.toml";

/// Returns `./duta.toml` if it is the user's own. That matters because a configuration can run
/// programs and read the environment.
pub(crate) fn default_file() -> Result<&'static Path, CommandError> {
    let path = Path::new(FILE_NAME);
    why_untrusted(path).map_or(Ok(path), |why| {
        let fix = format!("if you trust it, name it with --config {FILE_NAME}");
        Err(format!("./{FILE_NAME} is not read unasked, since {why}; {fix}").into())
    })
}

/// Reads only `keys` from the file at `path`, or else from `./duta.toml` if there is one.
pub(crate) fn read_keys(keys: &[&str], path: Option<&Path>) -> Result<Config, CommandError> {
    let path = match path {
        Some(path) => path,
        None if Path::new(FILE_NAME).exists() => default_file()?,
        None => return Ok(Config::default()),
    };
    Ok(Config::read_keys(path, keys)?)
}
