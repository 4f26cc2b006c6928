//! The second caller, who asks for little and should not notice the first.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{QUIET, Skill};
use crate::load::{Caller, Request, Tally};
use crate::process::Process;

/// A call that takes longer has failed.
const PATIENCE: Duration = Duration::from_secs(5);
const PING_PAUSE: Duration = Duration::from_millis(200);
/// How often the server's memory is read, since it cannot be read after a death.
const MEMORY_PAUSE: Duration = Duration::from_millis(50);

/// What was seen beside the load.
#[derive(Default)]
pub(super) struct Observed {
    pub(super) calls: Tally,
    pub(super) pings: Tally,
    pub(super) peak_memory: f64,
    /// For how long all this was watched.
    pub(super) time: Duration,
}

impl Observed {
    /// Calls on a kept connection, and pings on new ones, until `is_over`.
    #[tokio::main(flavor = "current_thread")]
    pub(super) async fn watch(
        &mut self,
        server: SocketAddr,
        process: Process,
        skill: Skill,
        is_over: &AtomicBool,
    ) {
        let goes_on = || !is_over.load(Ordering::Relaxed);
        let calls = async {
            let (mut caller, request) = (Caller::new(server), skill.request().with([QUIET]));
            while goes_on() {
                call(&mut caller, &request, &mut self.calls).await;
                sleep(Duration::from_millis(fastrand::u64(10..20))).await;
            }
        };
        let pings = async {
            while goes_on() {
                call(&mut Caller::new(server), &Request::get("/ping"), &mut self.pings).await;
                sleep(PING_PAUSE).await;
            }
        };
        let memory = async {
            while goes_on() {
                sleep(MEMORY_PAUSE).await;
                self.peak_memory = process.peak_memory().unwrap_or(0.0).max(self.peak_memory);
            }
        };
        tokio::join!(calls, pings, memory);
    }
}

async fn call(caller: &mut Caller, request: &Request, tally: &mut Tally) {
    match timeout(PATIENCE, caller.call(request)).await {
        Ok(outcome) => tally.count(outcome),
        Err(_) => tally.unanswered += 1,
    }
}
