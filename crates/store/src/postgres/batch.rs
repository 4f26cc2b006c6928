//! One transaction of many changes, in two round trips at most: lock and read what they depend on,
//! decide here, and write the result.
//!
//! Every change to a task or its webhooks holds the task's row, so a fence is compared with the
//! latest head. Locks are taken in one order on all replicas: tasks, webhooks, spending,
//! entries, claims.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use duta_engine::store::{
    Charge, Claim, CommitError, Entry, Fence, Head, Progress, Registration, Webhook, WebhookState,
    Write,
};
use duta_engine::{Owner, TaskId};
use duta_types::{TaskState, Timestamp};
use tokio_postgres::Row;

use super::columns::{self, WEBHOOK, holder, holder_prefix};
use super::pool::Result;
use super::scopes::is_holder_of;
use super::sql::{Sql, sql};
use crate::change::{Change, Outcome};
use crate::rows::{self, NO_TASK, Rows, Spent};

/// What a task's row says, as far as a change depends on it.
struct Task {
    owner: Owner,
    fence: Fence,
    tally: (Vec<u8>, i16),
}

pub(super) struct Batch {
    replica: i16,
    now: Timestamp,

    tasks: HashMap<u64, Task>,
    /// By serial, each with the replica that sends it.
    webhooks: BTreeMap<u64, (Webhook, Option<i16>)>,
    claims: HashMap<[u8; 32], TaskId>,
    spent: BTreeMap<(i64, String), u64>,
    waiting: HashMap<Vec<u8>, i64>,
    /// The stored version of each entry.
    versions: HashMap<String, u32>,

    added: Rows,
    /// Each with its runner.
    updated: HashMap<u64, (Head, i16)>,
    claimed: BTreeMap<[u8; 32], (Claim, TaskId)>,
    /// The claims that are given up, each with the key of its task.
    unclaimed: BTreeMap<[u8; 32], u64>,
    /// The serials of webhooks that are changed or gone.
    rewritten: BTreeSet<u64>,
    tallies: BTreeMap<(Vec<u8>, i16), i64>,
    posted: BTreeMap<String, Entry>,
}

/// Takes in a row that a statement has read.
pub(super) type Learn = fn(&mut Batch, &Row) -> Result<()>;

impl Batch {
    pub(super) fn new(replica: i16) -> Self {
        let (tasks, webhooks, claims, spent, waiting) = Default::default();
        let (added, updated, claimed, rewritten, tallies) = Default::default();
        let now = Timestamp::now();
        Self {
            replica,
            now,
            tasks,
            webhooks,
            claims,
            spent,
            waiting,
            added,
            updated,
            claimed,
            rewritten,
            tallies,
            unclaimed: BTreeMap::new(),
            versions: HashMap::new(),
            posted: BTreeMap::new(),
        }
    }

    /// The statements that lock and read what `changes` depend on. Quick, new tasks need none.
    pub(super) fn reads<'a>(&self, changes: &[&'a Change]) -> Vec<(Sql<'a>, Learn)> {
        let (mut keys, mut serials, mut digests) = (Vec::new(), Vec::new(), Vec::new());
        let (mut payers, mut holders, mut entries) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for change in changes {
            match change {
                Change::Write(write) => {
                    let Write { head, fence, claim, charge, max_waiting, .. } = &**write;
                    keys.extend(fence.map(|_| head.id.key));
                    digests.extend(claim.as_ref().map(|claim| &claim.digest[..]));
                    payers.extend(charge.map(|charge| (charge.day, head.owner.as_str())));
                    holders.extend(max_waiting.map(|_| holder_prefix(&head.agent, &head.owner)));
                }
                Change::Claim(claim) => digests.push(&claim.digest[..]),
                Change::Register(key, ..) => keys.push(*key),
                Change::Unregister(serial, _) | Change::Advance(serial, _) => serials.push(*serial),
                Change::Post(posted, _) => entries.extend(posted.iter().map(|it| &*it.key)),
                Change::Record(_) => {}
            }
        }
        let mut reads: Vec<(Sql<'a>, Learn)> = Vec::new();
        if !keys.is_empty() || !serials.is_empty() {
            let touched = "ANY($1 || ARRAY(SELECT task FROM duta_webhooks WHERE serial = ANY($2)))";
            let tasks = format!(
                "SELECT key, epoch, last, owner, holder, state FROM duta_tasks
                 WHERE key = {touched} ORDER BY key FOR NO KEY UPDATE"
            );
            let webhooks = format!(
                "SELECT {WEBHOOK}, w.sender FROM duta_webhooks AS w WHERE w.task = {touched} FOR UPDATE"
            );
            let bound = |text| {
                sql(text)
                    .column(&keys, |it| it.cast_signed())
                    .column(&serials, |it| it.cast_signed())
            };
            reads.push((bound(tasks), Self::learn_task));
            reads.push((bound(webhooks), Self::learn_webhook));
        }
        if !payers.is_empty() {
            let lock = "INSERT INTO duta_spending (day, digest, caller, amount)
                        SELECT *, 0 FROM unnest($1, $2, $3)
                        ON CONFLICT (day, digest) DO UPDATE SET amount = duta_spending.amount
                        RETURNING day, caller, amount";
            let lock = (sql(lock).column(&payers, |(day, _)| *day))
                .column(&payers, |(_, caller)| columns::digest(caller))
                .column(&payers, |(_, caller)| caller.as_bytes());
            reads.push((lock, Self::learn_spending));
        }
        if !entries.is_empty() {
            // One that is new has no row to lock, and so is like a claim.
            let lock =
                "SELECT key, version FROM duta_entries WHERE key = ANY($1) ORDER BY key FOR UPDATE";
            reads.push((sql(lock).column(entries, |key| key), Self::learn_version));
        }
        if !digests.is_empty() {
            // Not locked: if another replica takes one first, the insert fails and the batch is redone.
            let held = "SELECT digest, task, secret FROM duta_claims WHERE digest = ANY($1) AND expires > $2";
            let held = sql(held).column(digests, |digest| digest).bind(self.now.millis());
            reads.push((held, Self::learn_claim));
        }
        if !holders.is_empty() {
            let waiting = format!(
                "SELECT prefix AS holder, (SELECT coalesce(sum(count), 0)::bigint FROM duta_tallies
                                           WHERE {} AND state IN (6, 8)) AS count
                 FROM unnest($1) AS prefix",
                is_holder_of("prefix")
            );
            reads.push((sql(waiting).column(holders, |holder| holder), Self::learn_waiting));
        }
        reads
    }

    fn learn_task(&mut self, row: &Row) -> Result<()> {
        let tally = (row.try_get("holder")?, row.try_get("state")?);
        let task = Task { owner: columns::owner(row)?, fence: columns::fence(row)?, tally };
        self.tasks.insert(columns::number(row, "key")?, task);
        Ok(())
    }

    fn learn_webhook(&mut self, row: &Row) -> Result<()> {
        let webhook = columns::webhook(row)?;
        self.webhooks.insert(webhook.serial, (webhook, row.try_get("sender")?));
        Ok(())
    }

    fn learn_spending(&mut self, row: &Row) -> Result<()> {
        let payer = (row.try_get("day")?, columns::text(row, "caller")?);
        self.spent.insert(payer, columns::number(row, "amount")?);
        Ok(())
    }

    fn learn_version(&mut self, row: &Row) -> Result<()> {
        self.versions
            .insert(row.try_get("key")?, row.try_get::<_, i32>("version")?.cast_unsigned());
        Ok(())
    }

    fn learn_claim(&mut self, row: &Row) -> Result<()> {
        self.claims.insert(columns::bytes(row, "digest")?, columns::id(row, "task")?);
        Ok(())
    }

    fn learn_waiting(&mut self, row: &Row) -> Result<()> {
        self.waiting.insert(row.try_get("holder")?, row.try_get("count")?);
        Ok(())
    }

    /// Decides on one change. One that is refused leaves no trace.
    pub(super) fn apply(&mut self, change: &Change) -> Outcome {
        match change {
            Change::Write(write) => self.write(write),
            Change::Claim(claim) => {
                self.check_unclaimed(claim)?;
                self.take_claim(*claim, NO_TASK);
                Ok(Vec::new())
            }
            Change::Post(entries, _) => self.post(entries),
            Change::Record(_) => Ok(Vec::new()),
            Change::Register(key, owner, wish, _) => self.register(*key, owner, wish),
            Change::Unregister(serial, _) => {
                self.delete_webhook(*serial);
                Ok(Vec::new())
            }
            Change::Advance(serial, progress) => {
                Ok(Vec::from_iter(self.advance(*serial, progress)))
            }
        }
    }

    fn write(&mut self, write: &Write) -> Outcome {
        let Write { head, claim, .. } = write;
        let key = head.id.key;
        claim.as_ref().map_or(Ok(()), |claim| self.check_unclaimed(claim))?;
        let before = match write.fence {
            None => None,
            Some(fence) => {
                let task = self.tasks.get(&key).filter(|task| task.fence == fence);
                Some(task.ok_or(CommitError::Fenced)?)
            }
        };
        let tally = (holder(head), i16::from(head.state.number()));
        if write.max_waiting.is_some_and(|limit| self.waiting_tasks(head) >= limit) {
            return Err(CommitError::TooManyWaiting);
        }
        let adopts = before.is_some_and(|task| task.owner != head.owner);
        let earlier = before.map(|task| (task.tally.clone(), self.webhooks_of(key)));
        let (earlier_tally, mut others) = earlier.unzip();
        let dropped = others.take_if(|_| adopts).unwrap_or_default();
        let woken = write.wake(others.unwrap_or_default())?;
        write.charge.map_or(Ok(()), |charge| self.spend(&head.owner, charge))?;

        dropped.iter().for_each(|webhook| self.delete_webhook(webhook.serial));
        woken.iter().for_each(|webhook| self.put_webhook(webhook.clone()));
        match earlier_tally {
            None => self.added.tasks.push((head.clone(), rows::packed(write).cloned())),
            Some(earlier) => {
                let runner = write.runner.map_or(self.replica, u16::cast_signed);
                self.updated.insert(key, (head.clone(), runner));
                *self.tallies.entry(earlier).or_default() -= 1;
            }
        }
        *self.tallies.entry(tally.clone()).or_default() += 1;
        self.tasks.insert(key, Task { owner: head.owner.clone(), fence: head.fence(), tally });
        self.added.segments.extend(rows::unpacked(write));
        claim.inspect(|claim| self.take_claim(*claim, head.id));
        self.unclaimed.extend(write.unclaim.map(|digest| (digest, key)));
        Ok(woken)
    }

    fn post(&mut self, entries: &[Entry]) -> Outcome {
        let latest = |key| self.posted.get(key).map(|it| &it.version).or(self.versions.get(key));
        if entries.iter().any(|it| latest(&it.key).unwrap_or(&0) + 1 != it.version) {
            return Err(CommitError::Fenced);
        }
        self.posted.extend(entries.iter().map(|it| (it.key.clone(), it.clone())));
        Ok(Vec::new())
    }

    fn check_unclaimed(&self, claim: &Claim) -> std::result::Result<(), CommitError> {
        self.claims.get(&claim.digest).map_or(Ok(()), |task| Err(CommitError::Claimed(*task)))
    }

    fn take_claim(&mut self, claim: Claim, task: TaskId) {
        if claim.expires > self.now {
            self.claims.insert(claim.digest, task);
        }
        self.claimed.insert(claim.digest, (claim, task));
    }

    /// Those of the owner of `head`, whatever scopes they need.
    fn waiting_tasks(&self, head: &Head) -> usize {
        let prefix = holder_prefix(&head.agent, &head.owner);
        let states = [TaskState::InputRequired, TaskState::AuthRequired];
        let states = states.map(|state| i16::from(state.number()));
        let own = self.tallies.range((prefix.clone(), 0)..);
        let own = own.take_while(|((holder, _), _)| holder.starts_with(&prefix));
        let pending = own.filter(|((_, state), _)| states.contains(state)).map(|(_, it)| it);
        let all = pending.chain(self.waiting.get(&prefix)).sum::<i64>();
        usize::try_from(all).unwrap_or_default()
    }

    fn spend(&mut self, owner: &Owner, charge: Charge) -> std::result::Result<(), CommitError> {
        let spent = self.spent.entry((charge.day, owner.as_str().to_owned())).or_default();
        let total = spent.checked_add(charge.amount).filter(|total| *total <= charge.limit);
        *spent = total.ok_or(CommitError::OverQuota)?;
        Ok(())
    }

    fn register(&mut self, key: u64, owner: &Owner, wish: &Registration) -> Outcome {
        let task = self.tasks.get(&key).filter(|task| task.owner == *owner);
        let last = task.ok_or(CommitError::Fenced)?.fence.last;
        let placed = wish.place(key, last, &self.webhooks_of(key))?;
        // One that is only repeated stays with its sender.
        if placed.serial == wish.serial {
            self.put_webhook(placed.clone());
        }
        Ok(vec![placed])
    }

    fn advance(&mut self, serial: u64, progress: &Progress) -> Option<Webhook> {
        let (webhook, sender) = self.webhooks.get(&serial)?;
        let mut webhook = (*sender == Some(self.replica)).then(|| webhook.clone())?;
        webhook.advance(progress, self.tasks.get(&webhook.task)?.fence.last);
        self.put_webhook(webhook.clone());
        Some(webhook)
    }

    fn webhooks_of(&self, key: u64) -> Vec<Webhook> {
        let all = self.webhooks.values().map(|(webhook, _)| webhook);
        all.filter(|webhook| webhook.task == key).cloned().collect()
    }

    /// Takes the place of any webhook of the same task and id.
    fn put_webhook(&mut self, webhook: Webhook) {
        let is_same = |other: &&Webhook| (other.task, &other.id) == (webhook.task, &webhook.id);
        if let Some(same) = self.webhooks.values().map(|(other, _)| other).find(is_same) {
            self.delete_webhook(same.serial);
        }
        let sender = (webhook.state == WebhookState::Due).then_some(self.replica);
        self.rewritten.insert(webhook.serial);
        self.webhooks.insert(webhook.serial, (webhook, sender));
    }

    fn delete_webhook(&mut self, serial: u64) {
        self.webhooks.remove(&serial);
        self.rewritten.insert(serial);
    }

    /// The statements that record what was decided.
    pub(super) fn writes(&mut self) -> Vec<Sql<'_>> {
        let kept = self.rewritten.iter().filter_map(|serial| self.webhooks.remove(serial));
        self.added.webhooks = kept.map(|(webhook, _)| webhook).collect();
        self.added.claims = self.claimed.values().copied().collect();
        let spent = std::mem::take(&mut self.spent).into_iter();
        self.added.spending =
            spent.map(|((day, caller), amount)| Spent { day, caller, amount }).collect();
        self.tallies.retain(|_, change| *change != 0);

        self.versions.retain(|key, _| self.posted.contains_key(key));
        self.added.entries = std::mem::take(&mut self.posted).into_values().collect();

        let mut writes = Vec::new();
        if !self.versions.is_empty() {
            let replaced = sql("DELETE FROM duta_entries WHERE key = ANY($1)");
            writes.push(replaced.column(self.versions.keys(), |key| &**key));
        }
        if !self.rewritten.is_empty() {
            let delete = sql("DELETE FROM duta_webhooks WHERE serial = ANY($1)");
            writes.push(delete.column(&self.rewritten, |serial| serial.cast_signed()));
        }
        if !self.unclaimed.is_empty() {
            let delete =
                "DELETE FROM duta_claims WHERE (digest, task) IN (SELECT * FROM unnest($1, $2))";
            let delete = sql(delete).column(self.unclaimed.keys(), |it| &it[..]);
            writes.push(delete.column(self.unclaimed.values(), |key| key.cast_signed()));
        }
        if !self.claimed.is_empty() {
            let lapsed = sql("DELETE FROM duta_claims WHERE digest = ANY($1) AND expires <= $2");
            writes.push(lapsed.column(self.claimed.keys(), |it| &it[..]).bind(self.now.millis()));
        }
        writes.extend(columns::insert(&self.added, self.replica));
        if !self.updated.is_empty() {
            writes
                .push(columns::update(self.updated.values().map(|(head, runner)| (head, *runner))));
        }
        if !self.tallies.is_empty() {
            let count = "INSERT INTO duta_tallies (holder, state, count, replica)
                         SELECT *, $4 FROM unnest($1, $2, $3)
                         ON CONFLICT (holder, state, replica)
                         DO UPDATE SET count = duta_tallies.count + excluded.count";
            writes.push(
                (sql(count).column(self.tallies.keys(), |(holder, _)| &holder[..]))
                    .column(self.tallies.keys(), |(_, state)| *state)
                    .column(self.tallies.values(), |change| *change)
                    .bind(self.replica),
            );
        }
        writes
    }
}
