//! The `duta` command.

mod call;
mod config;
mod demo;
mod init;
mod key;
mod problem;
mod serve;

use std::process::ExitCode;

use clap::{ArgAction, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Publish and call A2A agents.
#[derive(Parser)]
#[command(name = "duta", version, propagate_version = true, disable_version_flag = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print version
    #[arg(short = 'v', long, short_alias = 'V', global = true, action = ArgAction::Version)]
    version: (),
}

#[derive(Subcommand)]
enum Command {
    /// Publish an API, a command or an echo as an agent
    Serve(serve::Flags),
    /// Publish a sample freight API, to try Duta with
    #[command(visible_alias = "demo-server")]
    Demo(demo::Flags),
    /// Write a commented duta.toml
    Init(serve::SourceFlags),
    /// Make API keys
    #[command(subcommand)]
    Key(key::Command),
    #[command(flatten)]
    Call(call::Command),
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = match Cli::try_parse() {
        Ok(Cli { command, .. }) => command,
        Err(error) => return call::report_usage(&error),
    };
    problem::exit(match command {
        Command::Serve(flags) => serve::run(flags).await,
        Command::Demo(flags) => demo::run(flags).await,
        Command::Init(flags) => init::run(&flags),
        Command::Key(command) => key::run(command),
        Command::Call(command) => return command.run().await,
    })
}
