//! A client for conformance checks. A request goes out once, with no version header added, and its
//! reply comes back unread. Credentials and addresses are guarded as for any call.

use std::path::Path;

use duta_net::{Connector, Request, Response, UrlSource};
use duta_types::{AgentCard, AgentInterface, Binding, Version};
use url::Url;

use crate::channel::HttpChannel;
pub use crate::channel::{RawEvent, RawEvents};
use crate::interface::{SelectedInterface, TrustedOrigins, is_http};
use crate::reference::{AgentReference, card_urls};
use crate::wire::{Transport, Wire};
use crate::{ClientBuilder, ClientBuilderExt, ClientError, ClientErrorKind, Inspection};

/// One caller's raw access to an agent.
#[derive(Debug)]
pub struct RawClient {
    options: ClientBuilder,
    connector: Connector,
    reference: AgentReference,
}

/// One of the agent's interfaces.
#[derive(Debug)]
pub struct RawInterface(Transport);

impl RawClient {
    pub(crate) async fn new(options: ClientBuilder) -> Result<Self, ClientError> {
        if options.pin.is_some() {
            options.card().await?;
        }
        let connector = options.connector().await?;
        let reference = AgentReference::parse(&options.reference).await?;
        // Options that cannot be used are reported now.
        options.credentials.decorator(None, Version::V1_0)?;
        TrustedOrigins::new(None, &options.trusted_origins)?;
        Ok(Self { options, connector, reference })
    }

    /// The card's file, if the agent was named by one.
    pub fn file(&self) -> Option<&Path> {
        match &self.reference {
            AgentReference::File(path) => Some(path),
            AgentReference::Url(_) => None,
        }
    }

    /// That file's content.
    pub async fn read_file(&self, limit: usize) -> Result<Vec<u8>, ClientError> {
        crate::card::file_bytes(self.file().unwrap_or(Path::new("")), limit).await
    }

    /// Where the card may be, in the order to try.
    pub fn card_urls(&self) -> Vec<Url> {
        self.reference.url().map(card_urls).unwrap_or_default()
    }

    /// Whether its calls ask for this extension.
    pub fn activates(&self, uri: &str) -> bool {
        self.options.credentials.extensions.iter().any(|own| own == uri)
    }

    /// Sends a request to the origin that the user named, with this caller's credentials alone.
    pub async fn get(&self, mut request: Request) -> Result<Response, ClientError> {
        if let Some(own) = self.reference.url() {
            // Only a URL with no host refuses these.
            let _ = request.url.set_username(own.username());
            let _ = request.url.set_password(own.password());
        }
        self.channel(None, Version::V1_0, UrlSource::Operator)?.send(request).await
    }

    /// Checks a card's signatures against its origin's keys.
    pub async fn inspect(
        &self,
        served_from: Option<Url>,
        json: Vec<u8>,
    ) -> Result<Inspection, ClientError> {
        inspect_card(&self.connector, self.reference.url(), served_from, json).await
    }

    /// Prepares to call one of the interfaces of `card`.
    pub fn interface(
        &self,
        card: &AgentCard,
        served_from: Option<&Url>,
        interface: &AgentInterface,
    ) -> Result<RawInterface, ClientError> {
        let unknown = || ClientError::new(ClientErrorKind::NoInterface, "Duta does not speak it");
        let wire = Wire::of(interface).ok_or_else(unknown)?;
        let origins = TrustedOrigins::new(self.reference.url(), &self.options.trusted_origins)?;
        let has_secret = self.options.credentials.has_secret();
        let SelectedInterface { url, url_source, .. } =
            origins.served_from(served_from.cloned()).admit(interface, wire, has_secret)?;
        self.connector.check(&url, url_source).map_err(ClientError::net)?;
        let channel = self.channel(Some(card), wire.version, url_source)?;
        Ok(RawInterface(Transport::new(wire, url, &interface.tenant, channel)))
    }

    fn channel(
        &self,
        card: Option<&AgentCard>,
        version: Version,
        url_source: UrlSource,
    ) -> Result<HttpChannel, ClientError> {
        let decorator = self.options.credentials.decorator(card, version)?.without_version();
        let (connector, max_reply) = (self.connector.clone(), self.options.max_reply);
        Ok(HttpChannel { connector, url_source, decorator, max_reply })
    }
}

impl RawInterface {
    /// Its binding and version.
    pub fn wire(&self) -> (Binding, Version) {
        (self.0.wire.binding, self.0.wire.version)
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
        self.0.channel.send(request).await
    }

    /// The events of a reply that is a stream of them.
    pub async fn events(&self, response: Response) -> Result<RawEvents, ClientError> {
        self.0.channel.events(response).await
    }
}

/// Checks the signatures of a card that was looked for at `named`, against its origin's keys.
pub async fn inspect_card(
    connector: &Connector,
    named: Option<&Url>,
    served_from: Option<Url>,
    json: Vec<u8>,
) -> Result<Inspection, ClientError> {
    let (card, origins) =
        (AgentCard::from_json(&json)?, TrustedOrigins::new(named, &[])?.served_from(served_from));
    crate::inspect::inspect(connector, &origins, (card, json), None).await
}

/// An interface's address, if it states a whole one. On gRPC, `host:port` is that.
pub fn interface_url(interface: &AgentInterface, card: Option<&Url>) -> Option<Url> {
    let wire = Wire { binding: interface.protocol_binding.parse().ok()?, version: Version::V1_0 };
    Url::parse(&wire.url(&interface.url, card)).ok().filter(is_http)
}
