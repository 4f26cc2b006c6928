//! The guard of a server that has no `auth`: only its own user's programs on this machine may call.
//!
//! A loopback peer is not proof of that. It may be a browser that a web page is steering, or a
//! tunnel or proxy that lets the world in. Headers show the first and some of the second, and the
//! kernel is asked about the rest.

mod peer;
mod processes;
#[cfg(target_os = "linux")]
mod sock_diag;
mod sockets;

use std::net::IpAddr;

use duta_types::{Error, ErrorKind};
use http::header::{HOST, ORIGIN};
use http::request::Parts;
use http::uri::{Authority, Uri};

pub(crate) use peer::{ForeignPeer, LocalPeers};

use crate::cors::Cors;

const FORWARDING: [&str; 6] =
    ["forwarded", "via", "x-real-ip", "x-client-ip", "cf-connecting-ip", "true-client-ip"];

pub(super) fn check(head: &Parts, peer: Option<IpAddr>, cors: &Cors) -> Result<(), Error> {
    check_headers(head, peer, cors)?;
    head.extensions.get::<ForeignPeer>().map_or(Ok(()), |foreign_peer| Err(denied(foreign_peer)))
}

/// The part of [`check`] that any user of this machine passes.
pub(super) fn check_headers(head: &Parts, peer: Option<IpAddr>, cors: &Cors) -> Result<(), Error> {
    let forwards = |name: &str| name.starts_with("x-forwarded-") || FORWARDING.contains(&name);
    let local_origin = |origin: &http::HeaderValue| {
        cors.allows(origin)
            || Uri::try_from(origin.as_bytes())
                .is_ok_and(|origin| origin.host().is_some_and(is_loopback))
    };
    let cause = match peer {
        None => {
            "the peer's address is unknown (in axum, use `into_make_service_with_connect_info`)"
        }
        Some(peer) if !peer.to_canonical().is_loopback() => {
            "this request came from another machine"
        }
        _ if !authority(head).is_some_and(|host| is_loopback(host.host())) => {
            "this request's Host is foreign"
        }
        _ if !head.headers.get_all(ORIGIN).iter().all(local_origin) => {
            "this request's Origin is foreign"
        }
        _ if head.headers.keys().any(|name| forwards(name.as_str())) => {
            "this request came through a proxy"
        }
        _ => return Ok(()),
    };
    Err(denied(cause))
}

fn denied(cause: impl std::fmt::Display) -> Error {
    let message = format!(
        "with no `auth` configured, only this machine may call, as the user who runs the server, \
         and {cause}. To let others in, configure an API key (`duta key create`), or set \
         `auth.public = true`"
    );
    Error::new(ErrorKind::PermissionDenied, message)
}

/// The host and port that the request was addressed to.
pub(crate) fn authority(head: &Parts) -> Option<Authority> {
    let header = || Authority::try_from(head.headers.get(HOST)?.as_bytes()).ok();
    head.uri.authority().cloned().or_else(header).filter(|host| !host.as_str().contains('@'))
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    address.is_ok_and(|address| address.to_canonical().is_loopback())
        || host.eq_ignore_ascii_case("localhost")
}
