//! The steps from a card reference to a client.

use std::mem::take;
use std::sync::Arc;

use duta_net::Connector;
use duta_types::{AgentCard, Version};
use futures_util::future::OptionFuture;
use tokio::sync::OnceCell;

use crate::cache::{Asking, Key};
use crate::card::{self, Age, Read, Reader};
use crate::exchange::Exchange;
use crate::extensions::Activated;
use crate::inspect::{Inspection, inspect};
use crate::interface::{Chosen, Home, nothing_in_common};
use crate::link::Link;
use crate::peer::{Peer, Route};
use crate::pin::{self, Pin};
use crate::reference::Reference;
use crate::wire::Transport;
use crate::{Client, ClientBuilder, ClientError};

/// A card that has been read, and not yet checked against the options or cached.
pub(crate) struct Found {
    read: Read,
    home: Home,
    key: Option<Key>,
}

impl ClientBuilder {
    /// The agent's URL, or its card's `file:` URL, in one spelling however it was named, and
    /// without a user or password. It tells agents apart, which their cards' names do not.
    pub async fn address(&self) -> Result<String, ClientError> {
        Reference::parse(&self.reference).await?.address()
    }

    /// Reads the card alone, whether or not this client can call the agent. A cached card is used
    /// only if the agent says that it has not changed.
    pub async fn card(&self) -> Result<AgentCard, ClientError> {
        let found = self.find(&self.connector().await?, Age::Confirmed).await?;
        Ok(self.keep(found).await)
    }

    /// Reads the card as [`card`](Self::card) does, and checks its signatures, or else those of
    /// the agent's `extended` card. A public card that breaks a pin is an error.
    #[doc(hidden)]
    pub async fn inspect(&self, extended: Option<AgentCard>) -> Result<Inspection, ClientError> {
        let connector = self.connector().await?;
        let keys = self.pinned_keys().await?;
        let mut found = self.read(&connector, Age::Confirmed).await?;
        let Some(card) = extended else {
            let seen = self.check(&connector, &mut found, keys).await?;
            self.keep(found).await;
            return Ok(seen);
        };
        let json = serde_json::to_vec(&card).expect("the model always serialises");
        inspect(&connector, &found.home, (card, json), keys).await
    }

    /// Reads the card, unless a fresh one is cached, and puts its interfaces in order.
    pub async fn connect(self) -> Result<Client, ClientError> {
        self.connect_by(Age::Fresh).await
    }

    /// The same, but a cached card is used only if the agent says that it has not changed.
    #[doc(hidden)]
    pub async fn connect_afresh(self) -> Result<Client, ClientError> {
        self.connect_by(Age::Confirmed).await
    }

    async fn connect_by(self, age: Age) -> Result<Client, ClientError> {
        let (connector, activated) = (self.connector().await?, Activated::default());
        let found = self.find(&connector, age).await?;
        let age = found.read.age;
        let (first, age) = match self.peer(&connector, found, &activated).await {
            Err(_) if age == Age::Fresh => {
                let found = self.find(&connector, Age::Confirmed).await?;
                (self.peer(&connector, found, &activated).await?, Age::Confirmed)
            }
            peer => (peer?, age),
        };
        self.wanted.warn_unless_met(first.interface());
        Ok(Client(Arc::new(Exchange {
            first,
            renewed: OnceCell::new(),
            connector,
            activated,
            is_unconfirmed: age == Age::Fresh,
            options: self,
        })))
    }

    pub(crate) async fn find(&self, connector: &Connector, age: Age) -> Result<Found, ClientError> {
        let Some(keys) = self.pinned_keys().await? else { return self.read(connector, age).await };
        // A cached card would not show that another key has taken the agent's place.
        let mut found = self.read(connector, Age::Confirmed).await?;
        found.read.card = self.check(connector, &mut found, Some(keys)).await?.card;
        Ok(found)
    }

    async fn pinned_keys(&self) -> Result<Option<Vec<pin::Key>>, ClientError> {
        OptionFuture::from(self.pin.as_ref().map(Pin::keys)).await.transpose()
    }

    async fn check(
        &self,
        connector: &Connector,
        Found { read, home, .. }: &mut Found,
        keys: Option<Vec<pin::Key>>,
    ) -> Result<Inspection, ClientError> {
        let served = (take(&mut read.card), take(&mut read.json));
        let seen = inspect(connector, home, served, keys).await?;
        if let Some(pin) = &self.pin {
            pin.hold(&seen).await?;
        }
        Ok(seen)
    }

    async fn read(&self, connector: &Connector, age: Age) -> Result<Found, ClientError> {
        let reference = Reference::parse(&self.reference).await?;
        let home = Home::new(reference.url(), &self.trusted_origins)?;
        let version = self.wanted.version.unwrap_or(Version::V1_0);
        let stamp = self.credentials.stamp(None, version)?;
        let limit = self.max_reply.min(card::MAX_BYTES);
        let url = match reference {
            Reference::Url(url) => url,
            Reference::File(path) => {
                return Ok(Found { read: card::read_file(&path, limit).await?, home, key: None });
            }
        };
        let signed_in = self.credentials.has_secret() || !url.username().is_empty();
        // A card that was read under weaker checks is never found under stronger ones.
        let checks = (&self.ca_files, self.insecure);
        let key = Key::of(&format!("{url} {version} {signed_in} {checks:?}"));
        let (asking, cached) =
            (Asking::new(stamp.headers(), signed_in), self.cache.get(&key).await);
        let patience = self.pace.patience;
        let reader = Reader {
            connector,
            stamp,
            asking,
            cached,
            limit,
            patience,
            is_pinned: self.pin.is_some(),
        };
        let read = reader.read(&url, age).await?;
        Ok(Found { home: home.served_from(read.served_from.clone()), read, key: Some(key) })
    }

    /// The agent with each interface that may be used, or else what is wrong with the best one.
    pub(crate) async fn peer(
        &self,
        connector: &Connector,
        found: Found,
        activated: &Activated,
    ) -> Result<Peer, ClientError> {
        let routes = self.routes(connector, &found.read.card, &found.home, activated)?;
        let home = found.home.clone();
        Ok(Peer::new(self.keep(found).await.into(), home, routes))
    }

    fn routes(
        &self,
        connector: &Connector,
        card: &AgentCard,
        home: &Home,
        activated: &Activated,
    ) -> Result<Vec<Route>, ClientError> {
        let route = |chosen: Result<Chosen, ClientError>| {
            let Chosen { interface, wire, url, trust } = chosen?;
            connector.check(&url, trust).map_err(ClientError::net)?;
            let mut stamp = self.credentials.stamp(Some(card), wire.version())?;
            stamp.activated = activated.clone();
            tracing::debug!(?wire, ?trust, "an interface can be used");
            let link =
                Link { connector: connector.clone(), trust, stamp, max_reply: self.max_reply };
            let transport = Transport::new(wire, url.clone(), &interface.tenant, link);
            Ok::<_, ClientError>(Route::new(interface, url, trust, transport))
        };
        let (mut routes, mut refusal) = (Vec::new(), None);
        for chosen in home.rank(card, &self.wanted, self.credentials.has_secret()) {
            match route(chosen) {
                Ok(route) => routes.push(route),
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        if routes.is_empty() {
            return Err(refusal.unwrap_or_else(|| nothing_in_common(card, &self.wanted)));
        }
        Ok(routes)
    }

    async fn keep(&self, Found { read, key, .. }: Found) -> AgentCard {
        if let Some(key) = key.filter(|_| read.age == Age::Confirmed) {
            self.cache.put(key, read.entry).await;
        }
        read.card
    }
}

impl Client {
    /// A client of the same card, on the same connections, with other credentials or extensions.
    #[doc(hidden)]
    pub fn varied(
        &self,
        change: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Result<Self, ClientError> {
        let (options, activated) = (change(self.0.options.clone()), Activated::default());
        let (peer, connector) = (self.0.peer(), self.0.connector.clone());
        let routes = options.routes(&connector, &peer.card, &peer.home, &activated)?;
        Ok(Self(Arc::new(Exchange {
            first: peer.by(routes),
            renewed: OnceCell::new(),
            connector,
            activated,
            is_unconfirmed: self.0.is_unconfirmed && self.0.renewed.get().is_none(),
            options,
        })))
    }
}
