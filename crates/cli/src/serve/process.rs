//! What a process sets for itself before it serves.

use std::io::IsTerminal;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::problem::Problem;

/// Enough for any one server, and few enough for a command that closes every descriptor in turn.
const OPEN_FILES: u64 = 65_536;

pub(super) fn prepare() -> Result<(), Problem> {
    let level = std::env::var("DUTA_LOG").map_or(Ok(Level::INFO), |level| level.parse());
    let level = level.map_err(|_| "DUTA_LOG must be error, warn, info or debug")?;
    let log = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false);
    // Duta's own lines only: a library's may quote a header.
    tracing_subscriber::registry().with(log).with(Targets::new().with_target("duta", level)).init();

    // The usual soft limit, 1,024, is about what one caller's streams may take.
    let files = getrlimit(Resource::Nofile);
    let wanted = files.maximum.map_or(OPEN_FILES, |maximum| maximum.min(OPEN_FILES));
    if files.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..files });
    }
    // Caught, so that a limit on file size fails a write as a full disk does, and does not kill.
    drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw())));
    Ok(())
}
