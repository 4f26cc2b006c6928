//! Many connections that all begin at once.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{Caller, Connection, Outcome, Request, Tally};

/// The shortest wait that a `Retry-After` asks for.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Each connection makes one call at a time, and repeats a call that was refused or cut off.
pub(crate) struct Crowd<'a> {
    pub(crate) request: &'a Request,
    pub(crate) connections: usize,
    pub(crate) calls_each: usize,
    /// After this, the connections hang up, even if they have calls left.
    pub(crate) time: Duration,
}

impl Crowd<'_> {
    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn run(&self, server: SocketAddr) -> Tally {
        let (tally, end) = (RefCell::new(Tally::default()), Instant::now() + self.time);
        let connection = async || {
            let (mut caller, mut left) = (Caller::new(server), self.calls_each);
            while left > 0 && Instant::now() < end {
                let Ok(outcome) = timeout_at(end, caller.call(self.request)).await else {
                    tally.borrow_mut().unanswered += 1;
                    return;
                };
                let is_settled = matches!(outcome, Outcome::Served(_) | Outcome::Failed(_));
                tally.borrow_mut().count(outcome);
                if is_settled {
                    left -= 1;
                } else {
                    _ = timeout_at(end, sleep(RETRY_PAUSE)).await;
                }
            }
        };
        FuturesUnordered::from_iter((0..self.connections).map(|_| connection())).count().await;
        tally.take()
    }
}

/// Opens connections, sends `request` on each if there is one, and reads nothing until `time` is
/// over. Returns how many could be opened.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn hold_open(
    server: SocketAddr,
    request: Option<&Request>,
    connections: usize,
    time: Duration,
) -> usize {
    let end = Instant::now() + time;
    let open = async || {
        let mut connection = Connection::open(server).await?;
        if let Some(request) = request {
            connection.begin(request).await?;
        }
        anyhow::Ok(connection)
    };
    let tries = FuturesUnordered::from_iter((0..connections).map(|_| timeout_at(end, open())));
    let held: Vec<_> = tries.filter_map(async |it| it.ok()?.ok()).collect().await;
    sleep_until(end).await;
    held.len()
}
