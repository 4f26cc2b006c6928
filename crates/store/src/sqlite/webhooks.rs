//! The rows of webhooks.

use duta_engine::Owner;
use duta_engine::store::{DeliveryProgress, TaskHead, Webhook, WebhookState};
use duta_types::Timestamp;
use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::read;
use crate::change::{ChangeResult, NewWebhook};
use crate::rules::{self, TaskFacts};

pub(super) fn of_task(db: &Connection, task: u64) -> Result<Vec<Webhook>> {
    let mut select = db.prepare_cached("SELECT * FROM webhooks WHERE task = ?")?;
    let mut all = select.query_map([task.cast_signed()], webhook)?.collect::<Result<Vec<_>>>()?;
    // The sort is done here because a sort in SQL has a cost even for a task with no webhook.
    all.sort_by_key(|one| one.serial);
    Ok(all)
}

pub(super) fn with_head(db: &Connection, serial: u64) -> Result<Option<(Webhook, TaskHead)>> {
    let mut select = db.prepare_cached("SELECT * FROM webhooks WHERE serial = ? AND state = 1")?;
    let found = select.query_row([serial.cast_signed()], webhook).optional()?;
    let Some(found) = found else { return Ok(None) };
    Ok(read::row(db, found.task)?.map(|stored| (found, stored.head)))
}

pub(super) fn due(db: &Connection) -> Result<Vec<(Webhook, Owner)>> {
    let sql = "SELECT webhooks.*, name FROM webhooks INDEXED BY webhooks_due
               JOIN tasks ON key = task JOIN owners ON owners.id = owner WHERE webhooks.state = 1";
    let with_owner =
        |row: &Row<'_>| Ok((webhook(row)?, Owner::from_stored(row.get_ref(9)?.as_str()?)));
    db.prepare(sql)?.query_map([], with_owner)?.collect()
}

pub(super) fn register(db: &Connection, new: &NewWebhook) -> Result<ChangeResult> {
    let webhooks = of_task(db, new.task)?;
    let task = read::row(db, new.task)?.map(|stored| TaskFacts {
        fence: stored.head.fence(),
        has_same_owner: stored.head.owner == new.owner,
        webhooks,
    });
    let decision = rules::decide_registration(new.task, &new.registration, task);
    if let Ok((webhook, true)) = &decision {
        put(db, webhook)?;
    }
    Ok(decision.map(|(webhook, _)| vec![webhook]))
}

pub(super) fn advance(
    db: &Connection,
    serial: u64,
    progress: &DeliveryProgress,
) -> Result<Option<Webhook>> {
    let Some((mut webhook, head)) = with_head(db, serial)? else { return Ok(None) };
    webhook.advance(progress, head.last);
    put(db, &webhook).map(|()| Some(webhook))
}

/// Stores a webhook, replacing any that has the same task and id.
pub(super) fn put(db: &Connection, webhook: &Webhook) -> Result<()> {
    let (since, failure) = webhook.failure.as_ref().map(|(at, why)| (at.millis(), why)).unzip();
    let sql = "REPLACE INTO webhooks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
    db.prepare_cached(sql)?.execute(params![
        webhook.serial.cast_signed(),
        webhook.task.cast_signed(),
        webhook.id,
        webhook.url,
        webhook.settings,
        webhook.cursor.cast_signed(),
        webhook.state as u8,
        since,
        failure,
    ])?;
    Ok(())
}

/// The key of the task that has the webhook with this serial.
pub(super) fn task_of(db: &Connection, serial: u64) -> Result<Option<u64>> {
    let mut select = db.prepare_cached("SELECT task FROM webhooks WHERE serial = ?")?;
    select.query_row([serial.cast_signed()], |row| read::number(row, 0)).optional()
}

pub(super) fn delete(db: &Connection, serial: u64) -> Result<()> {
    let mut delete = db.prepare_cached("DELETE FROM webhooks WHERE serial = ?")?;
    delete.execute([serial.cast_signed()]).map(drop)
}

pub(super) fn delete_all(db: &Connection, task: u64) -> Result<()> {
    let mut delete = db.prepare_cached("DELETE FROM webhooks WHERE task = ?")?;
    delete.execute([task.cast_signed()]).map(drop)
}

pub(super) fn webhook(row: &Row<'_>) -> Result<Webhook> {
    let since = row.get::<_, Option<i64>>(7)?.map(Timestamp::from_millis);
    Ok(Webhook {
        serial: read::number(row, 0)?,
        task: read::number(row, 1)?,
        id: row.get(2)?,
        url: row.get(3)?,
        settings: row.get(4)?,
        cursor: read::number(row, 5)?,
        state: WebhookState::from_number(row.get(6)?),
        failure: since.zip(row.get(8)?),
    })
}
