//! One turn's way through its source's bulkhead: let in, queued, given a slot, and timed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use duta_types::{Error, ErrorKind};
use parking_lot::Mutex;

use super::bulkhead::SourceQueues;
use super::health::SHORT_PAUSE;
use super::{
    Bulkhead, Bulkheads, DescriptorUser, FairQueue, SourceRoute, SourceSignal, Ticket, TurnMeter,
    descriptors,
};
use crate::agent::Outbox;
use crate::ext::*;
use crate::{AgentCall, HumanDuration, Owner};

/// How long a source may be silent in a read, unless it has a `timeout`.
const READ_TIMEOUT: Duration = Duration::from_secs(120);
/// A command has three pipes, and a handle of its process.
const COMMAND_DESCRIPTORS: usize = 4;

pub(crate) struct SourceCall {
    bulkhead: Arc<Bulkhead>,
    queues: Arc<SourceQueues>,
    owner: Owner,
    skill: Option<Arc<str>>,
    /// The `timeout` that the operator has set.
    timeout: Option<Duration>,
    is_read_only: bool,
    /// See [`SourceRoute::is_reserved`].
    is_reserved: bool,
    /// Whether the call was let past an open breaker.
    is_probe: bool,
    slot: Mutex<Option<Slot>>,
}

/// The right to have one request open at a source.
#[derive(Debug)]
pub struct Slot {
    _call: Ticket<Owner>,
    _command: Option<Ticket<Owner>>,
    _descriptors: Ticket<DescriptorUser>,
}

/// Counts a task as queued until it is dropped.
pub(crate) struct Queued<'a>(&'a SourceQueues);

impl SourceCall {
    /// A call that has no slot yet.
    pub(crate) fn new(
        SourceRoute { bulkhead, timeout, is_reserved }: SourceRoute,
        call: &AgentCall,
        skill: Option<Arc<str>>,
        is_read_only: bool,
        known: &Bulkheads,
    ) -> Self {
        Self {
            queues: known.queues(&call.agent, &bulkhead),
            bulkhead,
            owner: call.caller.owner().clone(),
            skill,
            timeout,
            is_read_only,
            is_reserved,
            is_probe: false,
            slot: Mutex::default(),
        }
    }

    /// Takes over the slot that a wrapper's turn has `reserved`, if that is at the same source.
    pub(crate) fn take_reserved(&mut self, reserved: &Self) {
        let slot = reserved.slot.lock().take();
        if Arc::ptr_eq(&self.queues, &reserved.queues) {
            (*self.slot.get_mut(), self.is_probe) = (slot, reserved.is_probe);
        }
    }

    /// Counts the turn among its caller's tasks at the source, until the ticket is dropped.
    pub(crate) fn count(&self) -> Ticket<Owner> {
        self.queues.tasks.force(&self.owner, 1)
    }

    /// Refuses a new turn if its caller has too many tasks at the source, or the source is not to be
    /// called for now. Otherwise the turn is [counted](Self::count).
    pub(crate) fn admit(&mut self, max_running: usize) -> Result<Ticket<Owner>, Error> {
        let (share, counted) = (max_running.div_ceil(2), self.count());
        if self.queues.tasks.held_by(&self.owner) > share {
            let message = format!(
                "a caller may have at most {share} running tasks at one source, which is half of \
                 {max_running} (limits.max_running); the source may be slow, so let some end first"
            );
            let error = Error::new(ErrorKind::LimitExceeded, message);
            return Err(error.with_retry_after(Duration::from_secs(1)));
        }
        if let Some(pause) = self.pause().filter(|pause| *pause > SHORT_PAUSE) {
            let seconds = HumanDuration(Duration::from_secs(pause.as_secs() + 1));
            let message = format!(
                "the service behind this skill has asked not to be called for {seconds}, so \
                 nothing was run; send the call again then"
            );
            return Err(Error::new(ErrorKind::LimitExceeded, message).with_retry_after(pause));
        }
        let passed = self.bulkhead.health.lock().pass(&self.owner);
        self.is_probe = passed.map_err(|wait| {
            let message = "the service behind this skill is not answering, so nothing was run; \
                           send the call again shortly";
            Error::new(ErrorKind::Unavailable, message).with_retry_after(wait)
        })?;
        Ok(counted)
    }

    /// Takes a slot if one is free and the source is not paused, and says whether the call has one.
    pub(crate) fn try_start(&self) -> bool {
        let (calls, commands) = (&self.queues.calls, &self.bulkhead.commands);
        let free_slot = || {
            let _call = calls.try_take(&self.owner, 1)?;
            let _command = match commands {
                Some(commands) => Some(commands.try_take(&self.owner, 1)?),
                None => None,
            };
            let (user, count) = self.descriptors();
            Some(Slot { _call, _command, _descriptors: descriptors().try_take(&user, count)? })
        };
        let mut slot = self.slot.lock();
        if slot.is_none() && self.pause().is_none() {
            *slot = free_slot();
        }
        slot.is_some()
    }

    /// Waits in the queue until the turn has a slot. The error is the reason why it gets none.
    pub(crate) async fn start(&self, turn_timeout: Duration) -> Result<(), String> {
        let (limit, key) = match self.timeout.filter(|timeout| *timeout < turn_timeout) {
            Some(timeout) => (timeout, "timeout"),
            None => (turn_timeout, "limits.turn_timeout"),
        };
        let _queued = self.queued();
        let slot = tokio::time::timeout(limit, self.next_slot()).await.map_err(|_| {
            let limit = HumanDuration(limit);
            format!("The service behind this skill is busy, and the call timed out after {limit} ({key}).")
        })?;
        if !self.is_probe && self.bulkhead.health.lock().pass(&self.owner).is_err() {
            return Err("The service behind this skill has stopped answering.".to_owned());
        }
        *self.slot.lock() = Some(slot);
        Ok(())
    }

    /// Counts the turn as queued, until the result is dropped.
    pub(crate) fn queued(&self) -> Queued<'_> {
        self.queues.queued.fetch_add(1, Relaxed);
        Queued(&self.queues)
    }

    /// Resolves if the call is a read that keeps another caller from a slot, while it only waits for
    /// its own caller's memory.
    pub(crate) async fn in_the_way(&self, meter: &TurnMeter) -> String {
        let shared = || self.bulkhead.commands.iter().chain([&self.queues.calls]);
        meter.stalled_while(|| self.is_read_only && shared().any(FairQueue::starves_a_party)).await;
        "The call was stopped to let another caller in, since this caller has too many large results \
         under way (limits.max_in_flight). Read those, and send it again."
            .to_owned()
    }

    /// Gives the turn's slot back. Each of its later requests must take [one](Self::slot_for_request).
    pub(crate) fn release_slot(&self) {
        self.slot.lock().take();
    }

    /// A slot for one request, unless the turn holds one.
    pub(crate) async fn slot_for_request(&self) -> Option<Slot> {
        if self.slot.lock().is_some() { None } else { Some(Box::pin(self.next_slot()).await) }
    }

    /// Resolves once the source has been silent for too long, and says so. `outbox` is the turn's.
    /// It waits out the meter's [pauses](TurnMeter::pause), apart from `own_pauses` of them.
    pub(crate) async fn silence(
        &self,
        meter: &TurnMeter,
        outbox: &Outbox,
        own_pauses: usize,
    ) -> String {
        let limit = self.timeout.or(self.is_read_only.then_some(READ_TIMEOUT));
        let Some(limit) = limit.filter(|_| !self.is_reserved) else {
            return std::future::pending().await;
        };
        // An upstream that has made a task has answered, and may well work on it in silence.
        let has_answered = || self.timeout.is_none() && outbox.is_bookmarked();
        let is_due = || !has_answered() && meter.pauses() <= own_pauses;
        meter.silence(limit, || outbox.activity().filter(|_| is_due())).await;
        self.report(SourceSignal::Unavailable);
        let limit = HumanDuration(limit);
        format!(
            "The service behind this skill sent nothing for {limit} (timeout), so the call timed out."
        )
    }

    pub(crate) fn bulkhead(&self) -> Arc<Bulkhead> {
        Arc::clone(&self.bulkhead)
    }

    pub(crate) fn count_response(&self, status: u16) {
        *self.queues.responses.lock().entry(status).or_default() += 1;
    }

    pub(crate) fn report(&self, signal: SourceSignal) {
        let mut health = self.bulkhead.health.lock();
        let was_down = health.is_down();
        health.note(signal, &self.owner, self.skill.as_ref());
        match (was_down, health.is_down()) {
            (false, true) => tracing::warn!(
                "{} keeps failing, so calls are refused until it answers a probe",
                self.queues.description
            ),
            (true, false) => tracing::info!("{} answers again", self.queues.description),
            _ => {}
        }
    }

    async fn next_slot(&self) -> Slot {
        let (calls, commands) = (&self.queues.calls, &self.bulkhead.commands);
        let (user, count) = self.descriptors();
        loop {
            while let Some(pause) = self.pause() {
                tokio::time::sleep(pause).await;
            }
            let _call = calls.take(&self.owner, 1).await;
            let _command = match commands {
                Some(commands) => Some(commands.take(&self.owner, 1).await),
                None => None,
            };
            let _descriptors = descriptors().take(&user, count).await;
            // No slot is held through a pause, which may be for this caller or this skill alone.
            if self.pause().is_none() {
                return Slot { _call, _command, _descriptors };
            }
        }
    }

    fn pause(&self) -> Option<Duration> {
        self.bulkhead.health.lock().pause(&self.owner, self.skill.as_ref())
    }

    fn descriptors(&self) -> (DescriptorUser, usize) {
        let count = if self.bulkhead.commands.is_some() { COMMAND_DESCRIPTORS } else { 1 };
        (DescriptorUser::Source(self.queues.number), count)
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.0.queued.fetch_sub(1, Relaxed);
    }
}
