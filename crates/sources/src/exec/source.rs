//! The settings of an `exec` source, and loading it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use duta_engine::{Policy, Profile};
use duta_skills::{LoadContext, LoadedSource, SkillCatalog, Source, SourceError, redaction};
use futures_util::future::BoxFuture;

use super::{CommandLine, CommandRunner, skill};

/// A source whose one skill runs a command. The command reads the message on stdin, and its stdout is
/// the result. No shell is involved, and no input reaches the arguments.
#[derive(Clone)]
#[must_use]
pub struct Exec {
    command: CommandLine,
    id: String,
    is_read_only: bool,
    secrets: Vec<String>,
}

impl Exec {
    /// Publishes `command`, which is a program and then its arguments.
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            command: CommandLine::new(command),
            id: "run".to_owned(),
            is_read_only: false,
            secrets: Vec::new(),
        }
    }

    /// Sets the id of the skill. By default it is `run`.
    pub fn skill(self, id: impl Into<String>) -> Self {
        Self { id: id.into(), ..self }
    }

    /// Says whether the command changes nothing. By default it has effects, and so needs sign-in.
    pub fn read_only(self, is_read_only: bool) -> Self {
        Self { is_read_only, ..self }
    }

    /// Adds a variable to the command's environment. It counts as a credential.
    ///
    /// Of Duta's own environment, a command gets only `PATH`, `HOME` and `LANG`.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.command.environment.insert(name.into(), value.into());
        self
    }

    /// Runs the command in `directory`, and not in the working directory.
    pub fn current_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.command.directory = directory.into();
        self
    }

    /// Declares a credential that stands in the arguments, where it may not look like one.
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        self.secrets.push(secret.into());
        self
    }
}

impl Source for Exec {
    fn kind(&self) -> &'static str {
        "exec"
    }

    fn load<'a>(
        &'a self,
        context: &'a LoadContext,
    ) -> BoxFuture<'a, Result<LoadedSource, SourceError>> {
        Box::pin(async move {
            let secrets = self.command.secret_places(&self.secrets).find(&context.variables);
            let redactor = redaction::register(&secrets);
            let runner = CommandRunner {
                program: self.command.resolve()?,
                slots: Arc::clone(&context.command_slots),
            };
            let policy = if self.is_read_only { Policy::read_only() } else { Policy::effects() };
            let skills = vec![skill(&self.id, runner).with_policy(policy)];
            Ok(LoadedSource::from(SkillCatalog {
                has_credentials: self.command.has_credentials() || secrets.has_credential(),
                // The operator has named this very command, so nothing is published by surprise.
                allows_writes: true,
                redactor: Some(redactor),
                ..SkillCatalog::new(Profile::new("Command", "Runs a command."), skills)
            }))
        })
    }
}

/// It shows no setting, since most of them may hold a secret.
impl fmt::Debug for Exec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exec").finish_non_exhaustive()
    }
}
