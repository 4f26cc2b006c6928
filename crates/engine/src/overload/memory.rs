//! The one budget of bytes, which bodies, replies and reads are counted against.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use duta_types::{Error, ErrorExt, ErrorKind, Json, MAX_VALUES, Message};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::capacity::memory_limit;
use super::{Backlog, FairQueue, QueueLoad, Share, Ticket, offload_if_large};
use crate::store::{Bounded, StoreError};
use crate::{HumanSize, Owner};

const DEFAULT_CAPACITY: usize = 512 << 20;
/// Less than this is not counted. It is within what any request or task takes for itself.
const UNCOUNTED: usize = 8 << 10;
/// How many times a byte counts. Whatever is under way is held both decoded and encoded.
const COPIES: usize = 2;
/// A read of the store may bring this much without asking first, so most take one round trip.
pub(crate) const FIRST_READ: usize = 64 << 10;
/// How long a request waits for room. A caller that has waited this long can start no more work.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// What one value of JSON counts for, since a skill's input is built into a tree.
const VALUE_BYTES: usize = 32;
/// What a part, or a field of metadata, counts for beside its content.
const ITEM_BYTES: usize = 256;
/// What a chunk that waits to be sent counts for beside its bytes, which is about an HTTP/2 stream.
const CHUNK_BYTES: usize = 1 << 10;
/// How many callers may be past the budget at once, each with one piece of work.
const OVERDRAFTS: usize = 2;

/// The bytes that all callers together may hold in memory. Clones share them.
///
/// There are further copies for moments, on the way to the store and to the caller, and the allocator
/// keeps what it has freed. That is why the default is a quarter of the process's memory.
///
/// Work that has begun may need more bytes while it holds some, so all of it could come to wait for
/// itself. An overdraft prevents that: whoever holds one takes what it needs, ends, and so makes room.
#[derive(Clone)]
pub struct MemoryBudget(Arc<BudgetQueues>);

struct BudgetQueues {
    /// That of `bytes`, to be read without its lock.
    capacity: AtomicUsize,
    bytes: FairQueue<Owner>,
    overdrafts: FairQueue<Owner>,
}

/// The bytes of one request and of the turn that it starts, or of one read. It only grows, and is
/// given back when its last clone is dropped.
#[derive(Clone)]
pub struct Reservation(Arc<ReservationState>);

/// Counts the chunks of one reply, for as long as a connection has yet to send them.
pub struct UnsentChunks {
    budget: MemoryBudget,
    owner: Owner,
}

struct CountedChunk {
    bytes: Bytes,
    _ticket: Ticket<Owner>,
}

struct ReservationState {
    budget: MemoryBudget,
    owner: Owner,
    covered: AtomicUsize,
    share: Mutex<Option<Ticket<Owner>>>,
    overdraft: Mutex<Option<Ticket<Owner>>>,
}

impl MemoryBudget {
    pub(crate) fn new(capacity: Option<usize>) -> Self {
        let budget = Self(Arc::new(BudgetQueues {
            capacity: AtomicUsize::new(0),
            bytes: FairQueue::new(0, Share::Half),
            overdrafts: FairQueue::new(OVERDRAFTS, Share::Most),
        }));
        budget.resize(capacity);
        budget
    }

    /// Sets how many bytes there are, or else the default. Those that are held stay held.
    pub(crate) fn resize(&self, capacity: Option<usize>) {
        let capacity = capacity.unwrap_or_else(|| DEFAULT_CAPACITY.min(memory_limit() / 4));
        self.0.capacity.store(capacity, Relaxed);
        self.0.bytes.resize(capacity);
    }

    fn capacity(&self) -> usize {
        self.0.capacity.load(Relaxed)
    }

    /// A reservation of `owner`'s that covers nothing yet.
    pub fn reservation(&self, owner: &Owner) -> Reservation {
        Reservation(Arc::new(ReservationState {
            budget: self.clone(),
            owner: owner.clone(),
            covered: AtomicUsize::new(0),
            share: Mutex::default(),
            overdraft: Mutex::default(),
        }))
    }

    /// How much of the budget is in use, apart from overdrafts.
    pub fn load(&self) -> QueueLoad {
        self.0.bytes.load()
    }

    /// Refuses a caller who holds more than even its reserve. That comes of replies which were too
    /// small to wait for room, and which it does not read.
    pub fn check_reserve(&self, owner: &Owner) -> Result<(), Error> {
        let is_spent = self.0.bytes.held_by(owner) > self.capacity() / 4 * 3;
        if is_spent { Err(self.refusal(owner)) } else { Ok(()) }
    }

    /// Refuses new work of a caller whose earlier work has long been waiting for room.
    pub(crate) fn check(&self, owner: &Owner) -> Result<(), Error> {
        match self.0.bytes.backlog(owner) {
            Some(backlog) if backlog.age > MAX_WAIT => Err(self.refusal(owner)),
            _ => self.check_reserve(owner),
        }
    }

    fn refusal(&self, owner: &Owner) -> Error {
        let (kind, why) = match self.0.bytes.held_by(owner) {
            0 => (ErrorKind::Unavailable, "the server is busy with large messages and results"),
            _ => (
                ErrorKind::LimitExceeded,
                "this caller has too many large messages and results under way; let them end, \
                 and send fewer at once",
            ),
        };
        let message = format!("{why} (limits.max_in_flight is {})", HumanSize(self.capacity()));
        Error::new(kind, message).with_retry_after(Duration::from_secs(2)).before_any_work()
    }
}

impl Reservation {
    /// The bytes that it covers.
    pub fn covered(&self) -> usize {
        self.0.covered.load(Relaxed)
    }

    /// A count of its caller's for the chunks of a reply.
    pub fn unsent_chunks(&self) -> UnsentChunks {
        UnsentChunks { budget: self.0.budget.clone(), owner: self.0.owner.clone() }
    }

    /// Makes it cover `bytes`, or refuses if the wait for that would be long. This is for a request
    /// that has changed nothing yet.
    pub async fn try_cover(&self, bytes: usize) -> Result<(), Error> {
        self.try_cover_within(bytes, Share::Half).await
    }

    /// Does what [`Self::try_cover`] does, but may use its caller's reserve. That is for a read, and
    /// for a body that has turned out to weigh more than its size. Neither could ever go on while the
    /// caller's share is full of bodies.
    pub(crate) async fn try_extend(&self, bytes: usize) -> Result<(), Error> {
        self.try_cover_within(bytes, Share::ThreeQuarters).await
    }

    async fn try_cover_within(&self, bytes: usize, share: Share) -> Result<(), Error> {
        let Some(mut ticket) = self.queue_for(bytes, share) else { return Ok(()) };
        let ReservationState { budget, owner, .. } = &*self.0;
        let is_long = |Backlog { amount, age, .. }| match share {
            Share::Half => age > MAX_WAIT / 2 || amount / 2 > budget.capacity(),
            // It goes before the caller's bodies, which may be half of this much.
            _ => amount / 4 > budget.capacity(),
        };
        let may_wait = !ticket.is_waiting() || !budget.0.bytes.backlog(owner).is_some_and(is_long);
        if !may_wait || Box::pin(timeout(MAX_WAIT, ticket.granted())).await.is_err() {
            return Err(budget.refusal(owner));
        }
        self.add(Some(ticket), bytes);
        Ok(())
    }

    /// Makes it cover `bytes`, however long the wait is. This is for work that has been accepted.
    /// Cancel-safe.
    pub(crate) async fn cover(&self, bytes: usize) {
        let Some(mut ticket) = self.queue_for(bytes, Share::Half) else { return };
        let ReservationState { budget, owner, overdraft, .. } = &*self.0;
        tokio::select! {
            biased;
            () = ticket.granted() => self.add(Some(ticket), bytes),
            granted = budget.0.overdrafts.take(owner, 1) => {
                *overdraft.lock() = Some(granted);
                self.add(None, bytes);
            }
        }
    }

    /// Makes it cover `bytes` if there is room now, and says whether there was.
    pub(crate) fn cover_if_free(&self, bytes: usize) -> bool {
        let ReservationState { budget, owner, .. } = &*self.0;
        match self.lacking(bytes).map(|lacking| budget.0.bytes.try_take(owner, lacking)) {
            Some(None) => return false,
            ticket => self.add(ticket.flatten(), bytes),
        }
        true
    }

    /// Makes it cover `bytes` that are in memory already.
    pub fn cover_now(&self, bytes: usize) {
        let ReservationState { budget, owner, .. } = &*self.0;
        self.add(self.lacking(bytes).map(|lacking| budget.0.bytes.force(owner, lacking)), bytes);
    }

    /// Reads from the store, and first waits for room for a large answer. `read` is told its room.
    pub(crate) async fn read<T, F: Future<Output = Result<Bounded<T>, StoreError>>>(
        &self,
        read: impl Fn(usize) -> F,
    ) -> Result<T, StoreError> {
        loop {
            match read(self.room()).await? {
                Bounded::Fits(answer) => return Ok(answer),
                Bounded::Needs(bytes) => self.cover(bytes + FIRST_READ).await,
            }
            offload_if_large(self.covered()).await;
        }
    }

    /// Does what [`Self::read`] does, but refuses if the wait would be long.
    pub(crate) async fn try_read<T, F: Future<Output = Result<Bounded<T>, StoreError>>>(
        &self,
        read: impl Fn(usize) -> F,
    ) -> Result<T, Error> {
        loop {
            match read(self.room()).await? {
                Bounded::Fits(answer) => return Ok(answer),
                Bounded::Needs(bytes) => self.try_extend(bytes + FIRST_READ).await?,
            }
            offload_if_large(self.covered()).await;
        }
    }

    /// How much a read of the store may bring. A read that needs more asks for a little to spare,
    /// since a log may grow before the next try.
    pub(crate) fn room(&self) -> usize {
        self.covered().max(FIRST_READ)
    }

    /// The units that must be taken to cover `bytes`, if any.
    fn lacking(&self, bytes: usize) -> Option<usize> {
        // Something that could never fit counts as the most that leaves others room.
        let most = self.0.budget.capacity() / 3;
        let counted =
            |bytes: usize| bytes.saturating_sub(UNCOUNTED).saturating_mul(COPIES).min(most);
        let lacking = counted(bytes).saturating_sub(counted(self.covered()));
        (lacking > 0 && self.0.overdraft.lock().is_none()).then_some(lacking)
    }

    /// Makes it cover `bytes` if there is room now, and else returns a place in the queue for them.
    fn queue_for(&self, bytes: usize, share: Share) -> Option<Ticket<Owner>> {
        let lacking = (!self.cover_if_free(bytes)).then(|| self.lacking(bytes))??;
        Some(self.0.budget.0.bytes.join_for_share(&self.0.owner, lacking, Some(share)))
    }

    /// Notes that it covers `bytes` now, for which it has got this `ticket`.
    fn add(&self, ticket: Option<Ticket<Owner>>, bytes: usize) {
        self.0.covered.fetch_max(bytes, Relaxed);
        let Some(ticket) = ticket else { return };
        match &mut *self.0.share.lock() {
            Some(share) => share.merge(ticket),
            none => *none = Some(ticket),
        }
    }
}

impl UnsentChunks {
    /// The same `bytes`, which count until they are dropped.
    pub fn count(&self, bytes: Bytes) -> Bytes {
        let _ticket = self.budget.0.bytes.force(&self.owner, bytes.len() + CHUNK_BYTES);
        Bytes::from_owner(CountedChunk { bytes, _ticket })
    }
}

impl AsRef<[u8]> for CountedChunk {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reservation").field(&self.covered()).finish()
    }
}

/// The bytes that `message` counts for once its agent has read it. It has so many `items`.
pub(crate) fn weight_of(message: &Message, items: usize) -> usize {
    let parts = || message.parts.iter();
    let texts = parts().filter_map(|part| part.as_data().map(Json::as_str).or(part.as_text()));
    let may_be_json = |text: &&str| text.contains('{') || text.contains('[');
    let commas = |text: &str| memchr::memchr_iter(b',', text.as_bytes()).count();
    let values: usize = texts.filter(may_be_json).map(commas).sum();
    parts().map(|part| part.size()).sum::<usize>()
        + values.min(MAX_VALUES) * VALUE_BYTES
        + items * ITEM_BYTES
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::time::Instant;

    use super::*;

    const MIB: usize = 1 << 20;

    fn budget() -> (MemoryBudget, Owner, Owner) {
        let [greedy, quiet] = ["key:greedy", "key:quiet"].map(Owner::from_stored);
        (MemoryBudget::new(Some(64 * MIB * COPIES)), greedy, quiet)
    }

    #[tokio::test(start_paused = true)]
    async fn replies_that_all_grow_at_once_all_end_and_stay_near_the_budget() {
        let ((budget, greedy, _), in_memory) = (budget(), AtomicUsize::new(0));
        let read_reply = async |_| {
            let (reservation, mut peak) = (budget.reservation(&greedy), 0);
            for read in 1..=20 {
                reservation.cover(read * MIB).await;
                peak = peak.max(in_memory.fetch_add(1, Relaxed) + 1);
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            in_memory.fetch_sub(20, Relaxed);
            peak
        };
        let peaks = join_all((0..100).map(read_reply)).await;
        assert!(peaks.into_iter().all(|peak| peak <= 32 + 20));
        assert_eq!(budget.load().used, 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_caller_past_its_share_waits_a_little_or_not_at_all_and_others_do_not_wait() {
        let (budget, greedy, quiet) = budget();
        let start = Instant::now();
        let ask = async |owner| {
            let reservation = budget.reservation(owner);
            let outcome = reservation.try_cover(10 * MIB).await.map_err(|error| error.kind());
            (outcome, start.elapsed(), reservation)
        };
        let asked = join_all([&greedy; 20].into_iter().chain([&quiet]).map(ask)).await;
        let outcomes = Vec::from_iter(asked.iter().map(|(outcome, waited, _)| (*outcome, *waited)));
        let refused = Err(ErrorKind::LimitExceeded);
        assert_eq!(outcomes[..3], [(Ok(()), Duration::ZERO); 3]);
        assert_eq!(outcomes[3..15], [(refused, MAX_WAIT); 12]);
        assert_eq!(outcomes[15..20], [(refused, Duration::ZERO); 5]);
        assert_eq!(outcomes[20], (Ok(()), Duration::ZERO));
    }

    #[tokio::test]
    async fn something_larger_than_the_whole_budget_still_gets_its_turn() {
        let (budget, greedy, _) = budget();
        assert_eq!(budget.reservation(&greedy).try_cover(100 * MIB).await, Ok(()));
    }
}
