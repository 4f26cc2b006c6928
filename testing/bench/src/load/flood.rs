//! Calls that come at a set rate, however the server copes.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::{Caller, Request, Tally};

/// A call that would need one more is not made.
const MAX_CONNECTIONS: usize = 8000;

/// Counts only the answers that come while more calls are coming.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn flood(
    server: SocketAddr,
    request: &Request,
    rate: f64,
    time: Duration,
) -> Tally {
    let call = async |idle: Option<Caller>| {
        let mut caller = idle.unwrap_or_else(|| Caller::new(server));
        (caller.call(request).await, caller)
    };
    let (mut idle, mut busy, mut tally) = (Vec::new(), FuturesUnordered::new(), Tally::default());
    let (start, mut ticks) = (Instant::now(), tokio::time::interval(Duration::from_millis(1)));
    let mut past = 0;
    while start.elapsed() < time {
        tokio::select! {
            _ = ticks.tick() => {
                let total = (start.elapsed().as_secs_f64() * rate) as usize;
                let due = total - std::mem::replace(&mut past, total);
                let calls = due.min(MAX_CONNECTIONS - busy.len());
                tally.not_sent += due - calls;
                busy.extend((0..calls).map(|_| call(idle.pop())));
            }
            Some((outcome, caller)) = busy.next() => {
                idle.push(caller);
                tally.count(outcome);
            }
        }
    }
    Tally { unanswered: busy.len(), ..tally }
}
