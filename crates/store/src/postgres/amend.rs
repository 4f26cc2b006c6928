//! An operator's reads and changes of documents and the audit trail, while replicas may be running.

use duta_engine::store::{DocumentQuery, StoredDocument};
use duta_trust::audit::{caller_bytes, erase_records};
use duta_trust::{KeyPurpose, Keyring};

use super::database::{BEGIN, Database, LOCK_COMMANDS_CHAIN, LOCKING_SETTINGS, NO_TIMEOUTS};
use super::error::Result;
use super::sql::{Sql, sql};
use super::{documents, links};
use crate::audit_chain::{self, OWN_CHAIN};
use crate::maintenance::ERASE_BATCH;
use crate::{Amendment, OpenError};

impl Database {
    pub(crate) async fn document(&self, key: &str) -> Result<Option<StoredDocument>, OpenError> {
        Ok(self.select_documents(documents::one(key)).await?.pop())
    }

    pub(crate) async fn documents(
        &self,
        query: &DocumentQuery,
    ) -> Result<Vec<StoredDocument>, OpenError> {
        self.select_documents(documents::page(query)).await
    }

    async fn select_documents(&self, select: Sql<'_>) -> Result<Vec<StoredDocument>, OpenError> {
        let rows = self.pool.query(select).await;
        rows.and_then(|rows| rows.iter().map(documents::document).collect())
            .map_err(|error| self.failure(error))
    }

    pub(crate) async fn amend(&self, amendment: &Amendment) -> Result<bool, OpenError> {
        let keys = self.keys(None, |_| {}).await?;
        match self.try_amend(amendment, &keys).await {
            Err(error) if error.is_conflict() => Ok(false),
            amended => amended.map_err(|error| self.failure(error)),
        }
    }

    async fn try_amend(&self, amendment: &Amendment, keys: &Keyring) -> Result<bool> {
        let Amendment { replaced, deleted, audit } = amendment;
        let replace = "
            UPDATE duta_entries AS e SET (version, open, document) = (n.version, n.open, n.document)
            FROM unnest($1, $2, $3, $4) AS n (key, version, open, document)
            WHERE e.key = n.key AND e.version = n.version - 1 RETURNING 1";
        let replace = (sql(replace).column(replaced, |it| &*it.key))
            .column(replaced, |it| it.version.cast_signed())
            .column(replaced, |it| it.is_open)
            .column(replaced, |it| &*it.json);
        let mut session = self.pool.session().await?;
        let opening = [sql(BEGIN), sql(LOCKING_SETTINGS), sql(LOCK_COMMANDS_CHAIN), replace];
        if session.pipeline(&opening).await?.pop().unwrap_or_default().len() != replaced.len() {
            session.discard();
            return Ok(false);
        }
        let tip = links::tip(&mut session, OWN_CHAIN).await?;
        let link =
            (!audit.is_empty()).then(|| audit_chain::extend(&tip, OWN_CHAIN, audit.clone(), keys));
        let delete =
            sql("DELETE FROM duta_entries WHERE key = ANY($1)").column(deleted, |it| &**it);
        let closing = [delete, links::insert(link.as_slice()), sql("COMMIT")];
        session.pipeline(&closing).await.map(|_| true)
    }

    pub(crate) async fn erase_name(&self, caller: &str) -> Result<u64, OpenError> {
        let keys = self.keys(None, |_| {}).await?;
        self.try_erase_name(caller, &keys).await.map_err(|error| self.failure(error))
    }

    async fn try_erase_name(&self, caller: &str, keys: &Keyring) -> Result<u64> {
        let spending = "DELETE FROM duta_spending WHERE caller = $1
                        OR $1 = 'anonymous'::bytea AND position('anonymous@'::bytea IN caller) = 1";
        self.pool.query(sql(spending).bind(caller.as_bytes())).await?;
        let (mut total, mut after) = (0, 0_i64);
        loop {
            let theirs = "SELECT place, records FROM duta_links
                          WHERE place > $1 AND position($2 IN records) > 0 ORDER BY place LIMIT $3";
            let theirs =
                sql(theirs).bind(after).bind(caller_bytes(caller)).bind(i64::from(ERASE_BATCH));
            let search = [sql(BEGIN), sql(NO_TIMEOUTS), theirs, sql("COMMIT")];
            let rows = self.pool.session().await?.pipeline(&search).await?.swap_remove(2);
            let mut found = Vec::new();
            for row in &rows {
                let (position, records): (i64, &[u8]) = (row.try_get(0)?, row.try_get(1)?);
                let erased = erase_records(records, caller, keys.current(KeyPurpose::Audit));
                found.push((position, records, erased));
            }
            let Some((last, ..)) = found.last() else { return Ok(total) };
            after = *last;
            let update = "UPDATE duta_links AS l SET records = n.kept
                          FROM unnest($1, $2, $3) AS n (place, records, kept)
                          WHERE l.place = n.place AND l.records = n.records RETURNING l.place";
            let update = (sql(update).column(&found, |(position, ..)| *position))
                .column(&found, |(_, records, _)| *records)
                .column(&found, |(.., (kept, _))| &kept[..]);
            let updated = self.pool.query(update).await?;
            let updated = Vec::from_iter(updated.iter().map(|row| row.get::<_, i64>(0)));
            for (position, _, (_, count)) in &found {
                match updated.contains(position) {
                    true => total += count,
                    // A purge or another erasure has changed this link, so it is read again.
                    false => after = after.min(position - 1),
                }
            }
        }
    }
}
