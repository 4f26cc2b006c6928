//! Keeps long tasks in memory between their turns, so that a follow-up need not read the whole log.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use duta_types::Error;
use hashlink::LinkedHashMap;
use parking_lot::Mutex;

use super::{AgentCall, Engine};
use crate::log::TaskStateMachine;
use crate::store::StoredTask;

/// A task with fewer events is read again, which costs little and a bounded number of times.
const MIN_EVENTS: u64 = 16;
/// The memory that an event takes beside its text.
const EVENT_BYTES: usize = 512;

/// The tasks that were last left waiting here. Each is only a copy, which the store's head must confirm.
#[derive(Default)]
pub(super) struct IdleTasks {
    capacity: AtomicUsize,
    /// The tasks by key, oldest first, and their weight together.
    kept: Mutex<(LinkedHashMap<u64, Box<TaskStateMachine>>, usize)>,
}

impl IdleTasks {
    pub(super) fn resize(&self, capacity: usize) {
        self.capacity.store(capacity, Relaxed);
    }

    pub(super) fn is_worth_keeping(&self, machine: &TaskStateMachine) -> bool {
        let head = machine.head();
        let is_waiting = head.state.is_interrupted() && !head.running && !head.awaits_approval;
        is_waiting && head.last >= MIN_EVENTS && weight(machine) <= self.capacity.load(Relaxed)
    }

    /// Keeps a task, all of which is committed, in the place of those that have waited longest.
    pub(super) fn keep(&self, machine: Box<TaskStateMachine>) {
        let (tasks, total) = &mut *self.kept.lock();
        *total += weight(&machine);
        *total -= tasks.insert(machine.head().id.key, machine).map_or(0, |old| weight(&old));
        while *total > self.capacity.load(Relaxed)
            && let Some((_, oldest)) = tasks.pop_front()
        {
            *total -= weight(&oldest);
        }
    }

    pub(super) fn take(&self, key: u64) -> Option<Box<TaskStateMachine>> {
        let (tasks, total) = &mut *self.kept.lock();
        tasks.remove(&key).inspect(|machine| *total -= weight(machine))
    }
}

fn weight(machine: &TaskStateMachine) -> usize {
    machine.size() + machine.head().last as usize * EVENT_BYTES
}

impl Engine {
    /// The task as it stands, for the holder of its write lock. If it is kept here, only the events
    /// that other replicas have added are read.
    pub(super) async fn resume_task(
        &self,
        call: &AgentCall,
        id: &str,
        key: u64,
    ) -> Result<Box<TaskStateMachine>, Error> {
        if let Some(mut machine) = self.0.idle_tasks.take(key) {
            let (head, known) = (self.find_head(call, id).await?, machine.head().fence());
            if head.id == machine.head().id && head.epoch == known.epoch && head.last >= known.last
            {
                let (reservation, mut segments) = (self.reservation(call), Vec::new());
                if head.last > known.last {
                    let read = |room| self.0.store.read_within(key, known.last, usize::MAX, room);
                    segments = reservation.try_read(read).await?;
                    segments.retain(|segment| segment.first <= head.last);
                }
                machine.catch_up(StoredTask { head, segments })?;
                reservation.cover_now(machine.size());
                return Ok(machine);
            }
        }
        Ok(self.restore(self.find(call, id).await?)?.into())
    }
}
