//! The connections of a stateful server: one for each caller and context, and only so many.

use std::collections::HashMap;
use std::sync::Arc;

use duta_engine::Turn;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, OnceCell};
use tokio::time::{Instant, sleep};

use super::connection::Connection;
use super::{Fault, Limits};

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Key {
    pub(super) caller: String,
    pub(super) context: String,
}

impl Key {
    pub(super) fn of(turn: &Turn) -> Self {
        Self { caller: turn.caller().name().to_owned(), context: turn.context_id().to_owned() }
    }
}

type Slot = Arc<OnceCell<Arc<Connection>>>;

struct Session {
    slot: Slot,
    /// How many turns have a lease on it.
    turns: usize,
    used: Instant,
}

impl Session {
    fn is_asking(&self) -> bool {
        self.slot.get().is_some_and(|connection| !connection.held.lock().is_empty())
    }

    fn is_dead(&self) -> bool {
        self.slot.get().map_or(self.turns == 0, |connection| connection.inbox.has_ended())
    }
}

pub(super) struct Sessions {
    limits: Limits,
    open: Mutex<HashMap<Key, Session>>,
    freed: Notify,
}

/// Keeps a session from being ended while a turn uses it.
pub(super) struct Lease<'a> {
    sessions: &'a Sessions,
    key: Key,
    pub(super) slot: Slot,
}

impl Sessions {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, open: Mutex::default(), freed: Notify::new() }
    }

    /// The session of `key`, which may have no connection yet. While all are at work, this waits.
    pub(super) async fn lease(&self, key: &Key) -> Result<Lease<'_>, Fault> {
        loop {
            let freed = self.freed.notified();
            if let Some(lease) = self.try_lease(key)? {
                return Ok(lease);
            }
            freed.await;
        }
    }

    /// The session of `key`, if it has one.
    pub(super) fn existing(&self, key: &Key) -> Option<Lease<'_>> {
        self.open.lock().get_mut(key).map(|session| self.lend(key, session))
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

    fn try_lease(&self, key: &Key) -> Result<Option<Lease<'_>>, Fault> {
        let mut open = self.open.lock();
        open.retain(|_, session| !session.is_dead());
        if !open.contains_key(key) && open.len() >= self.limits.max_sessions {
            match least_needed(&open, &key.caller) {
                Some(other) => drop(open.remove(&other)),
                None if open.values().any(|session| session.turns > 0) => return Ok(None),
                None => return Err(Fault::Full(self.limits.max_sessions)),
            }
        }
        let new = || Session { slot: Slot::default(), turns: 0, used: Instant::now() };
        Ok(Some(self.lend(key, open.entry(key.clone()).or_insert_with(new))))
    }

    fn lend(&self, key: &Key, session: &mut Session) -> Lease<'_> {
        session.turns += 1;
        Lease { sessions: self, key: key.clone(), slot: Arc::clone(&session.slot) }
    }
}

/// The session to end for a new one of `caller`'s. Most contexts are used once, so refusing would
/// shut the door on everyone. Whoever has most gives one up, so that nobody can crowd others out.
fn least_needed(open: &HashMap<Key, Session>, caller: &str) -> Option<Key> {
    let mut counts = HashMap::<&str, usize>::new();
    open.keys().for_each(|key| *counts.entry(&key.caller).or_default() += 1);
    let count = |caller: &str| counts.get(caller).copied().unwrap_or_default();
    let (own, has_own) = (count(caller), counts.contains_key(caller));
    let may_end = |(key, session): &(&Key, &Session)| match count(&key.caller) > own + 1 {
        _ if session.turns > 0 => false,
        true => true,
        false => !session.is_asking() && (key.caller == caller || !has_own),
    };
    let rank = |(key, session): &(&Key, &Session)| {
        (count(&key.caller), !session.is_asking(), std::cmp::Reverse(session.used))
    };
    open.iter().filter(may_end).max_by_key(rank).map(|(key, _)| key.clone())
}

impl Drop for Lease<'_> {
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
