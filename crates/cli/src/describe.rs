//! What the command says about itself, for shells, `man` and editors.

use std::io::{self, Write};
use std::path::Path;

use clap::Command;
use clap_complete::Shell;

use crate::error::CommandError;
use crate::output::say;

pub(crate) fn completion(mut command: Command, shell: Shell) -> Result<(), CommandError> {
    // The generator panics if a write fails, as it does under `| head`.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "duta", &mut script);
    match io::stdout().write_all(&script) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the script: {error}").into())
        }
        _ => Ok(()),
    }
}

pub(crate) fn man_pages(command: Command, folder: &Path) -> Result<(), CommandError> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .map_err(|error| format!("cannot write to {}: {error}", folder.display()).into())
}

pub(crate) fn config_schema() -> Result<(), CommandError> {
    say(format_args!("{:#}", duta_config::file::schema().as_value()));
    Ok(())
}
