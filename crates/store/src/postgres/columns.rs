//! Converting rows to columns and back. A statement writes many rows, as an array per column.

use std::ops::RangeInclusive;

use bytes::Bytes;
use duta_engine::store::{Fence, TaskHead, Webhook, WebhookState};
use duta_engine::{Owner, Scopes, TaskId};
use duta_types::{TaskState, Timestamp};
use sha2::{Digest, Sha256};
use tokio_postgres::Row;

use super::error::{PgError, Result};
use super::sql::{Sql, sql};
use crate::rows::RowSet;

/// The columns of `duta_tasks AS t` that [`head`] reads.
pub(super) const HEAD: &str = "t.key, t.secret, t.agent, t.owner, t.context, t.joined, t.state, \
                               t.time, t.last, t.epoch, t.runner, t.frozen, t.notes, t.scopes";

/// The columns of `duta_webhooks AS w` that [`webhook`] reads.
pub(super) const WEBHOOK: &str = "w.serial, w.task, w.id, w.url, w.settings, w.cursor, \
                                  w.state AS webhook_state, w.failing_since, w.failure";

/// The digest that is indexed in place of a caller's text, which may be too long for an index.
pub(super) fn digest(text: &str) -> Vec<u8> {
    Sha256::digest(text)[..20].to_vec()
}

/// The value of the column `holder`, which names a task's group: its agent, owner and scopes.
pub(super) fn holder(head: &TaskHead) -> Vec<u8> {
    [holder_prefix(&head.agent, &head.owner), holder_suffix(&head.scopes)].concat()
}

/// The part of a holder that names the agent and owner. The space is unambiguous, since an agent's
/// name has none.
pub(super) fn holder_prefix(agent: &str, owner: &Owner) -> Vec<u8> {
    digest(&format!("{agent} {}", owner.as_str()))
}

/// The part of a holder that names the scopes. It is empty for tasks of format 1, which so keep the
/// holder that they had.
pub(super) fn holder_suffix(scopes: &Scopes) -> Vec<u8> {
    match scopes.as_str() {
        Scopes::UNLISTED => Vec::new(),
        "" => vec![0],
        text => Sha256::digest(text)[..8].to_vec(),
    }
}

/// All holders that start with `prefix`.
pub(super) fn holders_with(prefix: Vec<u8>) -> RangeInclusive<Vec<u8>> {
    let last = [&prefix[..], &[u8::MAX; 8]].concat();
    prefix..=last
}

/// The statements that insert `rows`. Running turns and due webhooks are assigned to `replica`.
pub(super) fn insert(rows: &RowSet, replica: i16) -> Vec<Sql<'_>> {
    let RowSet { tasks, segments, idempotency_keys, webhooks, spending, links, documents } = rows;
    let mut statements = Vec::new();
    statements.extend((!documents.is_empty()).then(|| super::documents::insert(documents)));
    if !tasks.is_empty() {
        let insert = "
            INSERT INTO duta_tasks (key, time, last, epoch, state, runner, anonymous, frozen, holder,
                                    owner, notes, scopes, secret, agent, context, joined, packed)
            SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)";
        statements.push(
            changing(sql(insert), tasks.iter().map(|(head, _)| (head, replica)))
                .column(tasks, |(head, _)| &head.id.secret[..])
                .column(tasks, |(head, _)| &*head.agent)
                .column(tasks, |(head, _)| head.context.as_bytes())
                .column(tasks, |(head, _)| (!head.opens_context).then(|| digest(&head.context)))
                .column(tasks, |(_, packed)| packed.as_deref()),
        );
    }
    if !segments.is_empty() {
        statements.push(
            sql("INSERT INTO duta_segments SELECT * FROM unnest($1, $2, $3, $4, $5)")
                .column(segments, |row| row.task.cast_signed())
                .column(segments, |row| row.segment.first.cast_signed())
                .column(segments, |row| row.last.cast_signed())
                .column(segments, |row| &*row.segment.bytes)
                .column(segments, |row| row.is_artifacts),
        );
    }
    if !idempotency_keys.is_empty() {
        statements.push(
            sql("INSERT INTO duta_claims SELECT * FROM unnest($1, $2, $3, $4)")
                .column(idempotency_keys, |(_, task)| task.key.cast_signed())
                .column(idempotency_keys, |(key, _)| key.expires.millis())
                .column(idempotency_keys, |(key, _)| &key.digest[..])
                .column(idempotency_keys, |(_, task)| &task.secret[..]),
        );
    }
    if !webhooks.is_empty() {
        let insert = "INSERT INTO duta_webhooks
                      SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
        statements.push(
            sql(insert)
                .column(webhooks, |one| one.serial.cast_signed())
                .column(webhooks, |one| one.task.cast_signed())
                .column(webhooks, |one| one.cursor.cast_signed())
                .column(webhooks, |one| one.failure.as_ref().map(|(since, _)| since.millis()))
                .column(webhooks, |one| one.state as i16)
                .column(webhooks, |one| (one.state == WebhookState::Due).then_some(replica))
                .column(webhooks, |one| one.id.as_bytes())
                .column(webhooks, |one| one.url.as_bytes())
                .column(webhooks, |one| &*one.settings)
                .column(webhooks, |one| one.failure.as_ref().map(|(_, why)| why.as_bytes())),
        );
    }
    if !spending.is_empty() {
        let set = "INSERT INTO duta_spending SELECT * FROM unnest($1, $2, $3, $4)
                   ON CONFLICT (day, digest) DO UPDATE SET amount = excluded.amount";
        statements.push(
            sql(set)
                .column(spending, |spent| spent.day)
                .column(spending, |spent| spent.amount.cast_signed())
                .column(spending, |spent| digest(&spent.caller))
                .column(spending, |spent| spent.caller.as_bytes()),
        );
    }
    statements.extend((!links.is_empty()).then(|| super::links::insert(links)));
    statements
}

/// Updates heads. Each comes with the replica that is to run its turn, if a turn is running.
pub(super) fn update<'a>(heads: impl Iterator<Item = (&'a TaskHead, i16)> + Clone) -> Sql<'a> {
    let update = "
        UPDATE duta_tasks AS t
        SET (time, last, epoch, state, runner, anonymous, frozen, holder, owner, notes, scopes)
          = (n.time, n.last, n.epoch, n.state, n.runner, n.anonymous, n.frozen, n.holder, n.owner, n.notes, n.scopes)
        FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
          AS n (key, time, last, epoch, state, runner, anonymous, frozen, holder, owner, notes, scopes)
        WHERE t.key = n.key AND t.key = ANY($1)";
    changing(sql(update), heads)
}

/// Binds the key, and the columns that can change.
fn changing<'a>(
    statement: Sql<'a>,
    all: impl Iterator<Item = (&'a TaskHead, i16)> + Clone,
) -> Sql<'a> {
    let heads = all.clone().map(|(head, _)| head);
    statement
        .column(heads.clone(), |head| head.id.key.cast_signed())
        .column(heads.clone(), |head| head.time.millis())
        .column(heads.clone(), |head| head.last.cast_signed())
        .column(heads.clone(), |head| head.epoch.cast_signed())
        .column(heads.clone(), |head| i16::from(head.state.number()))
        .column(all, |(head, runner)| head.running.then_some(runner))
        .column(heads.clone(), |head| head.owner.is_anonymous())
        .column(heads.clone(), |head| head.awaits_approval)
        .column(heads.clone(), holder)
        .column(heads.clone(), |head| head.owner.as_str().as_bytes())
        .column(heads.clone(), |head| &*head.notes)
        .column(heads, |head| head.scopes.as_str())
}

pub(super) fn head(row: &Row) -> Result<TaskHead> {
    Ok(TaskHead {
        id: id(row, "key")?,
        agent: row.try_get::<_, &str>("agent")?.into(),
        owner: owner(row)?,
        scopes: scopes(row)?,
        context: text(row, "context")?,
        opens_context: row.try_get::<_, Option<&[u8]>>("joined")?.is_none(),
        state: state(row)?,
        time: Timestamp::from_millis(row.try_get("time")?),
        last: number(row, "last")?,
        epoch: row.try_get::<_, i32>("epoch")?.cast_unsigned(),
        running: row.try_get::<_, Option<i16>>("runner")?.is_some(),
        awaits_approval: row.try_get("frozen")?,
        notes: row.try_get("notes")?,
    })
}

pub(super) fn packed(row: &Row) -> Result<Option<Bytes>> {
    Ok(row.try_get::<_, Option<&[u8]>>("packed")?.map(Bytes::copy_from_slice))
}

pub(super) fn webhook(row: &Row) -> Result<Webhook> {
    let failure = match row.try_get("failing_since")? {
        Some(since) => Some((Timestamp::from_millis(since), text(row, "failure")?)),
        None => None,
    };
    Ok(Webhook {
        serial: number(row, "serial")?,
        task: number(row, "task")?,
        id: text(row, "id")?,
        url: text(row, "url")?,
        settings: row.try_get("settings")?,
        cursor: number(row, "cursor")?,
        state: WebhookState::from_number(row.try_get::<_, i16>("webhook_state")?.into()),
        failure,
    })
}

/// The id whose key is in this column.
pub(super) fn id(row: &Row, key: &str) -> Result<TaskId> {
    Ok(TaskId { key: number(row, key)?, secret: bytes(row, "secret")? })
}

pub(super) fn fence(row: &Row) -> Result<Fence> {
    Ok(Fence { epoch: row.try_get::<_, i32>("epoch")?.cast_unsigned(), last: number(row, "last")? })
}

pub(super) fn scopes(row: &Row) -> Result<Scopes> {
    Ok(Scopes::from_stored(row.try_get("scopes")?))
}

pub(super) fn state(row: &Row) -> Result<TaskState> {
    let number = u8::try_from(row.try_get::<_, i16>("state")?).ok();
    Ok(number.and_then(TaskState::from_number).unwrap_or_default())
}

pub(super) fn owner(row: &Row) -> Result<Owner> {
    text(row, "owner").map(|name| Owner::from_stored(&name))
}

pub(super) fn number(row: &Row, column: &str) -> Result<u64> {
    Ok(row.try_get::<_, i64>(column)?.cast_unsigned())
}

pub(super) fn text(row: &Row, column: &str) -> Result<String> {
    String::from_utf8(row.try_get(column)?).map_err(|_| damaged(column))
}

pub(super) fn bytes<const N: usize>(row: &Row, column: &str) -> Result<[u8; N]> {
    row.try_get::<_, &[u8]>(column)?.try_into().map_err(|_| damaged(column))
}

pub(super) fn damaged(column: &str) -> PgError {
    PgError::Unreachable(format!("a stored `{column}` is damaged"))
}
