//! Audits refused calls. A few in each minute get a record each, and the rest are only counted.

use std::collections::HashMap;
use std::mem::take;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use duta_trust::audit::AuditRecord;
use duta_types::{ErrorKind, Operation, Timestamp, Trace};
use tokio::time::Instant;

use crate::admin::WrongTry;
use crate::ext::*;
use crate::{Caller, Engine, Owner, TaskId};

const WINDOW: Duration = Duration::from_secs(60);
/// How many refusals get a record each in one window, for one sender and for all senders together.
const MAX_STORED_PER_SENDER: u32 = 20;
const MAX_STORED_TOTAL: u32 = 200;
/// How often the counts are stored.
const FLUSH_INTERVAL: Duration = Duration::from_secs(5);
/// Once there are this many counts, a new kind of refusal is counted by its reason alone.
const MAX_COUNTS: usize = 20;

/// A call that was answered with an error, as far as it was understood.
#[derive(Clone, Debug)]
pub struct RefusedCall {
    /// The caller, if it was authenticated.
    pub caller: Option<Caller>,
    /// The address that the call came from.
    pub address: Option<IpAddr>,
    /// The agent that the call was for.
    pub agent: Option<Arc<str>>,
    /// The operation that the call asked for.
    pub operation: Option<Operation>,
    /// The skill that was refused.
    pub skill: Option<Arc<str>>,
    /// The task id that the call gave, which may name no task.
    pub task: Option<String>,
    /// The trace that the call came in.
    pub trace: Option<Trace>,
    /// The error.
    pub kind: ErrorKind,
    /// The scope or the rule that stood in the way, if one did.
    pub denied_by: Option<Arc<str>>,
    /// The error's message, if the caller can mend the call.
    pub mistake: Option<String>,
}

#[derive(Default)]
pub(crate) struct RefusalLimiter {
    window_ends: Option<Instant>,
    stored: HashMap<Option<Owner>, u32>,
    stored_total: u32,
    /// Each count, with the first refusal that it counts.
    counts: HashMap<CountKey, (RefusedCall, u64)>,
}

type CountKey = (Option<Owner>, Option<Arc<str>>, Option<Operation>, ErrorKind);

impl Engine {
    /// Records a refusal in the audit trail now, or adds it to a count that is recorded soon.
    pub async fn record_refusal(&self, mut refusal: RefusedCall) {
        let mistake = refusal.mistake.take();
        if let RefusedCall { caller: Some(caller), agent: Some(agent), skill, .. } = &refusal {
            self.0.metrics.breakdown.count_refusal(caller.owner(), agent, skill.clone());
            let denial = refusal.denied_by.as_ref().map(|by| format!("denied by {by}"));
            if let Some(problem) = denial.or(mistake) {
                self.0.wrong_tries.add(WrongTry {
                    time: Timestamp::now(),
                    agent: Arc::clone(agent),
                    caller: caller.name().to_owned(),
                    skill: skill.clone(),
                    problems: vec![problem],
                    sent: None,
                });
            }
        }
        if !self.limits().audit {
            return;
        }
        // A caller who is told that the store is failing should not wait for it again.
        let is_stored = refusal.kind != ErrorKind::Unavailable
            && self.0.store.is_healthy()
            && self.0.refusals.lock().may_store(refusal.sender(), Instant::now())
            && self.0.store.append_audit(refusal.line(None)).await.is_ok();
        if !is_stored {
            self.0.refusals.lock().count(refusal, 1);
        }
    }

    pub(crate) fn start_flushing_refusal_counts(&self) {
        self.run_periodically(self.0.closed.clone(), async |engine| {
            engine.flush_refusal_counts().await;
            FLUSH_INTERVAL
        });
    }

    pub(crate) async fn flush_refusal_counts(&self) {
        let counts = take(&mut self.0.refusals.lock().counts);
        let lines = counts.values().flat_map(|(first, count)| first.line(Some(*count)));
        let records = Vec::from_iter(lines);
        if !records.is_empty() && self.0.store.append_audit(records).await.is_err() {
            let mut refusals = self.0.refusals.lock();
            counts.into_values().for_each(|(first, count)| refusals.count(first, count));
        }
    }
}

impl RefusalLimiter {
    /// Whether another refusal of `sender`'s may get a record of its own.
    fn may_store(&mut self, sender: Option<Owner>, now: Instant) -> bool {
        if self.window_ends.is_none_or(|end| end <= now) {
            self.window_ends = Some(now + WINDOW);
            self.stored = HashMap::new();
            self.stored_total = 0;
        }
        let has_room = self.stored_total < MAX_STORED_TOTAL
            && self.stored.get(&sender).is_none_or(|stored| *stored < MAX_STORED_PER_SENDER);
        if has_room {
            *self.stored.entry(sender).or_default() += 1;
            self.stored_total += 1;
        }
        has_room
    }

    fn count(&mut self, mut refusal: RefusedCall, count: u64) {
        refusal = RefusedCall { skill: None, task: None, trace: None, denied_by: None, ..refusal };
        if self.counts.len() >= MAX_COUNTS && !self.counts.contains_key(&refusal.count_key()) {
            (refusal.caller, refusal.address) = (None, None);
            (refusal.agent, refusal.operation) = (None, None);
        }
        self.counts.entry(refusal.count_key()).or_insert((refusal, 0)).1 += count;
    }
}

impl RefusedCall {
    fn sender(&self) -> Option<Owner> {
        let sender = self.caller.clone().or_else(|| self.address.map(Caller::anonymous));
        sender.map(|sender| sender.owner().clone())
    }

    fn count_key(&self) -> CountKey {
        (self.sender(), self.agent.clone(), self.operation, self.kind)
    }

    fn line(&self, count: Option<u64>) -> Vec<u8> {
        let caller = self.caller.as_ref();
        let task_id = self.task.as_deref().filter(|id| TaskId::parse(id).is_some());
        let record = AuditRecord {
            time: Timestamp::now(),
            caller: caller.map(Caller::name).unwrap_or_default(),
            actors: caller.filter(|_| count.is_none()).map(Caller::actors).unwrap_or_default(),
            address: self.address.filter(|_| caller.is_none_or(Caller::is_anonymous)),
            agent: self.agent.as_deref().unwrap_or_default(),
            operation: self.operation.map(Operation::name).unwrap_or_default(),
            skill: self.skill.as_deref().unwrap_or_default(),
            task_id: task_id.unwrap_or_default(),
            trace: self.trace.as_ref(),
            outcome: "refused",
            reason: self.kind.reason(),
            denied_by: self.denied_by.as_deref().unwrap_or_default(),
            count,
            ..AuditRecord::default()
        };
        record.line()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(host: u32) -> RefusedCall {
        RefusedCall {
            caller: None,
            address: Some(host.to_be_bytes().into()),
            agent: None,
            operation: None,
            skill: None,
            task: None,
            trace: None,
            kind: ErrorKind::Unauthenticated,
            denied_by: None,
            mistake: None,
        }
    }

    #[test]
    fn a_flood_from_many_addresses_takes_bounded_room_and_is_counted_in_full() {
        let (mut refusals, now) = (RefusalLimiter::default(), Instant::now());
        let stored = (0..10_000).filter(|host| {
            let is_stored = refusals.may_store(from(*host).sender(), now);
            if !is_stored {
                refusals.count(from(*host), 1);
            }
            is_stored
        });
        assert_eq!(stored.count(), 200);
        assert_eq!((refusals.stored.len(), refusals.counts.len()), (200, MAX_COUNTS + 1));
        assert_eq!(refusals.counts.values().map(|(_, count)| count).sum::<u64>(), 9_800);
        assert!(refusals.may_store(from(1).sender(), now + WINDOW));
    }
}
