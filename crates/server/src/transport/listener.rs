//! The socket that callers connect to, which this process opens or inherits.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};

const BACKLOG: u32 = 4096;
#[cfg(target_os = "linux")]
const UNSENT_BYTES: u32 = 128 << 10;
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

    /// For how much of a drain new connections are left in the socket's queue. The next process
    /// serves them there, where this one would refuse their messages.
    pub(super) fn pause_in_drain(&self) -> Duration {
        if self.is_inherited { KEPT_FOR_NEXT_PROCESS } else { Duration::ZERO }
    }
}

impl From<Listener> for TcpListener {
    fn from(listener: Listener) -> Self {
        listener.socket
    }
}
