//! The card: how it is served, and what it says.

mod address;
mod form;
mod read;
mod signature;
mod wording;

use duta_client::raw::RawClient;
use duta_types::{AgentCard, Version};
use serde_json::Value;
use url::Url;

use crate::guest::Guest;
use crate::notebook::Page;
use crate::verdict::Evidence;
pub(crate) use read::Reader;

/// A card as it came.
#[derive(Clone)]
pub(crate) struct Document {
    bytes: bytes::Bytes,
    pub(crate) json: Value,
    /// After any redirects. `None` for a file.
    pub(crate) served_from: Option<Url>,
    pub(crate) evidence: Evidence,
}

/// An agent may answer a client of 1.0 with another card than it gives the rest.
pub(crate) struct Cards {
    pub(crate) new: Document,
    pub(crate) plain: Document,
    /// Where they were asked for.
    pub(crate) place: Option<Url>,
    pub(crate) needs_sign_in: bool,
}

impl Document {
    /// The versions in whose shape it means to be. One that shows no sign of either is held to 1.0.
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

    /// What a lenient client makes of it.
    pub(crate) fn model(&self) -> Result<AgentCard, duta_types::Error> {
        AgentCard::from_json(&self.bytes)
    }
}

impl Cards {
    /// Judges all that needs no call to an interface.
    pub(crate) async fn judge(&self, guest: &Guest<'_>, visit: &RawClient) {
        let documents = match self.new.bytes == self.plain.bytes {
            true => vec![("card", &self.new)],
            false => vec![("card for 1.0", &self.new), ("card for no version", &self.plain)],
        };
        for (place, document) in documents {
            let page: Page = guest.notebook.page(place, document.versions()[0]);
            form::judge(guest, &page, document);
            wording::judge(&page, document);
            signature::judge(&page, document, visit).await;
            if let Ok(card) = document.model() {
                address::judge(&page, document, &card);
            }
        }
        form::judge_old_readers(&guest.notebook.page("card", Version::V1_0), self);
    }
}
