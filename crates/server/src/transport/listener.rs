//! The socket that callers connect to, which this process opens or inherits.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::{sleep, timeout};

const BACKLOG: u32 = 4096;
#[cfg(target_os = "linux")]
const UNSENT_BYTES: u32 = 128 << 10;
/// The time for the connections that were accepted last to send their requests.
const FIRST_REQUEST_TIME: Duration = Duration::from_millis(100);
/// Longer than a drain that waits for no write.
const KEPT_FOR_NEXT_PROCESS: Duration = Duration::from_secs(2);

/// A listening socket.
#[derive(Debug)]
pub struct Listener {
    pub(super) socket: TcpListener,
    is_inherited: bool,
}

impl Listener {
    /// Listens on `address`.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Self::new(socket.listen(BACKLOG)?, false)
    }

    /// Takes a socket that another process, such as systemd, keeps open across restarts.
    pub fn inherit(socket: std::net::TcpListener) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Self::new(TcpListener::from_std(socket)?, true)
    }

    fn new(socket: TcpListener, is_inherited: bool) -> io::Result<Self> {
        // Connections inherit this. Without it, the system holds megabytes for each client that stops reading.
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&socket).set_tcp_notsent_lowat(UNSENT_BYTES)?;
        Ok(Self { socket, is_inherited })
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Starts `drain`, and returns whether it has ended. On an inherited socket this waits a while for
    /// that, and nothing is accepted meanwhile. The next process then serves the new connections,
    /// where this one would refuse their messages.
    pub(super) async fn start_drain(&self, drain: impl Future<Output = ()>) -> bool {
        if !self.is_inherited {
            return drain.now_or_never().is_some();
        }
        sleep(FIRST_REQUEST_TIME).await;
        timeout(KEPT_FOR_NEXT_PROCESS, drain).await.is_ok()
    }
}

impl From<Listener> for TcpListener {
    fn from(listener: Listener) -> Self {
        listener.socket
    }
}
