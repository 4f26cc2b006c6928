//! What an agent's card is held to: a key, or all that is known of a contact.

use std::sync::Arc;

use duta_trust::card::Verified;
use duta_trust::{Jwk, JwkSet};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::contacts::{Contact, Contacts};
use crate::{ClientError, ClientErrorKind, Inspection};

/// A key that the user trusts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Key {
    /// The key itself has to be fetched, from anywhere.
    Thumbprint(String),
    Whole(Box<Jwk>),
}

/// Clones share what it has learned.
#[derive(Clone, Debug)]
pub(crate) enum Pin {
    /// `None` if what was given is no key.
    Keys(Option<Arc<Mutex<Vec<Key>>>>),
    Contact(Arc<Named>),
}

#[derive(Debug)]
pub(crate) struct Named {
    pub(crate) contacts: Contacts,
    pub(crate) name: String,
    pub(crate) url: String,
    /// What was last said of its skills, since a server reads the card again and again.
    pub(crate) reported: Mutex<Option<String>>,
}

impl Key {
    pub(crate) fn thumbprint(&self) -> String {
        match self {
            Self::Thumbprint(thumbprint) => thumbprint.clone(),
            Self::Whole(key) => key.thumbprint(),
        }
    }

    /// The key to expect on the next card: the one that signed, unless it names its replacement.
    pub(crate) fn after(verified: &Verified) -> Self {
        verified
            .next
            .clone()
            .map_or_else(|| Self::Whole(verified.key.bare().into()), Self::Thumbprint)
    }
}

impl Pin {
    pub(crate) fn parse(text: &str) -> Self {
        let whole = |key: Jwk| key.is_public_key().then(|| Key::Whole(key.into()));
        let keys: Vec<_> = match serde_json::from_str::<JwkSet>(text) {
            Ok(set) => set.keys.into_iter().filter_map(whole).collect(),
            Err(_) if Jwk::is_thumbprint(text) => vec![Key::Thumbprint(text.to_owned())],
            Err(_) => serde_json::from_str(text)
                .ok()
                .and_then(|key: Jwk| whole(key.bare()))
                .into_iter()
                .collect(),
        };
        Self::Keys((!keys.is_empty()).then(|| Arc::new(keys.into())))
    }

    pub(crate) async fn keys(&self) -> Result<Vec<Key>, ClientError> {
        match self {
            Self::Keys(Some(keys)) => Ok(keys.lock().clone()),
            // It is not quoted, since it may be a private key that was given by mistake.
            Self::Keys(None) => Err(ClientError::option(
                "the key to pin is not a thumbprint, as `duta card verify` shows, a public JWK or a JWK set",
            )),
            Self::Contact(named) => Ok(vec![named.contact().await?.key]),
        }
    }

    /// Refuses a card that is not the pinned agent's, and follows a rotation.
    pub(crate) async fn hold(&self, seen: &Inspection) -> Result<(), ClientError> {
        let verified = match (&seen.signature, self) {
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
        let (old, new) = (verified.key.thumbprint(), Key::after(verified));
        match self {
            Self::Contact(named) => named.hold(seen, old, new).await,
            Self::Keys(keys) => {
                if let Some(next) = &verified.next {
                    tracing::warn!(
                        "the pinned key {old} is being replaced; pin {next} before its overlap ends"
                    );
                }
                if let Some(keys) = keys {
                    keys.lock()
                        .iter_mut()
                        .filter(|key| key.thumbprint() == old)
                        .for_each(|key| key.clone_from(&new));
                }
                Ok(())
            }
        }
    }
}

impl Named {
    /// Read anew each time, so that what the user accepts or removes holds in a running process.
    async fn contact(&self) -> Result<Contact, ClientError> {
        let contacts = self.contacts.clone();
        let contact = blocking(move || contacts.all()).await?.remove(&self.name);
        contact.filter(|contact| contact.url == self.url).ok_or_else(|| {
            untrusted(format!("the contact {} was removed, or has another address now", self.name))
        })
    }

    async fn hold(&self, seen: &Inspection, old: String, new: Key) -> Result<(), ClientError> {
        let contact = self.contact().await?;
        if let Some(change) = contact.moved(&seen.origins) {
            return Err(self.changed(&change));
        }
        let change = contact.changed_skills(&seen.card);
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

pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
