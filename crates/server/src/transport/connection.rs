//! One connection, in HTTP/1 or HTTP/2.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use duta_engine::overload::Offload;
use futures_util::future::{Either, select};
use http::Request;
use http::header::CONNECTION;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::watchdog::{CloseReason, ConnectionStream, Watchdog};
use crate::admission::{ClientCertificate, ForeignPeer};
use crate::body::Standing;
use crate::{ServerState, Service, ServiceExt};

/// Bounds a request's headers, and what is buffered for a slow reader.
const BUFFER_BYTES: usize = 64 << 10;
/// How long HTTP/2 may be silent before it is pinged. gRPC has no other way to keep a stream alive.
const PING_AFTER: Duration = Duration::from_secs(15);
/// While calls wait for the cores, a refusal is held back for this long. A client that ignores
/// `Retry-After` could otherwise keep them busy with refusing it.
const REFUSAL_DELAY: Duration = Duration::from_millis(35);
/// The most streams on one connection. A gRPC client uses a single connection, so this is above the
/// default `max_streams`. The client then gets that limit's error and does not just wait.
const HTTP2_STREAMS: u32 = 2048;

static HTTP: LazyLock<Builder<TokioExecutor>> = LazyLock::new(|| {
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(BUFFER_BYTES);
    let mut http2 = builder.http2();
    http2.timer(TokioTimer::new());
    http2.keep_alive_interval(PING_AFTER).keep_alive_timeout(PING_AFTER * 4);
    http2.max_concurrent_streams(HTTP2_STREAMS).max_send_buf_size(BUFFER_BYTES);
    http2.max_header_list_size(BUFFER_BYTES as u32);
    // With the default limit, 20 calls that are canceled at once would close the whole connection.
    http2.max_pending_accept_reset_streams(HTTP2_STREAMS as usize);
    builder
});

/// What is known of the other end, for as long as the connection lasts.
#[derive(Clone, Copy)]
struct ConnectionPeer {
    address: IpAddr,
    foreign_peer: Option<ForeignPeer>,
}

/// Serves a connection on a Tokio task of its own. There is a kind of task for TLS, so that a plain
/// connection holds no room for that.
pub(super) fn spawn(
    stream: TcpStream,
    peer: SocketAddr,
    service: &Service,
    watchdog: Arc<Watchdog>,
) {
    let _ = stream.set_nodelay(true);
    let ServerState { authenticator, shared, .. } = &*service.state();
    let foreign_peer = authenticator.foreign_peer(peer, stream.local_addr().ok());
    let (peer, service) = (ConnectionPeer { address: peer.ip(), foreign_peer }, service.clone());
    match shared.tls {
        Some(_) => shared.connections.spawn(serve_tls(stream, peer, service, watchdog)),
        None => shared.connections.spawn(serve_http(stream, peer, None, service, watchdog)),
    };
}

async fn serve_tls(
    stream: TcpStream,
    peer: ConnectionPeer,
    service: Service,
    watchdog: Arc<Watchdog>,
) {
    let shared = Arc::clone(&service.state().shared);
    let Some(tls) = &shared.tls else { return };
    let handshake = timeout(service.state().limits.header_timeout, tls.accept(stream));
    let shaken = tokio::select! {
        stream = handshake => stream.ok().flatten().map(Box::new),
        () = watchdog.evicted() => None,
    };
    if let Some(stream) = shaken {
        let chain = stream.get_ref().1.peer_certificates();
        let certificate = chain.map(ClientCertificate::new).map(Arc::new);
        serve_http(stream, peer, certificate, service, watchdog).await;
    }
}

async fn serve_http(
    stream: impl ConnectionStream,
    peer: ConnectionPeer,
    certificate: Option<Arc<ClientCertificate>>,
    service: Service,
    watchdog: Arc<Watchdog>,
) {
    let socket = TokioIo::new(watchdog.watch(stream));
    let handler = service_fn(|mut request: Request<Incoming>| {
        if let Some(certificate) = &certificate {
            request.extensions_mut().insert(Arc::clone(certificate));
        }
        if let Some(foreign_peer) = peer.foreign_peer {
            request.extensions_mut().insert(foreign_peer);
        }
        // The rest of a refused body may come after its reply, and is not the next request.
        let request = request.map(|body| watchdog.begin().during(body));
        let (service, busy) = (service.clone(), watchdog.begin());
        // The future is boxed, or each idle connection would hold room for the largest request's
        // state.
        Offload::new(Box::pin(async move {
            let reply = service.handle(request, Some(peer.address)).await;
            let is_refusal = reply.body().standing() == Standing::Refused;
            let reply = busy.replying(reply);
            if is_refusal
                && !reply.headers().contains_key(CONNECTION)
                && service.state().shared.load_shedder.waiting() > 0
            {
                sleep(REFUSAL_DELAY).await;
            }
            Ok::<_, Infallible>(reply)
        }))
    });
    let mut connection = pin!(HTTP.serve_connection(socket, handler));
    while let Either::Right((CloseReason::Idle | CloseReason::Shutdown, _)) =
        select(connection.as_mut(), watchdog.ended()).await
    {
        connection.as_mut().graceful_shutdown();
    }
}
