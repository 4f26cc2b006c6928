//! Calls that come at a set rate, however the server copes.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::{Connection, Request};

/// A call that would need one more is not made.
const MAX_CONNECTIONS: usize = 8000;

/// How long the calls took that were answered while more were coming.
#[derive(Default)]
pub(crate) struct Flooded {
    pub(crate) served: Vec<Duration>,
    pub(crate) refused: Vec<Duration>,
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn flood(
    server: SocketAddr,
    request: &Request,
    rate: f64,
    time: Duration,
) -> anyhow::Result<Flooded> {
    let call = async |idle: Option<Connection>| {
        let start = Instant::now();
        let mut connection = match idle {
            Some(connection) => connection,
            None => Connection::open(server).await?,
        };
        let reply = connection.send(request).await?;
        let is_refused = matches!(reply.status, 429 | 503);
        if !is_refused {
            reply.checked()?;
        }
        anyhow::Ok((connection, is_refused, start.elapsed()))
    };
    let (mut idle, mut busy, mut flooded) =
        (Vec::new(), FuturesUnordered::new(), Flooded::default());
    let (start, mut ticks) = (Instant::now(), tokio::time::interval(Duration::from_millis(1)));
    let mut past = 0;
    while start.elapsed() < time {
        tokio::select! {
            _ = ticks.tick() => {
                let due = (start.elapsed().as_secs_f64() * rate) as usize;
                let calls = (due - std::mem::replace(&mut past, due)).min(MAX_CONNECTIONS - busy.len());
                busy.extend((0..calls).map(|_| call(idle.pop())));
            }
            Some(answered) = busy.next() => {
                let (connection, is_refused, took) = answered?;
                idle.push(connection);
                if is_refused { &mut flooded.refused } else { &mut flooded.served }.push(took);
            }
        }
    }
    Ok(flooded)
}
