//! One transaction of many changes. For each change it looks up the facts, asks the
//! [rules](crate::rules), and writes what they decide.

use std::collections::hash_map;
use std::sync::Arc;

use duta_engine::store::{
    AuditPosition, CommitError, Fence, IdempotencyKey, QuotaCharge, ScopeChange, TaskHead,
    TaskWrite,
};
use duta_engine::{ErasedTask, Owner, Scopes};
use duta_trust::{Keyring, KeyringSource};
use duta_types::TaskState;
use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension, Result, TransactionBehavior, params};

use super::expiry::PurgeBatch;
use super::idempotency_keys::{KeyTransaction, UnindexedKeys};
use super::large_writes::LargeWrite;
use super::objects::{self, Piece};
use super::{documents, links, read, scopes, segments, spending, tasks, usage, webhooks};
use crate::audit_chain::{self, ChainTip, OWN_CHAIN};
use crate::change::{Change, ChangeResult};
use crate::maintenance::{CallerErasure, ERASE_BATCH};
use crate::rows::{self, NO_TASK, RowSet, SegmentRow, SpendingRow};
use crate::rules::{self, TaskFacts, WriteFacts};
use crate::tallies::{TallyChanges, TallyKey, WAITING_STATES};
use crate::usage::UsageChanges;

const MAX_CACHED_GROUPS: usize = 4096;

/// One piece of work for the writer thread.
pub(super) enum WriterCommand {
    Change(Change),
    AddPiece(Box<Piece>),
    /// The last step of a write whose events are in objects already.
    LargeWrite(Box<LargeWrite>),
    /// Deletes some pieces of this loose object.
    DeletePieces(i64),
    DeleteTasks(Vec<i64>),
    Purge(Box<PurgeBatch>),
    PurgeLinks(AuditPosition),
    Rescope(Vec<ScopeChange>),
}

impl WriterCommand {
    /// About how many bytes the command writes.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Change(change) => change.size(),
            Self::AddPiece(piece) => piece.bytes.len(),
            Self::LargeWrite(large) => {
                let in_rows = large.rows.iter().filter(|(_, object)| object.is_none());
                large.write.head.size()
                    + in_rows.map(|(row, _)| row.segment.bytes.len()).sum::<usize>()
            }
            _ => 0,
        }
    }
}

/// What a connection remembers between its commits.
#[derive(Default)]
pub(super) struct WriterCache {
    /// SQLite changes this number when another connection commits, which makes the rest stale.
    data_version: i64,
    /// The ids of recently used groups, which are the rows of the table `owners`.
    groups: HashMap<(Arc<str>, Owner, Scopes), i64>,
    /// For recent owners on an agent: their groups, and how many tasks wait in each.
    waiting: HashMap<(Arc<str>, Owner), WaitingByGroup>,
    /// The day of the last charge. The spending of older days has been deleted.
    spending_day: Option<i64>,
    pub(super) tip: ChainTip,
}

/// Applies `commands` and syncs them. After an error, none has been applied.
pub(super) fn commit<'a>(
    connection: &mut Connection,
    cache: &mut WriterCache,
    unindexed: &UnindexedKeys,
    signing_keys: &dyn KeyringSource,
    commands: impl Iterator<Item = &'a WriterCommand>,
) -> Result<Vec<ChangeResult>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // The cache is taken, so that it stays empty if the transaction is rolled back.
    let mut batch = SqliteBatch::new(&transaction, std::mem::take(cache))?;
    let mut keys = unindexed.begin();
    let mut records = Vec::new();
    let done = |()| Ok(Vec::new());
    let results = commands.map(|command| match command {
        WriterCommand::Change(change) => batch.apply(change, &mut keys).inspect(|result| {
            records.extend(result.is_ok().then(|| change.audit()));
        }),
        WriterCommand::AddPiece(piece) => objects::add_piece(batch.db, piece),
        WriterCommand::LargeWrite(large) => batch.write_large(large, &mut keys).inspect(|result| {
            records.extend(result.is_ok().then_some(&*large.write.audit));
        }),
        WriterCommand::DeletePieces(object) => objects::delete_some(batch.db, *object).map(done),
        WriterCommand::DeleteTasks(tasks) => batch.delete(tasks).map(done),
        WriterCommand::Purge(purge) => batch.purge(purge, &keys).map(done),
        WriterCommand::Rescope(changes) => batch.rescope(changes).map(done),
        WriterCommand::PurgeLinks(cutoff) => links::purge(batch.db, *cutoff).map(done),
    });
    let results = results.collect::<Result<_>>()?;
    if records.iter().any(|records| !records.is_empty()) {
        batch.add_link(records.concat(), &signing_keys.keyring())?;
    }
    keys.index_some(batch.db)?;
    let updated_cache = batch.finish()?;
    transaction.commit()?;
    keys.confirm();
    *cache = updated_cache;
    Ok(results)
}

/// Deletes one batch of a caller's tasks, adds an audit record of that, and returns how many.
pub(super) fn erase(
    connection: &mut Connection,
    keyring: &Keyring,
    erasure: &CallerErasure,
) -> Result<u64> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut batch = SqliteBatch::new(&transaction, WriterCache::default())?;
    let sql = "SELECT key FROM owners CROSS JOIN tasks ON tasks.owner = owners.id
               WHERE name = ? OR anonymous AND ? LIMIT ?";
    let whose = params![erasure.0, erasure.is_anonymous(), ERASE_BATCH];
    let tasks: Vec<i64> =
        batch.db.prepare(sql)?.query_map(whose, |row| row.get(0))?.collect::<Result<_>>()?;
    for key in &tasks {
        if let Some(task) = read::row(batch.db, key.cast_unsigned())?
            && !task.head.state.is_terminal()
        {
            documents::put(batch.db, &ErasedTask::document_for(&task.head))?;
        }
    }
    batch.delete(&tasks)?;
    objects::erase_loose(batch.db, erasure)?;
    batch.add_link(erasure.record(tasks.len() as u64), keyring)?;
    batch.finish()?;
    transaction.commit().map(|()| tasks.len() as u64)
}

/// Adds audit records in a commit of their own.
pub(super) fn record(
    connection: &mut Connection,
    keyring: &Keyring,
    records: Vec<u8>,
) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    links::append(&transaction, keyring, records)?;
    transaction.commit()
}

/// Inserts the rows of another store, in one transaction.
pub(super) fn import(connection: &mut Connection, all: impl Iterator<Item = RowSet>) -> Result<()> {
    let transaction = connection.transaction()?;
    let mut batch = SqliteBatch::new(&transaction, WriterCache::default())?;
    let unindexed = UnindexedKeys::default();
    let mut keys = unindexed.begin();
    for rows in all {
        rows.documents.iter().try_for_each(|document| documents::put(batch.db, document))?;
        rows.links.iter().try_for_each(|link| links::insert(batch.db, link))?;
        for (head, packed) in &rows.tasks {
            let group = batch.group_of(head)?;
            tasks::insert(batch.db, head, group, packed.as_deref())?;
            batch.tallies.move_task(None, Some((group, head.state.number())));
        }
        rows.segments.iter().try_for_each(|row| segments::import(batch.db, row))?;
        for (key, task) in &rows.idempotency_keys {
            keys.insert(batch.db, key, task)?;
        }
        rows.webhooks.iter().try_for_each(|webhook| webhooks::put(batch.db, webhook))?;
        for SpendingRow { day, caller, amount } in rows.spending {
            spending::set(batch.db, day, &caller, amount)?;
        }
    }
    keys.index_all(batch.db)?;
    usage::recount(batch.db)?;
    batch.finish()?;
    transaction.commit()
}

struct SqliteBatch<'a> {
    db: &'a Connection,
    cache: WriterCache,
    tallies: TallyChanges<i64>,
    usage: UsageChanges,
}

type WaitingByGroup = Vec<(i64, i64)>;

/// How a task is counted before a write.
struct CountedTask {
    tally: TallyKey<i64>,
    notes_size: i64,
    has_same_owner: bool,
}

impl<'a> SqliteBatch<'a> {
    fn new(db: &'a Connection, mut cache: WriterCache) -> Result<Self> {
        let data_version =
            db.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?;
        if data_version != cache.data_version {
            cache = WriterCache { data_version, ..WriterCache::default() };
        }
        Ok(Self { db, cache, tallies: TallyChanges::default(), usage: UsageChanges::default() })
    }

    fn add_link(&mut self, records: Vec<u8>, keyring: &Keyring) -> Result<()> {
        let tip = self.cache.tip.take().map_or_else(|| links::tip(self.db), |tip| Ok(Some(tip)))?;
        let added = audit_chain::extend(&tip, OWN_CHAIN, records, keyring);
        links::insert(self.db, &added)?;
        self.cache.tip = Some((added.0, added.1.checkpoint));
        Ok(())
    }

    fn apply(&mut self, change: &Change, keys: &mut KeyTransaction<'_>) -> Result<ChangeResult> {
        match change {
            Change::Write(write) => {
                self.write(write, rows::unpacked(write).iter().map(|row| (row, None)), keys)
            }
            Change::TakeKey(key) => self.take_key(key, keys),
            Change::PutDocuments { documents, .. } => documents::put_next(self.db, documents),
            Change::Audit(_) => Ok(Ok(Vec::new())),
            Change::RegisterWebhook(new) => {
                self.recounting(new.task, |db| webhooks::register(db, new))
            }
            Change::DeleteWebhook { serial, .. } => {
                if let Some(task) = webhooks::task_of(self.db, *serial)? {
                    self.recounting(task, |db| webhooks::delete(db, *serial))?;
                }
                Ok(Ok(Vec::new()))
            }
            Change::AdvanceWebhook { serial, progress } => {
                webhooks::advance(self.db, *serial, progress).map(|found| Ok(Vec::from_iter(found)))
            }
        }
    }

    fn write_large(
        &mut self,
        large: &LargeWrite,
        keys: &mut KeyTransaction<'_>,
    ) -> Result<ChangeResult> {
        for (row, object) in &large.rows {
            // An erasure may have deleted it, or a purge if the write's caller has stopped waiting.
            if let Some(object) = object
                && !objects::is_whole(self.db, *object, row.segment.bytes.len())?
            {
                return Ok(Err(CommitError::Fenced));
            }
        }
        self.write(&large.write, large.rows.iter().map(|(row, object)| (row, *object)), keys)
    }

    /// Decides and applies `write`. Each of its `segments` comes with the object that has its events.
    fn write<'r>(
        &mut self,
        write: &TaskWrite,
        segments: impl Iterator<Item = (&'r SegmentRow, Option<i64>)>,
        keys: &mut KeyTransaction<'_>,
    ) -> Result<ChangeResult> {
        let (db, head) = (self.db, &write.head);
        let cached_group = self.cache.groups.get(&group_name(head)).copied();
        let (mut facts, mut counted) = (WriteFacts::default(), None);
        if let Some(key) = &write.idempotency_key {
            facts.key_holder = keys.key_holder(db, &key.digest)?;
        }
        if write.fence.is_some() {
            (facts.task, counted) = self.task_facts(head, cached_group)?.unzip();
        }
        if write.max_waiting.is_some() {
            facts.waiting = self.waiting(head)?;
        }
        if let Some(charge) = &write.charge {
            facts.spent = spending::get(db, charge.day, head.owner.as_str())?;
        }

        let decision = match rules::decide_write(write, facts) {
            Ok(decision) => decision,
            Err(refusal) => return Ok(Err(refusal)),
        };

        let group = cached_group.map_or_else(|| self.group_of(head), Ok)?;
        // Measuring a task takes longer than adding to it, so only the rarer changes do that.
        let is_measured =
            write.webhook.is_some() || counted.as_ref().is_some_and(|it| !it.has_same_owner);
        match is_measured {
            true => drop(usage::count_task(db, &mut self.usage, head.id.key.cast_signed(), -1)?),
            false => {
                self.usage.add_write(&head.owner, write, counted.as_ref().map(|it| it.notes_size))
            }
        }
        let old_tally = counted.map(|counted| counted.tally);
        match old_tally {
            None => tasks::insert(db, head, group, rows::packed(write).map(|bytes| &**bytes))?,
            Some(_) => tasks::update(db, head, group)?,
        }
        self.tallies.move_task(old_tally, Some((group, head.state.number())));
        for (row, object) in segments {
            segments::insert(db, row, object)?;
            object.into_iter().try_for_each(|object| objects::forget_loose(db, object))?;
        }
        write.idempotency_key.iter().try_for_each(|key| keys.insert(db, key, &head.id))?;
        write.released_key.iter().try_for_each(|digest| keys.release(db, digest, &head.id))?;
        decision.deleted_webhooks.iter().try_for_each(|serial| webhooks::delete(db, *serial))?;
        decision.due_webhooks.iter().try_for_each(|webhook| webhooks::put(db, webhook))?;
        if let Some((QuotaCharge { day, .. }, total)) = write.charge.zip(decision.spent) {
            if self.cache.spending_day.replace(day) != Some(day) {
                spending::delete_before(db, day - 1)?;
            }
            spending::set(db, day, head.owner.as_str(), total)?;
        }
        if is_measured {
            usage::count_task(db, &mut self.usage, head.id.key.cast_signed(), 1)?;
        }
        Ok(Ok(decision.due_webhooks))
    }

    /// Makes a change to the task with this key, and counts the bytes that it adds or removes.
    fn recounting<T>(
        &mut self,
        key: u64,
        change: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        usage::count_task(self.db, &mut self.usage, key.cast_signed(), -1)?;
        let changed = change(self.db)?;
        usage::count_task(self.db, &mut self.usage, key.cast_signed(), 1).map(|_| changed)
    }

    /// The stored task that `head` is to replace, and how it is counted.
    /// `new_group` is the group of `head`, if that is known.
    fn task_facts(
        &self,
        head: &TaskHead,
        new_group: Option<i64>,
    ) -> Result<Option<(TaskFacts, CountedTask)>> {
        let sql = "SELECT owner, state, epoch, last, length(notes),
                          EXISTS (SELECT 1 FROM webhooks WHERE task = key)
                   FROM tasks WHERE key = ?";
        let mut select = self.db.prepare_cached(sql)?;
        let found =
            select.query_row([head.id.key.cast_signed()], |row| row.try_into()).optional()?;
        let Some((group, state, epoch, last, notes_size, has_webhooks)) = found else {
            return Ok(None);
        };
        // A task also moves to another group of the same owner, when it comes to need more scopes.
        let groups = || scopes::groups(self.db, &head.agent, &head.owner);
        let has_same_owner =
            new_group == Some(group) || groups()?.iter().any(|(id, _)| *id == group);
        let webhooks = match has_webhooks {
            true => webhooks::of_task(self.db, head.id.key)?,
            false => Vec::new(),
        };
        let fence = Fence { epoch, last: i64::cast_unsigned(last) };
        let counted = CountedTask { tally: (group, state), notes_size, has_same_owner };
        Ok(Some((TaskFacts { fence, has_same_owner, webhooks }, counted)))
    }

    fn take_key(
        &self,
        key: &IdempotencyKey,
        keys: &mut KeyTransaction<'_>,
    ) -> Result<ChangeResult> {
        match rules::check_key_is_free(keys.key_holder(self.db, &key.digest)?) {
            Ok(()) => keys.insert(self.db, key, &NO_TASK).map(|()| Ok(Vec::new())),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// The id of the group that `head` belongs to. The group is made if it is new.
    fn group_of(&mut self, head: &TaskHead) -> Result<i64> {
        let name = group_name(head);
        if let Some(id) = self.cache.groups.get(&name) {
            return Ok(*id);
        }
        let mut groups = scopes::groups(self.db, &head.agent, &head.owner)?.into_iter();
        let id = match groups.find(|(_, scopes)| *scopes == head.scopes) {
            Some((id, _)) => id,
            None => {
                let sql = "INSERT INTO owners (agent, name, anonymous, scopes) VALUES (?, ?, ?, ?)";
                let TaskHead { agent, owner, scopes, .. } = head;
                let row = params![&**agent, owner.as_str(), owner.is_anonymous(), scopes.as_str()];
                self.cache.waiting.remove(&(Arc::clone(agent), owner.clone()));
                self.db.prepare_cached(sql)?.insert(row)?
            }
        };
        if self.cache.groups.len() >= MAX_CACHED_GROUPS {
            self.cache.groups.clear();
        }
        self.cache.groups.insert(name, id);
        Ok(id)
    }

    /// How many tasks the owner of `head` has waiting on its agent, whatever scopes they need.
    fn waiting(&mut self, head: &TaskHead) -> Result<i64> {
        let states = WAITING_STATES.map(TaskState::number);
        let sql = "SELECT id, (SELECT coalesce(sum(count), 0) FROM tallies
                               WHERE owner = id AND state IN (?, ?))
                   FROM owners WHERE agent = ? AND name = ?";
        let stored = match self.cache.waiting.entry((head.agent.clone(), head.owner.clone())) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(unknown) => {
                let mut sums = self.db.prepare_cached(sql)?;
                let whose = (states[0], states[1], &*head.agent, head.owner.as_str());
                unknown.insert(sums.query_map(whose, |row| row.try_into())?.collect::<Result<_>>()?)
            }
        };
        Ok(stored.iter().map(|&(group, count)| count + self.tallies.waiting(group..=group)).sum())
    }

    fn rescope(&mut self, changes: &[ScopeChange]) -> Result<()> {
        let mut update = self.db.prepare_cached("UPDATE tasks SET owner = ? WHERE key = ?")?;
        for ScopeChange { key, from, to } in changes {
            let head = read::row(self.db, *key)?.map(|stored| stored.head);
            let Some(head) = head.filter(|head| head.scopes == *from) else { continue };
            let (earlier, state) = (self.group_of(&head)?, head.state.number());
            let later = self.group_of(&TaskHead { scopes: to.clone(), ..head })?;
            update.execute([later, key.cast_signed()])?;
            self.tallies.move_task(Some((earlier, state)), Some((later, state)));
        }
        Ok(())
    }

    fn delete(&mut self, tasks: &[i64]) -> Result<()> {
        let mut task =
            self.db.prepare_cached("DELETE FROM tasks WHERE key = ? RETURNING owner, state")?;
        for key in tasks {
            let Some(owner) = usage::count_task(self.db, &mut self.usage, *key, -1)? else {
                continue;
            };
            self.tallies.move_task(task.query_row([key], |row| row.try_into()).optional()?, None);
            segments::delete_all(self.db, *key, &owner)?;
            webhooks::delete_all(self.db, key.cast_unsigned())?;
        }
        Ok(())
    }

    fn purge(&mut self, purge: &PurgeBatch, keys: &KeyTransaction<'_>) -> Result<()> {
        self.delete(&purge.tasks)?;
        keys.purge(self.db, &purge.idempotency_keys)?;
        // A new version may have been stored since the document was found to have expired.
        let mut delete =
            self.db.prepare_cached("DELETE FROM entries WHERE key = ? AND expires <= ?")?;
        for key in &purge.documents {
            delete.execute(params![key, purge.now.millis()])?;
        }
        Ok(())
    }

    /// Writes the tallies, and deletes the groups that have no task left.
    fn finish(mut self) -> Result<WriterCache> {
        usage::write(self.db, &self.usage)?;
        let mut add = self.db.prepare_cached(
            "INSERT INTO tallies VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET count = count + ?3",
        )?;
        for (group, state, change) in self.tallies.iter().filter(|(.., change)| *change != 0) {
            add.execute(params![group, state, change])?;
        }
        // A count of zero stays while its group gains tasks, or each call would add and delete the row of its running task.
        for group in self.tallies.drained_groups() {
            let sql = "DELETE FROM tallies WHERE owner = ? AND count = 0";
            self.db.prepare_cached(sql)?.execute([group])?;
            let sql = "DELETE FROM owners
                       WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM tallies WHERE owner = ?1)";
            if self.db.prepare_cached(sql)?.execute([group])? > 0 {
                self.cache.groups.retain(|_, id| id != group);
                self.cache.waiting.clear();
            }
        }
        if self.tallies.changes_waiting() || self.cache.waiting.len() > MAX_CACHED_GROUPS {
            self.cache.waiting.clear();
        }
        Ok(self.cache)
    }
}

fn group_name(head: &TaskHead) -> (Arc<str>, Owner, Scopes) {
    (Arc::clone(&head.agent), head.owner.clone(), head.scopes.clone())
}
