//! Accepts the admin listener's connections. Their number and their idle time are limited, so that
//! strangers cannot use up the file descriptors that callers need.

use std::sync::Arc;

use axum::Router;
use axum::extract::ConnectInfo;
use duta_engine::overload::admin_connections;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tower_service::Service as _;

use crate::{Service, ServiceExt};

/// A connection is closed once it has gone `header_timeout` with no request.
pub(super) async fn serve(mut listener: TcpListener, routes: Router, service: &Service) {
    let slots = Arc::new(Semaphore::new(admin_connections()));
    while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
        let (stream, peer) = axum::serve::Listener::accept(&mut listener).await;
        let (routes, header_timeout) = (routes.clone(), service.state().limits.header_timeout);
        let handler = service_fn(move |mut request: http::Request<_>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            routes.clone().call(request)
        });
        tokio::spawn(async move {
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(header_timeout);
            let _ = http.serve_connection(TokioIo::new(stream), handler).await;
            drop(slot);
        });
    }
}
