//! One transaction of many changes.
//!
//! A write is checked in full before it changes anything, so one that is refused needs no
//! savepoint and leaves the rest of its batch alone.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use duta_engine::store::{Charge, Claim, CommitError, Fence, Head, Place, Rescope, Write};
use duta_engine::{ErasedTask, Owner, Scopes};
use duta_trust::{Keyring, KeyringSource};
use duta_types::TaskState;
use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension, Result, TransactionBehavior, params};

use super::claims::{Intake, Unfiled};
use super::expiry::Purge;
use super::{entries, links, read, scopes, webhooks};
use crate::chain::{self, OWN_CHAIN, Tip};
use crate::change::{Change, Outcome};
use crate::erase::{BATCH, Erasure};
use crate::rows::{self, NO_TASK, Rows, Spent, Unpacked};

const MAX_CACHED_OWNERS: usize = 4096;

pub(super) enum Step {
    Change(Change),
    Purge(Box<Purge>),
    PurgeLinks(Place),
    Rescope(Vec<Rescope>),
}

/// What a connection remembers between its commits.
#[derive(Default)]
pub(super) struct Known {
    /// It changes when another connection commits, and all the rest is then in doubt.
    data_version: i64,
    /// The row ids of recent owners, by agent, name and scopes.
    owners: HashMap<(Arc<str>, Owner, Scopes), i64>,
    pub(super) tip: Tip,
}

/// Applies `steps` and syncs them. After an error, none has been applied.
pub(super) fn commit<'a>(
    connection: &mut Connection,
    known: &mut Known,
    unfiled: &Unfiled,
    keys: &dyn KeyringSource,
    steps: impl Iterator<Item = &'a Step>,
) -> Result<Vec<Outcome>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Taken, so that rows which were rolled back are not remembered.
    let mut batch = Batch::new(&transaction, std::mem::take(known))?;
    let mut claims = unfiled.intake();
    let mut records = Vec::new();
    let outcomes = steps.map(|step| match step {
        Step::Change(change) => batch.change(change, &mut claims).inspect(|outcome| {
            records.extend(outcome.is_ok().then(|| change.audit()));
        }),
        Step::Purge(purge) => batch.purge(purge, &claims).map(|()| Ok(Vec::new())),
        Step::Rescope(changes) => batch.rescope(changes).map(|()| Ok(Vec::new())),
        Step::PurgeLinks(cutoff) => links::purge(batch.db, *cutoff).map(|()| Ok(Vec::new())),
    });
    let outcomes = outcomes.collect::<Result<_>>()?;
    if records.iter().any(|records| !records.is_empty()) {
        batch.link(records.concat(), &keys.keyring())?;
    }
    claims.file_some(batch.db)?;
    let learnt = batch.finish()?;
    transaction.commit()?;
    claims.confirm();
    *known = learnt;
    Ok(outcomes)
}

/// Deletes some of a caller's tasks, records that, and returns how many.
pub(super) fn erase(connection: &mut Connection, keys: &Keyring, erasure: &Erasure) -> Result<u64> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut batch = Batch::new(&transaction, Known::default())?;
    let sql = "SELECT key FROM owners CROSS JOIN tasks ON tasks.owner = owners.id
               WHERE name = ? OR anonymous AND ? LIMIT ?";
    let whose = params![erasure.0, erasure.is_of_anonymous(), BATCH];
    let tasks: Vec<i64> =
        batch.db.prepare(sql)?.query_map(whose, |row| row.get(0))?.collect::<Result<_>>()?;
    for key in &tasks {
        if let Some(task) = read::row(batch.db, key.cast_unsigned())?
            && !task.head.state.is_terminal()
        {
            entries::put(batch.db, &ErasedTask::entry_for(&task.head))?;
        }
    }
    batch.delete(&tasks)?;
    batch.link(erasure.record(tasks.len() as u64), keys)?;
    batch.finish()?;
    transaction.commit().map(|()| tasks.len() as u64)
}

/// Adds audit records in a commit of their own.
pub(super) fn record(connection: &mut Connection, keys: &Keyring, records: Vec<u8>) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    Batch::new(&transaction, Known::default())?.link(records, keys)?;
    transaction.commit()
}

/// Adds the records of another store, in one transaction.
pub(super) fn import(connection: &mut Connection, all: impl Iterator<Item = Rows>) -> Result<()> {
    let transaction = connection.transaction()?;
    let mut batch = Batch::new(&transaction, Known::default())?;
    let none = Unfiled::default();
    let mut intake = none.intake();
    for Rows { tasks, segments, claims, webhooks, spending, links, entries } in all {
        entries.iter().try_for_each(|entry| entries::put(batch.db, entry))?;
        links.iter().try_for_each(|link| links::insert(batch.db, link))?;
        for (head, packed) in &tasks {
            let owner = batch.owner(head)?;
            batch.insert(head, owner, packed.as_deref())?;
            *batch.tallies.entry((owner, head.state.number())).or_default() += 1;
        }
        segments.iter().try_for_each(|row| batch.append(row))?;
        claims.iter().try_for_each(|(claim, task)| intake.hold(batch.db, claim, task))?;
        webhooks.iter().try_for_each(|webhook| webhooks::put(batch.db, webhook))?;
        for Spent { day, caller, amount } in spending {
            let mut insert = batch.db.prepare_cached("INSERT INTO spending VALUES (?, ?, ?)")?;
            insert.execute((day, caller, amount.cast_signed()))?;
        }
    }
    intake.file_all(batch.db)?;
    batch.finish()?;
    transaction.commit()
}

struct Batch<'a> {
    db: &'a Connection,
    known: Known,
    /// Changes to the count of tasks, by owner and state.
    tallies: HashMap<(i64, u8), i64>,
    waited: HashMap<(Arc<str>, Owner), Waited>,
}

/// Each of a caller's rows, with how many tasks it had waiting when the batch began.
type Waited = Vec<(i64, i64)>;

/// A task that is about to be written to.
#[derive(Clone, Copy)]
struct Standing {
    owner: i64,
    state: u8,
    has_webhooks: bool,
}

impl<'a> Batch<'a> {
    fn new(db: &'a Connection, mut known: Known) -> Result<Self> {
        let data_version =
            db.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?;
        if data_version != known.data_version {
            known = Known { data_version, ..Known::default() };
        }
        Ok(Self { db, known, tallies: HashMap::default(), waited: HashMap::default() })
    }

    fn link(&mut self, records: Vec<u8>, keys: &Keyring) -> Result<()> {
        let tip = self.known.tip.take().map_or_else(|| links::tip(self.db), |tip| Ok(Some(tip)))?;
        let added = chain::extend(&tip, OWN_CHAIN, records, keys);
        links::insert(self.db, &added)?;
        self.known.tip = Some((added.0, added.1.checkpoint));
        Ok(())
    }

    fn change(&mut self, change: &Change, claims: &mut Intake<'_>) -> Result<Outcome> {
        match change {
            Change::Write(write) => self.write(write, claims),
            Change::Claim(claim) => self.claim(claim, claims),
            Change::Post(entries, _) => entries::post(self.db, entries),
            Change::Record(_) => Ok(Ok(Vec::new())),
            Change::Register(task, owner, wish, _) => {
                webhooks::register(self.db, *task, owner, wish)
            }
            Change::Unregister(serial, _) => {
                webhooks::delete(self.db, *serial).map(|()| Ok(Vec::new()))
            }
            Change::Advance(serial, progress) => {
                webhooks::advance(self.db, *serial, progress).map(|found| Ok(Vec::from_iter(found)))
            }
        }
    }

    fn write(&mut self, write: &Write, claims: &mut Intake<'_>) -> Result<Outcome> {
        let Write { head, fence, claim, max_waiting, .. } = write;
        if let Some(claim) = claim
            && let Some(holder) = claims.claimant(self.db, &claim.digest)?
        {
            return Ok(Err(CommitError::Claimed(holder)));
        }
        let before = match fence {
            None => None,
            Some(fence) => match self.standing(head.id.key, fence)? {
                None => return Ok(Err(CommitError::Fenced)),
                found => found,
            },
        };
        let owner = self.owner(head)?;
        if let Some(limit) = *max_waiting
            && self.waiting(head)? >= limit
        {
            return Ok(Err(CommitError::TooManyWaiting));
        }
        // The row also changes when the task comes to need more scopes.
        let adopts = match before.filter(|before| before.owner != owner) {
            Some(before) => {
                let own = scopes::groups(self.db, &head.agent, &head.owner)?;
                own.iter().all(|(id, _)| *id != before.owner)
            }
            None => false,
        };
        let others = match before {
            Some(Standing { has_webhooks: true, .. }) if !adopts => {
                webhooks::of_task(self.db, head.id.key)?
            }
            _ => Vec::new(),
        };
        let woken = match write.wake(others) {
            Ok(woken) => woken,
            Err(refusal) => return Ok(Err(refusal)),
        };
        if let Some(charge) = &write.charge
            && !self.spend(&head.owner, charge)?
        {
            return Ok(Err(CommitError::OverQuota));
        }

        if adopts {
            webhooks::delete_all(self.db, head.id.key)?;
        }
        woken.iter().try_for_each(|webhook| webhooks::put(self.db, webhook))?;
        match before {
            None => self.insert(head, owner, rows::packed(write).map(|bytes| &**bytes))?,
            Some(before) => {
                self.update(head, owner)?;
                *self.tallies.entry((before.owner, before.state)).or_default() -= 1;
            }
        }
        *self.tallies.entry((owner, head.state.number())).or_default() += 1;
        rows::unpacked(write).iter().try_for_each(|row| self.append(row))?;
        claim.iter().try_for_each(|claim| claims.hold(self.db, claim, &head.id))?;
        write.unclaim.iter().try_for_each(|digest| claims.release(self.db, digest, &head.id))?;
        Ok(Ok(woken))
    }

    /// `None` unless the task is as `fence` has it.
    fn standing(&self, key: u64, fence: &Fence) -> Result<Option<Standing>> {
        let sql = "SELECT owner, state, EXISTS (SELECT 1 FROM webhooks WHERE task = key)
                   FROM tasks WHERE key = ? AND epoch = ? AND last = ?";
        let fenced = params![key.cast_signed(), fence.epoch, fence.last.cast_signed()];
        let found =
            self.db.prepare_cached(sql)?.query_row(fenced, |row| row.try_into()).optional()?;
        Ok(found.map(|(owner, state, has_webhooks)| Standing { owner, state, has_webhooks }))
    }

    fn claim(&self, claim: &Claim, claims: &mut Intake<'_>) -> Result<Outcome> {
        match claims.claimant(self.db, &claim.digest)? {
            Some(holder) => Ok(Err(CommitError::Claimed(holder))),
            None => claims.hold(self.db, claim, &NO_TASK).map(|()| Ok(Vec::new())),
        }
    }

    fn append(&self, Unpacked { task, last, segment }: &Unpacked) -> Result<()> {
        let mut insert = self.db.prepare_cached("INSERT INTO segments VALUES (?, ?, ?, ?)")?;
        let [task, first, last] = [*task, segment.first, *last].map(u64::cast_signed);
        insert.execute((task, first, last, &*segment.bytes)).map(drop)
    }

    fn insert(&self, head: &Head, owner: i64, packed: Option<&[u8]>) -> Result<()> {
        let sql = "INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.db.prepare_cached(sql)?.execute(params![
            head.id.key.cast_signed(),
            head.id.secret,
            owner,
            head.context,
            head.opens_context,
            head.state.number(),
            head.time.millis(),
            head.last.cast_signed(),
            head.epoch,
            head.running,
            head.awaits_approval,
            head.notes,
            packed,
        ])?;
        Ok(())
    }

    fn update(&self, head: &Head, owner: i64) -> Result<()> {
        let sql = "UPDATE tasks SET (owner, state, time, last, epoch, running, frozen, notes)
                       = (?, ?, ?, ?, ?, ?, ?, ?)
                   WHERE key = ?";
        self.db.prepare_cached(sql)?.execute(params![
            owner,
            head.state.number(),
            head.time.millis(),
            head.last.cast_signed(),
            head.epoch,
            head.running,
            head.awaits_approval,
            head.notes,
            head.id.key.cast_signed(),
        ])?;
        Ok(())
    }

    fn owner(&mut self, head: &Head) -> Result<i64> {
        let name = (Arc::clone(&head.agent), head.owner.clone(), head.scopes.clone());
        if let Some(id) = self.known.owners.get(&name) {
            return Ok(*id);
        }
        let mut groups = scopes::groups(self.db, &head.agent, &head.owner)?.into_iter();
        let id = match groups.find(|(_, scopes)| *scopes == head.scopes) {
            Some((id, _)) => id,
            None => {
                let sql = "INSERT INTO owners (agent, name, anonymous, scopes) VALUES (?, ?, ?, ?)";
                let Head { agent, owner, scopes, .. } = head;
                let row = params![&**agent, owner.as_str(), owner.is_anonymous(), scopes.as_str()];
                self.waited.remove(&(Arc::clone(agent), owner.clone()));
                self.db.prepare_cached(sql)?.insert(row)?
            }
        };
        if self.known.owners.len() >= MAX_CACHED_OWNERS {
            self.known.owners.clear();
        }
        self.known.owners.insert(name, id);
        Ok(id)
    }

    /// Returns whether the quota has room. If not, nothing is changed.
    fn spend(&self, owner: &Owner, Charge { day, amount, limit }: &Charge) -> Result<bool> {
        self.db.prepare_cached("DELETE FROM spending WHERE day < ?")?.execute([day - 1])?;
        let sql = "INSERT INTO spending SELECT ?1, ?2, ?3 WHERE ?3 <= ?4
                   ON CONFLICT DO UPDATE SET amount = amount + ?3 WHERE amount + ?3 <= ?4";
        let charge = params![day, owner.as_str(), amount.cast_signed(), limit.cast_signed()];
        Ok(self.db.prepare_cached(sql)?.execute(charge)? > 0)
    }

    fn waiting(&mut self, head: &Head) -> Result<usize> {
        let states = [TaskState::InputRequired.number(), TaskState::AuthRequired.number()];
        let sql = "SELECT id, (SELECT coalesce(sum(count), 0) FROM tallies
                               WHERE owner = id AND state IN (?, ?))
                   FROM owners WHERE agent = ? AND name = ?";
        let stored = match self.waited.entry((Arc::clone(&head.agent), head.owner.clone())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let mut sums = self.db.prepare_cached(sql)?;
                let whose = (states[0], states[1], &*head.agent, head.owner.as_str());
                unknown.insert(sums.query_map(whose, |row| row.try_into())?.collect::<Result<_>>()?)
            }
        };
        let pending = |owner: i64| -> i64 {
            states.iter().filter_map(|state| self.tallies.get(&(owner, *state))).sum()
        };
        let all: i64 = stored.iter().map(|(owner, count)| count + pending(*owner)).sum();
        Ok(usize::try_from(all).unwrap_or_default())
    }

    fn rescope(&mut self, changes: &[Rescope]) -> Result<()> {
        let mut update = self.db.prepare_cached("UPDATE tasks SET owner = ? WHERE key = ?")?;
        for Rescope { key, from, to } in changes {
            let head = read::row(self.db, *key)?.map(|stored| stored.head);
            let Some(head) = head.filter(|head| head.scopes == *from) else { continue };
            let (earlier, state) = (self.owner(&head)?, head.state.number());
            let later = self.owner(&Head { scopes: to.clone(), ..head })?;
            update.execute([later, key.cast_signed()])?;
            *self.tallies.entry((earlier, state)).or_default() -= 1;
            *self.tallies.entry((later, state)).or_default() += 1;
        }
        Ok(())
    }

    fn delete(&mut self, tasks: &[i64]) -> Result<()> {
        let mut task =
            self.db.prepare_cached("DELETE FROM tasks WHERE key = ? RETURNING owner, state")?;
        let mut log = self.db.prepare_cached("DELETE FROM segments WHERE task = ?")?;
        for key in tasks {
            if let Some(tally) = task.query_row([key], |row| row.try_into()).optional()? {
                *self.tallies.entry(tally).or_default() -= 1;
            }
            log.execute([key])?;
            webhooks::delete_all(self.db, key.cast_unsigned())?;
        }
        Ok(())
    }

    fn purge(&mut self, purge: &Purge, claims: &Intake<'_>) -> Result<()> {
        self.delete(&purge.tasks)?;
        claims.purge(self.db, &purge.claims)?;
        // It may have been posted anew since it was found to have expired.
        let mut entry =
            self.db.prepare_cached("DELETE FROM entries WHERE key = ? AND expires <= ?")?;
        for key in &purge.entries {
            entry.execute(params![key, purge.now.millis()])?;
        }
        Ok(())
    }

    /// Writes the tallies, and forgets owners that have no task left.
    fn finish(mut self) -> Result<Known> {
        let mut add = self.db.prepare_cached(
            "INSERT INTO tallies VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET count = count + ?3",
        )?;
        for (&(owner, state), change) in self.tallies.iter().filter(|(_, change)| **change != 0) {
            add.execute(params![owner, state, change])?;
        }
        for (&(owner, _), _) in self.tallies.iter().filter(|(_, change)| **change <= 0) {
            self.db
                .prepare_cached("DELETE FROM tallies WHERE owner = ? AND count = 0")?
                .execute([owner])?;
            let sql = "DELETE FROM owners
                       WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM tallies WHERE owner = ?1)";
            if self.db.prepare_cached(sql)?.execute([owner])? > 0 {
                self.known.owners.retain(|_, id| *id != owner);
            }
        }
        Ok(self.known)
    }
}
