//! Asking Linux about one TCP socket, with the messages that `sock_diag(7)` describes.

use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::netlink::SOCK_DIAG;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use super::sockets::{SocketEnds, SocketInfo};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const IPPROTO_TCP: u8 = 6;
const TCP_LISTEN: u8 = 10;
const REQUEST_BYTES: u32 = 72;

// The places of a reply's fields, counted from the start of its netlink header.
const KIND: usize = 4;
const ERROR: usize = 16;
const STATE: usize = 17;
const USER: usize = 80;
const INODE: usize = 84;

/// `netlink` is kept between calls. After an error it is dropped, so no reply is read out of turn.
pub(super) fn find(
    netlink: &mut Option<OwnedFd>,
    ends: SocketEnds,
) -> io::Result<Option<SocketInfo>> {
    let open = || {
        let (family, kind) = (AddressFamily::NETLINK, SocketType::DGRAM);
        rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, Some(SOCK_DIAG))
    };
    let channel = netlink.take().map_or_else(open, Ok)?;
    rustix::net::send(&channel, &request(ends), SendFlags::DONTWAIT)?;
    // The kernel has queued its reply by the time that `send` returns.
    let mut reply = [0; 1024];
    let (length, _) = rustix::net::recv(&channel, &mut reply[..], RecvFlags::DONTWAIT)?;
    let found = read(&reply[..length]).ok_or(io::ErrorKind::InvalidData)?;
    *netlink = Some(channel);
    Ok(found)
}

/// A netlink header, and an `inet_diag_req_v2`.
fn request(SocketEnds { own, remote }: SocketEnds) -> Vec<u8> {
    let family = if own.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let padded = |address| match address {
        IpAddr::V4(address) => (u128::from(address.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(address) => address.octets(),
    };
    let (sequence_and_sender, any_state, any_interface, any_cookie) =
        ([0; 8], [0xff; 4], [0; 4], [0xff; 8]);
    [
        &REQUEST_BYTES.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &sequence_and_sender,
        &[family.as_raw() as u8, IPPROTO_TCP, 0, 0],
        &any_state,
        &own.port().to_be_bytes(),
        &remote.port().to_be_bytes(),
        &padded(own.ip()),
        &padded(remote.ip()),
        &any_interface,
        &any_cookie,
    ]
    .concat()
}

/// The outer `None` means that the reply neither describes a socket nor says that there is none.
fn read(reply: &[u8]) -> Option<Option<SocketInfo>> {
    if u16::from_ne_bytes(field(reply, KIND)?) != SOCK_DIAG_BY_FAMILY {
        let error = i32::from_ne_bytes(field(reply, ERROR)?);
        return (error == -Errno::NOENT.raw_os_error()).then_some(None);
    }
    let socket = SocketInfo {
        user: u32::from_ne_bytes(field(reply, USER)?),
        inode: u32::from_ne_bytes(field(reply, INODE)?).into(),
    };
    // A closed socket is reported as root's, and a listener stands in for a connection that is gone.
    let is_open = socket.inode != 0 && *reply.get(STATE)? != TCP_LISTEN;
    Some(is_open.then_some(socket))
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
