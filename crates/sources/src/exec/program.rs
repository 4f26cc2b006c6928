//! A program that the operator named, and what any child of Duta's starts with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;

use duta_skills::SourceError;
use tokio::process::Command;

use crate::secrets::SecretPlaces;

const INHERITED: [&str; 3] = ["PATH", "HOME", "LANG"];

/// A program, and how to start it.
pub(crate) struct Program {
    pub(crate) path: PathBuf,
    pub(crate) arguments: Vec<String>,
    pub(crate) directory: PathBuf,
    /// Variables beside `PATH`, `HOME`, `LANG` and Duta's own.
    pub(crate) environment: BTreeMap<String, String>,
}

/// A command as the operator gave it, before its program has been looked for.
#[derive(Clone, Default)]
pub(crate) struct CommandLine {
    /// The program, and then its arguments.
    pub(crate) words: Vec<String>,
    pub(crate) directory: PathBuf,
    pub(crate) environment: BTreeMap<String, String>,
}

impl CommandLine {
    pub(crate) fn new(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { words: words.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Finds the program, in the command's own `PATH` if it has one.
    pub(crate) fn resolve(&self) -> Result<Program, SourceError> {
        let invalid = SourceError::Setting;
        let (name, arguments) =
            self.words.split_first().ok_or_else(|| invalid("the command is empty".to_owned()))?;
        let directory = std::path::absolute(self.directory.join("."))
            .map_err(|error| invalid(format!("cannot find the working directory: {error}")))?;
        let search =
            self.environment.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
        let path = which::which_in(name, search, &directory).map_err(|_| {
            let fix = "Check the path, PATH and `chmod +x`";
            SourceError::Unavailable(format!(
                "cannot run {name:?}: no executable file has that name. {fix}"
            ))
        })?;
        Ok(Program {
            path,
            arguments: arguments.to_vec(),
            directory,
            environment: self.environment.clone(),
        })
    }

    /// Where a source with this command and these `known` secrets may have a secret.
    pub(crate) fn secret_places(&self, known: &[String]) -> SecretPlaces {
        // The name of a script may look like a key, but a path never does.
        let arguments = self.words.iter().skip(1).map(|argument| {
            let is_file = self.directory.join(argument).is_file();
            if is_file { format!("./{argument}") } else { argument.clone() }
        });
        SecretPlaces {
            urls: Vec::new(),
            arguments: arguments.collect(),
            named: self.environment.clone().into_iter().collect(),
            known: known.to_vec(),
        }
    }

    /// Any variable counts as a credential, because nothing tells a secret from another value.
    pub(crate) fn has_credentials(&self) -> bool {
        !self.environment.is_empty()
    }
}

impl Program {
    /// A command with piped stdin, stdout and stderr, in a process group of its own.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command
            .args(&self.arguments)
            .current_dir(&self.directory)
            .env_clear()
            .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .envs(&self.environment)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        command
    }
}
