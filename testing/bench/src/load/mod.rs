//! The load: calls, one at a time on each connection, whose replies are all checked.

mod crowd;
mod flood;
mod grpc;
mod http;
mod request;
mod tally;

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tokio::net::TcpStream;

pub(crate) use crowd::{Crowd, hold_open};
pub(crate) use flood::flood;
pub(crate) use http::{Connection, ask, new_task};
pub(crate) use request::Request;
pub(crate) use tally::{Caller, Outcome, Tally};

pub(crate) enum Call {
    Http(Request),
    /// A message of this text, in which `@` stands for the call's number, to an echo agent.
    Grpc {
        method: &'static str,
        text: &'static str,
    },
    /// A blocking send by gRPC, whose text calls the [depot](crate::mock::depot).
    GrpcSkill(String),
}

pub(crate) struct Load<'a> {
    pub(crate) call: &'a Call,
    pub(crate) connections: usize,
    pub(crate) length: Length,
}

/// When to make no more calls. Those under way are still awaited and counted.
#[derive(Clone, Copy)]
pub(crate) enum Length {
    Calls(usize),
    Time(Duration),
}

impl From<Request> for Call {
    fn from(request: Request) -> Self {
        Self::Http(request)
    }
}

impl Load<'_> {
    /// Returns how long each call took.
    pub(crate) fn run(&self, server: SocketAddr) -> anyhow::Result<Vec<Duration>> {
        self.watch(server, |_| {})
    }

    /// The same, and shows each reply of HTTP/1 to `watcher`.
    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn watch(
        &self,
        server: SocketAddr,
        watcher: impl FnMut(&[u8]),
    ) -> anyhow::Result<Vec<Duration>> {
        let (watcher, latencies) = (RefCell::new(watcher), RefCell::new(Vec::new()));
        let (calls, began) = (Cell::new(0), Instant::now());
        let next = || {
            let (made, now) = (calls.replace(calls.get() + 1), Instant::now());
            match self.length {
                Length::Calls(all) => (made < all).then_some(now),
                Length::Time(time) => (now - began < time).then_some(now),
            }
        };
        let connection = async || match self.call {
            Call::Http(request) => {
                let mut connection = Connection::open(server).await?;
                while let Some(start) = next() {
                    let reply = connection.send(request).await?.checked()?;
                    latencies.borrow_mut().push(start.elapsed());
                    watcher.borrow_mut()(reply);
                }
                anyhow::Ok(())
            }
            Call::Grpc { method, text } => {
                let mut connection = grpc::Connection::open(server, method).await?;
                while let Some(start) = next() {
                    connection.echo(&text.replace('@', &new_number().to_string())).await?;
                    latencies.borrow_mut().push(start.elapsed());
                }
                Ok(())
            }
            Call::GrpcSkill(text) => {
                let mut connection = grpc::Connection::open(server, "SendMessage").await?;
                while let Some(start) = next() {
                    let numbered = |number: String| {
                        (text.replace('@', &number), format!("answers p{number}."))
                    };
                    let (text, expected) = numbered(new_number().to_string());
                    connection.call_skill(&text, &expected).await?;
                    latencies.borrow_mut().push(start.elapsed());
                }
                Ok(())
            }
        };
        try_join_all((0..self.connections).map(|_| connection())).await?;
        Ok(latencies.take())
    }
}

/// No two calls have the same, so that none is taken for a repeat, and no reply passes for another's.
fn new_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

async fn connect(server: SocketAddr) -> std::io::Result<TcpStream> {
    let socket = TcpStream::connect(server).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}
