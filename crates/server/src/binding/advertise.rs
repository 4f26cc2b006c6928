//! What a card says of the bindings. It lists the wires that have routes, and no other.

use duta_types::grpc::resume;
use duta_types::{AgentCard, AgentExtension, AgentInterface, Binding, Version};
use http::header::USER_AGENT;
use http::request::Parts;
use url::Url;

/// Where an agent is reached.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    /// The URL of the server's `/`.
    pub(crate) base: &'a str,
    /// The agent's name, which is also its tenant.
    pub(crate) name: &'a str,
    /// Whether it is reached at `/`, and not under its name.
    pub(crate) at_root: bool,
    /// Whether the address of gRPC is written as a URL, and not as `host:port`.
    pub(crate) grpc_as_url: bool,
}

impl Place<'_> {
    pub(crate) fn url(self) -> String {
        match self.at_root {
            true => self.base.to_owned(),
            false => format!("{}/{}", self.base.trim_end_matches('/'), self.name),
        }
    }
}

/// `versions` are newest first, and so is the list, since a client takes the first that it knows.
pub(crate) fn advertise(card: &mut AgentCard, place: Place<'_>, versions: &[Version]) {
    let (url, grpc) = (place.url(), grpc_address(place));
    for &version in versions {
        card.supported_interfaces.extend([
            AgentInterface::new(&url, Binding::JsonRpc, version),
            // Clients add the paths of HTTP+JSON to its URL as it is.
            AgentInterface::new(url.trim_end_matches('/'), Binding::HttpJson, version),
        ]);
        let Some(address) = &grpc else { continue };
        let mut interface = AgentInterface::new(address, Binding::Grpc, version);
        match version {
            // With neither a path nor a tenant, a call in 0.3 can reach only the root.
            Version::V0_3 if !place.at_root => continue,
            Version::V0_3 => {}
            _ => {
                interface.tenant = place.name.to_owned();
                let mut resuming = AgentExtension::new(resume::URI);
                resuming.description =
                    "Numbers the events of gRPC streams, to resume from".to_owned();
                card.capabilities.extensions.push(resuming);
            }
        }
        card.supported_interfaces.push(interface);
    }
}

/// Google's ADK refuses a whole card if any interface on it is not a URL. Its requests cannot be told
/// from the Python SDK's, whose users at least open gRPC channels with code of their own.
pub(crate) fn needs_urls(head: &Parts) -> bool {
    let agent = head.headers.get(USER_AGENT);
    agent.is_some_and(|agent| agent.as_bytes().starts_with(b"python-httpx"))
        && super::stated_version(head).is_some()
}

/// `host:port`, since the SDKs hand it to their gRPC libraries as it is. Those call a service's path
/// and no other, so a server that is mounted under a path has no such address.
fn grpc_address(place: Place<'_>) -> Option<String> {
    let base = Url::parse(place.base).ok().filter(|base| base.path() == "/")?;
    if place.grpc_as_url {
        return Some(base.origin().ascii_serialization());
    }
    Some(format!("{}:{}", base.host_str()?, base.port_or_known_default()?))
}
