//! The listener: accepting connections, and stopping without losing a reply.

mod connection;
mod tls;
mod watchdog;
mod watchdog_timer;

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub use tls::Tls;
pub(crate) use tls::TlsTerminator;

use crate::{Service, ServiceExt};
use watchdog_timer::WatchdogTimer;

const BACKLOG: u32 = 4096;
/// How long connections get to send their last replies, once no task is running.
const FLUSH_TIME: Duration = Duration::from_secs(2);

/// Listens on `address`.
pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until `stop` resolves, and then drains. `hurry` cuts the drain short.
///
/// The port stays open while it drains, so that `/ping` says so and tasks can still be read.
pub async fn serve(
    listener: TcpListener,
    service: Service,
    stop: impl Future<Output = ()>,
    hurry: impl Future<Output = ()>,
) {
    let connections = TaskTracker::new();
    let mut watchdog_timer = WatchdogTimer::new(service.state().limits.header_timeout);
    let _reloading = AbortOnDropHandle::new(tokio::spawn({
        let service = service.clone();
        async move {
            if let Some(tls) = &service.state().tls {
                tls.reload_on_change(&service.state().authenticator).await;
            }
        }
    }));
    let mut drained = pin!(async {
        stop.await;
        service.engine().drain(hurry).await;
    });
    loop {
        let accepted = tokio::select! {
            () = &mut drained => break,
            () = watchdog_timer.tick() => continue,
            accepted = listener.accept() => accepted,
        };
        match accepted {
            Ok((stream, peer)) => {
                let watchdog = watchdog_timer.watchdog();
                connections.spawn(connection::serve(stream, peer, service.clone(), watchdog));
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                // Most likely there is no file descriptor left, and trying again at once would spin.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }
    drop(listener);
    watchdog_timer.shut_down();
    connections.close();
    let _ = tokio::time::timeout(FLUSH_TIME, connections.wait()).await;
    service.engine().close().await;
}
