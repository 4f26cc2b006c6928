//! A weighted semaphore that is fair between the parties who use it.
//!
//! A party may hold only so many times what it leaves free. This is the dynamic threshold by which
//! network switches share their buffers: it needs no count of the parties, those who want more than
//! there is end up with equal shares, and a newcomer finds room at once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

/// How long room is kept for a party after its last request.
const REMEMBERED: Duration = Duration::from_secs(60);

/// How much of a queue's capacity one party may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Share {
    /// No more than it leaves free, which is half if it is alone.
    Half,
    /// Three times what it leaves free.
    ThreeQuarters,
    /// Seven times what it leaves free. A party that holds nothing may take the last of it.
    Most,
    /// Everything while it is the only party, and else as with `Most`.
    AllIfAlone,
}

/// Units of something scarce, which parties of type `K` hold or wait for. Clones share them.
#[derive(Debug)]
pub struct FairQueue<K>(Arc<Mutex<QueueState<K>>>);

/// A place in a [`FairQueue`], and then the units that were asked for. Dropping it gives up either.
#[derive(Debug)]
pub struct Ticket<K: Clone + Eq + Hash> {
    queue: FairQueue<K>,
    party: K,
    amount: usize,
    /// The waiter's key and its signal, until the ticket is known to be granted.
    wait: Option<(WaiterKey, oneshot::Receiver<()>)>,
}

/// How much of a queue is in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueLoad {
    /// The units that there are.
    pub capacity: usize,
    /// The units that are held.
    pub used: usize,
    /// The tickets that wait.
    pub waiting: usize,
}

/// What one party waits for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    /// The units that its waiting tickets ask for.
    pub amount: usize,
    /// How long the first of them has waited.
    pub age: Duration,
    /// The tickets of all parties that wait.
    pub of_all: usize,
}

#[derive(Debug)]
struct QueueState<K> {
    load: QueueLoad,
    share: Share,
    parties: HashMap<K, Party>,
    /// The parties that wait, in the order in which they are served.
    rotation: VecDeque<K>,
    next_waiter: u64,
    last_party: Option<K>,
    /// When a request last came from another party than the one before it.
    last_shared: Option<Instant>,
}

#[derive(Debug, Default)]
struct Party {
    held: usize,
    wanted: usize,
    waiters: BTreeMap<WaiterKey, Waiter>,
}

/// The order of one party's waiters. Those who may take a larger share are first, and then the oldest.
type WaiterKey = (Reverse<Share>, u64);

#[derive(Debug)]
struct Waiter {
    amount: usize,
    since: Instant,
    signal: oneshot::Sender<()>,
}

impl<K> Clone for FairQueue<K> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<K: Clone + Eq + Hash> FairQueue<K> {
    /// A queue of `capacity` units, none of which is held.
    pub fn new(capacity: usize, share: Share) -> Self {
        Self(Arc::new(Mutex::new(QueueState {
            load: QueueLoad { capacity, ..QueueLoad::default() },
            share,
            parties: HashMap::default(),
            rotation: VecDeque::new(),
            next_waiter: 0,
            last_party: None,
            last_shared: None,
        })))
    }

    /// Takes `amount` if `party` has room for it now, and else a place in the queue.
    pub fn join(&self, party: &K, amount: usize) -> Ticket<K> {
        self.join_for_share(party, amount, None)
    }

    /// Does what [`Self::join`] does. With a larger `share` than the queue's own, the ticket goes
    /// before the party's others.
    pub(super) fn join_for_share(
        &self,
        party: &K,
        amount: usize,
        share: Option<Share>,
    ) -> Ticket<K> {
        let mut state = self.0.lock();
        let share = share.unwrap_or(state.share);
        let wait =
            (!state.try_take(party, amount, share)).then(|| state.enqueue(party, amount, share));
        Ticket { queue: self.clone(), party: party.clone(), amount, wait }
    }

    /// Takes `amount` if `party` has room for it now.
    pub fn try_take(&self, party: &K, amount: usize) -> Option<Ticket<K>> {
        let state = &mut *self.0.lock();
        let is_taken = state.try_take(party, amount, state.share);
        is_taken.then(|| Ticket { queue: self.clone(), party: party.clone(), amount, wait: None })
    }

    /// Takes `amount` whether or not there is room, for something that is in use already.
    pub fn force(&self, party: &K, amount: usize) -> Ticket<K> {
        self.0.lock().take(party, amount);
        Ticket { queue: self.clone(), party: party.clone(), amount, wait: None }
    }

    /// Waits until `party` has room for `amount`, and takes it.
    pub async fn take(&self, party: &K, amount: usize) -> Ticket<K> {
        let mut ticket = self.join(party, amount);
        ticket.granted().await;
        ticket
    }

    /// How much of the queue is in use.
    pub fn load(&self) -> QueueLoad {
        self.0.lock().load
    }

    /// What `party` waits for, if anything.
    pub fn backlog(&self, party: &K) -> Option<Backlog> {
        let state = self.0.lock();
        let party = Some(party).filter(|_| state.load.waiting > 0)?;
        let Party { wanted, waiters, .. } = state.parties.get(party)?;
        let age = waiters.first_key_value()?.1.since.elapsed();
        Some(Backlog { amount: *wanted, age, of_all: state.load.waiting })
    }

    /// Whether a party waits that holds nothing.
    pub(super) fn starves_a_party(&self) -> bool {
        let state = self.0.lock();
        state.rotation.iter().any(|party| state.parties[party].held == 0)
    }

    /// Changes how many units there are. Those that are held stay held.
    pub fn resize(&self, capacity: usize) {
        let mut state = self.0.lock();
        state.load.capacity = capacity;
        state.grant();
    }

    /// The units that `party` holds.
    pub fn held_by(&self, party: &K) -> usize {
        self.0.lock().parties.get(party).map_or(0, |party| party.held)
    }
}

impl<K: Clone + Eq + Hash> QueueState<K> {
    fn try_take(&mut self, party: &K, amount: usize, share: Share) -> bool {
        if share == Share::AllIfAlone && self.last_party.as_ref() != Some(party) {
            let earlier = self.last_party.replace(party.clone());
            self.last_shared = earlier.map(|_| Instant::now());
        }
        let has_room = self.has_room(party, amount, share);
        if has_room {
            self.take(party, amount);
        }
        has_room
    }

    fn has_room(&self, party: &K, amount: usize, share: Share) -> bool {
        let QueueLoad { capacity, used, .. } = self.load;
        let Some(left) = capacity.checked_sub(used + amount) else { return false };
        let held = self.parties.get(party).map_or(0, |party| party.held);
        let is_alone = || self.last_shared.is_none_or(|at| at.elapsed() > REMEMBERED);
        match share {
            Share::Half => held + amount <= left,
            Share::ThreeQuarters => held + amount <= left.saturating_mul(3),
            _ if held == 0 || held + amount <= left.saturating_mul(7) => true,
            Share::Most => false,
            Share::AllIfAlone => is_alone(),
        }
    }

    fn take(&mut self, party: &K, amount: usize) {
        self.load.used += amount;
        self.parties.entry(party.clone()).or_default().held += amount;
    }

    fn enqueue(
        &mut self,
        key: &K,
        amount: usize,
        share: Share,
    ) -> (WaiterKey, oneshot::Receiver<()>) {
        let (party, (signal, granted)) =
            (self.parties.entry(key.clone()).or_default(), oneshot::channel());
        if party.waiters.is_empty() {
            self.rotation.push_back(key.clone());
        }
        self.next_waiter += 1;
        let waiter = (Reverse(share), self.next_waiter);
        party.waiters.insert(waiter, Waiter { amount, since: Instant::now(), signal });
        party.wanted += amount;
        self.load.waiting += 1;
        (waiter, granted)
    }

    /// Gives up the place of `waiter` if it still waits, and else the `amount` that it holds.
    fn leave(&mut self, key: &K, amount: usize, waiter: Option<WaiterKey>) {
        let Some(party) = self.parties.get_mut(key) else { return };
        if waiter.and_then(|waiter| party.waiters.remove(&waiter)).is_some() {
            party.wanted -= amount;
            self.load.waiting -= 1;
            if party.waiters.is_empty() {
                self.rotation.retain(|waiting| waiting != key);
            }
        } else {
            party.held -= amount;
            self.load.used -= amount;
        }
        if party.held == 0 && party.waiters.is_empty() {
            self.parties.remove(key);
        }
        self.grant();
    }

    /// Serves the parties in turn, one ticket each, until none of them has room for its first.
    fn grant(&mut self) {
        let mut passed_over = 0;
        while passed_over < self.rotation.len()
            && self.load.used < self.load.capacity
            && let Some(key) = self.rotation.pop_front()
        {
            let first = self.parties[&key].waiters.first_key_value();
            let has_room =
                first.is_some_and(|((share, _), first)| self.has_room(&key, first.amount, share.0));
            let party = self.parties.get_mut(&key).expect("a party that waits is known");
            passed_over += 1;
            if has_room && let Some((_, Waiter { amount, signal, .. })) = party.waiters.pop_first()
            {
                (party.held, party.wanted) = (party.held + amount, party.wanted - amount);
                self.load.used += amount;
                self.load.waiting -= 1;
                let _ = signal.send(());
                passed_over = 0;
            }
            if !party.waiters.is_empty() {
                self.rotation.push_back(key);
            }
        }
    }
}

impl<K: Clone + Eq + Hash> Ticket<K> {
    /// Whether the ticket had to wait, and has not been [seen to be granted](Self::granted).
    pub fn is_waiting(&self) -> bool {
        self.wait.is_some()
    }

    /// Resolves once the units are the ticket's. Cancel-safe.
    pub async fn granted(&mut self) {
        if let Some((_, signal)) = &mut self.wait {
            let _ = signal.await;
            self.wait = None;
        }
    }

    /// Adds the units of `other` to this ticket's. Both must be granted, and of one party.
    pub(super) fn merge(&mut self, mut other: Self) {
        self.amount += std::mem::take(&mut other.amount);
    }
}

impl<K: Clone + Eq + Hash> Drop for Ticket<K> {
    fn drop(&mut self) {
        let waiter = self.wait.as_ref().map(|(waiter, _)| *waiter);
        self.queue.0.lock().leave(&self.party, self.amount, waiter);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;

    fn take_all(queue: &FairQueue<char>, party: char) -> Vec<Ticket<char>> {
        std::iter::from_fn(|| queue.try_take(&party, 1)).collect()
    }

    fn is_granted(ticket: &mut Ticket<char>) -> bool {
        ticket.granted().now_or_never().is_some()
    }

    #[test]
    fn each_greedy_party_leaves_room_for_the_next() {
        for (share, expected) in [
            (Share::Half, [32, 16, 8]),
            (Share::ThreeQuarters, [48, 12, 3]),
            (Share::Most, [56, 7, 1]),
        ] {
            let queue = FairQueue::new(64, share);
            let held = ['a', 'b', 'c'].map(|party| take_all(&queue, party));
            assert_eq!(held.each_ref().map(Vec::len), expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn room_is_kept_for_others_only_while_there_are_others() {
        let queue = FairQueue::new(64, Share::AllIfAlone);
        assert_eq!(take_all(&queue, 'a').len(), 64);
        drop(queue.try_take(&'b', 1));
        assert_eq!(take_all(&queue, 'a').len(), 56);
        tokio::time::advance(REMEMBERED * 2).await;
        assert_eq!(take_all(&queue, 'a').len(), 64);
    }

    #[test]
    fn a_newcomer_does_not_wait_behind_another_partys_backlog() {
        let queue = FairQueue::new(2, Share::AllIfAlone);
        let mut held = take_all(&queue, 'a');
        let mut backlog = Vec::from_iter((0..100).map(|_| queue.join(&'a', 1)));
        let mut newcomer = queue.join(&'b', 1);
        assert_eq!(queue.backlog(&'a').map(|it| (it.amount, it.of_all)), Some((100, 101)));
        held.pop();
        assert!(is_granted(&mut newcomer) && !is_granted(&mut backlog[0]));
        held.pop();
        assert!(is_granted(&mut backlog[0]) && !is_granted(&mut backlog[1]));
    }

    proptest! {
        #[test]
        fn units_are_never_overdrawn_or_lost_and_every_ticket_is_served_in_the_end(
            share in prop::sample::select(vec![Share::Half, Share::Most, Share::AllIfAlone]),
            steps in prop::collection::vec((prop::char::range('a', 'd'), 1..6_usize, any::<Option<prop::sample::Index>>()), 0..60),
        ) {
            let (queue, mut tickets) = (FairQueue::new(10, share), Vec::new());
            for (party, amount, dropped) in steps {
                tickets.push(queue.join(&party, amount));
                dropped.map(|index| tickets.remove(index.index(tickets.len())));
                let held = tickets.iter_mut().filter_map(|it| is_granted(it).then_some(it.amount));
                let held: usize = held.sum();
                prop_assert!(held <= 10);
                prop_assert_eq!(queue.load().used, held);
            }
            while !tickets.is_empty() {
                let granted = tickets.iter_mut().position(is_granted);
                prop_assert!(granted.is_some());
                granted.map(|index| tickets.remove(index));
            }
            prop_assert_eq!(queue.load(), QueueLoad { capacity: 10, used: 0, waiting: 0 });
            prop_assert!(queue.0.lock().parties.is_empty());
        }
    }
}
