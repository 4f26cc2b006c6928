//! The loopback address that a browser comes back to after a sign-in (RFC 8252 §7.3).

use std::sync::Arc;
use std::time::Duration;

use axum::extract::RawQuery;
use axum::routing::get;
use duta_oauth::CodeRequest;
use http::StatusCode;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::call::failure::{ClientFailure, usage};

/// How long the last page has to reach the browser, which may hold a spare connection open for longer.
const CLOSE_WAIT: Duration = Duration::from_secs(1);

pub(super) struct RedirectListener {
    pub(super) url: String,
    listener: TcpListener,
}

impl RedirectListener {
    pub(super) async fn listen(port: u16) -> Result<Self, ClientFailure> {
        let unusable = |why| usage(format!("cannot listen on 127.0.0.1:{port}: {why}"));
        let listener = TcpListener::bind(("127.0.0.1", port)).await.map_err(unusable)?;
        Ok(Self { url: format!("http://{}/callback", listener.local_addr()?), listener })
    }

    /// Waits for the query that answers `request`. Any other request is refused.
    pub(super) async fn answer(
        self,
        request: CodeRequest,
    ) -> Result<(Arc<CodeRequest>, String), ClientFailure> {
        let (request, (sender, mut answer)) = (Arc::new(request), watch::channel(String::new()));
        let (asked, mut answered) = (Arc::clone(&request), answer.clone());
        let visit = async move |RawQuery(query): RawQuery| match query
            .filter(|query| asked.is_answered_by(query))
        {
            Some(query) => {
                sender.send_replace(query);
                (StatusCode::OK, "You can close this page, and go back to the terminal.")
            }
            None => (StatusCode::BAD_REQUEST, "This is not the sign-in that duta is waiting for."),
        };
        let server = axum::serve(self.listener, axum::Router::new().route("/callback", get(visit)));
        let server = server.with_graceful_shutdown(async move { drop(answered.changed().await) });
        let serving = tokio::spawn(server.into_future());
        answer.changed().await.map_err(std::io::Error::other)?;
        let _ = tokio::time::timeout(CLOSE_WAIT, serving).await;
        let query = answer.borrow().clone();
        Ok((request, query))
    }
}
