//! The scopes that tasks need. A holder ends in a digest of them, so an owner's tasks are indexed and
//! tallied by each set, and any one task of a holder says what all of them need.

use duta_engine::Owner;
use duta_engine::store::ScopeChange;

use super::columns::{HEAD, digest, holder_prefix, holder_suffix};
use super::logs;
use super::sql::{Sql, bounded, sql};

/// SQL for whether the column `holder` starts with `prefix`.
pub(super) fn is_holder_of(prefix: &str) -> String {
    format!("holder BETWEEN {prefix} AND {prefix} || '\\xffffffffffffffff'::bytea")
}

/// Each holder and state that the owner in the first parameter has tasks in, with their count and
/// the scopes that they need.
pub(super) fn groups() -> String {
    format!(
        "SELECT holder, state, count, (
             SELECT scopes FROM duta_tasks AS d WHERE d.holder = used.holder AND d.state = used.state
             ORDER BY time DESC, key DESC LIMIT 1) AS scopes
         FROM (SELECT holder, state, sum(count) AS count FROM duta_tallies WHERE {}
               GROUP BY holder, state HAVING sum(count) > 0) AS used",
        is_holder_of("$1")
    )
}

pub(super) fn in_context<'a>(
    agent: &str,
    owner: &Owner,
    context: &'a str,
    opener: Option<u64>,
) -> Sql<'a> {
    let of_owner = is_holder_of("$1");
    let select = format!(
        "SELECT scopes FROM (SELECT DISTINCT holder FROM duta_tallies WHERE {of_owner}) AS used, LATERAL (
             SELECT scopes FROM duta_tasks AS d WHERE d.holder = used.holder AND joined = $2
             ORDER BY time DESC, key DESC LIMIT 1) AS one
         UNION ALL
         SELECT scopes FROM duta_tasks WHERE key = $4 AND substr(holder, 1, 20) = $1 AND context = $3"
    );
    (sql(select).bind(holder_prefix(agent, owner)).bind(digest(context)))
        .bind(context.as_bytes())
        .bind(opener.map(u64::cast_signed))
}

/// The condition is that of the index `duta_tasks_unscoped`.
pub(super) fn unscoped(before: u64, limit: usize, budget: usize) -> Sql<'static> {
    let (log, size) = (logs::select("true"), logs::size("true"));
    let select = format!(
        "WITH sized AS (
             SELECT key, {size} AS size FROM duta_tasks AS t
             WHERE key < $1 AND strpos(scopes, '%un') > 0
               AND NOT anonymous AND owner NOT IN ('local', 'front', 'console')
             ORDER BY key DESC LIMIT $2)
         SELECT {HEAD}, {log} FROM duta_tasks AS t WHERE key = ANY(ARRAY(
             SELECT key FROM (
                 SELECT key, sum(size) OVER (ORDER BY key DESC) - size AS before FROM sized
             ) AS running WHERE before < $3))
         ORDER BY key DESC"
    );
    sql(select).bind(before.cast_signed()).bind(bounded(limit)).bind(bounded(budget))
}

/// Changes tasks' scopes in one statement, so that the tasks and their tallies change together.
pub(super) fn rescope(changes: &[ScopeChange]) -> Sql<'_> {
    let update = "
        WITH found AS MATERIALIZED (
            SELECT t.key, t.state, t.holder AS earlier, substr(t.holder, 1, 20) || n.suffix AS later, n.scopes
            FROM duta_tasks AS t JOIN unnest($1, $2, $3, $4) AS n (key, expected, scopes, suffix) USING (key)
            WHERE t.key = ANY($1) AND t.scopes = n.expected ORDER BY t.key FOR NO KEY UPDATE OF t),
        moved AS (
            UPDATE duta_tasks AS t SET (holder, scopes) = (found.later, found.scopes)
            FROM found WHERE t.key = found.key AND t.key = ANY($1))
        INSERT INTO duta_tallies
        SELECT holder, state, 0, sum(change)
        FROM found, LATERAL (VALUES (earlier, -1), (later, 1)) AS changes (holder, change)
        GROUP BY holder, state ORDER BY holder, state
        ON CONFLICT (holder, state, replica) DO UPDATE SET count = duta_tallies.count + excluded.count";
    (sql(update).column(changes, |change| change.key.cast_signed()))
        .column(changes, |change| change.from.as_str())
        .column(changes, |change| change.to.as_str())
        .column(changes, |change| holder_suffix(&change.to))
}
