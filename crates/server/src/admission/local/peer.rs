//! Whether the other end of a loopback connection is a program of the user who runs the server.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::processes::{self, ProxyProcesses, SocketHolders};
use super::sockets::{self, SocketEnds, SocketFinder, SocketInfo};

/// How many of a host application's connections are remembered.
const MAX_KNOWN: usize = 4096;
/// About the time that it takes to look through a hundred descriptors.
const SLOW_SEARCH: Duration = Duration::from_micros(200);

/// Why a connection is not the local caller's. Its requests carry this as an extension.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum ForeignPeer {
    #[error("this connection is another user's, as a proxy's would be")]
    OtherUser,
    #[error("this connection is from {0}, which relays the requests of others")]
    Proxy(&'static str),
    #[error("this connection is from a program that cannot be seen, as in another container")]
    Hidden,
    #[error("the other end of this connection is not open on this machine")]
    Closed,
    #[error("the system does not say whose connection this is ({0})")]
    Unknown(io::ErrorKind),
}

impl From<io::Error> for ForeignPeer {
    fn from(error: io::Error) -> Self {
        Self::Unknown(error.kind())
    }
}

/// Asks the kernel about peers. Nothing here waits for a disk or a network.
#[derive(Default)]
pub(crate) struct LocalPeers {
    sockets: SocketFinder,
    proxies: ProxyProcesses,
    holders: SocketHolders,
    /// The sockets of each peer that has passed [`Self::check_request`].
    known: HashMap<SocketAddr, Vec<(SocketEnds, SocketInfo)>>,
}

impl LocalPeers {
    /// Checks a connection that has just been accepted at the address `own`.
    pub(crate) fn check_connection(
        &mut self,
        peer: SocketAddr,
        own: SocketAddr,
    ) -> Result<(), ForeignPeer> {
        self.check(SocketEnds::new(peer, own)).map(drop)
    }

    /// Checks a request on a host application's listener, which tells neither the address that was
    /// dialled nor when a connection starts. One port may be connected to several addresses, so each
    /// of its sockets must pass. It may also be used again, so they must still be the same sockets.
    pub(crate) fn check_request(&mut self, peer: SocketAddr) -> Result<(), ForeignPeer> {
        let mut is_same = |(ends, socket): &(SocketEnds, SocketInfo)| {
            self.sockets.find(*ends).is_ok_and(|found| found == Some(*socket))
        };
        if self.known.get(&peer).is_some_and(|sockets| sockets.iter().all(&mut is_same)) {
            return Ok(());
        }
        let connections = sockets::connections_of(peer)?.into_iter();
        let sockets = connections.map(|ends| self.check(ends).map(|socket| (ends, socket)));
        let sockets = sockets.collect::<Result<Vec<_>, _>>()?;
        if sockets.is_empty() {
            return Err(ForeignPeer::Closed);
        }
        if self.known.len() >= MAX_KNOWN {
            self.known.clear();
        }
        self.known.insert(peer, sockets);
        Ok(())
    }

    fn check(&mut self, ends: SocketEnds) -> Result<SocketInfo, ForeignPeer> {
        let socket = self.sockets.find(ends)?.ok_or(ForeignPeer::Closed)?;
        // Root is no exception, since proxies and port forwarders often run as root.
        if socket.user != rustix::process::geteuid().as_raw() {
            return Err(ForeignPeer::OtherUser);
        }
        self.check_holder(socket)?;
        // A proxy that closed its end just before it was looked into has been missed.
        self.sockets.find(ends)?.filter(|now| now.inode == socket.inode).ok_or(ForeignPeer::Closed)
    }

    /// Checks that the process which holds `socket` is no proxy.
    fn check_holder(&mut self, socket: SocketInfo) -> Result<(), ForeignPeer> {
        let proxies = self.proxies.of(socket.user)?;
        let holder = self.holders.last_if_holding(socket.inode);
        if holder.is_some_and(|pid| proxies.iter().all(|proxy| proxy.pid != pid)) {
            return Ok(());
        }
        let (mut may_be_hidden, started) = (processes::may_be_hidden(), Instant::now());
        for proxy in proxies {
            match processes::descriptor(proxy.pid, socket.inode) {
                Ok(Some(_)) => return Err(ForeignPeer::Proxy(proxy.name)),
                Ok(None) => {}
                Err(_) => may_be_hidden = true,
            }
        }
        // Looking through every process is slow. It is done where a proxy could be missed, and where
        // knowing the holder spares its next connections a search of a busy proxy.
        let must_search = may_be_hidden || started.elapsed() > SLOW_SEARCH;
        if must_search && !self.holders.any_holds(socket.inode)? && may_be_hidden {
            return Err(ForeignPeer::Hidden);
        }
        Ok(())
    }
}
