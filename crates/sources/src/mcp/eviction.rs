//! Chooses the session to evict when there is no room for a new one.
//!
//! Most contexts are used once, so refusing new sessions would soon lock every caller out.

use std::cmp::Reverse;
use std::collections::HashMap;

use duta_engine::ANONYMOUS;

use super::sessions::{McpSession, SessionKey};

/// Whether `caller` can have one more session with none ending. Anyone can be anonymous, so a
/// quarter of the room is kept for those who sign in.
pub(super) fn has_room(open: &HashMap<SessionKey, McpSession>, caller: &str, limit: usize) -> bool {
    let anonymous = || open.keys().filter(|key| key.caller == ANONYMOUS).count();
    open.len() < limit && (caller != ANONYMOUS || anonymous() < limit - limit / 4)
}

/// The session to end for a new one of `caller`'s. Whoever has most gives one up, so that nobody
/// can crowd others out. Anonymous callers, who count as one, get no more than one in that way.
pub(super) fn least_needed(
    open: &HashMap<SessionKey, McpSession>,
    caller: &str,
) -> Option<SessionKey> {
    let mut counts = HashMap::<&str, (usize, usize)>::new();
    for (key, session) in open {
        let (all, used_once) = counts.entry(&key.caller).or_default();
        *all += 1;
        *used_once += usize::from(session.is_used_once());
    }
    let count = |caller: &str| counts.get(caller).copied().unwrap_or_default();
    let (own, _) = count(caller);
    let may_end = |(key, session): &(&SessionKey, &McpSession)| match key.caller == caller {
        _ if session.turns > 0 => false,
        true => !session.is_asking(),
        false if caller == ANONYMOUS && own > 0 => false,
        false => count(&key.caller).0 > own + 1 || (own == 0 && !session.is_asking()),
    };
    let rank = |(key, session): &(&SessionKey, &McpSession)| {
        // A flood of single calls ends its own sessions, and not those of conversations. A few are
        // spared, or no new conversation would get as far as its second call.
        let (all, used_once) = count(&key.caller);
        let is_of_flood = session.is_used_once() && used_once * 4 > all;
        (all, !session.is_asking(), is_of_flood, key.caller == ANONYMOUS, Reverse(session.used))
    };
    open.iter().filter(may_end).max_by_key(rank).map(|(key, _)| key.clone())
}
