//! Lets all who read one large task at the same time share one encoded copy of it.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use duta_types::{Error, GetTaskRequest, Task};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{AgentCall, Engine, not_found, parse_id};
use crate::ext::*;
use crate::log::TaskView;
use crate::overload::{FIRST_READ, Reservation};
use crate::store::Bounded;

/// The answer to a `GetTask` that may be shared.
#[derive(Debug)]
pub enum TaskRead {
    /// The task is small, and this reader's own.
    Own(Box<Task>),
    /// The task as it was encoded. The bytes count against the budget until their last reader drops them.
    Shared(Bytes),
}

/// All that decides what a reader gets.
#[derive(PartialEq, Eq, Hash)]
struct ReadKey {
    task: u64,
    last_event: u64,
    view: TaskView,
    encoding: &'static str,
}

/// An encoded task, which its first reader makes and pays for.
type EncodedTask = OnceCell<Result<(Vec<u8>, Reservation), Error>>;

#[derive(Default)]
pub(super) struct SharedReads(Mutex<HashMap<ReadKey, Weak<EncodedTask>>>);

struct SharedBytes(Arc<EncodedTask>);

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        self.0.get().and_then(|made| made.as_ref().ok()).map_or(&[], |(bytes, _)| bytes)
    }
}

impl SharedReads {
    fn join(&self, key: ReadKey) -> Arc<EncodedTask> {
        let mut reads = self.0.lock();
        reads.retain(|_, read| read.strong_count() > 0);
        let slot = reads.entry(key).or_default();
        let has_not_failed = |read: &Arc<EncodedTask>| read.get().is_none_or(Result::is_ok);
        let read = slot.upgrade().filter(has_not_failed).unwrap_or_default();
        *slot = Arc::downgrade(&read);
        read
    }
}

impl Engine {
    /// Reads a task. A large one is encoded once for all who read it at the same time in the
    /// same `encoding`, which names what `encode` does.
    pub async fn get_shared(
        &self,
        call: &AgentCall,
        request: GetTaskRequest,
        encoding: &'static str,
        encode: impl FnOnce(Task) -> Result<Vec<u8>, Error>,
    ) -> Result<TaskRead, Error> {
        let view = call.view().limited(request.history_length, request.timeline_length);
        if let Bounded::Fits(stored) =
            self.0.store.load_within(parse_id(&request.id)?, FIRST_READ).await?
        {
            let stored = stored.filter(|it| self.may_see(call, &it.head)).ok_or_else(not_found)?;
            return Ok(TaskRead::Own(view.task(stored)?.into()));
        }
        let head = self.find_head(call, &request.id).await?;
        let key = ReadKey { task: head.id.key, last_event: head.last, view, encoding };
        let read = self.0.shared_reads.join(key);
        let make = async || {
            let reservation = self.0.memory.reservation(call.caller.owner());
            let call = AgentCall { reservation: Some(reservation.clone()), ..call.clone() };
            let stored = self.find(&call, &request.id).await?;
            // The others were let in by this head, so they get no later event, which may need more scopes.
            Ok((encode(view.task_at(stored, head.last)?.0)?, reservation))
        };
        read.get_or_init(make).await.as_ref().map_err(Error::clone)?;
        Ok(TaskRead::Shared(Bytes::from_owner(SharedBytes(read))))
    }
}
