//! `duta mcp`: remote agents as the tools of an MCP host, over stdio.

mod agent;
mod cancels;
mod flags;
mod ids;
mod outcome;
mod quote;
mod reply;
mod server;
mod tool_call;
mod tools;

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use duta_client::ClientErrorKind;
use futures_util::future::try_join_all;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub(crate) use flags::McpFlags;

use crate::call::{self, ClientFailure};
use crate::output::note;
use crate::terminal::one_line;
use agent::{CardReadError, ToolAgent};
use cancels::{CancelTracker, CanceledRequests};
use server::ToolServer;

/// How long the calls that the host canceled before it went have to cancel their tasks.
const LAST_CALLS: Duration = Duration::from_secs(5);

pub(crate) async fn run(flags: McpFlags) -> ExitCode {
    // What changed in a contact. The client's other records may quote a credential.
    let log =
        tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(false).without_time();
    let of_pins = Targets::new().with_target("duta_client::pin", Level::WARN);
    tracing_subscriber::registry().with(log.with_target(false).with_filter(of_pins)).init();
    let calls = TaskTracker::new();
    let server = match start(&flags, calls.clone()).await {
        Ok(server) => server,
        Err(failure) => return call::report(&failure),
    };
    let outcome = serve(server).await;
    calls.close();
    let _ = timeout(LAST_CALLS, calls.wait()).await;
    if let Err(error) = &outcome {
        note(format_args!("Error: {error}"));
    }
    // The runtime would wait for its read of stdin, which a signal does not end.
    std::process::exit(outcome.is_err().into())
}

async fn start(flags: &McpFlags, calls: TaskTracker) -> Result<ToolServer, ClientFailure> {
    let (wait, agents) = (flags.wait()?, flags.agents().await?);
    try_join_all(agents.iter().map(read_first_card)).await?;
    Ok(ToolServer { agents, wait, calls, cancels: CanceledRequests::default() })
}

/// Only a wrong option stops the start. An agent may come up later.
async fn read_first_card(agent: &ToolAgent) -> Result<(), ClientFailure> {
    match agent.read_card().await {
        Ok(()) => {}
        Err(CardReadError::Client(error)) if error.kind() == ClientErrorKind::InvalidOption => {
            return Err(error.into());
        }
        Err(error) => {
            let why = one_line(&agent.secrets.redact(&error.to_string()));
            note(format_args!("Warning: {agent} will be tried again when it is called: {why}"));
        }
    }
    Ok(())
}

/// Serves until stdin closes, or until the signal that a host sends soon after closing it.
async fn serve(server: ToolServer) -> io::Result<()> {
    let (mut terminate, stop) = (signal(SignalKind::terminate())?, CancellationToken::new());
    let (stdin, stdout) = rmcp::transport::stdio();
    let stdio = CancelTracker(AsyncRwTransport::new_server(stdin, stdout), server.cancels.clone());
    let serving = async {
        match server.serve_with_ct(stdio, stop.child_token()).await {
            Ok(running) => running.waiting().await.map(drop).map_err(io::Error::other),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(io::Error::other(format!("the host does not speak MCP: {error}"))),
        }
    };
    let _ends_calls = stop.clone().drop_guard();
    tokio::select! {
        outcome = serving => outcome,
        _ = terminate.recv() => Ok(()),
        Ok(()) = tokio::signal::ctrl_c() => Ok(()),
    }
}
