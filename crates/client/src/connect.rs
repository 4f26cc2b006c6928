//! The steps from a card reference to a client.

use std::mem::take;
use std::sync::Arc;

use duta_net::Connector;
use duta_types::{AgentCard, Version};
use futures_util::future::OptionFuture;
use tokio::sync::OnceCell;

use crate::cache::{CacheKey, CacheRequest};
use crate::card::{self, CardReader, FetchedCard, Freshness};
use crate::channel::HttpChannel;
use crate::extensions::ActivatedExtensions;
use crate::failover::{InterfaceRoute, RemoteAgent};
use crate::inspect::{Inspection, PinnedKey, inspect};
use crate::interface::{SelectedInterface, TrustedOrigins, nothing_in_common};
use crate::pin::CardPin;
use crate::reference::AgentReference;
use crate::state::ClientState;
use crate::wire::{Transport, aip};
use crate::{Client, ClientBuilder, ClientBuilderExt, ClientError, ClientErrorKind};

/// A card that has been read, and not yet checked against the options or cached.
pub(crate) struct UncheckedCard {
    read: FetchedCard,
    origins: TrustedOrigins,
    key: Option<CacheKey>,
}

impl ClientBuilder {
    /// The agent's URL, or its card's `file:` URL, in one spelling however it was named, and
    /// without a user or password. It tells agents apart, which their cards' names do not.
    pub async fn address(&self) -> Result<String, ClientError> {
        AgentReference::parse(&self.reference).await?.address()
    }

    /// Reads the card alone, whether or not this client can call the agent. A cached card is used
    /// only if the agent says that it has not changed.
    pub async fn card(&self) -> Result<AgentCard, ClientError> {
        let found = self.find_card(&self.connector().await?, Freshness::Confirmed).await?;
        Ok(self.cache_card(found).await)
    }

    /// Reads the card, unless a fresh one is cached, and puts its interfaces in order.
    pub async fn connect(self) -> Result<Client, ClientError> {
        self.connect_by(Freshness::Cached).await
    }

    pub(crate) async fn connect_by(self, freshness: Freshness) -> Result<Client, ClientError> {
        let (connector, activated) = (self.connector().await?, ActivatedExtensions::default());
        let found = self.find_card(&connector, freshness).await?;
        let freshness = found.read.freshness;
        let (first, freshness) = match self.peer(&connector, found, &activated).await {
            Err(_) if freshness == Freshness::Cached => {
                let found = self.find_card(&connector, Freshness::Confirmed).await?;
                (self.peer(&connector, found, &activated).await?, Freshness::Confirmed)
            }
            peer => (peer?, freshness),
        };
        self.preferences.warn_unless_met(first.interface());
        Ok(Client(Arc::new(ClientState {
            first,
            renewed: OnceCell::new(),
            connector,
            activated,
            is_unconfirmed: freshness == Freshness::Cached,
            options: self,
        })))
    }

    pub(crate) async fn inspect_card(
        &self,
        extended: Option<AgentCard>,
    ) -> Result<Inspection, ClientError> {
        let connector = self.connector().await?;
        let keys = self.pinned_keys().await?;
        let mut found = self.read(&connector, Freshness::Confirmed).await?;
        let Some(card) = extended else {
            let inspection = self.check_signatures(&connector, &mut found, keys).await?;
            self.cache_card(found).await;
            return Ok(inspection);
        };
        let json = serde_json::to_vec(&card).expect("the model always serialises");
        inspect(&connector, &found.origins, (card, json), keys).await
    }

    pub(crate) async fn find_card(
        &self,
        connector: &Connector,
        freshness: Freshness,
    ) -> Result<UncheckedCard, ClientError> {
        let Some(keys) = self.pinned_keys().await? else {
            return self.read(connector, freshness).await;
        };
        // A cached card would not show that another key has taken the agent's place.
        let mut found = self.read(connector, Freshness::Confirmed).await?;
        found.read.card = self.check_signatures(connector, &mut found, Some(keys)).await?.card;
        Ok(found)
    }

    async fn pinned_keys(&self) -> Result<Option<Vec<PinnedKey>>, ClientError> {
        OptionFuture::from(self.pin.as_ref().map(CardPin::keys)).await.transpose()
    }

    async fn check_signatures(
        &self,
        connector: &Connector,
        UncheckedCard { read, origins, .. }: &mut UncheckedCard,
        keys: Option<Vec<PinnedKey>>,
    ) -> Result<Inspection, ClientError> {
        let served = (take(&mut read.card), take(&mut read.json));
        let inspection = inspect(connector, origins, served, keys).await?;
        if let Some(pin) = &self.pin {
            pin.enforce(&inspection).await?;
        }
        Ok(inspection)
    }

    async fn read(
        &self,
        connector: &Connector,
        freshness: Freshness,
    ) -> Result<UncheckedCard, ClientError> {
        let reference = AgentReference::parse(&self.reference).await?;
        let origins = TrustedOrigins::new(reference.url(), &self.trusted_origins)?;
        let version = self.preferences.version.unwrap_or(Version::V1_0);
        let decorator = self.credentials.decorator(None, version)?;
        let limit = self.max_reply.min(card::MAX_BYTES);
        let url = match reference {
            AgentReference::Url(url) => url,
            AgentReference::File(path) => {
                let read = card::read_file(&path, limit).await?;
                return Ok(UncheckedCard { read, origins, key: None });
            }
        };
        if self.aip_leader.is_some() {
            let (card, freshness) = (aip::card(&url), Freshness::Confirmed);
            let read =
                FetchedCard { card, json: Vec::new(), served_from: None, entry: None, freshness };
            return Ok(UncheckedCard { read, origins, key: None });
        }
        let signed_in = self.credentials.has_secret() || !url.username().is_empty();
        // The key includes the checks, so a card cached under weaker checks never passes stronger ones.
        let checks = (&self.ca_files, self.insecure);
        let key = CacheKey::of(&format!("{url} {version} {signed_in} {checks:?}"));
        let reader = CardReader {
            connector,
            cache_request: CacheRequest::new(decorator.headers(), signed_in),
            decorator,
            cached: self.cache.get(&key).await,
            limit,
            retry_timeout: self.timing.retry_timeout,
            is_pinned: self.pin.is_some(),
        };
        let read = reader.read(&url, freshness).await?;
        let origins = origins.served_from(read.served_from.clone());
        Ok(UncheckedCard { read, origins, key: Some(key) })
    }

    /// The agent, with its usable interfaces. If none is usable, this is the best interface's error.
    pub(crate) async fn peer(
        &self,
        connector: &Connector,
        found: UncheckedCard,
        activated: &ActivatedExtensions,
    ) -> Result<RemoteAgent, ClientError> {
        let routes = self.routes(connector, &found.read.card, &found.origins, activated)?;
        let origins = found.origins.clone();
        Ok(RemoteAgent::new(self.cache_card(found).await.into(), origins, routes))
    }

    pub(crate) fn routes(
        &self,
        connector: &Connector,
        card: &AgentCard,
        origins: &TrustedOrigins,
        activated: &ActivatedExtensions,
    ) -> Result<Vec<InterfaceRoute>, ClientError> {
        let route = |chosen: Result<SelectedInterface, ClientError>| {
            let SelectedInterface { interface, wire, url, url_source } = chosen?;
            connector.check(&url, url_source).map_err(ClientError::net)?;
            if self.ans.is_some() && !connector.checks(&url) {
                let host = url.host_str().unwrap_or_default();
                let why =
                    format!("the card points to {host}, which is not the host that ANS verifies");
                return Err(ClientError::new(ClientErrorKind::UntrustedCard, why));
            }
            let mut decorator = self.credentials.decorator(Some(card), wire.version)?;
            decorator.activated = activated.clone();
            tracing::debug!(?wire, ?url_source, "an interface can be used");
            let (connector, max_reply) = (connector.clone(), self.max_reply);
            let channel = HttpChannel { connector, url_source, decorator, max_reply };
            let mut transport = Transport::new(wire, url, &interface.tenant, channel);
            transport.aip_leader.clone_from(&self.aip_leader);
            Ok::<_, ClientError>(InterfaceRoute::new(interface, transport))
        };
        let (mut routes, mut first_error) = (Vec::new(), None);
        for chosen in origins.rank(card, &self.preferences, self.credentials.has_secret()) {
            match route(chosen) {
                Ok(route) => routes.push(route),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        if routes.is_empty() {
            return Err(first_error.unwrap_or_else(|| nothing_in_common(card, &self.preferences)));
        }
        Ok(routes)
    }

    async fn cache_card(&self, UncheckedCard { read, key, .. }: UncheckedCard) -> AgentCard {
        if let Some(key) = key.filter(|_| read.freshness == Freshness::Confirmed) {
            self.cache.put(key, read.entry).await;
        }
        read.card
    }
}
