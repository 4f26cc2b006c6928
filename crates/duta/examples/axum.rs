//! An agent inside an axum application. Try `duta send -a http://127.0.0.1:9000/a2a hello`.

use std::error::Error;
use std::net::SocketAddr;

use axum::Router;
use axum::routing::get;
use duta::{Server, Skills};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let agent = Skills::new("Crier", "Shouts.").read_only(
        "shout",
        "Repeat in capitals",
        async |text: String| Ok(text.to_uppercase()),
    );
    let agent = Server::new(agent).service().await?;
    let app = Router::new()
        .route("/", get(async || "The rest of the site"))
        .nest_service("/a2a", agent.clone());

    let listener = tokio::net::TcpListener::bind("127.0.0.1:9000").await?;
    // Duta needs each peer's address, to tell this machine from others and to keep rates.
    axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>())
        .with_graceful_shutdown(async move {
            let _ = tokio::signal::ctrl_c().await;
            agent.shut_down().await;
        })
        .await?;
    Ok(())
}
