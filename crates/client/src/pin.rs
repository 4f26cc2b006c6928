//! Pinning an agent's card to a key, or to all that is known of a contact.

use std::sync::Arc;

use duta_trust::{Jwk, JwkExt, JwkSet};
use parking_lot::Mutex;

use crate::contacts::{Contact, Contacts};
use crate::inspect::{PinnedKey, blocking};
use crate::{Client, ClientBuilder, ClientError, ClientErrorKind, Inspection, invalid_option};

/// What a card must match. Clones share the keys that rotations have brought.
#[derive(Clone, Debug)]
pub(crate) enum CardPin {
    /// `None` if what was given is no key.
    Keys(Option<Arc<Mutex<Vec<PinnedKey>>>>),
    Contact(Arc<PinnedContact>),
}

#[derive(Debug)]
pub(crate) struct PinnedContact {
    contacts: Contacts,
    name: String,
    url: String,
    /// The last warning about its skills. A server reads the card again and again, and warns once.
    reported: Mutex<Option<String>>,
}

impl Contacts {
    /// A client of the contact of this name, or else of the agent at this address.
    pub fn client(&self, agent: &str) -> Result<ClientBuilder, ClientError> {
        let Some(Contact { url, ans, .. }) = self.get(agent)? else {
            return Ok(Client::builder(agent));
        };
        let mut builder = ClientBuilder { ans, ..Client::builder(&url) };
        let (contacts, name) = (self.clone(), agent.to_owned());
        let contact = PinnedContact { contacts, name, url, reported: None.into() };
        builder.pin = Some(CardPin::Contact(contact.into()));
        Ok(builder)
    }
}

impl CardPin {
    pub(crate) fn parse(text: &str) -> Self {
        let whole = |key: Jwk| key.is_public_key().then(|| PinnedKey::Whole(key.into()));
        let keys: Vec<_> = match serde_json::from_str::<JwkSet>(text) {
            Ok(set) => set.keys.into_iter().filter_map(whole).collect(),
            Err(_) if Jwk::is_thumbprint(text) => vec![PinnedKey::Thumbprint(text.to_owned())],
            Err(_) => {
                let key = serde_json::from_str::<Jwk>(text).ok();
                Vec::from_iter(key.and_then(|key| whole(key.bare())))
            }
        };
        Self::Keys((!keys.is_empty()).then(|| Arc::new(keys.into())))
    }

    pub(crate) async fn keys(&self) -> Result<Vec<PinnedKey>, ClientError> {
        match self {
            Self::Keys(Some(keys)) => Ok(keys.lock().clone()),
            // It is not quoted, since it may be a private key that was given by mistake.
            Self::Keys(None) => Err(invalid_option(
                "the key to pin is not a thumbprint, as `duta card verify` shows, a public JWK or a JWK set",
            )),
            Self::Contact(named) => Ok(vec![named.contact().await?.key]),
        }
    }

    /// Refuses a card that is not the pinned agent's, and follows a rotation.
    pub(crate) async fn enforce(&self, inspection: &Inspection) -> Result<(), ClientError> {
        let verified = match (&inspection.signature, self) {
            (Ok(verified), _) => verified,
            (Err(why), Self::Keys(_)) => {
                return Err(untrusted(format!(
                    "the pinned key does not vouch for the card: {why}"
                )));
            }
            (Err(why), Self::Contact(named)) => {
                return Err(named.changed(&format!("no longer shows its pinned key ({why})")));
            }
        };
        let (old, new) = (verified.key.thumbprint(), PinnedKey::after(verified));
        match self {
            Self::Contact(named) => named.enforce(inspection, old, new).await,
            Self::Keys(keys) => {
                if let Some(next) = &verified.next {
                    tracing::warn!(
                        "the pinned key {old} is being replaced; pin {next} before its overlap ends"
                    );
                }
                if let Some(keys) = keys {
                    for key in keys.lock().iter_mut().filter(|key| key.thumbprint() == old) {
                        key.clone_from(&new);
                    }
                }
                Ok(())
            }
        }
    }
}

impl PinnedContact {
    /// The contact is read each time, so that the user's changes reach a running process.
    async fn contact(&self) -> Result<Contact, ClientError> {
        let contacts = self.contacts.clone();
        let contact = blocking(move || contacts.all()).await?.remove(&self.name);
        contact.filter(|contact| contact.url == self.url).ok_or_else(|| {
            untrusted(format!("the contact {} was removed, or has another address now", self.name))
        })
    }

    async fn enforce(
        &self,
        inspection: &Inspection,
        old: String,
        new: PinnedKey,
    ) -> Result<(), ClientError> {
        let contact = self.contact().await?;
        if let Some(change) = contact.moved(&inspection.origins) {
            return Err(self.changed(&change));
        }
        let change = contact.changed_skills(&inspection.card);
        if std::mem::replace(&mut *self.reported.lock(), change.clone()) != change
            && let Some(change) = change
        {
            tracing::warn!("the contact {} {change}; {}", self.name, self.how_to_accept());
        }
        if contact.key != new {
            let (contacts, name) = (self.contacts.clone(), self.name.clone());
            let saved = blocking(move || contacts.follow(&name, &old, new)).await;
            // The card is genuine all the same, and the next call tries again.
            saved.unwrap_or_else(|error| {
                tracing::warn!("the contact's new key was not saved: {error}")
            });
        }
        Ok(())
    }

    fn changed(&self, change: &str) -> ClientError {
        let Self { name, .. } = self;
        untrusted(format!("the contact {name} {change}. Ask the partner; {}", self.how_to_accept()))
    }

    fn how_to_accept(&self) -> String {
        format!("if that is expected, the user can run `duta contact add {} --accept`", self.name)
    }
}

fn untrusted(message: String) -> ClientError {
    ClientError::new(ClientErrorKind::UntrustedCard, message)
}
