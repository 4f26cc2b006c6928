//! The `duta` command: arguments and printing.
//!
//! Each command has a file or folder of its own. What a configuration means is in `duta-config`, and
//! what an agent publishes is decided in `duta-skills`.

mod account;
mod admin;
mod admin_client;
mod approval;
mod audit;
mod call;
mod config_file;
mod data;
mod demo;
mod describe;
mod dns;
mod documents;
mod erase;
mod error;
mod file_owner;
mod init;
mod input;
mod key;
mod log;
mod loss;
mod mandate;
mod mcp;
mod output;
mod payment;
mod serve;
mod store_flags;
mod telemetry;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use tokio::runtime::Builder;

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
    /// Publish an API, an MCP server, a command or another agent
    Serve(Box<serve::ServeFlags>),
    /// Publish a sample freight API, to try Duta with
    #[command(visible_alias = "demo-server")]
    Demo(demo::DemoFlags),
    /// Write a commented duta.toml
    Init(serve::SourceFlags),
    /// Print the MCP registry's server.json for an agent
    RegistryEntry(serve::registry::RegistryFlags),
    /// Print the DNS records that publish the agents of a configuration
    DnsRecords(serve::records::RecordsFlags),
    /// Make API keys, and rotate the server's own
    #[command(subcommand)]
    Key(key::KeyCommand),
    /// Act on a running server, as its operator
    Admin(admin::AdminFlags),
    /// Decide on the calls that wait for a person
    Approval(approval::ApprovalFlags),
    /// List and revoke the accounts that people have connected for callers
    #[command(subcommand)]
    Account(account::AccountCommand),
    /// Export and verify the audit trail
    #[command(subcommand)]
    Audit(audit::AuditCommand),
    /// List and resolve payments, and export and verify the evidence of a purchase
    #[command(subcommand)]
    Payment(payment::PaymentCommand),
    /// Sign AP2 mandates, as a user or as their agent
    #[command(subcommand)]
    Mandate(mandate::MandateCommand),
    #[command(flatten)]
    Data(data::DataCommand),
    #[command(flatten)]
    Call(Box<call::ClientCommand>),
    /// Offer agents as tools to an MCP host, over stdio
    Mcp(mcp::McpFlags),
    /// Print a script that completes these commands in a shell
    Completion {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a man page for each of these commands
    Man {
        /// The folder, such as ~/.local/share/man/man1
        folder: PathBuf,
    },
    /// Print the JSON Schema of duta.toml, for an editor
    Schema,
}

fn main() -> ExitCode {
    // With one core, a scheduler that shares work between threads only costs.
    let mut runtime = match std::thread::available_parallelism().map(usize::from) {
        Ok(1) => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    match runtime.enable_all().build() {
        Ok(runtime) => runtime.block_on(run()),
        Err(error) => output::exit(Err(format!("cannot start: {error}").into())),
    }
}

async fn run() -> ExitCode {
    if let Err(error) = store_flags::check_urls_have_their_flag() {
        return output::exit(Err(error));
    }
    let command = match Cli::try_parse() {
        Ok(Cli { command, .. }) => command,
        Err(error) => return call::report_usage(&error),
    };
    output::exit(match command {
        Command::Serve(flags) => serve::run(*flags).await,
        Command::Demo(flags) => demo::run(flags).await,
        Command::Init(flags) => init::run(&flags).await,
        Command::RegistryEntry(flags) => serve::registry::run(flags).await,
        Command::DnsRecords(flags) => serve::records::run(flags).await,
        Command::Key(command) => key::run(command).await,
        Command::Audit(command) => audit::run(command).await,
        Command::Account(command) => account::run(command).await,
        Command::Payment(command) => payment::run(command).await,
        Command::Mandate(command) => mandate::run(command),
        Command::Data(command) => data::run(command).await,
        Command::Admin(flags) => admin::run(flags).await,
        Command::Approval(flags) => approval::run(flags).await,
        Command::Call(command) => return command.run().await,
        Command::Mcp(flags) => return mcp::run(flags).await,
        Command::Completion { shell } => describe::completion(Cli::command(), shell),
        Command::Man { folder } => describe::man_pages(Cli::command(), &folder),
        Command::Schema => describe::config_schema(),
    })
}
