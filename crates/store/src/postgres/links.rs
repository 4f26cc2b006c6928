//! The audit trail's table.

use duta_engine::store::AuditPosition;
use duta_trust::audit::{AuditLink, Checkpoint};
use tokio_postgres::Row;

use super::error::{PgError, Result};
use super::pool::{PgPool, PgSession};
use super::sql::{Sql, bounded, sql};
use crate::audit_chain::{self, ChainEnd, ChainTip, MAX_LINKS_PER_READ, PURGE_BATCH};

/// The advisory lock of the one replica that purges.
const PURGE_LOCK: i64 = 0x4475_7461_0001;
/// The columns that [`checkpoint`] reads.
const CHECKPOINT: &str = "place, number, previous, digest, key, signature";

pub(super) fn insert(links: &[(AuditPosition, AuditLink)]) -> Sql<'_> {
    sql("INSERT INTO duta_links SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7)")
        .column(links, |(position, _)| position.0.cast_signed())
        .column(links, |(_, link)| link.checkpoint.number.cast_signed())
        .column(links, |(_, link)| &link.checkpoint.previous.0[..])
        .column(links, |(_, link)| &link.checkpoint.digest.0[..])
        .column(links, |(_, link)| &*link.checkpoint.key)
        .column(links, |(_, link)| &*link.checkpoint.signature)
        .column(links, |(_, link)| &*link.records)
}

pub(super) fn link(row: &Row) -> Result<(AuditPosition, AuditLink)> {
    let (position, checkpoint) = checkpoint(row)?;
    Ok((position, AuditLink { checkpoint, records: row.try_get("records")? }))
}

fn checkpoint(row: &Row) -> Result<(AuditPosition, Checkpoint)> {
    let (position, number) = (row.try_get("place")?, row.try_get("number")?);
    let (previous, digest) = (row.try_get("previous")?, row.try_get("digest")?);
    let columns =
        (position, number, previous, digest, row.try_get("key")?, row.try_get("signature")?);
    audit_chain::checkpoint(columns).map_err(|why| PgError::Unreachable(why.0))
}

pub(super) async fn tip(session: &mut PgSession<'_>, chain: u16) -> Result<ChainTip> {
    let select = "SELECT * FROM duta_links WHERE place & 1023 = $1 ORDER BY number DESC LIMIT 1";
    let last = session.query(&sql(select).bind(i64::from(chain))).await?.pop();
    last.as_ref().map(checkpoint).transpose()
}

/// The end of every chain.
pub(super) async fn ends(pool: &PgPool) -> Result<Vec<ChainEnd>> {
    let select = format!(
        "SELECT last.* FROM duta_replicas AS replica, LATERAL (
             SELECT {CHECKPOINT} FROM duta_links WHERE place & 1023 = replica.number::bigint
             ORDER BY number DESC LIMIT 1) AS last"
    );
    let tips = pool.query(sql(select)).await?.iter().map(checkpoint).collect::<Result<Vec<_>>>()?;
    Ok(tips.into_iter().filter_map(|tip| ChainEnd::of_tip(&Some(tip))).collect())
}

/// See [`ChainEnd::gap_after`].
pub(super) async fn nearest(pool: &PgPool, end: &ChainEnd) -> Result<ChainTip> {
    let select = format!(
        "(SELECT {CHECKPOINT} FROM duta_links WHERE place & 1023 = $1 AND number <= $2 AND place <= $3
          ORDER BY number DESC LIMIT 1)
         UNION ALL
         SELECT {CHECKPOINT} FROM (SELECT * FROM duta_links WHERE place & 1023 = $1
                                   ORDER BY number LIMIT 1) AS oldest WHERE length(records) = 0
         ORDER BY place DESC LIMIT 1"
    );
    let select = sql(select).bind(i64::from(end.chain())).bind(end.number.cast_signed());
    pool.query(select.bind(end.position.cast_signed())).await?.first().map(checkpoint).transpose()
}

pub(super) fn newest(before: AuditPosition, budget: usize) -> Sql<'static> {
    let select = "
        SELECT * FROM (
            SELECT *, sum(length(records)) OVER (ORDER BY place DESC) - length(records) AS earlier
            FROM duta_links WHERE place < $1 ORDER BY place DESC LIMIT $2
        ) AS page WHERE earlier < $3 ORDER BY place DESC";
    sql(select).bind(before.0.cast_signed()).bind(bounded(MAX_LINKS_PER_READ)).bind(bounded(budget))
}

pub(super) fn oldest() -> Sql<'static> {
    sql("SELECT place FROM duta_links WHERE length(records) > 0 ORDER BY place LIMIT 1")
}

/// Deletes some of the links before `cutoff`. The last of each chain stays, with no records.
pub(super) fn purge(cutoff: AuditPosition) -> Sql<'static> {
    let purge = "
        WITH lasts AS (
            SELECT max(place) AS last FROM (
                SELECT place FROM duta_links WHERE place < $1 AND length(records) > 0
                ORDER BY place LIMIT $2) AS old
            WHERE (SELECT pg_try_advisory_xact_lock($3)) GROUP BY place & 1023),
        deleted AS (
            DELETE FROM duta_links USING lasts
            WHERE place < (SELECT max(last) FROM lasts) AND place < last AND place & 1023 = last & 1023)
        UPDATE duta_links SET records = '' WHERE place = ANY(ARRAY(SELECT last FROM lasts))
        RETURNING place";
    sql(purge).bind(cutoff.0.cast_signed()).bind(PURGE_BATCH).bind(PURGE_LOCK)
}
