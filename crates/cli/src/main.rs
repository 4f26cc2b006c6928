//! The `duta` command.

mod call;

use std::process::ExitCode;

use clap::{ArgAction, Parser, Subcommand};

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
    #[command(flatten)]
    Call(call::Command),
}

#[tokio::main]
async fn main() -> ExitCode {
    match Cli::try_parse() {
        Ok(Cli { command: Command::Call(command), .. }) => command.run().await,
        Err(error) => call::report_usage(&error),
    }
}
