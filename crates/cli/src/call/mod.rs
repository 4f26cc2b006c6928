//! The client commands, as the A2A CLI specification defines them.

mod ans;
mod auth;
mod card;
mod chat;
mod check;
mod config;
mod console;
mod contact;
mod discover;
mod dotenv;
mod download;
mod environment;
mod failure;
mod folder;
mod invocation;
mod lookup;
mod options;
mod parts;
mod pay;
mod push;
mod render;
mod secrets;
mod send;
mod settings;
mod signature;
mod task;
mod task_args;
pub(crate) mod text;

use std::process::ExitCode;

use clap::Subcommand;
use clap::error::{ContextKind, ErrorKind};

use console::{Console, OutputFormat};
pub(crate) use environment::OptionSources;
pub(crate) use failure::{ClientFailure, usage};
use invocation::Invocation;
use options::ClientFlags;
pub(crate) use secrets::KnownSecrets;
use settings::ClientSettings;

#[derive(Subcommand)]
pub(crate) enum ClientCommand {
    /// Send a message to an agent, to start or continue a task
    Send(send::SendArgs),
    /// Read, verify or sign an agent's card
    #[command(subcommand)]
    Card(card::CardCommand),
    /// Keep partners, each pinned to an origin and a key
    #[command(subcommand)]
    Contact(contact::ContactCommand),
    /// Read, list, cancel, follow or save an agent's tasks, and manage their webhooks
    #[command(subcommand)]
    Task(task::TaskCommand),
    /// Talk to an agent, a line at a time, in one context
    Chat(chat::Chat),
    /// Judge any agent by the specification, from outside
    #[command(visible_alias = "conformance")]
    Check(check::Check),
    /// Find the agents of a domain
    Discover(discover::Discover),
    /// Sign in to an agent with OAuth, and out again
    #[command(subcommand)]
    Auth(auth::AuthCommand),
    /// Inspect the settings of the commands that call agents
    #[command(subcommand)]
    Config(config::ConfigCommand),
}

impl ClientCommand {
    /// Runs the command and reports its result. The exit code never depends on a task's outcome.
    pub(crate) async fn run(mut self) -> ExitCode {
        match &mut self {
            Self::Check(check) => return check.run().await,
            Self::Discover(discover) => return discover.run().await,
            Self::Card(card::CardCommand::Sign(sign)) => {
                return crate::output::exit(sign.run().await);
            }
            Self::Card(card::CardCommand::Get(get)) => get.prepare(),
            Self::Card(card::CardCommand::Verify(verify)) => verify.prepare(),
            Self::Contact(command) => {
                let console = ClientSettings::plain_console(command.options());
                match command.prepare(&console) {
                    Ok(true) => {}
                    Ok(false) => return ExitCode::SUCCESS,
                    Err(failure) => return failure.report(&console),
                }
            }
            _ => {}
        }
        let options = self.options();
        let plain = || ClientSettings::plain_console(options);
        // `config show` must work with no agent, and with settings that are wrong.
        if let Self::Config(command) = &self {
            let shown = command.run(&plain());
            return shown.map_or_else(|failure| failure.report(&plain()), |()| ExitCode::SUCCESS);
        }
        let mut call = match ClientSettings::resolve(options) {
            Ok(settings) => Invocation::new(settings),
            Err(failure) => return failure.report(&plain()),
        };
        let limit = call.settings.timeout;
        let outcome = tokio::select! {
            // `--data -` blocks on stdin in the first poll, so the handler for Ctrl-C must come later.
            biased;
            outcome = self.perform(&mut call) => outcome,
            Ok(()) = tokio::signal::ctrl_c() => Err(ClientFailure::Interrupted),
            () = tokio::time::sleep(limit.unwrap_or_default()), if limit.is_some() => {
                Err(ClientFailure::Timeout(limit.unwrap_or_default()))
            }
        };
        call.finish(outcome)
    }

    async fn perform(&self, call: &mut Invocation) -> Result<(), ClientFailure> {
        if !matches!(self, Self::Auth(_) | Self::Send(_)) {
            call.use_saved_login().await?;
        }
        match self {
            Self::Send(command) => command.run(call).await,
            Self::Card(command) => command.run(call).await,
            Self::Contact(command) => command.run(call).await,
            Self::Task(command) => command.run(call).await,
            Self::Chat(command) => command.run(call).await,
            Self::Auth(command) => command.run(call).await,
            Self::Config(command) => command.run(&call.console),
            Self::Check(_) | Self::Discover(_) => unreachable!("they have been run"),
        }
    }

    fn options(&self) -> &ClientFlags {
        match self {
            Self::Send(command) => &command.options,
            Self::Card(command) => command.options(),
            Self::Contact(command) => command.options(),
            Self::Task(command) => command.options(),
            Self::Chat(command) => &command.options,
            Self::Auth(command) => command.options(),
            Self::Config(command) => command.options(),
            Self::Check(_) | Self::Discover(_) => unreachable!("they read their own options"),
        }
    }
}

/// Reports on stderr a failure of another command that calls agents.
pub(crate) fn report(failure: &ClientFailure) -> ExitCode {
    failure.report(&Console::plain(OutputFormat::Text))
}

/// Reports a command line that did not parse, in the error envelope if it asked for JSON.
pub(crate) fn report_usage(error: &clap::Error) -> ExitCode {
    let words: Vec<_> = std::env::args_os().map(|it| it.to_string_lossy().into_owned()).collect();
    let flag = words.iter().enumerate().find_map(|(index, word)| {
        match word.strip_prefix("--output").or_else(|| word.strip_prefix("-o"))? {
            "" => words.get(index + 1).cloned(),
            attached => Some(attached.trim_start_matches('=').to_owned()),
        }
    });
    let calls = words.get(1).is_some_and(|name| ClientCommand::has_subcommand(name));
    let console =
        ClientSettings::plain_console(&ClientFlags { output: flag, ..Default::default() });
    if let Some(why) = words.get(1).and_then(|command| advice(command, error)) {
        return usage(why).report(&console);
    }
    if !(calls && error.use_stderr() && console.format() == OutputFormat::Json) {
        error.exit();
    }
    let text = error.to_string();
    let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    usage(cause).report(&console)
}

/// Advice for the usual mistakes, where clap's own would mislead.
fn advice(command: &str, error: &clap::Error) -> Option<&'static str> {
    let stray = error
        .get(ContextKind::InvalidArg)
        .filter(|_| error.kind() == ErrorKind::UnknownArgument)?;
    Some(match (command, &*stray.to_string()) {
        ("serve" | "demo", "--port" | "--host") => {
            "give the host and port as --listen 127.0.0.1:9000"
        }
        (_, flag) if flag.starts_with('-') => return None,
        ("send", _) => {
            "the message must be one argument; put it in quotes, and the agent after -a, as in \
             duta send -a AGENT 'quote weight_kg=2'"
        }
        ("audit", _) => {
            "an export is written to stdout, and read by `duta audit verify --file EXPORT`"
        }
        _ => return None,
    })
}
