//! Finding the connection that has a context's state, or saying that the state was lost.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use duta_engine::{TOOL_CALL, Turn};
use serde_json::json;

use super::connection::{Connection, Users};
use super::record::Record;
use super::sessions::{Key, Lease};
use super::{Fault, Server};

/// Each try that fails has lost a race with another replica.
const TRIES: usize = 8;

/// A connection, and the lease on its session unless it is everyone's.
pub(super) type Connected<'a> = (Arc<Connection>, Option<Lease<'a>>);

impl Server {
    /// Whose state a call works on.
    ///
    /// An MCP client of 2026-07-28 cannot name a context, and passes a server of that version the
    /// handles that its earlier calls got. So such calls of one caller count as one context.
    pub(super) fn key_of(&self, turn: &Turn) -> Key {
        let is_caller_wide = turn.message().metadata.contains_key(TOOL_CALL)
            && turn.opens_context()
            && !turn.caller().is_shared()
            && self.catalogue.settings.stateful.is_none()
            && self.catalogue.listing().is_some_and(|listing| listing.is_sessionless);
        let (context, scopes) = match is_caller_wide {
            true => ("", turn.caller().scopes()),
            false => (turn.context_id(), &[][..]),
        };
        Key {
            caller: turn.caller().name().to_owned(),
            context: context.to_owned(),
            agent: turn.agent_name().to_owned(),
            scopes: scopes.iter().cloned().collect(),
        }
    }

    /// The connection for a call of `key`'s. If the context's state was lost, this fails once.
    pub(super) async fn connect(&self, key: &Key, turn: &Turn) -> Result<Connected<'_>, Fault> {
        let settings = &self.catalogue.settings;
        // A session goes on working while the connection that lists the tools is down.
        let lease = match self.sessions.existing(key) {
            Some(lease) => lease,
            None => {
                let shared = self.catalogue.connection().await?;
                if !shared.is_stateful(settings) {
                    return Ok((shared, None));
                }
                // A call that will fail must not end another's session to make room. The sessions
                // are looked at again, since a call beside this one may just have opened this one.
                let record = Record::read(turn, settings, key).await?;
                if record.has_state() && !self.sessions.has(key) && record.note_loss().await? {
                    return Err(Fault::LostState);
                }
                self.sessions.lease(key).await?
            }
        };
        Ok((Box::pin(self.enter(&lease, key, turn)).await?, Some(lease)))
    }

    /// The connection that a call of `key`'s is on, without making one.
    pub(super) async fn reconnect(&self, key: &Key) -> Result<Connected<'_>, Fault> {
        if let Some(lease) = self.sessions.existing(key) {
            return Ok((lease.slot.connection().ok_or(Fault::ForgotQuestion)?, Some(lease)));
        }
        let shared = self.catalogue.settled().await?;
        match shared.is_stateful(&self.catalogue.settings) {
            true => Err(Fault::ForgotQuestion),
            false => Ok((shared, None)),
        }
    }

    /// `fault`, or the loss of the state if it turns out that the server has ended the session.
    pub(super) async fn diagnose(
        &self,
        fault: Fault,
        connection: &Connection,
        key: &Key,
        turn: &Turn,
    ) -> Fault {
        if !connection.inbox.is_private
            || !(matches!(fault, Fault::ForgotSession) || self.refuses(connection, key).await)
        {
            return fault;
        }
        connection.inbox.end(Fault::ForgotSession);
        // If this is not stored, the next call is told once more.
        if let Ok(record) = Record::read(turn, &self.catalogue.settings, key).await
            && record.allows(&connection.id)
        {
            drop(record.note_loss().await);
        }
        Fault::LostState
    }

    /// Many servers answer 400, and not 404, for a session that they do not know. That is told from
    /// any other 400 by this: the session cannot even list the tools, while a new one can.
    async fn refuses(&self, connection: &Connection, key: &Key) -> bool {
        let got_400 = || connection.inbox.got_400.swap(false, Ordering::Relaxed);
        let lists = async |on: &Connection| on.request("tools/list", json!({})).await.is_ok();
        if !got_400() || lists(connection).await {
            return false;
        }
        if connection.inbox.has_ended() {
            return true;
        }
        let (catalogue, users) = (&self.catalogue, Users::Context(key));
        let new =
            Connection::open(&catalogue.settings, connection.handshake(), users, &catalogue.doubt);
        match Box::pin(new).await {
            // The old one is asked again, in case the server has only just recovered.
            Ok(new) => lists(&new).await && !lists(connection).await && got_400(),
            Err(_) => false,
        }
    }

    /// The session's connection, which is on record as having the context's state.
    async fn enter(
        &self,
        lease: &Lease<'_>,
        key: &Key,
        turn: &Turn,
    ) -> Result<Arc<Connection>, Fault> {
        let _alone = lease.slot.entering.lock().await;
        for _ in 0..TRIES {
            let record = Record::read(turn, &self.catalogue.settings, key).await?;
            let kept = lease.slot.connection();
            let kept = kept.filter(|it| !it.inbox.has_ended() && record.allows(&it.id));
            lease.slot.set(kept.clone());
            let connection = match kept {
                Some(connection) => connection,
                None if !record.has_state() => self.open(key).await?,
                None if record.note_loss().await? => return Err(Fault::LostState),
                None => continue,
            };
            lease.slot.set(Some(Arc::clone(&connection)));
            if record.note_use(&connection.id).await? {
                return Ok(connection);
            }
        }
        Err(Fault::Unrecorded("other replicas keep taking the context over".to_owned()))
    }

    async fn open(&self, key: &Key) -> Result<Arc<Connection>, Fault> {
        let catalogue = &self.catalogue;
        let handshake = catalogue.connection().await?.handshake();
        if let Some(spare) = &self.spare {
            return spare.take(handshake).await;
        }
        Connection::open(&catalogue.settings, handshake, Users::Context(key), &catalogue.doubt)
            .await
            .map(Arc::new)
    }
}
