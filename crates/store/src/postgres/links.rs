//! The audit trail's table.

use duta_engine::store::Place;
use duta_trust::audit::{AuditLink, Checkpoint};
use tokio_postgres::Row;

use super::pool::{Fault, Pool, Result, Session};
use super::read::bounded;
use super::sql::{Sql, sql};
use crate::chain::{self, ChainEnd, MAX_PAGE, PURGE_BATCH, Tip};

/// The advisory lock of the one replica that purges.
const PURGE_LOCK: i64 = 0x4475_7461_0001;
/// The columns that [`checkpoint`] reads.
const CHECKPOINT: &str = "place, number, previous, digest, key, signature";

pub(super) fn insert(links: &[(Place, AuditLink)]) -> Sql<'_> {
    sql("INSERT INTO duta_links SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7)")
        .column(links, |(place, _)| place.0.cast_signed())
        .column(links, |(_, link)| link.checkpoint.number.cast_signed())
        .column(links, |(_, link)| &link.checkpoint.previous.0[..])
        .column(links, |(_, link)| &link.checkpoint.digest.0[..])
        .column(links, |(_, link)| &*link.checkpoint.key)
        .column(links, |(_, link)| &*link.checkpoint.signature)
        .column(links, |(_, link)| &*link.records)
}

pub(super) fn link(row: &Row) -> Result<(Place, AuditLink)> {
    let (place, checkpoint) = checkpoint(row)?;
    Ok((place, AuditLink { checkpoint, records: row.try_get("records")? }))
}

fn checkpoint(row: &Row) -> Result<(Place, Checkpoint)> {
    let (place, number) = (row.try_get("place")?, row.try_get("number")?);
    let (previous, digest) = (row.try_get("previous")?, row.try_get("digest")?);
    let columns = (place, number, previous, digest, row.try_get("key")?, row.try_get("signature")?);
    chain::checkpoint(columns).map_err(|why| Fault::Unreachable(why.0))
}

pub(super) async fn tip(session: &mut Session<'_>, chain: u16) -> Result<Tip> {
    let select = "SELECT * FROM duta_links WHERE place & 1023 = $1 ORDER BY number DESC LIMIT 1";
    let last = session.query(&sql(select).bind(i64::from(chain))).await?.pop();
    last.as_ref().map(checkpoint).transpose()
}

/// The end of every chain.
pub(super) async fn ends(pool: &Pool) -> Result<Vec<ChainEnd>> {
    let select = format!(
        "SELECT last.* FROM duta_replicas AS replica, LATERAL (
             SELECT {CHECKPOINT} FROM duta_links WHERE place & 1023 = replica.number::bigint
             ORDER BY number DESC LIMIT 1) AS last"
    );
    let tips = pool.query(sql(select)).await?.iter().map(checkpoint).collect::<Result<Vec<_>>>()?;
    Ok(tips.into_iter().filter_map(|tip| ChainEnd::of_tip(&Some(tip))).collect())
}

/// See [`ChainEnd::gap_after`].
pub(super) async fn nearest(pool: &Pool, end: &ChainEnd) -> Result<Tip> {
    let select = format!(
        "(SELECT {CHECKPOINT} FROM duta_links WHERE place & 1023 = $1 AND number <= $2 AND place <= $3
          ORDER BY number DESC LIMIT 1)
         UNION ALL
         SELECT {CHECKPOINT} FROM (SELECT * FROM duta_links WHERE place & 1023 = $1
                                   ORDER BY number LIMIT 1) AS oldest WHERE length(records) = 0
         ORDER BY place DESC LIMIT 1"
    );
    let select = sql(select).bind(i64::from(end.chain())).bind(end.number.cast_signed());
    pool.query(select.bind(end.place.cast_signed())).await?.first().map(checkpoint).transpose()
}

pub(super) fn newest(before: Place, budget: usize) -> Sql<'static> {
    let select = "
        SELECT * FROM (
            SELECT *, sum(length(records)) OVER (ORDER BY place DESC) - length(records) AS earlier
            FROM duta_links WHERE place < $1 ORDER BY place DESC LIMIT $2
        ) AS page WHERE earlier < $3 ORDER BY place DESC";
    sql(select).bind(before.0.cast_signed()).bind(bounded(MAX_PAGE)).bind(bounded(budget))
}

pub(super) fn oldest() -> Sql<'static> {
    sql("SELECT place FROM duta_links WHERE length(records) > 0 ORDER BY place LIMIT 1")
}

/// Deletes some of the links before `cutoff`. The last of each chain stays, with no records.
pub(super) fn purge(cutoff: Place) -> Sql<'static> {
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
