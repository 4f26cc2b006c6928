//! An agent as it really answers, for whoever judges it: a request goes out once, with no version of
//! its own, and its reply comes back unread. Credentials and addresses are guarded as for any call.

use std::path::Path;

use duta_net::{Connector, Request, Response, Trust};
use duta_types::{AgentCard, AgentInterface, Binding, Version};
use url::Url;

pub use crate::client::fresh_id;
use crate::interface::{Chosen, Home, is_http};
use crate::link::Link;
pub use crate::link::{RawEvent, RawEvents, shown};
use crate::reference::Reference;
pub use crate::reference::places;
use crate::wire::{Transport, Wire};
use crate::{ClientBuilder, ClientError, ClientErrorKind, Inspection};

/// One caller's way to an agent.
#[derive(Debug)]
pub struct Visit {
    options: ClientBuilder,
    connector: Connector,
    reference: Reference,
}

/// One interface of it.
#[derive(Debug)]
pub struct Line(Transport);

impl ClientBuilder {
    /// A pinned agent has to show its key first, as it does to a client.
    #[doc(hidden)]
    pub async fn visit(self) -> Result<Visit, ClientError> {
        if self.pin.is_some() {
            self.card().await?;
        }
        let (connector, reference) =
            (self.connector().await?, Reference::parse(&self.reference).await?);
        // Options that cannot be used are reported now.
        self.credentials.stamp(None, Version::V1_0)?;
        Home::new(None, &self.trusted_origins)?;
        Ok(Visit { options: self, connector, reference })
    }

    /// The same agent, with no credential and no pin.
    #[doc(hidden)]
    pub fn signed_out(mut self) -> Self {
        if let Ok(mut url) = Url::parse(&self.reference)
            && is_http(&url)
            && url.set_username("").and(url.set_password(None)).is_ok()
        {
            self.reference = url.into();
        }
        Self { credentials: self.credentials.signed_out(), pin: None, ..self }
    }
}

impl Visit {
    /// The card's file, if the agent was named by one.
    pub fn file(&self) -> Option<&Path> {
        match &self.reference {
            Reference::File(path) => Some(path),
            Reference::Url(_) => None,
        }
    }

    /// That file's content.
    pub async fn read_file(&self, limit: usize) -> Result<Vec<u8>, ClientError> {
        crate::card::file_bytes(self.file().unwrap_or(Path::new("")), limit).await
    }

    /// Where the card may be, in the order to try.
    pub fn places(&self) -> Vec<Url> {
        self.reference.url().map(places).unwrap_or_default()
    }

    /// Whether its calls ask for this extension.
    pub fn activates(&self, uri: &str) -> bool {
        self.options.credentials.extensions.iter().any(|own| own == uri)
    }

    /// Sends a request to the origin that the user named, with this caller's credentials alone.
    pub async fn get(&self, mut request: Request) -> Result<Response, ClientError> {
        if let Some(own) = self.reference.url() {
            let _ = (
                request.url.set_username(own.username()),
                request.url.set_password(own.password()),
            );
        }
        self.link(None, Version::V1_0, Trust::Typed)?.send(request).await
    }

    /// Checks a card's signatures against its origin's keys.
    pub async fn inspect(
        &self,
        served_from: Option<Url>,
        json: Vec<u8>,
    ) -> Result<Inspection, ClientError> {
        inspect(&self.connector, self.reference.url(), served_from, json).await
    }

    /// The line to one of the interfaces of `card`.
    pub fn line(
        &self,
        card: &AgentCard,
        served_from: Option<&Url>,
        interface: &AgentInterface,
    ) -> Result<Line, ClientError> {
        let unknown = || ClientError::new(ClientErrorKind::NoInterface, "Duta does not speak it");
        let wire = Wire::of(interface).ok_or_else(unknown)?;
        let home = Home::new(self.reference.url(), &self.options.trusted_origins)?;
        let has_secret = self.options.credentials.has_secret();
        let Chosen { url, trust, .. } =
            home.served_from(served_from.cloned()).admit(interface, wire, has_secret)?;
        self.connector.check(&url, trust).map_err(ClientError::net)?;
        let link = self.link(Some(card), wire.version(), trust)?;
        Ok(Line(Transport::new(wire, url, &interface.tenant, link)))
    }

    fn link(
        &self,
        card: Option<&AgentCard>,
        version: Version,
        trust: Trust,
    ) -> Result<Link, ClientError> {
        let stamp = self.options.credentials.stamp(card, version)?.without_version();
        Ok(Link {
            connector: self.connector.clone(),
            trust,
            stamp,
            max_reply: self.options.max_reply,
        })
    }
}

impl Line {
    /// Its binding and version.
    pub fn wire(&self) -> (Binding, Version) {
        (self.0.wire.binding(), self.0.wire.version())
    }

    /// Its address.
    pub fn url(&self) -> &Url {
        &self.0.url
    }

    /// The HTTP request that carries `request`, with no credential yet.
    pub fn encode(&self, request: duta_types::Request) -> Result<Request, ClientError> {
        self.0.encode(request)
    }

    /// Sends a request to its origin.
    pub async fn send(&self, request: Request) -> Result<Response, ClientError> {
        self.0.link.send(request).await
    }

    /// The events of a reply that is a stream of them.
    pub async fn events(&self, response: Response) -> Result<RawEvents, ClientError> {
        self.0.link.events(response).await
    }
}

/// Checks the signatures of a card that was looked for at `typed`, against its origin's keys.
pub async fn inspect(
    connector: &Connector,
    typed: Option<&Url>,
    served_from: Option<Url>,
    json: Vec<u8>,
) -> Result<Inspection, ClientError> {
    let (card, home) =
        (AgentCard::from_json(&json)?, Home::new(typed, &[])?.served_from(served_from));
    crate::inspect::inspect(connector, &home, (card, json), None).await
}

/// An interface's address, if it states a whole one. On gRPC, `host:port` is that.
pub fn interface_url(interface: &AgentInterface, card: Option<&Url>) -> Option<Url> {
    let wire = Wire(interface.protocol_binding.parse().ok()?, Version::V1_0);
    Url::parse(&wire.url(&interface.url, card)).ok().filter(is_http)
}
