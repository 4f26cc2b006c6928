//! The load: sends to an echo agent, one at a time on each connection.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use futures_util::future::try_join_all;
use tokio::net::TcpStream;

use crate::{grpc, json};

/// A binding of A2A 1.0, and whether the answer is the finished task or a stream up to it.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Work {
    Jsonrpc,
    Rest,
    Grpc,
    JsonrpcStream,
    GrpcStream,
}

impl Work {
    pub(crate) fn name(self) -> String {
        self.to_possible_value().expect("none is skipped").get_name().to_owned()
    }

    pub(crate) fn is_grpc(self) -> bool {
        matches!(self, Self::Grpc | Self::GrpcStream)
    }

    pub(crate) fn streams(self) -> bool {
        matches!(self, Self::JsonrpcStream | Self::GrpcStream)
    }
}

enum Connection {
    Json(json::Connection),
    Grpc(grpc::Connection),
}

/// Makes `calls` calls, checks each reply, and returns how long each took.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(
    server: SocketAddr,
    work: Work,
    connections: usize,
    calls: usize,
) -> anyhow::Result<Vec<Duration>> {
    let next = &Cell::new(0);
    let connection = async || {
        let socket = TcpStream::connect(server).await?;
        socket.set_nodelay(true)?;
        let mut connection = match work.is_grpc() {
            true => Connection::Grpc(grpc::Connection::open(socket, work).await?),
            false => Connection::Json(json::Connection::open(socket, work)?),
        };
        let mut latencies = Vec::new();
        while next.get() < calls {
            let text = format!("hello {}", next.replace(next.get() + 1));
            let start = Instant::now();
            match &mut connection {
                Connection::Json(connection) => connection.send(&text).await?,
                Connection::Grpc(connection) => connection.send(&text).await?,
            }
            latencies.push(start.elapsed());
        }
        Ok::<_, anyhow::Error>(latencies)
    };
    Ok(try_join_all((0..connections).map(|_| connection())).await?.concat())
}
