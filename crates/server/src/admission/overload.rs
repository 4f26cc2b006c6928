//! Shares the server's time and its connections between callers, and refuses what would wait long.
//!
//! An async runtime takes its ready tasks in turn, so a call waits for all the others at each of its
//! steps. Calls therefore start only a few at a time, and the next few once the runtime has gone
//! through all that was ready. That keeps a round short whatever a call costs and however long its
//! source takes, and moves the wait into a queue that is fair.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use duta_engine::ext::*;
use duta_engine::overload::{Backlog, FairQueue, QueueLoad, Reservation, Share, Ticket};
use duta_engine::{Caller, Owner};
use duta_types::{Error, ErrorKind};
use parking_lot::Mutex;

use super::{Rate, RateLimiter};

/// How many calls start in one round of the runtime.
const STARTS_PER_ROUND: usize = 32;
/// Starts are given back so many at a time.
const BATCH: usize = 8;
/// A caller's queue is long once it has this many calls, and the first has waited this long. A burst
/// that `max_running` allows by default is never refused here.
const LONG_QUEUE: (usize, Duration) = (1000, Duration::from_millis(100));
/// No call joins a queue whose first has waited this long.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// When this many calls wait in all, only callers with next to none may add to them.
const MAX_WAITING: usize = 10_000;
/// How many of a refused caller's messages are looked at in a second, in case they are repeats.
const REPEAT_CHECKS: u32 = 200;
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// What a call is for. A caller has a share of each, so its new work cannot shut out its cancels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Lane {
    /// Messages and subscriptions.
    Work,
    /// Reads, cancels and the other calls that end at once.
    Reserve,
}

type Party = (Owner, Lane);

pub(crate) struct LoadShedder {
    starts: FairQueue<Party>,
    /// The starts that have been used, and are yet to be given back.
    spent: Mutex<Vec<Ticket<Party>>>,
    /// The starts that have not yet been set against a refusal for a long queue.
    unmatched_starts: AtomicUsize,
    /// The HTTP/1 connections that have a call in progress.
    connections: FairQueue<Party>,
    repeat_checks: RateLimiter,
}

/// What a request holds from before its body is read until its reply has been sent.
pub(crate) struct Admission {
    pub(crate) memory: Reservation,
    pub(crate) connection: Option<Ticket<Party>>,
    /// Set if the request was let in on the reserve, and so may start no work.
    pub(crate) refusal: Option<Error>,
}

impl LoadShedder {
    pub(crate) fn new(max_connections: usize) -> Self {
        let rate = Rate::new(REPEAT_CHECKS, Duration::from_secs(1));
        Self {
            starts: FairQueue::new(STARTS_PER_ROUND, Share::AllIfAlone),
            spent: Mutex::default(),
            unmatched_starts: AtomicUsize::new(0),
            connections: FairQueue::new(max_connections, Share::Most),
            repeat_checks: RateLimiter::new("", "", &[rate]),
        }
    }

    pub(crate) fn set_max_connections(&self, max_connections: usize) {
        self.connections.resize(max_connections);
    }

    /// Decides on a request whose body has not been read, so that its operation is not known. One
    /// that `is_large` can only be a message.
    pub(crate) fn admit(
        &self,
        memory: Reservation,
        owner: &Owner,
        has_own_connection: bool,
        is_large: bool,
    ) -> Result<Admission, Error> {
        let (work, mut admission) = ((owner.clone(), Lane::Work), Admission::new(memory));
        if is_large {
            self.check_queue(&work)?;
        }
        if has_own_connection {
            admission.connection = self.connections.try_take(&work, 1);
            if admission.connection.is_none() {
                let refusal = self.too_many_connections();
                let reserve = || self.connections.try_take(&(work.0, Lane::Reserve), 1);
                let connection = (!is_large).then(reserve).flatten();
                admission.connection = Some(connection.ok_or_else(|| refusal.clone())?);
                admission.refusal = Some(refusal);
            }
        }
        Ok(admission)
    }

    /// Waits for the call's turn to start, or refuses it.
    pub(crate) async fn start(&self, owner: &Owner, lane: Lane) -> Result<(), Error> {
        let party = (owner.clone(), lane);
        let ticket = match self.starts.try_take(&party, 1) {
            Some(ticket) => ticket,
            None => {
                self.check_queue(&party)?;
                Box::pin(self.starts.take(&party, 1)).await
            }
        };
        let mut spent = self.spent.lock();
        spent.push(ticket);
        if spent.len() == BATCH {
            let batch = std::mem::replace(&mut *spent, Vec::with_capacity(BATCH));
            let earned = |count: usize| Some((count + BATCH).min(LONG_QUEUE.0 * STARTS_PER_ROUND));
            let _ = self.unmatched_starts.fetch_update(Relaxed, Relaxed, earned);
            tokio::spawn(async move {
                tokio::task::yield_now().await;
                drop(batch);
            });
        }
        Ok(())
    }

    /// Whether a message that is to be refused is first looked up, in case it has run already.
    pub(crate) fn checks_for_repeat(&self, caller: &Caller) -> bool {
        !caller.is_shared() && self.repeat_checks.count(caller.owner(), Instant::now()).is_ok()
    }

    /// How many calls wait for their turn to start.
    pub(crate) fn waiting(&self) -> usize {
        self.starts.load().waiting
    }

    /// How many connections there may be, and how many of them callers have calls on.
    pub(crate) fn connections(&self) -> QueueLoad {
        self.connections.load()
    }

    /// Refusing takes time too, and a caller who retries at once could leave none for anything else.
    /// So a long queue refuses one call for each round of starts, and slows its caller with the rest.
    fn check_queue(&self, party: &Party) -> Result<(), Error> {
        let Some(Backlog { amount, age, of_all }) = self.starts.backlog(party) else {
            return Ok(());
        };
        let is_long = amount >= LONG_QUEUE.0 && age > LONG_QUEUE.1;
        let is_full = age > MAX_WAIT || (of_all >= MAX_WAITING && amount >= BATCH);
        let a_round_less = |starts: usize| starts.checked_sub(STARTS_PER_ROUND);
        let may_refuse =
            || self.unmatched_starts.fetch_update(Relaxed, Relaxed, a_round_less).is_ok();
        if !(is_full || is_long && may_refuse()) {
            return Ok(());
        }
        let message = "this caller's calls come faster than the server can serve them, so this one \
                       was not run; send fewer at once";
        Err(Error::new(ErrorKind::LimitExceeded, message).with_retry_after(RETRY_AFTER))
    }

    fn too_many_connections(&self) -> Error {
        let message = format!(
            "this caller has calls open on too many of the server's {} connections \
             (limits.max_connections), so this one was not run; let some end first",
            self.connections.load().capacity
        );
        Error::new(ErrorKind::LimitExceeded, message).with_retry_after(RETRY_AFTER)
    }
}

impl Admission {
    pub(crate) fn new(memory: Reservation) -> Self {
        Self { memory, connection: None, refusal: None }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures_util::future::join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_served_whole_and_another_caller_does_not_wait_for_it() {
        let shared = Arc::new((LoadShedder::new(100), Mutex::new(Vec::new())));
        let call = |name: &'static str| {
            let shared = Arc::clone(&shared);
            tokio::spawn(async move {
                let started = shared.0.start(&Owner::from_stored(name), Lane::Work).await;
                started.map(|()| shared.1.lock().push(name))
            })
        };
        let calls = join_all(["key:greedy"; 2000].into_iter().chain(["key:quiet"]).map(call));
        assert!(calls.await.iter().all(|started| matches!(started, Ok(Ok(())))));
        assert!(shared.1.lock()[..3 * STARTS_PER_ROUND].contains(&"key:quiet"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_queue_refuses_only_its_own_lane_and_fewer_calls_than_have_been_served() {
        let (shedder, owner) = (LoadShedder::new(100), Owner::from_stored("key:greedy"));
        let [work, reserve] = [Lane::Work, Lane::Reserve].map(|lane| (owner.clone(), lane));
        for _ in 0..STARTS_PER_ROUND {
            assert_eq!(shedder.start(&owner, Lane::Work).await, Ok(()));
        }
        let _queue = Vec::from_iter((0..2000).map(|_| shedder.starts.join(&work, 1)));
        let refusals = || (0..100).filter(|_| shedder.check_queue(&work).is_err()).count();
        assert_eq!(refusals(), 0);
        tokio::time::advance(LONG_QUEUE.1 * 2).await;
        assert_eq!(refusals(), 1);
        tokio::time::advance(MAX_WAIT).await;
        assert_eq!((refusals(), shedder.check_queue(&reserve)), (100, Ok(())));
    }
}
