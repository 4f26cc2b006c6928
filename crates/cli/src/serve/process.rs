//! What a process sets for itself, and takes from its parent, before it serves.

use std::net::TcpListener;

use listenfd::ListenFd;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::error::CommandError;
use crate::log;

/// Enough for any one server, and few enough for a command that closes every descriptor in turn.
const OPEN_FILES: u64 = 65_536;

pub(super) fn prepare() -> Result<(), CommandError> {
    log::start()?;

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

/// The socket that systemd has opened for callers, if it has. It must be taken before any command
/// starts, which would otherwise inherit it.
pub(super) fn inherited_socket() -> Result<Option<TcpListener>, CommandError> {
    let mut sockets = ListenFd::from_env();
    if sockets.len() > 1 {
        let count = sockets.len();
        return Err(format!(
            "{count} sockets were passed in; give the socket unit one `ListenStream`"
        )
        .into());
    }
    let unusable = |error| format!("the socket that was passed in cannot be used: {error}").into();
    sockets.take_tcp_listener(0).map_err(unusable)
}
