//! The listener: accepting connections, and stopping without losing a reply.

mod connection;
mod connections;
mod listener;
mod tls;
mod watchdog;

use std::io;
use std::mem::take;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

pub use listener::Listener;
pub use tls::Tls;
pub(crate) use tls::TlsTerminator;

use crate::{Service, ServiceExt};
use connections::Connections;

/// How long a full listener waits for the connections that it has asked to close.
const EVICTION_PAUSE: Duration = Duration::from_millis(10);
/// How long connections get to send their last replies, once no task is running.
const FLUSH_TIME: Duration = Duration::from_secs(2);

/// Serves until `stop` resolves, and then drains. `hurry` cuts the drain short.
///
/// The port stays open while it drains, so that `/ping` says so and tasks can still be read.
pub async fn serve(
    listener: Listener,
    service: Service,
    stop: impl Future<Output = ()>,
    hurry: impl Future<Output = ()>,
) {
    let shared = Arc::clone(&service.state().shared);
    let (open, load_shedder) = (&shared.connections, &shared.load_shedder);
    let mut connections = Connections::new(&service.state().limits);
    let _reloading = AbortOnDropHandle::new(tokio::spawn({
        let (shared, authenticator) = (Arc::clone(&shared), service.state().authenticator.clone());
        async move {
            if let Some(tls) = &shared.tls {
                tls.reload_on_change(&authenticator).await;
            }
        }
    }));
    let (mut stop, mut is_draining) = (pin!(stop), false);
    let mut drained = pin!(service.engine().drain(hurry));
    let mut is_out_of_descriptors = false;
    loop {
        connections.set_timeouts(&service.state().limits);
        let max_connections = load_shedder.connections().capacity;
        // One connection too many is accepted, so that none is closed unless somebody is waiting.
        let is_full = take(&mut is_out_of_descriptors) || open.len() > max_connections;
        match is_full {
            true => connections.make_room(load_shedder.waiting() > 0),
            false => connections.note_room(),
        }
        let accepted = tokio::select! {
            () = &mut stop, if !is_draining => {
                is_draining = true;
                match listener.start_drain(&mut drained).await {
                    true => break,
                    false => continue,
                }
            }
            () = &mut drained, if is_draining => break,
            () = connections.tick() => continue,
            () = sleep(EVICTION_PAUSE), if is_full => continue,
            accepted = listener.socket.accept(), if !is_full => accepted,
        };
        match accepted {
            Ok((stream, peer)) => connection::spawn(stream, peer, &service, connections.watchdog()),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                // Most likely there is no file descriptor left, and trying again at once would spin.
                tracing::warn!("cannot accept a connection: {error}");
                is_out_of_descriptors = true;
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    connections.shut_down();
    open.close();
    let _ = timeout(FLUSH_TIME, open.wait()).await;
    service.engine().close().await;
}
