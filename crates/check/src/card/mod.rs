//! Checks of the agent's card: how it is served, and what it says.

mod address;
mod fetch;
mod fields;
mod injection;
mod signature;

use duta_client::raw::RawClient;
use duta_types::{AgentCard, Version};
use serde_json::Value;
use url::Url;

use crate::result::CheckEvidence;
use crate::session::CheckSession;
pub(crate) use fetch::CardFetcher;

/// A card as it was served or read from a file.
#[derive(Clone)]
pub(crate) struct CardDocument {
    bytes: bytes::Bytes,
    pub(crate) json: Value,
    /// The URL after any redirects, or `None` for a file.
    pub(crate) served_from: Option<Url>,
    pub(crate) evidence: CheckEvidence,
}

/// An agent may serve one card to requests with `A2A-Version: 1.0`, and another to the rest.
pub(crate) struct PublicCards {
    pub(crate) versioned: CardDocument,
    pub(crate) unversioned: CardDocument,
    /// The URL that was requested, or `None` for a file.
    pub(crate) url: Option<Url>,
    pub(crate) needs_sign_in: bool,
}

impl CardDocument {
    /// The versions whose shape the card aims at. A card with no sign of either counts as 1.0.
    pub(crate) fn versions(&self) -> Vec<Version> {
        let has = |name| !self.json[name].is_null();
        let is_new = has("supportedInterfaces") || has("supported_interfaces");
        let says_old = self.json["protocolVersion"].as_str().is_some_and(|it| it.starts_with("0."));
        match (is_new, has("url")) {
            (true, true) if says_old => vec![Version::V1_0, Version::V0_3],
            (false, true) => vec![Version::V0_3],
            _ => vec![Version::V1_0],
        }
    }

    /// The card as a lenient client reads it.
    pub(crate) fn model(&self) -> Result<AgentCard, duta_types::Error> {
        AgentCard::from_json(&self.bytes)
    }
}

impl PublicCards {
    /// Runs the checks that need no call to an interface.
    pub(crate) async fn check(&self, session: &CheckSession<'_>, client: &RawClient) {
        let documents = match self.versioned.bytes == self.unversioned.bytes {
            true => vec![("card", &self.versioned)],
            false => {
                vec![("card for 1.0", &self.versioned), ("card for no version", &self.unversioned)]
            }
        };
        for (place, document) in documents {
            let recorder = session.findings.recorder(place, document.versions()[0]);
            fields::check(session, &recorder, document);
            injection::check(&recorder, document);
            signature::check(&recorder, document, client).await;
            if let Ok(card) = document.model() {
                address::check(&recorder, document, &card);
            }
        }
        fields::check_v03_readers(&session.findings.recorder("card", Version::V1_0), self);
    }
}
