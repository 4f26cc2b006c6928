//! What a process sets for itself before it serves.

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
