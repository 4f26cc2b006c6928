//! What stands behind a server under test: an API, an issuer of tokens and an upstream agent.
//! They run on the load's core.

mod api;
pub(crate) mod depot;
pub(crate) mod feed;
pub(crate) mod graph;
mod issuer;
pub(crate) mod job;
pub(crate) mod receiver;
pub(crate) mod reports;
mod upstream;

use std::net::{SocketAddr, TcpListener};

use axum::Router;
use axum::serve::ListenerExt;

use issuer::Issuer;

pub(crate) struct Mocks {
    pub(crate) address: SocketAddr,
    pub(crate) issuer: Issuer,
}

impl Mocks {
    pub(crate) fn start() -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        let issuer = Issuer::new(address);
        let routes = api::routes(address)
            .merge(issuer.routes())
            .merge(upstream::routes(address))
            .merge(depot::routes(address))
            .merge(receiver::routes())
            .merge(graph::routes());
        std::thread::spawn(|| serve(listener, routes).expect("the mocks serve to the end"));
        Ok(Self { address, issuer })
    }

    /// The URL of a document that gives the API so many operations, `track0` the first.
    pub(crate) fn document(&self, operations: usize) -> String {
        format!("http://{}/openapi/{operations}", self.address)
    }

    /// The configuration of an agent `api`, with one skill.
    pub(crate) fn api_agent(&self) -> String {
        self.api_agent_of(1)
    }

    pub(crate) fn api_agent_of(&self, skills: usize) -> String {
        format!("agents.api.sources = [{{ openapi = '{}' }}]\n", self.document(skills))
    }

    pub(crate) fn depot_document(&self) -> String {
        format!("http://{}/depot/openapi", self.address)
    }

    /// The configuration of an agent `depot` at the root. It ends in the source's table.
    pub(crate) fn depot_agent(&self) -> String {
        let document = self.depot_document();
        format!("[[agents.depot.sources]]\nopenapi = '{document}'\nallow_writes = true\n")
    }

    /// The configuration of an agent that emits what a [feed](feed::Feed) tells it to.
    pub(crate) fn fed_agent(&self) -> String {
        format!("agents.fed.sources = [{{ upstream = 'http://{}' }}]\n", self.address)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn serve(listener: TcpListener, routes: Router) -> std::io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).await
}
