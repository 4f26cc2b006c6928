//! The servers that Duta is measured beside. Those that are built in print their URL first, as Duta does.

mod floor;
mod gateways;
mod protocol_server;
mod sdk;

use tokio::net::TcpListener;

/// Where `testing/interop/fastmcp/install` leaves it.
pub(crate) const FASTMCP_PYTHON: &str = "target/interop/fastmcp/bin/python";
pub(crate) const SDK: &str = "the SDK";
pub(crate) const PROTOCOL_SERVER: &str = "a2a-protocol-server";

#[derive(clap::Subcommand)]
pub(crate) enum Peer {
    /// Bare hyper, with a fixed reply
    Floor {
        #[arg(long)]
        grpc: bool,
    },
    /// The official SDK, with its tasks in memory
    Sdk {
        #[arg(long)]
        grpc: bool,
        /// Send each event, and not just the finished task
        #[arg(long)]
        streams: bool,
    },
    /// a2a-protocol-server, on PostgreSQL or else on SQLite
    ProtocolServer {
        #[arg(long, requires = "pool")]
        database: Option<String>,
        #[arg(long)]
        pool: Option<u32>,
    },
}

impl Peer {
    /// On the runtime that Duta picks for one core.
    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn serve(self) -> anyhow::Result<()> {
        match self {
            Self::Floor { grpc } => floor::serve(listen().await?, grpc).await,
            Self::Sdk { grpc: false, streams } => sdk::serve(listen().await?, streams).await,
            Self::Sdk { grpc: true, streams } => sdk::serve_grpc(listen().await?, streams).await,
            Self::ProtocolServer { database, pool } => {
                protocol_server::serve(database.zip(pool)).await
            }
        }
    }
}

async fn listen() -> std::io::Result<TcpListener> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(4096)?;
    println!("http://{}", listener.local_addr()?);
    Ok(listener)
}
