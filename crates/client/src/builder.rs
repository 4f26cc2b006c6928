//! A client's options, and the steps from a card reference to a client.

use std::path::PathBuf;
use std::time::Duration;

use duta_net::{Connector, Egress};
use duta_types::{AgentCard, Binding, Version};

use crate::card::Reference;
use crate::credentials::Credentials;
use crate::follow::Pace;
use crate::interface::{Home, Wanted};
use crate::link::Link;
use crate::wire::Transport;
use crate::{Client, ClientError};

/// The options of a [`Client`]. A bad one is reported by [`connect`](Self::connect).
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    reference: String,
    credentials: Credentials,
    wanted: Wanted,
    trusted_origins: Vec<String>,
    egress: Vec<String>,
    ca_files: Vec<PathBuf>,
    insecure: bool,
    pace: Pace,
    max_reply: usize,
}

impl ClientBuilder {
    pub(crate) fn new(reference: &str) -> Self {
        Self {
            reference: reference.to_owned(),
            credentials: Credentials::default(),
            wanted: Wanted::default(),
            trusted_origins: Vec::new(),
            egress: Vec::new(),
            ca_files: Vec::new(),
            insecure: false,
            pace: Pace::default(),
            max_reply: 32 << 20,
        }
    }

    /// Signs in with a bearer token.
    pub fn bearer(mut self, token: impl Into<String>) -> Self {
        self.credentials.bearer = Some(token.into().into());
        self
    }

    /// Signs in with an API key, sent where the card says, or else as `X-API-Key`.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.credentials.api_key = Some(key.into().into());
        self
    }

    /// Adds a service parameter. Unless its name starts with `A2A-`, it is guarded as a credential.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.credentials.headers.push((name.into(), value.into().into()));
        self
    }

    /// Prefers this binding, after those already preferred. One that the card lacks is skipped.
    pub fn prefer(mut self, binding: Binding) -> Self {
        self.wanted.bindings.push(binding);
        self
    }

    /// Speaks this version only. The default is the highest that both sides have.
    pub fn version(mut self, version: Version) -> Self {
        self.wanted.version = Some(version);
        self
    }

    /// Lets the card lead the client, with its credentials, to an origin such as `https://a.example`.
    pub fn trust_origin(mut self, origin: impl Into<String>) -> Self {
        self.trusted_origins.push(origin.into());
        self
    }

    /// Lets the card or a redirect name a private `HOST`, `HOST:PORT` or CIDR block.
    pub fn egress_allow(mut self, rule: impl Into<String>) -> Self {
        self.egress.push(rule.into());
        self
    }

    /// Trusts the CA certificates in this PEM file, beside the system's own.
    pub fn ca_cert(mut self, file: impl Into<PathBuf>) -> Self {
        self.ca_files.push(file.into());
        self
    }

    /// Accepts any TLS certificate. For development only.
    pub fn insecure(self) -> Self {
        Self { insecure: true, ..self }
    }

    /// Polls at this fixed interval. By default the interval grows from 100 ms to 2 s.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.pace.interval = Some(interval);
        self
    }

    /// How long a task is still followed while its agent cannot be reached. The default is 60 s.
    pub fn reconnect_for(mut self, patience: Duration) -> Self {
        self.pace.patience = patience;
        self
    }

    /// The most bytes in a card, a reply or an event, decompressed. The default is 32 MiB.
    pub fn max_reply(self, bytes: usize) -> Self {
        Self { max_reply: bytes, ..self }
    }

    /// Reads the card alone, whether or not this client can call the agent.
    pub async fn card(&self) -> Result<AgentCard, ClientError> {
        Ok(self.resolve(&self.connector().await?).await?.0)
    }

    /// Reads the card and chooses an interface.
    pub async fn connect(self) -> Result<Client, ClientError> {
        let connector = self.connector().await?;
        let (card, home) = self.resolve(&connector).await?;
        let chosen = home.choose(&card, &self.wanted, self.credentials.has_secret())?;
        connector.check(&chosen.url, chosen.trust).map_err(ClientError::net)?;
        let stamp = self.credentials.stamp(Some(&card), chosen.wire.version())?;
        tracing::debug!(wire = ?chosen.wire, trust = ?chosen.trust, "chose an interface");
        let link = Link { connector, trust: chosen.trust, stamp, max_reply: self.max_reply };
        let transport = Transport::new(chosen.wire, chosen.url, &chosen.interface.tenant, link);
        Ok(Client::new(card, chosen.interface, transport, self.pace))
    }

    async fn resolve(&self, connector: &Connector) -> Result<(AgentCard, Home), ClientError> {
        let reference = Reference::parse(&self.reference).await?;
        let home = Home::new(reference.url(), &self.trusted_origins)?;
        let stamp = self.credentials.stamp(None, self.wanted.version.unwrap_or(Version::V1_0))?;
        let (card, served_from) = reference.read(connector, &stamp, self.max_reply).await?;
        Ok((card, home.served_from(served_from)))
    }

    async fn connector(&self) -> Result<Connector, ClientError> {
        let rules = self.egress.iter().map(|rule| {
            rule.parse().map_err(|why| ClientError::option(format!("egress rule {rule:?}: {why}")))
        });
        let egress: Egress = rules.collect::<Result<_, _>>()?;
        let mut connector = Connector::new(egress).map_err(ClientError::net)?;
        for file in &self.ca_files {
            let unusable = |why: &dyn std::fmt::Display| {
                ClientError::option(format!("cannot use the CA file {}: {why}", file.display()))
            };
            let pem = tokio::fs::read(file).await.map_err(|why| unusable(&why))?;
            connector = connector.trusting(&pem).ok_or_else(|| unusable(&"no PEM certificate"))?;
        }
        Ok(if self.insecure { connector.insecure() } else { connector })
    }
}
