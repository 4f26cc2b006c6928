//! One remote agent, known by where it is and never by what its card calls it.

use std::fmt;
use std::time::Duration;

use duta_client::{Client, ClientBuilder, ClientBuilderExt, ClientError};
use duta_types::Trace;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use super::quote;
use crate::call::KnownSecrets;
use crate::call::text::without_query;

/// Hosts allow a server about 10 s to start, and one slow agent must not hold up the rest.
const CARD_WAIT: Duration = Duration::from_secs(4);
/// Models take tool names of 64 characters, and hosts put the server's name in front.
const READABLE: usize = 28;

pub(super) struct ToolAgent {
    pub(super) address: String,
    /// What its tools' names end in. It depends on the address alone.
    pub(super) key: String,
    pub(super) builder: ClientBuilder,
    pub(super) secrets: KnownSecrets,
    card: Mutex<Option<String>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum CardReadError {
    #[error("its card did not come within {CARD_WAIT:?}")]
    Slow,
    #[error(transparent)]
    Client(#[from] ClientError),
}

impl ToolAgent {
    pub(super) async fn new(builder: ClientBuilder) -> Result<Self, ClientError> {
        let address = builder.address().await?;
        let (key, secrets) = (key(&address), KnownSecrets::default());
        Ok(Self { address, key, builder, secrets, card: Mutex::default() })
    }

    /// Each call connects anew, so an agent may come up late, or come back with another card.
    pub(super) async fn connect(&self, trace: Option<Trace>) -> Result<Client, ClientError> {
        let (builder, secrets) = (self.builder.clone().saved_login().await?, self.secrets.clone());
        let client =
            builder.traced(trace).on_token(move |token| secrets.add(token)).connect().await?;
        *self.card.lock() = Some(quote::card(client.card(), &self.secrets));
        Ok(client)
    }

    pub(super) async fn read_card(&self) -> Result<(), CardReadError> {
        timeout(CARD_WAIT, self.connect(None)).await.map_err(|_| CardReadError::Slow)??;
        Ok(())
    }

    /// The card that was last read, quoted for a model.
    pub(super) fn card(&self) -> Option<String> {
        self.card.lock().clone()
    }
}

impl fmt::Display for ToolAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(without_query(&self.address))
    }
}

/// The digest keeps apart addresses that read alike once they are cut and their signs are gone.
fn key(address: &str) -> String {
    let words = without_query(address).split(|c: char| !c.is_ascii_alphanumeric());
    let mut readable = words.filter(|word| !word.is_empty()).skip(1).collect::<Vec<_>>().join("_");
    readable.truncate(READABLE);
    format!("{}_{}", readable.trim_end_matches('_'), hex::encode(&Sha256::digest(address)[..4]))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    async fn key_of(reference: &str) -> String {
        ToolAgent::new(Client::builder(reference)).await.unwrap().key
    }

    #[tokio::test]
    async fn one_address_has_one_key_however_it_is_spelled() {
        for reference in [
            "agents.example/freight",
            "https://AGENTS.example:443/freight/",
            "https://me:secret@agents.example/freight/.well-known/agent-card.json#top",
        ] {
            assert_eq!(key_of(reference).await, "agents_example_freight_fb80d3d3", "{reference}");
        }
    }

    #[tokio::test]
    async fn addresses_that_read_alike_have_keys_of_their_own() {
        let long = format!("a.example/{}", "b".repeat(200));
        let (longer, mut keys) = (format!("{long}b"), HashSet::new());
        let alike = ["a.example/b", "a-example/b", "http://a.example/b", "a.example/b?secret"];
        for reference in alike.into_iter().chain([&*long, &longer]) {
            let key = key_of(reference).await;
            assert!(key.len() <= 37 && !key.contains("secret"), "{key}");
            assert!(keys.insert(key), "{reference}");
        }
    }
}
