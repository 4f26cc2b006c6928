//! The stored record of which session has a context's state.
//!
//! A session lives in one process and can end at any time. Its record outlasts it, so that the
//! context's next call learns of the loss, after a restart or on another replica too.

use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::store::{StoreError, StoredDocument};
use duta_engine::{DocumentStore, Turn, state_key};
use duta_types::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::error::McpError;
use super::sessions::SessionKey;
use super::settings::McpSettings;

const COLLECTION: &str = "mcp-sessions";
/// A record is kept this much longer than it must be, so that few calls have to renew it.
const MARGIN: Duration = Duration::from_secs(60 * 60);

/// Which session has the context's state. A change here is a change of the stored format.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct SessionOwner {
    /// `None` once the context has been told that its state was lost.
    session: Option<String>,
    /// The digest of a task's id, as long as no other task has used the session.
    only_task: Option<String>,
}

/// One context's record, as one turn has read it.
pub(super) struct SessionRecord<'a> {
    turn: &'a Turn,
    key: String,
    /// How long it is needed after a call: for as long as the context has a task or a session.
    lifetime: Duration,
    stored: Option<StoredDocument>,
    document: SessionOwner,
}

impl<'a> SessionRecord<'a> {
    pub(super) async fn read(
        turn: &'a Turn,
        settings: &McpSettings,
        SessionKey { caller, context, agent, scopes, .. }: &SessionKey,
    ) -> Result<Self, McpError> {
        let (position, scopes) = (settings.position.to_string(), json!(scopes).to_string());
        let key = state_key(&[caller, context, agent, &position, &scopes]);
        let key = format!("{COLLECTION}/{key}");
        let stored = DocumentStore::from(turn).get(&key).await?;
        let document = stored.as_ref().and_then(|it| serde_json::from_str(&it.json).ok());
        let lifetime = turn.retention().max(settings.limits.session_timeout);
        Ok(Self { turn, key, lifetime, stored, document: document.unwrap_or_default() })
    }

    /// Whether `session` still has the context's state. Another replica may have taken it over.
    pub(super) fn allows(&self, session: &str) -> bool {
        self.stored.is_none() || self.document.session.as_deref() == Some(session)
    }

    /// Whether a new session would lack what other tasks have left. A task that alone has used the
    /// old one carries its own state, or is run again from its start.
    pub(super) fn has_state(&self) -> bool {
        self.document.session.is_some() && self.document.only_task != Some(self.task())
    }

    /// Notes that this task uses `session`. False if the record has changed since it was read.
    pub(super) async fn note_use(&self, session: &str) -> Result<bool, McpError> {
        let only_task = (!self.has_state()).then(|| self.task());
        let document = SessionOwner { session: Some(session.to_owned()), only_task };
        let needed_until = Timestamp::now().after(self.lifetime);
        let lasts = self.stored.as_ref().is_some_and(|stored| stored.expires >= needed_until);
        if lasts && document == self.document { Ok(true) } else { self.write(&document).await }
    }

    /// Notes that the context is being told of its loss. False as for [`Self::note_use`].
    pub(super) async fn note_loss(&self) -> Result<bool, McpError> {
        self.write(&SessionOwner::default()).await
    }

    fn task(&self) -> String {
        state_key(&[self.turn.task_id()])
    }

    async fn write(&self, document: &SessionOwner) -> Result<bool, McpError> {
        let time = Timestamp::now();
        let entry = StoredDocument {
            key: self.key.clone(),
            collection: COLLECTION.to_owned(),
            version: self.stored.as_ref().map_or(0, |stored| stored.version) + 1,
            time,
            expires: time.after(self.lifetime).after(MARGIN),
            is_open: false,
            json: json!(document).to_string(),
        };
        Ok(DocumentStore::from(self.turn).put(vec![entry]).await?)
    }
}

impl From<StoreError> for McpError {
    fn from(error: StoreError) -> Self {
        Self::StoreFailed(error.to_string())
    }
}
