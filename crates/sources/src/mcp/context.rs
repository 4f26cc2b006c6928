//! Finds the connection that has a context's state, or reports that the state was lost.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use duta_engine::Turn;
use duta_engine::ext::*;
use duta_types::mcp::TOOL_CALL;
use serde_json::json;

use super::connection::{ConnectionScope, McpConnection};
use super::error::McpError;
use super::server::McpServer;
use super::session_record::SessionRecord;
use super::sessions::{SessionKey, SessionLease};
use crate::credentials::grants_of;

/// How often a turn tries to record its session. A failed attempt has lost a race with another replica.
const TRIES: usize = 8;

/// A connection, and the lease on its session unless the connection is shared.
pub(super) type Connected<'a> = (Arc<McpConnection>, Option<SessionLease<'a>>);

impl McpServer {
    /// Whose state a call works on.
    ///
    /// An MCP client of 2026-07-28 cannot name a context, and passes a server of that version the
    /// handles that its earlier calls got. So such calls of one caller count as one context.
    pub(super) fn key_of(&self, turn: &Turn) -> SessionKey {
        let is_caller_wide = turn.message().metadata.contains_key(TOOL_CALL)
            && turn.opens_context()
            && !turn.caller().is_shared()
            && self.lister.settings.stateful.is_none()
            && self.lister.listing().is_some_and(|listing| listing.is_sessionless);
        let (context, scopes) = match is_caller_wide {
            true => ("", turn.caller().scopes()),
            false => (turn.context_id(), &[][..]),
        };
        SessionKey {
            caller: turn.caller().name().to_owned(),
            context: context.to_owned(),
            agent: turn.agent_name().to_owned(),
            scopes: scopes.iter().cloned().collect(),
            grants: match self.lister.settings.credentials.is_per_caller() {
                true => grants_of(turn.caller()),
                false => String::new(),
            },
        }
    }

    /// The connection for a call of `key`'s. If the context's state was lost, this fails once.
    pub(super) async fn connect(
        &self,
        key: &SessionKey,
        turn: &Turn,
    ) -> Result<Connected<'_>, McpError> {
        let settings = &self.lister.settings;
        if settings.credentials.is_per_caller() && !self.is_stateful(key).await? {
            return Box::pin(self.connect_without_state(&key.without_context(), turn)).await;
        }
        // A session goes on working while the connection that lists the tools is down.
        let lease = match self.sessions.existing(key) {
            Some(lease) => lease,
            None => {
                let shared = self.lister.connection().await?;
                if !shared.is_stateful(settings) {
                    return Ok((shared, None));
                }
                // A call that will fail must not end another's session to make room. The sessions
                // are looked at again, since a call beside this one may just have opened this one.
                let record = SessionRecord::read(turn, settings, key).await?;
                if record.has_state() && !self.sessions.has(key) && record.note_loss().await? {
                    return Err(McpError::LostState);
                }
                self.sessions.lease(key, turn).await?
            }
        };
        let connection = Box::pin(self.enter(&lease, key, turn)).await?;
        connection.credential.refresh(turn.caller());
        Ok((connection, Some(lease)))
    }

    async fn is_stateful(&self, key: &SessionKey) -> Result<bool, McpError> {
        let has_session = !key.context.is_empty() && self.sessions.has(key);
        Ok(has_session || self.lister.connection().await?.is_stateful(&self.lister.settings))
    }

    /// The caller's own connection to a server that keeps no state. Nothing is lost when it ends.
    async fn connect_without_state(
        &self,
        key: &SessionKey,
        turn: &Turn,
    ) -> Result<Connected<'_>, McpError> {
        let lease = self.sessions.lease(key, turn).await?;
        let alone = lease.slot.entering.lock().await;
        let connection = match lease.slot.connection().filter(|it| !it.inbox.has_ended()) {
            Some(connection) => connection,
            None => self.open(key, turn).await?,
        };
        connection.credential.refresh(turn.caller());
        lease.slot.set(Some(Arc::clone(&connection)));
        drop(alone);
        Ok((connection, Some(lease)))
    }

    /// The connection that a call of `key`'s is on, without making one.
    pub(super) async fn reconnect(&self, key: &SessionKey) -> Result<Connected<'_>, McpError> {
        let is_per_caller = self.lister.settings.credentials.is_per_caller();
        let callers_own =
            || is_per_caller.then(|| self.sessions.existing(&key.without_context()))?;
        if let Some(lease) = self.sessions.existing(key).or_else(callers_own) {
            return Ok((lease.slot.connection().ok_or(McpError::QuestionNotFound)?, Some(lease)));
        }
        let shared = self.lister.settled().await?;
        match is_per_caller || shared.is_stateful(&self.lister.settings) {
            true => Err(McpError::QuestionNotFound),
            false => Ok((shared, None)),
        }
    }

    /// Returns `error`, or [`McpError::LostState`] if the server turns out to have ended the session.
    pub(super) async fn diagnose(
        &self,
        error: McpError,
        connection: &McpConnection,
        key: &SessionKey,
        turn: &Turn,
    ) -> McpError {
        if !connection.inbox.is_private
            || !(matches!(error, McpError::SessionNotFound)
                || self.refuses(connection, key, turn).await)
        {
            return error;
        }
        connection.inbox.end(McpError::SessionNotFound);
        // If this is not stored, the next call is told once more.
        if let Ok(record) = SessionRecord::read(turn, &self.lister.settings, key).await
            && record.allows(&connection.id)
        {
            drop(record.note_loss().await);
        }
        McpError::LostState
    }

    /// Many servers answer 400, and not 404, for a session that they do not know. That is told from
    /// any other 400 by this: the session cannot even list the tools, while a new one can.
    async fn refuses(&self, connection: &McpConnection, key: &SessionKey, turn: &Turn) -> bool {
        let got_400 = || connection.inbox.got_400.swap(false, Ordering::Relaxed);
        let lists = async |on: &McpConnection| on.request("tools/list", json!({})).await.is_ok();
        if !got_400() || lists(connection).await {
            return false;
        }
        if connection.inbox.has_ended() {
            return true;
        }
        let new =
            self.lister.open(connection.handshake(), ConnectionScope::Context(key, turn.caller()));
        match Box::pin(new).await {
            // The old one is asked again, in case the server has only just recovered.
            Ok(new) => lists(&new).await && !lists(connection).await && got_400(),
            Err(_) => false,
        }
    }

    /// The session's connection, which is on record as having the context's state.
    async fn enter(
        &self,
        lease: &SessionLease<'_>,
        key: &SessionKey,
        turn: &Turn,
    ) -> Result<Arc<McpConnection>, McpError> {
        let _alone = lease.slot.entering.lock().await;
        for _ in 0..TRIES {
            let record = SessionRecord::read(turn, &self.lister.settings, key).await?;
            let kept = lease.slot.connection();
            let kept = kept.filter(|it| !it.inbox.has_ended() && record.allows(&it.id));
            lease.slot.set(kept.clone());
            let connection = match kept {
                Some(connection) => connection,
                None if !record.has_state() => self.open(key, turn).await?,
                None if record.note_loss().await? => return Err(McpError::LostState),
                None => continue,
            };
            lease.slot.set(Some(Arc::clone(&connection)));
            if record.note_use(&connection.id).await? {
                return Ok(connection);
            }
        }
        Err(McpError::StoreFailed("other replicas keep taking the context over".to_owned()))
    }

    async fn open(&self, key: &SessionKey, turn: &Turn) -> Result<Arc<McpConnection>, McpError> {
        let handshake = self.lister.connection().await?.handshake();
        match &self.spare {
            Some(spare) => spare.take(handshake).await,
            None => self
                .lister
                .open(handshake, ConnectionScope::Context(key, turn.caller()))
                .await
                .map(Arc::new),
        }
    }
}
