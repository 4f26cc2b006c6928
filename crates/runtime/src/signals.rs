//! The signals that ask a process to stop.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// `SIGTERM` and `SIGINT`, from the moment that this is made.
pub(crate) struct Signals([Signal; 2]);

impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    /// Resolves once `count` of them have come.
    pub(crate) async fn count(mut self, count: usize) {
        let [terminate, interrupt] = &mut self.0;
        for _ in 0..count {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        }
    }
}
