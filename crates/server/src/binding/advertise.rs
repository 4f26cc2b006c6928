//! What a card says of the bindings. It lists the wires that have routes, and no other.

use duta_types::{AgentCard, AgentInterface, Binding, Version};

/// Newest first, since a client takes the first interface that it knows.
const WIRES: [(Binding, Version); 3] = [
    (Binding::JsonRpc, Version::V1_0),
    (Binding::HttpJson, Version::V1_0),
    (Binding::JsonRpc, Version::V0_3),
];

/// Where an agent is reached.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    /// The URL of the server's `/`.
    pub(crate) base: &'a str,
    /// The agent's name, which is also its tenant.
    pub(crate) name: &'a str,
    /// Whether it is reached at `/`, and not under its name.
    pub(crate) at_root: bool,
}

impl Place<'_> {
    pub(crate) fn url(self) -> String {
        match self.at_root {
            true => self.base.to_owned(),
            false => format!("{}/{}", self.base.trim_end_matches('/'), self.name),
        }
    }
}

pub(crate) fn advertise(card: &mut AgentCard, place: Place<'_>, versions: &[Version]) {
    let url = place.url();
    let served = WIRES.into_iter().filter(|(_, version)| versions.contains(version));
    let interface = |(binding, version)| match binding {
        // Clients add the paths of HTTP+JSON to its URL as it is.
        Binding::HttpJson => AgentInterface::new(url.trim_end_matches('/'), binding, version),
        _ => AgentInterface::new(&url, binding, version),
    };
    card.supported_interfaces = served.map(interface).collect();
}
