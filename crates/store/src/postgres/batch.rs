//! One transaction of many changes, in two round trips at most. The first locks and reads the facts
//! that the changes depend on. The [rules](crate::rules) then decide, and the second writes.
//!
//! Every change to a task or its webhooks locks the task's row, so a fence is compared with the
//! latest head. To avoid deadlocks, all replicas take locks in one order: tasks, webhooks, spending,
//! documents, idempotency keys.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use duta_engine::store::{
    DeliveryProgress, Fence, IdempotencyKey, StoredDocument, TaskHead, TaskWrite, Webhook,
    WebhookState,
};
use duta_engine::{Owner, TaskId};
use duta_types::Timestamp;
use tokio_postgres::Row;

use super::columns::{self, WEBHOOK, holder, holder_prefix};
use super::error::Result;
use super::scopes::is_holder_of;
use super::sql::{Sql, sql};
use super::usage;
use crate::change::{Change, ChangeResult, NewWebhook};
use crate::rows::{self, NO_TASK, RowSet, SpendingRow};
use crate::rules::{self, TaskFacts, WriteFacts};
use crate::tallies::{TallyChanges, TallyKey};
use crate::usage::UsageChanges;

/// What a task's row says, as far as a change depends on it.
struct LockedTask {
    owner: Owner,
    fence: Fence,
    tally: TallyKey<Vec<u8>>,
    notes_size: i64,
    /// The owner that its bytes count for, until the end of the batch moves them to `owner`.
    counted_for: Owner,
}

#[derive(Default)]
pub(super) struct PostgresBatch {
    replica: i16,
    now: Timestamp,

    // The facts that were read. Each change that is applied keeps them up to date.
    tasks: HashMap<u64, LockedTask>,
    /// The locked tasks' webhooks by serial, each with the replica that sends it.
    webhooks: BTreeMap<u64, (Webhook, Option<i16>)>,
    key_holders: HashMap<[u8; 32], TaskId>,
    /// What has been spent, by day and caller.
    spent: BTreeMap<(i64, String), u64>,

    // The facts as they were before this batch.
    /// How many tasks were waiting, by the prefix of their holders.
    stored_waiting: HashMap<Vec<u8>, i64>,
    /// The version of each document, by key.
    stored_versions: HashMap<String, u32>,

    // What is to be written.
    added: RowSet,
    /// The new heads of stored tasks, each with the replica that is to run its turn.
    updated: HashMap<u64, (TaskHead, i16)>,
    taken_keys: BTreeMap<[u8; 32], (IdempotencyKey, TaskId)>,
    /// The digests of the idempotency keys to release, each with the key of its task.
    released_keys: BTreeMap<[u8; 32], u64>,
    /// The serials of the webhooks that are changed or deleted.
    rewritten: BTreeSet<u64>,
    tallies: TallyChanges<Vec<u8>>,
    usage: UsageChanges,
    documents: BTreeMap<String, StoredDocument>,
}

/// Adds a row that a statement has read to a batch's facts.
pub(super) type FactReader = fn(&mut PostgresBatch, &Row) -> Result<()>;

impl PostgresBatch {
    pub(super) fn new(replica: i16) -> Self {
        Self { replica, now: Timestamp::now(), ..Self::default() }
    }

    /// The statements that lock and read what `changes` depend on. Quick, new tasks need none.
    pub(super) fn reads<'a>(&self, changes: &[&'a Change]) -> Vec<(Sql<'a>, FactReader)> {
        let (mut keys, mut serials, mut digests) = (Vec::new(), Vec::new(), Vec::new());
        let (mut payers, mut holders, mut documents) =
            (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for change in changes {
            match change {
                Change::Write(write) => {
                    let head = &write.head;
                    keys.extend(write.fence.map(|_| head.id.key));
                    digests.extend(write.idempotency_key.as_ref().map(|key| &key.digest[..]));
                    payers.extend(write.charge.map(|charge| (charge.day, head.owner.as_str())));
                    holders
                        .extend(write.max_waiting.map(|_| holder_prefix(&head.agent, &head.owner)));
                }
                Change::TakeKey(key) => digests.push(&key.digest[..]),
                Change::RegisterWebhook(new) => keys.push(new.task),
                Change::DeleteWebhook { serial, .. } | Change::AdvanceWebhook { serial, .. } => {
                    serials.push(*serial);
                }
                Change::PutDocuments { documents: put, .. } => {
                    documents.extend(put.iter().map(|document| &*document.key));
                }
                Change::Audit(_) => {}
            }
        }
        let mut reads: Vec<(Sql<'a>, FactReader)> = Vec::new();
        if !keys.is_empty() || !serials.is_empty() {
            let touched = "ANY($1 || ARRAY(SELECT task FROM duta_webhooks WHERE serial = ANY($2)))";
            let tasks = format!(
                "SELECT key, epoch, last, owner, holder, state, octet_length(notes)::bigint AS notes_size
                 FROM duta_tasks WHERE key = {touched} ORDER BY key FOR NO KEY UPDATE"
            );
            let webhooks = format!(
                "SELECT {WEBHOOK}, w.sender FROM duta_webhooks AS w WHERE w.task = {touched} FOR UPDATE"
            );
            let bound = |text| {
                sql(text)
                    .column(&keys, |it| it.cast_signed())
                    .column(&serials, |it| it.cast_signed())
            };
            reads.push((bound(tasks), Self::read_task));
            reads.push((bound(webhooks), Self::read_webhook));
        }
        if !payers.is_empty() {
            let lock = "INSERT INTO duta_spending (day, digest, caller, amount)
                        SELECT *, 0 FROM unnest($1, $2, $3)
                        ON CONFLICT (day, digest) DO UPDATE SET amount = duta_spending.amount
                        RETURNING day, caller, amount";
            let lock = (sql(lock).column(&payers, |(day, _)| *day))
                .column(&payers, |(_, caller)| columns::digest(caller))
                .column(&payers, |(_, caller)| caller.as_bytes());
            reads.push((lock, Self::read_spending));
        }
        if !documents.is_empty() {
            // A new document has no row to lock. If another replica is first, the batch is redone.
            let lock =
                "SELECT key, version FROM duta_entries WHERE key = ANY($1) ORDER BY key FOR UPDATE";
            reads.push((sql(lock).column(documents, |key| key), Self::read_version));
        }
        if !digests.is_empty() {
            // Keys are not locked. If another replica takes one first, the insert fails and the
            // batch is redone.
            let held = "SELECT digest, task, secret FROM duta_claims WHERE digest = ANY($1) AND expires > $2";
            let held = sql(held).column(digests, |digest| digest).bind(self.now.millis());
            reads.push((held, Self::read_key_holder));
        }
        if !holders.is_empty() {
            let waiting = format!(
                "SELECT prefix AS holder, (SELECT coalesce(sum(count), 0)::bigint FROM duta_tallies
                                           WHERE {} AND state IN (6, 8)) AS count
                 FROM unnest($1) AS prefix",
                is_holder_of("prefix")
            );
            reads.push((sql(waiting).column(holders, |holder| holder), Self::read_waiting));
        }
        reads
    }

    fn read_task(&mut self, row: &Row) -> Result<()> {
        let tally = (row.try_get("holder")?, columns::state(row)?.number());
        let owner = columns::owner(row)?;
        let task = LockedTask {
            fence: columns::fence(row)?,
            tally,
            notes_size: row.try_get("notes_size")?,
            counted_for: owner.clone(),
            owner,
        };
        self.tasks.insert(columns::number(row, "key")?, task);
        Ok(())
    }

    fn read_webhook(&mut self, row: &Row) -> Result<()> {
        let webhook = columns::webhook(row)?;
        self.webhooks.insert(webhook.serial, (webhook, row.try_get("sender")?));
        Ok(())
    }

    fn read_spending(&mut self, row: &Row) -> Result<()> {
        let payer = (row.try_get("day")?, columns::text(row, "caller")?);
        self.spent.insert(payer, columns::number(row, "amount")?);
        Ok(())
    }

    fn read_version(&mut self, row: &Row) -> Result<()> {
        let version = row.try_get::<_, i32>("version")?.cast_unsigned();
        self.stored_versions.insert(row.try_get("key")?, version);
        Ok(())
    }

    fn read_key_holder(&mut self, row: &Row) -> Result<()> {
        self.key_holders.insert(columns::bytes(row, "digest")?, columns::id(row, "task")?);
        Ok(())
    }

    fn read_waiting(&mut self, row: &Row) -> Result<()> {
        self.stored_waiting.insert(row.try_get("holder")?, row.try_get("count")?);
        Ok(())
    }

    /// Decides one change. A change that is refused leaves no trace.
    pub(super) fn apply(&mut self, change: &Change) -> ChangeResult {
        match change {
            Change::Write(write) => return self.write(write),
            Change::RegisterWebhook(new) => return self.register(new),
            Change::AdvanceWebhook { serial, progress } => {
                return Ok(Vec::from_iter(self.advance(*serial, progress)));
            }
            Change::TakeKey(key) => {
                rules::check_key_is_free(self.key_holder(key))?;
                self.take_key(*key, NO_TASK);
            }
            Change::PutDocuments { documents, .. } => {
                rules::check_versions(documents, documents.iter().map(|it| self.version(&it.key)))?;
                self.documents.extend(documents.iter().map(|it| (it.key.clone(), it.clone())));
            }
            Change::DeleteWebhook { serial, .. } => self.delete_webhook(*serial),
            Change::Audit(_) => {}
        }
        Ok(Vec::new())
    }

    fn write(&mut self, write: &TaskWrite) -> ChangeResult {
        let (head, key) = (&write.head, write.head.id.key);
        let payer = write.charge.map(|charge| (charge.day, head.owner.as_str().to_owned()));
        let facts = WriteFacts {
            key_holder: write.idempotency_key.and_then(|key| self.key_holder(&key)),
            task: write.fence.and_then(|_| self.task_facts(key, &head.owner)),
            waiting: write.max_waiting.map_or(0, |_| self.waiting(head)),
            spent: payer.as_ref().and_then(|payer| self.spent.get(payer)).copied().unwrap_or(0),
        };

        let decision = rules::decide_write(write, facts)?;

        let tally = (holder(head), head.state.number());
        let stored = write.fence.and_then(|_| self.tasks.get(&key));
        let counted_for = stored.map_or(&head.owner, |task| &task.counted_for).clone();
        self.usage.add_write(&counted_for, write, stored.map(|task| task.notes_size));
        let task = LockedTask {
            owner: head.owner.clone(),
            fence: head.fence(),
            tally: tally.clone(),
            notes_size: head.notes.len() as i64,
            counted_for,
        };
        let replaced = self.tasks.insert(key, task).filter(|_| write.fence.is_some());
        if replaced.is_some() {
            let runner = write.runner.map_or(self.replica, u16::cast_signed);
            self.updated.insert(key, (head.clone(), runner));
        } else {
            self.added.tasks.push((head.clone(), rows::packed(write).cloned()));
        }
        self.tallies.move_task(replaced.map(|task| task.tally), Some(tally));
        self.added.segments.extend(rows::unpacked(write));
        write.idempotency_key.into_iter().for_each(|key| self.take_key(key, head.id));
        self.released_keys.extend(write.released_key.map(|digest| (digest, key)));
        decision.deleted_webhooks.iter().for_each(|serial| self.delete_webhook(*serial));
        decision.due_webhooks.iter().for_each(|webhook| self.put_webhook(webhook.clone()));
        self.spent.extend(payer.zip(decision.spent));
        Ok(decision.due_webhooks)
    }

    /// The task with this key, for a change that is made in the name of `owner`.
    fn task_facts(&self, key: u64, owner: &Owner) -> Option<TaskFacts> {
        let task = self.tasks.get(&key)?;
        let all = self.webhooks.values().map(|(webhook, _)| webhook);
        let webhooks = all.filter(|webhook| webhook.task == key).cloned().collect();
        Some(TaskFacts { fence: task.fence, has_same_owner: task.owner == *owner, webhooks })
    }

    /// How many tasks the owner of `head` has waiting on its agent, whatever scopes they need.
    fn waiting(&self, head: &TaskHead) -> i64 {
        let prefix = holder_prefix(&head.agent, &head.owner);
        let stored = self.stored_waiting.get(&prefix).copied().unwrap_or(0);
        stored + self.tallies.waiting(columns::holders_with(prefix))
    }

    fn version(&self, key: &str) -> Option<u32> {
        self.documents.get(key).map(|it| &it.version).or(self.stored_versions.get(key)).copied()
    }

    fn key_holder(&self, key: &IdempotencyKey) -> Option<TaskId> {
        self.key_holders.get(&key.digest).copied()
    }

    fn take_key(&mut self, key: IdempotencyKey, task: TaskId) {
        if key.expires > self.now {
            self.key_holders.insert(key.digest, task);
        }
        self.taken_keys.insert(key.digest, (key, task));
    }

    fn register(&mut self, new: &NewWebhook) -> ChangeResult {
        let task = self.task_facts(new.task, &new.owner);
        let (webhook, is_new) = rules::decide_registration(new.task, &new.registration, task)?;
        if is_new {
            self.put_webhook(webhook.clone());
        }
        Ok(vec![webhook])
    }

    fn advance(&mut self, serial: u64, progress: &DeliveryProgress) -> Option<Webhook> {
        let (webhook, sender) = self.webhooks.get(&serial)?;
        let mut webhook = (*sender == Some(self.replica)).then(|| webhook.clone())?;
        webhook.advance(progress, self.tasks.get(&webhook.task)?.fence.last);
        self.put_webhook(webhook.clone());
        Some(webhook)
    }

    /// Stores a webhook, replacing any that has the same task and id.
    fn put_webhook(&mut self, webhook: Webhook) {
        let is_same = |other: &&Webhook| (other.task, &other.id) == (webhook.task, &webhook.id);
        if let Some(same) = self.webhooks.values().map(|(other, _)| other).find(is_same) {
            self.delete_webhook(same.serial);
        }
        let sender = (webhook.state == WebhookState::Due).then_some(self.replica);
        self.count_bytes(webhook.task, webhook.size() as i64);
        self.rewritten.insert(webhook.serial);
        self.webhooks.insert(webhook.serial, (webhook, sender));
    }

    fn delete_webhook(&mut self, serial: u64) {
        if let Some((webhook, _)) = self.webhooks.remove(&serial) {
            self.count_bytes(webhook.task, -(webhook.size() as i64));
        }
        self.rewritten.insert(serial);
    }

    fn count_bytes(&mut self, task: u64, bytes: i64) {
        if let Some(task) = self.tasks.get(&task) {
            self.usage.add(&task.counted_for, bytes);
        }
    }

    /// The statements that record what was decided.
    pub(super) fn writes(&mut self) -> Vec<Sql<'_>> {
        let kept = self.rewritten.iter().filter_map(|serial| self.webhooks.remove(serial));
        self.added.webhooks = kept.map(|(webhook, _)| webhook).collect();
        self.added.idempotency_keys = self.taken_keys.values().copied().collect();
        let spent = std::mem::take(&mut self.spent).into_iter();
        self.added.spending =
            spent.map(|((day, caller), amount)| SpendingRow { day, caller, amount }).collect();

        self.stored_versions.retain(|key, _| self.documents.contains_key(key));
        self.added.documents = std::mem::take(&mut self.documents).into_values().collect();

        let mut writes = Vec::new();
        if !self.stored_versions.is_empty() {
            let replaced = sql("DELETE FROM duta_entries WHERE key = ANY($1)");
            writes.push(replaced.column(self.stored_versions.keys(), |key| &**key));
        }
        if !self.rewritten.is_empty() {
            let delete = sql("DELETE FROM duta_webhooks WHERE serial = ANY($1)");
            writes.push(delete.column(&self.rewritten, |serial| serial.cast_signed()));
        }
        if !self.released_keys.is_empty() {
            let delete =
                "DELETE FROM duta_claims WHERE (digest, task) IN (SELECT * FROM unnest($1, $2))";
            let delete = sql(delete).column(self.released_keys.keys(), |it| &it[..]);
            writes.push(delete.column(self.released_keys.values(), |key| key.cast_signed()));
        }
        if !self.taken_keys.is_empty() {
            let lapsed = sql("DELETE FROM duta_claims WHERE digest = ANY($1) AND expires <= $2");
            writes
                .push(lapsed.column(self.taken_keys.keys(), |it| &it[..]).bind(self.now.millis()));
        }
        writes.extend(columns::insert(&self.added, self.replica));
        if !self.updated.is_empty() {
            let heads = self.updated.values().map(|(head, runner)| (head, *runner));
            writes.push(columns::update(heads));
        }
        let tallies = self.tallies.iter().filter(|(.., change)| *change != 0);
        if tallies.clone().next().is_some() {
            let count = "INSERT INTO duta_tallies (holder, state, count, replica)
                         SELECT *, $4 FROM unnest($1, $2, $3)
                         ON CONFLICT (holder, state, replica)
                         DO UPDATE SET count = duta_tallies.count + excluded.count";
            writes.push(
                (sql(count).column(tallies.clone(), |(holder, ..)| &holder[..]))
                    .column(tallies.clone(), |(_, state, _)| i16::from(state))
                    .column(tallies, |(.., change)| change)
                    .bind(self.replica),
            );
        }
        writes.extend(usage::write(&self.usage, self.replica));
        let adopted = self.tasks.iter().filter(|(_, task)| task.owner != task.counted_for);
        let adopted = Vec::from_iter(adopted.map(|(key, task)| (*key, &task.counted_for)));
        writes.extend((!adopted.is_empty()).then(|| usage::transfer(&adopted)));
        writes
    }
}
