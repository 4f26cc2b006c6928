//! The settings of an `exec` source, and loading it.

use duta_engine::Profile;
use duta_skills::publish::plain_policy;
use duta_skills::{LoadContext, LoadedSource, SkillCatalog, Source, SourceError, redaction};
use futures_util::future::BoxFuture;

use super::{CommandLine, CommandRunner, skill};
use crate::call_limits::CallLimits;
use crate::credentials::{CredentialSettings, CredentialTarget, SourceCredentials};

/// A source whose one skill runs a command. The command reads the message on stdin, and its stdout is
/// the result. No shell is involved, and no input reaches the arguments.
#[derive(Clone)]
#[must_use]
pub struct Exec {
    command: CommandLine,
    id: String,
    is_read_only: bool,
    credentials: CredentialSettings,
    limits: CallLimits,
}

impl_secrets!(Exec);
impl_call_limits!(Exec);
impl_command_setters!(Exec);

impl Exec {
    /// Publishes `command`, which is a program and then its arguments.
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            command: CommandLine::new(command),
            id: "run".to_owned(),
            is_read_only: false,
            credentials: CredentialSettings::default(),
            limits: CallLimits::default(),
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
            let secrets =
                self.command.secret_places(&self.credentials.secrets).find(&context.variables);
            let redactor = redaction::register(secrets.redactor());
            let target = CredentialTarget::command(context);
            let credentials =
                SourceCredentials::new(&self.credentials, target, &redactor, context)?;
            let caller_check = credentials.caller_check();
            let runner = CommandRunner { program: self.command.resolve()?, credentials };
            let address = runner.program.path.display().to_string();
            let skills = vec![skill(&self.id, plain_policy(self.is_read_only), runner)];
            Ok(LoadedSource::from(SkillCatalog {
                has_credentials: self.command.has_credentials()
                    || self.credentials.has_any()
                    || secrets.has_credential(),
                // The operator has named this very command, so nothing is published by surprise.
                allows_writes: true,
                caller_check,
                route: Some(self.limits.route(self.kind(), address, context)?),
                redactor: Some(redactor),
                ..SkillCatalog::new(Profile::new("Command", "Runs a command."), skills)
            }))
        })
    }
}
