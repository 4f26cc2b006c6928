//! What an operator decides about a server.

use std::collections::BTreeMap;

use duta_types::Version;

use crate::{AdminSettings, Auth, RequestLimits, Tls};

/// How a server presents its agents, and to whom.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The URL that cards advertise. By default, it is the address that is listened on.
    pub public_url: Option<String>,
    /// The versions of the protocol that are served.
    pub versions: Vec<Version>,
    /// The agents that speak AIP, each with its `senderId`.
    pub aip: BTreeMap<String, String>,
    /// The agent at `/`. A lone agent is there by default.
    pub root: Option<String>,
    /// Who may call.
    pub auth: Auth,
    /// Bounds on requests.
    pub limits: RequestLimits,
    /// Whether callers may register webhooks.
    pub webhooks: bool,
    /// With these files, the listener speaks TLS.
    pub tls: Option<Tls>,
    /// The addresses and CIDR blocks whose forwarding headers are trusted.
    pub trusted_proxies: Vec<String>,
    /// The origins of the web pages that may call, or `*`.
    pub cors_origins: Vec<String>,
    /// Who may use the admin listener.
    pub admin: AdminSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            public_url: None,
            versions: vec![Version::V1_0, Version::V0_3],
            aip: BTreeMap::new(),
            root: None,
            auth: Auth::default(),
            limits: RequestLimits::default(),
            webhooks: true,
            tls: None,
            trusted_proxies: Vec::new(),
            cors_origins: Vec::new(),
            admin: AdminSettings::default(),
        }
    }
}
