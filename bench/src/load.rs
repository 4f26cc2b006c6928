//! The load: sends to an echo agent, one at a time on each connection.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tokio::net::TcpStream;

use crate::work::Work;
use crate::{grpc, json};

pub(crate) struct Load {
    pub(crate) work: Work,
    pub(crate) connections: usize,
    pub(crate) length: Length,
    /// Whether the server's replies have the task's history without being asked.
    pub(crate) history: bool,
}

/// When to make no more calls. Those under way are still awaited and counted.
#[derive(Clone, Copy)]
pub(crate) enum Length {
    Calls(usize),
    Time(Duration),
}

enum Connection {
    Json(json::Connection),
    Grpc(grpc::Connection),
}

impl Load {
    /// Checks each reply, and returns how long each call took.
    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn run(&self, server: SocketAddr) -> anyhow::Result<Vec<Duration>> {
        let (next, began) = (&Cell::new(0), Instant::now());
        let goes_on = || match self.length {
            Length::Calls(calls) => next.get() < calls,
            Length::Time(time) => began.elapsed() < time,
        };
        let connection = async || {
            let socket = connect(server).await?;
            let mut connection = match self.work.is_grpc() {
                true => Connection::Grpc(grpc::Connection::open(socket, self.work).await?),
                false => Connection::Json(json::Connection::open(socket, self.work)?),
            };
            let mut latencies = Vec::new();
            while goes_on() {
                let text = format!("hello {}", next.replace(next.get() + 1));
                let start = Instant::now();
                match &mut connection {
                    Connection::Json(connection) => connection.send(&text, self.history).await?,
                    Connection::Grpc(connection) => connection.send(&text).await?,
                }
                latencies.push(start.elapsed());
            }
            Ok::<_, anyhow::Error>(latencies)
        };
        Ok(try_join_all((0..self.connections).map(|_| connection())).await?.concat())
    }
}

pub(crate) async fn connect(server: SocketAddr) -> std::io::Result<TcpStream> {
    let socket = TcpStream::connect(server).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}
