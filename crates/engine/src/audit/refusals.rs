//! Calls that were refused. A few are stored one by one, and a flood is counted.

use std::collections::HashMap;
use std::mem::take;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use duta_trust::audit::Record;
use duta_types::{ErrorKind, Operation, Timestamp, Trace};
use tokio::time::Instant;

use crate::{Caller, Engine, Owner, TaskId};

const WINDOW: Duration = Duration::from_secs(60);
/// How many are stored one by one in a window: of one sender's, and of all.
const PER_SENDER: u32 = 20;
const IN_ALL: u32 = 200;
/// How often counts are stored.
const PERIOD: Duration = Duration::from_secs(5);
/// Past so many counts at once, a refusal is counted by its reason alone.
const MAX_COUNTS: usize = 20;

/// A call that was answered with an error, as far as it was understood.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// Who sent it, if it was admitted.
    pub caller: Option<Caller>,
    /// Where it came from.
    pub address: Option<IpAddr>,
    /// The agent that it was for.
    pub agent: Option<Arc<str>>,
    /// What it asked for.
    pub operation: Option<Operation>,
    /// The skill that it was refused.
    pub skill: Option<Arc<str>>,
    /// What it gave as a task's id.
    pub task: Option<String>,
    /// The trace that it came in.
    pub trace: Option<Trace>,
    /// The error.
    pub kind: ErrorKind,
}

#[derive(Default)]
pub(crate) struct Refusals {
    window_ends: Option<Instant>,
    stored: HashMap<Option<Owner>, u32>,
    stored_in_all: u32,
    /// Each with the first of those that it counts.
    counts: HashMap<Sort, (Refusal, u64)>,
}

type Sort = (Option<Owner>, Option<Arc<str>>, Option<Operation>, ErrorKind);

impl Engine {
    /// Puts a refusal in the audit trail, or counts it there soon.
    pub async fn refused(&self, refusal: Refusal) {
        if !self.0.limits.audit {
            return;
        }
        // A caller who is told that the store is failing should not wait for it again.
        let is_stored = refusal.kind != ErrorKind::Unavailable
            && self.0.store.is_healthy()
            && self.0.refusals.lock().take_turn(refusal.sender(), Instant::now())
            && self.0.store.append_audit(refusal.line(None)).await.is_ok();
        if !is_stored {
            self.0.refusals.lock().count(refusal, 1);
        }
    }

    pub(crate) fn start_counting_refusals(&self) {
        self.repeat(self.0.closed.clone(), async |engine| {
            engine.store_counts().await;
            PERIOD
        });
    }

    pub(crate) async fn store_counts(&self) {
        let counts = take(&mut self.0.refusals.lock().counts);
        let lines = counts.values().flat_map(|(first, count)| first.line(Some(*count)));
        let records = Vec::from_iter(lines);
        if !records.is_empty() && self.0.store.append_audit(records).await.is_err() {
            let mut refusals = self.0.refusals.lock();
            counts.into_values().for_each(|(first, count)| refusals.count(first, count));
        }
    }
}

impl Refusals {
    /// Whether one more of `sender`'s may be stored by itself.
    fn take_turn(&mut self, sender: Option<Owner>, now: Instant) -> bool {
        if self.window_ends.is_none_or(|end| end <= now) {
            (self.window_ends, self.stored, self.stored_in_all) =
                (Some(now + WINDOW), HashMap::new(), 0);
        }
        let has_room = self.stored_in_all < IN_ALL
            && self.stored.get(&sender).is_none_or(|stored| *stored < PER_SENDER);
        if has_room {
            *self.stored.entry(sender).or_default() += 1;
            self.stored_in_all += 1;
        }
        has_room
    }

    fn count(&mut self, mut refusal: Refusal, count: u64) {
        (refusal.skill, refusal.task, refusal.trace) = Default::default();
        if self.counts.len() >= MAX_COUNTS && !self.counts.contains_key(&refusal.sort()) {
            (refusal.caller, refusal.address, refusal.agent, refusal.operation) =
                Default::default();
        }
        self.counts.entry(refusal.sort()).or_insert((refusal, 0)).1 += count;
    }
}

impl Refusal {
    fn sender(&self) -> Option<Owner> {
        let sender = self.caller.clone().or_else(|| self.address.map(Caller::anonymous));
        sender.map(|sender| sender.owner().clone())
    }

    fn sort(&self) -> Sort {
        (self.sender(), self.agent.clone(), self.operation, self.kind)
    }

    fn line(&self, count: Option<u64>) -> Vec<u8> {
        let caller = self.caller.as_ref();
        let record = Record {
            time: Timestamp::now(),
            caller: caller.map(Caller::name).unwrap_or_default(),
            actors: caller.filter(|_| count.is_none()).map(Caller::actors).unwrap_or_default(),
            address: self.address.filter(|_| caller.is_none_or(Caller::is_anonymous)),
            agent: self.agent.as_deref().unwrap_or_default(),
            operation: self.operation.map(Operation::name).unwrap_or_default(),
            skill: self.skill.as_deref().unwrap_or_default(),
            task_id: self
                .task
                .as_deref()
                .filter(|id| TaskId::parse(id).is_some())
                .unwrap_or_default(),
            trace: self.trace.as_ref(),
            outcome: "refused",
            reason: self.kind.reason(),
            count,
            ..Record::default()
        };
        record.line()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(host: u32) -> Refusal {
        let (caller, agent, operation, skill, task, trace) = Default::default();
        let (address, kind) = (Some(host.to_be_bytes().into()), ErrorKind::Unauthenticated);
        Refusal { caller, address, agent, operation, skill, task, trace, kind }
    }

    #[test]
    fn a_flood_from_many_addresses_takes_bounded_room_and_is_counted_in_full() {
        let (mut refusals, now) = (Refusals::default(), Instant::now());
        let stored = (0..10_000).filter(|host| {
            let is_stored = refusals.take_turn(from(*host).sender(), now);
            if !is_stored {
                refusals.count(from(*host), 1);
            }
            is_stored
        });
        assert_eq!(stored.count(), 200);
        assert_eq!((refusals.stored.len(), refusals.counts.len()), (200, MAX_COUNTS + 1));
        assert_eq!(refusals.counts.values().map(|(_, count)| count).sum::<u64>(), 9_800);
        assert!(refusals.take_turn(from(1).sender(), now + WINDOW));
    }
}
