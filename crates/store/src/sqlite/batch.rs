//! One transaction of many changes.
//!
//! A write is checked in full before it changes anything, so one that is refused needs no
//! savepoint and leaves the rest of its batch alone.

use std::collections::HashMap;
use std::sync::Arc;

use duta_engine::store::{Charge, Claim, CommitError, Head, Write};
use duta_engine::{Owner, TaskId};
use duta_types::{TaskState, Timestamp};
use rusqlite::{Connection, OptionalExtension, Result, TransactionBehavior, params};

use super::expiry::Purge;
use super::{read, webhooks};
use crate::change::{Change, Outcome};
use crate::rows::{self, NO_TASK, Rows, Spent, Unpacked};

const MAX_CACHED_OWNERS: usize = 4096;

#[expect(clippy::large_enum_variant, reason = "nearly all are changes")]
pub(super) enum Step {
    Change(Change),
    Purge(Purge),
}

/// The row ids of recent owners, by agent and name.
#[derive(Default)]
pub(super) struct Owners(HashMap<(Arc<str>, Owner), i64>);

/// Applies `steps` and syncs them. After an error, none has been applied.
pub(super) fn commit<'a>(
    connection: &mut Connection,
    owners: &mut Owners,
    steps: impl Iterator<Item = &'a Step>,
) -> Result<Vec<Outcome>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Taken, so that the ids of rows that were rolled back are not remembered.
    let known = std::mem::take(owners);
    let mut batch = Batch { db: &transaction, owners: known, tallies: HashMap::new() };
    let outcomes = steps.map(|step| match step {
        Step::Change(change) => batch.change(change),
        Step::Purge(purge) => batch.purge(purge).map(|()| Ok(Vec::new())),
    });
    let outcomes = outcomes.collect::<Result<_>>()?;
    let known = batch.finish()?;
    transaction.commit()?;
    *owners = known;
    Ok(outcomes)
}

/// Adds the records of another store, in one transaction.
pub(super) fn import(connection: &mut Connection, all: impl Iterator<Item = Rows>) -> Result<()> {
    let transaction = connection.transaction()?;
    let mut batch = Batch { db: &transaction, owners: Owners::default(), tallies: HashMap::new() };
    for Rows { tasks, segments, claims, webhooks, spending } in all {
        for (head, packed) in &tasks {
            let owner = batch.owner(head)?;
            batch.insert(head, owner, packed.as_deref())?;
            *batch.tallies.entry((owner, head.state.number())).or_default() += 1;
        }
        segments.iter().try_for_each(|row| batch.append(row))?;
        claims.iter().try_for_each(|(claim, task)| batch.hold(claim, task))?;
        webhooks.iter().try_for_each(|webhook| webhooks::put(batch.db, webhook))?;
        for Spent { day, caller, amount } in spending {
            let mut insert = batch.db.prepare_cached("INSERT INTO spending VALUES (?, ?, ?)")?;
            insert.execute((day, caller, amount.cast_signed()))?;
        }
    }
    batch.finish()?;
    transaction.commit()
}

struct Batch<'a> {
    db: &'a Connection,
    owners: Owners,
    /// Changes to the count of tasks, by owner and state.
    tallies: HashMap<(i64, u8), i64>,
}

impl Batch<'_> {
    fn change(&mut self, change: &Change) -> Result<Outcome> {
        match change {
            Change::Write(write) => self.write(write),
            Change::Claim(claim) => self.claim(claim),
            Change::Register(task, owner, wish) => webhooks::register(self.db, *task, owner, wish),
            Change::Unregister(serial) => {
                webhooks::delete(self.db, *serial).map(|()| Ok(Vec::new()))
            }
            Change::Advance(serial, progress) => {
                webhooks::advance(self.db, *serial, progress).map(|found| Ok(Vec::from_iter(found)))
            }
        }
    }

    fn write(&mut self, write: &Write) -> Result<Outcome> {
        let Write { head, fence, claim, max_waiting, .. } = write;
        let key = head.id.key.cast_signed();
        if let Some(claim) = claim
            && let Some(holder) = read::claimant(self.db, &claim.digest, Timestamp::now())?
        {
            return Ok(Err(CommitError::Claimed(holder)));
        }
        let before: Option<(i64, u8)> = match fence {
            None => None,
            Some(fence) => {
                let sql = "SELECT owner, state FROM tasks WHERE key = ? AND epoch = ? AND last = ?";
                let fenced = params![key, fence.epoch, fence.last.cast_signed()];
                match self
                    .db
                    .prepare_cached(sql)?
                    .query_row(fenced, |row| row.try_into())
                    .optional()?
                {
                    None => return Ok(Err(CommitError::Fenced)),
                    found => found,
                }
            }
        };
        let owner = self.owner(head)?;
        if let Some(limit) = *max_waiting
            && self.waiting(owner)? >= limit
        {
            return Ok(Err(CommitError::TooManyWaiting));
        }
        let adopts = before.is_some_and(|(earlier, _)| earlier != owner);
        let others = match before {
            Some(_) if !adopts => webhooks::of_task(self.db, head.id.key)?,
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
            Some(tally) => {
                self.update(head, owner)?;
                *self.tallies.entry(tally).or_default() -= 1;
            }
        }
        *self.tallies.entry((owner, head.state.number())).or_default() += 1;
        rows::unpacked(write).iter().try_for_each(|row| self.append(row))?;
        claim.iter().try_for_each(|claim| self.hold(claim, &head.id))?;
        Ok(Ok(woken))
    }

    fn claim(&self, claim: &Claim) -> Result<Outcome> {
        match read::claimant(self.db, &claim.digest, Timestamp::now())? {
            Some(holder) => Ok(Err(CommitError::Claimed(holder))),
            None => self.hold(claim, &NO_TASK).map(|()| Ok(Vec::new())),
        }
    }

    fn hold(&self, Claim { digest, expires }: &Claim, task: &TaskId) -> Result<()> {
        let mut insert = self.db.prepare_cached("REPLACE INTO claims VALUES (?, ?, ?, ?)")?;
        insert.execute((digest, task.key.cast_signed(), task.secret, expires.millis())).map(drop)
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
        let name = (Arc::clone(&head.agent), head.owner.clone());
        if let Some(id) = self.owners.0.get(&name) {
            return Ok(*id);
        }
        let id = match read::owner(self.db, &head.agent, &head.owner)? {
            Some(id) => id,
            None => {
                let sql = "INSERT INTO owners (agent, name, anonymous) VALUES (?, ?, ?)";
                let owner = params![&*head.agent, head.owner.as_str(), head.owner.is_anonymous()];
                self.db.prepare_cached(sql)?.insert(owner)?
            }
        };
        if self.owners.0.len() >= MAX_CACHED_OWNERS {
            self.owners.0.clear();
        }
        self.owners.0.insert(name, id);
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

    fn waiting(&self, owner: i64) -> Result<usize> {
        let states = [TaskState::InputRequired.number(), TaskState::AuthRequired.number()];
        let sql = "SELECT coalesce(sum(count), 0) FROM tallies WHERE owner = ? AND state IN (?, ?)";
        let mut sum = self.db.prepare_cached(sql)?;
        let stored: i64 = sum.query_row(params![owner, states[0], states[1]], |row| row.get(0))?;
        let pending: i64 =
            states.iter().filter_map(|state| self.tallies.get(&(owner, *state))).sum();
        Ok(usize::try_from(stored + pending).unwrap_or_default())
    }

    fn purge(&mut self, purge: &Purge) -> Result<()> {
        let mut task =
            self.db.prepare_cached("DELETE FROM tasks WHERE key = ? RETURNING owner, state")?;
        let mut log = self.db.prepare_cached("DELETE FROM segments WHERE task = ?")?;
        for key in &purge.tasks {
            if let Some(tally) = task.query_row([key], |row| row.try_into()).optional()? {
                *self.tallies.entry(tally).or_default() -= 1;
            }
            log.execute([key])?;
            webhooks::delete_all(self.db, key.cast_unsigned())?;
        }
        // It may have been claimed anew since it was found to have expired.
        let mut claim =
            self.db.prepare_cached("DELETE FROM claims WHERE digest = ? AND expires <= ?")?;
        for digest in &purge.claims {
            claim.execute(params![digest, purge.now.millis()])?;
        }
        Ok(())
    }

    /// Writes the tallies, and forgets owners that have no task left.
    fn finish(mut self) -> Result<Owners> {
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
                self.owners.0.retain(|_, id| *id != owner);
            }
        }
        Ok(self.owners)
    }
}
