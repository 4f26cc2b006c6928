//! The interfaces that a card lists: each binding and version that has a route.

use duta_types::grpc::resume;
use duta_types::{AgentCard, AgentExtension, AgentInterface, Binding, Version};
use http::header::USER_AGENT;
use http::request::Parts;
use url::Url;

use crate::headers::stated_version;

/// Where an agent is reached.
#[derive(Clone, Copy)]
pub(crate) struct AgentLocation<'a> {
    /// The URL of the server's `/`.
    pub(crate) base: &'a str,
    /// The agent's name, which is also its tenant.
    pub(crate) name: &'a str,
    /// Whether the agent is reached at `/`, and not under its name.
    pub(crate) at_root: bool,
    /// Whether the address of gRPC is written as a URL, and not as `host:port`.
    pub(crate) grpc_as_url: bool,
}

impl AgentLocation<'_> {
    pub(crate) fn url(self) -> String {
        match self.at_root {
            true => self.base.to_owned(),
            false => format!("{}/{}", self.base.trim_end_matches('/'), self.name),
        }
    }
}

/// Adds the interfaces to `card`. `versions` and the list are in the order of preference, since a client takes
/// the first interface that it knows.
pub(super) fn advertise(card: &mut AgentCard, location: AgentLocation<'_>, versions: &[Version]) {
    let (url, grpc) = (location.url(), grpc_address(location));
    for &version in versions {
        card.supported_interfaces.extend([
            AgentInterface::new(&url, Binding::JsonRpc, version),
            // Clients append the paths of HTTP+JSON to this URL as it is, so it must not end in a
            // slash.
            AgentInterface::new(url.trim_end_matches('/'), Binding::HttpJson, version),
        ]);
        let Some(address) = &grpc else { continue };
        let mut interface = AgentInterface::new(address, Binding::Grpc, version);
        match version {
            // With neither a path nor a tenant, a call in 0.3 can reach only the root.
            Version::V0_3 if !location.at_root => continue,
            Version::V0_3 => {}
            Version::V1_1 => interface.tenant = location.name.to_owned(),
            _ => {
                interface.tenant = location.name.to_owned();
                let mut resuming = AgentExtension::new(resume::URI);
                resuming.description =
                    "Numbers the events of gRPC streams, to resume from".to_owned();
                card.capabilities.extensions.push(resuming);
            }
        }
        card.supported_interfaces.push(interface);
    }
}

/// Whether the client needs gRPC's address as a URL. Google's ADK refuses a whole card if any of
/// its interfaces is not a URL. Its requests look the same as the Python SDK's, but that SDK's
/// users open gRPC channels in their own code, and so can adapt.
pub(crate) fn needs_urls(head: &Parts) -> bool {
    let agent = head.headers.get(USER_AGENT);
    agent.is_some_and(|agent| agent.as_bytes().starts_with(b"python-httpx"))
        && stated_version(head).is_some()
}

/// The address of gRPC, normally as `host:port`, since the SDKs hand it to their gRPC libraries as
/// it is. Those libraries cannot add a prefix to a path, so a server that is mounted under a path
/// has no such address.
fn grpc_address(location: AgentLocation<'_>) -> Option<String> {
    let base = Url::parse(location.base).ok().filter(|base| base.path() == "/")?;
    if location.grpc_as_url {
        return Some(base.origin().ascii_serialization());
    }
    Some(format!("{}:{}", base.host_str()?, base.port_or_known_default()?))
}
