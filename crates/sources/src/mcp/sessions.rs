//! The bounded pool of a stateful server's connections, with one for each caller and context.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use duta_engine::CONTEXT_ALIAS_PREFIX;
use duta_engine::Turn;
use duta_engine::ext::SourceTurn;
use duta_skills::SourceLimits;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::connection::McpConnection;
use super::error::McpError;
use super::eviction::{has_room, least_needed};
use crate::exec::identity;

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct SessionKey {
    pub(super) caller: String,
    pub(super) context: String,
    #[serde(default)]
    pub(super) agent: String,
    /// With no context, the credential's scopes, so that a narrower one does not reach this state.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) scopes: BTreeSet<String>,
    /// Where each caller has its own credential, the scopes and actors that this is made from.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) grants: String,
}

impl SessionKey {
    /// The key of the one connection that all of this caller's contexts share, at a stateless server.
    pub(super) fn without_context(&self) -> Self {
        Self { context: String::new(), scopes: BTreeSet::new(), ..self.clone() }
    }

    /// What tells a child whose work it does.
    pub(super) fn variables(&self) -> [(&'static str, String); 3] {
        let context = match self.scopes.is_empty() {
            true => self.context.clone(),
            false => format!("{CONTEXT_ALIAS_PREFIX}{}", serde_json::json!(self.scopes)),
        };
        identity::variables(&self.caller, &context, &self.agent)
    }
}

/// Where a session's connection is kept.
#[derive(Default)]
pub(super) struct SessionSlot {
    connection: Mutex<Option<Arc<McpConnection>>>,
    /// Held by the one turn that may change the connection or its record.
    pub(super) entering: tokio::sync::Mutex<()>,
}

impl SessionSlot {
    pub(super) fn connection(&self) -> Option<Arc<McpConnection>> {
        self.connection.lock().clone()
    }

    pub(super) fn set(&self, connection: Option<Arc<McpConnection>>) {
        *self.connection.lock() = connection;
    }
}

pub(super) struct McpSession {
    slot: Arc<SessionSlot>,
    /// How many turns have a lease on it.
    pub(super) turns: usize,
    /// How many turns have ever had a lease on it.
    leases: usize,
    pub(super) used: Instant,
}

impl McpSession {
    pub(super) fn is_asking(&self) -> bool {
        self.slot
            .connection()
            .is_some_and(|it| !it.held.lock().is_empty() || !it.waiting.lock().is_empty())
    }

    pub(super) fn is_used_once(&self) -> bool {
        self.leases == 1
    }

    fn is_dead(&self) -> bool {
        self.turns == 0 && self.slot.connection().is_none_or(|it| it.inbox.has_ended())
    }
}

pub(super) struct SessionPool {
    limits: SourceLimits,
    open: Mutex<HashMap<SessionKey, McpSession>>,
    freed: Notify,
}

/// Keeps a session from being ended while a turn uses it.
pub(super) struct SessionLease<'a> {
    sessions: &'a SessionPool,
    key: SessionKey,
    pub(super) slot: Arc<SessionSlot>,
}

impl SessionPool {
    pub(super) fn new(limits: SourceLimits) -> Self {
        Self { limits, open: Mutex::default(), freed: Notify::new() }
    }

    /// The session of `key`, which may have no connection yet. `turn` is queued while every session is busy.
    pub(super) async fn lease(
        &self,
        key: &SessionKey,
        turn: &Turn,
    ) -> Result<SessionLease<'_>, McpError> {
        match self.try_lease(key)? {
            Some(lease) => Ok(lease),
            None => Box::pin(turn.queued_for(self.wait_for_lease(key))).await,
        }
    }

    async fn wait_for_lease(&self, key: &SessionKey) -> Result<SessionLease<'_>, McpError> {
        loop {
            let freed = self.freed.notified();
            if let Some(lease) = self.try_lease(key)? {
                return Ok(lease);
            }
            freed.await;
        }
    }

    /// The session of `key`, if it has one.
    pub(super) fn existing(&self, key: &SessionKey) -> Option<SessionLease<'_>> {
        self.open.lock().get_mut(key).map(|session| self.new_lease(key, session))
    }

    pub(super) fn has(&self, key: &SessionKey) -> bool {
        self.open.lock().contains_key(key)
    }

    /// Ends each session that has been unused for too long.
    pub(super) async fn sweep(&self) {
        let limit = self.limits.session_timeout;
        loop {
            let longest = {
                let mut open = self.open.lock();
                open.retain(|_, session| session.turns > 0 || session.used.elapsed() < limit);
                let unused = open.values().filter(|session| session.turns == 0);
                unused.map(|session| session.used.elapsed()).max().unwrap_or_default()
            };
            sleep(limit.saturating_sub(longest)).await;
        }
    }

    fn try_lease(&self, key: &SessionKey) -> Result<Option<SessionLease<'_>>, McpError> {
        let mut open = self.open.lock();
        open.retain(|_, session| !session.is_dead());
        if !open.contains_key(key) && !has_room(&open, &key.caller, self.limits.max_sessions) {
            match least_needed(&open, &key.caller) {
                Some(other) => drop(open.remove(&other)),
                None if open.values().any(|session| session.turns > 0) => return Ok(None),
                None => return Err(McpError::Full(self.limits.max_sessions)),
            }
        }
        let new = || McpSession { slot: Arc::default(), turns: 0, leases: 0, used: Instant::now() };
        Ok(Some(self.new_lease(key, open.entry(key.clone()).or_insert_with(new))))
    }

    fn new_lease(&self, key: &SessionKey, session: &mut McpSession) -> SessionLease<'_> {
        session.turns += 1;
        session.leases += 1;
        SessionLease { sessions: self, key: key.clone(), slot: Arc::clone(&session.slot) }
    }
}

impl Drop for SessionLease<'_> {
    fn drop(&mut self) {
        if let Some(session) = self.sessions.open.lock().get_mut(&self.key)
            && Arc::ptr_eq(&session.slot, &self.slot)
        {
            session.turns -= 1;
            session.used = Instant::now();
        }
        self.sessions.freed.notify_waiters();
    }
}
