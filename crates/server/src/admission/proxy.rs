//! What forwarding headers say. Anyone can send them, so they count only from a trusted proxy.

use std::net::{IpAddr, SocketAddr};

use http::HeaderMap;
use http::uri::Authority;
use ipnet::IpNet;

use crate::SettingsError;

pub(crate) struct TrustedProxies(Vec<IpNet>);

impl TrustedProxies {
    pub(crate) fn new(entries: &[String]) -> Result<Self, SettingsError> {
        let block = |entry: &String| {
            let block = entry.parse().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from));
            block.map_err(|_| SettingsError::TrustedProxy(entry.clone()))
        };
        entries.iter().map(block).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn trusts(&self, peer: Option<IpAddr>) -> bool {
        peer.is_some_and(|peer| self.0.iter().any(|block| block.contains(&peer.to_canonical())))
    }

    /// The caller's address: the last in the chain that is no trusted proxy's. The caller
    /// can forge those before it. `Forwarded` is not read, since most proxies pass it on unchecked.
    pub(crate) fn client(&self, headers: &HeaderMap, peer: Option<IpAddr>) -> Option<IpAddr> {
        let mut client = peer;
        let mut hops = entries(headers, "x-forwarded-for").rev();
        while self.trusts(client)
            && let Some(hop) = hops.next().and_then(address)
        {
            client = Some(hop);
        }
        client
    }
}

/// The scheme and the host that a proxy says it was reached at.
pub(crate) fn forwarded_origin(headers: &HeaderMap) -> (Option<&str>, Option<Authority>) {
    let scheme = entries(headers, "x-forwarded-proto").next();
    let host = entries(headers, "x-forwarded-host").next_back();
    (
        scheme.filter(|scheme| matches!(*scheme, "http" | "https")),
        host.filter(|host| !host.contains('@')).and_then(|host| host.parse().ok()),
    )
}

fn entries<'a>(headers: &'a HeaderMap, name: &str) -> impl DoubleEndedIterator<Item = &'a str> {
    let lines = headers.get_all(name).into_iter();
    let entries = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b','));
    entries.map(|entry| str::from_utf8(entry).unwrap_or_default().trim())
}

/// Some proxies add the port.
fn address(hop: &str) -> Option<IpAddr> {
    hop.parse().or_else(|_| hop.parse::<SocketAddr>().map(|socket| socket.ip())).ok()
}
