//! The audit trail's table.

use duta_engine::store::AuditPosition;
use duta_trust::Keyring;
use duta_trust::audit::AuditLink;
use duta_types::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Connection, Error, OptionalExtension, Result, Row, params};

use crate::audit_chain::{self, ChainEnd, ChainTip, MAX_LINKS_PER_READ, OWN_CHAIN, PURGE_BATCH};

pub(super) fn insert(db: &Connection, (position, link): &(AuditPosition, AuditLink)) -> Result<()> {
    let AuditLink { checkpoint, records } = link;
    db.prepare_cached("INSERT INTO links VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(params![
        position.0.cast_signed(),
        checkpoint.number.cast_signed(),
        checkpoint.previous.0,
        checkpoint.digest.0,
        checkpoint.key,
        checkpoint.signature,
        records,
    ])?;
    Ok(())
}

/// Adds `records` to the chain, for a writer that does not remember the chain's tip.
pub(super) fn append(db: &Connection, keys: &Keyring, records: Vec<u8>) -> Result<()> {
    insert(db, &audit_chain::extend(&tip(db)?, OWN_CHAIN, records, keys))
}

pub(super) fn link(row: &Row<'_>) -> Result<(AuditPosition, AuditLink)> {
    let (position, checkpoint) = audit_chain::checkpoint(row.try_into()?)
        .map_err(|error| Error::FromSqlConversionFailure(0, Type::Blob, error.into()))?;
    Ok((position, AuditLink { checkpoint, records: row.get_ref(6)?.as_bytes()?.to_vec() }))
}

pub(super) fn tip(db: &Connection) -> Result<ChainTip> {
    let sql = "SELECT * FROM links WHERE place & 1023 = ? ORDER BY place DESC LIMIT 1";
    let last = db.query_row(sql, [OWN_CHAIN], link).optional()?;
    Ok(last.map(|(position, link)| (position, link.checkpoint)))
}

/// See [`ChainEnd::gap_after`].
pub(super) fn nearest(db: &Connection, end: &ChainEnd) -> Result<ChainTip> {
    let sql = "
        SELECT * FROM (SELECT * FROM links WHERE place & 1023 = ?1 & 1023 AND place <= ?1
                       ORDER BY place DESC LIMIT 1)
        UNION ALL
        SELECT * FROM (SELECT * FROM links WHERE place & 1023 = ?1 & 1023 ORDER BY place LIMIT 1)
        WHERE length(records) = 0 LIMIT 1";
    let found = db.query_row(sql, [end.position.cast_signed()], link).optional()?;
    Ok(found.map(|(position, link)| (position, link.checkpoint)))
}

pub(super) fn newest(
    db: &Connection,
    before: AuditPosition,
    budget: usize,
) -> Result<Vec<(AuditPosition, AuditLink)>> {
    let mut select =
        db.prepare_cached("SELECT * FROM links WHERE place < ? ORDER BY place DESC")?;
    let (mut links, mut bytes) = (Vec::new(), 0);
    for found in select.query_map([before.0.cast_signed()], link)?.take(MAX_LINKS_PER_READ) {
        bytes += links.push_mut(found?).1.records.len();
        if bytes >= budget {
            break;
        }
    }
    Ok(links)
}

pub(super) fn oldest(db: &Connection) -> Result<Option<Timestamp>> {
    let sql = "SELECT place FROM links WHERE length(records) > 0 ORDER BY place LIMIT 1";
    let position = db.prepare_cached(sql)?.query_row([], |row| row.get::<_, i64>(0)).optional()?;
    Ok(position.map(|position| AuditPosition(position.cast_unsigned()).time()))
}

/// Deletes some of the links before `cutoff`. The last of each chain stays, with no records.
pub(super) fn purge(db: &Connection, cutoff: AuditPosition) -> Result<()> {
    let old =
        "SELECT max(place) FROM (SELECT place FROM links WHERE place < ? AND length(records) > 0
                                       ORDER BY place LIMIT ?) GROUP BY place & 1023";
    let mut old = db.prepare_cached(old)?;
    let lasts = old.query_map([cutoff.0.cast_signed(), PURGE_BATCH], |row| row.get(0))?;
    for last in lasts.collect::<Result<Vec<i64>>>()? {
        db.execute("DELETE FROM links WHERE place < ?1 AND place & 1023 = ?1 & 1023", [last])?;
        db.execute("UPDATE links SET records = x'' WHERE place = ?", [last])?;
    }
    Ok(())
}
