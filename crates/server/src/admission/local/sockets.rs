//! What the kernel says of a TCP socket on this machine: whose it is, and how to find its process.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;

/// One end of a connection, which some process still has open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SocketInfo {
    pub(super) user: u32,
    pub(super) inode: u64,
}

/// The addresses of a socket, as that socket sees them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SocketEnds {
    pub(super) own: SocketAddr,
    pub(super) remote: SocketAddr,
}

impl SocketEnds {
    /// The kernel files a connection between mapped addresses under IPv4.
    pub(super) fn new(own: SocketAddr, remote: SocketAddr) -> Self {
        Self { own: canonical(own), remote: canonical(remote) }
    }

    pub(super) fn reversed(self) -> Self {
        Self { own: self.remote, remote: self.own }
    }
}

fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// Looks sockets up by netlink's `sock_diag`, which takes microseconds. Where a kernel lacks it, or
/// a sandbox forbids it, the tables under `/proc` are read instead.
#[derive(Default)]
pub(super) struct SocketFinder {
    netlink: Option<OwnedFd>,
    /// Whether netlink has ever found a socket. Until then "none" may mean a missing kernel module.
    is_proven: bool,
}

impl SocketFinder {
    /// `None` if there is no such socket, or it has been closed.
    pub(super) fn find(&mut self, ends: SocketEnds) -> io::Result<Option<SocketInfo>> {
        match sock_diag::find(&mut self.netlink, ends) {
            Ok(found) if found.is_some() || self.is_proven => {
                self.is_proven = true;
                Ok(found)
            }
            _ => Ok(table()?.into_iter().find(|(its, _)| *its == ends).map(|(_, socket)| socket)),
        }
    }
}

/// The ends of every open socket that is connected to `peer`, as `peer` sees them.
pub(super) fn connections_of(peer: SocketAddr) -> io::Result<Vec<SocketEnds>> {
    let ends = table()?.into_iter().map(|(ends, _)| ends.reversed());
    Ok(ends.filter(|ends| ends.own == canonical(peer)).collect())
}

fn table() -> io::Result<Vec<(SocketEnds, SocketInfo)>> {
    let ipv4 = std::fs::read_to_string("/proc/net/tcp")?;
    // A kernel with no IPv6 has no such file.
    let ipv6 = std::fs::read_to_string("/proc/net/tcp6").unwrap_or_default();
    Ok(ipv4.lines().chain(ipv6.lines()).filter_map(row).collect())
}

/// A socket that has been closed has no inode, and is listed as root's, whoever made it.
fn row(line: &str) -> Option<(SocketEnds, SocketInfo)> {
    let fields = Vec::from_iter(line.split_ascii_whitespace());
    let [_, own, remote, _, _, _, _, user, _, inode, ..] = fields[..] else { return None };
    let socket = SocketInfo { user: user.parse().ok()?, inode: inode.parse().ok()? };
    Some((SocketEnds::new(address(own)?, address(remote)?), socket)).filter(|_| socket.inode != 0)
}

/// The host is in hex, as words of 32 bits in the machine's own byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let bytes = hex::decode(host).ok()?;
    let words = bytes.as_chunks().0.iter().map(|word| u32::from_be_bytes(*word).to_ne_bytes());
    let bytes = Vec::from_iter(words.flatten());
    let ipv4 = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
    let host = ipv4.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?;
    Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(target_os = "linux")]
use super::sock_diag;

#[cfg(not(target_os = "linux"))]
mod sock_diag {
    use super::{OwnedFd, SocketEnds, SocketInfo, io};

    pub(super) fn find(_: &mut Option<OwnedFd>, _: SocketEnds) -> io::Result<Option<SocketInfo>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn netlink_and_the_tables_agree_in_every_family_and_neither_finds_a_closed_socket() {
        let (mut netlink, user) = (None, rustix::process::geteuid().as_raw());
        for (bound, dialled) in [
            ("127.0.0.1", "127.0.0.1"),
            ("127.0.0.1", "::ffff:127.0.0.1"),
            ("::ffff:127.0.0.1", "127.0.0.1"),
            ("::1", "::1"),
        ] {
            let listener = match TcpListener::bind((bound, 0)) {
                Err(_) if bound.contains(':') => continue,
                bound => bound.unwrap(),
            };
            let port = listener.local_addr().unwrap().port();
            let Ok(client) = TcpStream::connect((dialled, port)) else { continue };
            let (server, peer) = listener.accept().unwrap();
            let ends = SocketEnds::new(peer, server.local_addr().unwrap());
            let listed = || table().unwrap().into_iter().find(|(its, _)| *its == ends);

            let found = sock_diag::find(&mut netlink, ends).unwrap().unwrap();
            assert_eq!(found.user, user);
            assert_eq!(listed(), Some((ends, found)), "{ends:?}");
            assert!(connections_of(peer).unwrap().contains(&ends));

            drop(client);
            assert_eq!((sock_diag::find(&mut netlink, ends).unwrap(), listed()), (None, None));
            // With no such connection, the kernel answers with whatever listens at that address.
            let unconnected = SocketEnds::new(ends.remote, SocketAddr::new(ends.own.ip(), 1));
            assert_eq!(sock_diag::find(&mut netlink, unconnected).unwrap(), None);
        }
        assert!(netlink.is_some());
    }
}
