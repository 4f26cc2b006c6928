//! The link that a waiting task gives its caller, as it is made and stored.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use duta_engine::store::StoredDocument;
use duta_engine::{HumanDuration, Outcome, SavedCall, Turn, state_key};
use duta_oauth::CodeRequest;
use duta_types::{AWAITS_APPROVAL, CONNECT_LINK, ConnectLink, Json, Timestamp};
use serde::{Deserialize, Serialize};

use crate::cipher::Encrypted;
use crate::provider::ServedProvider;
use crate::{AccountError, AccountProvider};

/// The path of a link, before its secret.
pub const LINK_PATH: &str = "/oauth/connect/";
/// The path that the issuer sends a browser back to. The operator registers it there.
pub const CALLBACK_PATH: &str = "/oauth/callback";

/// How long a link can be opened, and then how long its person has to sign in.
pub(crate) const LINK_TIME: Duration = Duration::from_mins(10);

/// What can be read of a link with no key. A change here is a change of the stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredLink {
    pub(crate) agent: String,
    pub(crate) provider: String,
    /// A [`PendingLink`].
    pub(crate) content: Encrypted,
}

/// A link that has not expired. A change here is a change of the stored format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PendingLink {
    pub(crate) call: SavedCall,
    pub(crate) task_id: String,
    /// For a call with effects, a digest of its skill and input.
    pub(crate) write: Option<String>,
    pub(crate) stage: LinkStage,
}

/// How far a link's one sign-in has come.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum LinkStage {
    Unused,
    /// A browser has been sent to the issuer. `browser` is a digest of its cookie.
    AtIssuer {
        request: CodeRequest,
        browser: String,
    },
    Used,
}

impl AccountProvider {
    /// Leaves the task of `turn` waiting, with a link at which its caller's account can be connected.
    ///
    /// The task remembers `call`, by which its agent makes the call once it gets any message.
    pub async fn ask_to_connect(
        &self,
        turn: &Turn,
        call: Json,
        is_read_only: bool,
    ) -> Result<Outcome, AccountError> {
        let provider = self.served()?;
        let secret = BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 24]>());
        let pending = PendingLink {
            call: turn.into(),
            task_id: turn.task_id().to_owned(),
            write: (!is_read_only).then(|| state_key(&[call.as_str()])),
            stage: LinkStage::Unused,
        };
        let document = provider.link_document(&link_id(&secret), &pending, 0);
        let url = format!("{}{LINK_PATH}{secret}", provider.public_url);
        let link = ConnectLink { url, expires: document.expires };
        provider.store()?.put_documents(vec![document], Vec::new()).await?;

        let text = format!(
            "This call is made with your own account at the API, and none is connected. Have the \
             account's owner open this link and sign in:\n{}\nThe link works once, for {}. The task \
             then goes on by itself, so do not send the call again. For a new link, send this task \
             any message.",
            link.url,
            HumanDuration(LINK_TIME)
        );
        let metadata = [
            (CONNECT_LINK.to_owned(), Json::of(&link).expect("strings always serialise")),
            (AWAITS_APPROVAL.to_owned(), serde_json::Value::Bool(true).into()),
        ];
        Ok(Outcome::auth_required([text]).with_metadata(metadata.into()).remembering(call))
    }
}

impl ServedProvider {
    /// The document that stores `link` after the version `previous`.
    pub(crate) fn link_document(
        &self,
        id: &str,
        link: &PendingLink,
        previous: u32,
    ) -> StoredDocument {
        let (key, time) = (link_key(id), Timestamp::now());
        let stored = StoredLink {
            agent: self.agent.to_string(),
            provider: self.id.clone(),
            content: self.settings.keys.encrypt(&key, link),
        };
        StoredDocument {
            key,
            collection: self.link_collection(link.call.restore().caller.name()),
            version: previous + 1,
            time,
            expires: time.after(LINK_TIME),
            is_open: false,
            json: serde_json::to_string(&stored).expect("strings always serialise"),
        }
    }

    /// Each account's links are a collection of their own, so that they can be listed.
    pub(crate) fn link_collection(&self, caller: &str) -> String {
        format!("links-of-{}", self.account_key(caller))
    }
}

/// What a link is stored under. It does not give the link's `secret` away.
pub(crate) fn link_id(secret: &str) -> String {
    state_key(&["link", secret])
}

pub(crate) fn link_key(id: &str) -> String {
    format!("account-links/{id}")
}
